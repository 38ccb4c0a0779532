//! JSON Schema: what a caller gave, the plain form that it is rewritten to, and the check of a value.

mod check;
mod ecma;
mod formats;
mod read;
mod references;
mod shape;
mod shapes;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use inferna_core::{Check, Error, Result};
use serde_json::{Map, Value, json};

use self::check::Validator;
use self::ecma::Patterns;
pub(crate) use self::formats::pattern_of;
use self::read::Kind;
pub(crate) use self::shape::Shape;
pub(crate) use self::shapes::Shapes;
use crate::on_deep_stack;

/// A node's place in its schema.
pub(crate) type Id = usize;
pub(crate) const ANYTHING: Id = 0;
pub(crate) const NOTHING: Id = 1;

/// A set of JSON's types.
pub type Types = u8;

/// The sets of one type each.
#[allow(missing_docs)]
pub mod types {
    use serde_json::Value;

    use super::Types;

    pub const NULL: Types = 1;
    pub const BOOLEAN: Types = 2;
    pub const INTEGER: Types = 4;
    pub const FRACTION: Types = 8;
    pub const NUMBER: Types = INTEGER | FRACTION;
    pub const STRING: Types = 16;
    pub const ARRAY: Types = 32;
    pub const OBJECT: Types = 64;
    pub const ALL: Types = 127;
    pub const NAMES: [(&str, Types); 7] = [
        ("null", NULL),
        ("boolean", BOOLEAN),
        ("integer", INTEGER),
        ("number", NUMBER),
        ("string", STRING),
        ("array", ARRAY),
        ("object", OBJECT),
    ];

    pub fn of(value: &Value) -> Types {
        match value {
            Value::Null => NULL,
            Value::Bool(_) => BOOLEAN,
            Value::Number(number) if number.as_f64().is_some_and(|x| x.fract() == 0.0) => INTEGER,
            Value::Number(_) => FRACTION,
            Value::String(_) => STRING,
            Value::Array(_) => ARRAY,
            Value::Object(_) => OBJECT,
        }
    }
}

/// One schema or subschema, in the keywords of draft 2020-12 that restrict something.
#[derive(Debug)]
pub(crate) struct Node {
    pub types: Types,
    /// The others. They are all valid, and have an [`Id`] for each subschema.
    pub keywords: Value,
    /// Where the caller's schema first has it. `None` for one that was derived.
    pub place: Option<String>,
    /// Whether it stands for the target of a `$ref`. Every cycle goes through one that does.
    pub is_target: bool,
}

impl Node {
    pub fn new(types: Types, keywords: Value) -> Arc<Self> {
        Arc::new(Self {
            types,
            keywords,
            place: None,
            is_target: false,
        })
    }

    pub fn all_children(&self) -> impl Iterator<Item = Id> {
        let keywords = self.keywords.as_object().into_iter().flat_map(Map::keys);
        let has_children = |keyword: &&String| {
            matches!(
                Kind::of(keyword),
                Some(Kind::Schema | Kind::List | Kind::Named)
            )
        };
        keywords
            .filter(has_children)
            .flat_map(|keyword| self.children(keyword))
    }

    /// The subschemas under a keyword.
    pub fn children(&self, keyword: &str) -> Vec<Id> {
        match &self.keywords[keyword] {
            Value::Array(list) => list.iter().filter_map(id).collect(),
            Value::Object(named) => named.values().filter_map(id).collect(),
            one => id(one).into_iter().collect(),
        }
    }
}

pub(crate) fn id(value: &Value) -> Option<Id> {
    value.as_u64().map(|id| id as Id)
}

/// A schema in plain form.
#[derive(Debug)]
pub(crate) struct Plain {
    pub nodes: Vec<Arc<Node>>,
    pub root: Id,
    /// The first thing wrong with the caller's schema. Whatever was wrong has been left out.
    pub fault: Option<String>,
}

impl Plain {
    pub fn unrestricted(fault: Option<String>) -> Self {
        let nodes = [types::ALL, 0].map(|types| Node::new(types, json!({})));
        Self {
            nodes: nodes.into(),
            root: ANYTHING,
            fault,
        }
    }
}

/// What the schemas of one rule have taken, of the limits that they share.
#[derive(Default)]
pub struct Budget {
    pub(crate) patterns: Patterns,
    nodes: usize,
    /// Of the grammars that stand for `%json`.
    pub(crate) work: u64,
}

/// A JSON Schema, ready to be enforced and checked.
pub struct Schema {
    pub(crate) plain: Plain,
    /// `None` if anything fits.
    validator: Option<Validator>,
    /// The types that each property can have, and under `None` those of any other.
    properties: HashMap<Option<String>, Types>,
}

/// One that anything fits.
impl Default for Schema {
    fn default() -> Self {
        Self::unrestricted(None)
    }
}

impl Schema {
    fn unrestricted(fault: Option<String>) -> Self {
        Self {
            plain: Plain::unrestricted(fault),
            validator: None,
            properties: HashMap::from([(None, types::ALL)]),
        }
    }

    /// Any part that is not valid restricts nothing, and gives a [`fault`](Self::fault).
    pub fn new(schema: &Value) -> Result<Self> {
        Self::within(schema, &mut Budget::default())
    }

