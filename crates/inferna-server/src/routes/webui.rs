//! AUTOMATIC1111's routes.

use std::net::IpAddr;
use std::time::Instant;

use axum::body::Bytes;
use axum::extract::{Extension, RawQuery, State};
use axum::response::{IntoResponse, Response};
use axum::{Json, routing};
use base64::prelude::{BASE64_STANDARD, Engine};
use inferna::images::{DrawOptions, Drawing, Image, ImageModel, Phase, Sources, Update};
use inferna::models::Kind;
use inferna::{Error, Result};
use inferna_protocol::WITHHELD;
use inferna_protocol::webui::{self, DrawRequest, Drawn, Uploads};
use serde_json::{Map, Value, json};

use super::bodies::{read, warned};
use super::images::submit;
use crate::app::App;
use crate::blocking::blocking;
use crate::jobs::Job;
use crate::openapi::Api;
use crate::refusal::PlainRefused;
use crate::served::DiffusionModel;

/// A caller in this process has none.
type Address = Option<Extension<IpAddr>>;
type Answer<T = Json<Value>> = Result<T, PlainRefused>;

fn ip(address: Address) -> Option<IpAddr> {
    address.map(|address| address.0)
}

pub(super) fn add(api: &mut Api) {
    use routing::{get, post};
    for (path, summary, handler) in [
        (
            "/sdapi/v1/txt2img",
            "Draws pictures, in AUTOMATIC1111's dialect",
            post(draw::<false>),
        ),
        (
            "/sdapi/v1/img2img",
            "Redraws a picture, or the part that a mask marks",
            post(draw::<true>),
        ),
    ] {
        api.post::<DrawRequest, Drawn>(path, summary, handler)
            .options::<DrawOptions>(&WITHHELD);
    }
    for (path, summary, handler) in [
        ("sd-models", "Lists the image models", get(models)),
        (
            "samplers",
            "Lists the samplers",
            get(Json(webui::samplers())),
        ),
        (
            "schedulers",
            "Lists the noise schedules",
            get(Json(webui::schedulers())),
        ),
        (
            "upscalers",
            "Lists hires fix's upscalers of pixels",
            get(Json(webui::upscalers(false))),
        ),
        (
            "latent-upscale-modes",
            "Lists those of latents",
            get(Json(webui::upscalers(true))),
        ),
        ("options", "Gives the caller's settings", get(options)),
        (
            "progress",
            "Says how far the caller's drawing has come",
            get(progress),
        ),
    ] {
        api.get::<Value>(&format!("/sdapi/v1/{path}"), summary, handler);
    }
    api.post::<Map<String, Value>, Value>(
        "/sdapi/v1/options",
        "Changes the caller's settings",
        post(set_options),
    );
    api.add::<Value>(
        "post",
        "/sdapi/v1/interrupt",
        "Stops the caller's drawing",
        post(interrupt),
    );
}

fn sources(model: &ImageModel, uploads: Uploads, options: &mut DrawOptions) -> Result<Sources> {
    let mut sources = Sources::default();
    sources.init_image = Some(Image::from_bytes(&uploads.image)?);
    if let Some(file) = uploads.mask {
        // Here a mask with transparency marks what is opaque.
        let mask = Image::from_bytes(&file)?;
        let mask = mask.transparency().map_or(mask, Image::inverted);
        sources.mask_image = Some(if uploads.inverts_mask {
            mask.inverted()
        } else {
            mask
        });
    }
    if uploads.crops && options.padding_mask_crop.is_none() {
        let shape = model.size(&sources, options)?;
        for image in [&mut sources.init_image, &mut sources.mask_image]
            .into_iter()
            .flatten()
        {
            *image = image.cropped_to(shape);
        }
    }
    if model.info().edits && sources.mask_image.is_none() {
        sources.ref_images.extend(sources.init_image.take());
    } else {
        // AUTOMATIC1111 uses it only for editing, and so clients send it to every model.
        options.image_cfg_scale = None;
    }
    Ok(sources)
}

async fn follow(job: &Job, drawing: &mut Drawing) {
    let options = drawing.options();
    let size = options
        .and_then(|all| all.width.zip(all.height))
        .unwrap_or_default();
    while let Some(update) = drawing.next_update().await {
        let mut state = job.state.lock();
        match update {
            Update::Progress {
                phase: Phase::Sampling,
                done,
                total,
            } => {
                state.started.get_or_insert_with(Instant::now);
                (state.done, state.total) = (done, total);
            }
            Update::Preview { image, .. } => state.preview = Some((image, size)),
            _ => {}
        }
    }
}

