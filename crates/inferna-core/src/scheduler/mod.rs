//! Continuous batching. Each step is `schedule`, `run`, `postprocess`.
//!
//! There are no separate prefill and decode phases. A sequence is its tokens and a count of how many
//! are in the KV cache, and the rest are its uncomputed tokens: a prompt, the token just sampled,
//! tokens that a grammar forces, or work to redo after preemption. One batch mixes decode tokens
//! with prefill chunks. Speculative decoding adds a draft after a decode token, and rolls the KV
//! cache back to the first draft token that is rejected. A recurrent state goes back to before the
//! step, so the accepted tokens are uncomputed again. Multimodal input is prefilled one span at a
//! time, after the step's text.

mod admission;
mod batch;
mod budget;
mod cells;
mod cost;
mod draft_model;
mod fairness;
mod kv_cache;
mod limits;
mod ngram;
mod quarantine;
mod scores;
mod sequence;
mod snapshots;
mod speculation;
mod status;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod turns;

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use self::batch::{Running, Scheduled};
use self::budget::ChunkSizer;
use self::cells::CacheKey;
pub use self::draft_model::DraftModel;
pub use self::kv_cache::common_prefix;
use self::kv_cache::{Growth, KvCache};
pub use self::limits::{GpuCosts, Limits};
pub use self::ngram::{MAX_DRAFT, ngram_lookup};
use self::scores::RecentScores;
pub(crate) use self::sequence::Sequence;
use self::speculation::Speculation;
pub use self::status::Status;
use crate::{
    Adapters, Backend, BatchEntry, DecodeError, Error, Event, FinishReason, Result, Rollback, Task,
    has_nan,
};

pub(crate) struct Scheduler<B> {
    cache: KvCache<B>,
    limits: Limits,
    waiting: VecDeque<Sequence>,
    /// Oldest first.
    running: Vec<Running>,
    /// How many requests have been started.
    starts: usize,
    chunk_sizer: ChunkSizer,
    speculation: Speculation<B>,
    recent_scores: RecentScores,
    totals: Status,
}

impl<B: Backend> Scheduler<B> {
    pub fn new(backend: B, limits: Limits) -> Self {
        Self {
            cache: KvCache::new(backend, &limits),
            speculation: Speculation::new(None, &limits),
            limits,
            waiting: VecDeque::new(),
            running: Vec::new(),
            starts: 0,
            chunk_sizer: ChunkSizer::new(),
            recent_scores: RecentScores::default(),
            totals: Status::default(),
        }
    }

    pub fn with_draft_model(mut self, model: Option<DraftModel<B>>) -> Self {
        self.speculation = Speculation::new(model, &self.limits);
        self
    }

    /// Drops every cached prefix that no running request holds.
    pub fn clear_prefix_cache(&mut self) {
        self.cache.clear_prefix_cache();
        self.recent_scores = RecentScores::default();
    }

