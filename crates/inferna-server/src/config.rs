//! What to serve, and within which limits. The TOML file, the flags and Python all become this.

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use inferna::{Error, Llm, Result};
use inferna_core::{OptionSpec, OptionValue, find_option};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::variants::Variant;
use crate::voices::VoiceLoader;

/// Declares each setting once. The keys in `#[option(...)]` are the methods of `OptionSpec`.
macro_rules! settings {
    ($(
        #[doc = $doc:literal]
        $(#[option($($key:ident $(($($argument:expr),*))?),*)])?
        $field:ident: $type:ty = $default:expr,
    )*) => {
        /// A server's settings.
        #[derive(Clone)]
        #[non_exhaustive]
        pub struct Config {
            /// The models. The first of a kind answers a request that names none. With none, every
            /// model in the cache is served.
            pub models: Vec<ModelConfig>,
            /// Options by name, for every model that has them.
            pub options: Map<String, Value>,
            pub(crate) variants: Vec<Variant>,
            #[doc(hidden)]
            pub voices: Option<VoiceLoader>,
            $(
                #[doc = $doc]
                #[doc = concat!("Default: `", stringify!($default), "`.")]
                pub $field: $type,
            )*
        }

        impl Default for Config {
            fn default() -> Self {
                Self { models: Vec::new(), options: Map::new(), variants: Vec::new(), voices: None, $($field: $default,)* }
            }
        }

        impl Config {
            #[doc(hidden)]
            pub fn specs() -> &'static [OptionSpec] {
                static SPECS: LazyLock<Vec<OptionSpec>> = LazyLock::new(|| vec![$(
                    OptionSpec::new::<$type>(stringify!($field), $doc)
                        $($(.$key($($($argument),*)?))*)?
                        .default::<$type>($default)
                ),*]);
                &SPECS
            }

            /// Sets a setting, `models`, `variants`, or an option for every model, by its name.
            pub fn set(&mut self, name: &str, value: Value) -> Result<()> {
                match find_option(Self::specs(), name) {
                    $(Some(spec) if spec.name == stringify!($field) => self.$field = spec.read(value)?,)*
                    _ if name == "models" => self.models = ModelConfig::read_all(value)?,
                    _ if name == "variants" => {
                        let tables: Vec<_> = inferna_core::parse(name, value)?;
                        self.variants = tables.into_iter().map(Variant::from_table).collect::<Result<_>>()?;
                    }
                    _ => drop(self.options.insert(name.into(), value)),
                }
                Ok(())
            }

            fn check_ranges(&self) -> Result<()> {
                let values: &[&dyn OptionValue] = &[$(&self.$field),*];
                Self::specs().iter().zip(values).try_for_each(|(spec, value)| spec.check(*value))
            }
        }
    };
}

settings! {
    /// The address to listen on.
    host: String = "127.0.0.1".into(),
    /// The port; 0 takes any that is free.
    port: u16 = 8080,
    /// The key that every request must carry. The command also reads INFERNA_API_KEY.
    api_key: Option<String> = None,
    /// Serves a chat page at /.
    #[option(flags(&["-w", "--webui"]))]
    serve_webui: bool = false,
    /// Origins, such as `https://example.org`, whose pages may call the server (CORS); * is all.
    #[option(one_or_more)]
    allow_origin: Vec<String> = Vec::new(),
    /// Other names by which the server is reached; * is all.
    #[option(one_or_more)]
    allow_host: Vec<String> = Vec::new(),
    /// Folders and URL origins from which a request may name an image.
    #[option(one_or_more)]
    allow_media: Vec<String> = Vec::new(),
    /// Folders whose GGUF files are served too, by their names.
    #[option(one_or_more)]
    models_dir: Vec<String> = Vec::new(),
    /// Lets requests pull models into the cache, delete them from it, and create variants.
    allow_manage: bool = false,
    /// Loads the listed models at the start, instead of on first use.
    preload: bool = false,
    /// Seconds after which an unused model is unloaded; 0 is never.
    #[option(range(0.0, 1e7))]
    idle_timeout: f64 = 900.0,
    /// MiB of main memory that the loaded models may take. By default, 75% of what is free.
    memory_budget: Option<u64> = None,
    /// The most requests in progress.
    #[option(range(1.0, 65_536.0))]
    max_requests: usize = 256,
    /// The largest JSON body, in MiB.
    #[option(range(1.0, 1024.0))]
    max_body_mb: usize = 32,
    /// The largest upload, in MiB.
    #[option(range(1.0, 4096.0))]
    max_upload_mb: usize = 256,
    /// The most pixels in a generated image.
    max_pixels: u64 = 2048 * 2048,
    /// Seconds for which a client may keep the server waiting.
    #[option(range(0.01, 1e7))]
    client_timeout: f64 = 30.0,
    /// Seconds of silence after which a stream sends a ping.
    #[option(range(0.01, 1e7))]
    ping_interval: f64 = 10.0,
    /// Seconds that requests get to finish when the server stops.
    #[option(range(0.0, 1e7))]
    drain_timeout: f64 = 30.0,
}

impl Config {
    /// Reads a TOML file of settings and options, with a `[[models]]` table for each model.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut config = Self::default();
        let text = std::fs::read_to_string(path).map_err(Error::at(path))?;
        let fields: Map<_, _> = toml::from_str(&text)
            .map_err(|error| Error::argument(path.display().to_string(), error))?;
        fields
            .into_iter()
            .try_for_each(|(name, value)| config.set(&name, value))?;
        Ok(config)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if let Some(folder) = self
            .models_dir
            .iter()
            .find(|folder| !Path::new(folder).is_dir())
        {
            return Err(Error::argument(
                "models_dir",
                format!("{folder} is not a folder"),
            ));
        }
        if let Some(key) = &self.api_key
            && (key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()))
        {
            let reason = "must be ASCII with no spaces, and not empty";
            return Err(Error::argument("api_key", reason));
        }
        let is_origin = |text: &String| match text.split_once("://") {
            Some((_, rest)) => !rest.trim_end_matches('/').contains('/'),
            None => text == "*",
        };
        if !self.allow_origin.iter().all(is_origin) {
            let reason = "must be * or of the form https://example.org";
            return Err(Error::argument("allow_origin", reason));
        }
        self.check_ranges()
    }

    /// Whether models are served that are not listed.
    pub(crate) fn discovers(&self) -> bool {
        self.models.is_empty() || !self.models_dir.is_empty()
    }

    pub(crate) fn idle(&self) -> Duration {
        Duration::from_secs_f64(self.idle_timeout)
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

    fn read_all(list: Value) -> Result<Vec<Self>> {
        let list: Vec<Value> = inferna_core::parse("models", list)?;
        list.into_iter().map(Self::read).collect()
    }

    #[doc(hidden)]
    pub fn read(value: Value) -> Result<Self> {
        match value {
            Value::String(model) => Ok(Self::new(model)),
            table => inferna_core::parse("models", table),
        }
    }
}
