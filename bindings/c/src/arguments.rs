//! The types that a call can take. Every refusal names the argument.

use std::ffi::c_char;
use std::sync::Arc;

use inferna::embedding::{EmbedOptions, EncoderOptions};
use inferna::speech::{SpeechLoadOptions, TranscribeOptions};
use inferna::{Batch, ContextParams, Error, GenerationOptions, LoadOptions, Result, Token};
use inferna_core::{OptionSpec, Options, find_option, parse, unknown_option};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Map, json};

use crate::call::Value;
use crate::ffi::{CJson, FromC, Handle, Slice};
use crate::handles::{self, Object};
use crate::results::Json;

/// The options of [`LoadOptions`] that are about the weights. The rest are an engine's.
const MODEL_PARAMS: [&str; 7] = [
    "devices",
    "kernels",
    "main_gpu",
    "n_gpu_layers",
    "split_mode",
    "tensor_split",
    "use_mmap",
];
const CONTEXT_PARAMS: [&str; 6] = [
    "adaptive_threads",
    "embeddings",
    "n_batch",
    "n_ctx",
    "n_seq_max",
    "n_threads",
];

pub(crate) trait Argument: Sized + Send + 'static {
    /// What C passes for it.
    type C: FromC;

    fn read(name: &str, value: Value) -> Result<Self>;
}

fn data<T: DeserializeOwned>(name: &str, value: Value) -> Result<T> {
    match value {
        Value::Plain(value) => parse(name, value),
        Value::Json(text) => Json(text).parse(name),
        _ => Err(Error::argument(name, "cannot take a value of that type")),
    }
}

macro_rules! plain {
    ($($type:ty: $c:ty),*) => {$(
        impl Argument for $type {
            type C = $c;

            fn read(name: &str, value: Value) -> Result<Self> {
                data(name, value)
            }
        }
    )*};
}

// Counts are signed in C, so that a negative one is refused and does not wrap.
plain!(bool: bool, usize: i64, u32: i64, String: *const c_char, Vec<Token>: Slice<Token>);

/// It is parsed by the call's body, since it may be large.
impl Argument for Json {
    type C = CJson;

    fn read(name: &str, value: Value) -> Result<Self> {
        match value {
            Value::Json(text) => Ok(Self(text)),
            other => Self::of(&data::<serde_json::Value>(name, other)?),
        }
    }
}

impl Argument for Vec<u8> {
    type C = Slice<u8>;

    fn read(name: &str, value: Value) -> Result<Self> {
        match value {
            Value::Bytes(bytes) => Ok(bytes),
            other => data(name, other),
        }
    }
}

impl Argument for Vec<f32> {
    type C = Slice<f32>;

    fn read(name: &str, value: Value) -> Result<Self> {
        match value {
            Value::Floats(floats) => Ok(floats),
            other => data(name, other),
        }
    }
}

impl<T: Object> Argument for Arc<T> {
    type C = Handle;

    fn read(name: &str, value: Value) -> Result<Self> {
        match value {
            Value::Handle(handle) => handles::get(name, handle),
            _ => Err(Error::argument(name, "is no object's handle")),
        }
    }
}

impl<T: Object> Argument for Option<Arc<T>> {
    type C = Handle;

    fn read(name: &str, value: Value) -> Result<Self> {
        match value {
            Value::Handle(0) => Ok(None),
            Value::Json(text) if text == "null" => Ok(None),
            handle => Argument::read(name, handle).map(Some),
        }
    }
}

/// A copy, so that the caller may refill its own while this one is decoded.
impl Argument for Batch {
    type C = Handle;

    fn read(name: &str, value: Value) -> Result<Self> {
        Ok(Arc::<Mutex<Self>>::read(name, value)?.lock().clone())
    }
}

/// Values by name. A null stands for none.
pub(crate) type Named = Map<String, serde_json::Value>;

impl Argument for Named {
    type C = CJson;

    fn read(name: &str, value: Value) -> Result<Self> {
        Ok(data::<Option<Self>>(name, value)?.unwrap_or_default())
    }
}

fn only<'a>(given: &Named, known: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let known = Vec::from_iter(known);
    match given.keys().find(|name| !known.contains(&name.as_str())) {
        Some(name) => Err(unknown_option(name, known)),
        None => Ok(()),
    }
}

fn valid<T: Options>(given: impl IntoIterator<Item = (String, serde_json::Value)>) -> Result<T> {
    let options = T::from_named(given)?;
    options.validate().map(|()| options)
}

macro_rules! options {
    ($($type:ty),*) => {$(
        impl Argument for $type {
            type C = CJson;

            fn read(name: &str, value: Value) -> Result<Self> {
                valid(Named::read(name, value)?)
            }
        }
    )*};
}

options!(GenerationOptions, EmbedOptions, EncoderOptions);
options!(TranscribeOptions, SpeechLoadOptions);

/// How to load a text model, and the defaults of its calls, from one set of names.
impl Argument for (LoadOptions, GenerationOptions) {
    type C = CJson;

    fn read(name: &str, value: Value) -> Result<Self> {
        let given = Named::read(name, value)?;
        let specs = LoadOptions::specs().iter();
        let specs = specs.chain(GenerationOptions::specs());
        only(&given, specs.flat_map(OptionSpec::names))?;
        let (load, call): (Vec<_>, _) = given
            .into_iter()
            .partition(|(name, _)| find_option(LoadOptions::specs(), name).is_some());
        Ok((valid(load)?, valid(call)?))
    }
}

pub(crate) struct ModelParams(pub LoadOptions);

impl Argument for ModelParams {
    type C = CJson;

    fn read(name: &str, value: Value) -> Result<Self> {
        let given = Named::read(name, value)?;
        only(&given, MODEL_PARAMS)?;
        valid(given).map(Self)
    }
}

impl Argument for ContextParams {
    type C = CJson;

    fn read(name: &str, value: Value) -> Result<Self> {
        let mut given = Named::read(name, value)?;
        only(&given, CONTEXT_PARAMS)?;
        given.retain(|_, value| !value.is_null());
        // One at a time first, since serde does not say which field it refuses.
        for (name, value) in &given {
            parse::<Self>(name, json!({name: value}))?;
        }
        parse(name, given.into())
    }
}
