//! The input is a JSON Schema.

use inferna_core::parse_json;
use inferna_grammar::{Rule, Schema};
use serde_json::{Value, json};

pub fn seeds() -> Vec<Vec<u8>> {
    [
        json!({"properties": {"a": {"$ref": "#/$defs/a"}}, "required": ["a"], "$defs": {"a": {"type": "string", "pattern": "^(?!a)[\\w-.]{2}$", "maxLength": 3}}}),
        json!({"oneOf": [{"type": "integer", "multipleOf": 7}, {"type": "number", "exclusiveMinimum": -0.5, "maximum": 1e3}]}),
        json!({"type": "array", "items": {"enum": [1, "a", null]}, "uniqueItems": true, "minItems": 1, "not": {"maxItems": 1}}),
        json!({"type": "object", "patternProperties": {"^x$": {"const": 1}}, "propertyNames": {"format": "ipv4"}, "maxProperties": 0, "if": {"required": ["a"]}, "then": false}),
    ]
    .map(|schema| schema.to_string().into())
    .into()
}

pub fn run(input: &[u8]) -> bool {
    let Ok(given) = serde_json::from_slice::<Value>(input) else {
        return false;
    };
    let schema = Schema::new(&given).unwrap();
    let reply = crate::rules::follow(Rule::Json(&schema), input);
    reply.is_some_and(|reply| {
        schema
            .misfit(&parse_json(str::from_utf8(&reply).unwrap()).unwrap())
            .is_none()
    })
}
