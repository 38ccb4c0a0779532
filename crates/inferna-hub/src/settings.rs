//! The environment variables that `huggingface_hub` reads.

use std::path::PathBuf;

/// Where the hub and its cache are.
#[derive(Clone)]
pub struct Settings {
    pub(crate) endpoint: String,
    pub(crate) token: Option<Token>,
    pub(crate) offline: bool,
    /// The folder of downloaded repositories.
    pub cache: PathBuf,
    /// The folder of models converted from local folders.
    pub(crate) local_conversions: PathBuf,
}

/// An access token, with the variable or file that it came from.
#[derive(Clone)]
pub(crate) struct Token {
    pub secret: String,
    pub origin: String,
}

impl Settings {
    /// Reads the `HF_*` variables as they are now.
    pub fn from_env() -> Self {
        let home = path("HF_HOME").unwrap_or_else(|| {
            let cache = path("XDG_CACHE_HOME").unwrap_or_else(|| expand_home("~/.cache".into()));
            cache.join("huggingface")
        });
        let token_file = path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"));
        let (token, origin) = match text("HF_TOKEN") {
            Some(token) => (Some(token), "HF_TOKEN".into()),
            None => (
                std::fs::read_to_string(&token_file).ok(),
                token_file.display().to_string(),
            ),
        };
        let endpoint = text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let assets = path("HF_ASSETS_CACHE").unwrap_or_else(|| home.join("assets"));
        let is_true = |value: String| ["1", "ON", "YES", "TRUE"].contains(&&*value.to_uppercase());
        Self {
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            token: token
                .map(|token| token.trim().to_owned())
                .filter(|token| !token.is_empty())
                .map(|secret| Token { secret, origin }),
            offline: text("HF_HUB_OFFLINE").is_some_and(is_true),
            cache: path("HF_HUB_CACHE").unwrap_or_else(|| home.join("hub")),
            local_conversions: assets.join("inferna").join("local"),
        }
    }
}

fn text(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(crate) fn path(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(expand_home(value.into()))
}

/// Replaces a leading `~`.
pub fn expand_home(path: PathBuf) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path,
    }
}
