//! Gives a template its messages and tools, in the shapes that it reads.

use inferna_core::Result;
use jiff::ZonedDateTime;
use jiff::fmt::strtime;
use serde_json::{Map, Value, json};

use crate::calls::spaced;
use crate::{Message, Role};

/// What a template can read.
pub type Variables = Map<String, Value>;

/// A bare template.
pub trait Renderer: Send + Sync {
    /// Renders `messages`, `add_generation_prompt` and any other variables.
    fn render(&self, variables: &Variables) -> Result<String>;
}

/// How a vocabulary spells its special tokens.
#[derive(Debug, Clone, Default)]
#[allow(missing_docs)]
pub struct Spellings {
    pub bos: String,
    pub eos: String,
    /// Those that end a reply.
    pub ends: Vec<String>,
    pub all: Vec<String>,
}

/// Where a template looks for the reasoning of an earlier turn.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum ThoughtField {
    #[default]
    Usual,
    Named(&'static str),
    /// In a part of the content, as Mistral's do.
    Part,
}

/// The shapes that differ between templates.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Shapes {
    /// Content has to be a list of parts, as some templates of models that see expect.
    pub parts: bool,
    /// A call without text has null for its content.
    pub null_content: bool,
    pub arguments_as_text: bool,
    pub thought: ThoughtField,
    /// Each of the assistant's turns needs reasoning, if only an empty one.
    pub needs_thought: bool,
    /// It needs `functions`, which is the tools as JSON, and `datetime`.
    pub functions: bool,
    /// Each parameter of a tool needs a description, if only an empty one.
    pub needs_descriptions: bool,
}

pub(crate) struct Binding {
    renderer: Box<dyn Renderer>,
    constants: Variables,
}

impl Binding {
    pub fn new(renderer: Box<dyn Renderer>, spellings: &Spellings) -> Self {
        let constants = [("bos_token", &spellings.bos), ("eos_token", &spellings.eos)];
        let constants = constants.map(|(name, spelling)| (name.into(), json!(spelling)));
        Self {
            renderer,
            constants: constants.into_iter().collect(),
        }
    }

    pub fn render(
        &self,
        shapes: Shapes,
        messages: &[Message],
        extra: Variables,
        open_reply: bool,
    ) -> Result<String> {
        let mut variables = self.constants.clone();
        if shapes.functions {
            let tools = extra
                .get("tools")
                .and_then(Value::as_array)
                .into_iter()
                .flatten();
            let functions = tools.map(|tool| tool["function"].clone()).collect();
            let now = strtime::format("%b %d %Y", &ZonedDateTime::now()).unwrap_or_default();
            variables.insert("functions".into(), spaced(&functions).into());
            variables.insert("datetime".into(), now.into());
        }
        variables.extend(extra);
        if let Some(Value::Array(tools)) = variables
            .get_mut("tools")
            .filter(|_| shapes.needs_descriptions)
        {
            tools.iter_mut().for_each(describe_parameters);
        }
        let messages = messages.iter().map(|message| shapes.of(message));
        variables.insert("messages".into(), messages.collect());
        variables.insert("add_generation_prompt".into(), open_reply.into());
        self.renderer.render(&variables)
    }
}

fn describe_parameters(tool: &mut Value) {
    let parameters = tool.pointer_mut("/function/parameters/properties");
    let parameters = parameters
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten();
    for parameter in parameters.filter_map(|(_, parameter)| parameter.as_object_mut()) {
        parameter.entry("description").or_insert("".into());
    }
}

impl Shapes {
    fn of(self, message: &Message) -> Value {
        let thought = message.details.get("reasoning_content");
        let part = json!({"type": "text", "text": message.text()});
        let mut value = message.with_content(match (message.text(), thought) {
            (text, Some(thought)) if self.thought == ThoughtField::Part => {
                let thought = json!({"type": "thinking", "thinking": thought});
                [thought]
                    .into_iter()
                    .chain((!text.is_empty()).then_some(part))
                    .collect()
            }
            ("", _) if message.has_calls() && self.null_content => Value::Null,
            _ if self.parts => json!([part]),
            (text, _) => text.into(),
        });
        match (thought, self.thought) {
            (Some(thought), ThoughtField::Named(name)) => value[name] = thought.clone(),
            (None, _) if self.needs_thought && message.role == Role::Assistant => {
                value["reasoning_content"] = "".into();
            }
            _ => {}
        }
        let calls = value.get_mut("tool_calls").and_then(Value::as_array_mut);
        for call in calls
            .into_iter()
            .flatten()
            .filter(|_| self.arguments_as_text)
        {
            call["function"]["arguments"] = spaced(&call["function"]["arguments"]).into();
        }
        value
    }
}
