//! Reads a request's fields so that each is honoured, known to be harmless, or refused by name.

use inferna_core::{Error, Options, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// Fields that say who asks, or hint at how a service should bill, route, load or cache.
const HARMLESS: [&str; 20] = [
    "keep_alive",
    "ttl",
    "cache_prompt",
    "num_ctx",
    "user",
    "metadata",
    "client_metadata",
    "safety_identifier",
    "store",
    "service_tier",
    "inference_geo",
    "speed",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "cache_control",
    "context_management",
    "prediction",
    "verbosity",
    "max_tool_calls",
];

/// Reads a JSON body. A refusal names the field.
pub fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    inferna_core::check_values("body", inferna_core::count_values(body))?;
    let body = crate::surrogates::mend(body);
    let mut reader = serde_json::Deserializer::from_slice(&body);
    let request = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        match error.path().to_string() {
            path if error.inner().is_data() && path != "." => Error::argument(path, error.inner()),
            _ => Error::argument("body", error.inner()),
        }
    })?;
    reader
        .end()
        .map(|()| request)
        .map_err(|error| Error::argument("body", error))
}

/// The fields that a request's type does not name.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct ExtraFields(pub Map<String, Value>);

impl ExtraFields {
    /// Removes a field whose value asks for what is done anyway, and refuses any other value.
    pub fn only(&mut self, name: &str, usual: &[Value], reason: &str) -> Result<()> {
        match self.0.shift_remove(name) {
            Some(value) if !value.is_null() && !usual.contains(&value) => {
                Err(Error::argument(name, reason))
            }
            _ => Ok(()),
        }
    }

    fn meaningful(self) -> impl Iterator<Item = (String, Value)> {
        self.0
            .into_iter()
            .filter(|(name, value)| !value.is_null() && !HARMLESS.contains(&name.as_str()))
    }

    /// Takes the fields as inferna's own options.
    pub fn into_options<O: Options>(self) -> Result<O> {
        O::from_named(self.meaningful())
    }

    pub fn refuse(self) -> Result<()> {
        self.meaningful().next().map_or(Ok(()), |(name, _)| {
            Err(Error::argument(name, "is not supported"))
        })
    }
}

/// Text, or a list.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "must be text or a list")]
#[schemars(inline)]
pub enum TextOr<T> {
    Text(String),
    List(Vec<T>),
}

impl<T> TextOr<T> {
    pub(crate) fn into_list(self, wrap: impl FnOnce(String) -> T) -> Vec<T> {
        match self {
            Self::Text(text) => vec![wrap(text)],
            Self::List(list) => list,
        }
    }
}

pub(crate) fn text_part(text: impl Into<Value>) -> Value {
    serde_json::json!({"type": "text", "text": text.into()})
}

/// A string field of an item whose type is open. `at` is the item's place in the request.
pub(crate) fn string<'a>(item: &'a Value, field: &str, at: &str) -> Result<&'a str> {
    item[field]
        .as_str()
        .ok_or_else(|| Error::argument(format!("{at}.{field}"), "must be text"))
}

pub(crate) fn within(name: &str, value: Option<usize>, most: usize) -> Result<usize> {
    Some(value.unwrap_or(1))
        .filter(|n| (1..=most).contains(n))
        .ok_or_else(|| Error::argument(name, format!("must be from 1 to {most}")))
}

/// Claude Code starts its system prompt with a line that changes with each request, which would
/// keep the rest from being found in the prefix cache.
pub(crate) fn without_billing_header(text: &str) -> &str {
    match text.starts_with("x-anthropic-billing-header") {
        true => text
            .split_once('\n')
            .map_or("", |(_, rest)| rest.trim_start()),
        false => text,
    }
}

/// A tool that the vendor runs or defines is left out, unless the request insists on it.
pub(crate) fn leave_out(kind: &str, is_chosen: bool) -> Result<()> {
    let kind = &kind[..kind.floor_char_boundary(64)];
    if is_chosen {
        return Err(Error::argument(
            "tool_choice",
            format!("names the hosted tool {kind}, which this server does not have"),
        ));
    }
    tracing::warn!("the hosted tool {kind:?} was left out of a request");
    Ok(())
}
