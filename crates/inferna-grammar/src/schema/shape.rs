//! One alternative of a schema, and what its keywords ask for together.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::{Node, Types, types};

/// The values of some types that fit every one of some nodes' own keywords.
#[derive(Clone)]
pub(crate) struct Shape {
    pub types: Types,
    pub parts: Vec<Arc<Node>>,
}

impl Shape {
    pub fn of(types: Types) -> Self {
        Self {
            types,
            parts: Vec::new(),
        }
    }

    pub(super) fn derived(types: Types, keywords: Value) -> Self {
        Self {
            types,
            parts: vec![Node::new(types::ALL, keywords)],
        }
    }

    /// Its types, less those that none of its listed values has.
    pub fn possible_types(&self) -> Types {
        self.values().map_or(self.types, |values| {
            values
                .into_iter()
                .fold(0, |all, value| all | types::of(value))
        })
    }

    /// Each part's value for a keyword.
    pub fn all<'a>(&'a self, keyword: &'a str) -> impl Iterator<Item = &'a Value> {
        self.parts
            .iter()
            .filter_map(move |part| part.keywords.get(keyword))
    }

    pub fn has(&self, keyword: &str) -> bool {
        self.all(keyword).next().is_some()
    }

    /// The bounds from `min` and `max` and this word.
    pub fn counts(&self, of: &str) -> (u64, Option<u64>) {
        let all = |end: &str| {
            Vec::from_iter(self.all(&format!("{end}{of}")).filter_map(Value::as_u64)).into_iter()
        };
        (all("min").max().unwrap_or(0), all("max").min())
    }

    /// The items of a keyword that takes a list, from every part.
    pub fn items<'a>(&'a self, keyword: &'a str) -> impl Iterator<Item = &'a Value> {
        self.all(keyword).filter_map(Value::as_array).flatten()
    }

    pub fn required(&self) -> impl Iterator<Item = &str> {
        self.items("required").filter_map(Value::as_str)
    }

    /// Its only values, if it lists them.
    pub fn values(&self) -> Option<Vec<&Value>> {
        let mut lists: Vec<_> = self.all("enum").filter_map(Value::as_array).collect();
        lists.sort_by_key(|list| list.len());
        let (shortest, others) = lists.split_first()?;
        let key = |value: &Value| {
            value
                .as_f64()
                .filter(|x| x.abs() < 1e15)
                .map_or_else(|| value.to_string(), |x| x.to_string())
        };
        let others: Vec<HashSet<_>> = others
            .iter()
            .map(|list| list.iter().map(key).collect())
            .collect();
        let banned: HashSet<_> = self.items("except").map(key).collect();
        let fits = |value: &&Value| {
            types::of(value) & self.types != 0
                && (banned.is_empty() || !banned.contains(&key(value)))
                && others.iter().all(|other| other.contains(&key(value)))
        };
        Some(shortest.iter().filter(fits).collect())
    }

    pub fn keywords(&self) -> impl Iterator<Item = &String> {
        self.parts
            .iter()
            .filter_map(|part| part.keywords.as_object())
            .flat_map(Map::keys)
    }

    fn written(&self) -> impl Iterator<Item = &Value> {
        self.parts
            .iter()
            .filter(|part| part.place.is_some())
            .map(|part| &part.keywords)
    }

    pub fn lists_keys(&self) -> bool {
        self.written()
            .any(|keywords| keywords.get("properties").is_some())
    }

    /// Whether it fits only by having a key that the schema does not list, with a value that breaks
    /// some other branch.
    pub fn is_contrived(&self) -> bool {
        let derived = self.parts.iter().filter(|part| part.place.is_none());
        let mut keys = derived.filter_map(|part| part.keywords["required"][0].as_str());
        self.lists_keys()
            && keys.any(|key| {
                self.written()
                    .all(|keywords| keywords["properties"].get(key).is_none())
            })
    }

    /// Where the caller's schema has it.
    pub fn place(&self) -> &str {
        self.parts
            .iter()
            .find_map(|part| part.place.as_deref())
            .unwrap_or("#")
    }

    pub(super) fn size(&self, keyword: &str) -> usize {
        let len = |value: &Value| {
            value
                .as_object()
                .map(Map::len)
                .or(value.as_array().map(Vec::len))
        };
        self.all(keyword).filter_map(len).sum()
    }
}

/// The types that a value of any of these can have.
pub(super) fn possible_types(shapes: &[Shape]) -> Types {
    shapes
        .iter()
        .fold(0, |all, shape| all | shape.possible_types())
}
