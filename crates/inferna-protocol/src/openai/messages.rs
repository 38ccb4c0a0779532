//! Chat messages as clients send them.

use inferna_core::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::tools::earlier_chat_call;
use crate::ExtraFields;
use crate::fields::{TextOr, text_part, without_billing_header};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct Message {
    #[schemars(extend("enum" = ["system", "developer", "user", "assistant", "tool"]))]
    role: String,
    /// Text, or parts of type `text`, `image_url` or `input_audio`.
    content: Option<TextOr<Value>>,
    name: Option<String>,
    #[serde(alias = "reasoning_text")]
    reasoning_content: Option<String>,
    tool_calls: Option<Vec<Value>>,
    tool_call_id: Option<String>,
    /// Clients send back all that they were sent, with notes of their own.
    #[serde(flatten)]
    rest: ExtraFields,
}

pub(crate) fn clean(messages: Vec<Message>) -> Result<Vec<Value>> {
    let mut cleaned = Vec::new();
    for (index, message) in messages.into_iter().enumerate() {
        let other = |name: &str| {
            message
                .rest
                .0
                .get(name)
                .filter(|value| !value.is_null())
                .cloned()
        };
        if let Some(name) = ["audio", "function_call", "images", "prefix"]
            .into_iter()
            .find(|name| other(name).is_some_and(|value| value != false))
        {
            return Err(Error::argument(
                format!("messages[{index}].{name}"),
                "is not supported",
            ));
        }
        let mut parts = message
            .content
            .map(|content| content.into_list(text_part))
            .or_else(|| Some(vec![text_part(other("refusal")?)]));
        for part in parts.iter_mut().flatten() {
            if part["type"] == "refusal" {
                *part = text_part(part["refusal"].take());
            }
        }
        if message.role == "system" && parts.as_mut().is_some_and(drop_billing_header) {
            continue;
        }
        cleaned.push(json!({
            "role": message.role,
            "content": parts,
            "name": message.name,
            "reasoning_content": message.reasoning_content.map(Value::from).or(other("reasoning").filter(Value::is_string)),
            "tool_calls": message.tool_calls.map(|calls| Vec::from_iter(calls.iter().map(earlier_chat_call))),
            "tool_call_id": message.tool_call_id,
        }));
    }
    Ok(cleaned)
}

/// Returns whether that was all there was.
pub(crate) fn drop_billing_header(parts: &mut Vec<Value>) -> bool {
    let had = parts.len();
    parts.retain_mut(|part| {
        let Some(text) = part["text"]
            .as_str()
            .filter(|text| without_billing_header(text) != *text)
        else {
            return true;
        };
        *part = text_part(without_billing_header(text));
        part["text"] != ""
    });
    had > 0 && parts.is_empty()
}
