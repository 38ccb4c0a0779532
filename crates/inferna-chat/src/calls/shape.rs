//! What of a JSON Schema the notations other than JSON can express.
//!
//! The rest is written as JSON inside them, so that no constraint is ever dropped.

use serde_json::Value;

/// Keywords that restrict nothing.
const NOTES: [&str; 12] = [
    "title",
    "description",
    "default",
    "examples",
    "deprecated",
    "readOnly",
    "writeOnly",
    "$comment",
    "$schema",
    "$id",
    "$defs",
    "definitions",
];
const MAX_REFERENCES: usize = 4;

pub(super) fn has_only(schema: &Value, keywords: &[&str]) -> bool {
    let known = |key: &String| NOTES.contains(&key.as_str()) || keywords.contains(&key.as_str());
    schema
        .as_object()
        .is_some_and(|schema| schema.keys().all(known))
}

/// The schema as a union of others, with references followed.
pub(super) fn alternatives(schema: &Value, root: &Value) -> Vec<Value> {
    fn add(schema: &Value, root: &Value, references: usize, found: &mut Vec<Value>) {
        let target = schema["$ref"]
            .as_str()
            .and_then(|path| root.pointer(path.strip_prefix('#')?));
        match (target, &schema["anyOf"], &schema["type"]) {
            (Some(target), ..)
                if has_only(schema, &["$ref"]) && references > 0 && found.len() < 64 =>
            {
                add(target, root, references - 1, found);
            }
            (_, Value::Array(list), _) if has_only(schema, &["anyOf"]) => {
                list.iter()
                    .for_each(|schema| add(schema, root, references, found));
            }
            (.., Value::Array(types)) if schema.get("enum").is_none() => {
                found.extend(types.iter().map(|kind| {
                    let mut single = schema.clone();
                    single["type"] = kind.clone();
                    single
                }))
            }
            _ => found.push(schema.clone()),
        }
    }
    let mut found = Vec::new();
    add(schema, root, MAX_REFERENCES, &mut found);
    found
}

/// Strings that need no quoting rules to be enforced.
pub(super) enum Strings {
    Any { least: u64, most: Option<u64> },
    OneOf(Vec<String>),
}

impl Strings {
    pub fn of(schema: &Value) -> Option<Self> {
        if schema["type"] == "string" && has_only(schema, &["type", "minLength", "maxLength"]) {
            let (least, most) = (schema["minLength"].as_u64(), schema["maxLength"].as_u64());
            return Some(Self::Any {
                least: least.unwrap_or(0),
                most,
            });
        }
        let listed = match (schema.get("const"), schema.get("enum")) {
            (Some(only), None) => std::slice::from_ref(only),
            (None, Some(Value::Array(list))) if !list.is_empty() => list,
            _ => return None,
        };
        // Every closing mark has a `<`, so these cannot end a value early.
        let text = |value: &Value| {
            value
                .as_str()
                .filter(|text| !text.contains('<'))
                .map(Into::into)
        };
        let plain = has_only(schema, &["type", "const", "enum"])
            && schema.get("type").is_none_or(|kind| kind == "string");
        listed
            .iter()
            .map(text)
            .collect::<Option<_>>()
            .filter(|_| plain)
            .map(Self::OneOf)
    }
}

/// A value that XML writes without quotes: one of some strings, or any value of some JSON types.
pub(super) struct Bare {
    pub strings: Vec<Strings>,
    pub types: Vec<&'static str>,
}

impl Bare {
    pub fn of(schema: &Value, root: &Value) -> Option<Self> {
        const SCALARS: [&str; 4] = ["null", "boolean", "integer", "number"];
        let mut bare = Self {
            strings: Vec::new(),
            types: Vec::new(),
        };
        for schema in alternatives(schema, root) {
            if schema == true || has_only(&schema, &[]) {
                bare.strings.push(Strings::Any {
                    least: 0,
                    most: None,
                });
                bare.types
                    .extend(SCALARS.into_iter().chain(["array", "object"]));
            } else if let Some(strings) = Strings::of(&schema) {
                bare.strings.push(strings);
            } else {
                bare.types.push(
                    SCALARS
                        .into_iter()
                        .find(|kind| schema["type"] == *kind && has_only(&schema, &["type"]))?,
                );
            }
        }
        Some(bare)
    }

    pub fn takes(&self, value: &Value) -> bool {
        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(number) if !number.is_f64() && self.types.contains(&"integer") => {
                "integer"
            }
            Value::Number(_) => "number",
            Value::String(_) => return false,
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };
        self.types.contains(&kind)
    }
}

/// The name, the schema and the necessity of each field, if the schema says no more than that.
pub(super) fn fields(schema: &Value) -> Option<Vec<(&str, &Value, bool)>> {
    let listed = schema["properties"].as_object()?;
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let is_word = |name: &String| {
        !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || "<>:{}\"".contains(c))
    };
    let simple = has_only(
        schema,
        &["type", "properties", "required", "additionalProperties"],
    ) && schema.get("type").is_none_or(|kind| kind == "object")
        && listed.keys().all(is_word)
        && required
            .iter()
            .all(|name| name.as_str().is_some_and(|name| listed.contains_key(name)));
    let field = listed.iter().map(|(name, schema)| {
        (
            name.as_str(),
            schema,
            required.iter().any(|key| key == name),
        )
    });
    simple.then(|| field.collect())
}
