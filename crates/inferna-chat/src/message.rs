//! One turn of a conversation.

use inferna_core::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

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
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Message {
    pub(crate) role: Role,
    pub(crate) content: String,
    #[serde(flatten)]
    pub(crate) details: Map<String, Value>,
}

impl Message {
    /// A message of plain text.
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self {
            role,
            content: content.into(),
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
        self.content = format!("{}\n\n{text}", self.content);
    }

    /// Reads a JSON list of messages in OpenAI's form.
    pub fn list_from_json(messages: Value) -> Result<Vec<Self>> {
        let Value::Array(messages) = messages else {
            return Err(Error::argument("messages", "must be a list of messages"));
        };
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
        let content = match content {
            Some(Value::String(text)) => text,
            Some(Value::Array(parts)) => {
                let texts: Result<Vec<_>, _> = parts.iter().map(part_text).collect();
                texts?.join("\n")
            }
            None if role == Role::Assistant => String::new(),
            _ => return Err("content must be text or a list of text parts".into()),
        };
        // OpenAI sends a call's arguments as JSON text, and templates expect an object.
        let calls = details.get_mut("tool_calls").and_then(Value::as_array_mut);
        for call in calls.into_iter().flatten() {
            if let Some(arguments) = call.pointer_mut("/function/arguments")
                && let Some(Ok(parsed)) = arguments.as_str().map(serde_json::from_str)
            {
                *arguments = parsed;
            }
        }
        Ok(Self {
            role,
            content,
            details,
        })
    }
}

fn part_text(part: &Value) -> Result<&str, String> {
    match (part["type"].as_str(), part["text"].as_str()) {
        (Some("text"), Some(text)) => Ok(text),
        (Some(kind), _) if kind != "text" => Err(format!("cannot take a part of type {kind}")),
        _ => Err(r#"a content part must be {"type": "text", "text": ...}"#.into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn openai_spellings_are_read() {
        let parts = json!([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]);
        let messages = Message::list_from_json(json!([
            {"role": "developer", "content": parts},
            {"role": "assistant", "content": null, "refusal": null},
            {"role": "assistant", "tool_calls": [{"function": {"arguments": "{\"x\": 1}"}}]},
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
                json!({"role": "user", "content": [{"type": "image"}]}),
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
