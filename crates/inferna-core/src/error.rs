//! The one error type of every inferna crate.

use std::fmt::Display;
use std::path::Path;

/// A result whose error is inferna's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, named for what the caller can do about it.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument or option is unknown, or has a value that cannot be honoured.
    #[error("{name}: {reason}")]
    InvalidArgument {
        /// The argument's name.
        name: String,
        /// Why it was refused.
        reason: String,
    },
    /// An argument is past a stated limit of size.
    #[error("{name}: {reason}")]
    TooLarge {
        /// The argument's name.
        name: String,
        /// Its size and the limit.
        reason: String,
    },
    /// The prompt leaves no room for a reply.
    #[error(
        "the prompt has {prompt} tokens but the context holds {limit}, reply included; \
         shorten it, raise n_ctx or turn on truncate"
    )]
    ContextOverflow {
        /// Tokens in the prompt.
        prompt: usize,
        /// Tokens that the context holds.
        limit: usize,
    },
    /// No file, folder, repository or short name matches.
    #[error("{0}")]
    ModelNotFound(String),
    /// The model is damaged, or of a kind that cannot do what was asked.
    #[error("{0}")]
    InvalidModel(String),
    /// The hub could not be reached, or refused.
    #[error("{0}")]
    Download(String),
    /// The chat template is missing or broken, or refuses the conversation.
    #[error("{0}")]
    Template(String),
    /// A reply cannot be read as the type that was asked for.
    #[error("cannot parse the reply: {0}")]
    Unparsable(String),
    /// This machine cannot run this build.
    #[error("{0}")]
    UnsupportedCpu(String),
    /// There is too little free memory.
    #[error("{0}")]
    OutOfMemory(String),
    /// Too many requests are waiting.
    #[error("{limit} requests are already waiting; try again later or raise max_queue")]
    QueueFull {
        /// The most requests that may wait.
        limit: usize,
    },
    /// The model was closed.
    #[error("the model is closed; load it again to use it")]
    Closed,
    /// The caller cancelled the work.
    #[error("the work was cancelled")]
    Cancelled,
    /// A model was used in a forked child, which has none of its parent's threads.
    #[error(
        "this process was forked after a model was loaded, and a fork has no engine threads; \
         start child processes with the 'spawn' method"
    )]
    Forked,
    /// One prompt of a batch was refused, so none was run.
    #[error("prompts[{index}]: {cause}")]
    InBatch {
        /// The prompt's place in the batch.
        index: usize,
        /// Why it was refused.
        cause: Box<Error>,
    },
    /// A file could not be read or written.
    #[error("{0}")]
    Io(String),
    /// The engine failed for a reason that the caller did not cause.
    #[error("the engine failed: {0}")]
    Engine(String),
}

impl Error {
    #[doc(hidden)]
    pub fn argument(name: impl Into<String>, reason: impl Display) -> Self {
        Self::InvalidArgument {
            name: name.into(),
            reason: reason.to_string(),
        }
    }

    #[doc(hidden)]
    pub fn too_large(name: impl Into<String>, reason: impl Display) -> Self {
        Self::TooLarge {
            name: name.into(),
            reason: reason.to_string(),
        }
    }

    /// For `map_err`: names the file that an I/O error is about.
    #[doc(hidden)]
    pub fn at(path: &Path) -> impl Fn(std::io::Error) -> Self + '_ {
        move |error| Self::Io(format!("{}: {error}", path.display()))
    }
}

/// Up to three of `known` that resemble `typed`, best first.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let typed = typed.to_lowercase();
    let mut scored: Vec<_> = known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&typed, name), name))
        .filter(|(score, _)| *score > 0.8)
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().take(3).map(|(_, name)| name).collect()
}
