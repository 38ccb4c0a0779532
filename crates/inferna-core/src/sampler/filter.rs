//! The steps that narrow or reshape a distribution, in any order.

use super::candidates::Candidates;
use crate::GenerationOptions;

/// One step. The counts are the fewest tokens that it may leave.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[allow(missing_docs)]
pub enum Filter {
    TopNSigma(f32),
    TopK(usize),
    Typical(f32, usize),
    TopP(f32, usize),
    MinP(f32, usize),
    Xtc { probability: f32, threshold: f32 },
    Temperature(f32),
}

impl Filter {
    /// The steps that `options` ask for, in llama.cpp's order.
    pub(super) fn chain(options: &GenerationOptions) -> Vec<Self> {
        let mirostat = GenerationOptions::new().top_k(0).top_p(1.0).min_p(0.0);
        let options = match options.effective().mirostat {
            0 => options.effective(),
            _ => options.or(&mirostat).effective(),
        };
        vec![
            Self::TopNSigma(options.top_n_sigma),
            Self::TopK(options.top_k),
            Self::Typical(options.typical_p, 1),
            Self::TopP(options.top_p, 1),
            Self::MinP(options.min_p, 1),
            Self::Xtc {
                probability: options.xtc_probability,
                threshold: options.xtc_threshold,
            },
            Self::Temperature(options.temperature),
        ]
    }

    pub(super) fn is_off(self) -> bool {
        matches!(
            self,
            Self::TopNSigma(0.0)
                | Self::TopK(0)
                | Self::Typical(1.0, _)
                | Self::TopP(1.0, _)
                | Self::MinP(0.0, _)
                | Self::Xtc {
                    probability: 0.0,
                    ..
                }
        )
    }

    fn keeps_the_best(self) -> bool {
        !matches!(self, Self::Typical(..) | Self::Xtc { .. })
    }
}

/// Whether `filters` leave only the likeliest token.
pub(super) fn are_greedy(filters: &[Filter]) -> bool {
    let mut certain = filters.iter().take_while(|filter| filter.keeps_the_best());
    certain.any(|filter| matches!(filter, Filter::Temperature(0.0) | Filter::TopK(1)))
}

/// What `filters` leave of `logits`. `uniform` gives random numbers below 1.
pub(super) fn apply(
    filters: &[Filter],
    logits: &[f32],
    uniform: &mut dyn FnMut() -> f64,
) -> Option<Candidates> {
    // Sorting a whole vocabulary costs more than the rest, so the first steps work on the logits.
    if are_greedy(filters) {
        return Candidates::top(logits, 1);
    }
    let (floor, filters) = match filters {
        [Filter::TopNSigma(n), rest @ ..] => (sigma_floor(logits.iter().copied(), *n), rest),
        _ => (f32::NEG_INFINITY, filters),
    };
    let mut candidates = match filters {
        [Filter::TopK(k), ..] => Candidates::top(logits, *k)?,
        _ => Candidates::top(logits, 0)?,
    };
    candidates.keep_from(floor, 1);
    for &filter in filters {
        match filter {
            Filter::TopNSigma(n) => candidates.keep_from(sigma_floor(candidates.logits(), n), 1),
            Filter::TopK(k) => candidates.keep(k),
            Filter::Typical(p, least) => candidates.typical(p, least),
            Filter::TopP(p, least) => candidates.top_p(p, least),
            Filter::MinP(p, least) => candidates.min_p(p, least),
            Filter::Xtc {
                probability,
                threshold,
            } => {
                if uniform() < probability.into() {
                    candidates.exclude_top(threshold);
                }
            }
            Filter::Temperature(0.0) => candidates.keep(1),
            Filter::Temperature(temperature) => candidates.temperature(temperature),
        }
    }
    Some(candidates)
}

/// The logit that is `n` standard deviations below the best. Banned tokens do not count.
fn sigma_floor(logits: impl Iterator<Item = f32>, n: f32) -> f32 {
    let mut count = 0.0;
    let mut sum = 0.0;
    let mut squares = 0.0;
    let mut best = f32::NEG_INFINITY;
    for logit in logits.filter(|logit| logit.is_finite()) {
        count += 1.0;
        sum += f64::from(logit);
        squares += f64::from(logit).powi(2);
        best = best.max(logit);
    }
    let variance = squares / count - (sum / count).powi(2);
    best - n * variance.max(0.0).sqrt() as f32
}
