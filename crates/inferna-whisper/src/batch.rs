//! Windows that are encoded, and decoded together: where each lies in the KV caches, and what sees it.

use std::ffi::c_void;
use std::ops::Range;

use inferna_core::{Error, Result, Token};
use inferna_runtime::enter;

use crate::model::{FULL_WINDOW, MAX_TOKENS, Model, Stop, failure};
use crate::time::POSITION;

/// `Span` in `graphs.h`.
#[repr(C)]
struct Span {
    first: i32,
    cells: i32,
    mask: *const u16,
}

/// `Tokens` in `shim.cpp`.
#[repr(C)]
struct Tokens {
    tokens: *const Token,
    positions: *const u32,
    cells: *const u32,
    count: i32,
    text: Span,
    sound: Span,
}

type Raw = *mut c_void;

unsafe extern "C" {
    fn inferna_whisper_reserve(engine: Raw, text_cells: i32, sound_cells: i32) -> bool;
    fn inferna_whisper_encode(engine: Raw, mel: *const f32, positions: i32, span: &Span) -> bool;
    fn inferna_whisper_decode(
        engine: Raw,
        tokens: &Tokens,
        rows: *const u32,
        count: i32,
        logits: *mut f32,
    ) -> bool;
    fn inferna_whisper_attend(
        engine: Raw,
        tokens: &Tokens,
        positions: i32,
        weights: *mut f32,
    ) -> bool;
}

/// The half float that hides a cell.
const HIDDEN: u16 = 0xFC00;
/// A GPU's attention takes cells in multiples of this, and our kernels' in multiples of 32.
const PADDING: usize = 256;
/// The tokens of one pass, whose masks grow with them, unless one sequence has more.
const MAX_ROWS: usize = 256;

/// For each token, which of some cells it sees.
struct Mask {
    cells: Range<usize>,
    rows: Vec<u16>,
}

impl Mask {
    fn over(cells: Range<usize>) -> Self {
        Self {
            cells,
            rows: Vec::new(),
        }
    }

    fn push(&mut self, visible: impl IntoIterator<Item = Range<usize>>) {
        let start = self.rows.len();
        self.rows.resize(start + self.cells.len(), HIDDEN);
        for cells in visible {
            self.rows[start..][cells.start - self.cells.start..cells.end - self.cells.start]
                .fill(0);
        }
    }

    fn span(&self) -> Span {
        Span {
            first: self.cells.start as i32,
            cells: self.cells.len() as i32,
            mask: self.rows.as_ptr(),
        }
    }
}

/// Text that attends to one window. A beam is forked by cloning this, which shares its cells.
#[derive(Debug, Clone)]
pub(crate) struct Sequence {
    window: usize,
    /// The cell of each token.
    cells: Vec<usize>,
}

impl Sequence {
    pub fn new(window: usize) -> Self {
        Self {
            window,
            cells: Vec::new(),
        }
    }
}

/// Tokens to add to a sequence. Sequences of one window that are fed together are different beams.
pub(crate) struct Feed<'a> {
    pub sequence: &'a mut Sequence,
    pub beam: usize,
    pub tokens: &'a [Token],
}

/// The inputs of one pass of the decoder.
struct Pass {
    tokens: Vec<Token>,
    positions: Vec<u32>,
    cells: Vec<u32>,
    /// The last token of each feed.
    ends: Vec<u32>,
    text: Mask,
    sound: Mask,
}

impl Pass {
    fn raw(&self) -> Tokens {
        Tokens {
            tokens: self.tokens.as_ptr(),
            positions: self.positions.as_ptr(),
            cells: self.cells.as_ptr(),
            count: self.tokens.len() as i32,
            text: self.text.span(),
            sound: self.sound.span(),
        }
    }
}

pub(crate) struct Batch<'a> {
    model: &'a mut Model,
    /// Each window's cells of sound.
    sound: Vec<Range<usize>>,
    beams: usize,
    /// The cells of text that each beam of each window has to write in.
    lane: usize,
}

