//! The environment variables that `huggingface_hub` reads.

use std::path::PathBuf;

/// Where the hub and its cache are.
#[derive(Clone)]
pub struct Settings {
    pub(crate) endpoint: String,
    pub(crate) token: Option<String>,
    pub(crate) offline: bool,
    /// The folder of downloaded repositories.
    pub cache: PathBuf,
    /// The folder of models converted from local folders.
    pub(crate) local_conversions: PathBuf,
}

impl Settings {
    /// Reads the `HF_*` variables as they are now.
    pub fn from_env() -> Self {
        let home = path("HF_HOME").unwrap_or_else(|| {
            let cache = path("XDG_CACHE_HOME").unwrap_or_else(|| expand_home("~/.cache".into()));
            cache.join("huggingface")
        });
        let token_file = path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"));
        let token = text("HF_TOKEN").or_else(|| std::fs::read_to_string(token_file).ok());
        let endpoint = text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let assets = path("HF_ASSETS_CACHE").unwrap_or_else(|| home.join("assets"));
        let is_true = |value: String| ["1", "ON", "YES", "TRUE"].contains(&&*value.to_uppercase());
        Self {
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            token: token
                .map(|token| token.trim().to_owned())
                .filter(|token| !token.is_empty()),
            offline: text("HF_HUB_OFFLINE").is_some_and(is_true),
            cache: path("HF_HUB_CACHE").unwrap_or_else(|| home.join("hub")),
            local_conversions: assets.join("inferna").join("local"),
        }
    }
}

fn text(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn path(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(expand_home(value.into()))
}

pub(crate) fn expand_home(path: PathBuf) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path,
    }
}
