//! The types that a call can give.

use std::sync::Arc;

use inferna::{Error, Result, Token};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::call::Value;
use crate::ffi::{Handle, Slice, Text, ToC};
use crate::handles::{self, Object};

/// JSON text.
pub(crate) struct Json(pub String);

impl Json {
    pub fn of(value: &impl Serialize) -> Result<Self> {
        let text = serde_json::to_string(value);
        text.map(Self)
            .map_err(|error| Error::Engine(error.to_string()))
    }

    /// Reads the argument of this name.
    pub fn parse<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let refuse = |error| Error::argument(name, format!("cannot be read as JSON: {error}"));
        inferna_core::parse(name, inferna_core::parse_json(&self.0).map_err(refuse)?)
    }
}

pub(crate) trait Outcome {
    /// What C gets for it.
    type C: ToC;

    fn into_value(self) -> Result<Value>;
}

macro_rules! plain {
    ($($type:ty: $c:ty),*) => {$(
        impl Outcome for $type {
            type C = $c;

            fn into_value(self) -> Result<Value> {
                Ok(Value::Plain(self.into()))
            }
        }
    )*};
}

plain!((): (), bool: bool, usize: i64, Token: i64, String: Text, Vec<Token>: Slice<Token>);

impl Outcome for Json {
    type C = Text;

    fn into_value(self) -> Result<Value> {
        Ok(Value::Json(self.0))
    }
}

impl Outcome for Vec<f32> {
    type C = Slice<f32>;

    fn into_value(self) -> Result<Value> {
        Ok(Value::Floats(self))
    }
}

impl<T: Object> Outcome for Arc<T> {
    type C = Handle;

    fn into_value(self) -> Result<Value> {
        handles::insert(self).map(Value::Handle)
    }
}

impl<T: Outcome> Outcome for Option<T> {
    type C = T::C;

    fn into_value(self) -> Result<Value> {
        self.map_or_else(|| ().into_value(), T::into_value)
    }
}
