//! The KV cache manager: allocation, eviction and prefix caching.
//!
//! A slot is free, busy with a request, or idle with a finished one. Attention pays for every
//! cell up to the last in use, so idle sequences are swapped out to RAM as soon as other work starts.
//! On a GPU that copy can take longer than computing them again, so there a few thousand cells stay.

use std::time::{Duration, Instant};

use super::cells::{CacheKey, CellTable};
use super::limits::{GpuCosts, Limits};
use super::sequence::Sequence;
use super::snapshots::{Snapshot, Snapshots};
use crate::{Backend, BatchEntry, DecodeError, MediaSpan, Result, Rollback, Slot, Token};

/// Steps from a growth that fell short to the next try. Each try copies the whole cache.
const GROWTH_BACKOFF: usize = 256;
/// A GPU prefills this many tokens in the time of a few decode steps.
const QUICK_ON_GPU: usize = 256;

/// When to try to grow the cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Growth {
    /// Unless memory was short a moment ago.
    IfLikely,
    /// In any case, since a request ends without it.
    LastResort,
}

/// How many tokens both start with.
pub fn common_prefix(a: &[Token], b: &[Token]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// Whether copying a sequence of `len` tokens costs less than recomputing `saved` of them.
fn worth_copying(saved: usize, len: usize) -> bool {
    saved > 0 && (saved >= 128 || saved * 16 >= len)
}

/// A prefix cache hit: its length, and where it is.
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

pub(super) struct KvCache<B> {
    backend: B,
    cell_table: CellTable,
    free: Vec<Slot>,
    /// Least recently used first.
    idle: Vec<Slot>,
    /// For one step, a fork of the sequence that has a draft, from before it.
    backup: Option<Slot>,
    snapshots: Snapshots,
    max_cells: usize,
    /// Steps until growth is likely again.
    backoff: usize,
    gpu: Option<GpuCosts>,
    /// The least time for each token that a step has taken.
    best_per_token: Duration,
}

impl<B: Backend> KvCache<B> {
    pub fn new(backend: B, limits: &Limits) -> Self {
        let slots = backend.shape().slots;
        Self {
            backend,
            cell_table: CellTable::new(slots),
            free: (0..slots).rev().collect(),
            idle: Vec::new(),
            backup: None,
            snapshots: Snapshots::new(limits.snapshot_bytes),
            max_cells: limits.context,
            backoff: 0,
            gpu: limits.gpu.filter(|_| limits.prefix_caching),
            best_per_token: Duration::MAX,
        }
    }

    pub fn rollback(&self) -> Rollback {
        self.backend.shape().rollback
    }

    pub fn rolls_back(&self) -> bool {
        self.rollback() == Rollback::Anywhere
    }

    pub fn capacity(&self) -> usize {
        self.backend.shape().cells.min(self.max_cells)
    }

    pub fn used(&self) -> usize {
        self.cell_table.used()
    }

    /// The memory of the KV cache, and of the sequences that are swapped out.
    pub fn bytes(&self) -> (usize, usize) {
        (self.backend.shape().bytes, self.snapshots.bytes())
    }

    /// Sets up the steps that follow for this sequence, and others with its key.
    pub fn configure_for(&mut self, sequence: &Sequence) {
        self.backend.use_adapters(&sequence.adapters);
        self.backend.use_long_rope(sequence.key().long_rope);
        self.backend.set_reproducible(sequence.reproducible);
    }

    pub fn key(&self, slot: Slot) -> CacheKey {
        self.cell_table.key(slot)
    }

    pub fn len(&self, slot: Slot) -> usize {
        self.cell_table.tokens(slot).len()
    }

    pub fn has_slot(&self) -> bool {
        !(self.free.is_empty() && self.idle.is_empty())
    }

    /// The longest cached prefix of a sequence. Tokens whose logits it needs, such as the last, are
    /// left uncomputed.
    pub fn find(&self, sequence: &Sequence) -> Prefix {
        let rolls_back = self.rolls_back();
        let key = sequence.key();
        let tokens = sequence.reusable();
        let usable = |held: &[Token]| match sequence.whole_spans(common_prefix(held, tokens)) {
            len if rolls_back || len == held.len() => len,
            _ => 0,
        };
        let mut best = Prefix::NONE;
        let idle = self.idle.iter().map(|&slot| (slot, Source::Idle(slot)));
        let forkable = (0..self.backend.shape().slots).filter(|_| rolls_back);
        for (slot, source) in idle.chain(forkable.map(|slot| (slot, Source::Busy(slot)))) {
            let len = usable(self.cell_table.tokens(slot));
            if len > best.len && self.cell_table.key(slot) == key {
                best = Prefix { len, source };
            }
        }
        let resident = best.len;
        for (index, held) in self.snapshots.tokens(key) {
            let len = usable(held);
            if len > best.len && worth_copying(len - resident, held.len()) {
                let source = Source::Snapshot(index);
                best = Prefix { len, source };
            }
        }
        best
    }

    /// The longest prefix that a sequence has in common with a finished one, usable or not.
    pub fn seen_prefix(&self, sequence: &Sequence) -> usize {
        let key = sequence.key();
        let idle = self.idle.iter().filter(|&&slot| self.key(slot) == key);
        let idle = idle.map(|&slot| self.cell_table.tokens(slot));
        let held = idle.chain(self.snapshots.tokens(key).map(|(_, held)| held));
        let longest = held.map(|held| common_prefix(held, &sequence.tokens)).max();
        sequence.whole_spans(longest.unwrap_or(0))
    }

    /// Takes a slot that starts with `prefix`, if there is room for the sequence in it and
    /// `reserved` more elsewhere. Needs `has_slot`.
    pub fn open(
        &mut self,
        prefix: Prefix,
        sequence: &Sequence,
        reserved: usize,
    ) -> Result<Option<Slot>> {
        let growth = match reserved {
            0 => Growth::LastResort,
            _ => Growth::IfLikely,
        };
        let rest = sequence.tokens.len() - prefix.len + reserved;
        let opened = self.open_prefix(prefix, rest, growth)?;
        Ok(opened.inspect(|&slot| self.cell_table.set_key(slot, sequence.key())))
    }

    fn open_prefix(&mut self, prefix: Prefix, rest: usize, growth: Growth) -> Result<Option<Slot>> {
        let slot = match prefix.source {
            Source::Nowhere => self.take_slot(),
            Source::Snapshot(index) => return self.open_snapshot(index, prefix.len, rest, growth),
            Source::Busy(source) => {
                let slot = self.take_slot();
                self.fork(source, slot, prefix.len);
                slot
            }
            Source::Idle(slot) => {
                self.idle.retain(|&idle| idle != slot);
                self.shorten(slot, prefix.len);
                slot
            }
        };
        if self.make_room(rest, growth)? {
            return Ok(Some(slot));
        }
        self.evict(slot);
        Ok(None)
    }

    fn open_snapshot(
        &mut self,
        index: usize,
        len: usize,
        rest: usize,
        growth: Growth,
    ) -> Result<Option<Slot>> {
        // Making room may push other snapshots in, so this one waits outside.
        let snapshot = self.snapshots.take(index);
        let mut opened = None;
        if self.make_room(snapshot.tokens.len().max(len + rest), growth)? {
            let slot = self.take_slot();
            if self.restore(slot, &snapshot.tokens, &snapshot.state) {
                self.truncate(slot, len);
            }
            opened = Some(slot);
        }
        self.snapshots.push(snapshot);
        Ok(opened)
    }

    /// Fills an empty slot, for which there is room, from what `save` gave.
    pub fn restore(&mut self, slot: Slot, tokens: &[Token], state: &[u8]) -> bool {
        let restored = self.backend.restore(slot, state);
        if restored {
            self.cell_table.extend(slot, tokens);
        }
        restored
    }

    pub fn save(&mut self, slot: Slot) -> Option<Vec<u8>> {
        self.backend.save(slot, usize::MAX)
    }

    /// Frees `cells` by evicting idle sequences, and by growing. False if that is not enough.
    pub fn make_room(&mut self, cells: usize, growth: Growth) -> Result<bool> {
        let kept = self.resident_cells().min(self.max_cells);
        self.evict_down_to(self.capacity().max(kept), cells);
        let needed = self.used() + cells;
        let may_grow = self.backoff == 0 || growth == Growth::LastResort;
        if may_grow && (self.capacity() + 1..=self.max_cells).contains(&needed) {
            let wanted = needed.max(2 * self.capacity()).min(self.max_cells);
            self.backend.grow(wanted)?;
            let fell_short = self.capacity() < wanted;
            self.backoff = if fell_short { GROWTH_BACKOFF } else { 0 };
        }
        self.evict_down_to(self.capacity(), cells);
        Ok(self.used() + cells <= self.capacity())
    }

    /// Fewer tokens than this are computed again rather than copied.
    pub fn shortest_copy(&self) -> usize {
        self.gpu.map_or(0, |_| QUICK_ON_GPU)
    }

    fn resident_cells(&self) -> usize {
        self.gpu.map_or(0, |gpu| gpu.resident_cells)
    }

    fn evict_down_to(&mut self, limit: usize, coming: usize) {
        while self.used() + coming > limit && self.evict_oldest() {}
    }

    /// Returns how long the forward pass took, without the wait for the devices.
    pub fn decode(
        &mut self,
        entries: &[BatchEntry<'_>],
        abandoned: &(dyn Fn() -> bool + Sync),
    ) -> Result<Duration, DecodeError> {
        let lease = self.backend.resources().lease();
        let started = Instant::now();
        let result = self.backend.decode(&lease, entries, abandoned);
        let took = started.elapsed();
        drop(lease);
        self.backoff = self.backoff.saturating_sub(1);
        if result.is_ok() {
            let tokens: usize = entries.iter().map(|entry| entry.tokens.len()).sum();
            self.best_per_token = self.best_per_token.min(took / tokens.max(1) as u32);
        }
        for entry in entries {
            self.commit(entry.slot, entry.tokens, result.is_ok());
        }
        result.map(|()| took)
    }

    /// `tokens` are the whole sequence's.
    pub fn decode_media(
        &mut self,
        slot: Slot,
        span: &MediaSpan,
        tokens: &[Token],
    ) -> Result<(), DecodeError> {
        let lease = self.backend.resources().lease();
        let result = self.backend.decode_media(&lease, slot, span);
        drop(lease);
        self.commit(slot, &tokens[span.cells.clone()], result.is_ok());
        result
    }

    /// Records a pass that completed, or removes what a failed one left in the KV cache.
    fn commit(&mut self, slot: Slot, tokens: &[Token], decoded: bool) {
        match decoded {
            true => self.cell_table.extend(slot, tokens),
            false if self.rolls_back() => self.backend.truncate(slot, self.len(slot)),
            false => self.truncate(slot, 0),
        }
    }

    pub fn logits(&mut self, entry: usize, output: usize) -> &mut [f32] {
        self.backend.logits(entry, output)
    }

    /// Keeps a slot's state for `reject_draft`, until `drop_backup`. Needs `has_slot`.
    pub fn back_up(&mut self, slot: Slot) {
        let backup = self.take_slot();
        self.fork(slot, backup, self.len(slot));
        self.backup = Some(backup);
    }

    pub fn drop_backup(&mut self) {
        if let Some(backup) = self.backup.take() {
            self.truncate(backup, 0);
            self.free.push(backup);
        }
    }

    /// Takes back what the last step added after `len` tokens or, from a backup, all that it added.
    pub fn reject_draft(&mut self, slot: Slot, len: usize) {
        match self.backup.filter(|_| len < self.len(slot)) {
            Some(backup) => {
                self.truncate(slot, 0);
                self.fork(backup, slot, self.len(backup));
            }
            None => self.truncate(slot, len),
        }
    }

    /// Ends a request's use of its slot, and keeps the tokens for later ones.
    pub fn release(&mut self, slot: Slot) {
        self.idle.push(slot);
    }

    /// Frees a busy slot, swapping its tokens out to RAM if they are worth it.
    pub fn evict(&mut self, slot: Slot) {
        self.shorten(slot, 0);
        self.free.push(slot);
    }

    /// Evicts the idle sequences that would slow a step which adds `coming` cells.
    pub fn evict_idle(&mut self, coming: usize) {
        self.evict_down_to(self.resident_cells(), coming.max(1));
    }

    /// Drops all that no running request holds.
    pub fn clear_prefix_cache(&mut self) {
        for slot in std::mem::take(&mut self.idle) {
            self.truncate(slot, 0);
            self.free.push(slot);
        }
        self.snapshots.clear();
    }

    /// Leaves the cache as it was when new. No slot may be busy.
    pub fn reset(&mut self) {
        while self.evict_oldest() {}
        self.backend.clear();
    }

    /// Drops everything, and zeroes the cells. No slot may be busy.
    pub fn scrub(&mut self) {
        self.drop_backup();
        self.clear_prefix_cache();
        self.backend.scrub();
    }

    /// Saves a slot to RAM as it is now.
    pub fn checkpoint(&mut self, slot: Slot) {
        let tokens = self.cell_table.tokens(slot);
        let rolls_back = self.rolls_back();
        let key = self.cell_table.key(slot);
        let covers =
            |(_, held): (_, &[Token])| held == tokens || (rolls_back && held.starts_with(tokens));
        if self.snapshots.tokens(key).any(covers) {
            return;
        }
        if let Some(state) = self.backend.save(slot, self.snapshots.max_bytes()) {
            if rolls_back {
                self.snapshots.drop_prefixes_of(key, tokens);
            }
            let tokens = tokens.to_vec();
            self.snapshots.push(Snapshot { key, tokens, state });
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

    fn fork(&mut self, from: Slot, to: Slot, len: usize) {
        self.backend.fork(from, to, len);
        self.cell_table.fork(from, to, len);
    }

    /// Truncates a slot, after a checkpoint if much would be lost.
    fn shorten(&mut self, slot: Slot, len: usize) {
        let lost = self.cell_table.own_cells(slot).min(self.len(slot) - len);
        // Most copies are never asked for, so one must save much more than it costs.
        let pays = |gpu: GpuCosts| {
            let recomputing = self.best_per_token.as_secs_f64() * lost as f64;
            let copying = gpu.copy_per_cell.as_secs_f64() * self.len(slot) as f64;
            lost >= QUICK_ON_GPU && recomputing > 3.0 * copying
        };
        if worth_copying(lost, self.len(slot)) && self.gpu.is_none_or(pays) {
            self.checkpoint(slot);
        }
        self.truncate(slot, len);
    }

    fn truncate(&mut self, slot: Slot, len: usize) {
        if len == 0 || len < self.len(slot) {
            self.backend.truncate(slot, len);
            self.cell_table.truncate(slot, len);
        }
    }
}

#[cfg(test)]
impl<B> KvCache<B> {
    pub fn backend(&mut self) -> &mut B {
        &mut self.backend
    }
}
