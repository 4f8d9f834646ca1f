//! What a script tells the server to do.

use std::time::Duration;

use serde_json::Value;

/// What the server does with one request.
#[derive(Clone, Debug)]
pub enum Act {
    /// A model's reply, in the request's protocol.
    Say(Said),
    /// This status and body, whatever the protocol.
    Raw(Raw),
    /// Never answers.
    Stall,
    /// Begins a reply and breaks the connection.
    Cut,
    /// Status 200 with a body that is not JSON.
    Garbage,
}

/// A model's reply, in no protocol's form.
#[derive(Clone, Debug, Default)]
pub struct Said {
    pub(crate) text: String,
    pub(crate) calls: Vec<(String, Value)>,
    pub(crate) thought: Option<String>,
    pub(crate) thinking_tokens: Option<u64>,
    pub(crate) ending: Ending,
    /// Between one event of a stream and the next.
    pub(crate) pace: Duration,
    pub(crate) usage: Option<(u64, u64)>,
    pub(crate) no_usage: bool,
    pub(crate) delay: Duration,
}

/// Each is written as the protocol's vendor writes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Complete,
    CutOff,
    Refused,
    Filtered,
    Malformed,
}

/// An HTTP response, sent as it is.
#[derive(Clone, Debug, Default)]
pub struct Raw {
    pub(crate) status: u16,
    pub(crate) body: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) delay: Duration,
}

impl Act {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Say(Said { text: text.into(), ..Said::default() })
    }

    /// One tool call. Arguments that are a JSON string are sent as that text, which may be broken JSON.
    pub fn tool(name: impl Into<String>, arguments: Value) -> Self {
        Self::tools([(name, arguments)])
    }

    pub fn tools<N: Into<String>>(calls: impl IntoIterator<Item = (N, Value)>) -> Self {
        let calls = calls.into_iter().map(|(name, arguments)| (name.into(), arguments)).collect();
        Self::Say(Said { calls, ..Said::default() })
    }

    pub fn status(status: u16, body: impl ToString) -> Self {
        Self::Raw(Raw { status, body: body.to_string(), ..Raw::default() })
    }

    /// Adds words to a reply's tool calls.
    pub fn saying(self, text: impl Into<String>) -> Self {
        self.change(|said| said.text = text.into())
    }

    /// The reply reached its length limit.
    pub fn truncated(self) -> Self {
        self.ending(Ending::CutOff)
    }

    pub fn ending(self, ending: Ending) -> Self {
        self.change(|said| said.ending = ending)
    }

    /// Thinks for this many tokens first. If the request's limit is no higher, the reply is nothing but thinking.
    pub fn thinking_for(self, tokens: u64) -> Self {
        self.change(|said| said.thinking_tokens = Some(tokens))
    }

    /// Pauses before each event of its stream.
    pub fn slowly(self, pace: Duration) -> Self {
        self.change(|said| said.pace = pace)
    }

    /// The token counts to report. By default there is one token for every four bytes.
    pub fn usage(self, input: u64, output: u64) -> Self {
        self.change(|said| said.usage = Some((input, output)))
    }

    pub fn no_usage(self) -> Self {
        self.change(|said| said.no_usage = true)
    }

    /// The words of its thinking, which it otherwise makes up.
    pub fn thinking(self, thought: impl Into<String>) -> Self {
        self.change(|said| said.thought = Some(thought.into()))
    }

    pub fn after(self, delay: Duration) -> Self {
        match self {
            Self::Raw(raw) => Self::Raw(Raw { delay, ..raw }),
            other => other.change(|said| said.delay = delay),
        }
    }

    pub fn header(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        let Self::Raw(raw) = &mut self else { panic!("only `Act::status` takes headers") };
        raw.headers.push((name.into(), value.to_string()));
        self
    }

    fn change(mut self, change: impl FnOnce(&mut Said)) -> Self {
        let Self::Say(said) = &mut self else { panic!("{self:?} is not a reply") };
        change(said);
        self
    }
}
