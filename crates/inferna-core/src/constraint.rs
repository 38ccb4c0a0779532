//! Rules that a reply's text must follow.

use std::fmt::Debug;

use crate::{Result, Token};

/// A compiled rule, which any number of replies can follow.
pub trait Grammar: Debug + Send + Sync {
    /// Begins a reply.
    fn start(&self) -> Result<Box<dyn Constraint>>;
}

/// What a finished answer must pass, since its grammar cannot enforce everything.
pub trait Check: Debug + Send + Sync {
    /// What is wrong with an answer, if anything.
    fn fault_in(&self, answer: &str) -> Option<String>;
}

/// One reply's place in a grammar.
pub trait Constraint: Send {
    /// Sets the logit of each token that may not come next to negative infinity.
    fn mask(&mut self, logits: &mut [f32]) -> Result<()>;

    /// Moves past a token that is allowed.
    fn accept(&mut self, token: Token) -> Result<()>;

    /// Whether nothing more may follow.
    fn is_complete(&mut self) -> bool;

    /// Tokens that must come next, and so need no sampling. They are yet to be accepted.
    fn forced(&mut self) -> Vec<Token> {
        Vec::new()
    }

    /// True if `mask` is so slow that a token should be sampled first, and checked with `allows`.
    fn masks_slowly(&self) -> bool {
        false
    }

    /// Whether this token is known to be allowed next.
    fn allows(&mut self, _token: Token) -> Result<bool> {
        Ok(false)
    }
}
