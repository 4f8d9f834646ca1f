//! Joins requests into conversations. Each request repeats the turns before it, so it goes on the conversation whose
//! turns it starts with.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use lorimer_core::atif::Source;
use lorimer_core::chat::Usage;

use crate::input::Out;
use crate::messages::Piece;
use crate::steps::{Steps, meter};

/// Past this much in memory, the conversation that has waited longest is taken to have ended.
const MAX_OPEN_BYTES: usize = 48 << 20;
/// What an open conversation takes besides its steps.
const CONVERSATION_BYTES: usize = 2048;

/// One call of a model, or one turn of a log that has a line for each.
#[derive(Default)]
pub(crate) struct Request {
    pub sent: Vec<Piece>,
    /// Empty if the log has none.
    pub reply: Vec<Piece>,
    pub usage: Option<Usage>,
    pub usd: Option<f64>,
    pub model: Option<String>,
    pub agent: Option<String>,
    pub started: Option<String>,
    pub reply_id: Option<String>,
    /// It repeats nothing, and goes on from the reply or in the conversation with this id.
    pub follows: Option<String>,
    pub source: String,
    /// Tells it from other requests of the same content, and is the same whenever it is read.
    pub place: String,
}

struct Open {
    steps: Steps,
    /// The hashes by which a request can go on from it.
    ends: Vec<u64>,
    /// The hash of what its last request sent, if the log has the reply to that.
    answered: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Conversations {
    /// By when each was last added to.
    open: BTreeMap<usize, Open>,
    by_end: HashMap<u64, Vec<usize>>,
    /// The ends of those that were handed over to make room.
    closed: HashSet<u64>,
    bytes: usize,
    requests: usize,
}

impl Conversations {
    pub fn add(&mut self, mut request: Request, out: &mut Out) {
        let mut hasher = DefaultHasher::new();
        // For each piece that counts, the hash of all up to it and how many pieces that is.
        let hash = |(piece, count)| feed(&mut hasher, piece).then(|| (hasher.finish(), count));
        let starts: Vec<(u64, usize)> = request.sent.iter().zip(1..).filter_map(hash).collect();
        let sent = hasher.finish();
        request.reply.iter().for_each(|piece| _ = feed(&mut hasher, piece));

        let (mut open, known) = self.take_earlier(&request, &starts).unwrap_or_else(|| (new(&request), 0));
        let steps = &mut open.steps;
        let mut fresh = request.sent.drain(..).skip(known).peekable();
        // The last reply as the program wrote it back, where that is not as it was logged.
        let is_repeated = starts.iter().any(|&(hash, count)| count == known && Some(hash) == open.answered);
        while fresh.next_if(|piece| is_repeated && piece.is_agents()).is_some() {}
        steps.end_reply();
        steps.emit_if_full(out);
        steps.agent.model_name = request.model.or(steps.agent.model_name.take());
        fresh.for_each(|piece| steps.add(piece));
        steps.end_reply();
        open.answered = (!request.reply.is_empty() || request.usage.is_some()).then_some(sent);
        if open.answered.is_some() {
            meter(steps.reply(), request.usage, request.usd);
        }
        request.reply.into_iter().for_each(|piece| steps.add_within_reply(piece));

        let whole = request.follows.is_none().then(|| [hasher.finish(), sent]);
        let ids = request.reply_id.as_deref().map(hash_of).into_iter();
        open.ends = ids.chain(whole.into_iter().flatten()).collect();
        open.ends.dedup();
        self.keep(open, out);
    }

    /// Takes out the conversation that a request goes on, with how many of the request's pieces it has already.
    fn take_earlier(&mut self, request: &Request, starts: &[(u64, usize)]) -> Option<(Open, usize)> {
        let named = request.follows.as_ref().map(|id| (hash_of(id), 0));
        let starts = if named.is_some() { named.as_slice() } else { starts };
        for (back, &(end, known)) in starts.iter().rev().enumerate() {
            // The same request again is a retry if it had no reply, and otherwise another conversation.
            let is_same = back == 0 && named.is_none();
            let latest = self.by_end.get(&end).and_then(|keys| keys.last().copied());
            let is_finished = request.sent.last().is_some_and(Piece::is_agents);
            let is_retry =
                |key: &usize| !is_finished && self.open.get(key).is_some_and(|it| it.answered.is_none());
            if let Some(key) = latest.filter(|key| !is_same || is_retry(key)) {
                return Some((self.remove(key)?, known));
            }
            if !is_same && self.closed.remove(&end) {
                let mut open = new(request);
                open.steps.about.is_fragment = true;
                return Some((open, known));
            }
        }
        None
    }

    fn keep(&mut self, open: Open, out: &mut Out) {
        self.requests += 1;
        self.bytes += CONVERSATION_BYTES + open.steps.bytes;
        open.ends.iter().for_each(|end| self.by_end.entry(*end).or_default().push(self.requests));
        self.open.insert(self.requests, open);
        while self.bytes > MAX_OPEN_BYTES
            && let Some(mut oldest) = self.open.keys().next().copied().and_then(|key| self.remove(key))
        {
            self.closed.extend(oldest.ends.iter().filter(|end| Some(**end) != oldest.answered));
            oldest.steps.emit(out);
        }
    }

    fn remove(&mut self, key: usize) -> Option<Open> {
        let open = self.open.remove(&key)?;
        self.bytes -= CONVERSATION_BYTES + open.steps.bytes;
        for end in &open.ends {
            let Some(keys) = self.by_end.get_mut(end) else { continue };
            if let Ok(place) = keys.binary_search(&key) {
                keys.remove(place);
            }
            if keys.is_empty() {
                self.by_end.remove(end);
            }
        }
        Some(open)
    }

    pub fn finish(self, out: &mut Out) {
        self.open.into_values().for_each(|mut open| open.steps.emit(out));
    }
}

fn new(request: &Request) -> Open {
    let mut steps = Steps::new(request.agent.as_deref().unwrap_or("chat"), &request.place, &request.source);
    steps.about.started.clone_from(&request.started);
    Open { steps, ends: Vec::new(), answered: None }
}

/// Returns whether the piece counts. Programs change their system prompts, and drop reasoning and old results.
fn feed(hasher: &mut DefaultHasher, piece: &Piece) -> bool {
    match piece {
        Piece::Text(Source::System, _) | Piece::Reasoning(_) => return false,
        Piece::Text(source, text) => (*source == Source::User, text.trim()).hash(hasher),
        Piece::Call(call) => (&call.tool_call_id, &call.function_name).hash(hasher),
        Piece::Result { id, .. } => id.hash(hasher),
    }
    true
}

fn hash_of(id: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    hasher.finish()
}
