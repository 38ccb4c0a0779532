//! Finds out how a template takes calls, and fits a conversation's earlier calls to it.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::syntax::{HERMES, KNOWN};
use super::{Patterns, Syntax};
use crate::lexicon::{Lexicon, plain};
use crate::tools::Tool;
use crate::{Message, Role};

/// How one template deals with tools.
#[derive(Debug, Clone, Copy)]
pub(crate) struct CallFormat {
    pub syntax: &'static Syntax,
    /// Whether it writes calls and their results. If not, we write them as text.
    writes_calls: bool,
    /// Whether it shows the model its tools. If not, the system message does.
    pub lists_tools: bool,
    arguments_as_text: bool,
    pub null_content: bool,
}

impl CallFormat {
    pub const GENERIC: Self = Self {
        syntax: &HERMES,
        writes_calls: false,
        lists_tools: false,
        arguments_as_text: false,
        null_content: false,
    };

    /// Has `render` write messages with tools, and looks for a syntax that reads the call back.
    pub fn probe(render: impl Fn(Value, Value) -> Option<String>) -> Self {
        let schema = json!({"type": "object", "properties": {"key": {"type": "string", "description": "A key"}}, "required": ["key"]});
        let tool = json!({"name": "probe", "description": "Qx7Listed", "parameters": schema});
        let tool = [Tool::read(&tool, |_| Ok(Default::default())).expect("it is valid")];
        let arguments = json!({"key": "value"});
        let attempt = |(arguments_as_text, null_content): (bool, bool)| {
            let given = if arguments_as_text {
                arguments.to_string().into()
            } else {
                arguments.clone()
            };
            let call = json!({"id": "abcde1234", "type": "function", "function": {"name": "probe", "arguments": given}});
            let messages = json!([
                {"role": "user", "content": "Hi"},
                {"role": "assistant", "content": (!null_content).then_some(""), "tool_calls": [call]},
                {"role": "tool", "content": "ok", "name": "probe", "tool_call_id": "abcde1234"},
            ]);
            let text = render(messages, json!([tool[0].definition()]))?;
            let symbols = plain(&text);
            let syntax = KNOWN.into_iter().find(|syntax| {
                let patterns = Patterns::new(syntax, &Lexicon::default(), &tool);
                (0..symbols.len()).any(|at| {
                    patterns
                        .read(&symbols[at..], true)
                        .is_some_and(|(_, found, _)| found == arguments)
                })
            })?;
            Some(Self {
                syntax,
                writes_calls: true,
                lists_tools: text.contains("Qx7Listed"),
                arguments_as_text,
                null_content,
            })
        };
        [(false, false), (true, false), (false, true), (true, true)]
            .into_iter()
            .find_map(attempt)
            .unwrap_or(Self::GENERIC)
    }

    /// Rewrites messages whose text is already guarded, so that what is added here is markup.
    pub fn fit(&self, mut messages: Vec<Message>, tools: Option<&Value>) -> Vec<Message> {
        name_results(&mut messages);
        if !self.writes_calls {
            messages = as_text(messages);
        } else if self.syntax.separator.is_none() {
            messages = one_call_each(messages);
        }
        for message in &mut messages {
            if self.syntax.trigger == "[TOOL_CALLS]" {
                message.details.get_mut("tool_call_id").map(shorten_id);
                message
                    .calls_mut()
                    .filter_map(|call| call.get_mut("id"))
                    .for_each(shorten_id);
            }
            for call in message.calls_mut().filter(|_| self.arguments_as_text) {
                call["function"]["arguments"] = spaced(&call["function"]["arguments"]).into();
            }
        }
        if let Some(tools) = tools
            .and_then(Value::as_array)
            .filter(|_| !self.lists_tools)
        {
            let manual = self.manual(tools);
            match messages
                .first_mut()
                .filter(|first| first.role == Role::System)
            {
                Some(system) => system.add_paragraph(&manual),
                None => messages.insert(0, Message::system(manual)),
            }
        }
        messages
    }

