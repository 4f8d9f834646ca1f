//! Why a call gave no reply, sorted by who must answer for it.

use serde::{Deserialize, Serialize};

use crate::LedgerError;

/// Why a call gave no reply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// The request's own fault, which the harness is scored for.
    #[error("the request was rejected: {message}")]
    Rejected { context_overflow: bool, message: String },
    /// Retries and fall-backs are exhausted. Never scored.
    #[error("no model answered: {0}")]
    Outage(String),
    /// The run must stop, and can be resumed.
    #[error(transparent)]
    Stop(#[from] Stop),
}

impl CallError {
    pub(crate) fn rejected(message: impl Into<String>) -> Self {
        Self::Rejected { context_overflow: false, message: message.into() }
    }
}

/// Why the whole run must stop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Stop {
    #[error(
        "the next call could pass the dollar cap\nRaise `usd` under [budget], or lower the model's \
         `max_tokens`, and repeat the command to go on."
    )]
    Budget,
    #[error(
        "the account is out of credit, or at a limit on its use: {0}\nAdd credit, raise the limit or wait for it to \
         reset, and repeat the command to go on."
    )]
    Credit(String),
    /// A refused key, an unknown model, or a local model that cannot load.
    #[error("{0}\nFix that, and repeat the command to go on. `lorimer check` tries each model.")]
    Auth(String),
    /// The server refuses a plain request too, so no harness is to blame.
    #[error(
        "{0}\nIt refuses a plain one-line request too, so the cause is the account or the model's settings. Fix \
         that, and repeat the command to go on."
    )]
    Refused(String),
    #[error(
        "a call could not be recorded: {0}\nCheck the free space on the disk, and repeat the command to go on."
    )]
    Ledger(String),
    /// An agent CLI cannot work as it is set up, or its subscription has run out. The last line is the advice.
    #[error("{0}")]
    Agent(String),
}

impl From<LedgerError> for CallError {
    fn from(error: LedgerError) -> Self {
        Self::Stop(Stop::Ledger(error.0))
    }
}
