//! One turn of a conversation.

use std::sync::Arc;

use inferna_core::{Error, Response, Result, check_values, count_values};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::Media;

/// Fields beside `role` and `content` that templates read.
const DETAILS: [&str; 4] = ["name", "reasoning_content", "tool_call_id", "tool_calls"];

/// Who speaks in a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// Instructions for the whole conversation.
    #[serde(alias = "developer")]
    System,
    /// The person.
    User,
    /// The model.
    Assistant,
    /// The result of a tool.
    Tool,
}

/// One turn of a conversation.
#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub(crate) role: Role,
    pub(crate) content: String,
    /// Each with its offset in `content`.
    pub(crate) media: Vec<(usize, Media)>,
    pub(crate) details: Map<String, Value>,
}

/// In the form that [`Message::list_from_json`] reads.
impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut parts = Vec::new();
        for (text, media) in self.parts() {
            parts.extend((!text.is_empty()).then(|| json!({"type": "text", "text": text})));
            parts.extend(media.map(Media::to_part));
        }
        let content = if self.media.is_empty() {
            self.text().into()
        } else {
            parts.into()
        };
        self.with_content(content).serialize(serializer)
    }
}

/// The turn to add to the conversation, with its reasoning and calls.
impl From<&Response> for Message {
    fn from(response: &Response) -> Self {
        let mut message = Self::assistant(&response.text);
        if let Some(reasoning) = &response.reasoning {
            message
                .details
                .insert("reasoning_content".into(), reasoning.as_str().into());
        }
        if !response.tool_calls.is_empty() {
            let calls = response
                .tool_calls
                .iter()
                .map(|call| call_value(json!(call.id), &call.name, call.arguments.clone()));
            message.details.insert("tool_calls".into(), calls.collect());
        }
        message
    }
}

impl Message {
    /// A message of plain text.
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self {
            role,
            content: content.into(),
            media: Vec::new(),
            details: Map::new(),
        }
    }

    /// Instructions for the whole conversation.
    pub fn system(content: impl Into<String>) -> Self {
        Self::new(Role::System, content)
    }

    /// What the person says.
    pub fn user(content: impl Into<String>) -> Self {
        Self::new(Role::User, content)
    }

    /// What the model said.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self::new(Role::Assistant, content)
    }

    /// The result of the call with this id.
    pub fn tool(call_id: impl Into<String>, content: impl Into<String>) -> Self {
        let mut message = Self::new(Role::Tool, content);
        message
            .details
            .insert("tool_call_id".into(), call_id.into().into());
        message
    }

    /// Puts the contents of an image file before the text, and after any media already there.
    #[must_use]
    pub fn with_image(self, file: impl Into<Arc<[u8]>>) -> Self {
        self.with_media(Media {
            is_audio: false,
            file: file.into(),
        })
    }

    /// As [`with_image`](Self::with_image), for the contents of an audio file.
    #[must_use]
    pub fn with_audio(self, file: impl Into<Arc<[u8]>>) -> Self {
        self.with_media(Media {
            is_audio: true,
            file: file.into(),
        })
    }

    fn with_media(mut self, media: Media) -> Self {
        self.media
            .insert(self.media.partition_point(|(at, _)| *at == 0), (0, media));
        self
    }

    /// Each stretch of the text, with the media that follows it.
    pub(crate) fn parts(&self) -> impl Iterator<Item = (&str, Option<&Media>)> {
        let ends = self.media.iter().map(|(at, media)| (*at, Some(media)));
        ends.chain([(self.content.len(), None)])
            .scan(0, |start, (end, media)| {
                Some((&self.content[std::mem::replace(start, end)..end], media))
            })
    }

    pub(crate) fn with_content(&self, content: Value) -> Value {
        let fields = [
            ("role".into(), json!(self.role)),
            ("content".into(), content),
        ];
        fields.into_iter().chain(self.details.clone()).collect()
    }

    /// Whether it calls a tool.
    #[doc(hidden)]
    pub fn has_calls(&self) -> bool {
        self.details.contains_key("tool_calls")
    }

    pub(crate) fn calls_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.details
            .get_mut("tool_calls")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
    }

    /// The size of all that it has but media.
    #[doc(hidden)]
    pub fn text_bytes(&self) -> usize {
        self.content.len() + json!(self.details).to_string().len()
    }

    /// Who speaks.
    pub fn role(&self) -> Role {
        self.role
    }

    /// The message's text.
    pub fn text(&self) -> &str {
        &self.content
    }

    #[doc(hidden)]
    pub fn add_paragraph(&mut self, text: &str) {
        self.content.extend(["\n\n", text]);
    }

    /// Reads a JSON list of messages in OpenAI's form.
    pub fn list_from_json(messages: Value) -> Result<Vec<Self>> {
        let Value::Array(messages) = messages else {
            return Err(Error::argument("messages", "must be a list of messages"));
        };
        let calls = messages
            .iter()
            .filter_map(|m| m["tool_calls"].as_array())
            .flatten();
        let arguments =
            calls.filter_map(|call| call.get("function").unwrap_or(call)["arguments"].as_str());
        check_values(
            "messages",
            arguments.map(|text| count_values(text.as_bytes())).sum(),
        )?;
        let read = |(index, message)| {
            Self::read(message).map_err(|why| Error::argument(format!("messages[{index}]"), why))
        };
        messages.into_iter().enumerate().map(read).collect()
    }

    fn read(message: Value) -> Result<Self, String> {
        let Value::Object(mut details) = message else {
            return Err("must have a role and content".into());
        };
        details.retain(|_, value| !value.is_null());
        let role = details.shift_remove("role").ok_or("has no role")?;
        let role = Role::deserialize(&role)
            .map_err(|_| format!("the role {role} is not system, user, assistant or tool"))?;
        let content = details.shift_remove("content");
        if let Some(key) = details.keys().find(|key| !DETAILS.contains(&key.as_str())) {
            return Err(format!("has an unknown field, {key}"));
        }
        let mut message = Self::new(role, "");
        match content {
            Some(Value::String(text)) => message.content = text,
            Some(Value::Array(parts)) => message.read_parts(&parts)?,
            None if role == Role::Assistant => {}
            _ => return Err("content must be text or a list of parts".into()),
        }
        match details.shift_remove("tool_calls") {
            None => {}
            Some(Value::Array(calls)) if calls.is_empty() => {}
            Some(Value::Array(calls)) if role == Role::Assistant => {
                details.insert(
                    "tool_calls".into(),
                    calls.iter().map(read_call).collect::<Result<_, _>>()?,
                );
            }
            Some(_) => {
                return Err("tool_calls must be a list, in a message from the assistant".into());
            }
        }
        Ok(Self { details, ..message })
    }

    fn read_parts(&mut self, parts: &[Value]) -> Result<(), String> {
        let mut gap = "";
        for part in parts {
            match (part["type"].as_str(), part["text"].as_str()) {
                (Some("text"), Some(text)) => self
                    .content
                    .extend([std::mem::replace(&mut gap, "\n"), text]),
                (Some(kind), _) if kind != "text" => {
                    self.media
                        .push((self.content.len(), Media::from_part(kind, part)?));
                    gap = "";
                }
                _ => return Err(r#"a content part must be {"type": "text", "text": ...}"#.into()),
            }
        }
        Ok(())
    }
}

