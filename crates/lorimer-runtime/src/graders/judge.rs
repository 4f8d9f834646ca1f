//! `judge`: a model says which criteria the work meets, and code makes the score. It can also compare two answers.

use lorimer_core::config::{Config, GraderSettings};
use lorimer_core::rollout::Grade;
use lorimer_core::spend::Role;
use lorimer_core::task::Task;
use lorimer_core::{Digest, InputError};
use lorimer_gateway::{Gateway, Session};
use serde_json::{Value, json};

use super::Work;
use super::case::Case;
use super::conventions::Conventions;
use super::evidence::{self, Section};
use super::rubric::{self, Rubric, Verdict};
use crate::RunError;

const PROMPT: &str = include_str!("judge.md");
const PAIRWISE_PROMPT: &str = include_str!("pairwise.md");
/// Raise this when the case file or the scoring changes, so that archived outputs are judged again.
const VERSION: &str = "3";

pub(super) struct Judge {
    settings: GraderSettings,
    rubric: Rubric,
    conventions: Option<Conventions>,
    pub id: Digest,
}

impl Judge {
    pub fn new(config: &Config, settings: &GraderSettings, gateway: &Gateway) -> Result<Self, InputError> {
        let GraderSettings { rubric, rubric_column, guidance, evidence, max_chars, pairwise, .. } = settings;
        let pairwise = pairwise.then_some(PAIRWISE_PROMPT);
        let options =
            json!([VERSION, PROMPT, rubric, rubric_column, guidance, evidence, max_chars, pairwise]);
        let conventions = Conventions::of(config, settings)?;
        let options = options.to_string() + conventions.as_ref().map_or("", |it| &it.prompt);
        let id = Digest::of([options.as_bytes(), gateway.identity(Role::Judge).as_ref()]);
        Ok(Self { rubric: Rubric::new(config, settings)?, conventions, settings: settings.clone(), id })
    }

    /// Whether there is anything to judge this task by.
    pub fn validate_task(&self, task: &Task) -> Result<(), InputError> {
        if self.conventions.is_some() { Ok(()) } else { self.rubric.of(&task.hidden).map(drop) }
    }

    pub async fn grade(&self, session: &Session, task: &Task, work: Work<'_>) -> Result<Grade, RunError> {
        if let Some(conventions) = &self.conventions {
            let case = Case {
                system: self.with_guidance(&conventions.prompt),
                sections: self.evidence(task, work).await?,
                question: "List the conventions that the work breaks in case",
                wanted: "the list `broken`".to_owned(),
            };
            return case.put(session, |reply| conventions.grade(reply)).await;
        }
        let criteria = self.rubric.of(&task.hidden)?;
        let texts: Vec<&str> = criteria.iter().map(|criterion| criterion.text.as_str()).collect();
        Ok(rubric::grade(&criteria, &self.verdicts(session, &texts, task, work).await?))
    }

    /// Whether each criterion is true of the work.
    pub async fn verdicts(
        &self,
        session: &Session,
        criteria: &[&str],
        task: &Task,
        work: Work<'_>,
    ) -> Result<Vec<Verdict>, RunError> {
        let mut sections = self.evidence(task, work).await?;
        sections.push(Section::new("rubric", numbered(criteria)));
        let case = Case {
            system: self.with_guidance(PROMPT),
            sections,
            question: "Give your verdict on each criterion of case",
            wanted: format!("a verdict for each criterion from 1 to {}", criteria.len()),
        };
        case.put(session, |reply| read_verdicts(reply, criteria.len())).await
    }

    async fn evidence(&self, task: &Task, work: Work<'_>) -> Result<Vec<Section>, RunError> {
        let mut sections = evidence::of_task(&self.settings, task).await?;
        sections.extend(evidence::of_work(&self.settings, task, work).await?);
        evidence::cut_to_fit(&self.settings, &mut sections);
        Ok(sections)
    }

    /// 1 if the second is preferred in both orders, 0 if the first is, and otherwise a half.
    pub async fn prefer(
        &self,
        session: &Session,
        task: &Task,
        [first, second]: [Work<'_>; 2],
    ) -> Result<f64, RunError> {
        let criteria: Vec<String> = self.rubric.of(&task.hidden)?.iter().map(|it| it.with_weight()).collect();
        let shared = evidence::of_task(&self.settings, task).await?;
        let first = evidence::of_work(&self.settings, task, first).await?;
        let second = evidence::of_work(&self.settings, task, second).await?;
        if first == second {
            return Ok(0.5);
        }
        let ask = async |order: [&[Section]; 2]| {
            let mut sections = shared.clone();
            for (letter, work) in ["A", "B"].into_iter().zip(order) {
                sections.extend(
                    work.iter().map(|it| Section { kind: format!("{letter}-{}", it.kind), ..it.clone() }),
                );
            }
            evidence::cut_to_fit(&self.settings, &mut sections);
            sections.push(Section::new("rubric", numbered(&criteria)));
            let case = Case {
                system: self.with_guidance(PAIRWISE_PROMPT),
                sections,
                question: "Say which work is better in case",
                wanted: "\"better\": \"A\", \"B\" or \"tie\"".to_owned(),
            };
            case.put(session, read_preference).await
        };
        Ok(match (ask([&first, &second]).await?, ask([&second, &first]).await?) {
            (Some('B'), Some('A')) => 1.0,
            (Some('A'), Some('B')) => 0.0,
            _ => 0.5,
        })
    }

    /// The guidance is the same for every case, so it goes where a prompt cache can hold it.
    fn with_guidance(&self, prompt: &str) -> String {
        let guidance = self.settings.guidance.as_ref();
        let guidance =
            guidance.map(|text| format!("\n## Guidance from the rubric's author\n\n{}\n", text.trim()));
        prompt.to_owned() + &guidance.unwrap_or_default()
    }
}

fn numbered(criteria: &[impl AsRef<str>]) -> String {
    let lines = criteria.iter().zip(1..).map(|(text, number)| format!("{number}. {}", text.as_ref()));
    lines.collect::<Vec<_>>().join("\n")
}

fn read_verdicts(reply: &Value, criteria: usize) -> Result<Vec<Verdict>, String> {
    let given = reply["verdicts"].as_array().ok_or("`verdicts` is not a list")?;
    if given.len() != criteria {
        return Err(format!("the number of verdicts is {}, and of criteria {criteria}", given.len()));
    }
    let verdict = |number: usize| {
        let named = |it: &&Value| it["criterion"].to_string().trim_matches('"').parse() == Ok(number);
        let found = given.iter().find(named);
        let found = found.ok_or(format!("criterion {number} has no verdict"))?;
        let met =
            found["met"].as_bool().ok_or(format!("`met` of criterion {number} is not true or false"))?;
        Ok(Verdict { met, reason: found["reason"].as_str().unwrap_or_default().to_owned() })
    };
    (1..=criteria).map(verdict).collect()
}

/// The letter of the better work, or `None` for a tie.
fn read_preference(reply: &Value) -> Result<Option<char>, String> {
    match reply["better"].as_str().map(str::to_uppercase).as_deref() {
        Some("A") => Ok(Some('A')),
        Some("B") => Ok(Some('B')),
        Some("TIE") => Ok(None),
        _ => Err("`better` is not \"A\", \"B\" or \"tie\"".to_owned()),
    }
}
