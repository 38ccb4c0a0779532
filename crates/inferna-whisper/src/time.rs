//! Samples and seconds.

/// Whisper's sample rate, in hertz.
pub const SAMPLE_RATE: u32 = 16_000;

pub(crate) fn seconds(samples: usize) -> f64 {
    samples as f64 / f64::from(SAMPLE_RATE)
}
