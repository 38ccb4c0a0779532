//! Takes a reply apart into reasoning, text and calls, as it is generated.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use inferna_core::{Markup, OutputParser, Piece, Token, ToolCall};

use crate::calls::Patterns;
use crate::lexicon::{Lexicon, Symbol, after, agree, plain, split};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    /// Before anything but white space and markup.
    Start,
    Reasoning,
    Text,
    Calls,
}

/// What to look for in the replies to one request.
#[derive(Debug)]
pub(crate) struct Rules {
    pub lexicon: Arc<Lexicon>,
    pub first: State,
    /// Markup that may start a reply or follow its reasoning, and what comes after each.
    pub starts: Vec<(Vec<Symbol>, State)>,
    pub end_of_reasoning: Vec<Symbol>,
    pub calls: Option<Patterns>,
    /// What sets off calls after text. Empty where none can follow.
    pub trigger: Vec<Symbol>,
}

#[derive(Debug)]
pub(crate) struct SharedRules(pub Arc<Rules>);

impl Markup for SharedRules {
    fn reader(&self) -> Box<dyn OutputParser> {
        let rules = self.0.clone();
        Box::new(Place {
            state: rules.first,
            rules,
            held: Vec::new(),
            reasoned: false,
            fresh: true,
            pieces: Vec::new(),
        })
    }
}

struct Place {
    rules: Arc<Rules>,
    state: State,
    /// What may yet turn out to be markup, or the white space before it.
    held: Vec<Symbol>,
    reasoned: bool,
    /// Whether nothing has been read in this state.
    fresh: bool,
    pieces: Vec<Piece>,
}

impl OutputParser for Place {
    fn push(&mut self, token: Token, text: &[u8]) -> Vec<Piece> {
        let new = match self.rules.lexicon.mark(token) {
            Some(_) => vec![Symbol::Token(token)],
            None => plain(text),
        };
        self.held.extend(&new);
        if self.state != State::Calls
            || self
                .rules
                .calls
                .as_ref()
                .is_some_and(|calls| calls.may_end_in(&new))
        {
            self.read(false);
        }
        std::mem::take(&mut self.pieces)
    }

    fn finish(&mut self, cut: bool) -> Vec<Piece> {
        self.read(true);
        // What only looked like a call is text after all.
        if self.state == State::Calls && self.fresh && !cut {
            self.emit(self.held.len());
        }
        std::mem::take(&mut self.pieces)
    }
}

fn spaces<'a>(symbols: impl Iterator<Item = &'a Symbol>) -> usize {
    symbols.take_while(|symbol| symbol.is_space()).count()
}

impl Place {
    fn read(&mut self, last: bool) {
        let rules = self.rules.clone();
        while let Some(next) = match self.state {
            State::Start => self.start(&rules, last),
            State::Reasoning => self.reasoning(&rules.end_of_reasoning, last),
            State::Text => self.up_to(&rules.trigger, last).then_some(State::Calls),
            State::Calls => self.calls(&rules),
        } {
            (self.state, self.fresh) = (next, true);
        }
    }

    fn start(&mut self, rules: &Rules, last: bool) -> Option<State> {
        let blank = spaces(self.held.iter());
        let mut undecided = false;
        for (markup, next) in &rules.starts {
            let Some(from) = blank.checked_sub(spaces(markup.iter())) else {
                continue;
            };
            if after(markup, &self.held[from..]).is_some() {
                self.held.drain(
                    ..from
                        + if *next == State::Calls {
                            0
                        } else {
                            markup.len()
                        },
                );
                return Some(*next);
            }
            undecided |= agree(markup, &self.held[from..]);
        }
        if !last && (undecided || blank == self.held.len()) {
            return None;
        }
        let newlines = self
            .held
            .iter()
            .take_while(|&&symbol| self.reasoned && symbol == Symbol::Byte(b'\n'));
        self.held.drain(..newlines.count());
        Some(State::Text)
    }

    fn reasoning(&mut self, end: &[Symbol], last: bool) -> Option<State> {
        self.reasoned = true;
        if self.fresh {
            self.held.drain(..spaces(self.held.iter()));
        }
        let ended = self.up_to(end, last);
        ended
            .then(|| self.held.drain(..end.len()))
            .map(|_| State::Start)
    }

    /// Emits what comes before `end`, without the white space at its end. True if `end` is next.
    fn up_to(&mut self, end: &[Symbol], last: bool) -> bool {
        let found = split(end, &self.held)
            .filter(|_| !end.is_empty())
            .map(|(before, _)| before.len());
        if found.is_none() && (last || end.is_empty()) {
            self.emit(self.held.len());
            return false;
        }
        let begun = || (0..self.held.len()).find(|&at| agree(end, &self.held[at..]));
        let before = found.or_else(begun).unwrap_or(self.held.len());
        let blank = spaces(self.held[..before].iter().rev());
        self.emit(before - blank);
        found.map(|_| self.held.drain(..blank)).is_some()
    }

    fn emit(&mut self, count: usize) {
        let bytes = self.rules.lexicon.text(self.held.drain(..count).as_slice());
        self.fresh &= count == 0;
        self.pieces.push(match self.state {
            State::Reasoning => Piece::Reasoning(bytes),
            _ => Piece::Text(bytes),
        });
    }

    fn calls(&mut self, rules: &Rules) -> Option<State> {
        loop {
            let (tool, arguments, rest) = rules.calls.as_ref()?.read(&self.held, self.fresh)?;
            let mut call = ToolCall::new(new_id(), tool.name.clone(), arguments);
            call.error = tool.schema.misfit(&call.arguments);
            self.pieces.push(match &call.error {
                Some(error) if tool.strict => Piece::Fault(format!(
                    "the call to {} does not fit its parameters: {error}",
                    call.name
                )),
                _ => Piece::Call(call),
            });
            self.held = rest.into();
            self.fresh = false;
        }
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
