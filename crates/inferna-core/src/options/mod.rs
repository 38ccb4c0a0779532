//! Every option of every model, each declared once.
//!
//! A declaration gives an option's type, default, range, aliases, flags and help. Validation, the
//! command lines and the OpenAPI schema read it at run time, and `make generate` writes the Python
//! types and `docs/options.md` from it.

#[macro_use]
mod macros;

mod embedding;
mod generation;
mod hints;
mod images;
mod load;
mod samplers;
mod set;
mod spec;
mod speech;
#[cfg(test)]
mod tests;
mod value;

pub use embedding::{EmbedOptions, EncoderOptions, Pooling, TextKind};
pub use generation::GenerationOptions;
pub use hints::meant_option;
pub use images::{DrawOptions, ImageLoadOptions, WEIGHT_TYPES};
pub use load::{CacheType, LoadOptions, RopeScaling, SplitMode};
pub use samplers::{Names, SAMPLE_METHODS, SCHEDULERS};
pub use set::{Options, find_option, normalize_options, unknown_option};
pub use spec::OptionSpec;
pub use speech::{SpeechLoadOptions, SubtitleOptions, TranscribeOptions};
pub use value::{OptionValue, ValueType, parse};
