//! One transcription, from its first sample to its transcript.

use std::sync::Arc;

use inferna_core::{Gap, Result, TranscribeOptions};
use inferna_transcript::{Segment, Transcript};

use crate::channel::Channel;
use crate::model::Stop;
use crate::plan::Plan;
use crate::{Model, Vocabulary, seconds};

/// Takes audio as it comes, and holds no more of it than a window and the last piece.
pub struct Session {
    plan: Plan,
    vocabulary: Arc<Vocabulary>,
    channels: Vec<Channel>,
    segments: Vec<Segment>,
}

impl Session {
    /// A `live` session has shorter windows, so that its text comes sooner.
    pub fn new(
        vocabulary: Arc<Vocabulary>,
        options: &TranscribeOptions,
        live: bool,
    ) -> Result<Self> {
        Ok(Self {
            plan: Plan::new(&vocabulary, options, live)?,
            vocabulary,
            channels: Vec::new(),
            segments: Vec::new(),
        })
    }

    /// Whether it takes each channel of a recording, and not their mix.
    pub fn is_by_channel(&self) -> bool {
        self.plan.by_channel
    }

    /// Adds samples at Whisper's rate to each channel.
    pub fn push(&mut self, channels: &[Vec<f32>]) {
        let new =
            (self.channels.len()..channels.len()).map(|index| Channel::new(&self.plan, index));
        self.channels.extend(new);
        for (channel, samples) in self.channels.iter_mut().zip(channels) {
            channel.segmenter.push(samples);
        }
    }

    fn next_channel(&mut self, ended: bool) -> Option<usize> {
        (0..self.channels.len()).find(|&index| self.channels[index].has_work(&self.plan, ended))
    }

    /// Whether `work` has any. `ended` says that no more audio will come.
    pub fn has_work(&mut self, ended: bool) -> bool {
        self.next_channel(ended).is_some()
    }

    /// Runs the model on one window.
    pub fn work(&mut self, model: &mut Model, ended: bool, stop: Stop<'_>) -> Result<()> {
        self.plan.complete(model)?;
        match self.next_channel(ended) {
            Some(index) => self.channels[index].work(model, &self.plan, ended, stop),
            None => Ok(()),
        }
    }

    /// The next segment, once no channel can have an earlier one.
    pub fn next_segment(&mut self) -> Option<Segment> {
        let order = |channel: &Channel| (channel.earliest(), channel.waiting.is_empty());
        let first = self
            .channels
            .iter_mut()
            .reduce(|a, b| if order(b) < order(a) { b } else { a })?;
        let segment = first.waiting.pop_front()?;
        self.segments
            .extend((!segment.provisional).then(|| segment.clone()));
        Some(segment)
    }

    /// The seconds that are done with.
    pub fn position(&self) -> f64 {
        let positions = self
            .channels
            .iter()
            .map(|channel| channel.segmenter.progress().0);
        seconds(positions.min().unwrap_or(0))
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
