//! JSON Schema as a GBNF grammar, for programs that want the grammar itself.

use std::collections::HashSet;

use inferna_core::{Error, Result};
use inferna_grammar::{Schema, for_each_schema, on_deep_stack, response_schema};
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
/// The converter names rules after them, with a regular expression that recurses on each byte.
const MAX_NAME_BYTES: usize = 500;
/// About a second. It takes time as the square of the optional keys of an object.
const MAX_WORK: usize = 300_000;

/// Writes the GBNF of JSON that fits `schema`, which may be in OpenAI's wrapper.
///
/// A keyword that GBNF cannot enforce is refused by name.
/// [`response_format`](crate::GenerationOptions::response_format) enforces more of them, and is faster.
pub fn json_schema_to_grammar(schema: &Value) -> Result<String> {
    let refuse = |reason: &str| Error::argument("schema", reason);
    let schema = response_schema(schema).map_err(|error| match error {
        Error::InvalidArgument { reason, .. } => refuse(&reason),
        other => other,
    })?;
    let schema = schema.ok_or_else(|| refuse("describes no JSON"))?;
    if schema.to_string().len() > MAX_BYTES {
        return Err(refuse("is larger than 256 KiB"));
    }
    let mut dropped = None;
    let (mut longest, mut work) = (0, 0);
    for_each_schema(&schema, |schema| {
        let named = ["properties", "$defs", "definitions"]
            .map(|key| schema.get(key).and_then(Value::as_object));
        let names = named
            .into_iter()
            .flatten()
            .flat_map(Map::keys)
            .map(String::as_str);
        for name in names.chain(schema.get("$ref").and_then(Value::as_str)) {
            (longest, work) = (longest.max(name.len()), work + 50 + 5 * name.len());
        }
        let required = schema
            .get("required")
            .and_then(Value::as_array)
            .map(|names| names.iter().collect::<HashSet<_>>());
        let keys = named[0].into_iter().flat_map(Map::keys);
        work += keys
            .filter(|key| {
                !required
                    .as_ref()
                    .is_some_and(|names| names.contains(&Value::from(key.as_str())))
            })
            .count()
            .pow(2);
        dropped = dropped
            .take()
            .or_else(|| schema.keys().find(|key| is_dropped(key, schema)).cloned())
    });
    if longest > MAX_NAME_BYTES {
        return Err(refuse(&format!(
            "has a key or a $ref of more than {MAX_NAME_BYTES} bytes"
        )));
    }
    if work > MAX_WORK {
        return Err(refuse(
            "has too many keys for GBNF; give it as response_format",
        ));
    }
    match dropped {
        Some(key) => Err(refuse(&format!(
            "GBNF cannot enforce this use of {key}; give the schema as response_format"
        ))),
        None => match Schema::new(&schema)?.fault() {
            Some(fault) => Err(refuse(fault)),
            None => on_deep_stack(|| inferna_llama::schema_to_gbnf(&schema))?,
        },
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