impl<'a> Batch<'a> {
    /// Encodes each window's samples as so many positions, for `beams` sequences of up to `tokens`.
    pub fn encode(
        model: &'a mut Model,
        windows: &[(&[f32], usize)],
        beams: usize,
        tokens: usize,
        stop: Stop<'_>,
    ) -> Result<Self> {
        let mut end = 0;
        let sound = Vec::from_iter(windows.iter().map(|&(samples, positions)| {
            assert!(
                (1..=FULL_WINDOW).contains(&positions) && samples.len() <= POSITION * positions
            );
            let start = end;
            end += positions.next_multiple_of(PADDING);
            start..start + positions
        }));
        let lane = tokens.next_multiple_of(PADDING);
        enter()?;
        // SAFETY: the engine is live.
        let reserve = |engine| unsafe {
            inferna_whisper_reserve(engine, (windows.len() * beams * lane) as i32, end as i32)
        };
        if !model.forward(stop, reserve) {
            let (count, cause) = (windows.len(), inferna_runtime::take_error());
            return Err(Error::OutOfMemory(format!(
                "there is no room for {count} windows; lower batch_size ({cause})"
            )));
        }
        for (&(samples, positions), cells) in windows.iter().zip(&sound) {
            let mel = model.mel.of(samples, 2 * positions);
            let padded = positions.next_multiple_of(if model.is_on_gpu { PADDING } else { 32 });
            let mut mask = Mask::over(cells.start..cells.start + padded);
            if padded > positions {
                (0..padded).for_each(|_| mask.push([cells.clone()]));
            }
            // SAFETY: the spectrogram and the mask have the rows that it reads, and the cells are reserved.
            let encode = |engine| unsafe {
                inferna_whisper_encode(engine, mel.as_ptr(), positions as i32, &mask.span())
            };
            if !model.forward(stop, encode) {
                return Err(if stop() { Error::Cancelled } else { failure() });
            }
        }
        Ok(Self {
            model,
            sound,
            beams,
            lane,
        })
    }

    /// Adds the feeds' tokens to their sequences.
    fn lay_out(&self, feeds: &mut [Feed<'_>]) -> Pass {
        let windows = || feeds.iter().map(|feed| feed.sequence.window);
        let (first, last) = (windows().min().unwrap_or(0), windows().max().unwrap_or(0));
        let each = self.beams * self.lane;
        let mut pass = Pass {
            tokens: Vec::new(),
            positions: Vec::new(),
            cells: Vec::new(),
            ends: Vec::new(),
            text: Mask::over(first * each..(last + 1) * each),
            sound: Mask::over(
                self.sound[first].start..self.sound[last].end.next_multiple_of(PADDING),
            ),
        };
        for Feed {
            sequence,
            beam,
            tokens,
        } in feeds
        {
            assert!(*beam < self.beams && !tokens.is_empty());
            for &token in *tokens {
                let position = sequence.cells.len();
                assert!(
                    position < MAX_TOKENS.min(self.lane)
                        && (token as usize) < self.model.vocabulary().size
                );
                let cell = sequence.window * each + *beam * self.lane + position;
                sequence.cells.push(cell);
                pass.tokens.push(token);
                pass.positions.push(position as u32);
                pass.cells.push(cell as u32);
                pass.text
                    .push(sequence.cells.iter().map(|&cell| cell..cell + 1));
                pass.sound.push([self.sound[sequence.window].clone()]);
            }
            pass.ends.push(pass.tokens.len() as u32 - 1);
        }
        pass
    }

    /// The logits after each feed, one row after another.
    pub fn decode(&mut self, feeds: &mut [Feed<'_>]) -> Result<Vec<f32>> {
        let size = self.model.vocabulary().size;
        let mut logits = vec![0.0; feeds.len() * size];
        let longest = feeds
            .iter()
            .map(|feed| feed.tokens.len())
            .max()
            .unwrap_or(1);
        let together = (MAX_ROWS / longest).max(1);
        for (feeds, logits) in feeds
            .chunks_mut(together)
            .zip(logits.chunks_mut(together * size))
        {
            let pass = self.lay_out(feeds);
            // SAFETY: the tokens, positions and cells are in range, and `logits` has a row for each feed.
            let decode = |engine| unsafe {
                inferna_whisper_decode(
                    engine,
                    &pass.raw(),
                    pass.ends.as_ptr(),
                    pass.ends.len() as i32,
                    logits.as_mut_ptr(),
                )
            };
            self.model
                .forward(&|| false, decode)
                .then_some(())
                .ok_or_else(failure)?;
        }
        Ok(logits)
    }

    /// For each token, the alignment heads' mean attention to each position of `samples`.
    pub fn attend(
        &mut self,
        window: usize,
        tokens: &[Token],
        samples: usize,
    ) -> Result<Vec<Vec<f32>>> {
        let positions = samples.div_ceil(POSITION);
        assert!((1..=self.sound[window].len()).contains(&positions));
        let sequence = &mut Sequence::new(window);
        let pass = self.lay_out(&mut [Feed {
            sequence,
            beam: 0,
            tokens,
        }]);
        let mut sums = vec![0.0; tokens.len() * positions];
        // SAFETY: the tokens, positions and cells are in range, and `sums` has a row for each token.
        let attend = |engine| unsafe {
            inferna_whisper_attend(engine, &pass.raw(), positions as i32, sums.as_mut_ptr())
        };
        self.model
            .forward(&|| false, attend)
            .then_some(())
            .ok_or_else(failure)?;
        let heads = self.model.alignment_heads as f32;
        Ok(sums
            .chunks(positions)
            .map(|row| row.iter().map(|sum| sum / heads).collect())
            .collect())
    }
}
