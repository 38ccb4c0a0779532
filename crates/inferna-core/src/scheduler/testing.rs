//! A backend whose logits hash the tokens really in a sequence's cells, so that any mistake in
//! the cache changes the text. It panics where llama.cpp would abort or fail.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use crate::{
    Adapters, Backend, BatchEntry, Constraint, DecodeError, Grammar, KvCacheShape, Lease, Limits,
    MAX_DRAFT, MediaSpan, Resources, Result, Rollback, Slot, Token, Tokenizer,
};

pub const VOCABULARY: Token = 26;

pub const ROLLBACKS: [Rollback; 4] = [
    Rollback::Anywhere,
    Rollback::LastStep,
    Rollback::Fork,
    Rollback::Nowhere,
];

pub struct Letters;

impl Tokenizer for Letters {
    fn piece(&self, token: Token) -> Vec<u8> {
        vec![b'a' + token as u8]
    }

    fn is_control(&self, _: Token) -> bool {
        false
    }

    fn end_tokens(&self) -> &[Token] {
        &[VOCABULARY - 1]
    }
}

pub fn limits(context: usize) -> Limits {
    Limits {
        context,
        max_len: context,
        short_rope: None,
        batch: 64,
        queue: 4,
        prefix_caching: true,
        speculate: false,
        snapshot_bytes: 1 << 20,
        gpu: None,
    }
}

pub struct Hashing {
    shape: KvCacheShape,
    slots: Vec<Vec<Arc<Token>>>,
    /// Where each slot's last step started.
    starts: Vec<usize>,
    logits: Vec<Vec<Vec<f32>>>,
    /// The most cells that memory allows.
    pub memory: usize,
    /// Steps that fail half way, counted from 1.
    pub failing: Vec<usize>,
    pub resources: Resources,
    pub during_step: Box<dyn Fn() + Send>,
    /// A token that makes all logits NaN, from when it is computed until the next `scrub`.
    pub poison: Option<Token>,
    poisoned: bool,
    /// Counts the calls of `grow`.
    pub growths: usize,
    /// Counts the calls of `save`.
    pub saves: usize,
    steps: usize,
    /// These two go into each cell.
    adapters: Token,
    long_rope: bool,
}

impl Hashing {
    pub fn new(cells: usize, slots: usize, rollback: Rollback) -> Self {
        Self {
            shape: KvCacheShape {
                cells,
                bytes: 0,
                slots,
                rollback,
            },
            slots: vec![Vec::new(); slots],
            starts: vec![0; slots],
            logits: Vec::new(),
            memory: usize::MAX,
            failing: Vec::new(),
            resources: Resources::new([Arc::default()]),
            during_step: Box::new(|| ()),
            poison: None,
            poisoned: false,
            growths: 0,
            saves: 0,
            steps: 0,
            adapters: 0,
            long_rope: false,
        }
    }

    fn salt(&self) -> Token {
        32 * self.adapters + 128 * Token::from(self.long_rope)
    }

    fn append(&mut self, slot: Slot, tokens: impl Iterator<Item = Token>) {
        self.starts[slot] = self.slots[slot].len();
        self.slots[slot].extend(tokens.map(Arc::new));
        let used: HashSet<_> = self.slots.iter().flatten().map(Arc::as_ptr).collect();
        assert!(used.len() <= self.shape.cells, "the cache is overfull");
    }
}

/// Mostly it strongly favours the token from three places back, so that text repeats.
fn logits_after(cells: &[Arc<Token>]) -> Vec<f32> {
    let mut hasher = DefaultHasher::new();
    cells.hash(&mut hasher);
    let repeat = cells
        .iter()
        .nth_back(2)
        .filter(|_| hasher.finish() % 8 > 1)
        .map(|token| **token % 32);
    let logit = |token: Token| {
        token.hash(&mut hasher);
        (hasher.finish() % 1000) as f32 / 100.0 + 20.0 * f32::from(repeat == Some(token))
    };
    (0..VOCABULARY).map(logit).collect()
}

impl Backend for Hashing {
    fn shape(&self) -> KvCacheShape {
        self.shape
    }

    fn resources(&self) -> &Resources {
        &self.resources
    }

