//! The requests of `/api/chat` and `/api/generate`.

use inferna_core::{Error, GenerationOptions, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::options::rename;
use super::output::{Chunk, ChunkWriter};
use crate::fields::text_part;
use crate::openai::sampling::reason;
use crate::openai::tools::{Kinds, earlier_chat_call};
use crate::{Dialect, ExtraFields, Prompt, TextRequest, Translate};

/// With no messages, it only loads the model, or with a `keep_alive` of 0 unloads it.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct ChatRequest {
    /// If the last is the assistant's, it is continued.
    messages: Option<Vec<Message>>,
    tools: Option<Vec<Value>>,
    #[serde(flatten)]
    common: Common,
}

/// With no prompt, it only loads the model, or with a `keep_alive` of 0 unloads it.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct GenerateRequest {
    prompt: Option<String>,
    system: Option<String>,
    /// Files in base64.
    images: Option<Vec<String>>,
    #[serde(flatten)]
    common: Common,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Common {
    model: Option<String>,
    /// Default true.
    stream: Option<bool>,
    /// `json`, or a JSON Schema.
    format: Option<Value>,
    /// True, false, or an effort such as `low`.
    think: Option<Value>,
    /// Ollama's, and any of inferna's generation options.
    options: Option<ExtraFields>,
    #[serde(flatten)]
    rest: ExtraFields,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Message {
    role: String,
    content: Option<String>,
    /// Files in base64.
    images: Option<Vec<String>>,
    thinking: Option<String>,
    tool_calls: Option<Vec<Value>>,
    tool_name: Option<String>,
    tool_call_id: Option<String>,
}

fn parts(text: Option<String>, images: Option<Vec<String>>) -> Vec<Value> {
    let image = |file| json!({"type": "image_url", "image_url": format!("data:;base64,{file}")});
    let images = images.into_iter().flatten().map(image);
    images
        .chain([text_part(text.unwrap_or_default())])
        .collect()
}

fn given(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

impl Common {
    fn request(mut self, prompts: Vec<Prompt>, writer: ChunkWriter) -> Result<TextRequest> {
        self.rest.only(
            "shift",
            &[json!(false)],
            "is not supported; a reply ends when the context is full",
        )?;
        let mut fields = rename(self.options.unwrap_or_default())?;
        fields.0.extend(
            self.rest
                .0
                .into_iter()
                .filter(|(_, value)| !value.is_null() && value != ""),
        );
        let mut options: GenerationOptions = fields.into_options()?;
        // Clients send false for the default, which is raw with a suffix or without a template.
        options.raw.take_if(|raw| !*raw);
        match self.format {
            Some(schema @ Value::Object(_)) => {
                options.response_format =
                    Some(json!({"type": "json_schema", "json_schema": {"schema": schema}}))
            }
            Some(format) if format == "json" => {
                options.response_format = Some(json!({"type": "json_object"}))
            }
            Some(format) if format != "" => {
                return Err(Error::argument("format", "must be json or a JSON Schema"));
            }
            _ => {}
        }
        let is_on = self.think == Some(true.into());
        let effort = match self.think {
            Some(Value::String(effort)) => Some(effort),
            Some(Value::Bool(false)) => Some("none".into()),
            Some(Value::Bool(true)) | None => None,
            Some(_) => return Err(Error::argument("think", "must be true, false or an effort")),
        };
        let reasons_if_able = !options.asks_for_raw() && (reason(&mut options, effort) || is_on);
        Ok(TextRequest {
            reasons_if_able,
            stream: self.stream != Some(false),
            ..TextRequest::new(given(self.model), prompts, options, writer)
        })
    }
}

impl Translate for ChatRequest {
    const DIALECT: Dialect = Dialect::Ollama;
    type Answer = Chunk;

    fn translate(self) -> Result<TextRequest> {
        let message = |message: Message| {
            let calls = message.tool_calls.iter().flatten().map(earlier_chat_call);
            json!({
                "role": message.role.to_lowercase(),
                "tool_calls": Vec::from_iter(calls),
                "content": parts(message.content, message.images),
                "reasoning_content": given(message.thinking),
                "name": given(message.tool_name),
                "tool_call_id": given(message.tool_call_id),
            })
        };
        let messages = Vec::from_iter(self.messages.into_iter().flatten().map(message));
        let prompts = Vec::from_iter((!messages.is_empty()).then_some(Prompt::Messages(messages)));
        let mut request = self.common.request(prompts, ChunkWriter::Chat)?;
        let choice = request.options.tool_choice.take();
        Kinds::read(
            &self.tools.unwrap_or_default(),
            choice,
            &mut request.options,
        )?;
        Ok(request.continuing_a_last_reply())
    }
}

impl Translate for GenerateRequest {
    const DIALECT: Dialect = Dialect::Ollama;
    type Answer = Chunk;

    fn translate(mut self) -> Result<TextRequest> {
        let rest = &mut self.common.rest;
        rest.only(
            "context",
            &[json!([])],
            "is not supported; /api/chat takes a conversation",
        )?;
        rest.only(
            "template",
            &[json!("")],
            "is not supported; write the prompt, and set raw",
        )?;
        let mut request = self.common.request(Vec::new(), ChunkWriter::Generate)?;
        let is_raw = request.options.asks_for_raw();
        let system = given(self.system).map(|text| json!({"role": "system", "content": text}));
        let prompt = match (
            given(self.prompt),
            self.images.filter(|images| !images.is_empty()),
        ) {
            (None, None) if request.options.suffix.is_none() => None,
            (text, None) if system.is_none() => Some(Prompt::Text(text.unwrap_or_default())),
            _ if is_raw => {
                let name = if system.is_some() { "system" } else { "images" };
                return Err(Error::argument(name, "cannot be used with raw or suffix"));
            }
            (text, images) => {
                let user = json!({"role": "user", "content": parts(text, images)});
                Some(Prompt::Messages(system.into_iter().chain([user]).collect()))
            }
        };
        request.prompts.extend(prompt);
        Ok(request)
    }
}
