//! OpenAI's routes for images.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, Multipart, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, stream};
use inferna::images::{DrawOptions, Drawing, Image, ImageModel, Phase, Sources, Update};
use inferna::{Error, Result};
use inferna_protocol::openai::images::{ImageRequest, Stage};
use inferna_protocol::{ApiError, Dialect, Frame, ResponseMeta};

use super::bodies::{EVENTS, pinging, read, warned};
use super::form;
use crate::app::App;
use crate::blocking::blocking;
use crate::refusal::Refused;
use crate::served::DiffusionModel;

/// Of all the images that one request uploads.
const MAX_SOURCE_PIXELS: u64 = 64 << 20;

pub(super) async fn draw(State(app): State<App>, body: Bytes) -> Result<Response, Refused> {
    let request: ImageRequest = read(body).await?;
    if request.references()? != (Vec::new(), None) {
        return Err(Error::argument("images", "and mask are for /v1/images/edits").into());
    }
    run(&app, request, Vec::new(), None).await
}

pub(super) async fn edit(State(app): State<App>, request: Request) -> Result<Response, Refused> {
    let kind = request.headers().get(CONTENT_TYPE);
    if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/")) {
        let upload = Multipart::from_request(request, &()).await;
        let (request, [pictures, mut masks]) =
            form::read::<ImageRequest, 2>(upload, ["image", "mask"]).await?;
        return run(&app, request, pictures, masks.pop()).await;
    }
    let body = Bytes::from_request(request, &()).await;
    let request: ImageRequest = read(body.map_err(|error| Error::argument("body", error))?).await?;
    let (mut urls, mask) = request.references()?;
    if urls.is_empty() {
        return Err(Error::argument("images", "is missing").into());
    }
    let (shared, has_mask) = (app.clone(), mask.is_some());
    urls.extend(mask);
    let files = blocking(move || shared.media.read(&mut urls)).await?;
    let mut files = Vec::from_iter(files.into_iter().map(Bytes::from));
    let mask = files.pop_if(|_| has_mask);
    run(&app, request, files, mask).await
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

/// Starts a drawing that is within the server's limits.
pub(super) fn submit(
    model: &ImageModel,
    prompt: &str,
    sources: Sources,
    options: &DrawOptions,
    limit: u64,
) -> Result<Drawing> {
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
    match model.size(&sources, options)? {
        (width, height) if u64::from(width) * u64::from(height) > limit => Err(Error::too_large(
            "size",
            format!(
                "{width}x{height} is more than the limit of {limit} pixels, which --max-pixels sets"
            ),
        )),
        _ => model.submit(prompt, sources, options),
    }
}

async fn run(
    app: &App,
    request: ImageRequest,
    files: Vec<Bytes>,
    mask: Option<Bytes>,
) -> Result<Response, Refused> {
    let options = request.options()?;
    let lease = app
        .pool
        .lease::<DiffusionModel>(request.model.as_deref())
        .await?;
    let model = lease.model.clone();
    let options = options.or(&lease.defaults);
    let (prompt, limit, is_edit) = (
        request.prompt.clone(),
        app.config.max_pixels,
        !files.is_empty(),
    );
    let as_references = model.info().edits && options.strength.is_none();
    let start = move || {
        submit(
            &model,
            &prompt,
            sources(&files, mask, as_references)?,
            &options,
            limit,
        )
    };
    let mut drawing = blocking(start).await?;
    let warning = request.warning();
    let reply = Arc::new(Reply {
        meta: ResponseMeta::new(lease.name())?,
        request,
        is_edit,
    });
    let answer = if reply.request.streams() {
        pinging(app, EVENTS, reply.events(drawing, lease), Frame::comment())
    } else {
        while drawing.next_update().await.is_some() {}
        // It is done, but blending it into a large source takes a while.
        blocking(move || reply.whole(&drawing.wait()?)).await?
    };
    Ok(warned(answer, warning.as_deref()))
}

struct Reply {
    request: ImageRequest,
    meta: ResponseMeta,
    is_edit: bool,
}

impl Reply {
    fn encode(&self, picture: &Image) -> Result<Vec<u8>> {
        match self.request.jpeg_quality() {
            Some(quality) => picture.to_jpeg(quality),
            None => picture.encode(self.request.format()),
        }
    }

    fn whole(&self, pictures: &[Image]) -> Result<Response> {
        let files = pictures
            .iter()
            .map(|picture| Ok((self.encode(picture)?, picture.seed())));
        Ok(Json(
            self.request
                .answer(&self.meta, files.collect::<Result<_>>()?),
        )
        .into_response())
    }

    fn event(&self, picture: &Image, stage: Stage) -> Result<Frame> {
        let size = (picture.width(), picture.height());
        Ok(self.request.event(
            &self.meta,
            self.is_edit,
            &self.encode(picture)?,
            size,
            stage,
        ))
    }

    /// The previews that divide the steps evenly, and then the pictures. `lease` is held until the end.
    fn events(
        self: Arc<Self>,
        drawing: Drawing,
        lease: impl Send,
    ) -> impl Stream<Item = Vec<Frame>> {
        let size = drawing.options().and_then(|all| {
            all.hires_width
                .or(all.width)
                .zip(all.hires_height.or(all.height))
        });
        let wanted = self.request.partial_images();
        stream::unfold(Some((drawing, 0, 1, lease)), move |state| {
            let reply = self.clone();
            async move {
                let (mut drawing, sent, mut steps, lease) = state?;
                let (frames, state) = loop {
                    match drawing.next_update().await {
                        Some(Update::Progress {
                            phase: Phase::Sampling,
                            total,
                            ..
                        }) => steps = total,
                        Some(Update::Preview { step, image })
                            if sent < wanted && step * (wanted + 1) >= steps * (sent + 1) =>
                        {
                            let encode = move || {
                                Ok(vec![reply.event(
                                    &image.resized(size.unwrap_or((1, 1))),
                                    Stage::Partial(sent),
                                )?])
                            };
                            break (
                                blocking(encode).await,
                                Some((drawing, sent + 1, steps, lease)),
                            );
                        }
                        Some(_) => {}
                        None => {
                            let completed = move |picture: &Image| {
                                reply.event(picture, Stage::Completed(picture.seed()))
                            };
                            break (
                                blocking(move || drawing.wait()?.iter().map(completed).collect())
                                    .await,
                                None,
                            );
                        }
                    }
                };
                Some(match frames {
                    Ok(frames) => (frames, state),
                    Err(error) => (
                        vec![Frame::data(ApiError::from(error).body(Dialect::OpenAi))],
                        None,
                    ),
                })
            }
        })
    }
}
