//! Works out a syntax from the calls that a template writes.
//!
//! Two calls show what belongs to each call, and what goes around or between them. A syntax is kept
//! only if the parser then reads those calls back.

mod notation;

use inferna_grammar::Notation;
use serde_json::{Value, json};

use super::Patterns;
use super::syntax::{AfterText, Syntax};
use crate::frame::{Frame, Turn};
use crate::lexicon::{ID, INDEX, Lexicon, NAME, plain};
use crate::probe::{self, IDS, Probe, TEXT, TOOLS, VALUES, arguments};
use crate::tags::without;
use crate::tools::Tool;

pub(super) struct Learner<'a> {
    pub probe: &'a Probe<'a>,
    pub frame: &'a Frame,
    pub turn: &'a Turn,
}

/// Puts placeholders where calls differ.
fn generalized(text: &str, is_numbered: bool) -> String {
    let mut general = String::new();
    for (at, c) in text.char_indices() {
        match is_numbered && is_counter(text, at) {
            true => general.push_str(INDEX),
            false => general.push(c),
        }
    }
    let general = TOOLS
        .iter()
        .fold(general, |text, name| text.replace(name, NAME));
    IDS.iter().fold(general, |text, id| text.replace(id, ID))
}

/// Whether a digit here stands alone, and could number the first or second call.
fn is_counter(text: &str, at: usize) -> bool {
    matches!(text.as_bytes()[at], b'0'..=b'2')
        && !text[..at].ends_with(char::is_alphanumeric)
        && !text[at + 1..].starts_with(char::is_alphanumeric)
}

