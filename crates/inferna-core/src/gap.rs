//! What could not be read of a recording.

use std::fmt;

/// A stretch of a damaged recording that could not be read, in seconds.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Gap {
    /// Where it starts.
    pub start: f64,
    /// Where it ends. That is its start where the recording's times take no account of it, and
    /// `None` if all the rest is lost.
    pub end: Option<f64>,
    /// What is wrong there.
    pub reason: String,
}

impl Gap {
    #[doc(hidden)]
    pub fn new(start: f64, end: Option<f64>, reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self { start, end, reason }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { start, reason, .. } = self;
        match self.end {
            Some(end) if end == *start => write!(f, "sound was skipped at {start:.2} s: {reason}"),
            Some(end) => write!(f, "{start:.2} s to {end:.2} s was skipped: {reason}"),
            None => write!(f, "what follows {start:.2} s was skipped: {reason}"),
        }
    }
}
