//! Rewrites a schema of any draft to its plain form, in which equal subschemas are one node.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::ecma::Patterns;
use super::references::References;
use super::{ANYTHING, Budget, Id, NOTHING, Node, Plain, Types, formats, types};

const MAX_DEPTH: usize = 128;
const MAX_NODES: usize = 10_000;
/// Of the subschemas that apply to one value, through `$ref`, `allOf` and their like.
const MAX_DEPTH_IN_PLACE: usize = 64;
const MAX_IN_PLACE: usize = 20_000;
const IN_PLACE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];

/// What a keyword takes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Schema,
    List,
    Named,
    Definitions,
    Count,
    Number,
    Other,
}

impl Kind {
    /// `None` for an annotation.
    pub fn of(keyword: &str) -> Option<Self> {
        Some(match keyword {
            "items"
            | "additionalItems"
            | "unevaluatedItems"
            | "contains"
            | "additionalProperties"
            | "unevaluatedProperties"
            | "propertyNames"
            | "not"
            | "if"
            | "then"
            | "else" => Self::Schema,
            "prefixItems" | "allOf" | "anyOf" | "oneOf" => Self::List,
            "properties" | "patternProperties" => Self::Named,
            "$defs" | "definitions" => Self::Definitions,
            "minLength" | "maxLength" | "minItems" | "maxItems" | "minContains" | "maxContains"
            | "minProperties" | "maxProperties" => Self::Count,
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => {
                Self::Number
            }
            "type" | "enum" | "const" | "pattern" | "format" | "uniqueItems" | "required"
            | "$ref" | "$dynamicRef" | "$recursiveRef" | "dependencies" | "dependentRequired"
            | "dependentSchemas" => Self::Other,
            _ => return None,
        })
    }
}

/// A place in the caller's schema.
#[derive(Clone)]
struct Place {
    pointer: String,
    depth: usize,
}

impl Place {
    fn new(pointer: &str, depth: usize) -> Self {
        let pointer = match pointer.char_indices().nth_back(200) {
            Some((at, _)) => format!("…{}", &pointer[at..]),
            None => pointer.into(),
        };
        Self { pointer, depth }
    }

    fn under(&self, key: impl std::fmt::Display) -> Self {
        Self::new(&format!("{}/{key:.100}", self.pointer), self.depth + 1)
    }
}

/// A node as it is read.
struct Draft {
    types: Types,
    keywords: Map<String, Value>,
    /// What else applies to the same value.
    also: Vec<Id>,
}

struct Reader<'a> {
    references: References<'a>,
    patterns: &'a mut Patterns,
    nodes: Vec<Arc<Node>>,
    by_content: HashMap<(Types, String), Id>,
    by_address: HashMap<*const Value, Id>,
    /// The node that stands for each target of a reference, and those that are still to be read.
    referred: HashMap<*const Value, Id>,
    pending: Vec<(Id, &'a Value, Place)>,
    fault: Option<String>,
}

impl Plain {
    pub fn read(schema: &Value, budget: &mut Budget) -> Self {
        let mut reader = Reader {
            references: References::new(schema),
            patterns: &mut budget.patterns,
            nodes: Vec::new(),
            by_content: HashMap::new(),
            by_address: HashMap::new(),
            referred: HashMap::new(),
            pending: Vec::new(),
            fault: None,
        };
        let top = Place::new("#", 0);
        assert_eq!(
            [types::ALL, 0].map(|types| reader.intern(types, json!({}), &top)),
            [ANYTHING, NOTHING]
        );
        let root = reader.schema(schema, &top);
        while let Some((stand_in, target, place)) = reader.pending.pop() {
            let keywords = json!({"allOf": [reader.schema(target, &place)]});
            reader.nodes[stand_in] = Arc::new(Node {
                types: types::ALL,
                keywords,
                place: Some(place.pointer),
                is_target: true,
            });
        }
        let Reader { nodes, fault, .. } = reader;
        if budget.nodes + nodes.len() > MAX_NODES {
            return Self::unrestricted(Some(format!(
                "is past the limit of {MAX_NODES} different subschemas"
            )));
        }
        budget.nodes += nodes.len();
        let mut sizes = vec![None; nodes.len()];
        match (0..nodes.len()).try_for_each(|id| size_in_place(&nodes, id, 0, &mut sizes).map(drop))
        {
            Err(fault) => Self::unrestricted(Some(fault)),
            Ok(()) => Self { nodes, root, fault },
        }
    }
}

