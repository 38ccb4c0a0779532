//! Changes the sample rate of one channel, a piece at a time.

use inferna_core::{Error, Result};
use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler as _};

const RATES: std::ops::RangeInclusive<u32> = 1000..=768_000;

/// Refuses a sample rate that cannot be converted.
pub fn check_rate(rate: u32) -> Result<()> {
    if RATES.contains(&rate) {
        return Ok(());
    }
    Err(Error::argument(
        "sample_rate",
        format!("must be from 1000 to 768000, not {rate}"),
    ))
}

/// Its output has the length and the timing of its input.
pub struct Resampler {
    /// Absent if the rates are the same.
    filter: Option<Fft<f32>>,
    pending: Vec<f32>,
    /// Output that is still to be dropped, because the filter delays the audio by that much.
    delay: usize,
    ratio: f64,
    taken: u64,
    given: u64,
}

impl Resampler {
    /// Takes rates in hertz.
    pub fn new(from: u32, to: u32) -> Result<Self> {
        check_rate(from)?;
        let filter =
            (from != to).then(|| Fft::new(from as usize, to as usize, 1024, 1, FixedSync::Both));
        let filter = filter
            .transpose()
            .map_err(|error| Error::argument("sample_rate", error))?;
        Ok(Self {
            delay: filter.as_ref().map_or(0, Fft::output_delay),
            filter,
            pending: Vec::new(),
            ratio: f64::from(to) / f64::from(from),
            taken: 0,
            given: 0,
        })
    }

    /// Returns as much as can be computed so far.
    pub fn push(&mut self, samples: &[f32]) -> Vec<f32> {
        let Some(filter) = &mut self.filter else {
            return samples.into();
        };
        self.pending.extend(samples);
        let size = filter.input_frames_next();
        let mut out = Vec::new();
        for block in self.pending.chunks_exact(size) {
            let block = InterleavedSlice::new(block, 1, size).expect("it has that size");
            out.extend(
                filter
                    .process(&block, None)
                    .expect("it has the size asked for")
                    .take_data(),
            );
        }
        self.pending.drain(..self.pending.len() / size * size);
        self.delay -= out.drain(..self.delay.min(out.len())).len();
        self.taken += samples.len() as u64;
        self.given += out.len() as u64;
        out
    }

    /// Returns the rest.
    pub fn finish(mut self) -> Vec<f32> {
        let owed =
            ((self.taken as f64 * self.ratio).round() as u64).saturating_sub(self.given) as usize;
        let mut out = Vec::new();
        while out.len() < owed {
            out.extend(self.push(&[0.0; 1024]));
        }
        out.truncate(owed);
        out
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;

    fn tone(hertz: f64, rate: u32) -> Vec<f32> {
        (0..rate / 2)
            .map(|i| (TAU * hertz * f64::from(i) / f64::from(rate)).sin() as f32)
            .collect()
    }

    fn to_16k(samples: &[f32], rate: u32) -> Vec<f32> {
        let mut resampler = Resampler::new(rate, 16_000).unwrap();
        let out: Vec<_> = samples
            .chunks(777)
            .flat_map(|piece| resampler.push(piece))
            .collect();
        [out, resampler.finish()].concat()
    }

    #[test]
    fn a_tone_keeps_its_length_and_phase() {
        for rate in [8000, 16_000, 22_050, 44_100, 48_000] {
            let found = to_16k(&tone(200.0, rate), rate);
            let wanted = tone(200.0, 16_000);
            assert_eq!(found.len(), wanted.len());
            assert!(
                (500..7500).all(|i| (found[i] - wanted[i]).abs() < 0.05),
                "{rate}"
            );
        }
    }

    #[test]
    fn any_rate_keeps_the_length() {
        for rate in (1000..50_000).step_by(499).chain([767_999, 768_000]) {
            assert_eq!(to_16k(&vec![0.0; rate as usize], rate).len(), 16_000);
        }
    }

    #[test]
    fn a_tone_too_high_for_the_new_rate_leaves_no_alias() {
        assert!(
            to_16k(&tone(12_000.0, 48_000), 48_000)[500..7500]
                .iter()
                .all(|x| x.abs() < 0.001)
        );
    }
}
