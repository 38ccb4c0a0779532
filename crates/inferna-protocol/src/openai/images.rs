//! `/v1/images`.

use base64::prelude::{BASE64_STANDARD, Engine};
use inferna_core::{DrawOptions, Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::drawing::{limited, own_options};
use crate::fields::within;
use crate::{ExtraFields, Frame, ResponseMeta};

/// Hints at a look that only OpenAI's models have, each with the values that ask for nothing.
const HINTS: [(&str, &[&str]); 4] = [
    ("quality", &["auto", "standard"]),
    ("style", &[]),
    ("input_fidelity", &[]),
    ("complexity", &[]),
];

/// inferna's drawing options may be added, other than those that name files.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct ImageRequest {
    pub model: Option<String>,
    pub prompt: String,
    /// Up to 10.
    n: Option<usize>,
    /// Such as `512x512`, or `auto`.
    size: Option<String>,
    response_format: Option<Delivery>,
    output_format: Option<ImageFormat>,
    /// A JPEG's quality, to 100. PNG and WebP lose nothing.
    output_compression: Option<u8>,
    stream: Option<bool>,
    /// Up to 3 rough pictures, in a stream.
    partial_images: Option<u32>,
    /// The pictures of an edit that is sent as JSON.
    images: Option<Vec<Reference>>,
    mask: Option<Reference>,
    #[serde(flatten)]
    rest: ExtraFields,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Reference {
    /// A data URL, or an address that `--allow-media` allows.
    image_url: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Delivery {
    B64Json,
    /// A data URL, since nothing is stored.
    Url,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ImageFormat {
    Png,
    Jpeg,
    Webp,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Images {
    created: u64,
    output_format: &'static str,
    data: Vec<EncodedImage>,
}

#[derive(Debug, Serialize, JsonSchema)]
struct EncodedImage {
    #[serde(skip_serializing_if = "Option::is_none")]
    b64_json: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    seed: Option<i64>,
}

#[derive(Debug, Clone, Copy)]
pub enum Stage {
    Partial(u32),
    Completed(Option<i64>),
}

impl ImageRequest {
    pub fn options(&self) -> Result<DrawOptions> {
        let mut rest = self.rest.clone();
        rest.0
            .retain(|name, _| HINTS.iter().all(|hint| hint.0 != name));
        rest.only(
            "background",
            &[json!("auto"), json!("opaque")],
            "can only be opaque",
        )?;
        rest.only(
            "moderation",
            &[json!("auto"), json!("low")],
            "is not supported",
        )?;
        if self.output_compression > Some(100) {
            return Err(Error::argument(
                "output_compression",
                "must be from 0 to 100",
            ));
        }
        if self.partial_images > Some(3) {
            return Err(Error::argument("partial_images", "must be from 0 to 3"));
        }
        let mut options = own_options(rest, "n")?
            .batch_count(within("n", self.n, 10)? as u32)
            .preview(self.partial_images() > 0);
        if let Some(size) = self.size.as_deref().filter(|size| *size != "auto") {
            let sides = size
                .split_once(['x', 'X', '×'])
                .and_then(|(width, height)| {
                    width.trim().parse().ok().zip(height.trim().parse().ok())
                });
            (options.width, options.height) =
                Some(sides.ok_or_else(|| {
                    Error::argument("size", "must be auto, or of the form 512x512")
                })?)
                .unzip();
        }
        limited(options)
    }

    /// Names the hints that were not followed.
    pub fn warning(&self) -> Option<String> {
        let asks = |(name, usual): &(&str, &[&str])| {
            let value = self.rest.0.get(*name).filter(|value| !value.is_null());
            value.is_some_and(|value| usual.iter().all(|word| value != word))
        };
        let mut names = Vec::from_iter(HINTS.into_iter().filter(asks).map(|hint| hint.0));
        let is_lossless = self.jpeg_quality().is_none()
            && self.output_compression.is_some_and(|quality| quality < 100);
        names.extend(is_lossless.then_some("output_compression"));
        names
            .extend((self.partial_images > Some(0) && !self.streams()).then_some("partial_images"));
        (!names.is_empty()).then(|| format!("these had no effect: {}", names.join(", ")))
    }

    /// The addresses of an edit's pictures, and of its mask.
    pub fn references(&self) -> Result<(Vec<Value>, Option<Value>)> {
        let url = |name: &str, reference: &Reference| {
            let missing =
                || Error::argument(name, "needs an image_url, since the server stores no files");
            reference
                .image_url
                .as_deref()
                .map(Value::from)
                .ok_or_else(missing)
        };
        let images = self
            .images
            .iter()
            .flatten()
            .map(|image| url("images", image));
        Ok((
            images.collect::<Result<_>>()?,
            self.mask
                .as_ref()
                .map(|mask| url("mask", mask))
                .transpose()?,
        ))
    }

    pub fn streams(&self) -> bool {
        self.stream == Some(true)
    }

    pub fn partial_images(&self) -> u32 {
        self.partial_images
            .filter(|_| self.streams())
            .unwrap_or_default()
    }

    pub fn jpeg_quality(&self) -> Option<u8> {
        self.output_compression
            .filter(|_| self.format() == "jpeg")
            .map(|quality| quality.max(1))
    }

    /// One picture of a stream: a partial one with its index, or a finished one with its seed.
    pub fn event(
        &self,
        meta: &ResponseMeta,
        is_edit: bool,
        file: &[u8],
        (width, height): (u32, u32),
        stage: Stage,
    ) -> Frame {
        let mut event = json!({
            "b64_json": BASE64_STANDARD.encode(file),
            "created_at": meta.created,
            "size": format!("{width}x{height}"),
            "quality": "auto",
            "background": "opaque",
            "output_format": self.format(),
        });
        let ending = match stage {
            Stage::Partial(index) => {
                event["partial_image_index"] = index.into();
                "partial_image"
            }
            Stage::Completed(seed) => {
                event["seed"] = seed.into();
                // Clients need the field, and no tokens are counted.
                let details = json!({"image_tokens": 0, "text_tokens": 0});
                event["usage"] = json!({"input_tokens": 0, "output_tokens": 0, "total_tokens": 0, "input_tokens_details": details});
                "completed"
            }
        };
        Frame::named(
            &format!(
                "image_{}.{ending}",
                if is_edit { "edit" } else { "generation" }
            ),
            event,
        )
    }

    pub fn format(&self) -> &'static str {
        match self.output_format {
            Some(ImageFormat::Jpeg) => "jpeg",
            Some(ImageFormat::Webp) => "webp",
            Some(ImageFormat::Png) | None => "png",
        }
    }

    /// From each image's file and seed.
    pub fn answer(&self, meta: &ResponseMeta, pictures: Vec<(Vec<u8>, Option<i64>)>) -> Images {
        let data = pictures.into_iter().map(|(file, seed)| {
            match (BASE64_STANDARD.encode(file), self.response_format) {
                (text, Some(Delivery::Url)) => EncodedImage {
                    b64_json: None,
                    url: Some(format!("data:image/{};base64,{text}", self.format())),
                    seed,
                },
                (text, _) => EncodedImage {
                    b64_json: Some(text),
                    url: None,
                    seed,
                },
            }
        });
        Images {
            created: meta.created,
            output_format: self.format(),
            data: data.collect(),
        }
    }
}
