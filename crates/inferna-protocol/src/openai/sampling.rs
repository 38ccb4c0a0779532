//! The fields that the chat and completion requests share.

use std::collections::BTreeMap;

use inferna_core::{GenerationOptions, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::ExtraFields;

pub(super) const MAX_N: usize = 16;

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub(super) struct StreamOptions {
    pub include_usage: Option<bool>,
}

/// The fields that OpenAI spells as inferna does, such as `temperature`, are in `rest`.
pub(super) fn options(rest: ExtraFields) -> Result<GenerationOptions> {
    let mut options: GenerationOptions = rest.into_options()?;
    // To OpenAI, a bias of -100 bans a token.
    for bias in options.logit_bias.iter_mut().flat_map(BTreeMap::values_mut) {
        if *bias <= -100.0 {
            *bias = f32::NEG_INFINITY;
        }
    }
    Ok(options)
}

/// Returns whether the model is asked to reason. The level goes to templates that read it.
pub(crate) fn reason(options: &mut GenerationOptions, effort: Option<String>) -> bool {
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
