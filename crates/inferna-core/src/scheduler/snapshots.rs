//! Sequences that are swapped out of the KV cache, into RAM.

use std::collections::VecDeque;

use super::cells::CacheKey;
use crate::Token;

/// Keeps the scan for a prefix short, and small models from hoarding memory.
const MAX_SNAPSHOTS: usize = 64;

pub(super) struct Snapshot {
    pub key: CacheKey,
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

    /// The index and tokens of each that has this key.
    pub fn tokens(&self, key: CacheKey) -> impl Iterator<Item = (usize, &[Token])> {
        let alike = self
            .kept
            .iter()
            .enumerate()
            .filter(move |(_, kept)| kept.key == key);
        alike.map(|(index, kept)| (index, &kept.tokens[..]))
    }

    pub fn clear(&mut self) {
        self.kept.clear();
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

    pub fn drop_prefixes_of(&mut self, key: CacheKey, tokens: &[Token]) {
        self.kept
            .retain(|kept| kept.key != key || !tokens.starts_with(&kept.tokens));
    }

    pub fn bytes(&self) -> usize {
        self.kept.iter().map(|snapshot| snapshot.state.len()).sum()
    }
}
