//! Images.

use axum::Json;
use axum::body::Bytes;
use axum::extract::multipart::MultipartRejection;
use axum::extract::{Multipart, State};
use inferna::images::{Image, Sources};
use inferna::{Error, Result};
use inferna_protocol::ResponseMeta;
use inferna_protocol::openai::images::{ImageRequest, Images};

use super::bodies::read;
use super::form;
use crate::app::App;
use crate::blocking::blocking;
use crate::refusal::Refused;
use crate::served::DiffusionModel;

/// Of all the images that one request uploads.
const MAX_SOURCE_PIXELS: u64 = 64 << 20;

pub(super) async fn draw(State(app): State<App>, body: Bytes) -> Result<Json<Images>, Refused> {
    run(&app, read(body).await?, Vec::new(), None).await
}

pub(super) async fn edit(
    State(app): State<App>,
    upload: Result<Multipart, MultipartRejection>,
) -> Result<Json<Images>, Refused> {
    let (request, [pictures, mut masks]) = form::read(upload, ["image", "mask"]).await?;
    run(&app, request, pictures, masks.pop()).await
}

fn sources(files: &[Bytes], mask: Option<Bytes>, as_references: bool) -> Result<Sources> {
    let mut sources = Sources::default();
    let mut pixels = 0;
    for file in files {
        let picture = sources.ref_images.push_mut(Image::from_bytes(file)?);
        pixels += u64::from(picture.width()) * u64::from(picture.height());
        if pixels > MAX_SOURCE_PIXELS {
            return Err(Error::too_large(
                "image",
                "the pictures come to more than the limit of 64 megapixels",
            ));
        }
    }
    // OpenAI redraws what is transparent. A mask with no transparency is read as white on black.
    sources.mask_image = match (&mask, &sources.ref_images[..]) {
        (Some(mask), _) => {
            let mask = Image::from_bytes(mask)?;
            mask.transparency().or(Some(mask))
        }
        (None, [picture]) if !as_references => picture.transparency(),
        _ => None,
    };
    if files.len() == 1 && (mask.is_some() || !as_references) {
        sources.init_image = sources.ref_images.pop();
    }
    Ok(sources)
}

async fn run(
    app: &App,
    request: ImageRequest,
    files: Vec<Bytes>,
    mask: Option<Bytes>,
) -> Result<Json<Images>, Refused> {
    let options = request.options()?;
    let lease = app
        .pool
        .lease::<DiffusionModel>(request.model.as_deref())
        .await?;
    let model = lease.model.clone();
    let options = options.or(&lease.defaults);
    let prompt = request.prompt.clone();
    let limit = app.config.max_pixels;
    let as_references = model.info().edits && options.strength.is_none();
    let drawing = blocking(move || {
        let sources = sources(&files, mask, as_references)?;
        let source = sources
            .init_image
            .as_ref()
            .filter(|_| sources.mask_image.is_some());
        let returned = source.map_or(0, |source| source.pixels().len() as u64 / 3)
            * u64::from(options.batch_count.unwrap_or(1));
        if returned > MAX_SOURCE_PIXELS {
            return Err(Error::too_large(
                "n",
                "so many copies of this image come to more than the limit of 64 megapixels",
            ));
        }
        match model.size(&sources, &options)? {
            (width, height) if u64::from(width) * u64::from(height) > limit => {
                Err(Error::too_large(
                    "size",
                    format!(
                        "{width}x{height} is more than the limit of {limit} pixels, which --max-pixels sets"
                    ),
                ))
            }
            _ => model.submit(&prompt, sources, &options),
        }
    });
    let mut drawing = drawing.await?;
    while drawing.next_update().await.is_some() {}
    let meta = ResponseMeta::new(lease.name())?;
    let encode = move || {
        // It is done, but blending it into a large source takes a while.
        let pictures = drawing.wait()?;
        let files = pictures
            .iter()
            .map(|picture| Ok((picture.encode(request.format())?, picture.seed())));
        Ok(Json(request.answer(&meta, files.collect::<Result<_>>()?)))
    };
    Ok(blocking(encode).await?)
}
