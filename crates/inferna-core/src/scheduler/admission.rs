//! Starts waiting requests, each from its longest cached prefix.

use super::batch::Running;
use super::kv_cache::{Prefix, common_prefix};
use super::turns::Paused;
use super::{Scheduler, Sequence, fairness};
use crate::{Backend, Caller, Error, FinishReason, Result, Slot, Task};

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
    /// Starts waiting requests in their fair order. Those that lose their slots are next in line.
    pub(super) fn admit(&mut self) -> Result<()> {
        let mut preempted = Vec::new();
        let admitted = self.admit_in_order(&mut preempted);
        self.totals.preemptions += preempted.len();
        preempted
            .into_iter()
            .for_each(|s| self.waiting.push_front(s));
        admitted
    }

    fn admit_in_order(&mut self, preempted: &mut Vec<Sequence>) -> Result<()> {
        if self
            .running
            .first()
            .is_some_and(|r| r.sequence.runs_alone())
        {
            return Ok(());
        }
        let mut order = self.order().into_iter();
        let (may_pause, mut admitted) = (self.has_room_to_pause(), false);
        while let Some(index) = order.next() {
            let next = &self.waiting[index];
            let alone = next.runs_alone();
            if next.reproducible && next.paused.is_none() && !next.quarantined && !may_pause {
                continue;
            }
            if alone && !self.running.is_empty() {
                if !self.ends_their_turn(index) {
                    break;
                }
                while !self.running.is_empty() {
                    preempted.push(self.swap_out(self.running.len() - 1));
                }
            }
            let victim = match self.cache.has_slot() {
                true => None,
                false => match fairness::victim(&self.callers(), self.waiting[index].caller) {
                    None => break,
                    victim => victim,
                },
            };
            let restores = matches!(self.waiting[index].task, Task::Restore(_));
            let reuses = self.limits.prefix_caching && !restores && !alone;
            let mut prefix = Prefix::NONE;
            if reuses {
                self.share_scores(index);
                prefix = self.cache.find(&self.waiting[index]);
                if self.shares_a_prefill(index, prefix.len) {
                    continue;
                }
            }
            if let Some(victim) = victim {
                preempted.push(self.swap_out(victim));
                if reuses {
                    prefix = self.cache.find(&self.waiting[index]);
                }
            }
            if self.waiting[index].quarantined {
                self.cache.scrub();
            } else if alone {
                self.cache.reset();
            } else if reuses && !self.cache.rolls_back() {
                self.plan_checkpoint(index, prefix.len);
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
            let sequence = self.waiting.remove(index).expect("the index is in range");
            self.send_to_the_back(sequence.caller);
            let later = order.as_mut_slice().iter_mut().filter(|at| **at > index);
            later.for_each(|at| *at -= 1);
            match slot {
                Some(slot) => admitted |= self.start(slot, sequence),
                None => sequence.run_out_of_room(self.cache.capacity()),
            }
            if alone && admitted {
                break;
            }
        }
        if admitted {
            let coming = self.running.iter().map(|r| self.uncomputed(r)).sum();
            self.cache.evict_idle(coming);
        }
        Ok(())
    }

    fn callers(&self) -> Vec<Caller> {
        self.running.iter().map(|r| r.sequence.caller).collect()
    }

    /// Requests in quarantine are at the front of the queue, and are tested before any other runs.
    fn order(&self) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.waiting.len());
        if self.waiting.front().is_some_and(|first| first.quarantined) {
            return order;
        }
        order.sort_by_key(|&at| self.waiting[at].waiting_since);
        let waiting = Vec::from_iter(order.iter().map(|&at| self.waiting[at].caller));
        let turns = fairness::order(&self.callers(), &waiting);
        turns.into_iter().map(|turn| order[turn]).collect()
    }

    /// Where requests run one at a time, nobody has more running, and only this makes turns.
    fn send_to_the_back(&mut self, served: Caller) {
        self.starts += 1;
        for sequence in self
            .waiting
            .iter_mut()
            .filter(|s| s.caller.client == served.client)
        {
            let [client, call] = &mut sequence.waiting_since;
            *client = self.starts;
            if sequence.caller == served {
                *call = self.starts;
            }
        }
    }

    /// Returns whether the request is now running.
    fn start(&mut self, slot: Slot, mut sequence: Sequence) -> bool {
        let outcome = match (&sequence.task, sequence.paused.take()) {
            (Task::Restore(state), _) => {
                let restored = self.cache.restore(slot, &sequence.tokens, state);
                let refusal = Error::InvalidModel("the saved cache does not suit this one".into());
                Some(restored.then_some(FinishReason::Stop).ok_or(refusal))
            }
            (_, Some(Paused { len, state })) => {
                let restored = self.cache.restore(slot, &sequence.tokens[..len], &state);
                (!restored).then(|| Err(Error::Engine("the cache could not be restored".into())))
            }
            _ => None,
        };
        if let Some(outcome) = outcome {
            self.cache.release(slot);
            sequence.finish(outcome);
            return false;
        }
        sequence.admit(self.cache.len(slot), self.limits.speculate);
        self.running.push(Running {
            slot,
            sequence,
            last_step: 0,
        });
        true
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
            let mut shared = waiting.whole_spans(common_prefix(&sequence.tokens, tokens));
            if waiting.scores.is_some() {
                // The last common token's logits score the first that differs.
                shared = shared.saturating_sub(1) * usize::from(sequence.scores.is_some());
            }
            let is_prefilling = sequence.key() == waiting.key() && !sequence.is_decoding();
            let can_share = rolls_back || shared >= self.cache.shortest_copy();
            let is_ahead = computed < shared && shared >= available + WORTH_WAITING;
            if is_prefilling && can_share && is_ahead {
                if !rolls_back {
                    sequence.add_checkpoint(shared);
                }
                return true;
            }
        }
        false
    }
}
