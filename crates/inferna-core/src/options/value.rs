//! The types that an option can have.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{Error, Result};

/// An option's type, as data.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", content = "of", rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum ValueType {
    Bool,
    Integer,
    Number,
    Text,
    Path,
    /// One of these words.
    Word(&'static [&'static str]),
    /// Any JSON value.
    Json,
    List(Box<ValueType>),
    /// Keys, and values.
    Map(Box<ValueType>, Box<ValueType>),
}

impl ValueType {
    /// Its JSON Schema, with `constraints` on each scalar in it.
    pub(super) fn schema(&self, constraints: Map<String, Value>) -> Value {
        let name = match self {
            Self::Bool => "boolean",
            Self::Integer => "integer",
            Self::Number => "number",
            Self::Text | Self::Path | Self::Word(_) => "string",
            Self::Json => return json!({}),
            Self::List(item) => return json!({"type": "array", "items": item.schema(constraints)}),
            Self::Map(_, item) => {
                return json!({"type": "object", "additionalProperties": item.schema(constraints)});
            }
        };
        let mut schema = Value::from(constraints);
        schema["type"] = name.into();
        schema
    }
}

/// A Rust type that an option can have.
pub trait OptionValue {
    /// The type, as data.
    fn value_type() -> ValueType
    where
        Self: Sized;

    /// The first number in the value that `in_range` refuses, written out.
    fn out_of_range(&self, _in_range: &dyn Fn(f64) -> bool) -> Option<String> {
        None
    }

    /// The value, if it is text.
    fn as_text(&self) -> Option<&str> {
        None
    }
}

macro_rules! numbers {
    ($kind:ident: $($type:ty),*) => {$(
        impl OptionValue for $type {
            fn value_type() -> ValueType {
                ValueType::$kind
            }

            fn out_of_range(&self, in_range: &dyn Fn(f64) -> bool) -> Option<String> {
                (!in_range(*self as f64)).then(|| format!("{self:?}"))
            }
        }
    )*};
}

numbers!(Integer: u16, u32, u64, usize, i32, i64);
numbers!(Number: f32, f64);

impl OptionValue for bool {
    fn value_type() -> ValueType {
        ValueType::Bool
    }
}

impl OptionValue for String {
    fn value_type() -> ValueType {
        ValueType::Text
    }

    fn as_text(&self) -> Option<&str> {
        Some(self)
    }
}

impl OptionValue for PathBuf {
    fn value_type() -> ValueType {
        ValueType::Path
    }
}

impl OptionValue for Value {
    fn value_type() -> ValueType {
        ValueType::Json
    }
}

impl OptionValue for Map<String, Value> {
    fn value_type() -> ValueType {
        BTreeMap::<String, Value>::value_type()
    }
}

impl<T: OptionValue> OptionValue for Option<T> {
    fn value_type() -> ValueType {
        T::value_type()
    }

    fn out_of_range(&self, in_range: &dyn Fn(f64) -> bool) -> Option<String> {
        self.as_ref()?.out_of_range(in_range)
    }

    fn as_text(&self) -> Option<&str> {
        self.as_ref()?.as_text()
    }
}

impl<T: OptionValue> OptionValue for Vec<T> {
    fn value_type() -> ValueType {
        ValueType::List(T::value_type().into())
    }

    fn out_of_range(&self, in_range: &dyn Fn(f64) -> bool) -> Option<String> {
        self.iter().find_map(|item| item.out_of_range(in_range))
    }
}

impl<K: OptionValue, V: OptionValue> OptionValue for BTreeMap<K, V> {
    fn value_type() -> ValueType {
        ValueType::Map(K::value_type().into(), V::value_type().into())
    }

    fn out_of_range(&self, in_range: &dyn Fn(f64) -> bool) -> Option<String> {
        self.values().find_map(|item| item.out_of_range(in_range))
    }
}

/// Reads an argument that came as data. A refusal names it.
pub fn parse<T: serde::de::DeserializeOwned>(name: &str, value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(|error| {
        let reason = error
            .to_string()
            .replace("usize", "a whole number, not negative")
            .replace("u64", "a whole number, not negative")
            .replace("u32", "a whole number, not negative")
            .replace("i32", "a whole number")
            .replace("i64", "a whole number")
            .replace("f32", "a number");
        Error::argument(name, reason)
    })
}
