//! Tokens for several sequences, to be decoded together.

use std::collections::BTreeMap;

use inferna_core::{Error, Result, Token};

/// The tokens to add to some of a [`Context`](crate::Context)'s sequences.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Batch {
    pub(super) sequences: BTreeMap<usize, Vec<Token>>,
    max_tokens: usize,
    n_sequences: usize,
}

impl Batch {
    /// An empty batch for up to `max_tokens` in all, in sequences numbered below `n_sequences`.
    pub fn new(max_tokens: usize, n_sequences: usize) -> Self {
        Self {
            sequences: BTreeMap::new(),
            max_tokens,
            n_sequences,
        }
    }

    /// Adds tokens to the end of one sequence.
    pub fn add_sequence(&mut self, sequence: usize, tokens: &[Token]) -> Result<()> {
        if sequence >= self.n_sequences {
            return Err(Error::argument(
                "sequence",
                format!(
                    "must be below the batch's n_sequences, {}",
                    self.n_sequences
                ),
            ));
        }
        let room = self.max_tokens - self.len();
        if !(1..=room).contains(&tokens.len()) {
            return Err(Error::argument(
                "tokens",
                format!(
                    "there are {}, and the batch takes from 1 to {room} more",
                    tokens.len()
                ),
            ));
        }
        self.sequences.entry(sequence).or_default().extend(tokens);
        Ok(())
    }

    /// The tokens in it.
    pub fn len(&self) -> usize {
        self.sequences.values().map(Vec::len).sum()
    }

    /// Whether it has no tokens.
    pub fn is_empty(&self) -> bool {
        self.sequences.is_empty()
    }

    /// Empties it, for the next step.
    pub fn clear(&mut self) {
        self.sequences.clear();
    }
}
