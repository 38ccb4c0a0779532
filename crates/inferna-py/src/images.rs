//! Images and video.

use std::future::poll_fn;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, ready};

use inferna::Result;
use inferna::images::{self, Sources, Update, Video};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::asyncio::awaitable;
use crate::convert::{self, Object, data, dump};
use crate::errors::OrRaise;
use crate::options::{Diffusion, ModelKind};
use crate::wait::{block_on, detached, with_progress};

#[pyfunction]
pub(crate) fn set_bundled_worker(folder: PathBuf) {
    images::set_bundled_worker(folder);
}

#[pyfunction]
pub(crate) fn image_engine_info(py: Python<'_>) -> PyResult<String> {
    Ok(dump(&detached(py, images::engine_info)?))
}

#[pyfunction]
pub(crate) fn convert_image_model(
    py: Python<'_>,
    model: Object<'_, '_>,
    output: Object<'_, '_>,
    wtype: Object<'_, '_>,
    vae: Option<PathBuf>,
    on_progress: Py<PyAny>,
) -> PyResult<()> {
    let model = convert::path("model_path", model)?;
    let output = convert::path("output", output)?;
    let wtype = data::<String>("wtype", wtype)?;
    with_progress(py, on_progress, |report| {
        images::convert(model, output, &wtype, vae.as_deref(), report)
    })
}

#[pyclass(frozen, from_py_object, module = "inferna._native")]
#[derive(Clone)]
pub(crate) struct Image(images::Image);

#[pymethods]
impl Image {
    #[staticmethod]
    fn open(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        detached(py, || images::Image::open(path)).map(Self)
    }

    #[staticmethod]
    fn decode(py: Python<'_>, file: &[u8]) -> PyResult<Self> {
        detached(py, || images::Image::from_bytes(file)).map(Self)
    }

    #[staticmethod]
    fn from_pixels(width: u32, height: u32, pixels: &[u8]) -> PyResult<Self> {
        images::Image::from_pixels(width, height, pixels)
            .map(Self)
            .or_raise()
    }

    /// The width, the height, the parameters and the seed.
    fn facts(&self) -> (u32, u32, Option<&str>, Option<i64>) {
        (
            self.0.width(),
            self.0.height(),
            self.0.parameters(),
            self.0.seed(),
        )
    }

    fn settings(&self) -> PyResult<Settings> {
        self.0.settings().map(Settings).or_raise()
    }

    fn pixels(&self) -> &[u8] {
        self.0.pixels()
    }

    fn encode(&self, py: Python<'_>, format: &str) -> PyResult<Vec<u8>> {
        detached(py, || self.0.encode(format))
    }

    fn save(&self, py: Python<'_>, path: Object<'_, '_>) -> PyResult<()> {
        let path = convert::path("path", path)?;
        detached(py, || self.0.save(path))
    }
}

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Settings(images::Settings);

#[pymethods]
impl Settings {
    #[new]
    fn new(parameters: &str) -> PyResult<Self> {
        images::Settings::parse(parameters).map(Self).or_raise()
    }

    fn to_json(&self) -> String {
        dump(&self.0)
    }
}

fn video(frames: Vec<Image>, fps: u32) -> Result<Video> {
    Video::new(frames.into_iter().map(|frame| frame.0).collect(), fps)
}

#[pyfunction]
pub(crate) fn encode_video(
    py: Python<'_>,
    frames: Vec<Image>,
    fps: Object<'_, '_>,
    format: &str,
) -> PyResult<Vec<u8>> {
    let fps = data("fps", fps)?;
    detached(py, || video(frames, fps)?.encode(format))
}

#[pyfunction]
pub(crate) fn save_video(
    py: Python<'_>,
    frames: Vec<Image>,
    fps: Object<'_, '_>,
    path: Object<'_, '_>,
) -> PyResult<()> {
    let fps = data("fps", fps)?;
    let path = convert::path("path", path)?;
    detached(py, || video(frames, fps)?.save(path))
}

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct ImageModel(images::ImageModel);

