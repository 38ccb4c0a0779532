//! A reply as it is written: its answer, and the reasoning and calls that markup sets apart.

use std::fmt::Debug;

use crate::text::ReplyText;
use crate::{CallPart, Delta, Token, ToolCall};

/// A stretch of a reply, with its markup removed. Bytes need not be whole characters.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub enum Piece {
    Text(Vec<u8>),
    Reasoning(Vec<u8>),
    Call(ToolCall),
    CallPart(CallPart),
    /// Fails the reply, for this reason.
    Fault(String),
}

/// The way that replies to one request are marked up.
pub trait Markup: Debug + Send + Sync {
    /// Begins a reply. With `parts`, its calls also come in parts.
    fn reader(&self, parts: bool) -> Box<dyn OutputParser>;
}

/// Takes one reply apart as it is generated.
pub trait OutputParser: Send {
    /// Reads a token. `text` is what it adds to a reply without markup.
    fn push(&mut self, token: Token, text: &[u8]) -> Vec<Piece>;

    /// Gives up what was held back. Half a call is dropped if the reply was `cut` short.
    fn finish(&mut self, cut: bool) -> Vec<Piece>;
}

#[derive(Default)]
pub(crate) struct Reply {
    reader: Option<Box<dyn OutputParser>>,
    /// Whether a space is still to be dropped. The parser sees it, since markup may start with one.
    trim_space: bool,
    pub answer: ReplyText,
    pub reasoning: ReplyText,
    pub calls: Vec<ToolCall>,
    /// Whether the answer has reached a stop string, or there is a `fault`.
    pub stopped: bool,
    pub fault: Option<String>,
}

impl Reply {
    pub fn new(
        trim_space: bool,
        stops: Vec<String>,
        reader: Option<Box<dyn OutputParser>>,
    ) -> Self {
        Self {
            reader,
            trim_space,
            answer: ReplyText::new(stops),
            ..Self::default()
        }
    }

    pub fn push(&mut self, token: Token, text: &[u8]) -> Vec<Delta> {
        let pieces = match &mut self.reader {
            Some(reader) => reader.push(token, text),
            None => vec![Piece::Text(text.into())],
        };
        self.add(pieces)
    }

    pub fn finish(&mut self, cut: bool) -> Vec<Delta> {
        let held = self.reader.as_mut().map(|reader| reader.finish(cut));
        let mut deltas = self.add(held.unwrap_or_default());
        deltas.extend(not_empty(self.answer.release_all()).map(Delta::Text));
        deltas
    }

    fn add(&mut self, pieces: Vec<Piece>) -> Vec<Delta> {
        let delta = |piece| match piece {
            _ if self.stopped => None,
            Piece::Text(bytes) => {
                let trims = !bytes.is_empty() && std::mem::take(&mut self.trim_space);
                self.stopped = self
                    .answer
                    .push(bytes.strip_prefix(b" ").filter(|_| trims).unwrap_or(&bytes));
                not_empty(self.answer.release()).map(Delta::Text)
            }
            Piece::Reasoning(bytes) => {
                self.trim_space = false;
                self.reasoning.push(&bytes);
                not_empty(self.reasoning.release()).map(Delta::Reasoning)
            }
            Piece::Call(call) => {
                self.calls.push(call.clone());
                Some(Delta::ToolCall(call))
            }
            Piece::CallPart(part) => Some(Delta::CallPart(part)),
            Piece::Fault(reason) => {
                (self.stopped, self.fault) = (true, Some(reason));
                None
            }
        };
        pieces.into_iter().filter_map(delta).collect()
    }
}

fn not_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}
