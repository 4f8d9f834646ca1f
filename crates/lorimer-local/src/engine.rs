//! Continuous batching: each step runs the next tokens of every active sequence through the network at once.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};

use crate::chat::Chat;
use crate::net::{History, Network, common_prefix, distinct_bytes};
use crate::prefix::PrefixCache;
use crate::sequence::{Job, Sequence};

/// Enough rows to hide the cost of reading the weights, and few enough to stay in the processor's cache.
const STEP_TOKENS: usize = 144;
const MAX_ACTIVE: usize = 32;
const ACTIVE_BYTES: usize = 3 << 30;
const CACHE_BYTES: usize = 1 << 30;
/// A prompt waits for another to compute their shared start when that saves this many tokens.
const WORTH_WAITING: usize = 16;

pub(crate) struct Engine {
    network: Network,
    chat: Arc<Chat>,
    waiting: VecDeque<Job>,
    /// Oldest first.
    active: Vec<Sequence>,
    cache: PrefixCache,
    active_bytes: usize,
}

impl Engine {
    pub fn new(network: Network, chat: Arc<Chat>) -> Self {
        let cache = PrefixCache::new(CACHE_BYTES);
        Self {
            network,
            chat,
            waiting: VecDeque::new(),
            active: Vec::new(),
            cache,
            active_bytes: ACTIVE_BYTES,
        }
    }

    /// Answers jobs until every sender is gone.
    pub fn serve(mut self, inbox: &mpsc::Receiver<Job>) {
        loop {
            if self.is_idle() {
                let Ok(job) = inbox.recv() else { return };
                self.waiting.push_back(job);
            }
            self.waiting.extend(inbox.try_iter());
            // From inside the pool, each of a step's many parallel loops starts without a hand-over.
            rayon::scope(|_| self.step());
        }
    }

    fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.active.is_empty()
    }

    fn step(&mut self) {
        self.waiting.retain(|job| !job.reply.is_closed());
        // Past the memory limit only the oldest sequence grows, until it ends and frees its share.
        let crowded = distinct_bytes(self.active.iter().map(Sequence::history)) > self.active_bytes;
        if !crowded {
            self.admit();
        }
        let running = if crowded { 1 } else { self.active.len() };

        // Each sequence reads one token, and the rest of the step goes to the oldest prompts.
        let mut spare = STEP_TOKENS - running;
        let mut chunks = Vec::new();
        for sequence in &mut self.active[..running] {
            let chunk = sequence.chunk(1 + spare);
            spare -= chunk.tokens.len() - 1;
            chunks.push(chunk);
        }
        let logits = self.network.forward(&mut chunks);
        for (sequence, logits) in self.active.iter_mut().filter(|sequence| sequence.unread() == 0).zip(logits)
        {
            sequence.advance(&logits, &self.chat);
        }
        for sequence in self.active.extract_if(.., |sequence| sequence.is_over()) {
            self.cache.insert(sequence.finish());
        }
    }

    /// Starts jobs only when the step has room for them, because the later one starts, the more it can reuse.
    fn admit(&mut self) {
        let mut index = 0;
        while let Some(job) = self.waiting.get(index)
            && self.active.len() < MAX_ACTIVE
            && self.active.iter().map(Sequence::unread).sum::<usize>() < STEP_TOKENS
        {
            // The last token is always read, since its logits begin the reply.
            let reusable = &job.tokens[..job.tokens.len() - 1];
            let history = self.longest_prefix(reusable);
            let coming = self.active.iter().map(|other| common_prefix(other.tokens(), reusable)).max();
            if coming.is_some_and(|coming| coming >= history.tokens().len() + WORTH_WAITING) {
                index += 1;
            } else if let Some(job) = self.waiting.remove(index) {
                self.active.push(Sequence::new(job, history));
            }
        }
    }

    fn longest_prefix(&self, tokens: &[u32]) -> History {
        (self.cache.entries().chain(self.active.iter().map(Sequence::history)))
            .map(|history| (common_prefix(history.tokens(), tokens), history))
            .max_by_key(|(shared, _)| *shared)
            .map_or_else(History::default, |(shared, history)| history.prefix(shared))
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;
    use crate::{Completion, LocalError, Prompt};

    type Reply = oneshot::Receiver<Result<Completion, LocalError>>;

    const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
    /// What 32 tokens of this model take: 30 layers of 192 keys and 192 values, in f32.
    const PAGE_BYTES: usize = 32 * 30 * 2 * 192 * 4;

    fn engine() -> Engine {
        let (chat, network) = crate::open(MODEL).unwrap();
        Engine::new(network, chat)
    }

    /// Sends a prompt of 20 tokens, which shares none with that of another `word`.
    fn send(engine: &mut Engine, word: u32, max_tokens: usize) -> Reply {
        let prompt =
            Prompt { turns: vec![], max_tokens, temperature: 0.0, top_p: None, stop: vec![], seed: 0 };
        let (reply, receiver) = oneshot::channel();
        engine.waiting.push_back(Job { tokens: vec![1000 + word; 20], prompt, reply });
        receiver
    }

    fn wait(engine: &mut Engine, mut reply: Reply) -> Completion {
        while !engine.is_idle() {
            engine.step();
        }
        reply.try_recv().unwrap().unwrap()
    }

    #[test]
    #[ignore = "needs local models"]
    fn dropping_the_reply_ends_the_work() {
        let mut engine = engine();
        let running = send(&mut engine, 0, 1000);
        engine.step();
        assert_eq!(engine.active.len(), 1);
        drop((running, send(&mut engine, 1, 1000)));
        engine.step();
        assert!(engine.is_idle());
        assert_eq!(engine.cache.entries().count(), 1, "the waiting job never started");
    }

    #[test]
    #[ignore = "needs local models"]
    fn the_end_of_the_context_cuts_a_reply() {
        let mut source = crate::Source::find(MODEL).unwrap();
        let mut config = crate::Config::read(&mut source).unwrap();
        config.max_position_embeddings = 23;
        let chat = Arc::new(Chat::read(&mut source, &config).unwrap());
        let mut engine = Engine::new(Network::read(&mut source, config).unwrap(), chat);
        let reply = send(&mut engine, 0, 1000);
        let completion = wait(&mut engine, reply);
        assert_eq!((completion.output_tokens, completion.truncated), (3, true));
    }

    #[test]
    #[ignore = "needs local models"]
    fn the_cache_drops_the_least_recently_used() {
        let mut engine = engine();
        engine.cache = PrefixCache::new(2 * PAGE_BYTES);
        let cached = [0, 1, 0, 2, 0, 1].map(|word| {
            let reply = send(&mut engine, word, 1);
            wait(&mut engine, reply).cached_tokens
        });
        assert_eq!(cached, [0, 0, 19, 0, 19, 0]);
        assert_eq!(distinct_bytes(engine.cache.entries()), 2 * PAGE_BYTES);
    }

    #[test]
    #[ignore = "needs local models"]
    fn past_the_memory_limit_sequences_take_turns() {
        let mut engine = engine();
        engine.active_bytes = PAGE_BYTES;
        let replies = [0, 1].map(|word| send(&mut engine, word, 4));
        engine.step();
        let late = send(&mut engine, 2, 4);
        engine.step();
        let lengths: Vec<_> = engine.active.iter().map(|sequence| sequence.tokens().len()).collect();
        assert_eq!(lengths, [22, 21]);
        for reply in replies.into_iter().chain([late]) {
            assert_eq!(wait(&mut engine, reply).output_tokens, 4);
        }
    }
}
