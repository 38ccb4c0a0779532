//! Which keys an object may have, and what the value of each must fit.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::{Quoting, Writer};
use crate::lark::Regex;
use crate::schema::{Id, NOTHING, Node, Shape, id};

const MAX_PATTERNS: usize = 32;

pub(super) struct Member {
    pub name: String,
    pub ids: Vec<Id>,
    pub required: bool,
}

/// Keys that are not listed, and what their values must fit.
pub(super) struct Others {
    pub keys: Regex,
    pub ids: Vec<Id>,
}

/// What the value of a key must fit. `patterns` are those that the key matches.
fn rules_for(shape: &Shape, key: Option<&str>, patterns: &[&String]) -> Vec<Id> {
    let of_part = |part: &Arc<Node>| {
        let keywords = &part.keywords;
        let listed = key.and_then(|key| keywords["properties"].get(key));
        let matched = patterns
            .iter()
            .filter_map(|pattern| keywords["patternProperties"].get(pattern));
        let own = Vec::from_iter(listed.into_iter().chain(matched).filter_map(id));
        if own.is_empty() {
            Vec::from_iter(id(&keywords["additionalProperties"]))
        } else {
            own
        }
    };
    let own = Vec::from_iter(shape.parts.iter().flat_map(of_part));
    if own.is_empty() {
        shape.all("unevaluatedProperties").filter_map(id).collect()
    } else {
        own
    }
}

fn keys<'a>(shape: &'a Shape, keyword: &'a str) -> impl Iterator<Item = &'a String> {
    shape
        .all(keyword)
        .filter_map(Value::as_object)
        .flat_map(Map::keys)
}

impl Writer<'_> {
    pub(super) fn keys(&mut self, shape: &Shape, quoting: Quoting) -> (Vec<Member>, Vec<Others>) {
        if shape.has("unevaluatedProperties") && shape.parts.len() > 1 {
            self.shapes.loosen(shape.place(), "unevaluatedProperties");
        }
        let of_names = Vec::from_iter(shape.all("propertyNames").filter_map(id));
        let of_names = self.shapes.of(&of_names);
        let names = Vec::from_iter(
            of_names
                .iter()
                .take(MAX_PATTERNS)
                .map(|names| self.string(names, quoting)),
        );
        let names = self.lark.regexes.or(&names);
        let mut patterns = Vec::new();
        for pattern in keys(shape, "patternProperties") {
            match patterns.iter().any(|(known, _)| *known == pattern) {
                false if patterns.len() < MAX_PATTERNS => patterns.extend(
                    self.pattern(shape, pattern, quoting)
                        .map(|regex| (pattern, regex)),
                ),
                false => self.shapes.loosen(shape.place(), "patternProperties"),
                true => {}
            }
        }
        // Keys from an enum are listed too, so that none comes twice.
        let only_names: Option<Vec<_>> = of_names.iter().map(Shape::values).collect();
        let enumerated = only_names
            .iter()
            .flatten()
            .flatten()
            .filter_map(|name| name.as_str());
        let (required, mut seen): (HashSet<_>, _) = (shape.required().collect(), HashSet::new());
        let all = keys(shape, "properties")
            .map(String::as_str)
            .chain(shape.required())
            .chain(enumerated);
        let (mut listed, mut taken) = (Vec::new(), Vec::new());
        for name in all.filter(|name| seen.insert(*name)) {
            let key = quoting.literal(&mut self.lark.regexes, name);
            let looks = (shape.has("propertyNames") || !patterns.is_empty()) && !self.is_spent();
            let mut matches = |regex| looks && self.lark.regexes.overlap(regex, key) == Some(true);
            let matched = Vec::from_iter(
                patterns
                    .iter()
                    .filter(|(_, regex)| matches(*regex))
                    .map(|(pattern, _)| *pattern),
            );
            let ids = if looks && !matches(names) {
                vec![NOTHING]
            } else {
                rules_for(shape, Some(name), &matched)
            };
            taken.push(key);
            if required.contains(name) || !ids.contains(&NOTHING) {
                listed.push(Member {
                    name: name.into(),
                    ids,
                    required: required.contains(name),
                });
            }
        }
        let says_more = [
            "additionalProperties",
            "unevaluatedProperties",
            "propertyNames",
        ]
        .iter()
        .any(|keyword| shape.has(keyword));
        let is_open = self.open
            || says_more
            || !shape.lists_keys()
            || shape.counts("Properties").0 > listed.len() as u64;
        let mut others = Vec::new();
        for own in (0..patterns.len()).map(Some).chain(is_open.then_some(None)) {
            let matched = Vec::from_iter(own.map(|index| patterns[index].0));
            let ids = rules_for(shape, None, &matched);
            if ids.contains(&NOTHING) || only_names.is_some() {
                continue;
            }
            let rivals = patterns
                .iter()
                .enumerate()
                .filter(|(index, _)| Some(*index) != own)
                .map(|(_, (_, regex))| *regex);
            let regexes = &mut self.lark.regexes;
            let banned = regexes.or(&Vec::from_iter(rivals.chain(taken.iter().copied())));
            let keys = match own {
                Some(index) if !shape.has("propertyNames") => patterns[index].1,
                Some(index) => regexes.and(&[names, patterns[index].1]),
                None => names,
            };
            let unlisted = regexes.except(keys, banned);
            match regexes.can_match(unlisted) {
                Some(true) => others.push(Others {
                    keys: unlisted,
                    ids,
                }),
                Some(false) => {}
                None => self.shapes.loosen(shape.place(), "patternProperties"),
            }
        }
        (listed, others)
    }
}