#[pymethods]
impl ImageModel {
    #[new]
    fn new(
        py: Python<'_>,
        model: Option<Object<'_, '_>>,
        options: &Bound<'_, PyDict>,
        on_progress: Py<PyAny>,
    ) -> PyResult<Self> {
        let (name, (options, _)) = (
            model
                .map(|name| convert::path("model_path", name))
                .transpose()?,
            Diffusion::options(options)?,
        );
        with_progress(py, on_progress, |report| {
            images::ImageModel::load_with(name.as_deref(), &options, report)
        })
        .map(Self)
    }

    fn info(&self) -> String {
        dump(&self.0.info())
    }

    /// `sources` are the start, the mask, the hint and the end, and then the references.
    fn start(
        &self,
        py: Python<'_>,
        prompt: Object<'_, '_>,
        sources: ([Option<Image>; 4], Vec<Image>),
        options: &Bound<'_, PyDict>,
        video: bool,
        like: Option<&Settings>,
    ) -> PyResult<Drawing> {
        let (prompt, (_, options)) = (
            convert::text("prompt", prompt).or_raise()?,
            Diffusion::options(options)?,
        );
        let (pictures, references) = sources;
        let mut sources = Sources::default();
        [
            sources.init_image,
            sources.mask_image,
            sources.control_image,
            sources.end_image,
        ] = pictures.map(|picture| Some(picture?.0));
        sources.ref_images = references.into_iter().map(|picture| picture.0).collect();
        // The wrong kind of model is refused below.
        if let Some(Settings(like)) = like.filter(|_| video == self.0.info().makes_video) {
            let mut like = like.clone();
            like.prompt = prompt;
            return detached(py, || self.0.submit_like(&like, sources, &options))
                .map(Drawing::from);
        }
        let submit = if video {
            images::ImageModel::submit_video
        } else {
            images::ImageModel::submit
        };
        detached(py, || submit(&self.0, &prompt, sources, &options)).map(Drawing::from)
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }
}

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Upscaler(images::Upscaler);

#[pymethods]
impl Upscaler {
    #[new]
    fn new(
        py: Python<'_>,
        model: Object<'_, '_>,
        n_threads: Object<'_, '_>,
        on_progress: Py<PyAny>,
    ) -> PyResult<Self> {
        let name = convert::path("model_path", model)?;
        let n_threads = data("n_threads", n_threads)?;
        with_progress(py, on_progress, |report| {
            images::Upscaler::load_with(name, n_threads, report)
        })
        .map(Self)
    }

    fn factor(&self) -> u32 {
        self.0.factor()
    }

    fn start(&self, image: &Image) -> PyResult<Drawing> {
        self.0.submit(&image.0).map(Drawing::from).or_raise()
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }
}

/// A phase, or `preview` or `done`; two counts; and any images.
type News = (String, u32, u32, Vec<Image>);

/// The lock is held only for one poll, so one thread can cancel while another waits.
#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Drawing(Arc<Mutex<images::Drawing>>);

impl From<images::Drawing> for Drawing {
    fn from(drawing: images::Drawing) -> Self {
        Self(Arc::new(drawing.into()))
    }
}

impl Drawing {
    fn news(&self) -> impl Future<Output = Result<News>> + use<> {
        let shared = self.0.clone();
        poll_fn(move |cx| {
            let mut drawing = shared.lock();
            Poll::Ready(Ok(match ready!(drawing.poll_update(cx)) {
                Some(Update::Progress { phase, done, total }) => {
                    (format!("{phase:?}").to_lowercase(), done, total, vec![])
                }
                Some(Update::Preview { step, image }) => {
                    ("preview".into(), step, 0, vec![Image(image)])
                }
                _ => {
                    let images = ready!(Pin::new(&mut *drawing).poll(cx))?;
                    (
                        "done".into(),
                        drawing.fps().unwrap_or_default(),
                        0,
                        images.into_iter().map(Image).collect(),
                    )
                }
            }))
        })
    }
}

#[pymethods]
impl Drawing {
    fn next(&self, py: Python<'_>) -> PyResult<News> {
        block_on(py, self.news())
    }

    fn next_async<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        awaitable(py, self.news())
    }

    fn cancel(&self) {
        if inferna_core::check_process().is_ok() {
            self.0.lock().cancel();
        }
    }
}
