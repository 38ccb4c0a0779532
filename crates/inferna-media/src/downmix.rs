//! Mixes channels into one, without letting those in opposite phase cancel.

/// Seconds over which a correlation is measured, and so the delay.
const BLOCK: f64 = 0.05;
/// How much of the running correlation is kept from block to block: it fades in about a second.
const MEMORY: f64 = 0.95;

/// Gives the mean of the channels, after inverting any that opposes a louder one before it.
pub struct Downmix {
    block: usize,
    pending: Vec<Vec<f32>>,
    polarities: Vec<Polarity>,
    started: bool,
}

#[derive(Clone, Default)]
struct Polarity {
    inverted: bool,
    /// Blocks in a row in which the other polarity would have been better.
    run: u32,
    product: f64,
    energy: f64,
}

impl Polarity {
    /// Takes twice the dot product of a block of two channels, and the sum of their energies.
    /// The ratio is 1 if they are the same, and -1 if they cancel.
    fn observe(&mut self, product: f64, energy: f64) {
        if energy == 0.0 {
            return;
        }
        self.product = self.product * MEMORY + product;
        self.energy = self.energy * MEMORY + energy;
        let against = f64::from(-self.sign()) * product / energy;
        self.run = if against > 0.5 { self.run + 1 } else { 0 };
        // Unrelated voices can oppose each other for a moment, but hardly that well or that long.
        let unrelated = self.inverted && self.product > -0.1 * self.energy;
        if against > 0.9 || self.run >= 4 || unrelated {
            *self = Self {
                inverted: !self.inverted,
                run: 0,
                product,
                energy,
            };
        }
    }

    fn sign(&self) -> f32 {
        if self.inverted { -1.0 } else { 1.0 }
    }
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    let products = a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b));
    products.sum()
}

impl Downmix {
    pub fn new(channels: usize, rate: u32) -> Self {
        Self {
            block: (f64::from(rate) * BLOCK) as usize,
            pending: vec![Vec::new(); channels],
            polarities: vec![Polarity::default(); channels],
            started: false,
        }
    }

    pub fn push(&mut self, channels: &[Vec<f32>]) -> Vec<f32> {
        if let [only] = channels {
            return only.clone();
        }
        for (pending, samples) in self.pending.iter_mut().zip(channels) {
            pending.extend(samples);
        }
        self.take(self.pending[0].len() / self.block * self.block)
    }

    pub fn finish(mut self) -> Vec<f32> {
        self.take(self.pending[0].len())
    }

    fn take(&mut self, len: usize) -> Vec<f32> {
        let mut out = vec![0.0; len];
        for (index, block) in out.chunks_mut(self.block).enumerate() {
            self.mix(index * self.block, block);
        }
        for pending in &mut self.pending {
            pending.drain(..len);
        }
        out
    }

    fn mix(&mut self, at: usize, out: &mut [f32]) {
        let share = 1.0 / self.pending.len() as f32;
        // A change of polarity is a short fade, or it would click.
        let fade = if self.started { self.block / 10 } else { 1 };
        let mut loudest: Option<(&[f32], f64, f32)> = None;
        for (channel, polarity) in self.pending.iter().zip(&mut self.polarities) {
            let samples = &channel[at..at + out.len()];
            let energy = dot(samples, samples);
            let before = polarity.sign();
            if let Some((other, other_energy, sign)) = loudest {
                let product = f64::from(2.0 * sign) * dot(samples, other);
                polarity.observe(product, energy + other_energy);
            }
            let sign = polarity.sign();
            if loudest.is_none_or(|(_, most, _)| energy > most) {
                loudest = Some((samples, energy, sign));
            }
            for (i, (sum, sample)) in out.iter_mut().zip(samples).enumerate() {
                let left = fade.saturating_sub(i + 1) as f32 / fade as f32;
                *sum += sample * share * (sign + (before - sign) * left);
            }
        }
        self.started = true;
    }
}
