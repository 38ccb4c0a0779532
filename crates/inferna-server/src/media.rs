//! Images that a message names instead of carrying, from the places that the operator allowed.

use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use axum::http::Uri;
use base64::prelude::{BASE64_STANDARD, Engine};
use inferna::{Error, Result};
use inferna_core::without_secrets;
use serde_json::Value;

/// For all the images of one conversation.
const MAX_BYTES: u64 = 64 << 20;
const MAX_PICTURES: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(15);

/// The folders and origins that messages may name.
#[doc(hidden)]
pub struct Sources {
    /// Each as it was given, and with its links resolved.
    folders: Vec<[PathBuf; 2]>,
    origins: Vec<String>,
}

fn origin(url: &str) -> Option<String> {
    let url: Uri = url.parse().ok()?;
    let scheme = url
        .scheme_str()
        .filter(|scheme| ["http", "https"].contains(scheme))?;
    Some(format!("{scheme}://{}", url.authority()?).to_lowercase())
}

fn as_path(source: &str) -> &Path {
    // On Windows a drive's letter follows the third slash.
    let scheme = if cfg!(windows) { "file:///" } else { "file://" };
    Path::new(source.strip_prefix(scheme).unwrap_or(source))
}

impl Sources {
    /// Takes the entries of `allow_media`.
    pub fn new(allowed: &[String]) -> Result<Self> {
        let mut sources = Self {
            folders: Vec::new(),
            origins: Vec::new(),
        };
        for entry in allowed {
            match (
                origin(entry),
                std::path::absolute(entry),
                Path::new(entry).canonicalize(),
            ) {
                (Some(origin), ..) if origin.eq_ignore_ascii_case(entry.trim_end_matches('/')) => {
                    sources.origins.push(origin)
                }
                (None, Ok(given), Ok(real)) if real.is_dir() => sources.folders.push([given, real]),
                _ => {
                    return Err(Error::argument(
                        "allow_media",
                        format!("{entry} is neither a folder nor of the form https://example.org"),
                    ));
                }
            }
        }
        Ok(sources)
    }

    /// Whether an image part is a data URL, or names a place that is allowed.
    pub fn may_open(&self, part: &Value) -> bool {
        let picture = &part["image_url"];
        let source = picture
            .get("url")
            .unwrap_or(picture)
            .as_str()
            .unwrap_or_default();
        source.starts_with("data:") || self.has_origin(source) || self.is_inside(as_path(source))
    }

    fn has_origin(&self, url: &str) -> bool {
        origin(url).is_some_and(|origin| self.origins.contains(&origin))
    }

    fn is_inside(&self, path: &Path) -> bool {
        self.folders
            .iter()
            .flatten()
            .any(|folder| path.starts_with(folder))
    }

    /// Replaces each address with a data URL.
    pub fn inline(&self, messages: &mut [Value]) -> Result<()> {
        let parts = messages
            .iter_mut()
            .filter_map(|message| message["content"].as_array_mut())
            .flatten();
        let pictures = parts
            .filter_map(|part| part.get_mut("image_url"))
            .map(|picture| {
                if picture.is_object() {
                    &mut picture["url"]
                } else {
                    picture
                }
            });
        self.fetch(pictures)
    }

    /// The file at each address, which may be a data URL.
    pub(crate) fn read(&self, urls: &mut [Value]) -> Result<Vec<Vec<u8>>> {
        self.fetch(urls.iter_mut())?;
        let decode = |url: &Value| {
            BASE64_STANDARD
                .decode(url.as_str()?.split_once(";base64,")?.1)
                .ok()
        };
        let files = urls.iter().map(decode).collect::<Option<_>>();
        files.ok_or_else(|| Error::argument("image_url", "is not a data URL in base64"))
    }

    fn fetch<'a>(&self, urls: impl Iterator<Item = &'a mut Value>) -> Result<()> {
        let mut room = MAX_BYTES;
        for (count, url) in urls
            .filter(|url| url.as_str().is_some_and(|url| !url.starts_with("data:")))
            .enumerate()
        {
            let source = url.as_str().unwrap_or_default();
            let mut file = Vec::new();
            let refuse = |reason: &dyn std::fmt::Display| Error::argument("image_url", reason);
            self.open(source)
                .map_err(|reason| refuse(&reason))?
                .take(room + 1)
                .read_to_end(&mut file)
                .map_err(|error| refuse(&error))?;
            let left = room
                .checked_sub(file.len() as u64)
                .filter(|_| count < MAX_PICTURES);
            room = left.ok_or_else(|| {
                refuse(&format!(
                    "a request may name up to {MAX_PICTURES} pictures and 64 MiB"
                ))
            })?;
            *url = format!("data:;base64,{}", BASE64_STANDARD.encode(file)).into();
        }
        Ok(())
    }

    fn open(&self, source: &str) -> Result<Box<dyn Read>, String> {
        if self.has_origin(source) {
            let tls = ureq::tls::TlsConfig::builder()
                .root_certs(ureq::tls::RootCerts::PlatformVerifier)
                .build();
            // A redirect could lead anywhere.
            let agent: ureq::Agent = ureq::Agent::config_builder()
                .tls_config(tls)
                .max_redirects(0)
                .timeout_global(Some(TIMEOUT))
                .build()
                .into();
            return match agent
                .get(source)
                .call()
                .map_err(|error| without_secrets(&format!("cannot be fetched: {error}")))?
            {
                response if response.status().is_success() => {
                    Ok(Box::new(response.into_body().into_reader()))
                }
                response => Err(format!(
                    "cannot be fetched: the answer is {}, and redirects are not followed",
                    response.status()
                )),
            };
        }
        let path = as_path(source);
        // By its spelling first, so that nothing is learnt of the files outside.
        if self.is_inside(path) && !path.components().any(|part| part == Component::ParentDir) {
            let real = path
                .canonicalize()
                .ok()
                .filter(|real| self.is_inside(real) && real.is_file())
                .ok_or("is not a file in a folder of allow_media (--allow-media)")?;
            return Ok(Box::new(
                std::fs::File::open(real).map_err(|error| error.to_string())?,
            ));
        }
        Err(
            "must be a data URL, unless allow_media (--allow-media) has its folder or origin"
                .into(),
        )
    }
}
