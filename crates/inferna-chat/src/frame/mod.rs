//! The markup around a reply's reasoning and its answer.
//!
//! A reply is a thought and the `bridge`, if it has one, and then an answer or calls.

mod learn;
mod named;

pub(crate) use self::learn::Turn;
use crate::tags::last_tag;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Thought {
    /// With any white space that the model writes before it. Empty if every reply starts with one.
    pub open: String,
    pub close: String,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Frame {
    /// The usual one first. Empty if the template knows no reasoning.
    pub thoughts: Vec<Thought>,
    /// The white space before a thought's `close`. Without it, a model may not see that as the end.
    pub padding: String,
    pub bridge: String,
    /// Whether a reply without reasoning starts with `close` alone.
    pub closes_unopened: bool,
    /// Whether a prompt that ends with the bridge has had its reasoning.
    pub bridge_is_past: bool,
    /// Whether the template leaves it to the model to start its turn, which is with the bridge.
    pub starts_with_bridge: bool,
    /// How an answer starts and ends. Most have neither.
    pub answer_open: String,
    pub answer_close: String,
    /// Other ways in which models start an answer.
    pub other_opens: Vec<String>,
}

impl Frame {
    pub fn markup(&self) -> Vec<String> {
        let thoughts = self.thoughts.iter().flat_map(|it| [&it.open, &it.close]);
        let others = [&self.bridge, &self.answer_open, &self.answer_close];
        thoughts
            .chain(others)
            .chain(&self.other_opens)
            .cloned()
            .collect()
    }

    /// Whether markup comes before an answer, besides that of reasoning.
    pub fn is_wrapped(&self) -> bool {
        !self.answer_open.is_empty() || !self.bridge.trim().is_empty()
    }

    /// Which kind of thought a prompt ends inside.
    pub fn thought_at_end(&self, prompt: &str) -> Option<usize> {
        let is_open = |Thought { open, close }: &Thought| {
            prompt.trim_end().ends_with(open.trim()) && !prompt.trim_end().ends_with(close)
        };
        self.thoughts.iter().position(is_open)
    }

    /// Whether a prompt ends with a thought that is closed, or with the start of an answer.
    pub fn is_past_thought(&self, prompt: &str) -> bool {
        let prompt = prompt.trim_end();
        let bridged = prompt.strip_suffix(self.bridge.trim());
        let is_closed = |Thought { open, close }: &Thought| match bridged {
            // Where the bridge starts any turn, the one before may end as a thought does.
            Some(rest) if !self.bridge.trim().is_empty() => {
                let rest = rest.trim_end().strip_suffix(close);
                self.bridge_is_past
                    || rest.is_some_and(|rest| rest.trim_end().ends_with(open.trim()))
            }
            _ => prompt.ends_with(close),
        };
        self.thoughts.iter().any(is_closed)
    }

    /// Notes the kind of thought that a prompt opens, if it is a new one.
    pub fn add_thought_of(&mut self, prompt: &str) {
        let is_known = self.thought_at_end(prompt).is_some() || self.is_past_thought(prompt);
        let tag = last_tag(prompt).filter(|tag| !is_known && named::is_thought(tag));
        self.thoughts.extend(tag.and_then(named::opened_by));
    }

    /// What follows an empty thought and its bridge, or all of `text` if it starts with none.
    pub fn past_thought<'t>(&self, text: &'t str) -> &'t str {
        let rest = self.thoughts.first().and_then(|Thought { open, close }| {
            let rest = text.trim_start();
            let rest = rest.strip_prefix(open.trim()).unwrap_or(rest);
            rest.trim_start().strip_prefix(close)
        });
        rest.map_or(text, |rest| rest.strip_prefix(&self.bridge).unwrap_or(rest))
    }
}
