//! Has a model turn a commit's message and tests into a request. It is never shown the fix, and code checks its words.

use lorimer_core::chat::{Message, Request};
use lorimer_core::spend::{Role, Spend};
use lorimer_core::trace::Tracer;
use lorimer_core::{Digest, text};
use lorimer_engine::brief::render;
use lorimer_engine::{EngineError, Progress};
use lorimer_gateway::{CallError, Gateway, Scope, Session};
use minijinja::context;

use super::change::Text;
use super::git::Commit;
use super::instruction::Instruction;

const MESSAGE_CHARS: usize = 4000;
const TEST_CHARS: usize = 24_000;

pub(crate) struct Reworder {
    session: Session,
    has_stopped: bool,
}

impl Reworder {
    pub fn new(gateway: Gateway) -> Self {
        let key = Digest::of(["reword"]);
        let session =
            gateway.session(Scope { role: Role::Editor, record: key, owner: key }, Tracer::default());
        Self { session, has_stopped: false }
    }

    /// Replaces the goal, unless the model fails or gives the fix away. The plain instruction is then kept.
    pub async fn improve(
        &mut self,
        instruction: &mut Instruction,
        commit: &Commit,
        text: &Text,
        progress: &dyn Progress,
    ) -> Result<(), EngineError> {
        if self.has_stopped {
            return Ok(());
        }
        let tests: String =
            text.tests.iter().map(|file| format!("{}:\n{}\n", file.path, file.added)).collect();
        let values = context! {
            message => text::fence(&text::clip(&commit.message, MESSAGE_CHARS)),
            tests => text::fence(&text::clip(&tests, TEST_CHARS)),
            failure => instruction.failure,
        };
        let request = Request::new(vec![Message::user(render(include_str!("reword.md"), values)?)]);
        let trouble = match self.session.call(&request).await {
            Ok(reply) if !reply.ending.is_complete() => {
                format!("the model's reply {}", reply.shortfall().unwrap_or_default())
            }
            Ok(reply) if instruction.secrets.are_in(&reply.message.content) => {
                "the model's words gave part of the fix away".to_owned()
            }
            Ok(reply) => {
                instruction.goal = Some(text::printable(reply.message.content.trim()));
                return Ok(());
            }
            Err(error) => {
                self.has_stopped = matches!(error, CallError::Stop(_));
                format!("{error}{}", if self.has_stopped { "\nNo more will be reworded." } else { "" })
            }
        };
        progress.warn(&format!("{} keeps its plain instruction: {trouble}", commit.short()));
        Ok(())
    }

    /// In this pass.
    pub fn spend(&self) -> Spend {
        self.session.tally().spend
    }
}
