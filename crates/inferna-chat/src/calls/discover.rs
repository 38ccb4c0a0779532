//! Finds the shapes in which a template takes calls, and what it does with them.

use inferna_grammar::Notation;
use serde_json::Value;

use super::history::CallText;
use super::learn::Learner;
use super::{CallFormat, Ids, Syntax};
use crate::binding::Shapes;
use crate::frame::{Frame, Turn};
use crate::probe::{IDS, LISTED, Probe, RESULT, TEXT, TOOLS, USER, VALUES, arguments};
use crate::tags::tags;
use crate::{Message, Variables};

/// All that a template's own turns show.
pub(crate) struct Discovery<'a> {
    /// With the shapes that the template takes.
    pub probe: Probe<'a>,
    pub frame: Frame,
    pub turn: Turn,
    pub calls: CallFormat,
}

impl<'a> Discovery<'a> {
    pub fn new(mut plain: Probe<'a>) -> Self {
        let mut listing = plain;
        listing.with_tools = true;
        plain.shapes.needs_descriptions = !listing.shows(&[Message::user(USER)], &[]);
        let mut as_printed = None;
        for arguments_as_text in [false, true] {
            let mut probe = plain.with(Shapes {
                arguments_as_text,
                ..plain.shapes
            });
            probe.with_tools = true;
            match Self::of_written_calls(probe) {
                // A template that prints the arguments may expect them to be JSON already.
                Some(found) if found.calls.syntax.notation == Notation::Python => {
                    as_printed = as_printed.or(Some(found))
                }
                Some(found)
                    if as_printed.is_some() && found.calls.syntax.heads[0].ends_with('\'') => {}
                Some(found) => return found,
                None => {}
            }
        }
        as_printed.unwrap_or_else(|| Self::without_calls(plain))
    }

    fn of_written_calls(probe: Probe<'a>) -> Option<Self> {
        let [empty, null] = [false, true].map(|null_content| {
            let probe = probe.with(Shapes {
                null_content,
                ..probe.shapes
            });
            let text = probe.turn(probe.calls("", &[arguments()]));
            text.filter(|text| text.contains(VALUES[0]))
                .map(|text| (probe, text))
        });
        // Some write an answer's markup around empty text.
        let (mut probe, text) = [empty, null]
            .into_iter()
            .flatten()
            .min_by_key(|(_, text)| tags(text).count())?;
        if !text.contains(TOOLS[0]) && text.contains(IDS[0]) {
            probe.ids = Ids::Named;
        }
        let probe = probe.with_thought_field();
        let (mut frame, turn) = Frame::learn(&probe);
        let learner = Learner {
            probe: &probe,
            frame: &frame,
            turn: &turn,
        };
        let (syntax, unescaped) = learner.syntax()?;
        // The model must be able to end its turn without going on to a call.
        if !turn.trailer.trim().is_empty() && syntax.trigger.starts_with(&turn.trailer) {
            frame.answer_close = turn.trailer.clone();
        }
        let writes_results = probe.shows(&exchange(&probe, "")[..3], &[RESULT]);
        let calls = CallFormat {
            is_native: true,
            writes_calls: true,
            writes_results,
            lists_tools: probe.shows(&[Message::user(USER)], &[LISTED]),
            ids: ids(&probe, &syntax),
            text: call_text(&probe, &syntax, writes_results),
            unescaped,
            syntax,
        };
        Some(Self {
            probe,
            frame,
            turn,
            calls,
        })
    }

    fn without_calls(plain: Probe<'a>) -> Self {
        let mut listing = plain;
        listing.with_tools = true;
        let prompt = listing.render(&[Message::user(USER)], Variables::new(), true);
        let implied = prompt
            .filter(|prompt| prompt.contains(LISTED))
            .and_then(|prompt| Syntax::implied_by(&prompt, &plain));
        let calls = implied.map_or_else(CallFormat::generic, |syntax| {
            let turns = [
                Message::user(USER),
                Message::assistant(TEXT),
                listing.result(),
            ];
            CallFormat {
                syntax,
                is_native: true,
                lists_tools: true,
                writes_results: listing.shows(&turns, &[RESULT]),
                ..CallFormat::generic()
            }
        });
        let probe = plain.with_thought_field();
        let (frame, turn) = Frame::learn(&probe);
        Self {
            probe,
            frame,
            turn,
            calls,
        }
    }
}

/// A call with this text, its result, an answer, and the user's next turn.
fn exchange(probe: &Probe<'_>, text: &str) -> [Message; 5] {
    [
        Message::user(USER),
        probe.calls(text, &[arguments()]),
        probe.result(),
        Message::assistant("Done"),
        Message::user("More"),
    ]
}

fn ids(probe: &Probe<'_>, syntax: &Syntax) -> Ids {
    let mut turns = exchange(probe, "");
    let id = Value::from("call_with_a_long_id");
    turns[1]
        .calls_mut()
        .for_each(|call| call["id"] = id.clone());
    turns[2].details.insert("tool_call_id".into(), id);
    let is_refused =
        || !probe.shows(&turns[..3], &[]) && probe.shows(&exchange(probe, "")[..3], &[]);
    match probe.ids {
        Ids::Any if syntax.trigger == "[TOOL_CALLS]" || is_refused() => Ids::Short,
        ids => ids,
    }
}

fn call_text(probe: &Probe<'_>, syntax: &Syntax, writes_results: bool) -> CallText {
    let mut turns = [exchange(probe, TEXT), exchange(probe, "")];
    for turns in turns.iter_mut().filter(|_| !writes_results) {
        turns[2] = Message::user(RESULT);
    }
    let [ending, usual] = turns.each_ref().map(|turns| {
        let text = probe.render(&turns[..3], Variables::new(), true)?;
        Some(text.rsplit_once(RESULT)?.1.to_owned())
    });
    let is_kept = ending == usual
        && [3, 5]
            .iter()
            .all(|&len| probe.shows(&turns[0][..len], &[TEXT, VALUES[0]]));
    let can_precede = syntax
        .after_text
        .as_ref()
        .is_some_and(|text| text.open.is_empty() && text.gap.is_empty());
    match (is_kept, can_precede && probe.ids != Ids::Named) {
        (true, _) => CallText::Kept,
        (_, true) => CallText::Inserted,
        _ => CallText::Apart,
    }
}
