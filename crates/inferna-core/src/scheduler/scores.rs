//! Scoring: the log-probability of each of a prompt's tokens.
//!
//! A cached prefix has no logits, so it saves work only as far as its scores are known too. Those
//! of recent prompts are kept, and a prompt takes them over for the tokens that it has in common.

use std::collections::VecDeque;

use super::cells::CacheKey;
use super::{MAX_DRAFT, Scheduler, Sequence, common_prefix};
use crate::{Backend, TokenLogprob};

/// How many prompts' scores are kept, and how many entries in all, with the alternatives.
const KEPT_PROMPTS: usize = 16;
const KEPT_ENTRIES: usize = 1 << 18;

/// An entry for each token of a prompt's start. That of the first has no log-probability.
pub(super) struct Scores {
    pub known: Vec<TokenLogprob>,
    /// How many alternatives each has.
    pub top: usize,
}

#[derive(Default)]
pub(super) struct RecentScores(VecDeque<(CacheKey, Scores)>);

impl RecentScores {
    fn push(&mut self, key: CacheKey, scores: Scores) {
        self.0.push_front((key, scores));
        let mut entries = 0;
        let fitting = self.0.iter().take(KEPT_PROMPTS).take_while(|(_, scores)| {
            entries += scores.known.len() * (1 + scores.top);
            entries <= KEPT_ENTRIES
        });
        self.0.truncate(fitting.count());
    }
}

impl<B: Backend> Scheduler<B> {
    /// Gives a waiting request the scores that others have found for its start.
    pub(super) fn share_scores(&mut self, index: usize) {
        let sequence = &mut self.waiting[index];
        let (key, prompt) = (sequence.key(), sequence.prompt_len());
        let Some(own) = &mut sequence.scores else {
            return;
        };
        let running = self.running.iter().map(|running| &running.sequence);
        let running = running.filter_map(|other| Some((other.key(), other.scores.as_ref()?)));
        let recent = self
            .recent_scores
            .0
            .iter()
            .map(|(key, scores)| (*key, scores));
        for (_, other) in running
            .chain(recent)
            .filter(|it| (it.0, it.1.top) == (key, own.top))
        {
            let tokens = Vec::from_iter(other.known.iter().map(|entry| entry.chosen.id));
            let shared = common_prefix(&tokens, &sequence.tokens[..prompt]);
            own.known
                .extend_from_slice(other.known.get(own.known.len()..shared).unwrap_or_default());
        }
    }

    /// How far a request may be computed in this step. A step has logits for only a few tokens.
    pub(super) fn scoring_limit(&self, sequence: &Sequence) -> Option<usize> {
        let first = sequence.first_needed_logits()?;
        let scoring = self
            .running
            .iter()
            .filter(|r| r.sequence.first_needed_logits().is_some());
        Some(first + 1 + MAX_DRAFT / scoring.count())
    }

    /// Scores the tokens that follow a batch entry's last `outputs`.
    pub(super) fn record_scores(&mut self, entry: usize, index: usize, outputs: usize) {
        let sequence = &mut self.running[index].sequence;
        for output in 0..outputs {
            if sequence.first_needed_logits().is_none() {
                break;
            }
            sequence.score_next(self.cache.logits(entry, output));
            if let (None, Some(Scores { known, top })) =
                (sequence.first_needed_logits(), &sequence.scores)
                && self.limits.prefix_caching
            {
                self.recent_scores.push(
                    sequence.key(),
                    Scores {
                        known: known.clone(),
                        top: *top,
                    },
                );
            }
        }
    }
}
