//! The kinds of errors, by number and by name.

use inferna::Error;

/// A kind of error. Each has the meaning of the exception that Python raises for it.
#[derive(Debug, Clone, Copy)]
pub struct Code {
    /// It never changes.
    pub number: i32,
    /// In snake case.
    pub name: &'static str,
    pub(crate) doc: &'static str,
}

macro_rules! codes {
    ($(#[doc = $doc:literal] $name:ident = $number:literal for $error:pat,)*) => {
        impl Code {
            pub(crate) const ALL: &[Self] =
                &[$(Self { number: $number, name: stringify!($name), doc: $doc }),*];

            /// The kind of this error.
            pub fn of(error: &Error) -> Self {
                match error {
                    Error::InBatch { cause, .. } => Self::of(cause),
                    $($error => Self { number: $number, name: stringify!($name), doc: $doc },)*
                }
            }
        }
    };
}

codes! {
    /// An argument is unknown, or has a value that cannot be honoured. The message names it.
    invalid_argument = 2 for Error::InvalidArgument { .. } | Error::TooLarge { .. },
    /// The prompt leaves no room for a reply.
    context_overflow = 3 for Error::ContextOverflow { .. },
    /// No file, folder, repository or short name matches.
    model_not_found = 4 for Error::ModelNotFound(_),
    /// The model is damaged, or of a kind that cannot do what was asked.
    invalid_model = 5 for Error::InvalidModel(_),
    /// The hub could not be reached, or refused.
    download = 6 for Error::Download(_),
    /// A file could not be read or written.
    file = 7 for Error::Io(_),
    /// The chat template is missing or broken, or refuses the conversation.
    template = 8 for Error::Template(_),
    /// A reply does not fit its schema.
    parse = 9 for Error::Unparsable(_),
    /// This CPU lacks instructions that this build needs.
    unsupported_cpu = 10 for Error::UnsupportedCpu(_),
    /// There is too little free memory.
    out_of_memory = 11 for Error::OutOfMemory(_),
    /// The object, or the model that it runs on, was closed.
    closed = 12 for Error::Closed,
    /// The caller cancelled the work.
    cancelled = 13 for Error::Cancelled,
    /// The process was forked after a model was loaded.
    fork = 14 for Error::Forked,
    /// The engine failed for a reason that the caller did not cause.
    engine = 1 for _,
}

/// What to tell the caller. The crate's own words for `Closed` are only about models.
pub fn message(error: &Error) -> String {
    match error {
        Error::Closed => "this object, or the model that it runs on, is closed".into(),
        other => other.to_string(),
    }
}
