//! Speculative decoding: chooses a step's drafts, from n-grams first and then from a draft model.

use std::time::{Duration, Instant};

use super::batch::{Running, Scheduled};
use super::cost::{CostModel, DraftModelGate};
use super::draft_model::DraftModel;
use super::ngram::MAX_DRAFT;
use crate::{Backend, Limits, Rollback};

/// A draft model prefills a prompt this many tokens a step, so a short reply pays for little of it.
const CATCH_UP: usize = 64;

pub(super) struct Speculation<B> {
    cost_model: CostModel,
    model: Option<DraftModel<B>>,
    gate: DraftModelGate,
    /// The request that the model drafted for in this step, and what that cost.
    pending_cost: Option<(usize, f32)>,
}

impl<B: Backend> Speculation<B> {
    pub fn new(model: Option<DraftModel<B>>, limits: &Limits) -> Self {
        Self {
            cost_model: CostModel::new(limits.gpu.map_or(Duration::ZERO, |gpu| gpu.reshape)),
            model,
            gate: DraftModelGate::new(),
            pending_cost: None,
        }
    }

    /// Adds up to `room` tokens to a batch of decode tokens.
    pub fn add_drafts(
        &mut self,
        batch: &mut [Scheduled],
        running: &[Running],
        room: usize,
        rollback: Rollback,
    ) {
        let mut room = room.min(MAX_DRAFT);
        // From a backup, what was accepted is computed a second time.
        let passes = if rollback == Rollback::Fork { 2.0 } else { 1.0 };
        let cost = passes * self.cost_model.cost(batch.len());
        let (mut left, mut gain) = (room, 0.0);
        let drafts = Vec::from_iter(batch.iter().map(|scheduled| {
            let (draft, its_gain) = running[scheduled.index].sequence.draft(left, cost);
            (left, gain) = (left - draft.len(), gain + its_gain);
            draft
        }));
        if gain >= self.cost_model.reshape_cost(batch.len()) {
            room = left;
            for (scheduled, draft) in batch.iter_mut().zip(drafts) {
                scheduled.add_draft(draft);
            }
        }
        self.pending_cost = None;
        // The model follows the oldest request, since it would have to prefill each other one anew.
        let batch_size = batch.len() as f32;
        if let Some(scheduled) = batch
            .first_mut()
            .filter(|scheduled| scheduled.index == 0 && scheduled.drafted == 0)
        {
            self.ask_model(scheduled, &running[0], room, cost, batch_size);
        }
    }

    fn ask_model(
        &mut self,
        scheduled: &mut Scheduled,
        running: &Running,
        room: usize,
        cost: f32,
        batch_size: f32,
    ) {
        let (Some(model), Some(step)) = (&mut self.model, self.cost_model.plain_step()) else {
            return;
        };
        let room = running.sequence.room_for_draft(room);
        let started = Instant::now();
        let tokens = &running.sequence.tokens;
        if room == 0 || !self.gate.should_draft() || model.catch_up(tokens, CATCH_UP) != Some(true)
        {
            return;
        }
        // Everyone in the batch waits while it drafts.
        let spent = || started.elapsed().as_secs_f32() / step * batch_size;
        let mut chance = 1.0;
        let mut count = 0.0;
        scheduled.add_draft(model.propose(room, |probability| {
            chance *= probability;
            count += 1.0;
            (chance > cost, chance * 0.7 > cost + spent() / count)
        }));
        let mut costs = spent() + cost * scheduled.drafted as f32;
        if scheduled.drafted > 0 {
            costs += self.cost_model.reshape_cost(batch_size as usize);
        }
        self.pending_cost = Some((scheduled.index, costs));
    }

    pub fn record_step(&mut self, batch: &[Scheduled], took: Duration, decoding: bool) {
        if decoding && batch.iter().all(|s| s.tokens.len() == s.drafted + 1) {
            let drafted = batch.iter().any(|scheduled| scheduled.drafted > 0);
            self.cost_model.record_shape(drafted, took);
        }
        if let [only] = batch
            && decoding
            && only.tokens.len() == only.drafted + 1
        {
            self.cost_model.record(only.drafted, took);
        }
    }

    pub fn record_accepted(&mut self, index: usize, accepted: usize) {
        if let Some((_, cost)) = self.pending_cost.take_if(|(owner, _)| *owner == index) {
            self.gate.record(accepted as f32 - cost);
        }
    }
}
