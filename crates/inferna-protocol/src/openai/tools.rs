//! OpenAI's kinds of tool as plain functions, and calls back in the kind that was asked for.

use std::collections::{HashMap, HashSet};

use inferna_core::{CallPart, Error, GenerationOptions, Result, ToolCall};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::fields::{leave_out, string};

/// The request's tools, by the names that the model knows them by.
#[derive(Debug, Default)]
pub(crate) struct Kinds(HashMap<String, Kind>);

/// A tool as the client knows it.
#[derive(Debug, Clone, Default)]
pub(super) struct Kind {
    pub name: String,
    pub namespace: Option<String>,
    /// Whether it takes free text.
    pub is_custom: bool,
}

/// Chat puts a tool's fields under its type, and Responses puts them beside it.
fn inner(tool: &Value) -> (&str, &Value) {
    let kind = tool["type"].as_str().unwrap_or("function");
    (kind, tool.get(kind).unwrap_or(tool))
}

impl Kinds {
    /// Sets `tools` and `tool_choice`.
    pub fn read(
        tools: &[Value],
        mut choice: Option<Value>,
        options: &mut GenerationOptions,
    ) -> Result<Self> {
        let mut found = Vec::new();
        let chosen = choice.as_ref().map(inner);
        for (index, tool) in tools.iter().enumerate() {
            let at = format!("tools[{index}]");
            let (namespace, members) = match tool["tools"].as_array() {
                Some(members) if tool["type"] == "namespace" => {
                    (Some(string(tool, "name", &at)?), &members[..])
                }
                _ => (None, std::slice::from_ref(tool)),
            };
            for (kind, fields) in members.iter().map(inner) {
                match kind {
                    "function" | "custom" => found.push((
                        namespace,
                        string(fields, "name", &at)?,
                        kind == "custom",
                        fields,
                    )),
                    _ => leave_out(kind, chosen.is_some_and(|(chosen, _)| chosen == kind))?,
                }
            }
        }
        // A tool may be declared again, as it is each time that a search finds it.
        let mut seen = HashSet::new();
        found.retain(|&(namespace, name, _, fields)| {
            seen.insert((namespace, name, fields.to_string()))
        });
        let mut uses = HashMap::<&str, usize>::new();
        found
            .iter()
            .for_each(|&(_, name, ..)| *uses.entry(name).or_default() += 1);
        let (mut kinds, mut functions) = (Self::default(), Vec::new());
        for (namespace, name, is_custom, fields) in found {
            let alias = qualified(namespace.filter(|_| uses[name] > 1), name);
            let parameters = match is_custom {
                true => free_text(&fields["format"]),
                false => fields["parameters"].clone(),
            };
            functions.push(json!({"name": alias, "description": fields["description"], "parameters": parameters, "strict": fields["strict"]}));
            kinds.0.insert(
                alias,
                Kind {
                    name: name.into(),
                    namespace: namespace.map(Into::into),
                    is_custom,
                },
            );
        }
        match chosen {
            Some(("allowed_tools", allowed)) => {
                let names = allowed["tools"]
                    .as_array()
                    .ok_or_else(|| Error::argument("tool_choice", "needs a list of tools"))?;
                functions.retain(|function| {
                    names
                        .iter()
                        .any(|tool| kinds.alias(inner(tool).1) == function["name"])
                });
                choice = Some(allowed["mode"].clone());
            }
            Some(("custom" | "function", fields)) if fields["name"].is_string() => {
                choice = Some(json!({"name": kinds.alias(fields)}))
            }
            _ => {}
        }
        options.tools = (!functions.is_empty()).then_some(functions);
        options.tool_choice = choice;
        Ok(kinds)
    }

    /// The tool that the model calls `alias`.
    pub(super) fn get(&self, alias: &str) -> Kind {
        let plain = || Kind {
            name: alias.into(),
            ..Kind::default()
        };
        self.0.get(alias).cloned().unwrap_or_else(plain)
    }

