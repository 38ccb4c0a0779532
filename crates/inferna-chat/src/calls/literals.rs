//! Reads values that show where they end: JSON's, Python's and Gemma's. Each reader returns a value
//! and what follows it, or `None` if the value is not yet whole.

use inferna_core::unsign_zeros;
use serde_json::Value;

use crate::lexicon::{Symbol, after, leading_bytes, leading_text, plain, split, trim_start};

pub(super) const MAX_DEPTH: usize = 100;

pub(super) type Read<'a, T = Value> = Option<(T, &'a [Symbol])>;

pub(super) fn json(text: &[Symbol]) -> Read<'_> {
    let mut bytes = leading_bytes(text);
    unsign_zeros(&mut bytes);
    let mut values = serde_json::Deserializer::from_slice(&bytes).into_iter();
    Some((values.next()?.ok()?, &text[values.byte_offset()..]))
}

/// Python's literals and JSON's. With Gemma's `quote`, also its strings and bare keys.
pub(super) fn literal<'a>(quote: Option<&[Symbol]>, text: &'a [Symbol]) -> Read<'a> {
    nested(quote, text, MAX_DEPTH)
}

fn skip<'a>(mark: &str, text: &'a [Symbol]) -> Option<&'a [Symbol]> {
    after(&plain(mark), text).map(trim_start)
}

fn nested<'a>(quote: Option<&[Symbol]>, text: &'a [Symbol], depth: usize) -> Read<'a> {
    let value = |text| nested(quote, text, depth.checked_sub(1)?);
    if let Some((quote, rest)) = quote.and_then(|quote| Some((quote, after(quote, text)?))) {
        let (raw, rest) = split(quote, rest)?;
        Some((leading_text(raw).into(), rest))
    } else if let Some(rest) = skip("[", text) {
        let (items, rest) = list("]", rest, value)?;
        Some((items.into(), rest))
    } else if let Some(rest) = skip("{", text) {
        let (fields, rest) = list("}", rest, |text| {
            let is_quoted = match quote {
                Some(quote) => after(quote, text).or(after(&plain("\""), text)).is_some(),
                None => true,
            };
            let (name, rest) = if is_quoted {
                let (name, rest) = value(text)?;
                (name.as_str()?.to_owned(), rest)
            } else {
                let (name, _) = split(&plain(":"), text)?;
                (leading_text(name), &text[name.len()..])
            };
            let (item, rest) = value(skip(":", rest)?)?;
            Some(((name, item), rest))
        })?;
        Some((fields.into_iter().collect(), rest))
    } else if let Some(Symbol::Byte(quote @ (b'"' | b'\''))) = text.first() {
        string(*quote, &text[1..])
    } else {
        word(text)
    }
}

fn list<'a, T>(
    end: &str,
    mut text: &'a [Symbol],
    item: impl Fn(&'a [Symbol]) -> Read<'a, T>,
) -> Read<'a, Vec<T>> {
    let mut items = Vec::new();
    loop {
        if let Some(rest) = after(&plain(end), trim_start(text)) {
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

/// A number, a truth value or null.
fn word(text: &[Symbol]) -> Read<'_> {
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte);
    let len = text
        .iter()
        .take_while(|symbol| symbol.byte().is_some_and(fits))
        .count();
    let value = match &leading_bytes(&text[..len])[..] {
        b"True" => true.into(),
        b"False" => false.into(),
        b"None" => Value::Null,
        _ => json(&text[..len]).filter(|(_, rest)| rest.is_empty())?.0,
    };
    Some((value, &text[len..]))
}

/// From after its opening quote. As in Python, a backslash that escapes nothing stays.
fn string(quote: u8, text: &[Symbol]) -> Read<'_> {
    let (mut bytes, mut at) = (Vec::new(), 0);
    loop {
        let byte = text.get(at)?.byte()?;
        at += 1;
        if byte == quote {
            return Some((String::from_utf8_lossy(&bytes).into(), &text[at..]));
        } else if byte != b'\\' {
            bytes.push(byte);
            continue;
        }
        let (c, len) = escape(&text[at..]).unwrap_or(('\\', 0));
        bytes.extend(c.encode_utf8(&mut [0; 4]).bytes());
        at += len;
    }
}

/// The character that follows a backslash, and the length of its spelling.
fn escape(text: &[Symbol]) -> Option<(char, usize)> {
    let code = |from: usize, len: usize| {
        u32::from_str_radix(&leading_text(text.get(from..from + len)?), 16).ok()
    };
    let (code, len) = match text.first()?.byte()? {
        b'n' => (0x0a, 1),
        b't' => (0x09, 1),
        b'r' => (0x0d, 1),
        b'b' => (0x08, 1),
        b'f' => (0x0c, 1),
        same @ (b'\\' | b'"' | b'\'') => (same.into(), 1),
        b'x' => (code(1, 2)?, 3),
        b'U' => (code(1, 8)?, 9),
        b'u' => match code(1, 4)? {
            high @ 0xd800..0xdc00 => {
                after(&plain("\\u"), &text[5..])?;
                (
                    0x10000 + ((high - 0xd800) << 10) + code(7, 4)?.checked_sub(0xdc00)?,
                    11,
                )
            }
            single => (single, 5),
        },
        _ => return None,
    };
    Some((char::from_u32(code)?, len))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn values() -> impl Strategy<Value = Value> {
        let text = r#"[a'"\\\n\x01,:\]}鬱🦀]{0,6}"#;
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i32>().prop_map(|n| json!(f64::from(n) / 4.0)),
            text.prop_map(Value::from),
        ];
        leaf.prop_recursive(3, 16, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text, inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    fn repr(value: &Value) -> String {
        let join = |items: Vec<String>| items.join(", ");
        match value {
            Value::Null => "None".into(),
            Value::Bool(truth) => if *truth { "True" } else { "False" }.into(),
            Value::Number(number) => number.to_string(),
            Value::String(text) => {
                let text = text.replace('\\', r"\\").replace('\'', r"\'");
                format!("'{}'", text.replace('\n', r"\n").replace('\x01', r"\x01"))
            }
            Value::Array(items) => format!("[{}]", join(items.iter().map(repr).collect())),
            Value::Object(fields) => {
                let field = |(key, item)| format!("{}: {}", repr(&json!(key)), repr(item));
                format!("{{{}}}", join(fields.iter().map(field).collect()))
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_literal_is_read_once_it_is_whole(value in values()) {
            let value = json!([value]);
            for text in [repr(&value), value.to_string(), format!("{value:#}")] {
                let symbols = plain(text + ")");
                let (whole, end) = symbols.split_at(symbols.len() - 1);
                prop_assert_eq!(literal(None, &symbols), Some((value.clone(), end)));
                prop_assert!((0..whole.len()).all(|len| literal(None, &whole[..len]).is_none()));
            }
        }

        #[test]
        fn no_text_makes_it_panic(text in r#"(\\u[d0][8c0]00|[\\xU'"\[\]{},: 1é])*"#) {
            for quote in [None, Some(&plain("1")[..])] {
                let symbols = plain(&text);
                prop_assert!(literal(quote, &symbols).is_none_or(|(_, rest)| rest.len() < symbols.len()));
            }
        }
    }

    #[test]
    fn escapes_are_pythons() {
        let symbols = plain(r"'\ud83e\udd80\U0001f980\xe9\d'");
        assert_eq!(literal(None, &symbols).unwrap().0, r"🦀🦀é\d");
    }
}
