//! Multipart forms, as files and a request.

use axum::body::Bytes;
use axum::extract::Multipart;
use axum::extract::multipart::MultipartRejection;
use inferna::{Error, Result};
use serde_json::{Map, Value};

const MAX_FIELDS: usize = 128;
const MAX_TEXT_BYTES: usize = 64 << 10;
/// The fields that stay text even when they look like a number.
const TEXTS: [&str; 8] = [
    "model",
    "prompt",
    "initial_prompt",
    "negative_prompt",
    "language",
    "languages",
    "keywords",
    "size",
];
const LISTS: [&str; 3] = ["timestamp_granularities", "languages", "keywords"];

fn typed(name: &str, text: &str) -> Value {
    let scalar = serde_json::from_str(&text.to_lowercase())
        .ok()
        .filter(|value: &Value| value.is_number() || value.is_boolean());
    scalar
        .filter(|_| !TEXTS.contains(&name))
        .unwrap_or_else(|| text.into())
}

/// A list is given as its name, with or without `[]`, once for each item.
pub(super) fn add(fields: &mut Map<String, Value>, name: &str, text: &str) {
    let stem = name.trim_end_matches("[]");
    let value = typed(stem, text);
    match fields.get_mut(stem) {
        Some(Value::Array(list)) => list.push(value),
        _ if stem != name || LISTS.contains(&stem) => {
            drop(fields.insert(stem.into(), vec![value].into()))
        }
        _ => drop(fields.insert(name.into(), value)),
    }
}

/// Returns the other fields as `T`, and the files of each name in `files`.
pub(super) async fn read<T: serde::de::DeserializeOwned, const N: usize>(
    form: Result<Multipart, MultipartRejection>,
    files: [&str; N],
) -> Result<(T, [Vec<Bytes>; N])> {
    let mut form = form.map_err(|_| Error::argument("body", "must be multipart/form-data"))?;
    let broken = |error: axum::extract::multipart::MultipartError| {
        Error::argument("body", error.body_text())
    };
    let mut fields = Map::new();
    let mut found = [const { Vec::new() }; N];
    let mut count = 0;
    while let Some(field) = form.next_field().await.map_err(broken)? {
        let name = field.name().unwrap_or_default().to_owned();
        let bytes = field.bytes().await.map_err(broken)?;
        let stem = name.trim_end_matches("[]");
        count += 1;
        match files.iter().position(|file| *file == stem) {
            _ if count > MAX_FIELDS => {
                return Err(Error::argument(
                    "body",
                    format!("has more than {MAX_FIELDS} fields"),
                ));
            }
            Some(index) => found[index].push(bytes),
            None if bytes.len() > MAX_TEXT_BYTES => {
                return Err(Error::argument(
                    name,
                    "is not a file that this route takes, and is longer than 64 KiB",
                ));
            }
            None => add(&mut fields, &name, &String::from_utf8_lossy(&bytes)),
        }
    }
    if found[0].is_empty() {
        return Err(Error::argument(files[0], "is missing"));
    }
    Ok((
        inferna_protocol::read(Value::from(fields).to_string().as_bytes())?,
        found,
    ))
}
