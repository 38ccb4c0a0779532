//! Starts waiting requests, each from its longest cached prefix.

use super::Scheduler;
use super::batch::Running;
use super::kv_cache::{Prefix, common_prefix};
use crate::{Backend, Error, FinishReason, Result, Task};

/// A request waits for another to prefill their common prefix if that saves this many tokens.
const WORTH_WAITING: usize = 16;
/// A checkpoint costs a step and a copy, so one is added only to save this many tokens.
const WORTH_SAVING: usize = 64;
/// This many new tokens are taken for a document, of which the last few may be a question.
const DOCUMENT: usize = 384;
const QUESTION: usize = 64;
/// Cells left spare for each running request, so that a newcomer is not preempted at once.
const HEADROOM: usize = 8;

impl<B: Backend> Scheduler<B> {
    /// Starts waiting requests in order. Only one that waits for a prefix can be overtaken.
    pub(super) fn admit(&mut self) -> Result<()> {
        let before = self.running.len();
        let mut index = 0;
        while index < self.waiting.len() && self.cache.has_slot() {
            let alone = self.waiting[index].runs_alone();
            let blocks = |first: &Running| alone || first.sequence.runs_alone();
            if self.running.first().is_some_and(blocks) {
                break;
            }
            let restores = matches!(self.waiting[index].task, Task::Restore(_));
            let mut prefix = Prefix::NONE;
            if self.waiting[index].quarantined {
                self.cache.scrub();
            } else if alone {
                self.cache.reset();
            } else if self.limits.prefix_caching && !restores {
                prefix = self.cache.find(&self.waiting[index]);
                if self.shares_a_prefill(index, prefix.len) {
                    index += 1;
                    continue;
                }
                if !self.cache.rolls_back() {
                    self.plan_checkpoint(index, prefix.len);
                }
            }
            let reserved = self
                .running
                .iter()
                .map(|r| self.uncomputed(r) + HEADROOM)
                .sum();
            let slot = self.cache.open(prefix, &self.waiting[index], reserved)?;
            if slot.is_none() && !self.running.is_empty() {
                break;
            }
            let mut sequence = self.waiting.remove(index).expect("the index is in range");
            match (slot, &sequence.task) {
                (None, _) => sequence.run_out_of_room(self.cache.capacity()),
                (Some(slot), Task::Restore(state)) => {
                    let restored = self.cache.restore(slot, &sequence.tokens, state);
                    self.cache.release(slot);
                    let refusal =
                        Error::InvalidModel("the saved cache does not suit this one".into());
                    sequence.finish(restored.then_some(FinishReason::Stop).ok_or(refusal));
                }
                (Some(slot), _) => {
                    sequence.admit(self.cache.len(slot), self.limits.speculate);
                    self.running.push(Running {
                        slot,
                        sequence,
                        last_step: 0,
                    });
                }
            }
        }
        if self.running.len() > before {
            self.cache.evict_idle();
        }
        Ok(())
    }

    /// Saves a document before the question that follows it: where the prompt parts from an earlier
    /// one or, if much of it is new, a little before its end.
    fn plan_checkpoint(&mut self, index: usize, available: usize) {
        let sequence = &mut self.waiting[index];
        let (seen, history) = (self.cache.seen_prefix(sequence), sequence.checkpoints[0]);
        let mut known = available;
        if (available + WORTH_SAVING..history).contains(&seen) {
            sequence.add_checkpoint(seen);
            known = seen;
        }
        if history >= known + DOCUMENT {
            sequence.add_checkpoint(sequence.whole_spans(history - QUESTION));
        }
    }

    /// Whether a running request is about to prefill much more of this one's prompt than is
    /// `available` now.
    fn shares_a_prefill(&mut self, index: usize, available: usize) -> bool {
        let waiting = &self.waiting[index];
        let rolls_back = self.cache.rolls_back();
        let tokens = &waiting.tokens[..waiting.tokens.len() - 1];
        for Running { slot, sequence, .. } in &mut self.running {
            let computed = self.cache.len(*slot);
            let shared = waiting.whole_spans(common_prefix(&sequence.tokens, tokens));
            let is_prefilling = sequence.key() == waiting.key() && !sequence.is_decoding();
            if is_prefilling && computed < shared && shared >= available + WORTH_WAITING {
                if !rolls_back {
                    sequence.add_checkpoint(shared);
                }
                return true;
            }
        }
        false
    }
}
