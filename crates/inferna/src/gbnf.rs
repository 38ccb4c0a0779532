//! JSON Schema as a GBNF grammar, for programs that want the grammar itself.

use inferna_core::{Error, Result};
use inferna_grammar::Schema;
use serde_json::{Map, Value};

/// Keywords that llama.cpp's converter would drop in silence.
const IGNORED: [&str; 15] = [
    "multipleOf",
    "uniqueItems",
    "contains",
    "not",
    "if",
    "patternProperties",
    "propertyNames",
    "minProperties",
    "maxProperties",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "unevaluatedProperties",
    "unevaluatedItems",
    "additionalItems",
];
/// llama.cpp's grammars take a count past 2,000 as no limit at all.
const MAX_COUNT: u64 = 1000;
const MAX_BYTES: usize = 1 << 18;

/// Writes the GBNF of JSON that fits `schema`, which may be in OpenAI's wrapper.
///
/// A keyword that GBNF cannot enforce is refused by name.
/// [`response_format`](crate::GenerationOptions::response_format) enforces more of them, and is faster.
pub fn json_schema_to_grammar(schema: &Value) -> Result<String> {
    let refuse = |reason: &str| Error::argument("schema", reason);
    let schema = Schema::from_response_format(schema).map_err(|error| match error {
        Error::InvalidArgument { reason, .. } => refuse(&reason),
        other => other,
    })?;
    let schema = schema.ok_or_else(|| refuse("describes no JSON"))?;
    if schema.json().to_string().len() > MAX_BYTES {
        return Err(refuse("is larger than 256 KiB"));
    }
    let mut dropped = None;
    schema.for_each(|schema| {
        dropped = dropped
            .take()
            .or_else(|| schema.keys().find(|key| is_dropped(key, schema)).cloned())
    });
    match dropped {
        Some(key) => Err(refuse(&format!(
            "GBNF cannot enforce this use of {key}; give the schema as response_format"
        ))),
        None => inferna_llama::schema_to_gbnf(schema.json()),
    }
}

fn is_dropped(key: &str, schema: &Map<String, Value>) -> bool {
    let value = &schema[key];
    let has = |key| schema.contains_key(key);
    let is_integer = |kind: &Value| {
        kind == "integer"
            || kind
                .as_array()
                .is_some_and(|kinds| !kinds.contains(&"number".into()))
    };
    match key {
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => {
            !schema.get("type").is_some_and(is_integer)
        }
        "minLength" | "maxLength" if has("pattern") || has("format") => true,
        "minLength" | "maxLength" | "minItems" | "maxItems" => value.as_u64() > Some(MAX_COUNT),
        "format" => {
            has("pattern")
                || !["date", "time", "date-time", "uuid"]
                    .iter()
                    .any(|known| value == known)
        }
        // The converter recurses on its brackets.
        "pattern" => value.as_str().is_none_or(|pattern| pattern.len() > 1000),
        "uniqueItems" => value != false,
        _ => IGNORED.contains(&key),
    }
}
