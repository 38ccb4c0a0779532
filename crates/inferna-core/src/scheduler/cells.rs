//! Which tokens each slot holds, and how many KV cells that takes once sharing is counted.

use std::rc::Rc;

use crate::{Slot, Token};

/// What a cell's content depends on besides the tokens. Only sequences with equal keys share cells.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct CacheKey {
    pub adapters: u64,
    pub long_rope: bool,
}

#[derive(Default, Clone)]
struct Entry {
    key: CacheKey,
    tokens: Vec<Token>,
    /// One handle for each token. Slots that share a cell share its handle.
    cells: Vec<Rc<()>>,
}

pub(super) struct CellTable {
    entries: Vec<Entry>,
    used: usize,
}

impl CellTable {
    pub fn new(slots: usize) -> Self {
        Self {
            entries: vec![Entry::default(); slots],
            used: 0,
        }
    }

    pub fn used(&self) -> usize {
        self.used
    }

    pub fn tokens(&self, slot: Slot) -> &[Token] {
        &self.entries[slot].tokens
    }

    pub fn key(&self, slot: Slot) -> CacheKey {
        self.entries[slot].key
    }

    pub fn set_key(&mut self, slot: Slot, key: CacheKey) {
        self.entries[slot].key = key;
    }

    /// The cells that emptying this slot would free. They are always its last ones.
    pub fn own_cells(&self, slot: Slot) -> usize {
        let cells = self.entries[slot].cells.iter().rev();
        cells.take_while(|cell| Rc::strong_count(cell) == 1).count()
    }

    pub fn extend(&mut self, slot: Slot, tokens: &[Token]) {
        let entry = &mut self.entries[slot];
        entry.tokens.extend_from_slice(tokens);
        entry.cells.resize_with(entry.tokens.len(), Rc::default);
        self.used += tokens.len();
    }

    pub fn fork(&mut self, from: Slot, to: Slot, len: usize) {
        let source = &self.entries[from];
        self.entries[to] = Entry {
            key: source.key,
            tokens: source.tokens[..len].to_vec(),
            cells: source.cells[..len].to_vec(),
        };
    }

    pub fn truncate(&mut self, slot: Slot, len: usize) {
        let entry = &mut self.entries[slot];
        entry.tokens.truncate(len);
        self.used -= entry.cells.drain(len..).filter_map(Rc::into_inner).count();
    }
}
