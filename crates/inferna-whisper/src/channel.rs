//! One channel of a recording, on its way from samples to segments.

use std::collections::VecDeque;
use std::time::Instant;

use inferna_core::Result;
use inferna_transcript::Segment;

use crate::model::Stop;
use crate::plan::Plan;
use crate::segmenter::Segmenter;
use crate::time::SECOND;
use crate::{Model, seconds, window};

/// In a call, a pause of this many seconds may hold the other side's answer.
const TURN_PAUSE: f64 = 0.7;

pub(crate) struct Channel {
    pub segmenter: Segmenter,
    speaker: Option<String>,
    /// The language that was heard last.
    language: Option<usize>,
    /// Segments that have not yet been given out.
    pub waiting: VecDeque<Segment>,
    /// The sample up to which audio has been guessed at, and the one at which to guess again.
    guessed: (usize, usize),
    /// The text of the provisional segment that stands.
    shown: String,
}

impl Channel {
    pub fn new(plan: &Plan, index: usize) -> Self {
        Self {
            segmenter: Segmenter::new(plan.limits, plan.skips_silence),
            speaker: plan.by_channel.then(|| format!("Channel {}", index + 1)),
            language: None,
            waiting: VecDeque::new(),
            guessed: (0, 0),
            shown: String::new(),
        }
    }

    /// No segment that is still to be given out starts before this second.
    pub fn earliest(&self) -> f64 {
        let position = seconds(self.segmenter.progress().0);
        self.waiting.front().map_or(position, |first| first.start)
    }

    pub fn has_work(&mut self, plan: &Plan, ended: bool) -> bool {
        if self.segmenter.next(ended).is_some() {
            return true;
        }
        let (start, end) = self.segmenter.progress();
        let is_due = end >= self.guessed.1.max(start + SECOND);
        plan.provisional && is_due && self.segmenter.unsettled(self.guessed.0).is_some()
    }

    /// Transcribes the next window or, if its end has not come, guesses at it.
    pub fn work(
        &mut self,
        model: &mut Model,
        plan: &Plan,
        ended: bool,
        stop: Stop<'_>,
    ) -> Result<()> {
        let Some(window) = self.segmenter.next(ended) else {
            return self.guess(model, plan, stop);
        };
        let outcome = window::transcribe(model, &window, plan, self.language, stop)?;
        if outcome.segments.is_empty() {
            let start = seconds(window.start);
            self.show(Segment::new(start, start, ""));
        } else {
            // Music has no language, so it is settled by the first window that has words.
            self.language = Some(outcome.language);
            self.shown.clear();
        }
        for mut segment in outcome.segments {
            segment.set_speaker(self.speaker.as_deref());
            self.waiting
                .extend(segment.split(|a, b| !plan.by_channel || b.start - a.end < TURN_PAUSE));
        }
        self.segmenter.advance(outcome.consumed);
        self.guessed = (0, 0);
        Ok(())
    }

    fn guess(&mut self, model: &mut Model, plan: &Plan, stop: Stop<'_>) -> Result<()> {
        let Some(window) = self.segmenter.unsettled(0) else {
            return Ok(());
        };
        let began = Instant::now();
        let segment = window::guess(model, &window, plan, self.language, stop)?;
        // A slow model guesses less often, or the settled text would fall ever further behind.
        let rest = (1.5 * began.elapsed().as_secs_f64() * SECOND as f64) as usize;
        let end = self.segmenter.progress().1;
        self.guessed = (end, end + rest.max(SECOND));
        self.show(segment);
        Ok(())
    }

    fn show(&mut self, mut segment: Segment) {
        if segment.text != self.shown {
            self.shown.clone_from(&segment.text);
            segment.provisional = true;
            self.waiting.push_back(segment);
        }
    }
}
