//! Continuous batching: admit, plan, decode, sample.
//!
//! A sequence is its tokens and a count of how many are cached. A prompt, the token just
//! sampled, tokens that a grammar forces and work redone after preemption are all the uncached
//! tail. A draft goes past the tail, and is cut off where it proves wrong.

mod cache;
mod draft;
mod ledger;
mod plan;
mod sequence;
mod snapshots;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use self::cache::{Cache, Prefix, common_prefix};
pub use self::draft::MAX_DRAFT;
use self::draft::Price;
use self::plan::Pace;
pub(crate) use self::sequence::Sequence;
use crate::{Backend, DecodeError, Error, Result, Share, Slot, Token};

/// A request waits for another to read their common prefix if that saves this many tokens.
const WORTH_WAITING: usize = 16;
/// Cells left spare for each running reply, so that a newcomer is not preempted at once.
const HEADROOM: usize = 8;

/// What an engine may use.
#[derive(Debug, Clone)]
pub struct Limits {
    /// The most cells that the cache may grow to, and so the longest prompt and reply.
    pub context: usize,
    /// The most tokens in one step.
    pub batch: usize,
    /// The most requests that may wait for a slot.
    pub queue: usize,
    /// Whether requests reuse each other's tokens.
    pub reuse: bool,
    /// Whether to draft tokens from repeats in the text.
    pub speculate: bool,
    /// RAM for sequences saved outside the cache.
    pub snapshot_bytes: usize,
}

/// What an engine is doing, and has done since it was loaded.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Requests in the batch.
    pub running: usize,
    /// Requests waiting for a place in it.
    pub waiting: usize,
    /// Tokens that the context holds at its present size.
    pub context_size: usize,
    /// Tokens in the context, shared ones counted once.
    pub context_used: usize,
    /// Tokens that have been through the model.
    pub tokens_processed: usize,
    /// Steps that the model has run.
    pub steps: usize,
    /// Tokens that were guessed ahead.
    pub drafted_tokens: usize,
    /// Those of them that proved right.
    pub accepted_tokens: usize,
    /// The most requests that shared one step.
    pub largest_batch: usize,
    /// How often a request had to make way because the context was full.
    pub preemptions: usize,
}

struct Running {
    slot: Slot,
    sequence: Sequence,
}

/// One request's part of a step.
struct Part {
    /// Its place in `running`.
    index: usize,
    tokens: Vec<Token>,
    /// How many of those are a draft.
    drafted: usize,
}

pub(crate) struct Scheduler<B> {
    cache: Cache<B>,
    limits: Limits,
    waiting: VecDeque<Sequence>,
    /// Oldest first.
    running: Vec<Running>,
    pace: Pace,
    price: Price,
    totals: Status,
}

impl<B: Backend> Scheduler<B> {
    pub fn new(backend: B, limits: Limits) -> Self {
        Self {
            cache: Cache::new(backend, &limits),
            limits,
            waiting: VecDeque::new(),
            running: Vec::new(),
            pace: Pace::new(),
            price: Price::new(),
            totals: Status::default(),
        }
    }