async fn draw<const REDRAWS: bool>(
    State(app): State<App>,
    address: Address,
    body: Bytes,
) -> Answer<Response> {
    let job = app.jobs.open(ip(address));
    let request: DrawRequest = read(body).await?;
    let preferences = request.preferences(app.jobs.preferences(ip(address)))?;
    let mut options = request.options(&preferences)?;
    let lease = app
        .pool
        .lease::<DiffusionModel>(preferences.model.as_deref())
        .await?;
    let (served, limit) = (DiffusionModel::clone(&lease), app.config.max_pixels);
    let start = move || {
        let model = &served.model;
        let uploads = request.uploads(REDRAWS)?;
        let sources = uploads.map(|uploads| sources(model, uploads, &mut options));
        let sources = sources.transpose()?.unwrap_or_default();
        let options = model.without_unused(&sources, &options.or(&served.defaults))?;
        Ok((
            submit(
                model,
                &request.prompt,
                sources,
                &options.preview(true),
                limit,
            )?,
            request,
        ))
    };
    let (mut drawing, request) = blocking(start).await?;
    let is_done = job
        .interrupted
        .run_until_cancelled(follow(&job, &mut drawing))
        .await
        .is_some();
    let name = lease.name().to_owned();
    let encode = move || {
        let options = drawing.options().cloned().unwrap_or_default();
        let pictures = if is_done { drawing.wait()? } else { Vec::new() };
        let described = pictures.iter().map(|picture| {
            let settings = picture.parameters().unwrap_or_default().to_owned();
            Ok((
                picture.encode("png")?,
                picture.seed().unwrap_or_default(),
                settings,
            ))
        });
        let answer = request.answer(&name, &options, &described.collect::<Result<Vec<_>>>()?);
        let warning = if is_done {
            request.warning()
        } else {
            Some("the drawing was interrupted")
        };
        Ok(warned(Json(answer).into_response(), warning))
    };
    Ok(blocking(encode).await?)
}

async fn models(State(app): State<App>) -> Json<Value> {
    let entries = app.pool.entries();
    let listed = entries
        .iter()
        .map(|entry| &entry.listed)
        .filter(|listed| listed.kind == Kind::Image);
    let card = |name| json!({"title": name, "model_name": name, "filename": name, "hash": null, "sha256": null, "config": null});
    Json(listed.map(|listed| card(&listed.name)).collect())
}

async fn options(State(app): State<App>, address: Address) -> Answer {
    let preferences = app.jobs.preferences(ip(address));
    let entry = app
        .pool
        .find(Some(Kind::Image), preferences.model.as_deref())
        .await?;
    Ok(Json(preferences.answer(&entry.listed.name)))
}

async fn set_options(State(app): State<App>, address: Address, body: Bytes) -> Answer {
    let changes: Map<String, Value> = read(body).await?;
    let preferences = app.jobs.preferences(ip(address)).with(&changes)?;
    app.pool
        .find(Some(Kind::Image), preferences.model.as_deref())
        .await?;
    app.jobs.prefer(ip(address), preferences);
    Ok(Json(Value::Null))
}

async fn progress(State(app): State<App>, address: Address, RawQuery(query): RawQuery) -> Answer {
    let jobs = app.jobs.of(ip(address));
    let state = jobs
        .first()
        .map(|job| job.state.lock().clone())
        .unwrap_or_default();
    let query = query.unwrap_or_default().to_lowercase();
    let skips = query
        .split('&')
        .any(|pair| matches!(pair, "skip_current_image=true" | "skip_current_image=1"));
    let preview = state.preview.filter(|_| !skips);
    let encode = move || {
        Ok::<_, Error>(
            preview
                .map(|(image, size)| image.resized(size).encode("png"))
                .transpose()?
                .map(|file| BASE64_STANDARD.encode(file)),
        )
    };
    let share = f64::from(state.done) / f64::from(state.total.max(1));
    let spent = state
        .started
        .filter(|_| share > 0.0)
        .map(|started| started.elapsed().as_secs_f64());
    Ok(Json(json!({
        // Clients take 0 for idle, and 1 for done.
        "progress": if jobs.is_empty() { 0.0 } else { share.clamp(0.01, 0.99) },
        "eta_relative": spent.map_or(0.0, |spent| spent / share - spent),
        "state": {
            "skipped": false,
            "interrupted": jobs.first().is_some_and(|job| job.interrupted.is_cancelled()),
            "job": "",
            "job_count": jobs.len(),
            "job_no": 0,
            "sampling_step": state.done,
            "sampling_steps": state.total,
        },
        "current_image": blocking(encode).await?,
        "textinfo": null,
    })))
}

async fn interrupt(State(app): State<App>, address: Address) -> Json<Value> {
    let jobs = app.jobs.of(ip(address));
    if let Some(job) = jobs.iter().find(|job| !job.interrupted.is_cancelled()) {
        job.interrupted.cancel();
    }
    Json(json!({}))
}
