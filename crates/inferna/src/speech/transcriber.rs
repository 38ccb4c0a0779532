//! The handle to a loaded Whisper model, and the thread that works through one recording.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use futures_channel::mpsc::{UnboundedSender, unbounded};
use inferna_core::{Error, Options, Progress, Result, Token, check_process, claim_process};
use inferna_media::Converter;
use inferna_whisper::{Model, Session, Vocabulary};
use parking_lot::FairMutex;

use super::{
    Audio, SAMPLE_RATE, SpeechLoadOptions, Step, TranscribeOptions, Transcript, Transcription,
};
use crate::models;

/// Progress through audio that needs no model is reported after this many seconds of it.
const REPORT_EVERY: f64 = 30.0;

struct RunningTranscriber {
    /// Taken for one batch of windows at a time, so that recordings take turns. Closing takes it away.
    model: FairMutex<Option<Model>>,
    closed: AtomicBool,
    batch_size: usize,
    /// The live transcriptions that are running.
    live: AtomicUsize,
    vocabulary: Arc<Vocabulary>,
    path: PathBuf,
}

/// A loaded Whisper model. Clones are cheap, and share it among threads and tasks.
#[derive(Clone)]
pub struct Transcriber(Arc<RunningTranscriber>);

impl Transcriber {
    /// Loads a whisper.cpp file, or a Hugging Face model by its folder, hub id or short name.
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(model, &SpeechLoadOptions::new(), |_| Ok(()))
    }

    /// As [`load`](Self::load). An error from `on_progress` ends the load.
    pub fn load_with(
        model: impl AsRef<Path>,
        options: &SpeechLoadOptions,
        on_progress: impl FnMut(Progress) -> Result<()>,
    ) -> Result<Self> {
        claim_process()?;
        options.validate()?;
        models::check_name(model.as_ref(), models::Kind::Transcription)?;
        let path = models::resolve(model, on_progress)?;
        let model = Model::load(&path, options)?;
        let vocabulary = model.vocabulary().clone();
        Ok(Self(Arc::new(RunningTranscriber {
            batch_size: model.batch_size(),
            live: 0.into(),
            model: Some(model).into(),
            closed: false.into(),
            vocabulary,
            path,
        })))
    }

    /// As [`load`](Self::load), on a thread of its own.
    pub async fn load_async(model: impl AsRef<Path>) -> Result<Self> {
        let name = model.as_ref().to_owned();
        crate::blocking::on_thread(move || Self::load(name)).await
    }

    /// Transcribes a recording, and blocks until it is done.
    pub fn transcribe(
        &self,
        audio: impl Into<Audio>,
        options: &TranscribeOptions,
    ) -> Result<Transcript> {
        self.submit(audio, options)?.wait()
    }

    /// Starts to transcribe a recording. Await the result, or read its segments as they are found.
    pub fn submit(
        &self,
        audio: impl Into<Audio>,
        options: &TranscribeOptions,
    ) -> Result<Transcription> {
        self.start(audio.into(), options, false)
    }

    /// With `acknowledges`, each piece of the audio is answered by [`Step::Consumed`].
    pub(super) fn start(
        &self,
        audio: Audio,
        options: &TranscribeOptions,
        acknowledges: bool,
    ) -> Result<Transcription> {
        check_process()?;
        if self.0.closed.load(Ordering::Relaxed) {
            return Err(Error::Closed);
        }
        let session = Session::new(
            self.0.vocabulary.clone(),
            self.0.batch_size,
            options,
            audio.is_live(),
        )?;
        let (sink, steps) = unbounded();
        let job = Job {
            loaded: self.0.clone(),
            sink,
            acknowledges,
        };
        let worker = std::thread::Builder::new()
            .name("inferna-whisper".into())
            .stack_size(8 << 20);
        let started = worker.spawn(move || {
            let live = usize::from(audio.is_live());
            job.loaded.live.fetch_add(live, Ordering::Relaxed);
            let outcome = catch_unwind(AssertUnwindSafe(|| job.run(audio, session)));
            job.loaded.live.fetch_sub(live, Ordering::Relaxed);
            let outcome =
                outcome.unwrap_or_else(|_| Err(Error::Engine("its thread panicked".into())));
            // First, so that the model is freed by the time that its last caller has gone.
            let Job { loaded, sink, .. } = job;
            let closed = loaded.closed.load(Ordering::Relaxed);
            drop(loaded);
            let _ = sink.unbounded_send(
                outcome
                    .map(Step::Done)
                    .map_err(|error| if closed { Error::Closed } else { error }),
            );
        });
        started
            .map(|_| Transcription::new(steps))
            .map_err(|error| Error::Engine(error.to_string()))
    }

    /// The logits that follow `prompt` and then one more token, for up to ten seconds of sound.
    #[doc(hidden)]
    pub fn logits(&self, samples: &[f32], prompt: &[Token], next: Token) -> Result<Vec<f32>> {
        let mut model = self.0.model.lock();
        model
            .as_mut()
            .ok_or(Error::Closed)?
            .logits(samples, prompt, next)
    }

    /// Frees the model now, for every clone. Running and later calls get [`Error::Closed`].
    pub fn close(&self) {
        if check_process().is_ok() {
            self.0.closed.store(true, Ordering::Relaxed);
            self.0.model.lock().take();
        }
    }
}

impl fmt::Debug for Transcriber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Transcriber").field(&self.0.path).finish()
    }
}

struct Job {
    loaded: Arc<RunningTranscriber>,
    sink: UnboundedSender<Result<Step>>,
    acknowledges: bool,
}

impl Job {
    fn is_over(&self) -> bool {
        self.sink.is_closed() || self.loaded.closed.load(Ordering::Relaxed)
    }

    /// A caller that has gone is noticed at the next piece.
    fn send(&self, step: Step) {
        let _ = self.sink.unbounded_send(Ok(step));
    }

    fn send_segments(&self, session: &mut Session) {
        std::iter::from_fn(|| session.next_segment())
            .for_each(|segment| self.send(Step::Segment(segment)));
    }

    fn run(&self, audio: Audio, mut session: Session) -> Result<Transcript> {
        let converter = match session.is_by_channel() {
            true => Converter::by_channel(SAMPLE_RATE)?,
            false => Converter::mixing(SAMPLE_RATE)?,
        };
        let ((mut sound, total), mut reported) = (audio.open(converter)?, 0.0);
        let report = |done: f64| {
            self.send(Step::Progress {
                done,
                total: total.map(|total| total.max(done)),
            })
        };
        report(0.0);
        for piece in sound.by_ref().map(Some).chain([None]) {
            let ended = piece.is_none();
            session.push(&piece.transpose()?.unwrap_or_default());
            while session.has_work(ended) {
                let mut model = self.loaded.model.lock();
                // Live audio cannot wait for the whole batch of a recording that shares the model.
                let is_urgent = self.loaded.live.load(Ordering::Relaxed) > 0;
                session.work(model.as_mut().ok_or(Error::Closed)?, is_urgent, &|| {
                    self.is_over()
                })?;
                self.send_segments(&mut session);
                reported = session.position();
                report(reported);
            }
            // Silence on one channel may have released the segments of another.
            self.send_segments(&mut session);
            if self.is_over() {
                return Err(Error::Cancelled);
            }
            if session.position() >= reported + REPORT_EVERY {
                reported = session.position();
                report(reported);
            }
            if self.acknowledges {
                self.send(Step::Consumed);
            }
        }
        let transcript = session.finish(sound.into_gaps());
        self.send(Step::Progress {
            done: transcript.duration,
            total: Some(transcript.duration),
        });
        Ok(transcript)
    }
}
