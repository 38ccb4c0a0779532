//! The tools of a request, and which of them it may call.

use std::sync::Arc;

use inferna_core::{Error, GenerationOptions, Result};
use inferna_grammar::{Budget, Schema, check_size};
use serde_json::{Value, json};

const MAX_TOOLS: usize = 512;

#[derive(Debug, Clone)]
pub(crate) struct Tool {
    pub name: String,
    description: String,
    parameters: Value,
    pub schema: Arc<Schema>,
    /// Whether a call that does not fit fails the reply, and is not passed on.
    pub strict: bool,
    /// Whether `tool_choice` names it.
    chosen: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Choice {
    Auto,
    None,
    Required,
    Only(usize),
}

/// At least one tool, with the rules for calling them.
#[derive(Debug, Clone)]
pub struct Tools {
    pub(crate) list: Vec<Tool>,
    pub(crate) choice: Choice,
    pub(crate) parallel: bool,
    /// The options that it was read from.
    pub(crate) key: String,
}

impl Tools {
    /// The same for any two requests that have the same tools and rules.
    pub fn key(options: &GenerationOptions) -> String {
        let given = options.tools.as_deref().unwrap_or_default();
        serde_json::to_string(&(given, &options.tool_choice, options.parallel_tool_calls))
            .unwrap_or_default()
    }

    /// Reads `tools`, `tool_choice` and `parallel_tool_calls`.
    pub fn of(options: &GenerationOptions) -> Result<Option<Self>> {
        let (given, key) = (
            options.tools.as_deref().unwrap_or_default(),
            Self::key(options),
        );
        if given.len() > MAX_TOOLS {
            return Err(Error::too_large(
                "tools",
                format!("takes up to {MAX_TOOLS} tools"),
            ));
        }
        check_size("tools", &key, true)?;
        let mut budget = Budget::default();
        let mut list: Vec<Tool> = Vec::new();
        for (index, tool) in given.iter().enumerate() {
            let refuse = |why| Error::argument(format!("tools[{index}]"), why);
            let tool =
                Tool::read(tool, |schema| Schema::within(schema, &mut budget)).map_err(refuse)?;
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
        for (index, tool) in list.iter_mut().enumerate() {
            tool.chosen = choice == Choice::Only(index);
            let tolerated = tool
                .schema
                .fault()
                .map_or(Ok(()), |fault| tool.tolerate(fault));
            tolerated.map_err(|why| Error::argument(format!("tools[{index}]"), why))?;
        }
        let parallel =
            options.parallel_tool_calls != Some(false) && !matches!(choice, Choice::Only(_));
        Ok((!list.is_empty()).then_some(Self {
            list,
            choice,
            parallel,
            key,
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
    pub fn read(
        tool: &Value,
        compile: impl FnOnce(&Value) -> Result<Schema>,
    ) -> Result<Self, String> {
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
        // A mapping from names to types would be taken for annotations, and allow anything.
        let describes = [
            "type",
            "properties",
            "additionalProperties",
            "patternProperties",
            "required",
            "$ref",
            "$schema",
            "title",
            "anyOf",
            "oneOf",
            "allOf",
        ];
        let describes = describes.iter().any(|key| parameters.contains_key(*key));
        let kind = parameters.entry("type").or_insert("object".into());
        if !describes
            || !(kind == "object"
                || kind
                    .as_array()
                    .is_some_and(|kinds| kinds.contains(&"object".into())))
        {
            return Err(format!(
                "the parameters of {name} must be the JSON Schema of an object"
            ));
        }
        let parameters = parameters.into();
        Ok(Self {
            name: name.into(),
            description: description.into(),
            schema: compile(&parameters)
                .map_err(|error| error.to_string())?
                .into(),
            parameters,
            strict: function["strict"] == true,
            chosen: false,
        })
    }

    /// A fault in one tool's schema fails a request only if that insists on the tool.
    pub fn tolerate(&self, fault: &str) -> Result<(), String> {
        let fault = format!("the parameters of {}: {fault}", self.name);
        if self.strict || self.chosen {
            return Err(fault);
        }
        tracing::warn!("{fault}; that is not enforced");
        Ok(())
    }

    pub fn definition(&self) -> Value {
        let Self {
            name,
            description,
            parameters,
            ..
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
