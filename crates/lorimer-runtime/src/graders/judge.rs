//! `judge`: a model says which criteria the work meets, and code makes the score.

use lorimer_core::chat::{Ending, Message, Request};
use lorimer_core::config::{Config, GraderSettings};
use lorimer_core::rollout::{Execution, Grade};
use lorimer_core::spend::Role;
use lorimer_core::task::Task;
use lorimer_core::{Digest, InputError};
use lorimer_gateway::{CallError, Gateway, Session};
use serde_json::{Value, json};

use super::evidence::{self, Part};
use super::quote;
use super::rubric::{self, Rubric, Verdict};
use crate::{RunError, Workspace};

const PROMPT: &str = include_str!("judge.md");
/// Raise this when the case file or the scoring changes, so that archived outputs are judged again.
const VERSION: &str = "2";

pub(super) struct Judge {
    settings: GraderSettings,
    pub rubric: Rubric,
    pub id: Digest,
}

impl Judge {
    pub fn new(config: &Config, gateway: &Gateway) -> Result<Self, InputError> {
        let settings = config.grader.clone();
        let GraderSettings { rubric, rubric_column, guidance, evidence, max_chars, .. } = &settings;
        let options =
            json!([VERSION, PROMPT, rubric, rubric_column, guidance, evidence, max_chars]).to_string();
        let id = Digest::of([options.as_bytes(), gateway.identity(Role::Judge).as_ref()]);
        Ok(Self { rubric: Rubric::new(config)?, settings, id })
    }

    pub async fn grade(
        &self,
        session: &Session,
        task: &Task,
        execution: &Execution,
        workspace: &Workspace,
    ) -> Result<Grade, RunError> {
        let criteria = self.rubric.of(&task.hidden)?;
        let mut parts = evidence::gather(&self.settings, task, execution, workspace).await?;
        let numbered =
            criteria.iter().zip(1..).map(|(criterion, number)| format!("{number}. {}", criterion.text));
        parts.push(Part::new("rubric", numbered.collect::<Vec<_>>().join("\n")));
        // No text can hold its own hash, so the agent cannot write a tag or a verdict that carries the code.
        let code = Digest::of(parts.iter().flat_map(|part| [part.kind, &part.text])).short();
        // The guidance is the same for every case, so it goes where a prompt cache can hold it.
        let guidance = self
            .settings
            .guidance
            .iter()
            .map(|text| format!("\n## Guidance from the rubric's author\n\n{}\n", text.trim()));
        let system = PROMPT.to_owned() + &guidance.collect::<String>();
        let mut request =
            Request::new(vec![Message::system(system), Message::user(case_file(&parts, &code))]);
        let first = ask(session, &request).await?;
        let verdicts = match read(&first.content, &code, criteria.len()) {
            Ok(verdicts) => verdicts,
            Err(fault) => {
                let again = format!(
                    "That reply cannot be used: {fault}. Reply with the JSON object alone, with \"case\": \"{code}\" \
                     and a verdict for each criterion from 1 to {}.",
                    criteria.len()
                );
                request.messages.extend([first, Message::user(again)]);
                let second = ask(session, &request).await?.content;
                read(&second, &code, criteria.len()).map_err(|fault| {
                    RunError::Outage(format!(
                        "the judge twice gave no usable verdict: {fault}. It said {}. Try another model under \
                         [models.judge].",
                        quote(&second)
                    ))
                })?
            }
        };
        Ok(rubric::grade(&criteria, &verdicts))
    }
}

fn case_file(parts: &[Part], code: &str) -> String {
    let parts =
        parts.iter().map(|Part { kind, text }| format!("<{kind}-{code}>\n{text}\n</{kind}-{code}>\n\n"));
    format!(
        "The code of this case is {code}.\n\n{}Give your verdict on each criterion of case {code}.",
        parts.collect::<String>()
    )
}

/// Begins the cause of a failure that no output could have brought about.
pub const JUDGE_UNREACHABLE: &str = "the judge gave no verdict";

async fn ask(session: &Session, request: &Request) -> Result<Message, RunError> {
    let failure = match session.call(request).await {
        Ok(reply) => match reply.ending {
            Ending::CutOff => {
                "was cut off at its length limit. Raise `max_tokens` under [models.judge].".to_owned()
            }
            Ending::Refused | Ending::Filtered => format!(
                "gave a reply that {}. Try another model under [models.judge].",
                reply.shortfall().unwrap_or_default()
            ),
            Ending::Complete | Ending::Empty | Ending::Malformed => return Ok(reply.message),
        },
        Err(CallError::Stop(stop)) => return Err(RunError::Stop(stop)),
        Err(CallError::Rejected { context_overflow: true, message }) => {
            format!("cannot read so much ({message}). Lower `max_chars` under [grader].")
        }
        Err(error) => return Err(RunError::Outage(format!("{JUDGE_UNREACHABLE}: {error}"))),
    };
    Err(RunError::Outage(format!("the judge {failure}")))
}

/// The verdicts of the last object in `reply` that carries the case's code. The error is for the judge to read.
fn read(reply: &str, code: &str, criteria: usize) -> Result<Vec<Verdict>, String> {
    let object_at =
        |start: usize| serde_json::Deserializer::from_str(&reply[start..]).into_iter::<Value>().next();
    let mut objects = reply.rmatch_indices('{').filter_map(|(start, _)| object_at(start)?.ok());
    let object = objects.find(|object| object["case"] == code);
    let object = object.ok_or("it holds no valid JSON object with this case's code")?;
    let given = object["verdicts"].as_array().ok_or("`verdicts` is not a list")?;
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