impl Learner<'_> {
    /// The model's part of a turn with these calls, up to the end of the turn.
    fn written(&self, text: &str, arguments: &[Value]) -> Option<String> {
        let turn = self.probe.turn(self.probe.calls(text, arguments))?;
        let reply = self.turn.reply(&self.probe.atoms(), self.frame, &turn);
        let (lead, calls) = reply.split_at(reply.find(TOOLS[0])?);
        let calls = self.turn.before_end(calls).unwrap_or_else(|| {
            let trailer = &self.turn.trailer;
            calls
                .strip_suffix(trailer)
                .filter(|_| self.frame.answer_close.is_empty())
                .unwrap_or(calls)
        });
        Some([lead, calls].concat())
    }

    /// Also returns whether the template leaves a quote inside a string as it is.
    pub fn syntax(&self) -> Option<(Syntax, Option<char>)> {
        let atoms = self.probe.atoms();
        let two = self.written("", &[arguments(), arguments()]);
        let two =
            two.filter(|text| text.contains(TOOLS[1]) && text.matches(VALUES[1]).count() == 2);
        let count = 1 + usize::from(two.is_some());
        let sample = two.or_else(|| self.written("", &[arguments()]))?;
        let mut counters = (0..sample.len())
            .filter(|&at| is_counter(&sample, at))
            .map(|at| sample.as_bytes()[at]);
        let is_numbered = count == 2
            && counters
                .next()
                .is_some_and(|first| counters.any(|other| other != first));
        let general = |text: &str| generalized(text, is_numbered);

        let found = notation::learn(self, &sample)?;
        let direct = general(&sample[..found.span.start]);
        let (between, last) = match sample[found.span.end..].split_once(&sample[found.span.clone()])
        {
            Some((between, last)) => (Some(general(between)), general(last)),
            None => (None, general(&sample[found.span.end..])),
        };
        let with_text = self.written(TEXT, &[arguments()]).and_then(|text| {
            let (open, rest) = text.split_once(TEXT)?;
            let (gap, _) = rest.split_once(&sample[found.span.clone()])?;
            let is_thought = !open.is_empty() && self.frame.thought_at_end(open).is_some();
            (!is_thought).then(|| (open.to_owned(), general(gap)))
        });
        let start = with_text
            .as_ref()
            .map_or(&*direct, |(_, gap)| atoms.common_suffix(&direct, gap))
            .trim_start();
        let (head, tail, separator) = match &between {
            Some(between) => {
                let head = atoms.common_suffix(start, between);
                let rest = without(between, head);
                let tail = atoms.common_prefix(rest, &last).trim_end();
                (head, tail, Some(rest[tail.len()..].to_owned()))
            }
            None => (start, last.trim_end(), None),
        };
        let mut syntax = Syntax {
            lead: without(&direct, start).into(),
            trigger: String::new(),
            after_text: None,
            open: without(start, head).into(),
            heads: vec![head.into()],
            notation: found.notation,
            tails: vec![tail.into()],
            separator,
            close: last[tail.len()..].into(),
            other_trigger: None,
            other_form: None,
        };
        if matches!(syntax.notation, Notation::Members(_)) {
            self.add_empty_tail(&mut syntax, &general);
        }
        syntax.trigger = self.trigger(&syntax);
        let with_text =
            with_text.map(|(open, gap)| (open, without(&gap, start).trim_start().to_owned()));
        syntax.after_text = self.after_text(&syntax, with_text);
        let calls = sample.strip_prefix(&syntax.lead)?;
        reads_back(&syntax, calls, count).then(|| {
            syntax.complete();
            // A prompt that closes the thought may stop short of the white space after it.
            if self.frame.bridge.trim().is_empty() {
                syntax.lead.insert_str(0, &self.frame.bridge);
            }
            (syntax, found.unescaped)
        })
    }

    /// Some templates write other white space in a call that has no arguments.
    fn add_empty_tail(&self, syntax: &mut Syntax, general: &dyn Fn(&str) -> String) {
        let text = self
            .written("", &[json!({})])
            .map(|text| general(&text))
            .unwrap_or_default();
        let rest = text.split_once(&syntax.heads[0]).map(|(_, rest)| rest);
        let tail = rest.and_then(|rest| rest.strip_suffix(&syntax.close));
        syntax
            .tails
            .extend(tail.filter(|tail| *tail != syntax.tails[0]).map(Into::into));
    }

    /// The calls' first tag, or if that could start something else, all that they start with.
    fn trigger(&self, syntax: &Syntax) -> String {
        let start = syntax.fixed_start();
        let is_shared = |tag: &str| {
            let mut others = self
                .frame
                .markup()
                .into_iter()
                .chain([self.turn.trailer.clone()]);
            others.any(|other| other.trim_start().starts_with(tag))
        };
        match self.probe.atoms().leading(&start) {
            Some(len) if !is_shared(&start[..len]) => start[..len].into(),
            // Any answer may hold JSON, or a word and a sign.
            None if start.starts_with(['{', '[']) || !self.frame.answer_open.is_empty() => {
                String::new()
            }
            _ if start.trim().len() < 3 || is_shared(&start) => String::new(),
            _ => start,
        }
    }

    /// `written` is what the template puts before and after the text of a turn with calls.
    fn after_text(&self, syntax: &Syntax, written: Option<(String, String)>) -> Option<AfterText> {
        let is_wrapped = !self.frame.answer_open.is_empty();
        match written.filter(|(_, gap)| !gap.is_empty() && self.turn.before_end(gap).is_none()) {
            Some((open, gap)) => Some(AfterText {
                open: if is_wrapped { open } else { String::new() },
                gap,
            }),
            None if syntax.trigger.is_empty()
                || (is_wrapped && !self.frame.answer_close.is_empty()) =>
            {
                None
            }
            None => Some(AfterText {
                open: self.frame.answer_open.clone(),
                gap: String::new(),
            }),
        }
    }
}

fn reads_back(syntax: &Syntax, text: &str, count: usize) -> bool {
    let tools = probe::tools()
        .map(|tool| Tool::read(&tool, |_| Ok(Default::default())).expect("it is valid"));
    let (patterns, symbols) = (
        Patterns::new(syntax, &Lexicon::default(), &tools),
        plain(text),
    );
    let rest = (0..count).try_fold(&symbols[..], |text, index| {
        let (tool, found, rest) = patterns.read(text, index == 0, true)?;
        (tool.name == TOOLS[index] && found == arguments()).then_some(rest)
    });
    rest.is_some()
}
