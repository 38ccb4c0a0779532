//! OpenAI's kinds of tool as plain functions, and calls back in the kind that was asked for.

use std::collections::HashMap;

use inferna_core::{Error, GenerationOptions, Result, ToolCall};
use serde_json::{Value, json};

use crate::fields::{leave_out, string};

#[derive(Debug, Default)]
pub(super) struct Kinds {
    /// The tools that take free text.
    custom: Vec<String>,
    namespaces: HashMap<String, String>,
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
        let (mut kinds, mut functions) = (Self::default(), Vec::new());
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
                if !["function", "custom"].contains(&kind) {
                    leave_out(kind, chosen.is_some_and(|(chosen, _)| chosen == kind))?;
                    continue;
                }
                let name = string(fields, "name", &at)?;
                kinds
                    .namespaces
                    .extend(namespace.map(|namespace| (name.into(), namespace.into())));
                kinds.custom.extend((kind == "custom").then(|| name.into()));
                let parameters = if kind == "custom" {
                    free_text(&fields["format"])
                } else {
                    fields["parameters"].clone()
                };
                functions.push(json!({"name": name, "description": fields["description"], "parameters": parameters, "strict": fields["strict"]}));
            }
        }
        match chosen {
            Some(("allowed_tools", allowed)) => {
                let names = allowed["tools"]
                    .as_array()
                    .ok_or_else(|| Error::argument("tool_choice", "needs a list of tools"))?;
                functions.retain(|function| {
                    names
                        .iter()
                        .any(|tool| inner(tool).1["name"] == function["name"])
                });
                choice = Some(allowed["mode"].clone());
            }
            Some(("custom", fields)) => choice = Some(json!({"name": fields["name"]})),
            _ => {}
        }
        options.tools = (!functions.is_empty()).then_some(functions);
        options.tool_choice = choice;
        Ok(kinds)
    }

    /// The text of a call to a custom tool.
    pub fn input<'a>(&self, call: &'a ToolCall) -> Option<&'a str> {
        call.arguments["input"]
            .as_str()
            .filter(|_| self.custom.contains(&call.name))
    }

    pub fn namespace(&self, call: &ToolCall) -> Option<&String> {
        self.namespaces.get(&call.name)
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

/// An earlier call, of either kind, as templates take it.
pub(super) fn earlier_call(id: &Value, fields: &Value) -> Value {
    let arguments = fields.get("input").map_or_else(
        || fields["arguments"].clone(),
        |input| json!({"input": input}),
    );
    json!({"id": id, "name": fields["name"], "arguments": arguments})
}

pub(super) fn earlier_chat_call(call: &Value) -> Value {
    earlier_call(&call["id"], inner(call).1)
}
