//! What to serve, and within which limits. The TOML file, the flags and Python all become this.

use std::path::Path;
use std::time::Duration;

use inferna::{Error, Llm, Result};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::VoiceLoader;

/// Declares each setting once, with its default and the words that describe it.
macro_rules! settings {
    ($(#[doc = $doc:literal] $field:ident: $type:ty = $default:expr,)*) => {
        /// A server's settings.
        #[derive(Clone)]
        #[non_exhaustive]
        pub struct Config {
            /// The models. The first of a kind answers a request that names none.
            pub models: Vec<ModelConfig>,
            /// Options by name, for every model that has them.
            pub options: Map<String, Value>,
            #[doc(hidden)]
            pub voices: Option<VoiceLoader>,
            $(#[doc = $doc] pub $field: $type,)*
        }

        impl Default for Config {
            fn default() -> Self {
                Self { models: Vec::new(), options: Map::new(), voices: None, $($field: $default,)* }
            }
        }

        impl Config {
            pub(crate) const SETTINGS: &[(&str, &str)] = &[$((stringify!($field), $doc)),*];

            /// Sets a setting, `models`, or an option for every model, by its name.
            pub fn set(&mut self, name: &str, value: Value) -> Result<()> {
                match name {
                    $(stringify!($field) => self.$field = inferna_core::parse(name, value)?,)*
                    "models" => self.models = inferna_core::parse::<Vec<Value>>(name, value)?.into_iter().map(ModelConfig::read).collect::<Result<_>>()?,
                    _ => drop(self.options.insert(name.into(), value)),
                }
                Ok(())
            }
        }
    };
}

settings! {
    /// The address to listen on. Default 127.0.0.1.
    host: String = "127.0.0.1".into(),
    /// The port; 0 takes any that is free. Default 8080.
    port: u16 = 8080,
    /// The key that every request must carry. The command also reads INFERNA_API_KEY.
    api_key: Option<String> = None,
    /// Serves a chat page at /.
    serve_webui: bool = false,
    /// Origins, such as https://example.org, whose pages may call the server; * is all.
    allow_origin: Vec<String> = Vec::new(),
    /// Other names by which the server is reached; * is all.
    allow_host: Vec<String> = Vec::new(),
    /// Folders and URL origins from which a request may name a picture.
    allow_media: Vec<String> = Vec::new(),
    /// Loads the models at the start, instead of on first use.
    preload: bool = false,
    /// Seconds after which an unused model is unloaded; 0 is never. Default 900.
    idle_timeout: f64 = 900.0,
    /// MiB that the loaded models may take. Default three quarters of free memory.
    memory_budget: Option<u64> = None,
    /// The most requests in progress. Default 256.
    max_requests: usize = 256,
    /// The largest JSON body, in MiB. Default 32.
    max_body_mb: usize = 32,
    /// The largest upload, in MiB. Default 256.
    max_upload_mb: usize = 256,
    /// The most pixels in a picture that is drawn. Default 4194304.
    max_pixels: u64 = 2048 * 2048,
    /// Seconds for which a client may keep the server waiting. Default 30.
    client_timeout: f64 = 30.0,
    /// Seconds of silence after which a stream sends a ping. Default 10.
    ping_interval: f64 = 10.0,
    /// Seconds that requests get to finish when the server stops. Default 30.
    drain_timeout: f64 = 30.0,
}

impl Config {
    /// Reads a TOML file of settings and options, with a `[[models]]` table for each model.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut config) = (path.as_ref(), Self::default());
        let text = std::fs::read_to_string(path).map_err(Error::at(path))?;
        let fields: Map<_, _> = toml::from_str(&text)
            .map_err(|error| Error::argument(path.display().to_string(), error))?;
        fields
            .into_iter()
            .try_for_each(|(name, value)| config.set(&name, value))?;
        Ok(config)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let seconds = |value: f64, least| (least..=1e7).contains(&value);
        let origin = |text: &String| {
            text == "*"
                || text
                    .split_once("://")
                    .is_some_and(|(_, rest)| !rest.trim_end_matches('/').contains('/'))
        };
        let faults = [
            (
                "models",
                !self.models.is_empty(),
                "name at least one to serve, with -m on the command line",
            ),
            (
                "api_key",
                self.api_key.as_ref().is_none_or(|key| {
                    !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic())
                }),
                "must be ASCII with no spaces, and not empty",
            ),
            (
                "allow_origin",
                self.allow_origin.iter().all(origin),
                "must be * or of the form https://example.org",
            ),
            (
                "idle_timeout",
                seconds(self.idle_timeout, 0.0),
                "must be from 0 to 10000000",
            ),
            (
                "drain_timeout",
                seconds(self.drain_timeout, 0.0),
                "must be from 0 to 10000000",
            ),
            (
                "client_timeout",
                seconds(self.client_timeout, 0.01),
                "must be from 0.01 to 10000000",
            ),
            (
                "ping_interval",
                seconds(self.ping_interval, 0.01),
                "must be from 0.01 to 10000000",
            ),
            (
                "max_requests",
                (1..=1 << 16).contains(&self.max_requests),
                "must be from 1 to 65536",
            ),
            (
                "max_body_mb",
                (1..=1024).contains(&self.max_body_mb),
                "must be from 1 to 1024",
            ),
            (
                "max_upload_mb",
                (1..=4096).contains(&self.max_upload_mb),
                "must be from 1 to 4096",
            ),
        ];
        faults
            .into_iter()
            .find(|(_, holds, _)| !holds)
            .map_or(Ok(()), |(name, _, reason)| {
                Err(Error::argument(name, reason))
            })
    }

    pub(crate) fn patience(&self) -> Duration {
        Duration::from_secs_f64(self.client_timeout)
    }
}

impl std::fmt::Debug for Config {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Config")
            .field("models", &self.models)
            .field("host", &self.host)
            .field("port", &self.port)
            .finish_non_exhaustive()
    }
}

/// One model to serve. Its kind is detected.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct ModelConfig {
    /// A path, a hub id, a short name or a Piper voice.
    pub model: String,
    /// The name that it answers to. The default is `model`.
    pub name: Option<String>,
    /// How to load it, and defaults for its requests, by name.
    #[serde(flatten)]
    pub options: Map<String, Value>,
    #[serde(skip)]
    pub(crate) shared: Option<Llm>,
}

impl ModelConfig {
    /// A model that the server loads and unloads.
    pub fn new(model: impl Into<String>) -> Self {
        Self {
            model: model.into(),
            name: None,
            options: Map::new(),
            shared: None,
        }
    }

    /// A model that is already loaded. Its other users and the server's share one batch.
    pub fn shared(name: impl Into<String>, llm: Llm) -> Self {
        Self {
            shared: Some(llm),
            ..Self::new(name)
        }
    }

    #[doc(hidden)]
    pub fn read(value: Value) -> Result<Self> {
        match value {
            Value::String(model) => Ok(Self::new(model)),
            table => inferna_core::parse("models", table),
        }
    }
}
