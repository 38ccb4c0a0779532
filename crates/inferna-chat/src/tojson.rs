//! The `tojson` filter, writing what Python's `json.dumps` writes, since models were trained on that.

use std::fmt::Write;

use minijinja::value::Kwargs;
use minijinja::{Error, ErrorKind};
use serde_json::Value;

use crate::escape::ESCAPE_CHARS;

struct Style {
    indent: Option<String>,
    after_item: String,
    after_key: String,
    ensure_ascii: bool,
    max_bytes: usize,
}

pub(crate) fn tojson(
    value: &minijinja::Value,
    options: Kwargs,
    max_bytes: usize,
) -> Result<String, Error> {
    let indent = options
        .get::<Option<usize>>("indent")?
        .map(|width| " ".repeat(width.min(64)));
    let default_comma = if indent.is_some() { "," } else { ", " };
    let separators = options.get::<Option<Vec<String>>>("separators")?;
    let [after_item, after_key] = separators
        .and_then(|pair| pair.try_into().ok())
        .unwrap_or([default_comma.into(), ": ".into()]);
    let style = Style {
        indent,
        after_item,
        after_key,
        ensure_ascii: options
            .get::<Option<bool>>("ensure_ascii")?
            .unwrap_or(false),
        max_bytes,
    };
    let mut value = serde_json::to_value(value)
        .map_err(|error| Error::new(ErrorKind::InvalidOperation, error.to_string()))?;
    if options.get::<Option<bool>>("sort_keys")? == Some(true) {
        value.sort_all_objects();
    }
    options.assert_all_used()?;
    let mut out = String::new();
    style.write(&value, 0, &mut out);
    if out.len() > max_bytes {
        let reason = format!("JSON is over the size limit of {} MiB", max_bytes >> 20);
        return Err(Error::new(ErrorKind::InvalidOperation, reason));
    }
    Ok(out)
}

impl Style {
    fn write(&self, value: &Value, depth: usize, out: &mut String) {
        let (open, close, items): (_, _, Vec<_>) = match value {
            Value::Array(items) => ('[', ']', items.iter().map(|item| (None, item)).collect()),
            Value::Object(map) => (
                '{',
                '}',
                map.iter().map(|(k, item)| (Some(k), item)).collect(),
            ),
            scalar => return self.write_scalar(scalar, out),
        };
        out.push(open);
        for (index, (key, item)) in items.iter().enumerate() {
            if out.len() > self.max_bytes {
                return;
            }
            if index > 0 {
                out.push_str(&self.after_item);
            }
            self.new_line(depth + 1, out);
            if let Some(key) = key {
                self.write_scalar(&key.as_str().into(), out);
                out.push_str(&self.after_key);
            }
            self.write(item, depth + 1, out);
        }
        if !items.is_empty() {
            self.new_line(depth, out);
        }
        out.push(close);
    }

    fn write_scalar(&self, value: &Value, out: &mut String) {
        for c in value.to_string().chars() {
            if !self.ensure_ascii || c.is_ascii() || ESCAPE_CHARS.contains(&c) {
                out.push(c);
                continue;
            }
            for unit in c.encode_utf16(&mut [0; 2]) {
                let _ = write!(out, "\\u{unit:04x}");
            }
        }
    }

    fn new_line(&self, depth: usize, out: &mut String) {
        if let Some(indent) = &self.indent {
            out.push('\n');
            out.push_str(&indent.repeat(depth));
        }
    }
}
