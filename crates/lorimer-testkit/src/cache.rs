//! A provider's prompt cache. Nothing in it expires.

use std::collections::HashSet;
use std::sync::Mutex;

use crate::prompt::{Prompt, tokens};
use crate::rules::is_older;
use crate::{Protocol, Seen};

/// A shorter prefix is not cached, whatever is asked.
const MIN_TOKENS: u64 = 1024;
/// How many blocks before a mark Anthropic looks for an earlier one.
const LOOKBACK: usize = 20;

#[derive(Default)]
pub(crate) struct Cache(Mutex<HashSet<u64>>);

/// Input tokens. Those read and written are among the total.
#[derive(Clone, Copy, Default)]
pub(crate) struct Input {
    pub total: u64,
    pub read: u64,
    pub written: u64,
}

impl Cache {
    pub fn take(&self, seen: &Seen, prompt: &Prompt) -> Input {
        let (blocks, body) = (&prompt.0, &seen.body);
        let last = blocks.len().saturating_sub(1);
        // Older OpenAI models, Gemini and open servers cache every prefix unasked, and for nothing.
        let (is_paid, marks_end, lookback) = match seen.protocol {
            Protocol::Messages => (true, !body["cache_control"].is_null(), LOOKBACK),
            Protocol::Chat if seen.model.contains("claude") => (true, false, LOOKBACK),
            Protocol::Responses if !is_older(&seen.model) => {
                (true, body["prompt_cache_options"]["mode"] != "explicit", usize::MAX)
            }
            _ => (false, true, usize::MAX),
        };
        let is_mark = |place: &usize| !is_paid || blocks[*place].is_marked || (marks_end && *place == last);
        let is_long = |place: &usize| tokens(blocks[*place].bytes) >= MIN_TOKENS;
        let marks: Vec<usize> = (0..blocks.len()).filter(is_mark).filter(is_long).collect();
        let mut cached = self.0.lock().expect("no script runs under this lock");
        let is_in_reach =
            |place: &usize| marks.iter().any(|mark| (mark.saturating_sub(lookback)..=*mark).contains(place));
        let hit = (0..blocks.len())
            .rev()
            .find(|place| cached.contains(&blocks[*place].through) && is_in_reach(place));
        cached.extend(marks.iter().map(|mark| blocks[*mark].through));
        let size = |place: Option<usize>| place.map_or(0, |place| tokens(blocks[place].bytes));
        let written = if is_paid { size(marks.last().copied()) - size(hit) } else { 0 };
        Input { total: tokens(prompt.bytes()).max(1), read: size(hit), written }
    }
}
