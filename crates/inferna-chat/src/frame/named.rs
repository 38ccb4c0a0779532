//! Finds the tags of reasoning by their names, for templates that never write an earlier thought.

use super::{Frame, Thought};
use crate::probe::{Probe, thinking};
use crate::tags::{last_tag, tags};

/// Pairs that cannot be told from their names.
const KNOWN: [(&str, &str); 5] = [
    ("<|channel>thought", "<channel|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("◁think▷", "◁/think▷"),
    ("Here is my thought process:", "Here is my response:"),
    ("Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]"),
];

/// What turns a tag that opens into the one that closes.
const OPPOSITES: [(&str, &str); 7] = [
    ("START", "END"),
    ("start", "end"),
    ("BEGIN", "END"),
    ("begin", "end"),
    ("<|", "<|/"),
    ("<", "</"),
    ("[", "[/"),
];

pub(super) fn is_thought(tag: &str) -> bool {
    let name = tag.to_lowercase();
    let words = Vec::from_iter(name.split(|c: char| !c.is_alphabetic()));
    let has_any = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
    has_any(&[
        "think",
        "thinking",
        "thought",
        "thoughts",
        "reason",
        "reasoning",
    ]) && !has_any(&["no", "mode", "effort", "budget", "instructions"])
}

fn pair(open: &str, close: &str) -> Thought {
    Thought {
        open: open.into(),
        close: close.into(),
    }
}

pub(super) fn opened_by(tag: &str) -> Option<Thought> {
    let (from, to) = OPPOSITES.into_iter().find(|(from, _)| tag.contains(from))?;
    closed_by(tag)
        .is_none()
        .then(|| pair(tag, &tag.replacen(from, to, 1)))
}

pub(super) fn closed_by(tag: &str) -> Option<Thought> {
    let known = KNOWN.into_iter().find(|(_, close)| *close == tag);
    known.map(|(open, close)| pair(open, close)).or_else(|| {
        let (to, from) = OPPOSITES.into_iter().find(|(_, from)| tag.contains(from))?;
        Some(pair(&tag.replacen(from, to, 1), tag))
    })
}

/// The thought that a template's prompts or its source speak of.
pub(super) fn find(probe: &Probe<'_>) -> Option<Thought> {
    let source = probe.source;
    let known = KNOWN
        .into_iter()
        .find(|(open, close)| source.contains(open) || source.contains(close));
    if let Some((open, close)) = known {
        return Some(pair(open, close));
    }
    // The source may use either of the words for "open".
    let named = |close: &str| {
        let opens = OPPOSITES
            .iter()
            .map(|(open, from)| close.replacen(from, open, 1));
        let mut opens = opens.filter(|open| open != close && source.contains(open));
        opens
            .next()
            .map(|open| pair(&open, close))
            .or_else(|| closed_by(close))
    };
    let [on, off] = [true, false].map(|on| probe.prompt(thinking(on), true).unwrap_or_default());
    let is_switched = last_tag(&on) != last_tag(&off);
    let opened = last_tag(&on).and_then(opened_by).filter(|thought| {
        let is_cut_off = ["'", "\""]
            .iter()
            .any(|quote| source.contains(&format!("split({quote}{}", thought.close)));
        let stays_open = off.contains(&thought.open) && !off.contains(&thought.close);
        is_cut_off || (is_switched && !stays_open && source.contains(&thought.close))
    });
    let closed = || {
        last_tag(&off)
            .filter(|_| is_switched)
            .and_then(closed_by)
            .filter(|thought| off.contains(&thought.open))
    };
    let mentioned = || {
        let mut found = Vec::from_iter(tags(source).filter(|tag| is_thought(tag)).take(64));
        found.sort_by_key(|tag| !tag.ends_with("think>"));
        let closing = found.iter().find_map(|tag| named(tag));
        // A lone tag in the system message is a switch, unless it is the usual one.
        let opening = last_tag(&on).filter(|tag| is_thought(tag));
        closing.or_else(|| {
            opening
                .or(source.contains("<think>").then_some("<think>"))
                .and_then(opened_by)
        })
    };
    opened.or_else(closed).or_else(mentioned)
}

/// Adds what models write, and their templates do not show.
pub(super) fn complete(frame: &mut Frame, source: &str) {
    let analysis = "<|channel|>analysis<|message|>";
    if frame.thoughts.is_empty() && source.contains(analysis) {
        frame.thoughts.push(pair(analysis, "<|end|>"));
        frame.bridge = "<|start|>assistant".into();
        frame.answer_open = "<|channel|>final<|message|>".into();
    }
    if frame.answer_open == "<|channel|>final<|message|>" {
        frame
            .other_opens
            .push("<|channel|>final <|constrain|>json<|message|>".into());
    }
    if frame.thoughts.is_empty() || !frame.answer_close.is_empty() {
        return;
    }
    if source.contains("<response></response>") {
        frame.other_opens.push("<response>".into());
        frame.answer_close = "</response>".into();
    } else if source.contains("[BEGIN FINAL RESPONSE]") {
        frame.answer_close = "[END FINAL RESPONSE]".into();
    }
}
