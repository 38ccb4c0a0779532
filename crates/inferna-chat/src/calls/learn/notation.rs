//! Works out how a template writes arguments.

use std::ops::Range;

use inferna_grammar::{Members, Notation, Types, Values, types};
use serde_json::{Value, json};

use super::Learner;
use crate::calls::literals::{json, literal};
use crate::lexicon::plain;
use crate::probe::{KEYS, VALUES, arguments};
use crate::tags::without;

pub(super) struct Found {
    pub notation: Notation<String>,
    /// Where the first call's arguments are.
    pub span: Range<usize>,
    /// The quote around strings, if the template escapes nothing inside them.
    pub unescaped: Option<char>,
}

/// `sample` has one or two calls with the probe's arguments.
pub(super) fn learn(learner: &Learner<'_>, sample: &str) -> Option<Found> {
    let Some(mut found) = object(sample) else {
        return members(learner, sample);
    };
    let escapes = || between_keys(learner, "é".into()).is_some_and(|text| text.contains("\\u00e9"));
    if found.notation == Notation::Json && escapes() {
        found.notation = Notation::AsciiJson;
    }
    Some(found)
}

/// Arguments that are one value in braces.
fn object(sample: &str) -> Option<Found> {
    let (lead, rest) = sample.split_once(KEYS[0])?;
    let start = lead.rfind('{')?;
    let symbols = plain(&sample[start..]);
    let quote = rest
        .split_once(VALUES[0])?
        .0
        .strip_prefix(':')
        .filter(|quote| quote.trim().len() > 1);
    let (notation, (value, rest)) = match (json(&symbols), quote) {
        (Some((value, rest)), _) => {
            let text = &sample[start..sample.len() - rest.len()];
            let notation = match (text.contains('\n'), text.contains(' ')) {
                (true, _) => Notation::IndentedJson,
                (_, true) => Notation::Json,
                _ => Notation::CompactJson,
            };
            (notation, (value, rest))
        }
        (None, Some(quote)) => (
            Notation::Gemma {
                quote: quote.into(),
            },
            literal(Some(&plain(quote)), &symbols)?,
        ),
        (None, None) => (Notation::Python, literal(None, &symbols)?),
    };
    (value == arguments()).then_some(Found {
        notation,
        span: start..sample.len() - rest.len(),
        unescaped: None,
    })
}

/// What the template writes from the first key to the second, when the first has this value.
fn between_keys(learner: &Learner<'_>, value: Value) -> Option<String> {
    let text = learner.written("", &[json!({KEYS[0]: value, KEYS[1]: VALUES[1]})])?;
    Some(text.split_once(KEYS[0])?.1.split_once(KEYS[1])?.0.into())
}

