//! An image or audio in a message.

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

/// The contents of an image or audio file.
#[derive(Clone, PartialEq)]
#[allow(missing_docs)]
pub struct Media {
    pub is_audio: bool,
    pub file: Arc<[u8]>,
}

impl fmt::Debug for Media {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} of {} bytes>", self.kind(), self.file.len())
    }
}

impl Media {
    /// `image` or `audio`.
    pub fn kind(&self) -> &'static str {
        if self.is_audio { "audio" } else { "image" }
    }

    /// Reads a part that carries its file. A path or an address is refused, so that a message
    /// from elsewhere cannot make us open anything.
    pub(crate) fn from_part(kind: &str, part: &Value) -> Result<Self, String> {
        let is_audio = kind.contains("audio");
        let body = &part[kind];
        let data = match kind {
            "input_audio" => body["data"].as_str(),
            "image" | "image_url" | "audio" => {
                let url = body
                    .get("url")
                    .unwrap_or(body)
                    .as_str()
                    .filter(|url| url.starts_with("data:"));
                url.and_then(|url| Some(url.split_once(";base64,")?.1))
            }
            _ => return Err(format!("cannot take a part of type {kind}")),
        };
        let data = data.ok_or_else(|| {
            format!("a part of type {kind} must carry its file, as a base64 data URL")
        })?;
        let data: Vec<_> = data
            .bytes()
            .filter(|byte| !byte.is_ascii_whitespace())
            .collect();
        let file = BASE64_STANDARD
            .decode(data)
            .map_err(|why| format!("a part of type {kind} is not base64: {why}"))?;
        Ok(Self {
            is_audio,
            file: file.into(),
        })
    }

    pub(crate) fn to_part(&self) -> Value {
        let url = format!(
            "data:application/octet-stream;base64,{}",
            BASE64_STANDARD.encode(&self.file)
        );
        json!({"type": self.kind(), self.kind(): url})
    }
}
