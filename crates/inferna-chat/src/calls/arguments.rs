//! Reads a call's arguments. Each reader returns a value and what follows it, or `None` if the
//! value is not yet whole.

use serde_json::{Map, Value};

use super::shape::{Bare, alternatives};
use super::syntax::Notation;
use crate::lexicon::{Symbol, after, leading_bytes, plain, split};

const MAX_DEPTH: usize = 100;

type Read<'a> = Option<(Value, &'a [Symbol])>;

pub(super) fn read<'a>(
    notation: Notation,
    marks: &[Vec<Symbol>],
    schema: &Value,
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
    saturate(&mut bytes);
    let mut values = serde_json::Deserializer::from_slice(&bytes).into_iter();
    Some((values.next()?.ok()?, &text[values.byte_offset()..]))
}

/// JSON allows numbers that no double holds. Each becomes 1e308, in as many bytes.
fn saturate(json: &mut [u8]) {
    let (mut quoted, mut escaped) = (false, false);
    for run in json.chunk_by_mut(|a, b| [a, b].iter().all(|byte| b"0123456789.eE+-".contains(byte)))
    {
        quoted ^= run == b"\"" && !escaped;
        escaped = run == b"\\" && !escaped;
        let digits = run.split_at_mut(usize::from(run[0] == b'-')).1;
        if !quoted
            && str::from_utf8(digits).is_ok_and(|text| text.parse().is_ok_and(f64::is_infinite))
        {
            digits.copy_from_slice(
                format!("1e{:0>width$}", 308, width = digits.len() - 2).as_bytes(),
            );
        }
    }
}

/// Templates write these as Python does, and models follow them.
const PYTHON: [(&str, Value); 3] = [
    ("True", Value::Bool(true)),
    ("False", Value::Bool(false)),
    ("None", Value::Null),
];

fn xml<'a>(marks: &[Vec<Symbol>], root: &Value, mut text: &'a [Symbol]) -> Read<'a> {
    let [open, opened, close, closed] = marks else {
        return None;
    };
    let mut fields = Map::new();
    let schema = alternatives(root, root).pop()?;
    while let Some(rest) = after(open, text) {
        let (name, rest) = split(opened, rest)?;
        let (raw, rest) = split(close, rest)?;
        let whole = json(raw)
            .filter(|(_, rest)| rest.is_empty())
            .map(|(value, _)| value);
        let (name, raw) = (string(name), string(raw));
        let python = PYTHON
            .into_iter()
            .find_map(|(word, value)| (word == raw).then_some(value));
        let bare = Bare::of(
            schema["properties"]
                .get(&name)
                .unwrap_or(&Value::Bool(true)),
            root,
        );
        let parsed = python
            .or(whole)
            .filter(|value| bare.is_none_or(|bare| bare.takes(value)));
        fields.insert(name, parsed.unwrap_or(raw.into()));
        text = after(closed, rest)?;
    }
    Some((fields.into(), text))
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
