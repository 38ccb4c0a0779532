//! Anthropic's dialect: the request of `/v1/messages`.

mod output;

use inferna_core::{Error, GenerationOptions, Result};
pub use output::{MessageObject, TokenCount};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::output::MessageWriter;
use crate::fields::{TextOr, leave_out, string, text_part};
use crate::openai::messages::drop_billing_header;
use crate::{Dialect, ExtraFields, Prompt, TextRequest, Translate};

/// Any of inferna's generation options may be added.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct MessagesRequest {
    model: Option<String>,
    /// If the last is the assistant's, it is continued.
    messages: Vec<Turn>,
    system: Option<TextOr<Value>>,
    stream: Option<bool>,
    /// Tools that Anthropic defines or runs are left out.
    tools: Option<Vec<Value>>,
    tool_choice: Option<ToolChoice>,
    thinking: Option<Thinking>,
    output_config: Option<OutputConfig>,
    output_format: Option<Value>,
    #[serde(flatten)]
    rest: ExtraFields,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Turn {
    #[schemars(extend("enum" = ["user", "assistant", "system"]))]
    role: String,
    /// Text, or blocks of type `text`, `image`, `document`, `search_result`, `thinking`, `tool_use` and `tool_result`.
    content: TextOr<Value>,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct ToolChoice {
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["auto", "any", "none", "tool"]))]
    kind: String,
    name: Option<String>,
    disable_parallel_tool_use: Option<bool>,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Thinking {
    /// Any but `disabled` turns reasoning on, if the model has it.
    #[serde(rename = "type")]
    kind: String,
    /// The most tokens of reasoning, after which the answer begins.
    budget_tokens: Option<usize>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
struct OutputConfig {
    format: Option<Value>,
    effort: Option<String>,
}

impl Translate for MessagesRequest {
    const DIALECT: Dialect = Dialect::Anthropic;
    type Answer = MessageObject;

    fn translate(self) -> Result<TextRequest> {
        let mut options: GenerationOptions = self.rest.into_options()?;
        let output = self.output_config.unwrap_or_default();
        options.response_format = output
            .format
            .or(self.output_format)
            .or(options.response_format);
        if let Some(effort) = output.effort {
            options
                .chat_template_kwargs
                .get_or_insert_default()
                .insert("reasoning_effort".into(), effort.into());
        }
        let reasons_if_able = self
            .thinking
            .as_ref()
            .is_some_and(|thinking| thinking.kind != "disabled");
        if self.thinking.is_some() && !reasons_if_able {
            options.reasoning = Some(false);
        }
        let budget = self.thinking.and_then(|thinking| thinking.budget_tokens);
        options.reasoning_budget = budget.or(options.reasoning_budget);
        read_tools(
            &self.tools.unwrap_or_default(),
            self.tool_choice,
            &mut options,
        )?;
        let mut system = self
            .system
            .map(|system| system.into_list(text_part))
            .unwrap_or_default();
        drop_billing_header(&mut system);
        let mut messages = Vec::from_iter(
            (!system.is_empty()).then(|| json!({"role": "system", "content": system})),
        );
        for (index, turn) in self.messages.into_iter().enumerate() {
            add_turn(&mut messages, turn, &format!("messages[{index}]"))?;
        }
        let writer = MessageWriter::new(options.max_tokens);
        let request = TextRequest::new(
            self.model,
            vec![Prompt::Messages(messages)],
            options,
            writer,
        );
        Ok(TextRequest {
            reasons_if_able,
            stream: self.stream == Some(true),
            ..request
        }
        .continuing_a_last_reply())
    }
}

fn read_tools(
    tools: &[Value],
    choice: Option<ToolChoice>,
    options: &mut GenerationOptions,
) -> Result<()> {
    for (index, tool) in tools.iter().enumerate() {
        match tool["type"].as_str().unwrap_or("custom") {
            "custom" => {
                let name = string(tool, "name", &format!("tools[{index}]"))?;
                options.tools.get_or_insert_default().push(json!({"name": name, "description": tool["description"], "parameters": tool["input_schema"], "strict": tool["strict"]}));
            }
            kind => leave_out(
                kind,
                choice.as_ref().is_some_and(|choice| {
                    choice.name.is_some() && choice.name.as_deref() == tool["name"].as_str()
                }),
            )?,
        }
    }
    if let Some(choice) = choice {
        options.parallel_tool_calls = choice.disable_parallel_tool_use.map(|disabled| !disabled);
        options.tool_choice = Some(match choice.kind.as_str() {
            "any" => json!("required"),
            "tool" => json!({"name": choice.name}),
            "auto" | "none" => choice.kind.into(),
            _ => {
                return Err(Error::argument(
                    "tool_choice.type",
                    "must be auto, any, none or tool",
                ));
            }
        });
    }
    Ok(())
}

/// Each result in a turn becomes a message of its own, ahead of the rest.
fn add_turn(messages: &mut Vec<Value>, turn: Turn, at: &str) -> Result<()> {
    let mut parts = Vec::new();
    let mut calls = Vec::new();
    let mut thoughts = None::<String>;
    let before = messages.len();
    for block in turn.content.into_list(text_part) {
        match string(&block, "type", at)? {
            "thinking" => *thoughts.get_or_insert_default() += string(&block, "thinking", at)?,
            "redacted_thinking" => {}
            "tool_use" => calls.push(
                json!({"id": block["id"], "name": block["name"], "arguments": block["input"]}),
            ),
            "tool_result" => {
                let mut result =
                    Vec::from_iter((block["is_error"] == true).then(|| text_part("Error:")));
                add_content(&mut result, &block["content"], at)?;
                messages.push(json!({"role": "tool", "tool_call_id": string(&block, "tool_use_id", at)?, "content": result}));
            }
            _ => add_block(&mut parts, &block, at)?,
        }
    }
    if !parts.is_empty() || !calls.is_empty() || messages.len() == before {
        messages.push(json!({"role": turn.role, "content": parts, "tool_calls": calls, "reasoning_content": thoughts}));
    }
    Ok(())
}

fn add_content(parts: &mut Vec<Value>, content: &Value, at: &str) -> Result<()> {
    match content {
        Value::Array(blocks) => {
            return blocks
                .iter()
                .try_for_each(|block| add_block(parts, block, at));
        }
        Value::Null => {}
        text => parts.push(text_part(text.clone())),
    }
    Ok(())
}

/// A block that no model can read keeps only its type.
fn add_block(parts: &mut Vec<Value>, block: &Value, at: &str) -> Result<()> {
    let source = &block["source"];
    let picture = |url: String| json!({"type": "image_url", "image_url": url});
    let headings = ["title", "source", "context"]
        .into_iter()
        .filter_map(|field| block[field].as_str())
        .map(text_part);
    match (string(block, "type", at)?, source["type"].as_str()) {
        ("text", _) => parts.push(text_part(string(block, "text", at)?)),
        ("document", Some("text")) => {
            parts.extend(headings.chain([text_part(string(source, "data", at)?)]))
        }
        ("document", Some("content")) => {
            parts.extend(headings);
            add_content(parts, &source["content"], at)?;
        }
        ("search_result", _) => {
            parts.extend(headings);
            add_content(parts, &block["content"], at)?;
        }
        ("tool_reference", _) => {
            let name = string(block, "tool_name", at)?;
            parts.push(text_part(format!("The tool {name} is available.")));
        }
        ("image", Some("base64")) => parts.push(picture(format!(
            "data:;base64,{}",
            string(source, "data", at)?
        ))),
        ("image", Some("url")) => parts.push(picture(string(source, "url", at)?.into())),
        (kind, _) => parts.push(json!({"type": kind})),
    }
    Ok(())
}
