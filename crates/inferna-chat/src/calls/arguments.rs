//! Reads a call's arguments. Each reader returns a value and what follows it, or `None` if the
//! value is not yet whole.

use inferna_core::unsign_zeros;
use inferna_grammar::Schema;
use serde_json::{Map, Value};

use super::syntax::Notation;
use crate::lexicon::{Symbol, after, agree, leading_bytes, plain, split};

const MAX_DEPTH: usize = 100;
const MAX_DOUBTS: usize = 4;

type Read<'a> = Option<(Value, &'a [Symbol])>;

pub(super) fn read<'a>(
    notation: Notation,
    marks: &[Vec<Symbol>],
    schema: &Schema,
    text: &'a [Symbol],
) -> Read<'a> {
    match notation {
        Notation::Json => json(text),
        Notation::Xml => xml(marks, schema, text),
        Notation::Gemma => gemma(&marks[0], text, MAX_DEPTH),
    }
    .filter(|(value, _)| value.is_object())
}

fn string(symbols: &[Symbol]) -> String {
    String::from_utf8_lossy(&leading_bytes(symbols)).into_owned()
}

fn json(text: &[Symbol]) -> Read<'_> {
    let mut bytes = leading_bytes(text);
    unsign_zeros(&mut bytes);
    let mut values = serde_json::Deserializer::from_slice(&bytes).into_iter();
    Some((values.next()?.ok()?, &text[values.byte_offset()..]))
}

/// Templates write these as Python does, and models follow them.
const PYTHON: [(&str, Value); 3] = [
    ("True", Value::Bool(true)),
    ("False", Value::Bool(false)),
    ("None", Value::Null),
];

/// Text such as `7` may be a string or not. It is a number where the schema takes one, unless the
/// call fits only with the string.
fn xml<'a>(marks: &[Vec<Symbol>], schema: &Schema, mut text: &'a [Symbol]) -> Read<'a> {
    let [open, opened, close, closed] = marks else {
        return None;
    };
    let (mut fields, mut doubtful) = (Map::new(), Vec::new());
    while let Some(rest) = after(open, text) {
        let (name, rest) = split(opened, rest)?;
        let (raw, rest) = split(close, rest)?;
        let whole = json(raw).filter(|(value, rest)| rest.is_empty() && !value.is_string());
        let (name, raw) = (string(name), Value::from(string(raw)));
        let python = PYTHON
            .into_iter()
            .find_map(|(word, value)| (word == raw).then_some(value));
        let parsed = python
            .or(whole.map(|(value, _)| value))
            .filter(|value| schema.takes(&name, value));
        if parsed.is_some() && schema.takes(&name, &raw) {
            doubtful.push((name.clone(), raw.clone()));
        }
        fields.insert(name, parsed.unwrap_or(raw));
        text = after(closed, rest)?;
    }
    // The last reading has them all as strings.
    let changes = doubtful.chunks(1).take(MAX_DOUBTS).chain([&doubtful[..]]);
    let mut readings = [&[][..]]
        .into_iter()
        .chain(changes)
        .map(|changes| Value::from_iter(fields.clone().into_iter().chain(changes.iter().cloned())));
    let is_whole = !agree(open, text);
    let fitting = (is_whole && !doubtful.is_empty())
        .then(|| readings.find(|reading| schema.misfit(reading).is_none()));
    Some((fitting.flatten().unwrap_or(fields.into()), text))
}

fn skip<'a>(mark: &str, text: &'a [Symbol]) -> Option<&'a [Symbol]> {
    let rest = after(&plain(mark), text)?;
    Some(&rest[rest.iter().take_while(|symbol| symbol.is_space()).count()..])
}

/// It also reads JSON, which stands in for what Gemma's own notation cannot enforce.
fn gemma<'a>(quote: &[Symbol], text: &'a [Symbol], depth: usize) -> Read<'a> {
    let value = |text| gemma(quote, text, depth.checked_sub(1)?);
    if let Some(rest) = after(quote, text) {
        let (raw, rest) = split(quote, rest)?;
        Some((string(raw).into(), rest))
    } else if let Some(rest) = skip("[", text) {
        let (items, rest) = list("]", rest, value)?;
        Some((items.into(), rest))
    } else if let Some(rest) = skip("{", text) {
        let (fields, rest) = list("}", rest, |text| {
            let (name, rest) = match value(text) {
                Some((Value::String(name), rest)) => (name, rest),
                _ => {
                    let (name, _) = split(&plain(":"), text)?;
                    (string(name), &text[name.len()..])
                }
            };
            let (item, rest) = value(skip(":", rest)?)?;
            Some(((name, item), rest))
        })?;
        Some((fields.into_iter().collect(), rest))
    } else {
        let python = PYTHON
            .into_iter()
            .find_map(|(word, value)| Some((value, after(&plain(word), text)?)));
        python.or_else(|| json(text))
    }
}

fn list<'a, T>(
    end: &str,
    mut text: &'a [Symbol],
    item: impl Fn(&'a [Symbol]) -> Option<(T, &'a [Symbol])>,
) -> Option<(Vec<T>, &'a [Symbol])> {
    let mut items = Vec::new();
    loop {
        if let Some(rest) = after(&plain(end), text) {
            return Some((items, rest));
        }
        let (next, rest) = item(if items.is_empty() {
            text
        } else {
            skip(",", text)?
        })?;
        items.push(next);
        text = rest;
    }
}
