//! Brings pieces of sound to one sample rate, mixed or channel by channel.

use inferna_core::{Error, Result};

use crate::downmix::Downmix;
use crate::resample::{Resampler, check_rate};

const MAX_CHANNELS: usize = 8;

/// Mixes and resamples. The rate and the number of channels may change from piece to piece.
pub struct Converter {
    rate: u32,
    mixing: bool,
    /// How many channels it gives, or 0 until the first piece tells.
    outputs: usize,
    stage: Option<Stage>,
}

/// Converts pieces for as long as they keep one rate and number of channels.
struct Stage {
    shape: (u32, usize),
    downmix: Option<Downmix>,
    resamplers: Vec<Resampler>,
}

impl Stage {
    fn push(&mut self, channels: &[Vec<f32>], out: &mut [Vec<f32>]) {
        let mixed = self.downmix.as_mut().map(|mix| [mix.push(channels)]);
        let channels = mixed.as_ref().map_or(channels, |mixed| mixed);
        for (i, (resampler, out)) in self.resamplers.iter_mut().zip(out).enumerate() {
            out.extend(match channels.get(i) {
                Some(samples) => resampler.push(samples),
                None => resampler.push(&vec![0.0; channels[0].len()]),
            });
        }
    }

    fn finish(self, out: &mut [Vec<f32>]) {
        let rest = self.downmix.map_or_else(Vec::new, Downmix::finish);
        for (mut resampler, out) in self.resamplers.into_iter().zip(out) {
            out.extend(resampler.push(&rest));
            out.extend(resampler.finish());
        }
    }
}

impl Converter {
    /// Gives one channel at `rate` hertz: the mean, except that opposite phases do not cancel.
    pub fn mixing(rate: u32) -> Result<Self> {
        Self::new(rate, true)
    }

    /// Gives as many channels as the first piece has. One that a later piece lacks is silent.
    pub fn by_channel(rate: u32) -> Result<Self> {
        Self::new(rate, false)
    }

    fn new(rate: u32, mixing: bool) -> Result<Self> {
        check_rate(rate)?;
        Ok(Self {
            rate,
            mixing,
            outputs: usize::from(mixing),
            stage: None,
        })
    }

    /// Takes channels of one length at `rate` hertz, and returns what can be computed so far.
    pub fn push(&mut self, channels: &[Vec<f32>], rate: u32) -> Result<Vec<Vec<f32>>> {
        let count = channels.len();
        if count == 0 || channels.iter().any(|c| c.len() != channels[0].len()) {
            let reason = "must have one or more channels, all of the same length";
            return Err(Error::argument("audio", reason));
        }
        let same = matches!(&self.stage, Some(stage) if stage.shape == (rate, count));
        let next = (!same).then(|| self.stage_for(rate, count)).transpose()?;
        let mut out = vec![Vec::new(); self.outputs];
        if let Some(before) = next.and_then(|next| self.stage.replace(next)) {
            before.finish(&mut out);
        }
        if let Some(stage) = &mut self.stage {
            stage.push(channels, &mut out);
        }
        Ok(out)
    }

    fn stage_for(&mut self, rate: u32, count: usize) -> Result<Stage> {
        let outputs = match self.outputs {
            0 if count > MAX_CHANNELS => {
                let reason = format!("has {count} channels, and at most 8 can be kept apart");
                return Err(Error::argument("audio", reason));
            }
            0 => count,
            outputs if count > outputs && !self.mixing => {
                let reason = format!(
                    "goes from {outputs} to {count} channels, so they cannot be kept apart"
                );
                return Err(Error::argument("audio", reason));
            }
            outputs => outputs,
        };
        let resamplers = (0..outputs).map(|_| Resampler::new(rate, self.rate));
        let resamplers = resamplers.collect::<Result<_>>()?;
        self.outputs = outputs;
        Ok(Stage {
            shape: (rate, count),
            downmix: self.mixing.then(|| Downmix::new(count, rate)),
            resamplers,
        })
    }

    /// Returns the rest.
    pub fn finish(self) -> Vec<Vec<f32>> {
        let mut out = vec![Vec::new(); self.outputs];
        if let Some(stage) = self.stage {
            stage.finish(&mut out);
        }
        out
    }
}
