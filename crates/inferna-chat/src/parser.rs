//! Takes a reply apart into reasoning, text and calls, as it is generated.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use inferna_core::{CallPart, Markup, OutputParser, Piece, Token, ToolCall};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::calls::Patterns;
use crate::lexicon::{Lexicon, Match, Symbol, compare, spaces};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    /// Before anything but white space and markup.
    Start,
    Reasoning,
    Text,
    Calls,
}

/// Markup that leads from one state to another.
#[derive(Debug)]
pub(crate) struct Exit {
    pub markup: Vec<Symbol>,
    /// How much of it to drop. The rest is the start of a call.
    pub skip: usize,
    pub next: State,
}

impl Exit {
    pub fn past(markup: Vec<Symbol>, next: State) -> Self {
        Self {
            skip: markup.len(),
            markup,
            next,
        }
    }
}

/// What to look for in the replies to one request.
#[derive(Debug)]
pub(crate) struct Rules {
    pub lexicon: Arc<Lexicon>,
    pub first: State,
    pub from_start: Vec<Exit>,
    pub from_reasoning: Vec<Exit>,
    pub from_text: Vec<Exit>,
    /// What the template writes between reasoning and an answer.
    pub bridge: Vec<Symbol>,
    pub calls: Option<Patterns>,
}

#[derive(Debug)]
pub(crate) struct SharedRules(pub Arc<Rules>);

impl Markup for SharedRules {
    fn reader(&self, parts: bool) -> Box<dyn OutputParser> {
        let rules = self.0.clone();
        Box::new(Place {
            state: rules.first,
            rules,
            held: Vec::new(),
            reasoned: false,
            fresh: true,
            parts,
            begun: None,
            pieces: Vec::new(),
        })
    }
}

/// Whether more of a reply follows what has been read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum More {
    May,
    /// It would have, but the reply was cut short.
    Cut,
    None,
}

struct Place {
    rules: Arc<Rules>,
    state: State,
    /// What may yet turn out to be markup, or the white space before it.
    held: Vec<Symbol>,
    reasoned: bool,
    /// Whether nothing has been read in this state.
    fresh: bool,
    /// Whether calls also come in parts.
    parts: bool,
    /// All the parts so far of the call that is being written.
    begun: Option<CallPart>,
    pieces: Vec<Piece>,
}

impl OutputParser for Place {
    fn push(&mut self, token: Token, text: &[u8]) -> Vec<Piece> {
        let new = self.rules.lexicon.symbols(token, text);
        self.held.extend(&new);
        if self.state != State::Calls
            || self
                .rules
                .calls
                .as_ref()
                .is_some_and(|calls| calls.may_end_in(&new))
        {
            self.read(More::May);
        }
        if self.state == State::Calls {
            self.send_settled();
        }
        std::mem::take(&mut self.pieces)
    }

    fn finish(&mut self, cut: bool) -> Vec<Piece> {
        self.read(if cut { More::Cut } else { More::None });
        // What only looked like a call is text after all.
        if self.state == State::Calls && self.fresh && !cut {
            self.emit(self.held.len());
        }
        std::mem::take(&mut self.pieces)
    }
}

/// The longest exit that `text` starts with. `Err` if only more text can tell.
fn exit_at<'a>(exits: &'a [Exit], text: &[Symbol], last: bool) -> Result<Option<&'a Exit>, ()> {
    let mut longest = None::<&Exit>;
    for exit in exits {
        match compare(&exit.markup, text) {
            Match::Whole(_)
                if longest.is_none_or(|other| other.markup.len() < exit.markup.len()) =>
            {
                longest = Some(exit)
            }
            Match::Partial if !last => return Err(()),
            _ => {}
        }
    }
    Ok(longest)
}

impl Place {
    fn read(&mut self, more: More) {
        let (rules, last) = (self.rules.clone(), more != More::May);
        while let Some(next) = match self.state {
            State::Start => self.start(&rules, last),
            State::Reasoning => self.reasoning(&rules.from_reasoning, last),
            State::Text => self.up_to(&rules.from_text, last),
            State::Calls => self.calls(&rules, more == More::None),
        } {
            (self.state, self.fresh) = (next, true);
        }
    }

