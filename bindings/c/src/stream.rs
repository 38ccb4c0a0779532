//! A reply or a transcript that is read as it comes.

use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use inferna::speech::Transcription;
use inferna::{Error, Generation, Message, Response, Result};
use serde::Serialize;

use crate::call::{Value, caught};
use crate::handles::{self, Object};
use crate::results::{Json, Outcome};
use crate::signal::{Stop, Task};

pub(crate) enum Source {
    Reply(Generation),
    Transcript(Transcription),
}

pub(crate) type Stream = Task<Source>;

impl Object for Stream {
    fn close(&self) {
        self.stop(Error::Closed);
    }
}

impl Stream {
    pub fn poll_next(&self, cx: &Context<'_>) -> Poll<Result<Option<Json>>> {
        fn json(part: Option<Result<impl Serialize>>) -> Result<Option<Json>> {
            part.map(|part| Json::of(&part?)).transpose()
        }
        self.poll(cx, |source, cx| match source {
            Source::Reply(reply) => pin!(reply.next_delta()).poll(cx).map(json),
            Source::Transcript(heard) => pin!(heard.next_segment()).poll(cx).map(json),
        })
    }

    pub fn poll_result(&self, cx: &Context<'_>) -> Poll<Result<Json>> {
        self.poll(cx, |source, cx| match source {
            Source::Reply(work) => Pin::new(work).poll(cx).map(|done| reply(&done?)),
            Source::Transcript(work) => Pin::new(work).poll(cx).map(|done| Json::of(&done?)),
        })
    }
}

/// The call `stream_next` for an event loop, which would otherwise need a thread for each part.
pub fn poll_stream(stream: u64, cx: &Context<'_>) -> Poll<Result<Value>> {
    let polled = caught(|| {
        crate::exit::check()?;
        Ok(handles::get::<Stream>("stream", stream)?.poll_next(cx))
    });
    polled?.map(|part| part?.into_value())
}

/// With the turn that it adds to a conversation.
pub(crate) fn reply(response: &Response) -> Result<Json> {
    #[derive(Serialize)]
    struct Reply<'a> {
        #[serde(flatten)]
        response: &'a Response,
        message: Message,
    }
    let message = response.into();
    Json::of(&Reply { response, message })
}
