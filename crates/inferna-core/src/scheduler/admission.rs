//! Starts waiting requests, each from the longest prefix that can be had.

use super::cache::{Prefix, common_prefix};
use super::{Running, Scheduler};
use crate::{Backend, Error, FinishReason, Result, Task};

/// A request waits for another to read their common prefix if that saves this many tokens.
const WORTH_WAITING: usize = 16;
/// Cells left spare for each running reply, so that a newcomer is not preempted at once.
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
            } else if self.limits.reuse && !restores {
                prefix = self.cache.find(&self.waiting[index]);
                if self.follows_a_reader(index, prefix.len) {
                    index += 1;
                    continue;
                }
            }
            let reserved = self.running.iter().map(|r| self.tail(r) + HEADROOM).sum();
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
                    sequence.admit(
                        self.cache.len(slot),
                        self.limits.speculate && self.cache.rewinds(),
                    );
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

    /// Whether a running request is about to read much more of this one's prompt than is
    /// `available` now.
    fn follows_a_reader(&mut self, index: usize, available: usize) -> bool {
        let (waiting, rewinds) = (&self.waiting[index], self.cache.rewinds());
        let tokens = &waiting.tokens[..waiting.tokens.len() - 1];
        for Running { slot, sequence, .. } in &mut self.running {
            let read = self.cache.len(*slot);
            let shared = waiting.whole_spans(common_prefix(&sequence.tokens, tokens));
            let reads_it = sequence.key() == waiting.key() && !sequence.has_started();
            if reads_it && read < shared && shared >= available + WORTH_WAITING {
                if !rewinds && !sequence.checkpoints.contains(&shared) {
                    sequence.checkpoints.push(shared);
                }
                return true;
            }
        }
        false
    }
}
