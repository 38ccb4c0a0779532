//! Checks a finished value, for what a grammar cannot enforce.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::Duration;

use cpu_time::ThreadTime;
use jsonschema::{Draft, Keyword, PatternOptions, PatternSyntax, ValidationError};
use serde_json::{Map, Value, json};

use super::read::Kind;
use super::{Budget, Id, Node, Plain, ecma, types};
use crate::lark::Regexes;
use crate::writer::{Quoting, search};

/// The check runs on the engine's thread, and can be exponential in the depth of a value.
const MAX_TIME: Duration = Duration::from_millis(500);

thread_local! {
    static BEGAN: Cell<Option<ThreadTime>> = const { Cell::new(None) };
}

/// A keyword of our own, which holds if the function says so.
struct Holds<F>(F, &'static str);

impl<'i, F: Fn(&Value) -> bool + Send + Sync> Keyword<'i> for Holds<F> {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        self.0(value)
            .then_some(())
            .ok_or_else(|| ValidationError::custom(self.1))
    }

    fn is_valid(&self, value: &'i Value) -> bool {
        self.0(value)
    }
}

/// The validator cannot be told to stop, and would go on to other branches after a failure.
fn unwind_if_late() -> bool {
    if BEGAN.get().is_some_and(|began| began.elapsed() > MAX_TIME) {
        resume_unwind(Box::new(()));
    }
    true
}

/// Derivatives match a pattern such as `.{0,65535}` without writing it out.
fn matches_lazily(pattern: &str, text: &str) -> bool {
    let mut regexes = Regexes::default();
    let found = search(&mut regexes, pattern, Quoting::None);
    found.is_exact && regexes.matches(found.regex, text) == Some(true)
}

pub(super) struct Validator(jsonschema::Validator);

impl Validator {
    pub fn new(plain: &Plain, budget: &Budget) -> Result<Self, String> {
        let document = Document::of(plain);
        let patterns = PatternOptions::fancy_regex().syntax(PatternSyntax::Engine);
        let options = jsonschema::options()
            .with_draft(Draft::Draft202012)
            .should_validate_formats(true)
            .should_ignore_unknown_formats(true)
            .with_pattern_options(patterns)
            .with_pattern_cache(budget.patterns.compiled.clone())
            .with_keyword("inTime", |_, _, _| {
                Ok(Box::new(Holds(|_: &Value| unwind_if_late(), "")))
            })
            .with_keyword("longPattern", |_, pattern, _| {
                let pattern = pattern.as_str().unwrap_or_default().to_owned();
                let holds = move |value: &Value| {
                    value
                        .as_str()
                        .is_none_or(|text| matches_lazily(&pattern, text))
                };
                Ok(Box::new(Holds(
                    holds,
                    "the text does not match its pattern",
                )))
            });
        options
            .build(&document)
            .map(Self)
            .map_err(|error| format!("is not valid: {:.300}", error.to_string()))
    }

    pub fn misfit(&self, value: &Value) -> Option<String> {
        BEGAN.set(Some(ThreadTime::now()));
        let check = || {
            let error = (!self.0.is_valid(value)).then(|| self.0.validate(value).err())??;
            let reason = error
                .masked_with(format!("{:.200}", error.instance().to_string()))
                .to_string();
            Some(match error.instance_path().as_str().get(1..) {
                None => format!("{reason:.500}"),
                Some(path) => format!("{path:.200}: {reason:.500}"),
            })
        };
        catch_unwind(AssertUnwindSafe(check))
            .unwrap_or_else(|_| Some("it takes too long to check".into()))
    }
}

/// A plain schema in the standard's form.
struct Document<'a> {
    plain: &'a Plain,
    /// Whether each node is written once, and referred to. That takes the validator much longer.
    is_shared: Vec<bool>,
}

impl<'a> Document<'a> {
    fn of(plain: &'a Plain) -> Value {
        let mut uses = vec![0; plain.nodes.len()];
        let children = plain.nodes.iter().flat_map(|node| node.all_children());
        children
            .chain([plain.root])
            .for_each(|child| uses[child] += 1);
        let is_shared = |(node, uses): (&Arc<Node>, _)| {
            node.is_target || (uses > 1 && node.keywords != json!({}))
        };
        let this = Self {
            plain,
            is_shared: plain.nodes.iter().zip(uses).map(is_shared).collect(),
        };
        // Only through these can the work be exponential.
        let shared = (0..plain.nodes.len()).filter(|&id| this.is_shared[id]);
        let definitions = shared.map(|id| {
            (
                id.to_string(),
                json!({"if": {"inTime": true}, "then": this.node(id)}),
            )
        });
        json!({"allOf": [this.child(plain.root)], "$defs": Map::from_iter(definitions)})
    }

    fn child(&self, id: Id) -> Value {
        match self.is_shared[id] {
            true => json!({"$ref": format!("#/$defs/{id}")}),
            false => self.node(id),
        }
    }

    fn node(&self, id: Id) -> Value {
        let node = &self.plain.nodes[id];
        let child = |value: &Value| self.child(super::id(value).unwrap_or_default());
        let keywords = node
            .keywords
            .as_object()
            .into_iter()
            .flatten()
            .map(|(keyword, value)| {
                let value = match (Kind::of(keyword), value) {
                    (Some(Kind::Schema), _) => child(value),
                    (Some(Kind::List), Value::Array(list)) => list.iter().map(child).collect(),
                    (Some(Kind::Named), Value::Object(named)) => named
                        .iter()
                        .map(|(key, value)| (key, child(value)))
                        .collect(),
                    (_, Value::String(pattern))
                        if keyword == "pattern" && ecma::is_long(pattern) =>
                    {
                        return ("longPattern", value.clone());
                    }
                    _ => value.clone(),
                };
                (keyword.as_str(), value)
            });
        let names = types::NAMES.into_iter().filter(|&(_, types)| match types {
            types::INTEGER => node.types & types::NUMBER == types,
            _ => node.types & types == types,
        });
        match node.types {
            0 => false.into(),
            types::ALL => keywords.collect(),
            _ => [("type", names.map(|(name, _)| name).collect())]
                .into_iter()
                .chain(keywords)
                .collect(),
        }
    }
}
