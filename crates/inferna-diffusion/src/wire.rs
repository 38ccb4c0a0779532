//! What passes over the worker's pipes: one line of JSON for each message.

#![allow(missing_docs)]

use std::io::{self, Write};
use std::path::PathBuf;

use inferna_core::{DrawOptions, Error, ImageLoadOptions};
use inferna_media::Picture;
use serde::{Deserialize, Serialize};

use crate::Sources;

/// Both ends must be of one release.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The worker's first line. Its form never changes.
#[derive(Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub inferna_sd_worker: String,
}

/// Each is answered by any number of reports, of which the last is `Done` or `Failed`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Order {
    Describe,
    Load(Box<Checkpoint>),
    LoadUpscaler {
        path: PathBuf,
        n_threads: usize,
    },
    Draw(Box<Draw>),
    Upscale(Picture),
    Convert {
        input: PathBuf,
        vae: Option<PathBuf>,
        output: PathBuf,
        wtype: String,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    pub path: Option<PathBuf>,
    pub options: ImageLoadOptions,
    /// The file of each textual inversion, by the index in its placeholder. It is read at first use.
    pub inversions: Vec<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Draw {
    pub prompt: String,
    pub options: DrawOptions,
    pub sources: Sources<Picture>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    Log { warning: bool, text: String },
    NoGpu { warning: String },
    Progress { phase: Phase, done: u32, total: u32 },
    Preview { step: u32, picture: Picture },
    Done(Outcome),
    Failed(Failure),
}

/// What the engine is working on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// Weights are read when they are first needed. The count is of tensors.
    Loading,
    /// Prompts and images are encoded. The count is of tiles.
    Encoding,
    /// The count is of steps, over the whole batch.
    Sampling,
    /// The count is of tiles.
    Decoding,
    /// The count is of tiles.
    Upscaling,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Outcome {
    Engine {
        ggml: String,
        backends: Vec<String>,
        devices: Vec<String>,
    },
    Model(Identity),
    Upscaler {
        factor: u32,
    },
    Pictures(Vec<Picture>),
    Converted,
}

/// What the engine says that a model is.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Identity {
    /// Such as `SD 1.x Inpaint`.
    pub version: String,
    /// Which of the Wan models, such as `Wan2.1-T2V-1.3B`.
    pub variant: String,
    pub predicts_v: bool,
    pub is_flow: bool,
    pub makes_video: bool,
    pub sample_method: String,
    pub scheduler: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Failure {
    Argument(String, String),
    Model(String),
    Memory(String),
    Engine(String),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Argument(name, reason) => Self::argument(name, reason),
            Failure::Model(reason) => Self::InvalidModel(reason),
            Failure::Memory(reason) => Self::OutOfMemory(reason),
            Failure::Engine(reason) => Self::Engine(reason),
        }
    }
}

pub fn send(pipe: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    pipe.write_all(&line).and_then(|()| pipe.flush())
}
