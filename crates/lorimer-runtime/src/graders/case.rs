//! A case file for a judge, and getting a usable reply to it.

use lorimer_core::Digest;
use lorimer_core::chat::{Ending, Message, Request};
use lorimer_gateway::{CallError, Session};
use serde_json::Value;

use super::evidence::Section;
use super::quote;
use crate::RunError;

/// Begins the cause of a failure that no output could have brought about.
pub const JUDGE_UNREACHABLE: &str = "the judge gave no verdict";
/// Further images are only described.
const MAX_IMAGES: usize = 12;

/// What a judge is asked about one piece of work, or about two.
pub(super) struct Case<'a> {
    pub system: String,
    pub sections: Vec<Section>,
    /// The last words of the case file, which go on with the case's code.
    pub question: &'a str,
    /// What the reply's object must hold besides the code.
    pub wanted: String,
}

impl Case<'_> {
    /// Asks, and asks once more if `read` finds fault with the reply. That fault is for the judge to read.
    pub async fn put<T>(
        &self,
        session: &Session,
        read: impl Fn(&Value) -> Result<T, String>,
    ) -> Result<T, RunError> {
        // No text can hold its own hash, so the agent cannot write a tag or a verdict that carries the code.
        let code = Digest::of(self.sections.iter().flat_map(|it| [&it.kind, &it.text])).short();
        let read = |reply: &Message| read(&object_with(&code, &reply.content)?);
        let mut request = self.request(&code, true);
        let first = match session.call(&request).await {
            // Many models read text alone. The work's images are then described, but the task's cannot be done without.
            Err(CallError::Rejected { context_overflow: false, .. })
                if request.attachments().next().is_some() && !self.task_has_images() =>
            {
                request = self.request(&code, false);
                ask(session, &request).await?
            }
            outcome => message_of(outcome)?,
        };
        let fault = match read(&first) {
            Ok(verdict) => return Ok(verdict),
            Err(fault) => fault,
        };
        let again = format!(
            "That reply cannot be used: {fault}. Reply with the JSON object alone, with \"case\": \"{code}\" and {}.",
            self.wanted
        );
        request.messages.extend([first, Message::user(again)]);
        let second = ask(session, &request).await?;
        read(&second).map_err(|fault| {
            RunError::Outage(format!(
                "the judge twice gave no usable verdict: {fault}. It said {}. Try another model under [models.judge].",
                quote(&second.content)
            ))
        })
    }

    fn task_has_images(&self) -> bool {
        self.sections.iter().any(|section| section.kind == "task" && !section.images.is_empty())
    }

    fn request(&self, code: &str, with_images: bool) -> Request {
        let mut attachments = Vec::new();
        let mut text = format!("The code of this case is {code}.\n\n");
        for Section { kind, text: content, images } in &self.sections {
            text += &format!("<{kind}-{code}>\n{content}\n</{kind}-{code}>\n\n");
            for image in images {
                if !attachments.contains(image) && attachments.len() < MAX_IMAGES && with_images {
                    attachments.push(image.clone());
                }
            }
        }
        let names: Vec<String> = attachments.iter().map(|image| image.file_name()).collect();
        if !names.is_empty() {
            text += &format!("These images are attached, in this order: {}.\n\n", names.join(", "));
        }
        if self.sections.iter().flat_map(|section| &section.images).any(|image| !attachments.contains(image))
        {
            text += "An image that is not attached could not be shown to you.\n\n";
        }
        text += &format!("{} {code}.", self.question);
        Request::new(vec![Message::system(&self.system), Message { attachments, ..Message::user(text) }])
    }
}

async fn ask(session: &Session, request: &Request) -> Result<Message, RunError> {
    message_of(session.call(request).await)
}

fn message_of(outcome: Result<lorimer_core::chat::Reply, CallError>) -> Result<Message, RunError> {
    let failure = match outcome {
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

/// The last object in `reply` that carries the case's code.
fn object_with(code: &str, reply: &str) -> Result<Value, String> {
    let object_at =
        |start: usize| serde_json::Deserializer::from_str(&reply[start..]).into_iter::<Value>().next();
    let mut objects = reply.rmatch_indices('{').filter_map(|(start, _)| object_at(start)?.ok());
    Ok(objects
        .find(|object| object["case"] == code)
        .ok_or("it holds no valid JSON object with this case's code")?)
}
