//! The schema compiler, for Python's agents, which write calls as lines of a transcript.

use inferna_core::{Error, Result};
use inferna_grammar::{Budget, Field, Lark, Notation, Schema, on_deep_stack, response_schema};
use serde_json::{Value, json};

/// The rule for a tool's arguments as one object. If each stands alone, also its key, its rule,
/// whether it is required, and its type if any value of that will do.
pub type ToolRules = (
    String,
    Option<Vec<(String, String, bool, Option<&'static str>)>>,
);

/// Why a value does not fit a schema, which may be in OpenAI's wrapper.
pub fn misfit(schema: &Value, value: &Value) -> Result<Option<String>> {
    let unwrapped = response_schema(schema).ok().flatten();
    Ok(Schema::new(unwrapped.as_ref().unwrap_or(schema))?.misfit(value))
}

/// What is wrong with a tool's parameters, and so is not enforced.
pub fn schema_fault(schema: &Value) -> Result<Option<String>> {
    Ok(Schema::new(schema)?.fault().map(Into::into))
}

/// Lark for a reply to a `response_format`.
pub fn answer_rule(format: &Value) -> Result<String> {
    let refuse = |reason| Error::argument("answer_type", reason);
    let schema =
        Schema::new(&response_schema(format)?.ok_or_else(|| refuse("describes no JSON".into()))?)?;
    let grammar = on_deep_stack(|| Lark::of_json(&schema))?.map_err(refuse)?;
    Ok(format!("%lark {{\n{grammar}}}"))
}

/// The definitions of some rules, and their names for the parameters of each tool.
pub fn tool_rules(tools: &[Value]) -> Result<(String, Vec<ToolRules>)> {
    let none = json!({"properties": {}});
    on_deep_stack(|| {
        let (mut lark, mut budget) = (Lark::default(), Budget::default());
        let (mut used, mut rules) = (Vec::new(), Vec::new());
        for (index, tool) in tools.iter().enumerate() {
            // As in `tools`, an empty schema means no parameters.
            let schema =
                Schema::within(if *tool == json!({}) { &none } else { tool }, &mut budget)?;
            let (whole, fields) =
                match lark.arguments(&schema, &Notation::Json, tools.len() - index) {
                    Ok(arguments) => (arguments.whole, arguments.fields),
                    Err(_) => (lark.any_arguments(&Notation::Json), None),
                };
            used.extend(
                fields
                    .iter()
                    .flatten()
                    .map(|field| field.value)
                    .chain([whole]),
            );
            let named = |field: Field| {
                (
                    field.name,
                    lark.name(field.value),
                    field.required,
                    field.free_type,
                )
            };
            rules.push((
                lark.name(whole),
                fields.map(|fields| fields.into_iter().map(named).collect()),
            ));
        }
        Ok((lark.definitions(&used), rules))
    })?
}