    fn manual(&self, tools: &[Value]) -> String {
        let list: Vec<_> = tools.iter().map(|tool| spaced(&tool["function"])).collect();
        let Syntax { open, close, .. } = self.syntax;
        format!(
            "You can call these tools:\n\n{}\n\nTo call a tool, write:\n{open}{}{close}\n\n\
             Call a tool when it helps with the request. Once you have its result, answer the user.",
            list.join("\n"),
            self.syntax.write("TOOL_NAME", r#"{"ARGUMENT": "VALUE"}"#),
        )
    }
}

/// JSON with the spaces that the grammar has models write.
fn spaced(value: &Value) -> String {
    let join = |items: Vec<String>| items.join(", ");
    match value {
        Value::Array(items) => format!("[{}]", join(items.iter().map(spaced).collect())),
        Value::Object(fields) => {
            let field = |(name, value)| format!("{}: {}", json!(name), spaced(value));
            format!("{{{}}}", join(fields.iter().map(field).collect()))
        }
        other => other.to_string(),
    }
}

/// Mistral's templates take only ids of nine letters and digits.
fn shorten_id(id: &mut Value) {
    if !id
        .as_str()
        .is_some_and(|id| id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()))
    {
        let mut hasher = DefaultHasher::new();
        id.to_string().hash(&mut hasher);
        *id = format!("{:09x}", hasher.finish() >> 28).into();
    }
}

/// Gives each call an id, and each result the id and the name of its call.
fn name_results(messages: &mut [Message]) {
    let mut unanswered = Vec::new();
    for (index, message) in messages.iter_mut().enumerate() {
        if message.role != Role::Tool {
            unanswered.clear();
        }
        for (number, call) in message.calls_mut().enumerate() {
            if call["id"].is_null() {
                call["id"] = format!("c{index:05}{number:03}").into();
            }
            unanswered.push((call["id"].clone(), call["function"]["name"].clone()));
        }
        let given = message.details.get("tool_call_id");
        let answered = unanswered
            .iter()
            .position(|(id, _)| given.is_none_or(|given| given == id));
        if let Some(answered) = answered.filter(|_| message.role == Role::Tool) {
            let (id, name) = unanswered.remove(answered);
            message.details.entry("tool_call_id").or_insert(id);
            message.details.entry("name").or_insert(name);
        }
    }
}

fn as_text(messages: Vec<Message>) -> Vec<Message> {
    let mut written = Vec::<Message>::new();
    let mut after_result = false;
    for mut message in messages {
        let write = |call: &mut Value| {
            HERMES.write(
                call["function"]["name"].as_str().unwrap_or_default(),
                &spaced(&call["function"]["arguments"]),
            )
        };
        let calls: Vec<_> = message.calls_mut().map(write).collect();
        if message.details.shift_remove("tool_calls").is_some() {
            message.content = format!("{}\n{}", message.content, calls.join("\n"))
                .trim_start()
                .into();
        }
        let is_result = message.role == Role::Tool;
        if is_result {
            message = Message::user(format!(
                "<tool_response>\n{}\n</tool_response>",
                // Else a result could end itself, and go on as the user.
                message
                    .content
                    .replace("</tool_response", "<\\/tool_response")
            ));
        }
        match written.last_mut() {
            Some(last) if is_result && after_result => {
                last.content += &format!("\n{}", message.content)
            }
            _ => written.push(message),
        }
        after_result = is_result;
    }
    written
}

/// A template that has one call to a turn would refuse or drop the others.
fn one_call_each(messages: Vec<Message>) -> Vec<Message> {
    let mut written = Vec::new();
    let mut messages = messages.into_iter().peekable();
    while let Some(mut message) = messages.next() {
        let calls: Vec<_> = message.calls_mut().map(|call| call.clone()).collect();
        if calls.len() < 2 {
            written.push(message);
            continue;
        }
        let mut results: Vec<_> =
            std::iter::from_fn(|| messages.next_if(|next| next.role == Role::Tool)).collect();
        for call in calls {
            let mut turn = std::mem::replace(&mut message, Message::assistant(""));
            turn.details.insert("tool_calls".into(), json!([call]));
            written.push(turn);
            written.extend(results.extract_if(.., |result| {
                result.details.get("tool_call_id") == call.get("id")
            }));
        }
        written.extend(results);
    }
    written
}