    fn start(&mut self, rules: &Rules, last: bool) -> Option<State> {
        let blank = spaces(self.held.iter());
        if let Some(exit) = exit_at(&rules.from_start, &self.held[blank..], last).ok()? {
            self.held.drain(..blank + exit.skip);
            return Some(exit.next);
        }
        if !last && blank == self.held.len() {
            return None;
        }
        if self.reasoned {
            let newlines = self
                .held
                .iter()
                .take_while(|&&symbol| symbol == Symbol::Byte(b'\n'));
            let bridge = if self.held.starts_with(&rules.bridge) {
                rules.bridge.len()
            } else {
                0
            };
            self.held.drain(..newlines.count().max(bridge));
        }
        Some(State::Text)
    }

    fn reasoning(&mut self, exits: &[Exit], last: bool) -> Option<State> {
        self.reasoned = true;
        if self.fresh {
            self.held.drain(..spaces(self.held.iter()));
        }
        self.up_to(exits, last)
    }

    /// Emits what comes before the first exit, without the white space at its end.
    fn up_to(&mut self, exits: &[Exit], last: bool) -> Option<State> {
        let first = (0..self.held.len())
            .find_map(|at| Some((at, exit_at(exits, &self.held[at..], last).transpose()?)));
        if first.is_none() && (last || exits.is_empty()) {
            self.emit(self.held.len());
            return None;
        }
        let before = first.map_or(self.held.len(), |(at, _)| at);
        let blank = spaces(self.held[..before].iter().rev());
        self.emit(before - blank);
        let exit = first?.1.ok()?;
        self.held.drain(..blank + exit.skip);
        Some(exit.next)
    }

    fn emit(&mut self, count: usize) {
        let bytes = self.rules.lexicon.text(self.held.drain(..count).as_slice());
        self.fresh &= count == 0;
        self.pieces.push(match self.state {
            State::Reasoning => Piece::Reasoning(bytes),
            _ => Piece::Text(bytes),
        });
    }

    fn calls(&mut self, rules: &Rules, ended: bool) -> Option<State> {
        loop {
            let (tool, arguments, rest) =
                rules.calls.as_ref()?.read(&self.held, self.fresh, ended)?;
            let rest = rest.to_vec();
            self.send_settled();
            let begun = self.begun.take();
            let (id, sent) =
                begun.map_or_else(|| (new_id(), String::new()), |it| (it.id, it.arguments));
            let mut call = ToolCall::new(id, tool.name.clone(), arguments);
            call.error = tool.schema.misfit(&call.arguments);
            if let Some(rest) = self.parts.then(|| unsent(&sent, &call.arguments)).flatten() {
                let part = CallPart::new(call.id.clone(), call.name.clone(), rest);
                self.pieces.push(Piece::CallPart(part));
            }
            self.pieces.push(match &call.error {
                Some(error) if tool.strict => Piece::Fault(format!(
                    "the call to {} does not fit its parameters: {error}",
                    call.name
                )),
                _ => Piece::Call(call),
            });
            self.held = rest;
            self.fresh = false;
        }
    }

    /// Sends what is newly known of the call that is being written.
    fn send_settled(&mut self) {
        let calls = self.rules.calls.as_ref().filter(|_| self.parts);
        let Some((tool, settled)) =
            calls.and_then(|calls| calls.read_start(&self.held, self.fresh))
        else {
            return;
        };
        let is_new = self.begun.is_none();
        let begun = self
            .begun
            .get_or_insert_with(|| CallPart::new(new_id(), tool.name.clone(), String::new()));
        let more = settled.strip_prefix(&begun.arguments).unwrap_or_default();
        if is_new || !more.is_empty() {
            begun.arguments += more;
            let part = CallPart::new(begun.id.clone(), begun.name.clone(), more.into());
            self.pieces.push(Piece::CallPart(part));
        }
    }
}

/// What has to follow the JSON that was `sent`, for it to be read as `arguments`.
fn unsent(sent: &str, arguments: &Value) -> Option<String> {
    let is_json = |text: &str| serde_json::from_str::<IgnoredAny>(text).is_ok();
    let whole = arguments.to_string();
    match whole.strip_prefix(sent) {
        _ if is_json(sent) => None,
        Some(rest) => Some(rest.into()),
        // The model gave a key twice. In JSON too, the last counts.
        None if is_json(&format!("{sent}}}")) => Some(format!(",{}", &whole[1..])),
        None => Some(format!("\",{}", &whole[1..])),
    }
}

/// Nine letters and digits, which every template takes.
fn new_id() -> String {
    const DIGITS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    let random = RandomState::new();
    (0..9)
        .map(|place| DIGITS[random.hash_one(place) as usize % DIGITS.len()] as char)
        .collect()
}
