//! The fields that the chat and completion requests share.

use inferna_core::{Error, GenerationOptions, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::Rest;
use crate::fields::TextOr;

pub(super) const MAX_N: usize = 16;

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub(super) struct StreamOptions {
    pub include_usage: Option<bool>,
}

/// The fields that OpenAI spells as inferna does, such as `temperature`, are in `rest`.
pub(super) fn options(mut rest: Rest, stop: Option<TextOr<String>>) -> Result<GenerationOptions> {
    // Other local servers' names, and their way to say "no limit" or "random".
    for (theirs, ours) in [
        ("repetition_penalty", "repeat_penalty"),
        ("json_schema", "response_format"),
        ("n_predict", "max_tokens"),
    ] {
        rename(&mut rest, theirs, ours)?;
    }
    rest.0.retain(|name, value| {
        !(["seed", "top_k", "max_tokens"].contains(&name.as_str()) && *value == -1)
    });
    if let Some(seed) = rest.0.get_mut("seed").filter(|seed| seed.is_i64()) {
        *seed = seed.as_i64().map(i64::cast_unsigned).into();
    }
    let mut options: GenerationOptions = rest.into_options()?;
    for text in stop
        .map(|stop| stop.into_list(|text| text))
        .unwrap_or_default()
    {
        options = options.stop(text);
    }
    for bias in options
        .logit_bias
        .iter_mut()
        .flat_map(|biases| biases.values_mut())
        .filter(|bias| **bias <= -100.0)
    {
        *bias = f32::NEG_INFINITY;
    }
    Ok(options)
}

pub(super) fn rename(rest: &mut Rest, theirs: &str, ours: &str) -> Result<()> {
    let Some(value) = rest.0.shift_remove(theirs).filter(|value| !value.is_null()) else {
        return Ok(());
    };
    match rest.0.insert(ours.into(), value.clone()) {
        Some(other) if !other.is_null() && other != value => {
            Err(Error::argument(theirs, format!("differs from {ours}")))
        }
        _ => Ok(()),
    }
}

/// Returns whether the model is asked to reason. The level goes to templates that read it.
pub(super) fn reason(options: &mut GenerationOptions, effort: Option<String>) -> bool {
    let Some(effort) = effort else { return false };
    if effort == "none" {
        options.reasoning.get_or_insert(false);
        return false;
    }
    options
        .chat_template_kwargs
        .get_or_insert_default()
        .entry("reasoning_effort")
        .or_insert(Value::from(effort));
    true
}
