//! Continuous batching: admit, plan, decode, sample.
//!
//! A sequence is its tokens and a count of how many are cached. A prompt, the token just
//! sampled, tokens that a grammar forces and work redone after preemption are all the uncached
//! tail. A draft goes past the tail, and is cut off where it proves wrong. A span of media
//! is read whole, after the step's text.

mod admission;
mod cache;
mod draft;
mod draft_model;
mod ledger;
mod plan;
mod quarantine;
mod sequence;
mod snapshots;
mod speculation;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::Duration;

pub use self::cache::common_prefix;
use self::cache::{Cache, Growth};
pub use self::draft::{MAX_DRAFT, look_up};
pub use self::draft_model::DraftModel;
use self::ledger::CacheKey;
use self::plan::Pace;
pub(crate) use self::sequence::Sequence;
use self::speculation::Speculation;
use crate::{
    Adapters, Backend, DecodeError, Error, Event, FinishReason, Result, Share, Slot, Task, Token,
    has_nan,
};

/// What an engine may use.
#[derive(Debug, Clone)]
pub struct Limits {
    /// The most cells that the cache may grow to.
    pub context: usize,
    /// The longest prompt and reply. It is less than `context` only for learned positions.
    pub max_len: usize,
    /// The longest sequence that a LongRoPE model computes with its short factors.
    pub short_rope: Option<usize>,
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
    /// The memory that the context takes at its present size.
    pub context_bytes: usize,
    /// The memory that prompts kept outside the context take.
    pub prefix_cache_bytes: usize,
    /// Pictures, tiles of pictures and stretches of sound that have been encoded.
    pub media_encoded: usize,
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
    /// The last step that was run with its key.
    last_step: usize,
}

/// One request's part of a step.
struct Part {
    /// Its place in `running`.
    index: usize,
    tokens: Vec<Token>,
    /// How many of those are a draft.
    drafted: usize,
}

impl Part {
    fn add_draft(&mut self, draft: Vec<Token>) {
        self.drafted += draft.len();
        self.tokens.extend(draft);
    }
}

