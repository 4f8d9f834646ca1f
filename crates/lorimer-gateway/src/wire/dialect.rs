//! What one server takes, beyond what its model's name tells: learnt from its refusals, which are free.

use std::collections::BTreeSet;

use crate::fault::{Fault, Kind};
use crate::wire::Protocol;

/// A limit is not halved below this. With so little room left, the context has in effect overflowed.
const MIN_LIMIT: u64 = 500;

const UNSUPPORTED: &[&str] = &[
    "unsupported",
    "not support",
    "n't support",
    "deprecated",
    "unknown",
    "unrecognized",
    "unexpected",
    "not permitted",
    "not allowed",
    "may only",
    "may not",
    "only the default",
    "must be verified",
    "instead",
];
const TOO_LARGE: &[&str] =
    &["too large", "at most", "maximum", "less than", "greater than", "range", "exceed", " > "];
const LIMIT_FIELDS: &[&str] =
    &["max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens"];

/// Something that Lorimer sends unasked, or that a call can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Feature {
    Sampling,
    ForcedTool,
    StopSequences,
    CacheHints,
    EncryptedReasoning,
    /// Earlier turns' reasoning.
    PastReasoning,
    /// The effort that a client asked for. One from the model's table is the user's, and is never left out.
    ClientEffort,
    /// With its token counts, without which a stream cannot be billed.
    Streaming,
}

/// Each feature, with the fields that carry it, and any further word by which a refusal may name it.
const FEATURES: [(Feature, &[&str], Option<&str>); 8] = [
    (Feature::Sampling, &["temperature", "top_p", "top_k", "topP"], None),
    (Feature::ForcedTool, &["tool_choice"], None),
    (
        Feature::CacheHints,
        &["cache_control", "prompt_cache_key", "prompt_cache_options"],
        Some("prompt_cache"),
    ),
    (Feature::EncryptedReasoning, &["include"], Some("encrypted")),
    (
        Feature::PastReasoning,
        &["reasoning_content", "reasoning_details", "thinking_blocks", "reasoning"],
        None,
    ),
    (Feature::ClientEffort, &["reasoning_effort", "effort", "thinking", "thinkingConfig"], Some("thinking")),
    (Feature::StopSequences, &["stop"], None),
    (Feature::Streaming, &["stream", "stream_options"], Some("streaming")),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Dialect {
    pub protocol: Protocol,
    /// The user named no protocol, so the other of OpenAI's two may be tried.
    pub may_switch: bool,
    pub old_limit_field: bool,
    /// The longest reply that the model can write.
    pub max_output: Option<u64>,
    /// The longest that fits in the context beside this one request. It is not remembered.
    pub room: Option<u64>,
    pub binds_thinking: bool,
    pub omitted: BTreeSet<Feature>,
}

/// A request that was refused.
pub(crate) struct Refusal<'a> {
    pub fault: &'a Fault,
    pub body: &'a str,
    /// The limit that was sent, unless it is the one in the model's table.
    pub limit: Option<u64>,
}

impl Dialect {
    pub fn takes(&self, feature: Feature) -> bool {
        !self.omitted.contains(&feature)
    }

    /// The name of Chat Completions' limit on a reply.
    pub fn limit_field(&self) -> &'static str {
        if self.old_limit_field { "max_tokens" } else { "max_completion_tokens" }
    }

    /// Takes in what made a call succeed, and keeps what other calls have taught meanwhile.
    pub fn learn(&mut self, worked: &Self) {
        self.protocol = worked.protocol;
        self.old_limit_field = worked.old_limit_field;
        self.max_output = self.max_output.into_iter().chain(worked.max_output).min();
        self.binds_thinking |= worked.binds_thinking;
        self.omitted.extend(&worked.omitted);
    }

    /// Other ways to write the request, where the refusal names something that we chose. The likeliest is first.
    pub fn alternatives(&self, Refusal { fault, body, limit }: Refusal) -> Vec<Self> {
        let message = fault.telling_words();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(&phrase.to_lowercase()));
        let mut found = Vec::new();
        let mut offer = |change: &dyn Fn(&mut Self)| {
            let mut other = self.clone();
            change(&mut other);
            found.push(other);
        };
        match (fault.kind, self.protocol) {
            (Kind::Missing, Protocol::Responses) if self.may_switch => {
                offer(&|it| it.protocol = Protocol::Chat)
            }
            (Kind::NeedsResponses, Protocol::Chat) if self.may_switch => {
                offer(&|it| it.protocol = Protocol::Responses);
            }
            (Kind::Rejected | Kind::Overflow, _) => {
                if says(&["bound to a different conversation"]) {
                    offer(&|it| it.binds_thinking = true);
                    // Then it is a gateway that changes the conversation on its way.
                    offer(&|it| it.omitted.extend([Feature::PastReasoning]));
                }
                if let Some(limit) = limit.filter(|limit| limit / 2 >= MIN_LIMIT)
                    && (says(LIMIT_FIELDS) || message.contains(&limit.to_string()))
                    && says(TOO_LARGE)
                {
                    let depends_on_prompt =
                        fault.kind == Kind::Overflow || says(&["context", "max_model_len"]);
                    match depends_on_prompt {
                        true => offer(&|it| it.room = Some(limit / 2)),
                        false => offer(&|it| it.max_output = Some(limit / 2)),
                    }
                } else if self.protocol == Protocol::Chat && says(&[self.limit_field()]) && says(UNSUPPORTED)
                {
                    offer(&|it| it.old_limit_field = !it.old_limit_field);
                }
                for (feature, fields, word) in FEATURES.into_iter().filter(|_| says(UNSUPPORTED)) {
                    let was_sent = fields.iter().any(|field| body.contains(&format!("\"{field}\":")));
                    let applies = feature != Feature::PastReasoning || self.protocol == Protocol::Chat;
                    let is_named = fields.iter().chain(&word).any(|name| has_word(&message, name));
                    if was_sent && applies && is_named {
                        offer(&|it| it.omitted.extend([feature]));
                    }
                }
            }
            _ => {}
        }
        found
    }
}

/// Whether `message` holds `name` other than as the start of a longer word. `prompt_cache` is one such start.
fn has_word(message: &str, name: &str) -> bool {
    let name = name.to_lowercase();
    let goes_on = |c: char| c.is_alphanumeric() || (c == '_' && !name.contains('_'));
    message.match_indices(&name).any(|(start, _)| !message[start + name.len()..].starts_with(goes_on))
}