/// Arguments that each have markup of their own.
fn members(learner: &Learner<'_>, sample: &str) -> Option<Found> {
    let atoms = learner.probe.atoms();
    let (lead, rest) = sample.split_once(KEYS[0])?;
    let (mut opened, rest) = rest.split_once(VALUES[0])?;
    let (mut next, rest) = rest.split_once(KEYS[1])?;
    let mut rest = rest.split_once(VALUES[1])?.1;

    // A quote belongs to the value if a number goes without it.
    let number = between_keys(learner, 7.into());
    let quote = ['"', '\''].into_iter().find(|&quote| {
        let bare = opened.strip_suffix(quote).zip(next.strip_prefix(quote));
        bare.is_some_and(|(opened, next)| number == Some(format!("{opened}7{next}")))
    });
    if let Some(quote) = quote {
        (opened, next, rest) = (
            &opened[..opened.len() - 1],
            &next[1..],
            rest.strip_prefix(quote)?,
        );
    }
    let whole_next = next;
    let mut before_key = None;
    if let Some((close, after_key)) = next.split_once(KEYS[0]) {
        (before_key, next) = (Some(close), after_key);
        rest = rest.strip_prefix(close)?.strip_prefix(KEYS[1])?;
    }
    let mut open = atoms.common_suffix(lead, next);
    let mut end = atoms.common_prefix(without(next, open), rest);
    if end.is_empty() && quote.is_none() {
        end = atoms.common_prefix(next, rest);
        open = atoms.common_suffix(lead, &next[end.len()..]);
    }
    let close = before_key.unwrap_or(end);
    if opened.is_empty() || (quote.is_none() && (close.is_empty() || end.is_empty())) {
        return None;
    }
    let mut members = Members {
        open: open.to_owned(),
        opened: vec![(types::ALL, opened.into())],
        close: close.into(),
        closed: before_key.map(|_| end.into()),
        separator: without(&next[end.len()..], open).into(),
        values: Values::Literal { python: false },
    };
    let written = |value| {
        Some(
            between_keys(learner, value)?
                .strip_suffix(whole_next)?
                .to_owned(),
        )
    };
    let python = learn_types(&mut members, &written) || quote == Some('\'');
    members.values = match (quote, item_key(&members, &written)) {
        (Some(_), _) => Values::Literal { python },
        (None, Some(item)) => Values::Nested { item },
        (None, None) => Values::Bare {
            python,
            verbatim: verbatim(opened, &written),
        },
    };
    let awkward = "a\\b\"c'd";
    let unescaped =
        quote.filter(|_| written(awkward.into()).is_some_and(|text| text.contains(awkward)));
    // Only Python's strings can have the raw lines that such a template writes.
    if unescaped.is_some() {
        members.values = Values::Literal { python: true };
    }
    Some(Found {
        span: lead.len() - open.len()..sample.len() - rest.len() + end.len(),
        notation: Notation::Members(members.into()),
        unescaped,
    })
}

type Written<'a> = &'a dyn Fn(Value) -> Option<String>;

/// Finds the markup before each type of value. Returns whether any is written as in Python.
fn learn_types(members: &mut Members<String>, written: Written<'_>) -> bool {
    let samples: [(Types, Value, [&str; 2]); 6] = [
        (types::INTEGER, json!(7), ["7", "7"]),
        (types::FRACTION, json!(7.5), ["7.5", "7.5"]),
        (types::BOOLEAN, json!(true), ["true", "True"]),
        (types::NULL, Value::Null, ["null", "None"]),
        (types::ARRAY, json!(["a"]), ["[\"a\"]", "['a']"]),
        (types::OBJECT, json!({"a": 7}), ["{\"a\": 7}", "{'a': 7}"]),
    ];
    let mut python = false;
    members.opened[0].0 = types::STRING;
    // A type that the template leaves out, or writes some other way, goes with the one before.
    let mut entry = 0;
    for (kind, value, [as_json, as_python]) in samples {
        let text = written(value).unwrap_or_default();
        let opened = text.strip_suffix(as_json).or(text.strip_suffix(as_python));
        python |= opened.is_some() && !text.ends_with(as_json);
        if let Some(opened) = opened.filter(|opened| !opened.is_empty()) {
            let known = members.opened.iter().position(|(_, known)| known == opened);
            entry = known.unwrap_or_else(|| {
                members.opened.push((0, opened.into()));
                members.opened.len() - 1
            });
        }
        members.opened[entry].0 |= kind;
    }
    python
}

/// What goes around text that has markup in it, if anything does.
fn verbatim(opened: &str, written: Written<'_>) -> Option<[String; 2]> {
    let markup = "a<b>&\nc";
    let text = written(markup.into())?;
    let (open, close) = text.strip_prefix(opened)?.split_once(markup)?;
    (!open.is_empty() && !close.is_empty()).then(|| [open.into(), close.into()])
}

/// The key of a list's items, if those are members too.
fn item_key(members: &Members<String>, written: Written<'_>) -> Option<String> {
    let [(_, opened)] = &members.opened[..] else {
        return None;
    };
    let text = written(json!([VALUES[0]]))?;
    let item = text.strip_prefix(opened)?.strip_prefix(&members.open)?;
    let (key, value) = item.split_once(opened)?;
    let is_nested =
        !members.open.is_empty() && members.separator.is_empty() && value.starts_with(VALUES[0]);
    is_nested.then(|| key.into())
}
