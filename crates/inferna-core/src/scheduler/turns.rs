//! Time slicing between a reproducible request, which runs alone, and everybody else.
//!
//! A request that is paused keeps a copy of its cells, and goes on from it in an empty KV cache.
//! Its reply is thus the same as without the pause.

use super::Scheduler;
use super::batch::Running;
use super::sequence::Sequence;
use crate::Backend;

/// Steps.
pub(super) const TURN: usize = 64;
/// Bounds the memory of the copies. More reproducible requests than this wait for one to end.
const MAX_PAUSED: usize = 4;

/// A sequence's first `len` cells, as the backend saved them.
pub(super) struct Paused {
    pub len: usize,
    pub state: Vec<u8>,
}

impl<B: Backend> Scheduler<B> {
    /// Takes out a reproducible request that has had its turn, if another call is waiting.
    pub(super) fn pause(&mut self) -> Option<Sequence> {
        let Running { slot, sequence, .. } = self.running.first_mut()?;
        if !sequence.reproducible || sequence.quarantined {
            return None;
        }
        sequence.turn += 1;
        // Restoring a sliding window moves its cells, which changes rounding. So a cache that does
        // not roll back is restored after every turn, whether or not anyone waits.
        let mut waiting = self.waiting.iter();
        if sequence.turn < TURN
            || self.cache.rolls_back() && waiting.all(|other| other.caller == sequence.caller)
        {
            return None;
        }
        let (len, state) = (self.cache.len(*slot), self.cache.save(*slot)?);
        let mut sequence = self.retire(0);
        (sequence.paused, sequence.turn) = (Some(Paused { len, state }), 0);
        Some(sequence)
    }

    /// Whether a reproducible request may start that has not yet run.
    pub(super) fn has_room_to_pause(&self) -> bool {
        self.waiting.iter().filter(|s| s.paused.is_some()).count() < MAX_PAUSED
    }

    /// Counts a step for which a waiting request lets the others run. Returns whether that was
    /// their last. Prefill does not count, since preemption may undo it.
    pub(super) fn ends_their_turn(&mut self, index: usize) -> bool {
        let all_decode = self.running.iter().all(|r| self.uncomputed(r) == 1);
        self.waiting[index].turn += usize::from(all_decode);
        self.waiting[index].turn > TURN
    }
}