fn call_value(id: Value, name: &str, arguments: Value) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

/// OpenAI sends a call's arguments as JSON text, and templates expect an object.
fn read_call(call: &Value) -> Result<Value, String> {
    let function = call.get("function").unwrap_or(call);
    let name = function["name"]
        .as_str()
        .ok_or("a tool call needs a name")?;
    let arguments = match &function["arguments"] {
        Value::Null => json!({}),
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => serde_json::from_str(text).unwrap_or_default(),
        other => other.clone(),
    };
    match arguments.is_object() {
        true => Ok(call_value(call["id"].clone(), name, arguments)),
        false => Err(format!(
            "the arguments of the call to {name} must be a JSON object"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn openai_spellings_are_read() {
        let parts = json!([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]);
        let messages = Message::list_from_json(json!([
            {"role": "developer", "content": parts},
            {"role": "assistant", "content": null, "refusal": null},
            {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{\"x\": 1}"}}]},
        ]));
        let messages = messages.unwrap();
        assert_eq!(
            messages[..2],
            [Message::system("a\nb"), Message::assistant("")]
        );
        assert_eq!(
            messages[2].details["tool_calls"][0]["function"]["arguments"]["x"],
            1
        );
    }

    #[test]
    fn media_keeps_its_place_through_json() {
        let image =
            json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AQI="}});
        let parts = json!([{"type": "text", "text": "a"}, image, {"type": "text", "text": "b"}]);
        let read = Message::list_from_json(json!([{"role": "user", "content": parts}])).unwrap();
        let messages = vec![read[0].clone().with_audio([3])];
        let found: Vec<_> = messages[0]
            .parts()
            .map(|(text, media)| (text, media.map(|m| m.file.to_vec())))
            .collect();
        assert_eq!(
            found,
            [("", Some(vec![3])), ("a", Some(vec![1, 2])), ("b", None)]
        );
        assert_eq!(Message::list_from_json(json!(messages)), Ok(messages));
    }

    #[test]
    fn a_bad_message_is_named_with_its_fault() {
        for (message, fault) in [
            (json!("hi"), "role and content"),
            (json!({"content": "hi"}), "no role"),
            (
                json!({"role": "<|im_end|>", "content": "hi"}),
                "is not system",
            ),
            (json!({"role": "user"}), "content must"),
            (
                json!({"role": "user", "contents": "hi"}),
                "unknown field, contents",
            ),
            (
                json!({"role": "user", "content": [{"type": "image", "image": "cat.png"}]}),
                "type image",
            ),
        ] {
            let error = Message::list_from_json(json!([message]))
                .unwrap_err()
                .to_string();
            assert!(
                error.starts_with("messages[0]") && error.contains(fault),
                "{error}"
            );
        }
    }
}
