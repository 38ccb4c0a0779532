//! The request of `/v1/responses`.

use inferna_core::{Error, GenerationOptions, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

pub use super::output::ResponseObject;
use super::output::ResponseWriter;
use super::sampling::{self, StreamOptions};
use super::tools::{Kinds, earlier_call};
use crate::fields::{TextOr, string, text_part};
use crate::history::note;
use crate::{Continuation, ExtraFields, Prompt, TextRequest, Translate};

/// Any of inferna's generation options may be added.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct ResponseRequest {
    model: Option<String>,
    /// Text, or messages, calls, their outputs and reasoning.
    input: TextOr<Value>,
    instructions: Option<String>,
    /// The id of a recent answer, whose conversation goes before `input`.
    previous_response_id: Option<String>,
    /// Whether the answer is kept in memory for that. Default true.
    store: Option<bool>,
    max_output_tokens: Option<std::num::NonZeroUsize>,
    stream: Option<bool>,
    #[serde(rename = "stream_options")]
    _stream_options: Option<StreamOptions>,
    /// Of type `function`, `custom` or `namespace`. Hosted tools are left out.
    tools: Option<Vec<Value>>,
    tool_choice: Option<Value>,
    text: Option<TextSettings>,
    reasoning: Option<ReasoningSettings>,
    truncation: Option<Truncation>,
    include: Option<Vec<String>>,
    #[serde(flatten)]
    rest: ExtraFields,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct TextSettings {
    format: Option<Value>,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct ReasoningSettings {
    /// `none` turns reasoning off.
    effort: Option<String>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Truncation {
    Auto,
    Disabled,
}

impl Translate for ResponseRequest {
    type Answer = ResponseObject;

    fn translate(mut self) -> Result<TextRequest> {
        for name in ["conversation", "prompt", "background"] {
            self.rest.only(
                name,
                &[json!(false)],
                "is not supported; send the whole conversation as input, or previous_response_id",
            )?;
        }
        let mut options: GenerationOptions = self.rest.into_options()?;
        options.max_tokens = self
            .max_output_tokens
            .map(usize::from)
            .or(options.max_tokens);
        options.response_format = self
            .text
            .and_then(|text| text.format)
            .or(options.response_format);
        options.truncate = self
            .truncation
            .map(|truncation| truncation == Truncation::Auto)
            .or(options.truncate);
        if self
            .include
            .iter()
            .flatten()
            .any(|what| what == "message.output_text.logprobs")
        {
            options.logprobs = Some(true);
        }
        let continuation = Continuation {
            previous: self
                .previous_response_id
                .as_ref()
                .map(|id| id.trim_start_matches("resp_").into()),
            store: self.store != Some(false),
            instructions: usize::from(self.instructions.is_some()),
        };
        let mut tools = self.tools.unwrap_or_default();
        let echo = json!({
            "instructions": self.instructions,
            "max_output_tokens": self.max_output_tokens,
            "parallel_tool_calls": options.parallel_tool_calls != Some(false),
            "temperature": options.temperature,
            "top_p": options.top_p,
            "text": {"format": options.response_format.clone().unwrap_or(json!({"type": "text"}))},
            "tool_choice": self.tool_choice.clone().unwrap_or("auto".into()),
            "tools": tools,
            "store": continuation.store,
            "previous_response_id": self.previous_response_id,
        });
        let items = self
            .input
            .into_list(|text| json!({"role": "user", "content": text}));
        let declaring = items.iter().filter(|item| {
            item["type"] == "additional_tools" || item["type"] == "tool_search_output"
        });
        tools.extend(
            declaring
                .filter_map(|item| item["tools"].as_array())
                .flatten()
                .cloned(),
        );
        let kinds = Kinds::read(&tools, self.tool_choice, &mut options)?;
        let reasons_if_able = sampling::reason(
            &mut options,
            self.reasoning.and_then(|reasoning| reasoning.effort),
        );
        let mut messages = Vec::from_iter(
            self.instructions
                .map(|text| json!({"role": "system", "content": text})),
        );
        for (index, item) in items.iter().enumerate() {
            add_item(&mut messages, item, &kinds, &format!("input[{index}]"))?;
        }
        let request = TextRequest::new(
            self.model,
            vec![Prompt::Messages(messages)],
            options,
            ResponseWriter::new(kinds, echo),
        );
        Ok(TextRequest {
            reasons_if_able,
            continuation,
            stream: self.stream == Some(true),
            ..request
        })
    }
}

/// The assistant's turn that the next item belongs to. One reply is a run of items.
fn turn(messages: &mut Vec<Value>) -> &mut Value {
    if messages
        .last()
        .is_none_or(|last| last["role"] != "assistant")
    {
        messages.push(json!({"role": "assistant", "content": [], "tool_calls": []}));
    }
    let last = messages.len() - 1;
    &mut messages[last]
}

fn extend(list: &mut Value, more: impl IntoIterator<Item = Value>) {
    if let Some(list) = list.as_array_mut() {
        list.extend(more);
    }
}

fn add_item(messages: &mut Vec<Value>, item: &Value, kinds: &Kinds, at: &str) -> Result<()> {
    match item["type"].as_str().unwrap_or("message") {
        "message" if item["role"] == "assistant" => {
            extend(&mut turn(messages)["content"], parts(&item["content"], at)?)
        }
        "message" => messages.push(
            json!({"role": string(item, "role", at)?, "content": parts(&item["content"], at)?}),
        ),
        "function_call" | "custom_tool_call" => {
            let mut call = earlier_call(&item["call_id"], item);
            call["name"] = kinds.alias(item);
            extend(&mut turn(messages)["tool_calls"], [call]);
        }
        "function_call_output" | "custom_tool_call_output" => {
            messages.push(json!({"role": "tool", "tool_call_id": string(item, "call_id", at)?, "content": parts(&item["output"], at)?}));
        }
        "reasoning" => {
            let thoughts = ["content", "summary"]
                .into_iter()
                .find_map(|field| item[field].as_array().filter(|list| !list.is_empty()));
            if let Some(thoughts) = thoughts {
                turn(messages)["reasoning_content"] =
                    String::from_iter(thoughts.iter().filter_map(|part| part["text"].as_str()))
                        .into();
            }
        }
        "additional_tools" | "tool_search_output" => {}
        "item_reference" => {
            return Err(Error::argument(
                at,
                "items are not stored by their ids; send the item itself",
            ));
        }
        // What a hosted tool did.
        kind => extend(&mut turn(messages)["content"], [note(kind)]),
    }
    Ok(())
}

fn parts(content: &Value, at: &str) -> Result<Vec<Value>> {
    let part = |part: &Value| match string(part, "type", at)? {
        "input_text" | "output_text" | "text" => string(part, "text", at).map(text_part),
        "refusal" => string(part, "refusal", at).map(text_part),
        "input_image" if part["image_url"].is_string() => {
            Ok(json!({"type": "image_url", "image_url": string(part, "image_url", at)?}))
        }
        "input_audio" => Ok(part.clone()),
        kind => Ok(json!({"type": kind})),
    };
    match content {
        Value::String(text) => Ok(vec![text_part(text.as_str())]),
        Value::Array(list) => list.iter().map(part).collect(),
        _ => Err(Error::argument(
            at,
            "its content must be text or a list of parts",
        )),
    }
}