    pub fn submit(&mut self, sequence: Sequence) {
        self.waiting.push_back(sequence);
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    pub fn status(&self) -> Status {
        Status {
            running: self.running.len(),
            waiting: self.waiting.len(),
            context_size: self.cache.capacity(),
            context_used: self.cache.used(),
            ..self.totals
        }
    }

    /// Runs one step, which ends early once `closing` is true. After an error the backend is lost.
    pub fn step(&mut self, closing: &(dyn Fn() -> bool + Sync)) -> Result<()> {
        self.drop_cancelled();
        self.admit()?;
        let mut parts = self.plan()?;
        if !parts.is_empty() {
            self.add_drafts(&mut parts);
            self.run(&parts, closing);
        }
        Ok(())
    }

    pub fn fail_all(&mut self, error: &Error) {
        let running = self.running.drain(..).map(|running| running.sequence);
        for sequence in running.chain(self.waiting.drain(..)) {
            sequence.finish(Err(error.clone()));
        }
    }

    fn drop_cancelled(&mut self) {
        self.waiting.retain(|sequence| !sequence.is_cancelled());
        for running in self.running.extract_if(.., |r| r.sequence.is_cancelled()) {
            self.cache.release(running.slot);
        }
    }

    fn tail(&self, running: &Running) -> usize {
        running.sequence.tokens.len() - self.cache.len(running.slot)
    }

    /// Starts waiting requests in order. Only one that waits for a prefix can be overtaken.
    fn admit(&mut self) -> Result<()> {
        let before = self.running.len();
        let mut index = 0;
        while index < self.waiting.len() && self.cache.has_slot() {
            let alone = self.waiting[index].reproducible;
            let blocks = |first: &Running| alone || first.sequence.reproducible;
            if self.running.first().is_some_and(blocks) {
                break;
            }
            let mut prefix = Prefix::NONE;
            if alone {
                self.cache.reset();
            } else if self.limits.reuse {
                prefix = self.cache.find(&self.waiting[index].tokens);
                if self.follows_a_reader(index, prefix.len) {
                    index += 1;
                    continue;
                }
            }
            let reserved = self.running.iter().map(|r| self.tail(r) + HEADROOM).sum();
            let total = self.waiting[index].tokens.len();
            let slot = self.cache.open(prefix, total, reserved)?;
            if slot.is_none() && !self.running.is_empty() {
                break;
            }
            let mut sequence = self.waiting.remove(index).expect("the index is in range");
            match slot {
                Some(slot) => {
                    sequence.admit(
                        self.cache.len(slot),
                        self.limits.speculate && self.cache.rewinds(),
                    );
                    self.running.push(Running { slot, sequence });
                }
                None => sequence.run_out_of_room(self.cache.capacity()),
            }
        }
        if self.running.len() > before {
            self.cache.evict_idle();
        }
        Ok(())
    }

    /// Whether a running request is about to read much more of this one's prompt than is
    /// `available` now.
    fn follows_a_reader(&mut self, index: usize, available: usize) -> bool {
        let tokens = &self.waiting[index].tokens;
        let rewinds = self.cache.rewinds();
        for Running { slot, sequence } in &mut self.running {
            let read = self.cache.len(*slot);
            let shared = common_prefix(&sequence.tokens, &tokens[..tokens.len() - 1]);
            if read < shared && shared >= available + WORTH_WAITING && !sequence.has_started() {
                if !rewinds && !sequence.checkpoints.contains(&shared) {
                    sequence.checkpoints.push(shared);
                }
                return true;
            }
        }
        false
    }

    /// The checkpoints that this request has to stop at.
    fn checkpoints<'a>(&self, running: &'a Running) -> &'a [usize] {
        match self.limits.reuse && !self.cache.rewinds() {
            true => &running.sequence.checkpoints,
            false => &[],
        }
    }

    /// Chooses a step's tokens, and makes room for them.
    fn plan(&mut self) -> Result<Vec<Part>> {
        loop {
            let tails = self.running.iter().map(|running| {
                let read = self.cache.len(running.slot);
                let stops = self.checkpoints(running).iter().filter(|&&at| at > read);
                stops
                    .map(|at| at - read)
                    .fold(self.tail(running), usize::min)
            });
            let shares = plan::divide(&tails.collect::<Vec<_>>(), self.budget());
            if self.cache.make_room(shares.iter().sum())? {
                let part = |(index, count): (usize, usize)| {
                    let Running { slot, sequence } = &self.running[index];
                    let tokens = sequence.tokens[self.cache.len(*slot)..][..count].to_vec();
                    (count > 0).then_some(Part {
                        index,
                        tokens,
                        drafted: 0,
                    })
                };
                return Ok(shares.into_iter().enumerate().filter_map(part).collect());
            }
            let Running { slot, sequence } = self.running.pop().expect("no requests need no room");
            self.cache.evict(slot);
            if self.running.is_empty() {
                sequence.run_out_of_room(self.cache.capacity());
            } else {
                self.totals.preemptions += 1;
                self.waiting.push_front(sequence);
            }
        }
    }

    fn budget(&self) -> usize {
        let replying = || self.running.iter().filter(|r| r.sequence.has_started());
        match replying().any(|running| running.sequence.stream) {
            true => self.pace.budget(replying().count()).min(self.limits.batch),
            false => self.limits.batch,
        }
    }

    /// Drafts use only what a step of replies leaves over, so they displace nothing.
    fn add_drafts(&self, parts: &mut [Part]) {
        if self.running.iter().any(|running| self.tail(running) > 1) {
            return;
        }
        let spare = (self.cache.capacity() - self.cache.used()).min(self.limits.batch);
        let (mut room, cost) = (
            (spare - parts.len()).min(MAX_DRAFT),
            self.price.cost(parts.len()),
        );
        for part in parts {
            part.tokens = self.running[part.index].sequence.draft(room, cost);
            part.drafted = part.tokens.len() - 1;
            room -= part.drafted;
        }
    }

    fn run(&mut self, parts: &[Part], closing: &(dyn Fn() -> bool + Sync)) {
        let mut shares = Vec::new();
        for Part {
            index,
            tokens,
            drafted,
        } in parts
        {
            let running = &self.running[*index];
            shares.push(Share {
                slot: running.slot,
                start: self.cache.len(running.slot),
                tokens,
                outputs: usize::from(tokens.len() >= self.tail(running)) + drafted,
            });
        }
        let callers: Vec<_> = parts
            .iter()
            .map(|part| self.running[part.index].sequence.sink())
            .collect();
        let started = Instant::now();
        match self.cache.decode(&shares, &|| {
            closing() || callers.iter().all(|sink| sink.is_closed())
        }) {
            Ok(()) => {
                self.record(parts, started.elapsed());
                // Backwards, so that retiring a request moves none that is still to come.
                for (share, part) in parts.iter().enumerate().rev() {
                    self.sample(share, part);
                }
            }
            Err(DecodeError::Aborted) => {}
            Err(DecodeError::Failed(reason)) => {
                for part in parts.iter().rev() {
                    self.retire(part.index)
                        .finish(Err(Error::Engine(reason.clone())));
                }
            }
        }
    }

    fn record(&mut self, parts: &[Part], took: Duration) {
        let tokens = parts.iter().map(|part| part.tokens.len()).sum();
        self.pace.record(tokens, took);
        if let [only] = parts
            && tokens == only.drafted + 1
        {
            self.price.record(only.drafted, took);
        }
        let totals = &mut self.totals;
        totals.steps += 1;
        totals.tokens_processed += tokens;
        totals.drafted_tokens += parts.iter().map(|part| part.drafted).sum::<usize>();
        totals.largest_batch = totals.largest_batch.max(parts.len());
    }

    fn sample(&mut self, share: usize, part: &Part) {
        let running = &self.running[part.index];
        let (slot, read) = (running.slot, self.cache.len(running.slot));
        if self.checkpoints(running).contains(&read) {
            self.cache.checkpoint(slot);
        }
        let sequence = &mut self.running[part.index].sequence;
        let (known, draft) = (
            read - part.drafted,
            &part.tokens[part.tokens.len() - part.drafted..],
        );
        // There are logits for as long as the reply goes the way of the draft.
        let mut outcome = None;
        while outcome.is_none() && draft.starts_with(&sequence.tokens[known..]) {
            let logits = self.cache.logits(share, sequence.tokens.len() - known);
            outcome = sequence.advance(logits).transpose();
        }
        let accepted = common_prefix(draft, &sequence.tokens[known..]);
        self.totals.accepted_tokens += accepted;
        self.cache.truncate(slot, known + accepted);
        if let Some(outcome) = outcome {
            self.retire(part.index).finish(outcome);
        }
    }

    fn retire(&mut self, index: usize) -> Sequence {
        let Running { slot, sequence } = self.running.remove(index);
        self.cache.release(slot);
        sequence
    }
}
