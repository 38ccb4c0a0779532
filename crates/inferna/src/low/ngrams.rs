//! Counts of what follows short runs of tokens.

use std::collections::{BTreeMap, HashMap};

use inferna_core::{Error, Result, Token};

const LONGEST: usize = 16;

/// Drafts from texts that it has been shown, which need not be the prompt.
#[derive(Debug, Clone, Default)]
pub struct NgramCache(HashMap<Box<[Token]>, BTreeMap<Token, usize>>);

impl NgramCache {
    /// An empty cache.
    pub fn new() -> Self {
        Self::default()
    }

    /// Counts what follows each run of `ngram_min` to `ngram_max` tokens, at most 16.
    pub fn update(&mut self, tokens: &[Token], ngram_min: usize, ngram_max: usize) -> Result<()> {
        if !(1..=LONGEST).contains(&ngram_max) {
            return Err(Error::argument(
                "ngram_max",
                format!("must be from 1 to {LONGEST}"),
            ));
        }
        if !(1..=ngram_max).contains(&ngram_min) {
            return Err(Error::argument("ngram_min", "must be from 1 to ngram_max"));
        }
        for window in (ngram_min..=ngram_max).flat_map(|len| tokens.windows(len + 1)) {
            let (next, run) = window.split_last().expect("a window is not empty");
            *self
                .0
                .entry(run.into())
                .or_default()
                .entry(*next)
                .or_default() += 1;
        }
        Ok(())
    }

    /// Up to `n_draft` tokens, at most 1,024, to follow `tokens`. Each is what most often followed
    /// the longest run that is known.
    pub fn draft(&self, tokens: &[Token], n_draft: usize) -> Result<Vec<Token>> {
        if n_draft > 1024 {
            return Err(Error::argument("n_draft", "must be at most 1024"));
        }
        let mut recent = tokens[tokens.len().saturating_sub(LONGEST)..].to_vec();
        let next = || {
            let counts = (recent.len().saturating_sub(LONGEST)..recent.len())
                .find_map(|from| self.0.get(&recent[from..]))?;
            let (&token, _) = counts.iter().max_by_key(|(_, count)| **count)?;
            recent.push(token);
            Some(token)
        };
        Ok(std::iter::from_fn(next).take(n_draft).collect())
    }

    /// The runs that it knows.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether it knows none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Forgets them all.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}
