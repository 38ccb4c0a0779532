//! The tools of a request, and which of them it may call.

use inferna_core::{Error, GenerationOptions, Result};
use serde_json::{Value, json};

const MAX_TOOLS: usize = 512;
const MAX_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Tool {
    pub name: String,
    description: String,
    pub parameters: Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Choice {
    Auto,
    None,
    Required,
    Only(usize),
}

/// At least one tool, with the rules for calling them.
#[derive(Debug, Clone, PartialEq)]
pub struct Tools {
    pub(crate) list: Vec<Tool>,
    pub(crate) choice: Choice,
    pub(crate) parallel: bool,
}

impl Tools {
    /// Reads `tools`, `tool_choice` and `parallel_tool_calls`.
    pub fn of(options: &GenerationOptions) -> Result<Option<Self>> {
        let given = options.tools.as_deref().unwrap_or_default();
        if given.len() > MAX_TOOLS || json!(given).to_string().len() > MAX_BYTES {
            return Err(Error::too_large(
                "tools",
                format!("takes up to {MAX_TOOLS} tools and 1 MiB"),
            ));
        }
        let mut list: Vec<Tool> = Vec::new();
        for (index, tool) in given.iter().enumerate() {
            let refuse = |why| Error::argument(format!("tools[{index}]"), why);
            let tool = Tool::read(tool).map_err(refuse)?;
            if list.iter().any(|other| other.name == tool.name) {
                return Err(refuse(format!(
                    "an earlier tool is also named {}",
                    tool.name
                )));
            }
            list.push(tool);
        }
        let choice = options
            .tool_choice
            .as_ref()
            .map_or(Ok(Choice::Auto), |choice| Choice::read(choice, &list));
        let choice = choice.map_err(|why| Error::argument("tool_choice", why))?;
        let parallel =
            options.parallel_tool_calls != Some(false) && !matches!(choice, Choice::Only(_));
        Ok((!list.is_empty()).then_some(Self {
            list,
            choice,
            parallel,
        }))
    }

    /// Whether the reply has to be a call.
    pub fn must_call(&self) -> bool {
        matches!(self.choice, Choice::Required | Choice::Only(_))
    }

    /// Those that the reply may call.
    pub(crate) fn callable(&self) -> &[Tool] {
        match self.choice {
            Choice::None => &[],
            Choice::Only(index) => &self.list[index..=index],
            _ => &self.list,
        }
    }

    /// The tools as templates expect them.
    pub(crate) fn definitions(&self) -> Value {
        self.list.iter().map(Tool::definition).collect()
    }
}

impl Tool {
    pub fn read(tool: &Value) -> Result<Self, String> {
        if tool.get("type").is_some_and(|kind| kind != "function") {
            return Err(format!(
                "has the type {}, and only function is known",
                tool["type"]
            ));
        }
        let function = tool.get("function").unwrap_or(tool);
        let fields = function
            .as_object()
            .ok_or(r#"must be {"type": "function", "function": {...}}"#)?;
        let known = ["type", "name", "description", "parameters", "strict"];
        if let Some(key) = fields.keys().find(|key| !known.contains(&key.as_str())) {
            return Err(format!("has an unknown field, {key}"));
        }
        let allowed = |c: char| c.is_ascii_alphanumeric() || "_-.:/".contains(c);
        let name = function["name"]
            .as_str()
            .filter(|name| (1..=128).contains(&name.len()) && name.chars().all(allowed));
        let name = name.ok_or("needs a name of 1 to 128 letters, digits and _-.:/")?;
        let description = match &function["description"] {
            Value::Null => "",
            text => text.as_str().ok_or("its description must be text")?,
        };
        let mut parameters = match &function["parameters"] {
            Value::Null => Default::default(),
            schema => schema
                .as_object()
                .cloned()
                .ok_or("its parameters must be a JSON Schema")?,
        };
        if parameters.is_empty() {
            parameters.insert("properties".into(), json!({}));
        }
        let describes = ["type", "properties", "$ref", "anyOf", "oneOf", "allOf"]
            .iter()
            .any(|key| parameters.contains_key(*key));
        if !describes || parameters.entry("type").or_insert("object".into()) != "object" {
            return Err("its parameters must be the JSON Schema of an object".into());
        }
        Ok(Self {
            name: name.into(),
            description: description.into(),
            parameters: parameters.into(),
        })
    }

    pub fn definition(&self) -> Value {
        let Self {
            name,
            description,
            parameters,
        } = self;
        json!({"type": "function", "function": {"name": name, "description": description, "parameters": parameters}})
    }
}

impl Choice {
    fn read(choice: &Value, tools: &[Tool]) -> Result<Self, String> {
        let name = match choice.as_str() {
            Some("auto") => return Ok(Self::Auto),
            Some("none") => return Ok(Self::None),
            Some("required") if !tools.is_empty() => return Ok(Self::Required),
            Some(name) => Some(name),
            None => choice.get("function").unwrap_or(choice)["name"].as_str(),
        };
        match tools
            .iter()
            .position(|tool| Some(tool.name.as_str()) == name)
        {
            Some(index) => Ok(Self::Only(index)),
            None if tools.is_empty() => Err("needs tools".into()),
            None => Err(format!(
                "must be auto, required, none or the name of one of the tools, not {choice}"
            )),
        }
    }
}
