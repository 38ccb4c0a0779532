//! A `response_format`, as the JSON Schema that replies are held to.

use inferna_core::{Error, Result};
use serde_json::{Map, Value, json};

/// Keywords whose values are schemas by name, and those whose values are one schema or a list.
const NAMED: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
const UNNAMED: [&str; 7] = [
    "items",
    "prefixItems",
    "additionalItems",
    "additionalProperties",
    "anyOf",
    "oneOf",
    "allOf",
];

/// A JSON Schema.
#[derive(Debug, Clone, PartialEq)]
pub struct Schema(Value);

impl Schema {
    /// Takes a schema that is an object.
    pub fn new(schema: Value) -> Self {
        Self(schema)
    }

    /// Takes a schema, bare or in one of OpenAI's wrappers. `None` is plain text.
    pub fn from_response_format(format: &Value) -> Result<Option<Self>> {
        let refuse = |reason| Err(Error::argument("response_format", reason));
        let schema = match format["type"].as_str() {
            Some("text") => return Ok(None),
            Some("json_object") => format
                .get("schema")
                .cloned()
                .unwrap_or(json!({"type": "object"})),
            Some("json_schema") => {
                match format.get("json_schema").unwrap_or(format).get("schema") {
                    Some(schema) => schema.clone(),
                    None => return refuse("of type json_schema needs json_schema.schema"),
                }
            }
            _ => format.clone(),
        };
        match schema.as_object() {
            // Such keys would be taken for annotations, and the reply would be any JSON at all.
            Some(keys) if keys.get("schema").is_some_and(Value::is_object) => {
                refuse(r#"has a schema inside it, so it needs "type": "json_schema""#)
            }
            Some(keys) if !keys.is_empty() && !keys.keys().any(|key| restricts(key)) => {
                refuse("has no JSON Schema keyword, such as type or properties")
            }
            Some(_) => Ok(Some(Self(schema))),
            None => refuse("must be a JSON Schema object"),
        }
    }

    /// What to tell the model, if the schema has descriptions. The rest it cannot help following.
    pub fn instructions(&self) -> Option<String> {
        let mut described = false;
        self.for_each(|schema| described |= schema.contains_key("description"));
        described.then(|| format!("Reply with JSON that follows this schema:\n{}", self.0))
    }

    /// Calls `action` on the schema and on every schema inside it.
    pub fn for_each(&self, mut action: impl FnMut(&Map<String, Value>)) {
        visit(&mut self.0.clone(), &mut |schema| action(schema));
    }

    /// The schema itself.
    pub fn json(&self) -> &Value {
        &self.0
    }

    /// The schema narrowed to what is worth generating: fixed white space, and no keys beyond the
    /// listed ones unless it asks for them.
    pub fn for_generation(&self) -> Value {
        let mut schema = self.0.clone();
        // Where several schemas describe one object, each lists only some of its keys.
        let mut composed = false;
        visit(&mut schema, &mut |schema| {
            let refers = ["$ref", "anyOf", "oneOf"]
                .iter()
                .any(|key| schema.contains_key(*key));
            let lists = ["properties", "required", "minProperties"]
                .iter()
                .any(|key| schema.contains_key(*key));
            composed |= schema.contains_key("allOf") || (refers && lists);
        });
        if !composed {
            visit(&mut schema, &mut close);
        }
        visit(&mut schema, &mut exclude_whole_bounds);
        // Zod writes this for every record. It says nothing, and llguidance would refuse it.
        visit(&mut schema, &mut |schema| {
            schema
                .retain(|key, value| key != "propertyNames" || *value != json!({"type": "string"}))
        });
        schema["x-guidance"] =
            json!({"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": false});
        schema
    }
}

fn restricts(key: &str) -> bool {
    NAMED.contains(&key)
        || UNNAMED.contains(&key)
        || ["type", "enum", "const", "$ref", "pattern", "not", "if"].contains(&key)
}

fn close(schema: &mut Map<String, Value>) {
    let Some(listed) = schema.get("properties").and_then(Value::as_object) else {
        return;
    };
    let mut required = schema
        .get("required")
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    let needs_others = required.any(|key| key.as_str().is_none_or(|key| !listed.contains_key(key)));
    if !needs_others && !schema.contains_key("minProperties") {
        schema.entry("additionalProperties").or_insert(false.into());
        schema.entry("type").or_insert("object".into());
    }
}

/// In a range narrower than 1, llguidance 1.9 lets through an exclusive bound that is a whole
/// number. A bound just inside it is enforced.
fn exclude_whole_bounds(schema: &mut Map<String, Value>) {
    for (bound, opposite) in [
        ("exclusiveMinimum", ["maximum", "exclusiveMaximum"]),
        ("exclusiveMaximum", ["minimum", "exclusiveMinimum"]),
    ] {
        let number = |key: &str| schema.get(key)?.as_f64();
        let Some(whole) = number(bound).filter(|value| value.fract() == 0.0) else {
            continue;
        };
        let mut widths = opposite
            .into_iter()
            .filter_map(number)
            .map(|other| other - whole);
        if let Some(width) = widths.find(|width| width.abs() < 1.0) {
            schema.insert(bound.into(), (whole + width / 1024.0).into());
        }
    }
}

/// Calls `action` on a schema and on every schema inside it.
fn visit(schema: &mut Value, action: &mut dyn FnMut(&mut Map<String, Value>)) {
    match schema {
        Value::Array(list) => list.iter_mut().for_each(|schema| visit(schema, action)),
        Value::Object(schema) => {
            action(schema);
            for (key, value) in schema {
                match value {
                    Value::Object(named) if NAMED.contains(&key.as_str()) => {
                        named.values_mut().for_each(|schema| visit(schema, action));
                    }
                    _ if UNNAMED.contains(&key.as_str()) => visit(value, action),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schema(format: Value) -> Schema {
        Schema::from_response_format(&format).unwrap().unwrap()
    }

    #[test]
    fn wrappers_give_the_schema_inside() {
        let inner = json!({"type": "integer"});
        for format in [
            json!({"type": "json_schema", "json_schema": {"name": "n", "schema": inner}}),
            json!({"type": "json_schema", "name": "n", "schema": inner}),
            json!({"type": "json_object", "schema": inner}),
        ] {
            assert_eq!(schema(format), schema(inner.clone()));
        }
        assert_eq!(
            Schema::from_response_format(&json!({"type": "text"})),
            Ok(None)
        );
        for wrong in [
            json!({"name": "string"}),
            json!({"schema": inner}),
            json!("json"),
        ] {
            assert!(Schema::from_response_format(&wrong).is_err());
        }
    }

    #[test]
    fn a_key_named_description_is_not_a_description() {
        assert_eq!(
            schema(json!({"properties": {"description": {}}})).instructions(),
            None
        );
        assert!(
            schema(json!({"items": {"description": "a"}}))
                .instructions()
                .is_some()
        );
    }

    #[test]
    fn only_objects_that_list_all_their_keys_are_closed() {
        let closed = |format| {
            schema(format)
                .for_generation()
                .to_string()
                .contains("additionalProperties")
        };
        assert!(closed(json!({"items": {"properties": {"a": {}}}})));
        assert!(!closed(json!({"properties": {"a": {}}, "required": ["b"]})));
        assert!(!closed(
            json!({"allOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]})
        ));
    }
}
