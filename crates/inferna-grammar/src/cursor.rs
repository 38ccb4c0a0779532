//! One reply's place in a compiled grammar.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cpu_time::ThreadTime;
use inferna_core::{Constraint, Error, Grammar, Result, Token};
use llguidance::Matcher;
use llguidance::toktrie::SimpleVob;

use crate::limits::TOO_COMPLEX;

/// llguidance counts Earley items, but in an ambiguous grammar each costs more as the reply grows.
/// So a reply may take this much CPU time at once, and earns some back with each token.
const ALLOWANCE: Duration = Duration::from_secs(1);
const PER_TOKEN: Duration = Duration::from_millis(50);

/// A constraint that has not moved, from which each reply takes a copy.
pub(crate) struct Compiled<C>(Mutex<C>);

impl<C: Constraint + Clone + 'static> Compiled<C> {
    #[expect(clippy::new_ret_no_self)]
    pub fn new(start: C) -> Arc<dyn Grammar> {
        Arc::new(Self(Mutex::new(start)))
    }
}

impl<C> fmt::Debug for Compiled<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled").finish_non_exhaustive()
    }
}

impl<C: Constraint + Clone + 'static> Grammar for Compiled<C> {
    fn start(&self) -> Result<Box<dyn Constraint>> {
        let start = self.0.lock().expect("copying does not panic");
        Ok(Box::new(start.clone()))
    }
}

pub(crate) struct Cursor {
    matcher: Matcher,
    option: &'static str,
    /// The number of the model's own tokens.
    size: Token,
    allowance: Duration,
    pub masks_slowly: bool,
}

/// A deep copy, so that one reply cannot use up the work limits of another.
impl Clone for Cursor {
    fn clone(&self) -> Self {
        Self {
            matcher: self.matcher.deep_clone(),
            ..*self
        }
    }
}

impl Cursor {
    /// Fails unless a reply can start.
    pub fn new(mut matcher: Matcher, option: &'static str, size: Token) -> Result<Self, String> {
        matcher.compute_mask_or_eos().map_err(reason)?;
        Ok(Self {
            matcher,
            option,
            size,
            allowance: ALLOWANCE,
            masks_slowly: false,
        })
    }

    fn step<T, E: fmt::Display>(
        &mut self,
        step: impl FnOnce(&mut Matcher) -> Result<T, E>,
    ) -> Result<T> {
        let began = ThreadTime::now();
        let outcome = step(&mut self.matcher).map_err(reason);
        self.allowance = self.allowance.saturating_sub(began.elapsed());
        match self.allowance.is_zero() {
            true => Err(TOO_COMPLEX.into()),
            false => outcome,
        }
        .map_err(|reason| Error::argument(self.option, reason))
    }

    pub fn allowed(&mut self) -> Result<SimpleVob> {
        self.step(Matcher::compute_mask_or_eos)
    }
}

/// llguidance's words, except for advice about its own settings.
fn reason(error: impl fmt::Display) -> String {
    const OF_LIMITS: [&str; 8] = [
        "Too many items",
        "Current row has",
        "too many expressions",
        "too many states",
        "too big (limit",
        "fuel",
        "DNF",
        "panic: ",
    ];
    let text = error.to_string();
    if OF_LIMITS.iter().any(|words| text.contains(words)) {
        return TOO_COMPLEX.into();
    }
    if text.contains("NoExtension") || text.contains("initial push failed") {
        return "allows nothing to come next".into();
    }
    // It quotes the rule at length, and may give the cause after that.
    let words = text
        .split_whitespace()
        .map(|word| word.chars().take(60).collect());
    let mut words: Vec<String> = words.collect();
    if words.len() > 60 {
        words.splice(30..words.len() - 30, ["…".into()]);
    }
    words.join(" ")
}

pub(crate) fn apply(allowed: &SimpleVob, logits: &mut [f32]) {
    for (logits, &bits) in logits.chunks_mut(32).zip(allowed.as_slice()) {
        match bits {
            0 => logits.fill(f32::NEG_INFINITY),
            u32::MAX => {}
            _ => (0..logits.len())
                .filter(|i| bits >> i & 1 == 0)
                .for_each(|i| logits[i] = f32::NEG_INFINITY),
        }
    }
}

impl Constraint for Cursor {
    fn mask(&mut self, logits: &mut [f32]) -> Result<()> {
        self.allowed().map(|allowed| apply(&allowed, logits))
    }

    fn accept(&mut self, token: Token) -> Result<()> {
        self.allowance = (self.allowance + PER_TOKEN).min(ALLOWANCE);
        self.step(|matcher| matcher.consume_token(token))
    }

    fn is_complete(&mut self) -> bool {
        self.matcher.is_stopped() && self.matcher.stop_reason().is_ok()
    }

    fn forced(&mut self) -> Vec<Token> {
        let tokens = self.matcher.compute_ff_tokens().into_iter();
        tokens.take_while(|&token| token < self.size).collect()
    }

    fn masks_slowly(&self) -> bool {
        self.masks_slowly
    }

    fn allows(&mut self, token: Token) -> Result<bool> {
        Ok(self.step(|matcher| matcher.validate_tokens(&[token]))? == 1)
    }
}
