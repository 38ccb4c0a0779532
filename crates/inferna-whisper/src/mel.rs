//! Whisper's log-mel spectrogram.

use std::f32::consts::TAU;
use std::sync::Arc;

use realfft::{RealFftPlanner, RealToComplex};

const FFT: usize = 400;
const HOP: usize = 160;
pub(crate) const FREQUENCIES: usize = FFT / 2 + 1;
const FLOOR: f32 = 1e-10;

pub(crate) struct Mel {
    fft: Arc<dyn RealToComplex<f32>>,
    hann: Vec<f32>,
    /// Each band's first frequency, and its weights from there to its last.
    bands: Vec<(usize, Vec<f32>)>,
}

impl Mel {
    /// `filters` has a row of frequencies for each band.
    pub fn new(filters: &[f32]) -> Self {
        let band = |row: &[f32]| {
            let first = row.iter().position(|&weight| weight != 0.0).unwrap_or(0);
            let last = row.iter().rposition(|&weight| weight != 0.0).unwrap_or(0);
            (first, row[first..=last].into())
        };
        Self {
            fft: RealFftPlanner::new().plan_fft_forward(FFT),
            hann: (0..FFT)
                .map(|at| 0.5 - 0.5 * (TAU * at as f32 / FFT as f32).cos())
                .collect(),
            bands: filters.chunks(FREQUENCIES).map(band).collect(),
        }
    }

    /// A row of bands for each of `frames`, with silence after the samples, and then a row of zeros.
    pub fn of(&self, samples: &[f32], frames: usize) -> Vec<f32> {
        let mut rows = vec![FLOOR.log10(); frames * self.bands.len()];
        let (mut piece, mut spectrum) = (self.fft.make_input_vec(), self.fft.make_output_vec());
        let mut scratch = self.fft.make_scratch_vec();
        let heard = (samples.len() + FFT / 2).div_ceil(HOP);
        for (frame, row) in rows.chunks_mut(self.bands.len()).enumerate().take(heard) {
            for (at, (value, hann)) in piece.iter_mut().zip(&self.hann).enumerate() {
                // Before its start the sound is mirrored.
                *value = hann
                    * samples
                        .get((frame * HOP + at).abs_diff(FFT / 2))
                        .unwrap_or(&0.0);
            }
            self.fft
                .process_with_scratch(&mut piece, &mut spectrum, &mut scratch)
                .expect("the plan made the buffers");
            for (value, (first, weights)) in row.iter_mut().zip(&self.bands) {
                let powers = weights
                    .iter()
                    .zip(&spectrum[*first..])
                    .map(|(weight, bin)| weight * bin.norm_sqr());
                *value = powers.sum::<f32>().max(FLOOR).log10();
            }
        }
        let least = rows.iter().copied().fold(f32::MIN, f32::max) - 8.0;
        rows.iter_mut()
            .for_each(|value| *value = (value.max(least) + 4.0) / 4.0);
        rows.resize(rows.len() + self.bands.len(), 0.0);
        rows
    }
}
