//! Works out a frame from the turns that a template writes.

use super::{Frame, Thought, named};
use crate::Message;
use crate::probe::{Probe, TEXT, THOUGHT, TOOLS, arguments, thinking, with_thought};
use crate::tags::{Atoms, last_tag, tags};

/// Tokens that end a reply, for a template that is used with a vocabulary that lacks them.
const ENDS: [&str; 18] = [
    "<|im_end|>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|eot|>",
    "<|call|>",
    "<|calls|>",
    "<|return|>",
    "<|observation|>",
    "<|END_OF_TURN_TOKEN|>",
    "<|START_OF_TURN_TOKEN|>",
    "<｜end▁of▁sentence｜>",
    "<end_of_turn>",
    "<turn|>",
    "<|tool_response>",
    "[e~[",
    "</s>",
];

/// What tells a reply from the rest of the turn that a template writes for it.
#[derive(Debug, Default)]
pub(crate) struct Turn {
    /// From the end of the user's text to where the model starts.
    header: String,
    /// What follows a plain answer.
    pub trailer: String,
    ends: Vec<String>,
}

impl Turn {
    /// What the model writes of a turn, from its answer or its calls on.
    pub fn reply<'t>(&self, atoms: &Atoms<'_>, frame: &Frame, turn: &'t str) -> &'t str {
        frame.past_thought(atoms.beyond(turn, &self.header))
    }

    /// What comes before the end of the turn, if `text` has that.
    pub fn before_end<'t>(&self, text: &'t str) -> Option<&'t str> {
        let named = tags(text).filter(|tag| {
            tag.split(|c: char| !c.is_alphabetic())
                .any(|word| word == "eos")
        });
        let ends = self.ends.iter().map(String::as_str).chain(named);
        ends.filter_map(|end| text.find(end))
            .min()
            .map(|at| &text[..at])
    }
}

/// The turns that a template writes, each from the end of the user's text.
struct Samples {
    prompt: String,
    /// Whether the prompt is any different for being asked to open a reply.
    is_opened: bool,
    answer: String,
    reasoned: Option<String>,
    call: Option<String>,
    reasoned_call: Option<String>,
}

fn before<'t>(text: &'t str, word: &str) -> &'t str {
    text.split(word).next().unwrap_or(text)
}

fn is_blank(text: &str) -> bool {
    text.trim().is_empty()
}

impl Samples {
    fn new(probe: &Probe<'_>) -> Self {
        let turn = |turn: Message, words: &[&str]| {
            probe
                .turn(turn)
                .filter(|text| words.iter().all(|word| text.contains(word)))
        };
        let (answer, call) = (Message::assistant(TEXT), probe.calls("", &[arguments()]));
        let [prompt, unopened] = [true, false].map(|open| probe.prompt(thinking(true), open));
        Self {
            is_opened: prompt != unopened,
            prompt: prompt.unwrap_or_default(),
            reasoned: turn(with_thought(answer.clone()), &[THOUGHT, TEXT]),
            reasoned_call: turn(with_thought(call.clone()), &[THOUGHT, TOOLS[0]]),
            answer: turn(answer, &[TEXT]).unwrap_or_default(),
            call: turn(call, &[TOOLS[0]]),
        }
    }

    fn follows_prompt(&self) -> bool {
        self.is_opened && self.answer.starts_with(&self.prompt)
    }

    fn header(&self, atoms: &Atoms<'_>) -> &str {
        if self.follows_prompt() {
            return &self.prompt;
        }
        let others = [&self.reasoned, &self.call, &self.reasoned_call]
            .into_iter()
            .flatten();
        others.fold(before(&self.answer, TEXT), |all, other| {
            atoms.common_prefix(all, other)
        })
    }

    /// The thought that the template wrote, and the white space before its end.
    fn thought(&self, probe: &Probe<'_>, header: &str) -> Option<(Thought, String)> {
        let atoms = probe.atoms();
        let turn = self.reasoned.as_ref().or(self.reasoned_call.as_ref())?;
        let (lead, rest) = turn.split_once(THOUGHT)?;
        let rest = before(before(rest, TEXT), TOOLS[0]);
        let markup = rest.trim_start();
        let close = match atoms.leading(markup) {
            // As in `<|close|>think<|sep|>`.
            Some(len) => {
                let word = markup[len..]
                    .find(|c: char| !c.is_alphabetic())
                    .unwrap_or(0);
                let closing = atoms.leading(&markup[len + word..]).filter(|_| word > 0);
                &markup[..len + closing.map_or(0, |tag| word + tag)]
            }
            None => markup.lines().next()?.trim_end(),
        };
        let off = probe.prompt(thinking(false), true).unwrap_or_default();
        let closed = named::closed_by(close).map(|thought| thought.open);
        let is_in_prompt = |open: &&str| self.prompt.trim_end().ends_with(open);
        let open = [
            Some(atoms.beyond(lead, header)),
            closed.as_deref().filter(is_in_prompt),
            Some(atoms.beyond(lead, &off)),
            last_tag(lead).filter(|tag| named::is_thought(tag) || self.answer.contains(close)),
            closed.as_deref().filter(|open| probe.source.contains(open)),
        ];
        let open = open
            .into_iter()
            .flatten()
            .find(|open| !is_blank(open))
            .unwrap_or("");
        let thought = Thought {
            open: open.trim_end().into(),
            close: close.into(),
        };
        Some((thought, rest[..rest.len() - markup.len()].into()))
    }
}

