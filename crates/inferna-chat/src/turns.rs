//! Fits the order of a conversation's turns to a template, so that it loses none of them.

use crate::calls::as_user_turn;
use crate::probe::{Probe, RESULT, TEXT, USER, arguments, has_in_order};
use crate::{Message, Role, Variables};

/// How far a conversation is changed. Each level is tried if the one before is refused, or loses a
/// message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    /// Only as the template is known to need.
    Least,
    /// One system message at most, turns in a row by one speaker are joined, and a result that
    /// follows no call is the user's.
    Merged,
    /// The system message is the user's too.
    WithoutSystem,
}

/// What a template does with turns in an unusual order.
#[derive(Debug, Default)]
pub(crate) struct Turns {
    drops_system: bool,
    keeps_several_systems: bool,
    /// Whether it writes a later system message in its place, and changes nothing before it.
    keeps_late_system: bool,
    /// The assistant's turn that it needs between a result and the user's turn.
    after_result: Option<&'static str>,
}

impl Turns {
    pub fn learn(probe: &Probe<'_>) -> Self {
        let [first, late] = ["Qxsystem", "Qxlate"];
        let (user, assistant) = (Message::user(USER), Message::assistant(TEXT));
        let mut plain = *probe;
        plain.with_tools = false;
        let render = |messages: &[Message]| plain.render(messages, Variables::new(), true);
        let turns = [
            Message::system(first),
            user.clone(),
            assistant,
            Message::user("Go on"),
            Message::system(late),
        ];
        let keeps_late = |turns: &[Message]| {
            let (before, after) = render(&turns[..turns.len() - 1]).zip(render(turns))?;
            let start = |text: &str| Some(text.split_once(TEXT)?.0.to_owned());
            (start(&before)? == start(&after)? && has_in_order(&after, &["Go on", late]))
                .then_some(())
        };
        let goes_on = |filler: Option<&str>| {
            let start = [
                user.clone(),
                probe.calls("", &[arguments()]),
                probe.result(),
            ];
            let turns = start.into_iter().chain(filler.map(Message::assistant));
            probe.shows(
                &Vec::from_iter(turns.chain([Message::user(late)])),
                &[RESULT, late],
            )
        };
        let mut fillers = ["", " ", "OK."].into_iter();
        Self {
            drops_system: render(&turns[..2])
                .is_some_and(|text| text.contains(USER) && !text.contains(first)),
            keeps_several_systems: plain.shows(
                &[turns[0].clone(), turns[4].clone(), user.clone()],
                &[first, late],
            ),
            keeps_late_system: keeps_late(&turns)
                .and_then(|()| keeps_late(&turns[1..]))
                .is_some(),
            after_result: (!goes_on(None))
                .then(|| fillers.find(|filler| goes_on(Some(filler))))
                .flatten(),
        }
    }

    pub fn levels(&self) -> &'static [Level] {
        let all = &[Level::Least, Level::Merged, Level::WithoutSystem];
        &all[if self.drops_system { 2 } else { 0 }..]
    }

    /// Moves a system message that comes between calls and their results to after those.
    pub fn keep_results_together(messages: &mut [Message]) {
        let runs = messages.chunk_by_mut(|_, next| matches!(next.role, Role::System | Role::Tool));
        for run in runs.filter(|run| run[0].has_calls()) {
            run.sort_by_key(|message| message.role == Role::System);
        }
    }

    pub fn fit(&self, messages: Vec<Message>, level: Level) -> Vec<Message> {
        let leading = messages
            .iter()
            .take_while(|message| message.role == Role::System)
            .count();
        let merges = level >= Level::Merged;
        let mut fitted = Vec::<Message>::new();
        for (index, mut message) in messages.into_iter().enumerate() {
            let last = fitted.last();
            let is_late = index >= leading && (merges || !self.keeps_late_system);
            let follows_call = last.is_some_and(|last| last.has_calls() || last.role == Role::Tool);
            match message.role {
                Role::System if is_late || level == Level::WithoutSystem => {
                    message.role = Role::User
                }
                Role::Tool if merges && !follows_call => message = as_user_turn(&message),
                _ => {}
            }
            if message.role == Role::User && last.is_some_and(|last| last.role == Role::Tool) {
                fitted.extend(self.after_result.map(Message::assistant));
            }
            let joins = merges || (index < leading && !self.keeps_several_systems);
            match fitted.last_mut() {
                Some(last)
                    if joins
                        && last.role == message.role
                        && last.role != Role::Tool
                        && !last.has_calls()
                        && !message.has_calls() =>
                {
                    last.add_paragraph(&message.content);
                    last.details.extend(message.details);
                }
                _ => fitted.push(message),
            }
        }
        fitted
    }
}
