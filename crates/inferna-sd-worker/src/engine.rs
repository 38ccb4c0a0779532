//! The engine's contexts.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::path::{Path, PathBuf};
use std::ptr::{NonNull, null, null_mut};

use diffusion_rs_sys as sys;
use inferna_diffusion::wire::{Checkpoint, Draw, Failure, Identity, Outcome, Phase, Report};
use inferna_media::Picture;

use crate::listener::{copy_picture, during, expect_second_pass, set_previews};
use crate::request::{Arena, Mode};
use crate::verdict;

const UPSCALER_TILE: i32 = 128;

/// # Safety
/// `text` is a C string.
unsafe fn owned(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }
        .to_string_lossy()
        .trim()
        .into()
}

/// # Safety
/// `images` is null, or `count` images that the engine has handed over.
unsafe fn take_pictures(images: *mut sys::sd_image_t, count: i32) -> Option<Vec<Picture>> {
    let images = NonNull::new(images)?.as_ptr();
    // SAFETY: the caller's promise. They are freed after they are copied.
    unsafe {
        let pictures = (0..count as usize)
            .map(|index| copy_picture(&*images.add(index)))
            .collect();
        sys::free_sd_images(images, count);
        pictures
    }
}

/// Those of the build that the engine's package has.
fn backends() -> Vec<&'static str> {
    let built = inferna_backends::built().into_iter();
    built.filter(|&name| name != "opencl").collect()
}

/// Warns if this build is for a GPU and finds none.
pub fn expect_gpu() {
    use sys::ggml_backend_dev_type::{GGML_BACKEND_DEVICE_TYPE_GPU, GGML_BACKEND_DEVICE_TYPE_IGPU};
    // SAFETY: it only searches ggml's list of devices.
    let absent = |kind| unsafe { sys::ggml_backend_dev_by_type(kind) }.is_null();
    if let Some(warning) = inferna_backends::no_gpu(&backends())
        && absent(GGML_BACKEND_DEVICE_TYPE_GPU)
        && absent(GGML_BACKEND_DEVICE_TYPE_IGPU)
    {
        crate::pipe::send(&Report::NoGpu { warning });
    }
}

pub fn describe() -> Outcome {
    // SAFETY: the indices are in range, and ggml's strings are static.
    unsafe {
        let devices =
            (0..sys::ggml_backend_dev_count()).map(|index| sys::ggml_backend_dev_get(index));
        let name = |device| {
            format!(
                "{} ({})",
                owned(sys::ggml_backend_dev_name(device)),
                owned(sys::ggml_backend_dev_description(device))
            )
        };
        Outcome::Engine {
            ggml: owned(sys::ggml_version()),
            backends: backends().into_iter().map(String::from).collect(),
            devices: devices.map(name).collect(),
        }
    }
}

pub fn convert(
    input: &Path,
    vae: Option<&Path>,
    output: &Path,
    wtype: &str,
) -> Result<Outcome, Failure> {
    let mut arena = Arena::default();
    let paths = [Some(input), vae, Some(output)].map(|path| arena.text(path));
    let wtype = arena.weight_type(Some(wtype));
    // FLUX2's autoencoder has this counter, and the engine aborts if it converts a whole number.
    // It leaves alone a tensor that is shorter than a block of its new type.
    let kept = c"num_batches_tracked=q8_0";
    // SAFETY: the strings live in the arena, and only the autoencoder's may be null.
    let (done, log) = during(Phase::Loading, || unsafe {
        sys::convert(paths[0], paths[1], paths[2], wtype, kept.as_ptr(), false)
    });
    done.then_some(Outcome::Converted)
        .ok_or_else(|| verdict::unreadable(&log).unwrap_or_else(|| verdict::failure(&log)))
}

struct Context(NonNull<sys::sd_ctx_t>);

impl Context {
    fn new(checkpoint: &Checkpoint, mode: &Mode) -> (Option<Self>, Vec<String>) {
        let mut arena = Arena::default();
        let params = arena.context(checkpoint, mode);
        // SAFETY: what `params` points to lives in the arena, and the engine copies it.
        let load = || unsafe { sys::new_sd_ctx(&params) };
        during(Phase::Loading, || NonNull::new(load()).map(Self))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: it is ours alone.
        unsafe { sys::free_sd_ctx(self.0.as_ptr()) }
    }
}

pub struct Model {
    context: Context,
    checkpoint: Checkpoint,
    mode: Mode,
    /// The LoRAs that are merged into the weights. The engine reports on them only as it merges them.
    merged: [Option<BTreeMap<PathBuf, f32>>; 2],
    pub identity: Identity,
}

