//! `json`: the same value, however it is laid out.

use lorimer_core::answer;
use lorimer_core::rollout::Grade;
use lorimer_core::text::one_line;
use serde_json::Value;

use super::{fail, pass, quote};

const SHOWN_DIFFERENCES: usize = 5;

pub(super) fn target(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|error| format!("is not JSON ({error})"))
}

pub(super) fn grade(target: &Value, output: &str) -> Grade {
    let parsed = serde_json::from_str(output).or_else(|error| match answer::fenced_code(output) {
        Some(code) => serde_json::from_str(code),
        None => Err(error),
    });
    let answer: Value = match parsed {
        Ok(answer) => answer,
        Err(error) => return fail(format!("The output is not JSON ({error}): {}.", quote(output))),
    };
    let mut differences = Vec::new();
    compare("$", Some(target), Some(&answer), &mut differences);
    if differences.is_empty() {
        return pass();
    }
    if differences.len() > SHOWN_DIFFERENCES {
        differences[SHOWN_DIFFERENCES] = "There are more differences.".to_owned();
    }
    fail(differences.join("\n"))
}

/// The parser's own limit on nesting bounds this recursion.
fn compare(path: &str, expected: Option<&Value>, got: Option<&Value>, differences: &mut Vec<String>) {
    match (expected, got) {
        _ if differences.len() > SHOWN_DIFFERENCES => {}
        (Some(Value::Object(expected)), Some(Value::Object(got))) => {
            for key in expected.keys().chain(got.keys().filter(|key| !expected.contains_key(*key))) {
                let plain =
                    !key.is_empty() && key.len() < 60 && key.chars().all(|c| c.is_alphanumeric() || c == '_');
                let path =
                    if plain { format!("{path}.{key}") } else { format!("{path}[{:?}]", one_line(key, 60)) };
                compare(&path, expected.get(key), got.get(key), differences);
            }
        }
        (Some(Value::Array(expected)), Some(Value::Array(got))) => {
            for place in 0..expected.len().max(got.len()) {
                compare(&format!("{path}[{place}]"), expected.get(place), got.get(place), differences);
            }
        }
        (Some(Value::Number(a)), Some(Value::Number(b)))
            if (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64() => {}
        _ if expected == got => {}
        _ => {
            let show =
                |value: Option<&Value>| value.map_or("nothing".into(), |it| one_line(&it.to_string(), 120));
            differences.push(format!("{path}: expected {}, got {}.", show(expected), show(got)));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn layout_key_order_and_a_fence_do_not_count() {
        let target = json!({"a": [1, "```"], "b": null});
        let plain = r#"{ "b": null, "a": [1.0, "```"] }"#;
        for output in [
            plain.to_owned(),
            format!("```json\n{plain}\n```"),
            format!("```{plain}```"),
            format!("First:\n```\n0\n```\nThen:\n````JSON\n{plain}\n````\nDone."),
        ] {
            assert_eq!(grade(&target, &output), pass(), "{output}");
        }
    }

    #[test]
    fn feedback_gives_the_path_of_each_difference() {
        let target = json!({"items": [{"n": 2}, 5], "due date": null});
        assert_eq!(
            grade(&target, r#"{"items": [{"n": "2"}], "note": true}"#).feedback,
            "$.items[0].n: expected 2, got \"2\".\n$.items[1]: expected 5, got nothing.\n\
             $[\"due date\"]: expected null, got nothing.\n$.note: expected nothing, got true."
        );
        let feedback = grade(&json!([1, 2, 3, 4, 5, 6, 7]), "[]").feedback;
        assert!(
            feedback.ends_with("$[4]: expected 5, got nothing.\nThere are more differences."),
            "{feedback}"
        );
        assert_eq!(grade(&json!(9007199254740993u64), "9007199254740992").score, 0.0);
    }

    #[test]
    fn what_is_not_json_scores_nothing() {
        for output in ["Sure: {}".to_owned(), String::new(), "[".repeat(100_000)] {
            let grade = grade(&json!({}), &output);
            assert!(grade.score == 0.0 && grade.feedback.starts_with("The output is not JSON"));
        }
    }
}
