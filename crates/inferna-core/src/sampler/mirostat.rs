//! Mirostat (Basu et al., 2021), which steers the surprise of each token towards a target.

use super::candidates::Candidates;
use crate::GenerationOptions;

pub(super) struct Mirostat {
    version: usize,
    tau: f64,
    eta: f64,
    /// The most surprise that is allowed now, in bits.
    mu: f64,
}

impl Mirostat {
    pub fn new(options: &GenerationOptions) -> Option<Self> {
        let options = options.effective();
        let tau = f64::from(options.mirostat_tau);
        (options.mirostat > 0).then(|| Self {
            version: options.mirostat,
            tau,
            eta: options.mirostat_eta.into(),
            mu: 2.0 * tau,
        })
    }

    pub fn narrow(&self, candidates: &mut Candidates, vocabulary: usize) {
        let probabilities = candidates.probabilities();
        candidates.keep(match self.version {
            1 => self.zipf_count(&probabilities, vocabulary),
            _ => probabilities.partition_point(|p| -p.log2() <= self.mu),
        });
    }

    /// Takes the probability that the accepted token was drawn with.
    pub fn learn(&mut self, probability: f64) {
        self.mu -= self.eta * (-probability.log2() - self.tau);
    }

    /// Version 1 fits Zipf's law to the first hundred tokens and derives a top-k from it.
    fn zipf_count(&self, probabilities: &[f64], vocabulary: usize) -> usize {
        let (mut products, mut squares) = (0.0, 0.0);
        let pairs = probabilities.windows(2).take_while(|pair| pair[1] > 0.0);
        for (rank, pair) in (1..100).zip(pairs) {
            let step = (f64::from(rank + 1) / f64::from(rank)).ln();
            products += step * (pair[0] / pair[1]).ln();
            squares += step * step;
        }
        let exponent = products / squares;
        let excess = exponent - 1.0;
        let scale = excess * self.mu.exp2() / (1.0 - (vocabulary as f64).powf(-excess));
        scale.powf(exponent.recip()) as usize
    }
}
