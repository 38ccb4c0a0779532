//! Decides what stays in the backend's cache, and finds prefixes to reuse.
//!
//! A slot is free, busy with a request, or idle with a finished one. Attention pays for every
//! cell up to the last in use, so idle sequences move to RAM as soon as other work starts.

use super::Limits;
use super::ledger::Ledger;
use super::snapshots::{Snapshot, Snapshots};
use crate::{Backend, DecodeError, Result, Share, Slot, Token};

pub(super) fn common_prefix(a: &[Token], b: &[Token]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// Whether copying a sequence of `len` tokens is a fair price for not reading `saved` again.
fn worth_copying(saved: usize, len: usize) -> bool {
    saved > 0 && (saved >= 128 || saved * 16 >= len)
}

/// Where the start of a prompt can be had.
#[derive(Debug, Clone, Copy)]
pub(super) struct Prefix {
    pub len: usize,
    source: Source,
}

impl Prefix {
    pub const NONE: Self = Self {
        len: 0,
        source: Source::Nowhere,
    };
}

#[derive(Debug, Clone, Copy)]
enum Source {
    Nowhere,
    Idle(Slot),
    Busy(Slot),
    Snapshot(usize),
}

pub(super) struct Cache<B> {
    backend: B,
    ledger: Ledger,
    free: Vec<Slot>,
    /// Least recently used first.
    idle: Vec<Slot>,
    snapshots: Snapshots,
    max_cells: usize,
}

impl<B: Backend> Cache<B> {
    pub fn new(backend: B, limits: &Limits) -> Self {
        let slots = backend.shape().slots;
        Self {
            backend,
            ledger: Ledger::new(slots),
            free: (0..slots).rev().collect(),
            idle: Vec::new(),
            snapshots: Snapshots::new(limits.snapshot_bytes),
            max_cells: limits.context,
        }
    }

    pub fn rewinds(&self) -> bool {
        self.backend.shape().rewinds
    }

    pub fn capacity(&self) -> usize {
        self.backend.shape().cells.min(self.max_cells)
    }

    pub fn used(&self) -> usize {
        self.ledger.used()
    }

    pub fn len(&self, slot: Slot) -> usize {
        self.ledger.tokens(slot).len()
    }

    pub fn has_slot(&self) -> bool {
        !(self.free.is_empty() && self.idle.is_empty())
    }

    /// The longest usable start of `tokens`. The last token is always left to be read, since
    /// its logits are not cached.
    pub fn find(&self, tokens: &[Token]) -> Prefix {
        let rewinds = self.rewinds();
        let usable = |held: &[Token]| match common_prefix(held, &tokens[..tokens.len() - 1]) {
            len if rewinds || len == held.len() => len,
            _ => 0,
        };
        let mut best = Prefix::NONE;
        let idle = self.idle.iter().map(|&slot| (slot, Source::Idle(slot)));
        let forkable = (0..self.backend.shape().slots).filter(|_| rewinds);
        for (slot, source) in idle.chain(forkable.map(|slot| (slot, Source::Busy(slot)))) {
            let len = usable(self.ledger.tokens(slot));
            if len > best.len {
                best = Prefix { len, source };
            }
        }
        let resident = best.len;
        for (index, held) in self.snapshots.tokens().enumerate() {
            let len = usable(held);
            if len > best.len && worth_copying(len - resident, held.len()) {
                let source = Source::Snapshot(index);
                best = Prefix { len, source };
            }
        }
        best
    }

    /// Takes a slot that starts with `prefix`, if there is room for `total` tokens in it and
    /// `reserved` more elsewhere. Needs `has_slot`.
    pub fn open(&mut self, prefix: Prefix, total: usize, reserved: usize) -> Result<Option<Slot>> {
        let rest = total - prefix.len + reserved;
        let slot = match prefix.source {
            Source::Nowhere => self.take_slot(),
            Source::Snapshot(index) => return self.open_snapshot(index, prefix.len, rest),
            Source::Busy(source) => {
                let slot = self.take_slot();
                self.backend.fork(source, slot, prefix.len);
                self.ledger.fork(source, slot, prefix.len);
                slot
            }
            Source::Idle(slot) => {
                self.idle.retain(|&idle| idle != slot);
                self.shorten(slot, prefix.len);
                slot
            }
        };
        if self.make_room(rest)? {
            return Ok(Some(slot));
        }
        self.evict(slot);
        Ok(None)
    }

    fn open_snapshot(&mut self, index: usize, len: usize, rest: usize) -> Result<Option<Slot>> {
        // Making room may push other snapshots in, so this one waits outside.
        let snapshot = self.snapshots.take(index);
        let mut opened = None;
        if self.make_room(snapshot.tokens.len().max(len + rest))? {
            let slot = self.take_slot();
            if self.backend.restore(slot, &snapshot.state) {
                self.ledger.extend(slot, &snapshot.tokens);
                self.truncate(slot, len);
            }
            opened = Some(slot);
        }
        self.snapshots.push(snapshot);
        Ok(opened)
    }

    /// Frees `cells` by evicting idle sequences, then by growing. False if neither is enough.
    pub fn make_room(&mut self, cells: usize) -> Result<bool> {
        while self.used() + cells > self.capacity() {
            if self.evict_oldest() {
                continue;
            }
            let (before, needed) = (self.capacity(), self.used() + cells);
            if needed > self.max_cells {
                return Ok(false);
            }
            self.backend
                .grow(needed.max(2 * before).min(self.max_cells))?;
            if self.capacity() == before {
                self.max_cells = before;
            }
        }
        Ok(true)
    }

    pub fn decode(
        &mut self,
        shares: &[Share<'_>],
        abandoned: &(dyn Fn() -> bool + Sync),
    ) -> Result<(), DecodeError> {
        let result = self.backend.decode(shares, abandoned);
        for share in shares {
            match result {
                Ok(()) => self.ledger.extend(share.slot, share.tokens),
                // Part of the step may be in the cache.
                Err(_) if self.rewinds() => self.backend.truncate(share.slot, share.start),
                Err(_) => self.truncate(share.slot, 0),
            }
        }
        result
    }

    pub fn logits(&mut self, share: usize, output: usize) -> &mut [f32] {
        self.backend.logits(share, output)
    }

    /// Ends a request's use of its slot, and keeps the tokens for later ones.
    pub fn release(&mut self, slot: Slot) {
        self.idle.push(slot);
    }

    /// Frees a busy slot, saving its tokens to RAM if they are worth it.
    pub fn evict(&mut self, slot: Slot) {
        self.shorten(slot, 0);
        self.free.push(slot);
    }

    pub fn evict_idle(&mut self) {
        while self.evict_oldest() {}
    }

    /// Leaves the cache as it was when new. No slot may be busy.
    pub fn reset(&mut self) {
        self.evict_idle();
        self.backend.clear();
    }

    /// Saves a slot to RAM as it is now.
    pub fn checkpoint(&mut self, slot: Slot) {
        let (tokens, rewinds) = (self.ledger.tokens(slot), self.rewinds());
        let covers = |held: &[Token]| held == tokens || (rewinds && held.starts_with(tokens));
        if self.snapshots.tokens().any(covers) {
            return;
        }
        if let Some(state) = self.backend.save(slot, self.snapshots.max_bytes()) {
            if rewinds {
                self.snapshots.drop_prefixes_of(tokens);
            }
            let tokens = tokens.to_vec();
            self.snapshots.push(Snapshot { tokens, state });
        }
    }

    fn evict_oldest(&mut self) -> bool {
        let any = !self.idle.is_empty();
        if any {
            let slot = self.idle.remove(0);
            self.evict(slot);
        }
        any
    }

    fn take_slot(&mut self) -> Slot {
        if self.free.is_empty() {
            self.evict_oldest();
        }
        self.free.pop().expect("the caller checked `has_slot`")
    }

    /// Truncates a slot, after a checkpoint if much would be lost.
    fn shorten(&mut self, slot: Slot, len: usize) {
        let lost = self.ledger.own_cells(slot).min(self.len(slot) - len);
        if worth_copying(lost, self.len(slot)) {
            self.checkpoint(slot);
        }
        self.truncate(slot, len);
    }

    pub fn truncate(&mut self, slot: Slot, len: usize) {
        if len == 0 || len < self.len(slot) {
            self.backend.truncate(slot, len);
            self.ledger.truncate(slot, len);
        }
    }
}
