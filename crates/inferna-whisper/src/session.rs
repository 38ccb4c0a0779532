//! One transcription, from its first sample to its transcript.

use std::collections::VecDeque;
use std::sync::Arc;

use inferna_core::{Gap, Result, TranscribeOptions};
use inferna_transcript::{Segment, Transcript};

use crate::model::Stop;
use crate::plan::Plan;
use crate::provisional::Guesser;
use crate::segmenter::Segmenter;
use crate::window::{self, Job, Outcome};
use crate::{Model, Vocabulary, seconds};

/// In a call, a pause of this many seconds may hold the other side's answer.
const TURN_PAUSE: f64 = 0.7;

struct Channel {
    segmenter: Segmenter,
    /// The language that was heard last.
    language: Option<usize>,
}

/// Takes audio as it comes, and holds no more of it than a batch of windows and the last piece.
pub struct Session {
    plan: Plan,
    vocabulary: Arc<Vocabulary>,
    channels: Vec<Channel>,
    jobs: VecDeque<Job>,
    /// Segments that have not yet been given out, by their starts.
    waiting: VecDeque<Segment>,
    segments: Vec<Segment>,
    guesser: Guesser,
}

impl Session {
    /// A `live` session has shorter windows, and waits for no batch, so that its text comes sooner.
    pub fn new(
        vocabulary: Arc<Vocabulary>,
        batch_size: usize,
        options: &TranscribeOptions,
        live: bool,
    ) -> Result<Self> {
        Ok(Self {
            plan: Plan::new(&vocabulary, batch_size, options, live)?,
            vocabulary,
            channels: Vec::new(),
            jobs: VecDeque::new(),
            waiting: VecDeque::new(),
            segments: Vec::new(),
            guesser: Guesser::default(),
        })
    }

    /// Whether it takes each channel of a recording, and not their mix.
    pub fn is_by_channel(&self) -> bool {
        self.plan.by_channel
    }

    /// Adds samples at Whisper's rate to each channel.
    pub fn push(&mut self, channels: &[Vec<f32>]) {
        let new = || Channel {
            segmenter: Segmenter::new(self.plan.limits, self.plan.skips_silence),
            language: self.plan.only_language(&self.vocabulary),
        };
        self.channels
            .resize_with(channels.len().max(self.channels.len()), new);
        for (channel, samples) in self.channels.iter_mut().zip(channels) {
            channel.segmenter.push(samples);
        }
    }

    /// Whether `work` has any. `ended` says that no more audio will come.
    pub fn has_work(&mut self, ended: bool) -> bool {
        for (channel, Channel { segmenter, .. }) in self.channels.iter_mut().enumerate() {
            // A live window may give its end back to the next.
            while (!self.plan.is_live || self.jobs.is_empty())
                && let Some(window) = segmenter.take(ended)
            {
                self.jobs
                    .push_back(Job::new(window, channel, self.plan.full_window));
            }
        }
        let is_due =
            |channel: &Channel| self.plan.provisional && self.guesser.is_due(&channel.segmenter);
        match self.jobs.len() {
            0 => self.channels.iter().any(is_due),
            queued => ended || queued >= self.batch_size(),
        }
    }

    /// The windows in the next batch.
    fn batch_size(&self) -> usize {
        // The first window with words settles the language of all the others.
        let is_unsettled =
            |job: &Job| !self.plan.multilingual && self.channels[job.channel].language.is_none();
        match self.plan.is_live || self.jobs.iter().any(is_unsettled) {
            true => 1,
            false => self.plan.batch_size,
        }
    }

    /// Runs the model on a batch of windows or, if none has ended, guesses at the one that has begun.
    /// If another caller `is_urgent`, the batch is one window.
    pub fn work(&mut self, model: &mut Model, is_urgent: bool, stop: Stop<'_>) -> Result<()> {
        self.plan.complete(model)?;
        if self.jobs.is_empty() {
            let Channel {
                segmenter,
                language,
            } = &self.channels[0];
            self.waiting.extend(
                self.guesser
                    .guess(model, segmenter, &self.plan, *language, stop)?,
            );
            return Ok(());
        }
        let count = if is_urgent {
            1
        } else {
            self.batch_size().min(self.jobs.len())
        };
        let jobs = Vec::from_iter(self.jobs.drain(..count));
        let language = |job: &Job, logits: &[f32]| {
            let last = &mut self.channels[job.channel].language;
            let language = self.plan.language(logits, *last);
            if self.plan.multilingual {
                *last = Some(language);
            }
            language
        };
        let outcomes = window::transcribe(model, &jobs, &self.plan, language, stop)?;
        for (job, outcome) in jobs.into_iter().zip(outcomes).rev() {
            self.conclude(job, outcome);
        }
        self.waiting
            .make_contiguous()
            .sort_by(|a, b| a.start.total_cmp(&b.start));
        Ok(())
    }

    fn conclude(&mut self, job: Job, outcome: Outcome) {
        let Outcome::Settled {
            segments,
            language,
            consumed,
        } = outcome
        else {
            return self.jobs.push_front(Job {
                is_full: true,
                ..job
            });
        };
        let channel = &mut self.channels[job.channel];
        // Music has no language.
        channel.language = channel
            .language
            .or((!segments.is_empty()).then_some(language));
        self.waiting
            .extend(self.guesser.settle(job.window.start, !segments.is_empty()));
        let is_recheck = segments.is_empty();
        if self.plan.by_channel {
            let speaker = format!("Channel {}", job.channel + 1);
            for mut segment in segments {
                segment.set_speaker(Some(&speaker));
                self.waiting
                    .extend(segment.split(|a, b| b.start - a.end < TURN_PAUSE));
            }
        } else {
            self.waiting.extend(segments);
        }
        let rest = job.window.after(consumed);
        if rest.is_cut_short {
            channel.segmenter.give_back(rest);
        } else if let Some(window) = rest.trimmed(self.plan.skips_silence) {
            self.jobs.push_front(Job {
                is_recheck,
                ..Job::new(window, job.channel, self.plan.full_window)
            });
        }
    }

    /// The next segment, once there can be no earlier one.
    pub fn next_segment(&mut self) -> Option<Segment> {
        let position = self.position();
        let segment = self
            .waiting
            .pop_front_if(|first| first.provisional || first.start <= position)?;
        self.segments
            .extend((!segment.provisional).then(|| segment.clone()));
        Some(segment)
    }

    /// The seconds that are done with.
    pub fn position(&self) -> f64 {
        let unread = self
            .channels
            .iter()
            .map(|channel| channel.segmenter.progress().0);
        seconds(
            unread
                .chain(self.jobs.iter().map(|job| job.window.start))
                .min()
                .unwrap_or(0),
        )
    }

    /// All the segments that have been given out.
    pub fn finish(self, gaps: Vec<Gap>) -> Transcript {
        let given = match self.plan.languages[..] {
            [language] => Some(self.vocabulary.code(language)),
            _ => None,
        };
        let length = self
            .channels
            .first()
            .map_or(0, |channel| channel.segmenter.progress().1);
        Transcript::new(self.segments, given, seconds(length), gaps)
    }
}
