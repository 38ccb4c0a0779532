//! Bounds the calls that can cost far more than the size of their arguments. They cannot be
//! interrupted, so they are refused beforehand.

use std::borrow::Cow;

use minijinja::{Error, Value};

use super::budget::Budget;
use super::invalid;
use super::value::{SLOT_BYTES, children, shape};

/// `map('map', 'map', ...)` recurses once for each argument.
const MAX_ARGUMENTS: usize = 128;
/// Following a byte of an attribute's path takes as long as scanning this many.
const PATH_WORK: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Callee {
    Filter,
    Method,
}

/// The first of `all` is the subject.
pub fn check_call(
    callee: Callee,
    name: &str,
    all: &[Value],
    budget: &mut Budget,
) -> Result<(), Error> {
    if all.len() > MAX_ARGUMENTS {
        return Err(invalid(format!(
            "a call is over the limit of {MAX_ARGUMENTS} arguments"
        )));
    }
    let [subject, rest @ ..] = all else {
        return Ok(());
    };
    let (whole, rest_size) = (shape(subject), rest.iter().map(|arg| shape(arg).size).sum());
    budget.check_size(whole.size)?;
    budget.check_size(rest_size)?;

    let times = usize::saturating_mul;
    let items = || subject.len().unwrap_or(0);
    let text = || {
        subject
            .as_str()
            .map_or_else(|| subject.to_string().into(), Cow::from)
    };
    let count = |pattern: &str| text().matches(pattern).count();
    let first = || rest.first().and_then(Value::as_str);
    let number = || {
        arguments(rest)
            .filter_map(|arg| arg.as_usize())
            .max()
            .unwrap_or(0)
    };
    let each = || times(items(), largest_item(subject) + times(rest_size, PATH_WORK));
    let (bytes, work) = match name {
        "split" => {
            let pieces = first().map_or_else(|| text().split_whitespace().count(), count);
            (times(pieces, SLOT_BYTES / 4), 0)
        }
        "lines" | "splitlines" => (times(count("\n"), SLOT_BYTES / 4), 0),
        "trim" | "strip" | "lstrip" | "rstrip" => (0, times(whole.size, 2 * rest_size)),
        "replace" => {
            let old = rest.first().map(Value::to_string).unwrap_or_default();
            let new = rest.get(1).map_or(0, |new| new.to_string().len());
            (times(count(&old), new), 0)
        }
        "indent" => (times(count("\n") + 1, number()), 0),
        "format" => (
            times(
                count("%") + count("{"),
                rest_size.saturating_add(widest(&text())),
            ),
            0,
        ),
        "pprint" => (times(whole.size, whole.depth), 0),
        "batch" | "slice" => (times(number().saturating_add(items()), SLOT_BYTES), 0),
        "join" if callee == Callee::Method => (
            times(text().len(), rest.first().and_then(Value::len).unwrap_or(0)),
            0,
        ),
        "join" => {
            let separator = arguments(rest).map(|arg| arg.to_string().len()).sum();
            (times(items(), separator), each())
        }
        "sort" => {
            let keys = arguments(rest)
                .map(|arg| arg.to_string().matches(',').count())
                .sum::<usize>();
            (
                times(items(), SLOT_BYTES).max(times(whole.size, keys)),
                each(),
            )
        }
        // Adding up lists or strings copies the sum for each item.
        "sum" if arguments(rest).any(|arg| arg.len().is_some()) => {
            (0, each().saturating_add(times(items(), whole.size)))
        }
        "dictsort" | "groupby" | "list" | "map" | "max" | "min" | "reject" | "rejectattr"
        | "select" | "selectattr" | "sum" | "unique" => (times(items(), SLOT_BYTES), each()),
        _ => (0, 0),
    };
    budget.check_size(bytes)?;
    budget.check_time(work)
}

/// The positional arguments, and the values of the keyword arguments.
fn arguments(args: &[Value]) -> impl Iterator<Item = Value> {
    args.iter().flat_map(|arg| match arg.as_object() {
        Some(keywords) if arg.is_kwargs() => children(keywords).skip(1).step_by(2).collect(),
        _ => vec![arg.clone()],
    })
}

fn largest_item(value: &Value) -> usize {
    let items = value.as_object().into_iter().flat_map(children);
    items.map(|item| shape(&item).size).max().unwrap_or(0)
}

/// Any number in a format might be a width or a precision.
fn widest(format: &str) -> usize {
    let numbers = format.split(|c: char| !c.is_ascii_digit());
    numbers
        .filter_map(|digits| digits.parse().ok())
        .max()
        .unwrap_or(0)
}
