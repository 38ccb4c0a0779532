//! Cuts a stream of audio into windows of speech, at its pauses.

use earshot::Detector;

/// The samples that the detector of voices takes at a time: 16 ms.
pub(crate) const FRAME: usize = 256;
/// Frames kept on both sides of a voice, for the soft sounds that the detector misses.
const MARGIN: usize = 20;
/// The shortest pause, in frames, that is surely between two words.
const SHORTEST_PAUSE: usize = 10;
/// A pause in which the language may change. The detector finds one shorter than it is.
const BREATH: usize = 12;
const THRESHOLD: f32 = 0.4;

/// In frames.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub window: usize,
    /// A pause this long ends a window.
    pub pause: usize,
    /// So does a short one, once the window is this long.
    pub utterance: usize,
    /// Windows that are decoded together cannot leave half a word to the next, so none is cut short.
    pub is_batched: bool,
}

impl Limits {
    /// 30 seconds, and 3.
    pub const RECORDED: Self = Self {
        window: 1875,
        pause: 188,
        is_batched: true,
        utterance: usize::MAX,
    };
    /// 15 seconds, and 0.8.
    pub const LIVE: Self = Self {
        window: 938,
        pause: 50,
        is_batched: false,
        utterance: usize::MAX,
    };

    /// A window has one language, so where that may change it ends at any breath after 2 seconds.
    pub fn multilingual(self) -> Self {
        Self {
            pause: Self::LIVE.pause,
            utterance: 125,
            ..self
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Window {
    /// The samples before it in the stream.
    pub start: usize,
    pub samples: Vec<f32>,
    /// Whether each whole frame has a voice.
    pub voiced: Vec<bool>,
    /// Whether it ends for want of room, perhaps inside a word.
    pub is_cut_short: bool,
}

impl Window {
    pub fn has_voice(&self) -> bool {
        onset(&self.voiced).is_some()
    }

    /// Takes up to this many frames from its front.
    fn split_off(&mut self, frames: usize) -> Self {
        let front = Self {
            start: self.start,
            samples: self
                .samples
                .drain(..self.samples.len().min(frames * FRAME))
                .collect(),
            voiced: self.voiced.drain(..frames.min(self.voiced.len())).collect(),
            is_cut_short: false,
        };
        self.start += front.samples.len();
        front
    }

    /// Without at least this many samples, in whole frames.
    pub fn after(mut self, samples: usize) -> Self {
        self.split_off(samples.div_ceil(FRAME));
        self
    }

    /// What there is to transcribe of it.
    pub fn trimmed(self, skips_silence: bool) -> Option<Self> {
        let skipped = if skips_silence {
            onset(&self.voiced)?.saturating_sub(MARGIN)
        } else {
            0
        };
        Some(self.after(skipped * FRAME)).filter(|rest| !rest.samples.is_empty())
    }
}

pub(crate) fn energy(samples: &[f32]) -> f32 {
    samples.iter().map(|sample| sample * sample).sum()
}

/// The first frame of a voice. A click is shorter than this.
fn onset(voiced: &[bool]) -> Option<usize> {
    voiced.windows(3).position(|frames| frames == [true; 3])
}

pub(crate) struct Segmenter {
    detector: Box<Detector>,
    limits: Limits,
    skips_silence: bool,
    /// The audio that is in no window yet.
    rest: Window,
}

impl Segmenter {
    pub fn new(limits: Limits, skips_silence: bool) -> Self {
        Self {
            detector: Detector::default_boxed(),
            limits,
            skips_silence,
            rest: Window::default(),
        }
    }

    pub fn push(&mut self, more: &[f32]) {
        let Window {
            samples, voiced, ..
        } = &mut self.rest;
        samples.extend(more);
        for frame in samples[FRAME * voiced.len()..].as_chunks::<FRAME>().0 {
            voiced.push(
                self.detector
                    .predict_f32(&frame.map(|x| x.clamp(-1.0, 1.0)))
                    > THRESHOLD,
            );
        }
    }

    /// The samples that are done with, and all that have been pushed.
    pub fn progress(&self) -> (usize, usize) {
        (self.rest.start, self.rest.start + self.rest.samples.len())
    }

    /// Whether the audio that is in no window yet has a voice after this sample of the stream.
    pub fn has_voice_after(&self, sample: usize) -> bool {
        let seen = sample.saturating_sub(self.rest.start) / FRAME;
        self.rest.voiced.get(seen..).and_then(onset).is_some()
    }

    /// A copy of the audio that is in no window yet.
    pub fn unsettled(&self) -> Window {
        Window {
            samples: self.rest.samples.clone(),
            voiced: self.rest.voiced.clone(),
            ..self.rest
        }
    }

    /// Puts back the end of the window that was just taken, if that was cut short.
    pub fn give_back(&mut self, end: Window) {
        self.rest.start = end.start;
        self.rest.samples.splice(..0, end.samples);
        self.rest.voiced.splice(..0, end.voiced);
    }

    /// The next window, once its end is certain.
    pub fn take(&mut self, ended: bool) -> Option<Window> {
        let rest = &mut self.rest;
        if self.skips_silence {
            let onset = onset(&rest.voiced);
            let skipped = onset
                .unwrap_or(rest.voiced.len().saturating_sub(2))
                .saturating_sub(MARGIN);
            rest.split_off(if ended && onset.is_none() {
                rest.voiced.len() + 1
            } else {
                skipped
            });
            onset?;
        }
        let (mut frames, mut is_cut_short) =
            window_end(&rest.voiced, self.limits, self.skips_silence, ended)?;
        if is_cut_short && self.limits.is_batched {
            (frames, is_cut_short) = (quietest(&rest.samples[..frames * FRAME]), false);
        }
        let window = Window {
            is_cut_short,
            ..rest.split_off(frames)
        };
        (!window.samples.is_empty()).then_some(window)
    }
}

/// The middle of the quietest stretch in the last third. Noise hides pauses from the detector.
fn quietest(samples: &[f32]) -> usize {
    let energies = Vec::from_iter(samples.chunks(FRAME).map(energy));
    let stretches = energies
        .windows(SHORTEST_PAUSE)
        .map(|frames| frames.iter().sum::<f32>())
        .enumerate();
    let late = stretches.skip(energies.len() * 2 / 3).rev();
    late.min_by(|a, b| a.1.total_cmp(&b.1))
        .map_or(energies.len(), |(first, _)| first + SHORTEST_PAUSE / 2)
}

/// The frames in the window that starts here, and whether that is for want of room.
fn window_end(
    voiced: &[bool],
    limits: Limits,
    skips_silence: bool,
    ended: bool,
) -> Option<(usize, bool)> {
    let seen = &voiced[..voiced.len().min(limits.window)];
    let is_full = voiced.len() >= limits.window;
    let runs = seen.chunk_by(|a, b| a == b).scan(0, |end, run| {
        Some((run[0], std::mem::replace(end, *end + run.len()), run.len()))
    });
    let pauses: Vec<_> = runs
        .filter(|&(voice, start, _)| !voice && start > 0)
        .map(|(_, start, len)| (start, len))
        .collect();
    let end_in = |&(start, len): &(usize, usize)| {
        let is_last = ended && !is_full && start + len == seen.len() && len > MARGIN;
        match start >= limits.utterance && len > BREATH {
            true => Some(start + BREATH),
            false => (len >= limits.pause || is_last).then_some(start + MARGIN),
        }
    };
    if let Some(end) = pauses.iter().find_map(end_in).filter(|_| skips_silence) {
        return Some((end, false));
    }
    if !is_full {
        return ended.then_some((seen.len() + 1, false));
    }
    let late = pauses
        .iter()
        .filter(|&&(start, len)| len >= SHORTEST_PAUSE && start + len / 2 >= limits.window / 2);
    Some(
        late.max_by_key(|(_, len)| (*len).min(MARGIN))
            .map_or((limits.window, true), |(start, len)| {
                (start + len / 2, false)
            }),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The windows, in frames, when audio that is voiced like this arrives `piece` frames at a time.
    fn windows(
        voiced: &[bool],
        piece: usize,
        limits: Limits,
        skips_silence: bool,
    ) -> Vec<(usize, usize, bool)> {
        let mut segmenter = Segmenter::new(limits, skips_silence);
        let mut found = Vec::new();
        for frames in voiced.chunks(piece).map(Some).chain([None]) {
            let Window {
                samples, voiced, ..
            } = &mut segmenter.rest;
            voiced.extend(frames.unwrap_or_default());
            samples.resize(FRAME * voiced.len(), 0.0);
            while let Some(window) = segmenter.take(frames.is_none()) {
                let len = window.samples.len();
                found.push((
                    window.start / FRAME,
                    (window.start + len) / FRAME,
                    window.is_cut_short || len > (limits.window - SHORTEST_PAUSE) * FRAME,
                ));
            }
            assert!(segmenter.rest.voiced.len() < limits.window);
        }
        found
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..Default::default() })]

        #[test]
        fn every_voice_is_in_one_window_however_it_arrives(
            runs in prop::collection::vec((prop_oneof![1..30usize, 1..400usize], prop_oneof![9 => 3..200usize, 1 => 3..2500usize]), 0..20),
            piece in 20..3000usize,
            (live, skips_silence, multilingual) in any::<(bool, bool, bool)>(),
        ) {
            let voiced: Vec<_> = runs.into_iter().flat_map(|(pause, voice)| [vec![false; pause], vec![true; voice]].concat()).collect();
            let limits = if live { Limits::LIVE } else { Limits::RECORDED };
            let limits = if multilingual { limits.multilingual() } else { limits };
            let found = windows(&voiced, piece, limits, skips_silence);
            prop_assert_eq!(&found, &windows(&voiced, voiced.len().max(1), limits, skips_silence));
            prop_assert!(found.windows(2).all(|pair| pair[0].1 <= pair[1].0));
            for &(start, end, is_cut_short) in &found {
                prop_assert!(end - start <= limits.window && (is_cut_short || voiced.get(end) != Some(&true)));
            }
            // A window that is cut short may leave a scrap too short to be a voice.
            let is_covered = |frame| found.iter().any(|&(start, end, cut)| (start..end + 2 * usize::from(cut)).contains(&frame));
            prop_assert!((0..voiced.len()).all(|frame| is_covered(frame) || (skips_silence && !voiced[frame])));
        }
    }
}
