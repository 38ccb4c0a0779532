//! Guesses at live speech whose window has not ended.

use std::time::Instant;

use inferna_core::Result;
use inferna_transcript::Segment;

use crate::model::Stop;
use crate::plan::Plan;
use crate::segmenter::Segmenter;
use crate::time::SECOND;
use crate::{Model, seconds, window};

#[derive(Default)]
pub(crate) struct Guesser {
    /// The sample up to which audio has been guessed at.
    guessed: usize,
    /// The sample at which to guess again.
    due: usize,
    /// The text of the provisional segment that stands.
    shown: String,
}

impl Guesser {
    pub fn is_due(&self, segmenter: &Segmenter) -> bool {
        let (start, end) = segmenter.progress();
        end >= self.due.max(start + SECOND) && segmenter.has_voice_after(self.guessed)
    }

    /// A provisional segment, unless it would say what the last one did.
    pub fn guess(
        &mut self,
        model: &mut Model,
        segmenter: &Segmenter,
        plan: &Plan,
        last_language: Option<usize>,
        stop: Stop<'_>,
    ) -> Result<Option<Segment>> {
        let began = Instant::now();
        let segment = window::guess(model, &segmenter.unsettled(), plan, last_language, stop)?;
        // A slow model guesses less often, or the settled text would fall ever further behind.
        let rest = (1.5 * began.elapsed().as_secs_f64() * SECOND as f64) as usize;
        self.guessed = segmenter.progress().1;
        self.due = self.guessed + rest.max(SECOND);
        Ok(self.show(segment))
    }

    /// Notes that the window at this sample has ended. If that gave no words, a guess is withdrawn.
    pub fn settle(&mut self, start: usize, has_words: bool) -> Option<Segment> {
        (self.guessed, self.due) = (0, 0);
        let withdrawal = self.show(Segment::new(seconds(start), seconds(start), ""));
        withdrawal.filter(|_| !has_words)
    }

    fn show(&mut self, mut segment: Segment) -> Option<Segment> {
        segment.provisional = true;
        (std::mem::replace(&mut self.shown, segment.text.clone()) != segment.text)
            .then_some(segment)
    }
}
