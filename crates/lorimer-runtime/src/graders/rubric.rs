//! A judge's criteria, and the score that its verdicts add up to.

use lorimer_core::InputError;
use lorimer_core::config::{Config, GraderSettings};
use lorimer_core::rollout::Grade;
use lorimer_core::task::Hidden;
use lorimer_core::text::one_line;
use serde_json::Value;

use super::listed::{Item, Listed};

/// The names that rubrics in the wild give to the two fields.
const TEXT_KEYS: [&str; 7] =
    ["criterion", "text", "description", "check", "assertion", "expectation", "criteria"];
const WEIGHT_KEYS: [&str; 3] = ["weight", "points", "score"];
/// The criterion of a task that has a target and no other.
const AGREES: &str = "The answer agrees in substance with the reference, whatever its wording.";

#[derive(Clone)]
pub(super) struct Criterion {
    pub text: String,
    /// Below 0 for a fault, which costs that much if it is found.
    weight: f64,
}

pub(super) struct Verdict {
    pub met: bool,
    pub reason: String,
}

pub(super) struct Rubric(Listed<Criterion>);

impl Item for Criterion {
    const REMEDY: &str = "Write each criterion as a sentence, or as {\"criterion\": \"...\", \"weight\": 2}; in \
                          lorimer.toml, { criterion = \"...\", weight = 2 }.";

    fn parse(value: &Value) -> Result<Self, String> {
        let field = |keys: &[&str]| keys.iter().find_map(|key| value.get(key));
        // Skill authors also write checks in forms of their own, which a judge can follow as they stand.
        let is_check = value["type"].is_string() && value.as_object().is_some_and(|it| it.len() > 1);
        if is_check && (field(&TEXT_KEYS).is_none() || field(&["value", "values", "pattern"]).is_some()) {
            return Ok(Self { text: format!("The work passes this check: {value}"), weight: 1.0 });
        }
        let text = field(&TEXT_KEYS).unwrap_or(value).as_str().map(str::trim).filter(|text| !text.is_empty());
        let text = text.ok_or("has no `criterion`")?.to_owned();
        let mut keys = value.as_object().into_iter().flatten();
        let weight = match field(&WEIGHT_KEYS) {
            Some(weight) => weight.as_f64().or_else(|| weight.as_str()?.trim().parse().ok()),
            None => match keys.find(|(key, value)| value.is_number() && *key != "id") {
                Some((key, _)) => return Err(format!("has the number `{key}`, but no `weight`")),
                None => Some(1.0),
            },
        };
        let weight = weight.filter(|weight| (1e-9..=1e9).contains(&weight.abs()));
        Ok(Self { text, weight: weight.ok_or("has a weight that is 0, or not a number")? })
    }

    fn split(text: &str) -> Vec<&str> {
        let lines = text.lines().map(str::trim);
        lines
            .map(|line| ["- ", "* ", "• "].iter().find_map(|it| line.strip_prefix(it)).unwrap_or(line))
            .collect()
    }
}

impl Criterion {
    pub fn with_weight(&self) -> String {
        format!("{} (weight {})", self.text, self.weight)
    }
}

impl Rubric {
    pub fn new(config: &Config, settings: &GraderSettings) -> Result<Self, InputError> {
        let key = format!("{}.rubric", settings.table());
        Listed::new(config, &key, &settings.rubric, &settings.rubric_column).map(Self)
    }

    pub fn of(&self, hidden: &Hidden) -> Result<Vec<Criterion>, InputError> {
        let criteria = self.0.of(hidden)?;
        if criteria.is_empty() && !hidden.target.trim().is_empty() {
            return Ok(vec![Criterion { text: AGREES.to_owned(), weight: 1.0 }]);
        }
        if !criteria.iter().any(|criterion| criterion.weight > 0.0) {
            return Err(InputError::new(
                "this task has no criterion with a weight above 0, so nothing could earn a score",
                "Add one to its row, or to `rubric` under [grader].",
            ));
        }
        Ok(criteria)
    }
}

/// The weights of the criteria that are met, as a share of the most that could be earned.
pub(super) fn grade(criteria: &[Criterion], verdicts: &[Verdict]) -> Grade {
    let mut judged: Vec<_> = criteria.iter().zip(verdicts).collect();
    let earned: f64 = judged.iter().filter(|(_, it)| it.met).map(|(criterion, _)| criterion.weight).sum();
    let most: f64 = criteria.iter().map(|criterion| criterion.weight).filter(|weight| *weight > 0.0).sum();
    // What cost points comes first, since long feedback is clipped.
    judged.sort_by_key(|(criterion, verdict)| verdict.met == (criterion.weight > 0.0));
    let lines = judged.into_iter().map(|(Criterion { text, weight }, Verdict { met, reason })| {
        let label = match (*weight > 0.0, met) {
            (true, true) => "Met",
            (true, false) => "Not met",
            (false, true) => "Fault found",
            (false, false) => "Fault avoided",
        };
        format!("\n- {label} (weight {weight}): {} Judge: {}", one_line(text, 300), one_line(reason, 500))
    });
    // Adding zero turns the -0 of an empty sum into 0.
    let earned = earned + 0.0;
    let feedback = format!("Earned {} of {}.{}", earned as f32, most as f32, lines.collect::<String>());
    Grade::new((earned / most).clamp(0.0, 1.0), feedback)
}
