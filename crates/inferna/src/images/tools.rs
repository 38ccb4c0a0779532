//! Upscaling, conversion, and what the engine is.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use inferna_core::{
    Error, Options, Progress, Result, SAMPLE_METHODS, SCHEDULERS, Stage, WEIGHT_TYPES,
};
use inferna_diffusion::Worker;
use inferna_diffusion::wire::{Order, Outcome};
use inferna_hub::write_atomically;

use super::drawing::{Origin, unexpected};
use super::model::start;
use super::{Drawing, Image, ImageLoadOptions, files};

const MAX_UPSCALED_PIXELS: u64 = 256 << 20;

/// A loaded ESRGAN model. Clones are cheap, and share it.
#[derive(Clone)]
pub struct Upscaler {
    worker: Arc<Worker>,
    factor: u32,
}

impl Upscaler {
    /// Loads a safetensors, GGUF or PyTorch file, or `owner/repository/file` from the hub.
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(model, None, |_| Ok(()))
    }

    /// As [`load`](Self::load). An error from `on_progress` ends the load.
    pub fn load_with(
        model: impl AsRef<Path>,
        n_threads: Option<usize>,
        mut on_progress: impl FnMut(Progress) -> Result<()>,
    ) -> Result<Self> {
        let n_threads = n_threads.unwrap_or_else(inferna_runtime::default_threads);
        ImageLoadOptions::new().n_threads(n_threads).validate()?;
        let order = Order::LoadUpscaler {
            path: files::resolve_file(model.as_ref(), &mut on_progress)?,
            n_threads,
        };
        match start(order, Stage::Loading, "the upscaler", &mut on_progress)? {
            (worker, Outcome::Upscaler { factor }) => Ok(Self {
                worker: worker.into(),
                factor,
            }),
            _ => Err(unexpected()),
        }
    }

    /// What it multiplies each side by.
    pub fn factor(&self) -> u32 {
        self.factor
    }

    /// Enlarges an image, and blocks until it is done.
    pub fn upscale(&self, image: &Image) -> Result<Image> {
        self.submit(image)?.wait()?.pop().ok_or_else(unexpected)
    }

    /// Starts to enlarge an image.
    pub fn submit(&self, image: &Image) -> Result<Drawing> {
        if u64::from(image.width()) * u64::from(image.height()) * u64::from(self.factor.pow(2))
            > MAX_UPSCALED_PIXELS
        {
            return Err(Error::too_large(
                "image",
                "would come to more than the limit of 256 megapixels",
            ));
        }
        let job = self
            .worker
            .submit(Some(Order::Upscale(image.picture.clone())))?;
        Ok(Drawing::new(
            job,
            Origin::Upscaled(image.parameters.clone()),
            self.worker.clone(),
        ))
    }

    /// Frees the model now, for every clone.
    pub fn close(&self) {
        self.worker.close();
    }
}

impl fmt::Debug for Upscaler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Upscaler(×{})", self.factor)
    }
}

/// Writes a diffusion model, or one part of one, as a GGUF file with weights of type `wtype`, such
/// as `f16` or `q8_0`. `vae` replaces its autoencoder. Any file at `output` is replaced only on
/// success.
pub fn convert(
    model: impl AsRef<Path>,
    output: impl AsRef<Path>,
    wtype: &str,
    vae: Option<&Path>,
    mut on_progress: impl FnMut(Progress) -> Result<()>,
) -> Result<()> {
    let (model, output) = (model.as_ref(), output.as_ref());
    let mut options = ImageLoadOptions::new().wtype(wtype.into());
    options.validate()?;
    if output.is_dir()
        || output
            .canonicalize()
            .is_ok_and(|output| model.canonicalize().ok() == Some(output))
    {
        return Err(Error::argument(
            "output",
            "must be a file, other than the model itself",
        ));
    }
    let vae = vae
        .map(|name| files::resolve_file(name, &mut on_progress))
        .transpose()?;
    options.vae_path.clone_from(&vae);
    let found = files::model(Some(model), &mut options, &mut on_progress)?;
    write_atomically(output, |draft| {
        // The engine converts one file. The temporary folder is often too small for this one.
        let beside = draft.parent().unwrap_or(draft);
        let joined = tempfile::NamedTempFile::new_in(beside).map_err(Error::at(output))?;
        let input = match (found.joined(&options)?, &found.path) {
            (Some(whole), _) => whole
                .write(joined.path(), &mut on_progress)
                .map(|()| joined.path())?,
            (None, Some(path)) => path,
            (None, None) => return Err(Error::argument("model", "has no weights")),
        };
        let order = Order::Convert {
            input: input.into(),
            vae,
            output: draft.into(),
            wtype: wtype.into(),
        };
        start(order, Stage::Converting, wtype, &mut on_progress).map(drop)
    })
}

/// What the worker was built with.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct EngineInfo {
    /// The version of its ggml.
    pub ggml: String,
    /// What it can compute on.
    pub devices: Vec<String>,
    /// The GPU back ends that the worker was built with.
    pub backends: Vec<String>,
    /// The values of `sample_method`.
    pub sample_methods: &'static [&'static str],
    /// The values of `scheduler`.
    pub schedulers: &'static [&'static str],
    /// The values of `wtype`.
    pub weight_types: &'static [&'static str],
}

/// Starts the worker and asks it. The error says how to get a worker that is missing.
pub fn engine_info() -> Result<EngineInfo> {
    match start(Order::Describe, Stage::Loading, "", &mut |_| Ok(()))?.1 {
        Outcome::Engine {
            ggml,
            backends,
            devices,
        } => Ok(EngineInfo {
            ggml,
            backends,
            devices,
            sample_methods: SAMPLE_METHODS,
            schedulers: SCHEDULERS,
            weight_types: WEIGHT_TYPES,
        }),
        _ => Err(unexpected()),
    }
}