    /// As `new`, for one of several.
    pub fn within(schema: &Value, budget: &mut Budget) -> Result<Self> {
        on_deep_stack(|| {
            let plain = Plain::read(schema, budget);
            match Validator::new(&plain, budget) {
                Ok(validator) => Self {
                    properties: Shapes::new(&plain).types_of_properties(plain.root),
                    validator: Some(validator),
                    plain,
                },
                Err(fault) => Self::unrestricted(Some(fault)),
            }
        })
    }

    /// What is wrong with the schema, and where.
    pub fn fault(&self) -> Option<&str> {
        self.plain.fault.as_deref()
    }

    /// Why a value does not fit, if it does not.
    pub fn misfit(&self, value: &Value) -> Option<String> {
        let validator = self.validator.as_ref()?;
        on_deep_stack(|| validator.misfit(value)).unwrap_or_else(|error| Some(error.to_string()))
    }

    /// Whether an object that fits can have a value of this type under this key.
    pub fn takes(&self, key: &str, value: &Value) -> bool {
        let types = self.properties.get(&Some(key.into()));
        types.unwrap_or(&self.properties[&None]) & types::of(value) != 0
    }
}

/// Follows a schema into the parts of a value, for a notation that does not show their types.
pub struct Walk(Shapes);

/// What a schema allows at one place in a value.
pub struct Place(Vec<Shape>);

impl Walk {
    /// Also returns the place of the whole value. It needs a deep stack.
    pub fn new(schema: &Schema) -> (Self, Place) {
        let mut shapes = Shapes::new(&schema.plain);
        let root = shapes.of(&[schema.plain.root]);
        (Self(shapes), Place(root))
    }

    /// The place of the member with this key, or with none of a list's items.
    pub fn enter(&mut self, place: &Place, key: Option<&str>) -> Place {
        Place(self.0.inside(&place.0, key))
    }
}

impl Place {
    /// The types that a value here can have.
    pub fn types(&self) -> Types {
        shape::possible_types(&self.0)
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schema").finish_non_exhaustive()
    }
}

impl Check for Schema {
    fn fault_in(&self, answer: &str) -> Option<String> {
        match inferna_core::parse_json(answer) {
            Ok(value) => self
                .misfit(&value)
                .map(|misfit| format!("it does not fit the schema: {misfit}")),
            Err(error) => Some(format!("it is not whole JSON: {error}")),
        }
    }
}

/// The schema of a `response_format`, which may be in one of OpenAI's wrappers. `None` is plain text.
pub fn response_schema(format: &Value) -> Result<Option<Value>> {
    let refuse = |reason| Err(Error::argument("response_format", reason));
    let schema = match format["type"].as_str() {
        Some("text") => return Ok(None),
        Some("json_object") => format
            .get("schema")
            .cloned()
            .unwrap_or(json!({"type": "object"})),
        Some("json_schema") => match format.get("json_schema").unwrap_or(format).get("schema") {
            Some(schema) => schema.clone(),
            None => return refuse("of type json_schema needs json_schema.schema"),
        },
        _ => format.clone(),
    };
    let restricts = |key: &String| Kind::of(key).is_some() || key == "$schema";
    match schema.as_object() {
        // Such keys would be taken for annotations, and the reply would be any JSON at all.
        Some(keys) if keys.get("schema").is_some_and(Value::is_object) => {
            refuse(r#"has a schema inside it, so it needs "type": "json_schema""#)
        }
        Some(keys) if !keys.is_empty() && !keys.keys().any(restricts) => {
            refuse("has no JSON Schema keyword, such as type or properties")
        }
        Some(_) => Ok(Some(schema)),
        None => refuse("must be a JSON Schema object"),
    }
}

/// Calls `action` on a schema and on every schema inside it.
pub fn for_each_schema(schema: &Value, mut action: impl FnMut(&Map<String, Value>)) {
    let mut pending = vec![schema];
    while let Some(schema) = pending.pop() {
        pending.extend(schema.as_array().into_iter().flatten().rev());
        let Some(keywords) = schema.as_object() else {
            continue;
        };
        action(keywords);
        for (keyword, value) in keywords.iter().rev() {
            match (Kind::of(keyword), value) {
                (Some(Kind::Named | Kind::Definitions), Value::Object(named)) => {
                    pending.extend(named.values().rev())
                }
                (Some(Kind::Schema | Kind::List), _) => pending.push(value),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrappers_give_the_schema_inside() {
        let inner = json!({"type": "integer"});
        for format in [
            json!({"type": "json_schema", "json_schema": {"name": "n", "schema": inner}}),
            json!({"type": "json_schema", "name": "n", "schema": inner}),
            json!({"type": "json_object", "schema": inner}),
        ] {
            assert_eq!(response_schema(&format), Ok(Some(inner.clone())));
        }
        assert_eq!(response_schema(&json!({"type": "text"})), Ok(None));
        for wrong in [
            json!({"name": "string"}),
            json!({"schema": inner}),
            json!("json"),
        ] {
            assert!(response_schema(&wrong).is_err());
        }
    }

    #[test]
    fn the_name_of_a_property_is_not_a_keyword() {
        let mut keywords = Vec::new();
        let schema = json!({"properties": {"description": {"items": [{"title": "a"}]}}});
        for_each_schema(&schema, |schema| keywords.extend(schema.keys().cloned()));
        assert_eq!(keywords, ["properties", "items", "title"]);
    }
}
