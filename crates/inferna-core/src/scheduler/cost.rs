//! The cost model of speculative decoding: a draft is made only where it saves time.

use std::time::Duration;

/// What one more token adds to a step's time, until that is measured.
const FIRST_COST: f32 = 0.2;
/// A draft model's losses may reach this many of the main model's steps before it is paused.
const MAX_LOSS: f32 = 4.0;
/// Gains beyond this many steps are forgotten, so that a change for the worse is noticed.
const MAX_GAIN: f32 = 16.0;
const FIRST_PAUSE: usize = 32;
const LONGEST_PAUSE: usize = 1024;

/// Learns what a drafted token costs, from the decode steps of a request that runs alone.
#[derive(Debug)]
pub(super) struct CostModel {
    plain_step: Option<f32>,
    /// What one more token adds, as a share of a plain step.
    extra: f32,
    /// In seconds, as [`GpuCosts::reshape`](super::GpuCosts::reshape).
    reshape: f32,
    /// The seconds of the last step without drafts, for any number of requests.
    last_plain: f32,
    just_drafted: bool,
}

impl CostModel {
    pub fn new(reshape: Duration) -> Self {
        Self {
            plain_step: None,
            extra: FIRST_COST,
            reshape: reshape.as_secs_f32(),
            last_plain: f32::MIN_POSITIVE,
            just_drafted: false,
        }
    }

    /// The seconds that a step of one token takes, once that is measured.
    pub fn plain_step(&self) -> Option<f32> {
        self.plain_step
    }

    /// A drafted token's cost, as a share of the time that each sequence of a batch takes for a token.
    pub fn cost(&self, batch_size: usize) -> f32 {
        // The margin covers what a step with any draft costs more than one with none.
        let extra = self.extra + 0.05;
        extra * batch_size as f32 / (1.0 + extra * (batch_size - 1) as f32)
    }

    /// What a step loses by having drafts at all, in the same unit. Half is the way back to plain
    /// steps, which is already owed after a step with drafts.
    pub fn reshape_cost(&self, batch_size: usize) -> f32 {
        let share = if self.just_drafted { 0.5 } else { 1.0 };
        // The steps after a change of shape are slow themselves.
        let alone = self.plain_step.filter(|_| batch_size == 1);
        let step = alone.map_or(self.last_plain, |alone| alone.min(self.last_plain));
        share * self.reshape / step * batch_size as f32
    }

    /// Takes note of a decode step of any number of requests.
    pub fn record_shape(&mut self, drafted: bool, took: Duration) {
        self.just_drafted = drafted;
        if !drafted {
            self.last_plain = took.as_secs_f32().max(1e-9);
        }
    }

    pub fn record(&mut self, drafted: usize, took: Duration) {
        let took = took.as_secs_f32().max(1e-9);
        match (drafted, self.plain_step) {
            (0, plain) => {
                self.plain_step =
                    Some(plain.map_or(took, |plain| plain + 0.2 * (took.min(2.0 * plain) - plain)));
                // Drifting back lets drafts resume after a few slow steps have stopped them.
                self.extra += 0.005 * (FIRST_COST - self.extra).min(0.0);
            }
            (_, Some(plain)) => {
                let took = took - self.reshape / 2.0;
                let measured = ((took / plain - 1.0) / drafted as f32).clamp(0.0, 1.0);
                self.extra += 0.2 * (measured - self.extra);
            }
            (_, None) => {}
        }
    }
}

/// Tracks what a draft model saves, in steps of the main model, and pauses it while it loses.
#[derive(Debug)]
pub(super) struct DraftModelGate {
    balance: f32,
    paused_steps: usize,
    next_pause: usize,
}

impl DraftModelGate {
    pub fn new() -> Self {
        Self {
            balance: 0.0,
            paused_steps: 0,
            next_pause: FIRST_PAUSE,
        }
    }

    /// Counts a step, and says whether to draft for it.
    pub fn should_draft(&mut self) -> bool {
        self.paused_steps = self.paused_steps.saturating_sub(1);
        self.paused_steps == 0
    }

    pub fn record(&mut self, gain: f32) {
        self.balance = (self.balance + gain).min(MAX_GAIN);
        if self.balance == MAX_GAIN {
            self.next_pause = FIRST_PAUSE;
        } else if self.balance < -MAX_LOSS {
            self.balance = 0.0;
            self.paused_steps = self.next_pause;
            self.next_pause = (2 * self.next_pause).min(LONGEST_PAUSE);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(gate: &mut DraftModelGate, gain: f32, steps: usize) -> f32 {
        let step = |_| gate.should_draft().then(|| gate.record(gain));
        gain * (0..steps).filter_map(step).count() as f32
    }

    #[test]
    fn a_draft_that_loses_costs_little_and_is_tried_again() {
        let mut gate = DraftModelGate::new();
        assert!(total(&mut gate, -0.5, 2000) > -40.0);
        assert!(total(&mut gate, 1.0, 3000) > 1900.0);
    }

    #[test]
    fn the_cost_follows_step_times_and_batch_size() {
        let measured = |millis| {
            let mut cost_model = CostModel::new(Duration::ZERO);
            for _ in 0..40 {
                cost_model.record(0, Duration::from_millis(10));
                cost_model.record(4, Duration::from_millis(millis));
            }
            cost_model
        };
        assert!(measured(11).cost(1) < 0.1 && measured(50).cost(1) > 1.0);
        assert!(measured(18).cost(8) > 2.5 * measured(18).cost(1));
    }
}
