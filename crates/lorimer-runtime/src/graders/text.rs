//! `exact`, `match`, `contains`, `regex`, `choice` and `labels`.

use lorimer_core::answer::{self, fold_case};
use lorimer_core::rollout::Grade;
use lorimer_core::task::Choice;
use lorimer_core::text::{as_typed, unix_lines};
use regex::{Regex, RegexBuilder};

use super::{fail, pass, quote};

/// Opens the feedback on an answer that fails only by its form, which an editor fixes differently from a wrong one.
pub const WRONG_FORM: &str = "Right but for its form.";

/// The output is brought to the form that a target was given when it was read.
pub(super) fn normalise(text: &str, case_sensitive: bool) -> String {
    let text = as_typed(&unix_lines(text.trim()));
    if case_sensitive { text } else { fold_case(&text) }
}

pub(super) fn exact(target: &str, output: &str, case_sensitive: bool) -> Grade {
    if normalise(target, case_sensitive) == normalise(output, case_sensitive) {
        return pass();
    }
    let difference = format!("Expected {}, got {}.", quote(target), quote(output));
    fail(if normalise(target, false) == normalise(output, false) {
        format!("{WRONG_FORM} {difference} They differ only in letter case.")
    } else if answer::differs_only_in_form(output, target) {
        format!("{WRONG_FORM} {difference} The output must be spelt as the target is, and hold nothing else.")
    } else if answer::contains(output, target, false) {
        format!("{difference} The output holds the expected text, but must hold nothing else.")
    } else {
        difference
    })
}

pub(super) fn matching(target: &str, output: &str, case_sensitive: bool) -> Grade {
    let has_case = || !case_sensitive || answer::contains(output, target, true);
    if normalise(target, case_sensitive) == normalise(output, case_sensitive)
        || (answer::differs_only_in_form(output, target) && has_case())
    {
        return pass();
    }
    let hint = match answer::contains(output, target, false) {
        true => " The output holds it, but the answer must stand alone, or be marked as in `Answer: ...`.",
        false => "",
    };
    fail(format!("Expected {}, got {}.{hint}", quote(target), quote(output)))
}

pub(super) fn choice(target: &str, choices: &[Choice], output: &str) -> Grade {
    let show = |choice: &Choice| format!("{} ({})", choice.name, quote(&choice.text));
    let expected = choices.iter().find(|it| it.name == target).map(show).unwrap_or_default();
    match answer::choice(output, choices) {
        Some(picked) if picked.name == target => pass(),
        Some(picked) => fail(format!("Expected option {expected}, but the output picks {}.", show(picked))),
        None => fail(format!("Expected option {expected}, but the output picks none: {}.", quote(output))),
    }
}

pub(super) fn labels(target: &str, output: &str) -> Grade {
    let (expected, given) = (answer::label_set(target), answer::labels_given(output));
    if expected == given {
        return pass();
    }
    let sides = [("Missing", &expected - &given), ("Not expected", &given - &expected)];
    let sides = sides.into_iter().filter(|(_, labels)| !labels.is_empty());
    let lines = sides.map(|(side, labels)| format!("{side}: {}.", quote(&Vec::from_iter(labels).join("; "))));
    fail(lines.collect::<Vec<_>>().join(" "))
}

pub(super) fn contains(target: &str, output: &str, case_sensitive: bool) -> Grade {
    if answer::contains(output, target, case_sensitive) {
        return pass();
    }
    let hint = if answer::contains(output, target, false) {
        " It is there in another letter case."
    } else if normalise(output, false).contains(&normalise(target, false)) {
        " It counts only in whole words that are not denied, and only in the marked answer if there is one."
    } else {
        ""
    };
    fail(format!("Expected the output to contain {}, got {}.{hint}", quote(target), quote(output)))
}

pub(super) fn pattern(text: &str, case_sensitive: bool) -> Result<Regex, String> {
    RegexBuilder::new(text).case_insensitive(!case_sensitive).build().map_err(|error| {
        let error = error.to_string();
        let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("is not a regular expression ({reason})")
    })
}

pub(super) fn matches(pattern: &Regex, output: &str) -> Grade {
    if pattern.is_match(output.trim()) || pattern.is_match(&normalise(output, true)) {
        return pass();
    }
    fail(format!("Expected a match for /{pattern}/, got {}.", quote(output)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exact_trims_and_ignores_case_and_nothing_more() {
        assert_eq!(exact("Straße", " STRASSE\n", false), pass());
        assert_eq!(exact("10 km é", "10\u{a0}km e\u{301}", true), pass());
        for (output, case_sensitive, is_form, ending) in [
            ("Lost_Card", true, true, "They differ only in letter case."),
            ("lost card", false, true, "and hold nothing else."),
            ("**lost_card**.", false, true, "and hold nothing else."),
            ("It is lost_card", false, false, "but must hold nothing else."),
            ("refund", false, false, "Expected \"lost_card\", got \"refund\"."),
            ("", false, false, "got nothing."),
        ] {
            let grade = exact("lost_card", output, case_sensitive);
            assert_eq!(grade.feedback.starts_with(WRONG_FORM), is_form, "{grade:?}");
            assert!(grade.score == 0.0 && grade.feedback.ends_with(ending), "{grade:?}");
        }
    }

    #[test]
    fn contains_and_regex_look_anywhere_in_the_output() {
        assert_eq!(contains("paris ", "It is Paris.", false), pass());
        assert!(contains("paris", "It is Paris.", true).feedback.ends_with("another letter case."));
        assert!(contains("safe", "unsafe", false).feedback.contains("only in whole words"));
        assert_eq!(matches(&pattern("10 km", true).unwrap(), "10\u{a0}km"), pass());
        assert_eq!(matches(&pattern(r"id-\d+$", true).unwrap(), "see id-42\n"), pass());
        assert_eq!(matches(&pattern("^id", true).unwrap(), "ID").score, 0.0);
        assert_eq!(matches(&pattern("^id", false).unwrap(), "ID"), pass());
        assert_eq!(pattern("(a", true).unwrap_err(), "is not a regular expression (unclosed group)");
    }
}