    pub fn submit(&mut self, mut sequence: Sequence) {
        sequence.short_rope = self.limits.short_rope.unwrap_or(usize::MAX);
        sequence.waiting_since = [self.starts; 2];
        self.waiting.push_back(sequence);
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    /// How many requests each call has, running or waiting.
    pub fn calls(&self) -> HashMap<u64, usize> {
        let mut calls = HashMap::new();
        for sequence in self
            .running
            .iter()
            .map(|r| &r.sequence)
            .chain(&self.waiting)
        {
            *calls.entry(sequence.caller.call).or_default() += 1;
        }
        calls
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
        let paused = self.pause();
        let admitted = self.admit();
        if let Some(paused) = paused {
            self.submit(paused);
        }
        admitted?;
        // The backend does not keep the adapters alive, and their requests may end during the step.
        let Some((key, _adapters)) = self.configure_step() else {
            return Ok(());
        };
        let batch = self.schedule(key)?;
        if !batch.is_empty() && self.run(&batch, closing) {
            // Backwards, so that retiring a request moves none that is still to come.
            for (entry, scheduled) in batch.iter().enumerate().rev() {
                self.postprocess(entry, scheduled);
            }
        }
        self.cache.drop_backup();
        self.prefill_media(key)
    }

    /// Chooses a step's tokens among the requests with this key.
    fn schedule(&mut self, key: CacheKey) -> Result<Vec<Scheduled>> {
        let mut batch = self.allocate(key)?;
        // Drafts use only what a step of pure decode leaves over, so they displace nothing.
        let all_decode = self.running.iter().all(|r| self.uncomputed(r) == 1);
        let rollback = self.cache.rollback();
        let can_reject = match rollback {
            Rollback::Anywhere | Rollback::LastStep => true,
            // A recurrent model takes another pass for each length that its sequences have.
            Rollback::Fork => batch.len() == 1 && self.cache.has_slot(),
            Rollback::Nowhere => false,
        };
        if !batch.is_empty() && all_decode && can_reject {
            let spare = (self.cache.capacity() - self.cache.used()).min(self.limits.batch);
            let room = spare - batch.len();
            self.speculation
                .add_drafts(&mut batch, &self.running, room, rollback);
            if rollback == Rollback::Fork && batch[0].drafted > 0 {
                self.cache.back_up(self.running[batch[0].index].slot);
            }
        }
        Ok(batch)
    }

    /// A step serves one key: that of the request that has waited longest.
    fn configure_step(&mut self) -> Option<(CacheKey, Adapters)> {
        let next = &self.running.iter().min_by_key(|r| r.last_step)?.sequence;
        self.cache.configure_for(next);
        let key = next.key();
        let adapters = next.adapters.clone();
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

    fn uncomputed(&self, running: &Running) -> usize {
        running.sequence.tokens.len() - self.cache.len(running.slot)
    }

    /// The checkpoints that this request has to stop at.
    fn checkpoints(&self, running: &Running) -> impl Iterator<Item = usize> {
        let wanted = self.limits.prefix_caching && !self.cache.rolls_back();
        let planned = running.sequence.checkpoints.iter().copied();
        planned.filter(move |&at| wanted && at >= self.cache.shortest_copy())
    }

    /// A request's uncomputed tokens, up to its next checkpoint or span of multimodal input.
    fn schedulable(&self, running: &Running) -> usize {
        let computed = self.cache.len(running.slot);
        let span = running.sequence.next_span(computed);
        self.checkpoints(running)
            .filter(|&at| at > computed)
            .chain(span.map(|span| span.cells.start))
            .chain(self.scoring_limit(&running.sequence))
            .map(|at| at - computed)
            .fold(self.uncomputed(running), usize::min)
    }

    /// Divides the token budget, and preempts requests until the KV cache has cells for the batch.
    fn allocate(&mut self, key: CacheKey) -> Result<Vec<Scheduled>> {
        loop {
            let wanted = self
                .running
                .iter()
                .map(|running| match running.sequence.key() == key {
                    true => self.schedulable(running),
                    false => 0,
                });
            let counts = budget::divide(&wanted.collect::<Vec<_>>(), self.token_budget());
            if self.cache.make_room(counts.iter().sum(), self.growth())? {
                let scheduled = |(index, count): (usize, usize)| {
                    let Running { slot, sequence, .. } = &self.running[index];
                    let start = self.cache.len(*slot);
                    let tokens = sequence.tokens[start..][..count].to_vec();
                    (count > 0).then_some(Scheduled {
                        index,
                        tokens,
                        drafted: 0,
                        outputs: (start + count).saturating_sub(sequence.reusable().len()),
                    })
                };
                return Ok(counts
                    .into_iter()
                    .enumerate()
                    .filter_map(scheduled)
                    .collect());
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

    /// Frees the KV cells of the youngest request, which is swapped out or recomputed later.
    fn preempt(&mut self) {
        let sequence = self.swap_out(self.running.len() - 1);
        if self.running.is_empty() {
            sequence.run_out_of_room(self.cache.capacity());
        } else {
            self.totals.preemptions += 1;
            self.waiting.push_front(sequence);
        }
    }

    /// Prefills one span, so that decode goes on between the tiles of an image.
    fn prefill_media(&mut self, key: CacheKey) -> Result<()> {
        let due = |(index, Running { slot, sequence, .. }): (usize, &Running)| {
            let computed = self.cache.len(*slot);
            let span = sequence
                .next_span(computed)
                .filter(|span| span.cells.start == computed)?;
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
        let computed = self.cache.len(running.slot);
        if self.checkpoints(running).any(|at| at == computed) {
            self.cache.checkpoint(running.slot);
        }
    }

    /// Chunked prefill: while a reply is streaming, a step takes only what keeps its latency low.
    fn token_budget(&self) -> usize {
        let decoding = || self.running.iter().filter(|r| r.sequence.is_decoding());
        match decoding().any(|r| r.sequence.stream && !r.sequence.reproducible) {
            true => self
                .chunk_sizer
                .budget(decoding().count())
                .min(self.limits.batch),
            false => self.limits.batch,
        }
    }

    /// Runs the forward pass. Returns whether it gave logits to sample from.
    fn run(&mut self, batch: &[Scheduled], closing: &(dyn Fn() -> bool + Sync)) -> bool {
        let entries = Vec::from_iter(batch.iter().map(|scheduled| {
            let running = &self.running[scheduled.index];
            BatchEntry {
                slot: running.slot,
                start: self.cache.len(running.slot),
                tokens: &scheduled.tokens,
                outputs: scheduled.outputs + scheduled.drafted,
            }
        }));
        let callers: Vec<_> = batch
            .iter()
            .map(|scheduled| self.running[scheduled.index].sequence.sink())
            .collect();
        let abandoned = || closing() || callers.iter().all(|sink| sink.is_closed());
        match self.cache.decode(&entries, &abandoned) {
            Ok(took) => {
                self.record(batch, took);
                let mut with_logits = (0..entries.len()).filter(|&i| entries[i].outputs > 0);
                let gave_nan = with_logits.any(|entry| has_nan(self.cache.logits(entry, 0)));
                if gave_nan {
                    self.quarantine();
                }
                !gave_nan
            }
            Err(DecodeError::Aborted) => false,
            Err(DecodeError::Failed(reason)) => {
                for scheduled in batch.iter().rev() {
                    self.retire(scheduled.index)
                        .finish(Err(Error::Engine(reason.clone())));
                }
                false
            }
        }
    }

    fn record(&mut self, batch: &[Scheduled], took: Duration) {
        let tokens = batch.iter().map(|scheduled| scheduled.tokens.len()).sum();
        self.chunk_sizer.record(tokens, took);
        let decoding = self.running[batch[0].index].sequence.is_decoding();
        self.speculation.record_step(batch, took, decoding);
        let totals = &mut self.totals;
        totals.steps += 1;
        totals.tokens_processed += tokens;
        totals.drafted_tokens += batch.iter().map(|s| s.drafted).sum::<usize>();
        totals.largest_batch = totals.largest_batch.max(batch.len());
    }

    /// Samples from one batch entry's logits, verifies its draft, and retires it if it is finished.
    fn postprocess(&mut self, entry: usize, scheduled: &Scheduled) {
        let index = scheduled.index;
        self.save_at_checkpoint(index);
        self.record_scores(entry, index, scheduled.outputs);
        let Running { slot, sequence, .. } = &mut self.running[index];
        let slot = *slot;
        let computed = self.cache.len(slot);
        if sequence.task == Task::Save && computed == sequence.tokens.len() {
            let state = self.cache.save(slot).map(Event::State);
            sequence
                .send(state.ok_or_else(|| Error::Engine("the cache could not be copied".into())));
            return self.retire(index).finish(Ok(FinishReason::Stop));
        }
        if sequence.task == Task::Read && computed == sequence.tokens.len() {
            return self.retire(index).finish(Ok(FinishReason::Length));
        }
        let draft = &scheduled.tokens[scheduled.tokens.len() - scheduled.drafted..];
        let known = computed - draft.len();
        let has_logits = known == sequence.tokens.len();
        // There are logits for as long as the sampled tokens match the draft.
        let mut outcome = None;
        while outcome.is_none() && draft.starts_with(&sequence.tokens[known..]) {
            let logits = self
                .cache
                .logits(entry, scheduled.outputs - 1 + sequence.tokens.len() - known);
            outcome = sequence.advance(logits).transpose();
        }
        let accepted = common_prefix(draft, &sequence.tokens[known..]);
        self.totals.accepted_tokens += accepted;
        self.speculation.record_accepted(index, accepted);
        self.cache.reject_draft(slot, known + accepted);
        if let Some(outcome) = outcome {
            self.retire(index).finish(outcome);
        } else if has_logits {
            self.end_quarantine(index);
        }
    }

    fn swap_out(&mut self, index: usize) -> Sequence {
        let Running { slot, sequence, .. } = self.running.remove(index);
        self.cache.evict(slot);
        sequence
    }

    fn retire(&mut self, index: usize) -> Sequence {
        let Running { slot, sequence, .. } = self.running.remove(index);
        self.cache.release(slot);
        sequence
    }
}