    /// What the model calls the tool that a call names.
    pub(super) fn alias(&self, call: &Value) -> Value {
        let long = call["name"]
            .as_str()
            .map(|name| qualified(call["namespace"].as_str(), name));
        long.filter(|long| self.0.contains_key(long))
            .map_or_else(|| call["name"].clone(), Value::from)
    }
}

fn qualified(namespace: Option<&str>, name: &str) -> String {
    namespace.map_or(name.into(), |namespace| format!("{namespace}__{name}"))
}

impl Kind {
    /// The field of a call that has its text.
    pub fn field(&self) -> &'static str {
        if self.is_custom { "input" } else { "arguments" }
    }
}

/// A call in the client's terms, as far as it has been written.
#[derive(Debug)]
pub(super) struct OpenCall {
    pub id: String,
    pub kind: Kind,
    pub text: String,
    /// A custom tool's arguments so far.
    json: String,
}

impl OpenCall {
    pub fn new(kinds: &Kinds, first: &CallPart) -> Self {
        Self {
            id: first.id.clone(),
            kind: kinds.get(&first.name),
            text: String::new(),
            json: String::new(),
        }
    }

    pub fn whole(kinds: &Kinds, call: &ToolCall) -> Self {
        let part = CallPart::new(
            call.id.clone(),
            call.name.clone(),
            call.arguments.to_string(),
        );
        let mut whole = Self::new(kinds, &part);
        whole.push(&part);
        whole
    }

    /// Returns what the part adds to the text.
    pub fn push(&mut self, part: &CallPart) -> String {
        let mut more = part.arguments.clone();
        if self.kind.is_custom {
            self.json += &more;
            // In the middle of an escape it is not yet JSON, however it is closed.
            let closed =
                |end: &str| serde_json::from_str::<Value>(&[&self.json, end].concat()).ok();
            let arguments = ["\"}", "}", ""]
                .into_iter()
                .find_map(closed)
                .unwrap_or_default();
            let input = arguments["input"]
                .as_str()
                .and_then(|input| input.get(self.text.len()..));
            more = input.unwrap_or_default().into();
        }
        self.text += &more;
        more
    }
}

/// A custom tool is a function of one string.
fn free_text(format: &Value) -> Value {
    let grammar = format.get("grammar").unwrap_or(format);
    let input = match (grammar["syntax"].as_str(), grammar["definition"].as_str()) {
        (Some("regex"), Some(pattern)) => {
            let pattern = pattern.trim_start_matches('^');
            let pattern = pattern
                .strip_suffix('$')
                .filter(|rest| !rest.ends_with('\\'))
                .unwrap_or(pattern);
            json!({"type": "string", "pattern": format!("^(?:{pattern})$")})
        }
        (_, Some(rules)) => {
            tracing::warn!("a custom tool's Lark grammar is shown to the model, and not enforced");
            json!({"type": "string", "description": format!("Text that follows this grammar:\n{rules}")})
        }
        _ => json!({"type": "string"}),
    };
    json!({"type": "object", "properties": {"input": input}, "required": ["input"], "additionalProperties": false})
}

/// Arguments that were cut off, or are not an object, are shown to the model as they were.
fn as_object(arguments: &Value) -> Value {
    let is_object =
        |text: &str| text.starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_ok();
    match arguments {
        Value::String(text) if is_object(text.trim()) || text.trim().is_empty() => {
            arguments.clone()
        }
        Value::Object(_) | Value::Null => arguments.clone(),
        _ => json!({"invalid_arguments": arguments}),
    }
}

/// An earlier call, of either kind, as templates take it.
pub(super) fn earlier_call(id: &Value, fields: &Value) -> Value {
    let arguments = fields.get("input").map_or_else(
        || as_object(&fields["arguments"]),
        |input| json!({"input": input}),
    );
    json!({"id": id, "name": fields["name"], "arguments": arguments})
}

pub(crate) fn earlier_chat_call(call: &Value) -> Value {
    earlier_call(&call["id"], inner(call).1)
}
