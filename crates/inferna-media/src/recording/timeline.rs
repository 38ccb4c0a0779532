//! Lays decoded sound end to end, with silence and a `Gap` wherever some is missing.

use std::collections::VecDeque;

use inferna_core::Gap;

use super::Piece;
use crate::decoder::Sound;
use crate::demux::Stamp;

/// Timestamps of a live recording wander by up to this many seconds with nothing lost.
const JITTER: f64 = 0.2;
/// Matroska rounds its timestamps to milliseconds, and Opus starts a few early.
const ROUNDING: f64 = 0.008;
/// A header's length can be off by a frame or two.
const CLEARLY_SHORT: f64 = 0.1;
/// Gaps with less sound than this between them are given as one.
const MERGE: f64 = 0.5;
/// A wrong timestamp must not make hours of silence from a small file. So all the silence may last
/// this many seconds, and ten times as long as the sound so far.
const MAX_SILENCE: f64 = 600.0;
/// A first timestamp after damage is taken to count from zero if it is below this.
const MAX_LOST_START: f64 = 60.0;
const SILENT_PIECE: usize = 8192;

const DAMAGED: &str = "the data is damaged";
const MISSING: &str = "the file has no sound for this time";
const LEAP: &str = "the timestamps leap too far to be followed";
const CUT: &str = "the file is cut short";

enum Queued {
    Piece(Piece),
    Silence {
        len: usize,
        channels: usize,
        rate: u32,
    },
}

#[derive(Default)]
pub struct Timeline {
    queue: VecDeque<Queued>,
    /// Seconds given so far, and how many of them were silence in place of something.
    position: f64,
    filled: f64,
    /// The channels and rate of the last sound.
    shape: Option<(usize, u32)>,
    /// The timestamp that the next sound should have.
    expected: Option<f64>,
    /// How far the timestamps have fallen behind the sound, which they may make up later.
    lag: f64,
    /// The estimated seconds of damage since the last sound.
    damage: Option<f64>,
    /// Held until it is clear that no other joins it.
    gap: Option<Gap>,
}

impl Timeline {
    pub fn has_sound(&self) -> bool {
        self.shape.is_some()
    }

    pub fn is_damaged(&self) -> bool {
        self.damage.is_some()
    }

    pub fn pop(&mut self) -> Option<Piece> {
        match self.queue.pop_front()? {
            Queued::Piece(piece) => Some(piece),
            Queued::Silence {
                len,
                channels,
                rate,
            } => {
                if let Some(len) = len.checked_sub(SILENT_PIECE).filter(|&len| len > 0) {
                    self.queue.push_front(Queued::Silence {
                        len,
                        channels,
                        rate,
                    });
                }
                let channels = vec![vec![0.0; len.min(SILENT_PIECE)]; channels];
                Some(Piece::Sound { channels, rate })
            }
        }
    }

    pub fn sound(&mut self, mut sound: Sound, stamp: Option<Stamp>) {
        let rate = f64::from(sound.rate);
        let samples = |seconds: f64| (seconds * rate).round() as usize;
        let start = stamp.map(|stamp| match stamp {
            Stamp::Start(start) => start,
            Stamp::End(end) => {
                sound.trim(samples(sound.seconds() - end), 0);
                end - sound.seconds()
            }
            Stamp::Last(end) => {
                let padding = self.expected.unwrap_or(0.0) + sound.seconds() - end;
                sound.trim(
                    0,
                    if padding < JITTER {
                        samples(padding)
                    } else {
                        0
                    },
                );
                end - sound.seconds()
            }
        });
        if sound.channels[0].is_empty() {
            return;
        }
        self.shape = Some((sound.channels.len(), sound.rate));
        self.align(start);
        self.expected = start.or(self.expected).map(|start| start + sound.seconds());
        if let Some(gap) = &mut self.gap {
            // What a file lacks at its end takes no time if another is joined to it.
            let end = gap.end.map_or(self.position, |end| end.min(self.position));
            gap.end = Some(end);
            if self.position - end > MERGE {
                self.release();
            }
        }
        self.position += sound.seconds();
        let Sound { channels, rate } = sound;
        self.queue
            .push_back(Queued::Piece(Piece::Sound { channels, rate }));
    }

    /// Fills the time before sound that starts at the timestamp `start`.
    fn align(&mut self, start: Option<f64>) {
        let damage = self.damage.take();
        let origin = start.filter(|&start| damage.is_some() && start < MAX_LOST_START);
        let jump = start
            .zip(self.expected)
            .map(|(start, expected)| start - expected);
        match (jump.or(origin), damage) {
            (Some(jump), Some(_)) if jump > ROUNDING => self.fill(jump, DAMAGED),
            (Some(jump), Some(0.0)) if jump > -JITTER => {}
            (Some(jump), None) if jump - self.lag > JITTER => {
                let lag = std::mem::take(&mut self.lag);
                self.fill(jump - lag, MISSING);
            }
            (Some(jump), None) => self.lag = (self.lag - jump).max(0.0),
            (Some(_), Some(_)) => self.fill(0.0, DAMAGED),
            (None, Some(estimate)) => self.fill(estimate, DAMAGED),
            (None, None) => {}
        }
    }

    fn fill(&mut self, seconds: f64, reason: &str) {
        let allowed = MAX_SILENCE + 10.0 * (self.position - self.filled) - self.filled;
        let Some((channels, rate)) = self.shape.filter(|_| seconds <= allowed) else {
            return self.report(Some(0.0), if seconds > allowed { LEAP } else { reason });
        };
        let len = (seconds * f64::from(rate)).round() as usize;
        let seconds = len as f64 / f64::from(rate);
        self.report(Some(seconds), reason);
        if len > 0 {
            self.queue.push_back(Queued::Silence {
                len,
                channels,
                rate,
            });
        }
        self.position += seconds;
        self.filled += seconds;
        self.expected = self.expected.map(|expected| expected + seconds);
    }

    /// Reports a gap that starts now.
    pub fn report(&mut self, seconds: Option<f64>, reason: &str) {
        let end = seconds.map(|seconds| self.position + seconds);
        let gap = self
            .gap
            .get_or_insert_with(|| Gap::new(self.position, end, reason));
        gap.end = end;
        if !gap.reason.contains(reason) {
            gap.reason = format!("{}, and {reason}", gap.reason);
        }
    }

    fn release(&mut self) {
        let gap = self.gap.take();
        self.queue
            .extend(gap.map(|gap| Queued::Piece(Piece::Gap(gap))));
    }

    pub fn damage(&mut self, estimate: f64) {
        *self.damage.get_or_insert(0.0) += estimate;
    }

    pub fn short(&mut self, seconds: Option<f64>) {
        if seconds.is_none_or(|seconds| seconds > CLEARLY_SHORT) {
            self.restart();
            self.report(seconds, CUT);
        }
    }

    /// Reports something that takes no time.
    pub fn skipped(&mut self, reason: String) {
        let (start, end) = (self.position, Some(self.position));
        let gap = Gap::new(start, end, reason);
        self.queue.push_back(Queued::Piece(Piece::Gap(gap)));
    }

    /// No later timestamp will tell how long the latest damage is.
    pub fn restart(&mut self) {
        match self.damage.take() {
            Some(0.0) => self.report(None, DAMAGED),
            Some(estimate) => self.fill(estimate, DAMAGED),
            None => {}
        }
        (self.expected, self.lag) = (None, 0.0);
    }

    pub fn finish(&mut self) {
        self.restart();
        self.release();
    }
}
