//! Follows the engine through its callbacks. Its log is the only place where it says what a model
//! is, what it is working on, or why it failed.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering};

use diffusion_rs_sys as sys;
use inferna_diffusion::wire::{Failure, Phase, Report};
use parking_lot::Mutex;

use crate::pipe::send;
use inferna_media::Picture;
use std::ptr::NonNull;

/// Warnings that are routine, or that we turn into errors.
const QUIET: [&str; 6] = [
    "No text encoders provided",
    "t5xxl text encoder not found",
    "No valid VAE specified",
    "Couldn't find working",
    "unknown format",
    " failed",
];

struct State {
    /// The lines of this call, other than debugging ones.
    log: Vec<String>,
    phase: Phase,
    /// One callback counts tensors, tiles and steps. Tensors are read in the midst of the others.
    loading: bool,
    /// The image that is being sampled, counted from 0, and how many there are.
    batch: (u32, u32),
    steps: u32,
    steps_done: u32,
    /// Once the second passes have begun: the steps that were done before this image's.
    before_hires: Option<u32>,
}

impl State {
    const fn new(phase: Phase) -> Self {
        Self {
            log: Vec::new(),
            phase,
            loading: false,
            batch: (0, 1),
            steps: 0,
            steps_done: 0,
            before_hires: None,
        }
    }

    fn read(&mut self, line: &str) {
        if let Some(rest) = line.strip_prefix("generating image: ") {
            let mut numbers = rest
                .split(['/', ' '])
                .map_while(|number| number.parse::<u32>().ok());
            self.batch = (numbers.next().unwrap_or(1) - 1, numbers.next().unwrap_or(1));
            self.phase = Phase::Sampling;
        } else if line.starts_with("hires fix: upscaling") || line.starts_with("hires sampling ") {
            self.before_hires = Some(self.steps_done);
        } else if line.starts_with("generate_video ") {
            self.phase = Phase::Sampling;
        } else if line.starts_with("decoding ") || line.starts_with("decode_video_outputs") {
            self.start_decoding();
        } else if line.starts_with("loading ") && line.contains(" tensors ") {
            self.loading = !line.starts_with("loading tensors completed");
            if !self.loading && self.phase == Phase::Decoding {
                self.start_decoding();
            }
        }
    }

    fn start_decoding(&mut self) {
        self.phase = Phase::Decoding;
        send(&Report::Progress {
            phase: self.phase,
            done: 0,
            total: 1,
        });
    }
}

static STATE: Mutex<State> = Mutex::new(State::new(Phase::Encoding));

static HIRES_STEPS: AtomicU32 = AtomicU32::new(0);

/// Counts so many steps more for each image, from now on.
pub fn expect_second_pass(steps: u32) {
    HIRES_STEPS.store(steps, Ordering::Relaxed);
}

/// Runs a call into the engine, and returns what it logged.
pub fn during<T>(phase: Phase, call: impl FnOnce() -> T) -> (T, Vec<String>) {
    *STATE.lock() = State::new(phase);
    let result = call();
    (result, std::mem::take(&mut STATE.lock().log))
}

pub fn install() {
    // SAFETY: the callbacks take no data, and any thread may call them.
    unsafe {
        sys::sd_set_log_callback(Some(on_log), null_mut());
        sys::sd_set_progress_callback(Some(on_progress), null_mut());
    }
}

pub fn set_previews(wanted: bool) {
    // SAFETY: as in `install`, and no drawing is under way.
    unsafe {
        sys::sd_set_preview_callback(
            wanted.then_some(on_preview),
            sys::preview_t::PREVIEW_PROJ,
            1,
            true,
            false,
            null_mut(),
        )
    }
}

/// Runs the body of a callback from C. After a panic the log is incomplete, so the job has failed.
fn callback(body: impl FnOnce()) {
    if catch_unwind(AssertUnwindSafe(body)).is_err() {
        send(&Report::Failed(Failure::Engine(
            "a callback of the image worker panicked".into(),
        )));
    }
}

unsafe extern "C" fn on_log(level: sys::sd_log_level_t, text: *const c_char, _: *mut c_void) {
    // SAFETY: the engine passes a C string.
    callback(|| log(level, &unsafe { CStr::from_ptr(text) }.to_string_lossy()));
}

fn log(level: sys::sd_log_level_t, text: &str) {
    let line = text.split_once(" - ").map_or(text, |(_, line)| line).trim();
    let mut state = STATE.lock();
    state.read(line);
    if level != sys::sd_log_level_t::SD_LOG_DEBUG {
        state.log.push(line.into());
    }
    let warning = level == sys::sd_log_level_t::SD_LOG_WARN
        && !QUIET.iter().any(|words| line.contains(words));
    send(&Report::Log {
        warning,
        text: line.into(),
    });
}

unsafe extern "C" fn on_progress(step: c_int, steps: c_int, _seconds: f32, _: *mut c_void) {
    callback(|| progress(step.unsigned_abs(), steps.unsigned_abs()));
}

fn progress(done: u32, total: u32) {
    let (mut state, hires_steps) = (STATE.lock(), HIRES_STEPS.load(Ordering::Relaxed));
    send(&match state.phase {
        _ if state.loading => Report::Progress {
            phase: Phase::Loading,
            done,
            total,
        },
        // The log does not say where enlarging in tiles ends and sampling starts.
        Phase::Sampling if state.before_hires.is_some() && total != hires_steps => {
            Report::Progress {
                phase: Phase::Upscaling,
                done,
                total,
            }
        }
        phase @ Phase::Sampling => {
            state.steps_done = state.before_hires.unwrap_or(state.batch.0 * total) + done;
            if state.before_hires.is_none() {
                state.steps = state.batch.1 * (total + hires_steps);
            }
            Report::Progress {
                phase,
                done: state.steps_done,
                total: state.steps,
            }
        }
        phase => Report::Progress { phase, done, total },
    });
}

unsafe extern "C" fn on_preview(
    step: c_int,
    count: c_int,
    frames: *mut sys::sd_image_t,
    _noisy: bool,
    _: *mut c_void,
) {
    // A sampler that calls the model twice in a step gives the first call a negative number.
    if step > 0 && count > 0 {
        callback(|| {
            // SAFETY: the engine passes `count` images, which last as long as this call.
            if let Some(picture) = unsafe { copy_picture(&*frames) } {
                let step = STATE.lock().steps_done + 1;
                send(&Report::Preview { step, picture });
            }
        });
    }
}

/// # Safety
/// `image` is as the engine made it.
pub unsafe fn copy_picture(image: &sys::sd_image_t) -> Option<Picture> {
    let (width, height) = (image.width, image.height);
    let data = NonNull::new(image.data).filter(|_| image.channel == 3)?;
    // SAFETY: the engine's images have a byte for each channel of each pixel.
    let rgb =
        unsafe { std::slice::from_raw_parts(data.as_ptr(), width as usize * height as usize * 3) };
    Some(Picture {
        width,
        height,
        rgb: rgb.into(),
    })
}
