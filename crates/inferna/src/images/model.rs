//! The handle to a loaded diffusion model.

use std::fmt;
use std::future::poll_fn;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use inferna_core::{Error, Names, OnProgress, Options, Progress, Result, Stage};
use inferna_diffusion::wire::{Checkpoint, Order, Outcome, Report};
use inferna_diffusion::{Family, Plan, Trait, Worker, is_named};

use super::drawing::{Origin, unexpected};
use super::found::Found;
use super::inversions::Inversions;
use super::setup::{Setup, lasting};
use super::{
    DrawOptions, Drawing, Image, ImageLoadOptions, Settings, Sources, Video, control, files, loras,
};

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
    /// Whether it follows a `control_image`.
    pub follows_hints: bool,
    /// What `width` and `height` must be multiples of.
    pub size_multiple: u32,
    /// The size of its files in bytes.
    pub size: u64,
}

struct RunningImageModel {
    worker: Worker,
    family: Family,
    size: u64,
    lora_dir: Option<PathBuf>,
    inversions: Option<Inversions>,
    setup: Arc<Setup>,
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
        let name = files::own_name(name)?;
        let given = options;
        let lora_dir = given.lora_dir.as_deref().map(lasting);
        if let Some(folder) = lora_dir.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(Error::argument(
                "lora_dir",
                format!("{} is not a folder", folder.display()),
            ));
        }
        let inversions = given.textual_inversion.as_deref();
        let inversions = inversions
            .map(|names| Inversions::find(names, &mut on_progress))
            .transpose()?;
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
        if let Some(file) = &mut options.control_net_path {
            *file = control::readable(file, &mut on_progress)?;
        }
        // ComfyUI's files are marked with a tensor, and others only by their names.
        options
            .zero_cond_t
            .get_or_insert(name.contains("2511") && is_named(&name, "edit"));
        let setup = Setup::new(model, &name, given, found.main_file(&options));
        let has_control_net = options.control_net_path.is_some();
        let has_high_noise_model = options.high_noise_diffusion_model_path.is_some();
        let size = found.size(&mut options);
        let has_prediction = options.prediction.is_some();
        let order = Order::Load(Box::new(Checkpoint {
            path: found.path.clone(),
            options,
            inversions: inversions
                .as_ref()
                .map(Inversions::paths)
                .unwrap_or_default(),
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
            has_high_noise_model,
        };
        for (option, is_given, needed) in [
            ("prediction", has_prediction, Trait::Unet),
            (
                "zero_cond_t",
                given.zero_cond_t == Some(true),
                Trait::ZeroCondT,
            ),
            ("textual_inversion", inversions.is_some(), Trait::Inversion),
        ] {
            if is_given && !family.has(needed) {
                let fault = if needed == Trait::Inversion {
                    "does not work in the engine with"
                } else {
                    "is not used by"
                };
                return Err(Error::argument(
                    option,
                    format!("{fault} {}", family.title()),
                ));
            }
        }
        Ok(Self(Arc::new(RunningImageModel {
            worker,
            family,
            size,
            lora_dir,
            inversions,
            setup: setup.into(),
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
            edits: family.has(Trait::Edits),
            follows_hints: family.has(Trait::Hints),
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
        self.begin(prompt, sources, options, false, None)
    }

    /// Starts to make the frames of a video.
    pub fn submit_video(
        &self,
        prompt: &str,
        sources: Sources,
        options: &DrawOptions,
    ) -> Result<Drawing> {
        self.begin(prompt, sources, options, true, None)
    }

    /// Starts to draw a picture or a video again, with `changes` to its options. A warning names
    /// whatever cannot be as it was.
    pub fn submit_like(
        &self,
        settings: &Settings,
        sources: Sources,
        changes: &DrawOptions,
    ) -> Result<Drawing> {
        settings.check(changes, &sources.names())?;
        let mut before = settings.options.clone();
        // A change takes the place of the other ways to say the same.
        if changes.has_hires() {
            (before.hires_scale, before.hires_width, before.hires_height) = (None, None, None);
        }
        if changes.guidance_scale.is_some() {
            match self.0.family.has(Trait::Guidance) {
                true => before.guidance = None,
                false => before.cfg_scale = None,
            }
        }
        if let Some((_, Some(_))) = changes.sample_method.as_deref().and_then(Names::sampler) {
            before.scheduler = None;
        }
        let options = changes.or(&self.without_unused(&sources, &changes.or(&before))?);
        let video = self.0.family.identity.makes_video;
        self.begin(
            &settings.tagged_prompt(changes),
            sources,
            &options,
            video,
            Some(settings.clone()),
        )
    }

    /// `options` without those that would do nothing here.
    #[doc(hidden)]
    pub fn without_unused(&self, sources: &Sources, options: &DrawOptions) -> Result<DrawOptions> {
        options.validate()?;
        inferna_diffusion::without_unused(
            &self.0.family,
            &sources.clone().map(|image| image.picture),
            options,
        )
    }

    /// The width and height that such a request would be drawn at, in its last pass.
    pub fn size(&self, sources: &Sources, options: &DrawOptions) -> Result<(u32, u32)> {
        inferna_diffusion::largest_size(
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
        like: Option<Settings>,
    ) -> Result<Drawing> {
        sources.mask_image = sources.mask_image.map(Image::into_mask);
        let mut plan = Plan::new(
            &self.0.family,
            prompt,
            sources.map(|image| image.picture),
            options,
            video,
        )?;
        loras::resolve(
            &mut plan.draw.options,
            &plan.tags,
            self.0.lora_dir.as_deref(),
        )?;
        let inversions = self
            .0
            .inversions
            .as_ref()
            .map(|known| known.apply(&self.0.family, &mut plan.draw));
        let inversions = inversions.transpose()?.unwrap_or_default();
        let asked = plan.asked.options.clone();
        if let Some(name) = asked.hires_model().map(Path::new) {
            let file = files::resolve_file(name, &mut |_| Ok(())).map_err(|error| match error {
                Error::ModelNotFound(_) => Error::argument(
                    "hires_upscaler",
                    format!("is not latent, lanczos or the like, and {error}"),
                ),
                other => other,
            })?;
            plan.draw.options.hires_upscaler = Some(file.to_string_lossy().into());
            // With its extension, so that no file passes for one of the engine's own upscalers.
            plan.asked.options.hires_upscaler =
                name.file_name().map(|name| name.to_string_lossy().into());
        }
        let job = self
            .0
            .worker
            .submit(Some(Order::Draw(Box::new(plan.draw.clone()))))?;
        let (setup, (sender, fields)) = (self.0.setup.clone(), futures_channel::oneshot::channel());
        let describe = move || {
            let fields = setup.record(&asked, &inversions);
            like.inspect(|settings| settings.compare(&fields));
            drop(sender.send(fields));
        };
        std::thread::Builder::new()
            .spawn(describe)
            .map_err(|error| Error::Engine(error.to_string()))?;
        Ok(Drawing::new(
            job,
            Origin::Plan(Box::new(plan), fields),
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
