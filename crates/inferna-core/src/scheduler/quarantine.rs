//! Finds the request that made the model give NaN, and saves the others.
//!
//! NaN in one sequence's cells reaches every sequence through ggml's attention, and stays in the KV
//! cache after that sequence has gone. So each request that was running is computed again, alone
//! and on a zeroed cache, up to its next token. Only one that gives NaN there fails.

use super::Scheduler;
use super::batch::Running;
use crate::{Backend, Error};

impl<B: Backend> Scheduler<B> {
    /// Follows a step whose logits have NaN.
    pub(super) fn quarantine(&mut self) {
        while let Some(Running {
            slot, mut sequence, ..
        }) = self.running.pop()
        {
            self.cache.release(slot);
            if std::mem::replace(&mut sequence.quarantined, true) {
                sequence.finish(Err(Error::Engine(
                    "the model gave NaN for this request; its file may be damaged or, if it is F16, may overflow where BF16 and Q8_0 do not".into(),
                )));
            } else {
                self.waiting.push_front(sequence);
            }
        }
        self.cache.scrub();
    }

    /// Clears a request whose logits had no NaN. It goes on once the others have been tested.
    pub(super) fn end_quarantine(&mut self, index: usize) {
        if !std::mem::take(&mut self.running[index].sequence.quarantined) {
            return;
        }
        let untested = self.waiting.iter().take_while(|s| s.quarantined).count();
        if untested > 0 {
            let sequence = self.retire(index);
            self.waiting.insert(untested, sequence);
        }
    }
}