impl Model {
    pub fn load(mut checkpoint: Checkpoint) -> Result<Self, Failure> {
        let mode = Mode::of(None);
        let name = checkpoint
            .path
            .as_ref()
            .or(checkpoint.options.diffusion_model_path.as_ref())
            .cloned()
            .unwrap_or_default();
        let (mut context, mut log) = Context::new(&checkpoint, &mode);
        // A file of the diffusion model alone has names that are known only under a prefix.
        if verdict::is_unrecognised(&log)
            && name.is_file()
            && checkpoint.options.diffusion_model_path.is_none()
        {
            checkpoint.options.diffusion_model_path = checkpoint.path.take();
            (context, log) = Context::new(&checkpoint, &mode);
        }
        let context = context
            .filter(|_| verdict::absent_encoders(&log).is_empty())
            .ok_or_else(|| verdict::refusal(&log, &name))?;
        verdict::unreadable(&log).map_or(Ok(()), Err)?;
        if checkpoint.options.control_net_path.is_some() {
            verdict::check_control_net(&log)?;
        }
        // SAFETY: the context is live, and the names are static.
        let identity = unsafe {
            let method = sys::sd_get_default_sample_method(context.0.as_ptr());
            Identity {
                makes_video: sys::sd_ctx_supports_video_generation(context.0.as_ptr()),
                sample_method: owned(sys::sd_sample_method_name(method)),
                scheduler: owned(sys::sd_scheduler_name(sys::sd_get_default_scheduler(
                    context.0.as_ptr(),
                    method,
                ))),
                ..verdict::identity(&log)
            }
        };
        Ok(Self {
            context,
            checkpoint,
            mode,
            merged: [None, None],
            identity,
        })
    }

    pub fn draw(&mut self, draw: &Draw) -> Result<Vec<Picture>, Failure> {
        let mode = Mode::of(Some(draw));
        if mode != self.mode {
            let (context, log) = Context::new(&self.checkpoint, &mode);
            self.context = context.ok_or_else(|| verdict::failure(&log))?;
            (self.mode, self.merged) = (mode, [None, None]);
        }
        set_previews(draw.options.effective().preview);
        expect_second_pass(draw.options.hires_steps.unwrap_or_default());
        let mut arena = Arena::default();
        let context = self.context.0.as_ptr();
        // SAFETY: the context is live, and what the parameters point to lives in the arena.
        let (pictures, log) = during(Phase::Encoding, || unsafe {
            if self.identity.makes_video {
                let mut frames = null_mut();
                let mut count = 0;
                let mut sound = null_mut();
                sys::generate_video(
                    context,
                    &arena.video(draw),
                    &mut frames,
                    &mut count,
                    &mut sound,
                );
                sys::free_sd_audio(sound);
                take_pictures(frames, count)
            } else {
                let params = arena.pictures(draw);
                take_pictures(sys::generate_image(context, &params), params.batch_count)
            }
        });
        // The engine draws on without a ControlNet that has failed.
        let pictures =
            pictures.filter(|_| !log.iter().any(|line| line == "controlnet compute failed"));
        let pictures = pictures.ok_or_else(|| verdict::failure(&log))?;
        let loras = [
            draw.options.lora.clone(),
            draw.options.high_noise_lora.clone(),
        ];
        if loras != self.merged {
            for (name, files) in ["lora", "high_noise_lora"].into_iter().zip(&loras) {
                files
                    .iter()
                    .flatten()
                    .try_for_each(|(path, _)| verdict::check_lora(&log, name, path))?;
            }
        }
        if self.mode.merges_loras {
            self.merged = loras;
        }
        Ok(pictures)
    }
}

/// It lasts as long as the process.
pub struct Upscaler(NonNull<sys::upscaler_ctx_t>);

impl Upscaler {
    pub fn load(path: &Path, threads: usize) -> Result<Self, Failure> {
        let mut arena = Arena::default();
        let file = arena.text(Some(path));
        // SAFETY: the path lives in the arena, and the back ends may be null.
        let (context, log) = during(Phase::Loading, || unsafe {
            sys::new_upscaler_ctx(file, false, threads as i32, UPSCALER_TILE, null(), null())
        });
        let foreign = || {
            Failure::Model(format!(
                "{} is not an ESRGAN model of the RRDBNet kind, such as RealESRGAN_x4plus",
                path.display()
            ))
        };
        NonNull::new(context)
            .map(Self)
            .ok_or_else(|| verdict::unreadable(&log).unwrap_or_else(foreign))
    }

    pub fn factor(&self) -> u32 {
        // SAFETY: the context is live.
        unsafe { sys::get_upscale_factor(self.0.as_ptr()) }.unsigned_abs()
    }

    pub fn upscale(&mut self, picture: &Picture) -> Result<Vec<Picture>, Failure> {
        let mut arena = Arena::default();
        let input = arena.picture(Some(picture));
        // SAFETY: the pixels live in the arena. The result's come from `malloc`, and are ours.
        let (larger, log) = during(Phase::Upscaling, || unsafe {
            let output = sys::upscale(self.0.as_ptr(), input, self.factor());
            let larger = copy_picture(&output);
            libc::free(output.data.cast());
            larger
        });
        larger
            .map(|picture| vec![picture])
            .ok_or_else(|| verdict::failure(&log))
    }
}
