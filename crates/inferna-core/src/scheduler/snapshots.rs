//! Sequences saved in RAM, outside the backend's cache.

use std::collections::VecDeque;

use crate::Token;

/// Keeps the scan for a prefix short, and small models from hoarding memory.
const MAX_SNAPSHOTS: usize = 64;

pub(super) struct Snapshot {
    pub tokens: Vec<Token>,
    pub state: Vec<u8>,
}

/// Least recently used first.
pub(super) struct Snapshots {
    kept: VecDeque<Snapshot>,
    max_bytes: usize,
}

impl Snapshots {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            kept: VecDeque::new(),
            max_bytes,
        }
    }

    pub fn max_bytes(&self) -> usize {
        self.max_bytes
    }

    pub fn tokens(&self) -> impl Iterator<Item = &[Token]> {
        self.kept.iter().map(|snapshot| &snapshot.tokens[..])
    }

    pub fn take(&mut self, index: usize) -> Snapshot {
        self.kept.remove(index).expect("an index from `tokens`")
    }

    pub fn push(&mut self, snapshot: Snapshot) {
        self.kept.push_back(snapshot);
        while self.kept.len() > MAX_SNAPSHOTS || self.bytes() > self.max_bytes {
            self.kept.pop_front();
        }
    }

    pub fn drop_prefixes_of(&mut self, tokens: &[Token]) {
        self.kept.retain(|kept| !tokens.starts_with(&kept.tokens));
    }

    fn bytes(&self) -> usize {
        self.kept.iter().map(|snapshot| snapshot.state.len()).sum()
    }
}