    fn decode(
        &mut self,
        lease: &Lease,
        entries: &[BatchEntry<'_>],
        abandoned: &(dyn Fn() -> bool + Sync),
    ) -> Result<(), DecodeError> {
        assert!(lease.covers(&self.resources));
        (self.during_step)();
        self.steps += 1;
        self.logits.clear();
        for entry in entries {
            assert_eq!(self.slots[entry.slot].len(), entry.start);
            assert!(entry.tokens.iter().all(|&token| token < VOCABULARY));
            let salt = self.salt();
            self.append(entry.slot, entry.tokens.iter().map(|token| token + salt));
            if self.failing.contains(&self.steps) {
                return Err(DecodeError::Failed("as arranged".into()));
            }
            if abandoned() {
                return Err(DecodeError::Aborted);
            }
            let cells = &self.slots[entry.slot];
            self.poisoned |= cells.iter().any(|cell| Some(**cell % 32) == self.poison);
            let ends = cells.len() + 1 - entry.outputs..=cells.len();
            self.logits
                .push(ends.map(|end| logits_after(&cells[..end])).collect());
        }
        if self.poisoned {
            self.logits
                .iter_mut()
                .flatten()
                .for_each(|row| row.fill(f32::NAN));
        }
        let outputs: usize = entries.iter().map(|entry| entry.outputs).sum();
        assert!(outputs <= self.shape.slots + MAX_DRAFT);
        Ok(())
    }

    fn decode_media(&mut self, _: &Lease, slot: Slot, span: &MediaSpan) -> Result<(), DecodeError> {
        assert_eq!(self.slots[slot].len(), span.cells.start);
        let cell = span.media.downcast_ref::<Token>().unwrap() + self.salt();
        self.append(slot, span.cells.clone().map(|_| cell));
        Ok(())
    }

    fn use_adapters(&mut self, adapters: &Adapters) {
        self.adapters = adapters.key as Token;
    }

    fn use_long_rope(&mut self, long: bool) {
        self.long_rope = long;
    }

    fn set_reproducible(&mut self, _: bool) {}

    fn logits(&mut self, entry: usize, output: usize) -> &mut [f32] {
        &mut self.logits[entry][output]
    }

    fn fork(&mut self, from: Slot, to: Slot, len: usize) {
        assert!(self.slots[to].is_empty());
        assert!(match self.shape.rollback {
            Rollback::Anywhere => true,
            Rollback::Fork => len == self.slots[from].len(),
            Rollback::LastStep | Rollback::Nowhere => false,
        });
        self.slots[to] = self.slots[from][..len].to_vec();
    }

    fn truncate(&mut self, slot: Slot, len: usize) {
        assert!(match self.shape.rollback {
            Rollback::Anywhere => true,
            Rollback::LastStep => len == 0 || len >= self.starts[slot],
            Rollback::Fork | Rollback::Nowhere => len == 0,
        });
        self.slots[slot].truncate(len);
    }

    fn clear(&mut self) {
        self.slots.iter_mut().for_each(Vec::clear);
    }

    fn scrub(&mut self) {
        self.clear();
        self.poisoned = false;
    }

    fn save(&mut self, slot: Slot, max_bytes: usize) -> Option<Vec<u8>> {
        self.saves += 1;
        let state: Vec<_> = self.slots[slot].iter().map(|token| **token as u8).collect();
        (state.len() <= max_bytes).then_some(state)
    }

    fn restore(&mut self, slot: Slot, state: &[u8]) -> bool {
        assert!(self.slots[slot].is_empty());
        self.append(slot, state.iter().map(|&byte| byte.into()));
        self.starts[slot] = state.len();
        true
    }

    fn grow(&mut self, cells: usize) -> Result<()> {
        self.growths += 1;
        self.shape.cells = cells.min(self.memory).max(self.shape.cells);
        Ok(())
    }
}

/// Every fifth token is followed by two fixed ones, and the reply is complete after forty.
#[derive(Debug, Clone)]
pub struct Pattern {
    pub position: usize,
    pub fast_forward: bool,
}

impl Pattern {
    fn fixed(position: usize) -> Option<Token> {
        [None, Some(1), Some(2), None, None][position % 5]
    }
}

impl Grammar for Pattern {
    fn start(&self) -> Result<Box<dyn Constraint>> {
        Ok(Box::new(self.clone()))
    }
}

impl Constraint for Pattern {
    fn mask(&mut self, logits: &mut [f32]) -> Result<()> {
        if let Some(token) = Self::fixed(self.position) {
            logits.fill(f32::NEG_INFINITY);
            logits[token as usize] = 0.0;
        }
        Ok(())
    }

    fn accept(&mut self, token: Token) -> Result<()> {
        assert!(Self::fixed(self.position).is_none_or(|fixed| fixed == token));
        self.position += 1;
        Ok(())
    }

    fn is_complete(&mut self) -> bool {
        self.position == 40
    }

    fn forced(&mut self) -> Vec<Token> {
        (self.position..)
            .map_while(Self::fixed)
            .filter(|_| self.fast_forward)
            .collect()
    }
}
