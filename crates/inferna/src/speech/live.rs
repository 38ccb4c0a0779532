//! Transcribes audio as it is recorded.

use std::future::poll_fn;
use std::sync::mpsc::{Sender, channel};

use inferna_core::{Error, Result};
use inferna_media::check_rate;

use super::audio::Channels;
use super::{Audio, Segment, Step, TranscribeOptions, Transcriber, Transcription};

/// Takes samples, and gives the segments that they settle. A segment is settled by a pause, or by
/// 15 seconds of speech, and never changes. With the option `provisional` it also gives
/// [provisional](Segment::provisional) ones.
#[derive(Debug)]
pub struct LiveTranscription {
    input: Sender<Result<Channels>>,
    transcription: Transcription,
    /// Pieces whose segments have not all been received.
    unconsumed: usize,
    found: Vec<Segment>,
}

impl Transcriber {
    /// Starts to transcribe one channel of samples from -1 to 1, at `rate` hertz.
    pub fn live(&self, rate: u32, options: &TranscribeOptions) -> Result<LiveTranscription> {
        check_rate(rate)?;
        let (input, pieces) = channel();
        let transcription = self.start(Audio::live(pieces.into_iter(), rate), options, true)?;
        Ok(LiveTranscription {
            input,
            transcription,
            unconsumed: 0,
            found: Vec::new(),
        })
    }
}

impl LiveTranscription {
    /// Adds samples. It blocks while any speech that they complete is transcribed.
    pub fn push(&mut self, samples: &[f32]) -> Result<Vec<Segment>> {
        pollster::block_on(self.push_async(samples))
    }

    /// As [`push`](Self::push). If this future is dropped, its segments come with the next call's.
    pub async fn push_async(&mut self, samples: &[f32]) -> Result<Vec<Segment>> {
        self.push_channels(vec![samples.into()]).await
    }

    /// As [`push_async`](Self::push_async), for channels of one length.
    #[doc(hidden)]
    pub async fn push_channels(&mut self, channels: Channels) -> Result<Vec<Segment>> {
        // A thread that has gone has left its reason, which is read below.
        let _ = self.input.send(Ok(channels));
        self.unconsumed += 1;
        while self.unconsumed > 0 {
            match poll_fn(|cx| self.transcription.poll_step(cx)).await {
                Some(Ok(Step::Segment(segment))) => self.found.push(segment),
                Some(Ok(Step::Consumed)) => self.unconsumed -= 1,
                Some(Ok(_)) => {}
                Some(Err(_)) | None => {
                    return Err(self
                        .transcription
                        .failure()
                        .cloned()
                        .unwrap_or(Error::Closed));
                }
            }
        }
        Ok(std::mem::take(&mut self.found))
    }

    /// Ends the audio. What it returns gives the last segments, and then the whole transcript.
    pub fn finish(self) -> Transcription {
        self.transcription
    }
}
