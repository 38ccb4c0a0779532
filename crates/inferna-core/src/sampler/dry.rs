//! DRY, "don't repeat yourself": discourages the token that would make a repeat longer.

use std::collections::HashMap;

use crate::{GenerationOptions, Token, Tokenizer, is_media};

/// How far past the allowed length a repeat is followed. The penalty is overwhelming long before.
const REACH: usize = 64;

pub(super) struct Dry {
    multiplier: f32,
    base: f32,
    allowed: usize,
    window: usize,
    breakers: Vec<String>,
    /// Whether each token seen so far holds a breaker.
    known: HashMap<Token, bool>,
}

impl Dry {
    pub fn new(options: &GenerationOptions) -> Option<Self> {
        let effective = options.effective();
        (effective.dry_multiplier > 0.0).then(|| Self {
            multiplier: effective.dry_multiplier,
            base: effective.dry_base,
            allowed: effective.dry_allowed_length,
            window: options.dry_penalty_last_n.unwrap_or(usize::MAX),
            breakers: effective.dry_sequence_breakers,
            known: HashMap::new(),
        })
    }

    fn breaks(&mut self, token: Token, tokenizer: &dyn Tokenizer) -> bool {
        is_media(token)
            || *self.known.entry(token).or_insert_with(|| {
                let piece = tokenizer.piece(token);
                let text = String::from_utf8_lossy(&piece);
                tokenizer.is_control(token) || self.breakers.iter().any(|b| text.contains(b))
            })
    }

    pub fn penalise(&mut self, logits: &mut [f32], context: &[Token], tokenizer: &dyn Tokenizer) {
        let context = &context[context.len().saturating_sub(self.window)..];
        let recent = context.iter().rev().take(self.allowed + REACH);
        let suffix: Vec<_> = recent
            .take_while(|&&token| !self.breaks(token, tokenizer))
            .collect();
        let mut longest = HashMap::new();
        for next in 1..context.len() {
            let pairs = context[..next].iter().rev().zip(&suffix);
            let len = pairs.take_while(|(a, b)| a == *b).count();
            if len >= self.allowed && !self.breaks(context[next], tokenizer) {
                let known = longest.entry(context[next]).or_insert(len);
                *known = len.max(*known);
            }
        }
        for (token, len) in longest {
            // Finite, so that a grammar that leaves only this token can still take it.
            let penalty = self.multiplier * self.base.powi((len - self.allowed) as i32);
            logits[token as usize] -= penalty.min(1e9);
        }
    }
}
