//! `/v1/images`.

use base64::prelude::{BASE64_STANDARD, Engine};
use inferna_core::{DrawOptions, Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::fields::within;
use crate::{ExtraFields, ResponseMeta};

const MAX_STEPS: u32 = 150;

/// inferna's drawing options may be added, other than `lora`.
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
    #[serde(flatten)]
    rest: ExtraFields,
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

impl ImageRequest {
    pub fn options(&self) -> Result<DrawOptions> {
        let mut rest = self.rest.clone();
        rest.only(
            "quality",
            &[json!("auto"), json!("standard")],
            "is not supported; set sample_steps",
        )?;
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
        rest.only("stream", &[json!(false)], "is not supported for pictures")?;
        rest.only("lora", &[], "names a file, which only the operator may do")?;
        rest.only("preview", &[], "is not supported")?;
        rest.only("batch_count", &[], "is called n here")?;
        let mut options = rest
            .into_options::<DrawOptions>()?
            .batch_count(within("n", self.n, 10)? as u32);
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
        match options.sample_steps > Some(MAX_STEPS) {
            true => Err(Error::argument(
                "sample_steps",
                format!("must be at most {MAX_STEPS}"),
            )),
            false => Ok(options),
        }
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
