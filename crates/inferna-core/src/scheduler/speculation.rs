//! Chooses a step's drafts, and keeps the account of what they gain.

use std::time::{Duration, Instant};

use super::draft::{MAX_DRAFT, Price};
use super::draft_model::{DraftModel, Payoff};
use super::{Part, Running};
use crate::Backend;

/// A draft model reads a prompt this many tokens a step, so a short reply pays for little of it.
const CATCH_UP: usize = 64;

pub(super) struct Speculation<B> {
    price: Price,
    model: Option<DraftModel<B>>,
    payoff: Payoff,
    /// The request that the model drafted for in this step, and what that cost.
    owed: Option<(usize, f32)>,
}

impl<B: Backend> Speculation<B> {
    pub fn new(model: Option<DraftModel<B>>) -> Self {
        Self {
            price: Price::new(),
            model,
            payoff: Payoff::new(),
            owed: None,
        }
    }

    /// Adds up to `room` tokens to parts that have one each.
    pub fn add_drafts(&mut self, parts: &mut [Part], running: &[Running], room: usize) {
        let (mut room, cost) = (room.min(MAX_DRAFT), self.price.cost(parts.len()));
        for part in parts.iter_mut() {
            let draft = running[part.index].sequence.draft(room, cost);
            room -= draft.len();
            part.add_draft(draft);
        }
        self.owed = None;
        // The model follows the oldest request, since it would read each other one from its start.
        let replies = parts.len() as f32;
        if let Some(part) = parts
            .first_mut()
            .filter(|part| part.index == 0 && part.drafted == 0)
        {
            self.ask_model(part, &running[0], room, cost, replies);
        }
    }

    fn ask_model(
        &mut self,
        part: &mut Part,
        running: &Running,
        room: usize,
        cost: f32,
        replies: f32,
    ) {
        let (Some(model), Some(step)) = (&mut self.model, self.price.plain_step()) else {
            return;
        };
        let (room, started) = (running.sequence.room_for_draft(room), Instant::now());
        let tokens = &running.sequence.tokens;
        if room == 0 || !self.payoff.is_due() || model.catch_up(tokens, CATCH_UP) != Some(true) {
            return;
        }
        // Everyone in the batch waits while it drafts.
        let spent = || started.elapsed().as_secs_f32() / step * replies;
        let (mut chance, mut count) = (1.0, 0.0);
        part.add_draft(model.propose(room, |probability| {
            (chance, count) = (chance * probability, count + 1.0);
            (chance > cost, chance * 0.7 > cost + spent() / count)
        }));
        self.owed = Some((part.index, spent() + cost * part.drafted as f32));
    }

    pub fn record_step(&mut self, parts: &[Part], took: Duration, replying: bool) {
        if let [only] = parts
            && replying
            && only.tokens.len() == only.drafted + 1
        {
            self.price.record(only.drafted, took);
        }
    }

    pub fn record_accepted(&mut self, index: usize, accepted: usize) {
        if let Some((_, cost)) = self.owed.take_if(|(owner, _)| *owner == index) {
            self.payoff.record(accepted as f32 - cost);
        }
    }
}
