//! The requests that are running, and what a step computes for each.

use super::sequence::Sequence;
use crate::{Slot, Token};

pub(super) struct Running {
    pub slot: Slot,
    pub sequence: Sequence,
    /// The last step that was run with its key.
    pub last_step: usize,
}

/// The tokens that are scheduled for one request in a step.
pub(super) struct Scheduled {
    /// The request's place in `running`.
    pub index: usize,
    pub tokens: Vec<Token>,
    /// How many of the last tokens are a draft.
    pub drafted: usize,
    /// How many of the last tokens' logits are wanted, but for the draft's.
    pub outputs: usize,
}

impl Scheduled {
    pub fn add_draft(&mut self, draft: Vec<Token>) {
        self.drafted += draft.len();
        self.tokens.extend(draft);
    }
}