pub(crate) struct Scheduler<B> {
    cache: Cache<B>,
    limits: Limits,
    waiting: VecDeque<Sequence>,
    /// Oldest first.
    running: Vec<Running>,
    pace: Pace,
    speculation: Speculation<B>,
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
            speculation: Speculation::new(None),
            totals: Status::default(),
        }
    }

    pub fn with_draft_model(mut self, model: Option<DraftModel<B>>) -> Self {
        self.speculation = Speculation::new(model);
        self
    }

    /// Drops every cached prompt that no running request holds.
    pub fn forget(&mut self) {
        self.cache.forget();
    }

    pub fn submit(&mut self, mut sequence: Sequence) {
        sequence.short_rope = self.limits.short_rope.unwrap_or(usize::MAX);
        self.waiting.push_back(sequence);
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    pub fn status(&self) -> Status {
        let (context_bytes, prefix_cache_bytes) = self.cache.bytes();
        Status {
            context_bytes,
            prefix_cache_bytes,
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
        self.requeue_rekeyed();
        self.admit()?;
        // The backend does not keep the adapters alive, and their requests may end during the step.
        let Some((key, _adapters)) = self.configure_step() else {
            return Ok(());
        };
        let mut parts = self.plan(key)?;
        if !parts.is_empty() {
            // Drafts use only what a step of replies leaves over, so they displace nothing.
            if self.running.iter().all(|running| self.tail(running) == 1) {
                let spare = (self.cache.capacity() - self.cache.used()).min(self.limits.batch);
                let room = spare - parts.len();
                self.speculation.add_drafts(&mut parts, &self.running, room);
            }
            self.run(&parts, closing);
        }
        self.read_media(key)
    }

    /// A step serves one key: that of the request that has waited longest.
    fn configure_step(&mut self) -> Option<(CacheKey, Adapters)> {
        let next = &self.running.iter().min_by_key(|r| r.last_step)?.sequence;
        self.cache.configure_for(next);
        let (key, adapters) = (next.key(), next.adapters.clone());
        for running in self.running.iter_mut().filter(|r| r.sequence.key() == key) {
            running.last_step = self.totals.steps + 1;
        }
        Some((key, adapters))
    }

    /// A reply that has passed LongRoPE's short range is computed again from its start, as
    /// transformers does: its cached keys were rotated with the short factors.
    fn requeue_rekeyed(&mut self) {
        for index in (0..self.running.len()).rev() {
            let Running { slot, sequence, .. } = &self.running[index];
            if sequence.key() != self.cache.key(*slot) {
                let sequence = self.retire(index);
                self.waiting.push_front(sequence);
            }
        }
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

    /// The checkpoints that this request has to stop at.
    fn checkpoints<'a>(&self, running: &'a Running) -> &'a [usize] {
        match self.limits.reuse && !self.cache.rewinds() {
            true => &running.sequence.checkpoints,
            false => &[],
        }
    }

    /// How much a request can read as text in one step.
    fn readable(&self, running: &Running) -> usize {
        let read = self.cache.len(running.slot);
        let checkpoints = self
            .checkpoints(running)
            .iter()
            .copied()
            .filter(|&at| at > read);
        let span = running
            .sequence
            .next_span(read)
            .map(|span| span.cells.start);
        checkpoints
            .chain(span)
            .map(|at| at - read)
            .fold(self.tail(running), usize::min)
    }

    /// Chooses a step's tokens among the requests with this key, and makes room for them.
    fn plan(&mut self, key: CacheKey) -> Result<Vec<Part>> {
        loop {
            let tails = self
                .running
                .iter()
                .map(|running| match running.sequence.key() == key {
                    true => self.readable(running),
                    false => 0,
                });
            let shares = plan::divide(&tails.collect::<Vec<_>>(), self.budget());
            if self.cache.make_room(shares.iter().sum(), self.growth())? {
                let part = |(index, count): (usize, usize)| {
                    let Running { slot, sequence, .. } = &self.running[index];
                    let tokens = sequence.tokens[self.cache.len(*slot)..][..count].to_vec();
                    (count > 0).then_some(Part {
                        index,
                        tokens,
                        drafted: 0,
                    })
                };
                return Ok(shares.into_iter().enumerate().filter_map(part).collect());
            }
            self.preempt();
        }
    }

    /// A request that runs alone has nobody to wait for, and ends if the cache cannot grow.
    fn growth(&self) -> Growth {
        match self.running.len() {
            1 => Growth::LastResort,
            _ => Growth::IfLikely,
        }
    }

    /// Makes the youngest request give up its cells.
    fn preempt(&mut self) {
        let Running { slot, sequence, .. } = self.running.pop().expect("no requests need no room");
        self.cache.evict(slot);
        if self.running.is_empty() {
            sequence.run_out_of_room(self.cache.capacity());
        } else {
            self.totals.preemptions += 1;
            self.waiting.push_front(sequence);
        }
    }

    /// Reads one span, so that replies go on between the tiles of a picture.
    fn read_media(&mut self, key: CacheKey) -> Result<()> {
        let due = |(index, Running { slot, sequence, .. }): (usize, &Running)| {
            let read = self.cache.len(*slot);
            let span = sequence
                .next_span(read)
                .filter(|span| span.cells.start == read)?;
            (sequence.key() == key && !sequence.is_cancelled()).then(|| (index, span.clone()))
        };
        let Some((index, span)) = self.running.iter().enumerate().find_map(due) else {
            return Ok(());
        };
        while !self.cache.make_room(span.cells.len(), self.growth())? {
            self.preempt();
            if index == self.running.len() {
                return Ok(());
            }
        }
        let Running { slot, sequence, .. } = &self.running[index];
        match self.cache.decode_media(*slot, &span, &sequence.tokens) {
            Ok(()) => {
                self.totals.steps += 1;
                self.totals.media_encoded += 1;
                self.totals.tokens_processed += span.cells.len();
                self.save_at_checkpoint(index);
            }
            Err(DecodeError::Aborted) => {}
            Err(DecodeError::Failed(reason)) => {
                self.retire(index).finish(Err(Error::Engine(reason)))
            }
        }
        Ok(())
    }

    fn save_at_checkpoint(&mut self, index: usize) {
        let running = &self.running[index];
        if self
            .checkpoints(running)
            .contains(&self.cache.len(running.slot))
        {
            self.cache.checkpoint(running.slot);
        }
    }

    fn budget(&self) -> usize {
        let replying = || self.running.iter().filter(|r| r.sequence.has_started());
        match replying().any(|r| r.sequence.stream && !r.sequence.reproducible) {
            true => self.pace.budget(replying().count()).min(self.limits.batch),
            false => self.limits.batch,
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
        let abandoned = || closing() || callers.iter().all(|sink| sink.is_closed());
        match self.cache.decode(&shares, &abandoned) {
            Ok(took) => {
                self.record(parts, took);
                let mut answered = (0..shares.len()).filter(|&index| shares[index].outputs > 0);
                if answered.any(|index| has_nan(self.cache.logits(index, 0))) {
                    return self.quarantine();
                }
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
        let replying = self.running[parts[0].index].sequence.has_started();
        self.speculation.record_step(parts, took, replying);
        let totals = &mut self.totals;
        totals.steps += 1;
        totals.tokens_processed += tokens;
        totals.drafted_tokens += parts.iter().map(|part| part.drafted).sum::<usize>();
        totals.largest_batch = totals.largest_batch.max(parts.len());
    }

    fn sample(&mut self, share: usize, part: &Part) {
        self.save_at_checkpoint(part.index);
        let Running { slot, sequence, .. } = &mut self.running[part.index];
        let (slot, read) = (*slot, self.cache.len(*slot));
        if sequence.task == Task::Save && read == sequence.tokens.len() {
            let state = self.cache.save(slot).map(Event::State);
            sequence
                .send(state.ok_or_else(|| Error::Engine("the cache could not be copied".into())));
            return self.retire(part.index).finish(Ok(FinishReason::Stop));
        }
        let (known, draft) = (
            read - part.drafted,
            &part.tokens[part.tokens.len() - part.drafted..],
        );
        let has_logits = known == sequence.tokens.len();
        // There are logits for as long as the reply goes the way of the draft.
        let mut outcome = None;
        while outcome.is_none() && draft.starts_with(&sequence.tokens[known..]) {
            let logits = self.cache.logits(share, sequence.tokens.len() - known);
            outcome = sequence.advance(logits).transpose();
        }
        let accepted = common_prefix(draft, &sequence.tokens[known..]);
        self.totals.accepted_tokens += accepted;
        self.speculation.record_accepted(part.index, accepted);
        self.cache.truncate(slot, known + accepted);
        if let Some(outcome) = outcome {
            self.retire(part.index).finish(outcome);
        } else if has_logits {
            self.discharge(part.index);
        }
    }

    fn retire(&mut self, index: usize) -> Sequence {
        let Running { slot, sequence, .. } = self.running.remove(index);
        self.cache.release(slot);
        sequence
    }
}
