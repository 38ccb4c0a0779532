//! Python arguments to Rust values. Every refusal names the argument.

use std::cell::Cell;
use std::path::PathBuf;

use inferna::{Error, Message, Prompt, Result};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyByteArray, PyBytes, PyFloat, PyInt, PyMapping, PySequence, PyString};
use serde_json::Value;

use crate::errors::OrRaise;

const MAX_DEPTH: usize = 64;
/// Each takes 70 bytes, and lists that share their items can hold billions.
const MAX_VALUES: usize = 2_500_000;

pub(crate) type Object<'a, 'py> = &'a Bound<'py, PyAny>;

pub(crate) fn data<T: serde::de::DeserializeOwned>(
    name: &str,
    object: Object<'_, '_>,
) -> PyResult<T> {
    json(name, object)
        .and_then(|value| inferna_core::parse(name, value))
        .or_raise()
}

/// For `numpy.frombuffer`.
pub(crate) fn floats_to_bytes<'py>(py: Python<'py>, floats: &[f32]) -> Bound<'py, PyByteArray> {
    PyByteArray::new(
        py,
        &Vec::from_iter(floats.iter().flat_map(|x| x.to_ne_bytes())),
    )
}

pub(crate) fn floats_from_bytes(bytes: &[u8]) -> Vec<f32> {
    bytes
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(f32::from_ne_bytes)
        .collect()
}

pub(crate) fn dump(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("our types have only string and integer keys")
}

fn wrong_type(object: &Bound<'_, PyAny>) -> String {
    object
        .get_type()
        .name()
        .map_or_else(|_| "that".into(), |name| name.to_string())
}

pub(crate) fn text(name: &str, object: &Bound<'_, PyAny>) -> Result<String> {
    let string = object.cast::<PyString>();
    let string = string
        .map_err(|_| Error::argument(name, format!("must be a str, not {}", wrong_type(object))))?;
    string
        .extract()
        .map_err(|_| Error::argument(name, "has a lone surrogate, which is not Unicode text"))
}

pub(crate) fn path(name: &str, object: &Bound<'_, PyAny>) -> PyResult<PathBuf> {
    let refuse = |_| {
        Error::argument(
            name,
            format!("must be a str or a path, not {}", wrong_type(object)),
        )
    };
    object.extract().map_err(refuse).or_raise()
}

pub(crate) fn json(name: &str, object: &Bound<'_, PyAny>) -> Result<Value> {
    nested(name, object, MAX_DEPTH, &Cell::new(MAX_VALUES))
}

fn nested(
    name: &str,
    object: &Bound<'_, PyAny>,
    depth: usize,
    room: &Cell<usize>,
) -> Result<Value> {
    let refuse = |reason: String| Error::argument(name, reason);
    let failed = |error: PyErr| refuse(error.to_string());
    let Some(depth) = depth.checked_sub(1) else {
        return Err(refuse(format!("is nested more than {MAX_DEPTH} deep")));
    };
    let too_many = || Error::too_large(name, format!("has more than {MAX_VALUES} values"));
    room.set(room.get().checked_sub(1).ok_or_else(too_many)?);
    if object.is_none() {
        return Ok(Value::Null);
    }
    if object.is_instance_of::<PyString>() {
        return text(name, object).map(Value::from);
    }
    if let Ok(flag) = object.cast::<PyBool>() {
        return Ok(flag.is_true().into());
    }
    if let Ok(mapping) = object.cast::<PyMapping>() {
        let entry = |item: Bound<'_, PyAny>| {
            let (key, value): (Bound<'_, PyAny>, Bound<'_, PyAny>) =
                item.extract().map_err(failed)?;
            Ok((
                text(name, key.str().map_err(failed)?.as_any())?,
                nested(name, &value, depth, room)?,
            ))
        };
        return mapping.items().map_err(failed)?.iter().map(entry).collect();
    }
    if object.cast::<PySequence>().is_ok() && !object.is_instance_of::<PyBytes>() {
        let items = object.try_iter().map_err(failed)?;
        return items
            .map(|item| nested(name, &item.map_err(failed)?, depth, room))
            .collect();
    }
    // Paths, and numpy's arrays and numbers.
    for method in ["__fspath__", "tolist"] {
        if !object.is_instance_of::<PyInt>() && object.hasattr(method).map_err(failed)? {
            return nested(
                name,
                &object.call_method0(method).map_err(failed)?,
                depth,
                room,
            );
        }
    }
    if !object.is_instance_of::<PyFloat>() {
        if let Ok(whole) = object.extract::<i64>() {
            return Ok(whole.into());
        }
        if let Ok(whole) = object.extract::<u64>() {
            return Ok(whole.into());
        }
    }
    match object.extract::<f64>() {
        Ok(number) if number.is_nan() => Err(refuse("must not be NaN".into())),
        // JSON has no infinity, but the largest double becomes one again as an f32.
        Ok(number) => Ok(number.clamp(f64::MIN, f64::MAX).into()),
        Err(_) => Err(refuse(format!(
            "cannot take a value of type {}",
            wrong_type(object)
        ))),
    }
}

pub(crate) fn messages(object: &Bound<'_, PyAny>) -> Result<Vec<Message>> {
    Message::list_from_json(json("messages", object)?)
}

pub(crate) fn prompt(object: &Bound<'_, PyAny>) -> Result<Prompt> {
    match json("prompt", object)? {
        Value::String(text) => Ok(text.into()),
        list @ Value::Array(_) => Message::list_from_json(list).map(Prompt::from),
        _ => Err(Error::argument(
            "prompt",
            format!(
                "must be a str or a list of messages, not {}",
                wrong_type(object)
            ),
        )),
    }
}
