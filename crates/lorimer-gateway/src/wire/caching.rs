//! Chooses where a request asks for its prompt to be cached.
//!
//! Writing to a cache costs a quarter more than plain input, and reading a tenth or less. So a prefix is marked only
//! where another request is likely to begin with it.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use lorimer_core::Digest;
use lorimer_core::chat::{Request, Speaker};
use serde_json::{Value, json};

use super::{Protocol, Target};
use crate::lock;
use crate::profile::{Family, Profile};
use crate::wire::dialect::Feature;

/// The shortest life of a provider's cache.
const CACHE_LIFE: Duration = Duration::from_secs(300);
/// A prefix that has been sent this often is taken to be one that will come again.
const RECURRING: u32 = 2;
const MAX_PREFIXES: usize = 50_000;

#[derive(Default)]
pub(crate) struct Caching {
    /// The places of the messages that end a marked prefix. There are at most four, and none is the assistant's.
    marks: Vec<usize>,
    /// The whole request is expected to open the next one.
    pub continues: bool,
    /// Sends requests that begin alike to the same of OpenAI's machines.
    pub key: Option<String>,
    /// The model takes marks, and the user has not turned them off.
    pub is_marked: bool,
}

/// How often, and when last, one model was sent each prefix.
#[derive(Default)]
pub(crate) struct Prefixes(Mutex<HashMap<Digest, (u32, Instant)>>);

impl Caching {
    /// `prefixes` has a hash for each message, of the request up to its end.
    pub fn plan(request: &Request, prefixes: &[Digest], sent: &Prefixes, target: &Target) -> Self {
        if !target.dialect.takes(Feature::CacheHints) {
            return Self::default();
        }
        let key = prefixes.first().filter(|_| target.profile.family == Family::Gpt).map(Digest::to_string);
        if !takes_marks(target.dialect.protocol, target.profile) {
            return Self { key, ..Self::default() };
        }
        let messages = &request.messages;
        let can_end_prefix = |place: &usize| messages[*place].role != Speaker::Assistant;
        let last = messages.len().saturating_sub(1);
        let system = messages.iter().take_while(|it| it.role == Speaker::System).count().checked_sub(1);
        // Fixed examples, or the earlier part of a conversation that has no tools.
        let recurring = (0..last).filter(can_end_prefix).rfind(|place| sent.is_recurring(prefixes[*place]));
        let continues = !request.tools.is_empty();
        // A provider looks only 20 blocks back for an earlier prefix, and one step can add more.
        let previous =
            messages.iter().rposition(|it| it.role == Speaker::Assistant).and_then(|it| it.checked_sub(1));
        let ends = [previous, messages.len().checked_sub(1)].map(|place| place.filter(|_| continues));
        let marks = [system, recurring].into_iter().chain(ends).flatten().filter(can_end_prefix).collect();
        Self { marks, continues, key, is_marked: true }
    }

    pub(super) fn marks(&self, place: usize) -> bool {
        self.marks.contains(&place)
    }
}

fn takes_marks(protocol: Protocol, profile: &Profile) -> bool {
    match protocol {
        Protocol::Messages => true,
        // OpenRouter and LiteLLM pass Anthropic's marks on.
        Protocol::Chat => profile.family == Family::Claude,
        Protocol::Responses => profile.family == Family::Gpt && profile.bills_cache_writes,
        Protocol::Gemini => false,
    }
}

/// Puts Anthropic's mark on the last of `blocks`.
pub(super) fn mark_last(blocks: &mut [Value]) {
    if let Some(block) = blocks.last_mut() {
        block["cache_control"] = json!({"type": "ephemeral"});
    }
}

impl Prefixes {
    pub fn note(&self, prefixes: &[Digest], protocol: Protocol, profile: &Profile) {
        if !takes_marks(protocol, profile) {
            return;
        }
        let (mut sent, now) = (lock(&self.0), Instant::now());
        if sent.len() > MAX_PREFIXES {
            sent.clear();
        }
        for prefix in prefixes {
            let earlier =
                sent.get(prefix).filter(|(_, last)| now - *last < CACHE_LIFE).map_or(0, |(times, _)| *times);
            sent.insert(*prefix, (earlier.saturating_add(1), now));
        }
    }

    fn is_recurring(&self, prefix: Digest) -> bool {
        lock(&self.0)
            .get(&prefix)
            .is_some_and(|(times, last)| *times >= RECURRING && last.elapsed() < CACHE_LIFE)
    }
}