/// How many subschemas apply to a value of this node, and how deep they go.
fn size_in_place(
    nodes: &[Arc<Node>],
    id: Id,
    depth: usize,
    sizes: &mut [Option<(usize, usize)>],
) -> Result<(usize, usize), String> {
    let refuse = |reason: String| {
        Err(format!(
            "at {}: {reason}",
            nodes[id].place.as_deref().unwrap_or("#")
        ))
    };
    if depth + sizes[id].map_or(0, |(_, height)| height) > MAX_DEPTH_IN_PLACE {
        return refuse(format!(
            "refers to itself, or through more than {MAX_DEPTH_IN_PLACE} schemas, without describing a value"
        ));
    }
    if let Some(known) = sizes[id] {
        return Ok(known);
    }
    let (mut size, mut height) = (1, 0);
    for child in IN_PLACE
        .into_iter()
        .flat_map(|keyword| nodes[id].children(keyword))
    {
        let inner = size_in_place(nodes, child, depth + 1, sizes)?;
        (size, height) = (size + inner.0, height.max(inner.1 + 1));
    }
    match size > MAX_IN_PLACE {
        true => refuse(format!(
            "applies more than {MAX_IN_PLACE} schemas to one value"
        )),
        false => Ok(*sizes[id].insert((size, height))),
    }
}

fn names(value: &Value) -> Result<Vec<&str>, String> {
    let names = value
        .as_array()
        .and_then(|names| names.iter().map(Value::as_str).collect::<Option<Vec<_>>>());
    let mut seen = std::collections::HashSet::new();
    let names = names.ok_or("must be a list of names")?.into_iter();
    Ok(names.filter(|name| seen.insert(*name)).collect())
}

impl<'a> Reader<'a> {
    fn intern(&mut self, types: Types, keywords: Value, place: &Place) -> Id {
        *self
            .by_content
            .entry((types, keywords.to_string()))
            .or_insert_with(|| {
                self.nodes.push(Arc::new(Node {
                    types,
                    keywords,
                    place: Some(place.pointer.clone()),
                    is_target: false,
                }));
                self.nodes.len() - 1
            })
    }

    fn note(&mut self, place: &Place, reason: impl std::fmt::Display) {
        self.fault
            .get_or_insert_with(|| format!("at {}: {reason}", place.pointer));
    }

    fn schema(&mut self, schema: &'a Value, place: &Place) -> Id {
        if let Some(&id) = self.by_address.get(&(schema as _)) {
            return id;
        }
        let keywords = match schema {
            Value::Bool(false) => return NOTHING,
            Value::Bool(true) => return ANYTHING,
            Value::Object(keywords) if place.depth <= MAX_DEPTH => keywords,
            Value::Object(_) => {
                self.note(place, format!("is nested more than {MAX_DEPTH} deep"));
                return ANYTHING;
            }
            _ => {
                self.note(place, "must be a schema");
                return ANYTHING;
            }
        };
        let mut draft = Draft {
            types: types::ALL,
            keywords: Map::new(),
            also: Vec::new(),
        };
        // Generators write null for a keyword that is not set.
        for (keyword, value) in keywords
            .iter()
            .filter(|(keyword, value)| !value.is_null() || *keyword == "const")
        {
            if let Some(kind) = Kind::of(keyword)
                && let Err(reason) = self.keyword(schema, (keyword, kind), value, place, &mut draft)
            {
                self.note(&place.under(keyword), reason);
            }
        }
        let id = match draft.also[..] {
            [only] if draft.keywords.is_empty() && draft.types == types::ALL => only,
            _ => {
                draft
                    .keywords
                    .extend((!draft.also.is_empty()).then(|| ("allOf".into(), draft.also.into())));
                self.intern(draft.types, draft.keywords.into(), place)
            }
        };
        self.by_address.insert(schema, id);
        id
    }

    fn list(&mut self, value: &'a Value, place: &Place) -> Result<Vec<Id>, String> {
        let list = value
            .as_array()
            .ok_or("must be a list of schemas")?
            .iter()
            .enumerate();
        Ok(list
            .map(|(index, schema)| self.schema(schema, &place.under(index)))
            .collect())
    }

