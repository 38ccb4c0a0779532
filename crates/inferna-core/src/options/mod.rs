//! Options, validated here once so that Rust, Python and the command line agree.

use serde_json::Value;

use crate::{Error, Result, nearest};

/// Declares a set of options in which every field may be left unset, with a builder method for each.
macro_rules! options {
    (
        $(#[$meta:meta])*
        $name:ident { $($(#[doc = $doc:literal])* $field:ident: $type:ty,)* }
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[doc = $doc])* pub $field: Option<$type>,)*
        }

        impl $name {
            /// Leaves every option at its default.
            pub fn new() -> Self {
                Self::default()
            }

            $(
                $(#[doc = $doc])*
                #[must_use]
                pub fn $field(mut self, value: $type) -> Self {
                    self.$field = Some(value);
                    self
                }
            )*

            /// Fills the options that are unset from `defaults`.
            #[must_use]
            pub fn or(&self, defaults: &Self) -> Self {
                Self { $($field: self.$field.as_ref().or(defaults.$field.as_ref()).cloned(),)* }
            }
        }

        impl $crate::Options for $name {
            const NAMES: &[&str] = &[$(stringify!($field)),*];
            const DOCS: &[&str] = &[$(concat!($($doc),*)),*];

            fn assign(&mut self, name: &str, value: serde_json::Value) -> $crate::Result<()> {
                match name {
                    $(stringify!($field) => self.$field = super::parse(name, value)?,)*
                    _ => return Err(Self::unknown(name, &[])),
                }
                Ok(())
            }

            fn validate(&self) -> $crate::Result<()> {
                self.check()
            }
        }
    };
}

mod embedding;
mod generation;
mod images;
mod load;
mod speech;

pub use embedding::{EmbedOptions, EncoderOptions, Pooling, TextKind};
pub use generation::GenerationOptions;
pub use images::{DrawOptions, ImageLoadOptions, SAMPLE_METHODS, SCHEDULERS, WEIGHT_TYPES};
pub use load::{CacheType, LoadOptions, SplitMode};
pub use speech::{SpeechLoadOptions, TranscribeOptions};

/// A set of options that can be filled by name, for callers that get them as data.
pub trait Options {
    /// Every option's name.
    const NAMES: &[&str];
    /// What each of them means.
    const DOCS: &[&str];

    /// Sets one option. `null` unsets it.
    fn assign(&mut self, name: &str, value: Value) -> Result<()>;

    /// Refuses the first option that is out of range.
    fn validate(&self) -> Result<()>;

    /// The error for a name that is neither ours nor one of `others`.
    fn unknown(name: &str, others: &[&str]) -> Error {
        match nearest(name, Self::NAMES.iter().chain(others).copied()).first() {
            Some(near) => Error::argument(name, format!("no such option; did you mean {near}?")),
            None => Error::argument(name, "no such option"),
        }
    }
}

/// Reads an argument that came as data. A refusal names it.
pub fn parse<T: serde::de::DeserializeOwned>(name: &str, value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(|error| {
        let reason = error
            .to_string()
            .replace("usize", "a whole number, not negative")
            .replace("u64", "a whole number, not negative")
            .replace("u32", "a whole number, not negative")
            .replace("i32", "a whole number")
            .replace("i64", "a whole number")
            .replace("f32", "a number");
        Error::argument(name, reason)
    })
}

fn require<T: std::fmt::Debug + Copy>(
    name: &str,
    value: Option<T>,
    holds: impl Fn(T) -> bool,
    rule: &str,
) -> Result<()> {
    match value {
        Some(value) if !holds(value) => Err(Error::argument(
            name,
            format!("must be {rule}, not {value:?}"),
        )),
        _ => Ok(()),
    }
}

fn check_threads(n_threads: Option<usize>) -> Result<()> {
    require(
        "n_threads",
        n_threads,
        |n| (1..=512).contains(&n),
        "from 1 to 512",
    )
}

fn one_of(name: &str, value: &Option<String>, known: &[&str]) -> Result<()> {
    let is_known = |value: &str| known.iter().any(|word| word.eq_ignore_ascii_case(value));
    require(
        name,
        value.as_deref(),
        is_known,
        &format!("one of {}", known.join(", ")),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal<O: Options + Default>(name: &str, value: Value) -> String {
        let mut options = O::default();
        let result = options
            .assign(name, value)
            .and_then(|()| options.validate());
        result.unwrap_err().to_string()
    }

    #[test]
    fn a_refusal_names_the_option() {
        for (name, value) in [
            ("top_p", json!(1.5)),
            ("temperature", json!(-1)),
            ("temperature", json!(1e300)),
            ("max_tokens", json!(0)),
            ("max_tokens", json!("many")),
            ("mirostat", json!(3)),
            ("stop_sequences", json!([""])),
            ("logit_bias", json!({"word": 1})),
            ("top_logprobs", json!(1000)),
        ] {
            assert!(refusal::<GenerationOptions>(name, value).starts_with(name));
        }
        for (name, value) in [
            ("n_ctx", json!(0)),
            ("n_parallel", json!(257)),
            ("split_mode", json!(4)),
            ("tensor_split", json!([0, 0])),
            ("cache_type", json!("q3")),
        ] {
            assert!(refusal::<LoadOptions>(name, value).starts_with(name));
        }
    }

    #[test]
    fn a_mistyped_name_gets_the_nearest() {
        assert_eq!(
            refusal::<GenerationOptions>("temprature", json!(0)),
            "temprature: no such option; did you mean temperature?"
        );
    }

    #[test]
    fn set_options_win_over_defaults() {
        let defaults = GenerationOptions::new().top_k(5).temperature(0.1);
        let merged = GenerationOptions::new().temperature(1.0).or(&defaults);
        assert_eq!(merged, GenerationOptions::new().top_k(5).temperature(1.0));
    }
}