impl Frame {
    pub fn learn(probe: &Probe<'_>) -> (Self, Turn) {
        let (atoms, samples) = (probe.atoms(), Samples::new(probe));
        let header = samples.header(&atoms);
        let written = samples.thought(probe, header);
        let lead = atoms.beyond(before(&samples.answer, TEXT), header);
        let mut frame = Self::default();
        if !is_blank(lead) && (samples.follows_prompt() || written.is_some()) {
            frame.answer_open = lead.into();
        }
        if let Some((thought, padding)) =
            written.or_else(|| Some((named::find(probe)?, "\n".into())))
        {
            frame.padding = padding;
            frame.learn_bridge(probe, &samples, &thought.close, lead);
            frame.closes_unopened = lead.trim_start().starts_with(&thought.close);
            frame.thoughts.push(thought);
        }
        if !is_blank(&frame.bridge) {
            frame.starts_with_bridge =
                !samples.is_opened && header.strip_prefix(&samples.prompt) == Some(&frame.bridge);
            frame.bridge_is_past = frame.thought_at_end(&samples.prompt).is_some()
                && !samples.prompt.contains(frame.bridge.trim());
        }
        let turn = frame.learn_end(probe, &samples, header);
        named::complete(&mut frame, probe.source);
        (frame, turn)
    }

    /// `lead` is what a plain answer has before its text.
    fn learn_bridge(&mut self, probe: &Probe<'_>, samples: &Samples, close: &str, lead: &str) {
        let after_close = |turn: &str| {
            let rest = turn.split_once(THOUGHT).map_or(turn, |(_, rest)| rest);
            Some(before(rest.split_once(close)?.1, TEXT).to_owned())
        };
        if lead.contains(close) {
            self.answer_open.clear();
        }
        let shown = samples.reasoned.as_deref().and_then(after_close);
        let Some(to_answer) = shown.or_else(|| after_close(lead)) else {
            let source = probe.source.replace("\\n", "\n");
            let follows = |gap: &&str| source.contains(&[close, gap].concat());
            let gap = ["\n\n", "\n"]
                .into_iter()
                .find(follows)
                .filter(|_| samples.reasoned_call.is_none());
            self.bridge = gap.unwrap_or("").into();
            return;
        };
        if !self.answer_open.is_empty() {
            let bridge = to_answer.strip_suffix(&self.answer_open);
            self.bridge = bridge.unwrap_or("").into();
            return;
        }
        let to_call = samples.reasoned_call.as_deref().and_then(after_close);
        let shared = match &to_call {
            Some(to_call) => probe.atoms().common_prefix(&to_answer, to_call),
            None => &to_answer,
        };
        self.bridge = shared.into();
        if !is_blank(&to_answer[shared.len()..]) {
            self.answer_open = to_answer[shared.len()..].into();
        }
    }

    fn learn_end(&mut self, probe: &Probe<'_>, samples: &Samples, header: &str) -> Turn {
        let spellings = probe.spellings;
        let ends = spellings
            .ends
            .iter()
            .chain([&spellings.eos])
            .map(String::as_str)
            .chain(ENDS);
        let trailer = samples.answer.split_once(TEXT).map_or("", |(_, rest)| rest);
        let mut turn = Turn {
            header: header.into(),
            trailer: trailer.into(),
            ends: ends.filter(|end| !is_blank(end)).map(Into::into).collect(),
        };
        let is_wrapped = self.is_wrapped();
        let closes_thought = |tag: &&str| self.thoughts.iter().any(|thought| thought.close == *tag);
        let mut candidates = tags(trailer).filter(|tag| !closes_thought(tag));
        let end = match is_wrapped {
            false => candidates.next(),
            true => candidates
                .last()
                .filter(|_| turn.before_end(trailer).is_none()),
        };
        turn.ends.extend(end.map(Into::into));
        if is_wrapped {
            self.answer_close = turn.before_end(trailer).unwrap_or(trailer).trim().into();
        }
        turn
    }
}
