//! The handle to a loaded diffusion model.

use std::fmt;
use std::future::poll_fn;
use std::path::Path;
use std::sync::Arc;

use inferna_core::{Error, OnProgress, Options, Progress, Result, Stage};
use inferna_diffusion::wire::{Checkpoint, Order, Outcome, Report};
use inferna_diffusion::{Family, Plan, Worker};

use super::drawing::{Origin, unexpected};
use super::files;
use super::found::Found;
use super::{DrawOptions, Drawing, Image, ImageLoadOptions, Sources, Video};

/// What a loaded model is.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct ImageModelInfo {
    /// Its family, such as `SDXL`.
    pub family: String,
    /// Whether it makes video, and not images.
    pub makes_video: bool,
    /// Whether it is made to edit `ref_images`.
    pub edits: bool,
    /// What `width` and `height` must be multiples of.
    pub size_multiple: u32,
    /// The size of its files in bytes.
    pub size: u64,
}

struct RunningImageModel {
    worker: Worker,
    family: Family,
    size: u64,
    _files: Found,
}

/// A loaded image or video model. Clones are cheap and share it, and their drawings take turns.
#[derive(Clone)]
pub struct ImageModel(Arc<RunningImageModel>);

/// Starts a worker, and waits for the outcome of its first order.
pub(super) fn start(
    setup: Order,
    stage: Stage,
    name: &str,
    on_progress: OnProgress<'_>,
) -> Result<(Worker, Outcome)> {
    let devices = match &setup {
        Order::Load(checkpoint) => checkpoint.options.devices.as_deref(),
        _ => None,
    };
    let gpus = inferna_runtime::select_gpus(devices)?;
    let placement = inferna_runtime::Placement::on(gpus.first(), true);
    let worker = Worker::new(setup, placement.resources())?;
    let mut job = worker.submit(None)?;
    loop {
        match pollster::block_on(poll_fn(|cx| job.poll(cx)))? {
            Report::Done(outcome) => return Ok((worker, outcome)),
            _ => on_progress(stage.at(name, 0, 0))?,
        }
    }
}

impl ImageModel {
    /// Loads a safetensors or GGUF file, a diffusers folder, a hub id, or `owner/repository/file`.
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(Some(model.as_ref()), &ImageLoadOptions::new(), |_| Ok(()))
    }

    /// As [`load`](Self::load). `model` may be left out if the options name every part.
    pub fn load_with(
        model: Option<&Path>,
        options: &ImageLoadOptions,
        mut on_progress: impl FnMut(Progress) -> Result<()>,
    ) -> Result<Self> {
        options.validate()?;
        let name = model.or(options.diffusion_model_path.as_deref());
        let name = name
            .ok_or_else(|| Error::argument("model_path", "is needed, or diffusion_model_path"))?;
        let name = name
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let mut options =
            options.or(&ImageLoadOptions::new().n_threads(inferna_runtime::default_threads()));
        if let Some(wanted) = &mut options.devices {
            // The engine takes one name.
            let gpu = inferna_runtime::select_gpus(Some(wanted))?
                .into_iter()
                .next();
            *wanted = vec![gpu.map_or("CPU".into(), |gpu| gpu.name)];
        }
        let found = files::model(model, &mut options, &mut on_progress)?;
        let has_control_net = options.control_net_path.is_some();
        let size = found.size(&mut options);
        let has_prediction = options.prediction.is_some();
        let order = Order::Load(Box::new(Checkpoint {
            path: found.path.clone(),
            options,
        }));
        let (worker, Outcome::Model(identity)) =
            start(order, Stage::Loading, &name, &mut on_progress)
                .map_err(|error| found.rename(error, model))?
        else {
            return Err(unexpected());
        };
        let family = Family {
            identity,
            name,
            has_control_net,
        };
        if has_prediction && !family.is_unet() {
            let reason = format!("is not used by {}", family.title());
            return Err(Error::argument("prediction", reason));
        }
        Ok(Self(Arc::new(RunningImageModel {
            worker,
            family,
            size,
            _files: found,
        })))
    }

    /// As [`load`](Self::load), on a thread of its own.
    pub async fn load_async(model: impl AsRef<Path>) -> Result<Self> {
        let name = model.as_ref().to_owned();
        crate::blocking::on_thread(move || Self::load(name)).await
    }

    /// Describes the model.
    pub fn info(&self) -> ImageModelInfo {
        let family = &self.0.family;
        ImageModelInfo {
            family: family.title().into(),
            makes_video: family.identity.makes_video,
            edits: family.is_made_to_edit(),
            size_multiple: family.multiple(),
            size: self.0.size,
        }
    }

    /// Draws `batch_count` images from a prompt, and blocks until they are done.
    pub fn generate(&self, prompt: &str, options: &DrawOptions) -> Result<Vec<Image>> {
        self.submit(prompt, Sources::default(), options)?.wait()
    }

    /// Makes a video, and blocks until it is done.
    pub fn generate_video(
        &self,
        prompt: &str,
        sources: Sources,
        options: &DrawOptions,
    ) -> Result<Video> {
        let drawing = self.submit_video(prompt, sources, options)?;
        let fps = drawing.fps().unwrap_or_default();
        Video::new(drawing.wait()?, fps)
    }

    /// Starts to draw. The sources make it image to image, inpainting, editing or ControlNet.
    pub fn submit(&self, prompt: &str, sources: Sources, options: &DrawOptions) -> Result<Drawing> {
        self.begin(prompt, sources, options, false)
    }

    /// Starts to make the frames of a video.
    pub fn submit_video(
        &self,
        prompt: &str,
        sources: Sources,
        options: &DrawOptions,
    ) -> Result<Drawing> {
        self.begin(prompt, sources, options, true)
    }

    /// The width and height that such a request would be drawn at.
    pub fn size(&self, sources: &Sources, options: &DrawOptions) -> Result<(u32, u32)> {
        inferna_diffusion::size(
            &self.0.family,
            sources.guide().map(|image| &image.picture),
            options,
        )
    }

    fn begin(
        &self,
        prompt: &str,
        mut sources: Sources,
        options: &DrawOptions,
        video: bool,
    ) -> Result<Drawing> {
        sources.mask_image = sources.mask_image.map(Image::into_mask);
        let mut plan = Plan::new(
            &self.0.family,
            prompt,
            sources.map(|image| image.picture),
            options,
            video,
        )?;
        if let Some(loras) = &mut plan.draw.options.lora {
            let found = loras
                .iter()
                .map(|(name, scale)| Ok((files::resolve_file(name, &mut |_| Ok(()))?, *scale)));
            *loras = found.collect::<Result<_>>()?;
        }
        let job = self
            .0
            .worker
            .submit(Some(Order::Draw(Box::new(plan.draw.clone()))))?;
        Ok(Drawing::new(
            job,
            Origin::Plan(Box::new(plan)),
            self.0.clone(),
        ))
    }

    /// Frees the model now, for every clone. Running and later calls get [`Error::Closed`].
    pub fn close(&self) {
        self.0.worker.close();
    }
}

impl fmt::Debug for ImageModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ImageModel")
            .field(&self.0.family.name)
            .finish()
    }
}
