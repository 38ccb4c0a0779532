//! A drawing in progress.

use std::any::Any;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_channel::oneshot::Receiver;
use inferna_core::{DrawOptions, Error, Result};
use inferna_diffusion::wire::{Outcome, Phase, Report};
use inferna_diffusion::{Job, Plan};
use inferna_media::Picture;

use super::Image;
use super::setup::Fields;

/// News of a drawing.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Update {
    /// How far one phase has come.
    Progress { phase: Phase, done: u32, total: u32 },
    /// With the `preview` option: a rough image at an eighth of the size, as of this step.
    Preview { step: u32, image: Image },
}

#[derive(Debug)]
pub(super) enum Origin {
    /// With the fields that name its files, which come once the model has been hashed.
    Plan(Box<Plan>, Receiver<Fields>),
    /// An enlargement keeps the parameters of its source.
    Upscaled(Option<String>),
}

/// Images that are being drawn, whether or not anyone looks. Dropping this cancels them.
///
/// As a future it gives the images. As an iterator, or through
/// [`next_update`](Self::next_update), it gives news until they are done.
#[derive(Debug)]
#[must_use = "dropping a drawing cancels it"]
pub struct Drawing {
    job: Job,
    origin: Origin,
    outcome: Option<Result<Vec<Picture>>>,
    /// The model, whose files the worker has yet to read.
    _model: Arc<dyn Any + Send + Sync>,
}

impl Drawing {
    pub(super) fn new(job: Job, origin: Origin, model: Arc<dyn Any + Send + Sync>) -> Self {
        Self {
            job,
            origin,
            outcome: None,
            _model: model,
        }
    }

    /// Blocks until the images are done.
    pub fn wait(self) -> Result<Vec<Image>> {
        pollster::block_on(self)
    }

    /// The next news, or `None` once the result is ready.
    pub async fn next_update(&mut self) -> Option<Update> {
        poll_fn(|cx| self.poll_update(cx)).await
    }

    /// Stops the work, and the result becomes [`Error::Cancelled`].
    pub fn cancel(&mut self) {
        self.job.cancel();
    }

    /// The options that it is drawn with, defaults included. An enlargement has none.
    pub fn options(&self) -> Option<&DrawOptions> {
        match &self.origin {
            Origin::Plan(plan, _) => Some(&plan.asked.options),
            Origin::Upscaled(_) => None,
        }
    }

    /// The frames per second, if it is a video.
    pub fn fps(&self) -> Option<u32> {
        self.options()?.fps
    }

    #[doc(hidden)]
    pub fn poll_update(&mut self, cx: &mut Context<'_>) -> Poll<Option<Update>> {
        if self.outcome.is_none() {
            self.outcome = Some(match ready!(self.job.poll(cx)) {
                Ok(Report::Progress { phase, done, total }) => {
                    return Poll::Ready(Some(Update::Progress { phase, done, total }));
                }
                Ok(Report::Preview { step, picture }) => {
                    return Poll::Ready(Some(Update::Preview {
                        step,
                        image: Image::plain(picture),
                    }));
                }
                Ok(Report::Done(Outcome::Pictures(pictures))) => Ok(pictures),
                Ok(_) => Err(unexpected()),
                Err(error) => Err(error),
            });
        }
        Poll::Ready(None)
    }

    fn finish(&self, mut pictures: Vec<Picture>, fields: &Fields) -> Result<Vec<Image>> {
        if let Origin::Plan(plan, _) = &self.origin {
            pictures = plan.finish(pictures)?;
        }
        let described = |(index, picture)| {
            let mut image = Image::plain(picture);
            (image.parameters, image.seed) = match &self.origin {
                Origin::Plan(plan, _) => {
                    (Some(plan.parameters(index, fields)), Some(plan.seed(index)))
                }
                Origin::Upscaled(parameters) => (parameters.clone(), None),
            };
            image
        };
        Ok(pictures.into_iter().enumerate().map(described).collect())
    }
}

pub(super) fn unexpected() -> Error {
    Error::Engine("the image worker answered another question".into())
}

impl Iterator for Drawing {
    type Item = Update;

    fn next(&mut self) -> Option<Update> {
        pollster::block_on(self.next_update())
    }
}

impl Future for Drawing {
    type Output = Result<Vec<Image>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        while ready!(self.poll_update(cx)).is_some() {}
        let this = &mut *self;
        let fields = match (&mut this.origin, &this.outcome) {
            (Origin::Plan(_, fields), Some(Ok(_))) => {
                ready!(Pin::new(fields).poll(cx)).unwrap_or_default()
            }
            _ => Fields::new(),
        };
        let pictures = self
            .outcome
            .replace(Err(Error::Cancelled))
            .unwrap_or_else(|| Err(unexpected()))?;
        Poll::Ready(self.finish(pictures, &fields))
    }
}
