//! Follows a grammar that refers to tokens.
//!
//! A token may match both as text and by reference, and llguidance would follow only the reference.
//! So the grammar has stand-ins in their place: the first for every token that it does not name,
//! and then one for each that it does. Each reading of the reply has a cursor.

use std::sync::Arc;

use inferna_core::{Constraint, Result, Token};
use llguidance::toktrie::SimpleVob;

use crate::cursor::{Cursor, apply};
use crate::vocabulary::Vocabulary;

/// Past this many, a reply is held to the oldest readings.
const MAX_READINGS: usize = 8;

#[derive(Clone)]
pub(super) struct Referring {
    readings: Vec<Cursor>,
    named: Arc<[Token]>,
    /// The tokens of text that the grammar does not name.
    others: Arc<SimpleVob>,
    /// The first stand-in.
    first: Token,
}

impl Referring {
    pub fn new(start: Cursor, named: Vec<Token>, vocabulary: Arc<Vocabulary>) -> Self {
        let mut others = SimpleVob::alloc(vocabulary.silent.len());
        for (token, silent) in vocabulary.silent.iter().enumerate() {
            others.set(token, !silent);
        }
        named.iter().for_each(|&token| others.disallow_token(token));
        Self {
            readings: vec![start],
            named: named.into(),
            others: others.into(),
            first: vocabulary.size(),
        }
    }
}

impl Constraint for Referring {
    fn mask(&mut self, logits: &mut [f32]) -> Result<()> {
        let mut allowed = self.readings[0].allowed()?;
        for reading in &mut self.readings[1..] {
            allowed.or(&reading.allowed()?);
        }
        if allowed.is_allowed(self.first) {
            allowed.or(&self.others);
        }
        for (stand_in, &token) in (self.first + 1..).zip(self.named.iter()) {
            if allowed.is_allowed(stand_in) {
                allowed.allow_token(token);
            }
        }
        apply(&allowed, logits);
        Ok(())
    }

    fn accept(&mut self, token: Token) -> Result<()> {
        let stand_in = match self.named.iter().position(|&named| named == token) {
            Some(index) => Some(self.first + 1 + index as Token),
            None => self.others.is_allowed(token).then_some(self.first),
        };
        let mut readings = Vec::new();
        for mut reading in std::mem::take(&mut self.readings) {
            let mut ways = Vec::new();
            for way in [Some(token), stand_in].into_iter().flatten() {
                if readings.len() + ways.len() < MAX_READINGS
                    && !reading.is_complete()
                    && reading.allows(way)?
                {
                    ways.push(way);
                }
            }
            let copy = (ways.len() > 1).then(|| reading.clone());
            for (way, mut reading) in ways.into_iter().zip([reading].into_iter().chain(copy)) {
                reading.accept(way)?;
                readings.push(reading);
            }
        }
        self.readings = readings;
        Ok(())
    }

    fn is_complete(&mut self) -> bool {
        self.readings.iter_mut().all(Cursor::is_complete)
    }
}
