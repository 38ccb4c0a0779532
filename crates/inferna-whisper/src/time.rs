//! Samples and seconds.

/// Whisper's sample rate, in hertz.
pub const SAMPLE_RATE: u32 = 16_000;
pub(crate) const SECOND: usize = SAMPLE_RATE as usize;
/// The samples in one position of the encoder, and in one step of the timestamps: 20 ms.
pub(crate) const POSITION: usize = 320;

pub(crate) fn seconds(samples: usize) -> f64 {
    samples as f64 / f64::from(SAMPLE_RATE)
}
