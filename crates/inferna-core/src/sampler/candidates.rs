//! The tokens still in the running, and the filters that narrow them.

use std::cmp::Ordering;

use crate::Token;

#[derive(Debug, Clone, Copy)]
struct Candidate {
    token: Token,
    logit: f32,
}

fn likelier(a: &Candidate, b: &Candidate) -> Ordering {
    b.logit.total_cmp(&a.logit).then(a.token.cmp(&b.token))
}

/// At least one token, likeliest first.
#[derive(Debug)]
pub(super) struct Candidates(Vec<Candidate>);

impl Candidates {
    /// The `k` likeliest tokens, or all for 0. Banned tokens and NaN are left out.
    pub fn top(logits: &[f32], k: usize) -> Option<Self> {
        let k = if k == 0 {
            logits.len()
        } else {
            k.min(logits.len())
        };
        let mut kept = Vec::with_capacity(2 * k);
        let mut floor = f32::NEG_INFINITY;
        for (block, logits) in logits.chunks(32).enumerate() {
            // Without a short circuit this test is vectorised, and it rejects nearly every block.
            if !logits.iter().fold(false, |any, &x| any | (x > floor)) {
                continue;
            }
            let tokens = (block * 32) as Token..;
            let above = tokens.zip(logits).filter(|(_, logit)| **logit > floor);
            kept.extend(above.map(|(token, &logit)| Candidate { token, logit }));
            if kept.len() >= 2 * k {
                floor = kept.select_nth_unstable_by(k - 1, likelier).1.logit;
                kept.truncate(k);
            }
        }
        kept.sort_unstable_by(likelier);
        kept.truncate(k);
        kept.first()?.logit.is_finite().then_some(Self(kept))
    }

    pub fn tokens(&self) -> Vec<Token> {
        self.0.iter().map(|c| c.token).collect()
    }

    pub fn probabilities(&self) -> Vec<f64> {
        let max = self.0[0].logit;
        let weights = self.0.iter().map(|c| f64::from((c.logit - max).exp()));
        let mut weights: Vec<_> = weights.collect();
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        weights
    }

    pub fn keep(&mut self, count: usize) {
        self.0.truncate(count.max(1));
    }

    pub fn logits(&self) -> impl Iterator<Item = f32> {
        self.0.iter().map(|c| c.logit)
    }

    pub fn keep_from(&mut self, floor: f32, least: usize) {
        self.keep(self.0.partition_point(|c| c.logit >= floor).max(least));
    }

    pub fn top_p(&mut self, p: f32, least: usize) {
        self.keep(count_to_reach(self.probabilities(), p.into()).max(least));
    }

    pub fn min_p(&mut self, p: f32, least: usize) {
        self.keep_from(self.0[0].logit + p.ln(), least);
    }

    /// Of the tokens that reach `threshold`, keeps only the least likely.
    pub fn exclude_top(&mut self, threshold: f32) {
        let top = self
            .probabilities()
            .partition_point(|&p| p >= threshold.into());
        self.0.drain(..top.saturating_sub(1));
    }

    /// Keeps the tokens whose surprise is nearest to the distribution's entropy.
    pub fn typical(&mut self, p: f32, least: usize) {
        let probabilities = self.probabilities();
        let possible = probabilities.iter().filter(|q| **q > 0.0);
        let entropy: f64 = possible.map(|q| -q * q.ln()).sum();
        let distance: Vec<_> = probabilities
            .iter()
            .map(|q| (q.ln() + entropy).abs())
            .collect();
        let mut order: Vec<_> = (0..self.0.len()).collect();
        order.sort_by(|&a, &b| distance[a].total_cmp(&distance[b]));
        order
            .truncate(count_to_reach(order.iter().map(|&i| probabilities[i]), p.into()).max(least));
        order.sort_unstable();
        self.0 = order.into_iter().map(|i| self.0[i]).collect();
    }

    pub fn temperature(&mut self, temperature: f32) {
        // Subtracting first keeps the best logit finite however small the temperature is.
        let max = self.0[0].logit;
        for candidate in &mut self.0 {
            candidate.logit = (candidate.logit - max) / temperature;
        }
    }

    /// The token at `uniform` in the cumulative distribution, and its probability.
    pub fn draw(&self, uniform: f64) -> (Token, f64) {
        let probabilities = self.probabilities();
        let index = count_to_reach(probabilities.iter().copied(), uniform) - 1;
        (self.0[index].token, probabilities[index])
    }
}

/// How many leading probabilities it takes to total `mass`: at least one, at most all.
fn count_to_reach(probabilities: impl IntoIterator<Item = f64>, mass: f64) -> usize {
    let mut total = 0.0;
    let mut count = 0;
    for probability in probabilities {
        total += probability;
        count += 1;
        if total >= mass {
            break;
        }
    }
    count
}