    fn keyword(
        &mut self,
        schema: &'a Value,
        (keyword, kind): (&str, Kind),
        value: &'a Value,
        outer: &Place,
        draft: &mut Draft,
    ) -> Result<(), String> {
        let place = &outer.under(keyword);
        let is_tuple = schema["items"].is_array();
        let mut name = keyword;
        let plain: Value = match (keyword, kind) {
            (_, Kind::Definitions) => return Ok(()),
            ("type", _) => return self::types(value).map(|types| draft.types = types),
            ("$ref" | "$dynamicRef" | "$recursiveRef", _) => {
                return self.reference(schema, value).map(|id| draft.also.push(id));
            }
            ("allOf", _) => return self.list(value, place).map(|ids| draft.also.extend(ids)),
            ("dependencies" | "dependentRequired" | "dependentSchemas", _) => {
                return self
                    .dependencies(value, place)
                    .map(|ids| draft.also.extend(ids));
            }
            ("const", _) if schema["enum"].is_array() => {
                draft
                    .also
                    .push(self.intern(types::ALL, json!({"enum": [value]}), outer));
                return Ok(());
            }
            ("const", _) => {
                name = "enum";
                json!([value])
            }
            ("enum", _) => value.as_array().ok_or("must be a list")?.clone().into(),
            ("items", _) if is_tuple => {
                name = "prefixItems";
                self.list(value, place)?.into()
            }
            ("additionalItems", _) if is_tuple => {
                name = "items";
                self.schema(value, place).into()
            }
            ("additionalItems", _) => return Ok(()),
            // Draft 3 has this on the property itself.
            ("required", _) if value.is_boolean() => return Ok(()),
            ("required", _) => names(value)?.into(),
            ("pattern", _) => self
                .patterns
                .translate(value.as_str().ok_or("must be a string")?)?
                .into(),
            ("format", _) if value.as_str().and_then(formats::pattern_of).is_some() => {
                value.clone()
            }
            ("format", _) => return Ok(()),
            ("uniqueItems", _) => value.as_bool().ok_or("must be true or false")?.into(),
            // Draft 4 has this as a switch.
            ("exclusiveMinimum" | "exclusiveMaximum", _) if value.is_boolean() => {
                let bound = &schema[keyword["exclusive".len()..].to_lowercase()];
                if value == false || !bound.is_number() {
                    return Ok(());
                }
                bound.clone()
            }
            ("multipleOf", _) if value.as_f64() <= Some(0.0) => {
                return Err("must be a number above 0".into());
            }
            (_, Kind::Number) => value.as_number().ok_or("must be a number")?.clone().into(),
            (_, Kind::Count) => {
                let count = value
                    .as_f64()
                    .filter(|count| *count >= 0.0 && count.fract() == 0.0);
                (count
                    .ok_or("must be a whole number, 0 or more")?
                    .min(u32::MAX.into()) as u64)
                    .into()
            }
            (_, Kind::Named) => return self.named(keyword, value, outer, draft),
            (_, Kind::List) => self.list(value, place)?.into(),
            _ => self.schema(value, place).into(),
        };
        match (name, plain.as_array().is_some_and(Vec::is_empty)) {
            ("anyOf" | "oneOf" | "enum", true) => draft.types = 0,
            (_, true) => {}
            _ => drop(draft.keywords.insert(name.into(), plain)),
        }
        Ok(())
    }

    fn named(
        &mut self,
        keyword: &str,
        value: &'a Value,
        outer: &Place,
        draft: &mut Draft,
    ) -> Result<(), String> {
        let (mut named, mut required) = (Map::new(), Vec::new());
        for (key, schema) in value.as_object().ok_or("must be an object of schemas")? {
            let id = self.schema(schema, &outer.under(keyword).under(key));
            match keyword {
                "properties" => required.extend((schema["required"] == true).then_some(key)),
                _ => {
                    named.insert(self.patterns.translate_for_keys(key)?, id.into());
                    continue;
                }
            }
            named.insert(key.clone(), id.into());
        }
        if !required.is_empty() {
            draft
                .also
                .push(self.intern(types::ALL, json!({"required": required}), outer));
        }
        draft.keywords.insert(keyword.into(), named.into());
        Ok(())
    }

    fn dependencies(&mut self, value: &'a Value, place: &Place) -> Result<Vec<Id>, String> {
        let conditional = |(key, needs): (&String, &'a Value)| {
            let place = &place.under(key);
            let then = match needs.is_array() {
                true => self.intern(types::ALL, json!({"required": names(needs)?}), place),
                false => self.schema(needs, place),
            };
            let present = self.intern(types::OBJECT, json!({"required": [key]}), place);
            Ok(self.intern(types::ALL, json!({"if": present, "then": then}), place))
        };
        value
            .as_object()
            .ok_or("must be an object")?
            .iter()
            .map(conditional)
            .collect()
    }

    fn reference(&mut self, from: &Value, reference: &Value) -> Result<Id, String> {
        let reference = reference.as_str().ok_or("must be a string")?;
        let target = self.references.target(from, reference);
        let target = target.ok_or_else(|| format!("{reference:.200} is not in this schema"))?;
        Ok(*self.referred.entry(target).or_insert_with(|| {
            self.pending
                .push((self.nodes.len(), target, Place::new(reference, 0)));
            self.nodes.push(self.nodes[ANYTHING].clone());
            self.nodes.len() - 1
        }))
    }
}

fn types(value: &Value) -> Result<Types, String> {
    let listed = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    listed.iter().try_fold(0, |all, name| {
        let known = types::NAMES.into_iter().find(|(known, _)| name == known);
        known
            .map(|(_, types)| all | types)
            .ok_or_else(|| format!("{:.100} is not a type of JSON", name.to_string()))
    })
}
