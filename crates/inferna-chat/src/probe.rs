//! Has a template write made-up conversations, to find out how it writes real ones.

use std::time::Duration;

use cpu_time::ThreadTime;
use serde_json::{Value, json};

use crate::binding::{Binding, Shapes, ThoughtField};
use crate::calls::Ids;
use crate::tags::Atoms;
use crate::{Message, Spellings, Variables};

// Words that no template writes or changes.
pub(crate) const USER: &str = "Qxuser";
pub(crate) const TEXT: &str = "Qxtext";
pub(crate) const THOUGHT: &str = "Qxthought";
pub(crate) const RESULT: &str = "Qxresult";
pub(crate) const LISTED: &str = "Qxlisted";
pub(crate) const TOOLS: [&str; 2] = ["qxfirst", "qxsecond"];
pub(crate) const IDS: [&str; 2] = ["Qxidfirst", "Qxidlater"];
pub(crate) const KEYS: [&str; 2] = ["qxka", "qxkb"];
pub(crate) const VALUES: [&str; 2] = ["Qxva", "Qxvb"];

/// For all of a template's probes. A published one takes a few hundredths of it.
const MAX_TIME: Duration = Duration::from_millis(1500);
const MAX_TURN_BYTES: usize = 4096;

#[derive(Clone, Copy)]
pub(crate) struct Probe<'a> {
    binding: &'a Binding,
    pub source: &'a str,
    pub spellings: &'a Spellings,
    pub shapes: Shapes,
    pub ids: Ids,
    /// Whether the template gets tools, and turns with calls.
    pub with_tools: bool,
    began: ThreadTime,
}

pub(crate) fn arguments() -> Value {
    json!({KEYS[0]: VALUES[0], KEYS[1]: VALUES[1]})
}

pub(crate) fn tools() -> [Value; 2] {
    let properties =
        json!({KEYS[0]: {"type": "string", "description": "A key"}, KEYS[1]: {"type": "string"}});
    let parameters = json!({"type": "object", "properties": properties, "required": []});
    TOOLS.map(|name| json!({"type": "function", "function": {"name": name, "description": LISTED, "parameters": parameters}}))
}

/// The variables that switch reasoning.
pub(crate) fn thinking(on: bool) -> Variables {
    Variables::from_iter(["enable_thinking", "thinking"].map(|name| (name.into(), on.into())))
}

pub(crate) fn with_thought(mut message: Message) -> Message {
    message
        .details
        .insert("reasoning_content".into(), THOUGHT.into());
    message
}

/// Whether `text` has these words in this order.
pub(crate) fn has_in_order(text: &str, words: &[&str]) -> bool {
    let rest = words
        .iter()
        .try_fold(text, |rest, word| Some(rest.split_once(word)?.1));
    rest.is_some()
}

impl<'a> Probe<'a> {
    /// Finds the shapes that plain turns need.
    pub fn new(binding: &'a Binding, source: &'a str, spellings: &'a Spellings) -> Self {
        let plain = Self {
            binding,
            source,
            spellings,
            shapes: Shapes::default(),
            ids: Ids::Any,
            with_tools: false,
            began: ThreadTime::now(),
        };
        let others = [(true, false), (false, true)].map(|(parts, functions)| {
            plain.with(Shapes {
                parts,
                functions,
                ..plain.shapes
            })
        });
        let shows_user = |probe: &Self| probe.shows(&[Message::user(USER)], &[USER]);
        let probe = [plain]
            .into_iter()
            .chain(others)
            .find(shows_user)
            .unwrap_or(plain);
        let thinking = probe.with(Shapes {
            needs_thought: true,
            ..probe.shapes
        });
        let turns = [Message::user(USER), Message::assistant(TEXT)];
        let shows_text = |probe: &Self| probe.shows(&turns, &[TEXT]);
        [probe, thinking]
            .into_iter()
            .find(shows_text)
            .unwrap_or(probe)
    }

    pub fn with(self, shapes: Shapes) -> Self {
        Self { shapes, ..self }
    }

    /// With the field in which the template finds reasoning. Some show it only beside a call.
    pub fn with_thought_field(self) -> Self {
        let named = ["thinking", "reasoning", "thought"].map(ThoughtField::Named);
        let fields = [ThoughtField::Usual]
            .into_iter()
            .chain(named)
            .chain([ThoughtField::Part]);
        let is_read = |field: &ThoughtField| {
            self.source.contains(match field {
                ThoughtField::Usual => "reasoning_content",
                ThoughtField::Named(name) => name,
                ThoughtField::Part => "thinking",
            })
        };
        let shows = |probe: &Self| {
            let turns = [Message::assistant(TEXT), probe.calls("", &[arguments()])];
            let mut texts = turns
                .into_iter()
                .filter_map(|turn| probe.turn(with_thought(turn)));
            // A template that knows no parts prints the whole list.
            texts.any(|text| {
                text.contains(THOUGHT)
                    && !text.contains(&format!("'{THOUGHT}'"))
                    && !text.contains(&format!("\"{THOUGHT}\""))
            })
        };
        let mut probes = fields.filter(is_read).map(|thought| {
            self.with(Shapes {
                thought,
                ..self.shapes
            })
        });
        probes.find(shows).unwrap_or(self)
    }

    pub fn atoms(&self) -> Atoms<'a> {
        Atoms(&self.spellings.all)
    }

    pub fn render(&self, messages: &[Message], mut extra: Variables, open: bool) -> Option<String> {
        let is_possible = self.with_tools || !messages.iter().any(Message::has_calls);
        if !is_possible || self.began.elapsed() > MAX_TIME {
            return None;
        }
        extra.extend(self.with_tools.then(|| ("tools".into(), json!(tools()))));
        self.binding.render(self.shapes, messages, extra, open).ok()
    }

    /// Whether the prompt for these messages has these words in this order.
    pub fn shows(&self, messages: &[Message], words: &[&str]) -> bool {
        let text = self.render(messages, Variables::new(), true);
        text.is_some_and(|text| has_in_order(&text, words))
    }

    fn after_user(&self, turn: Option<Message>, extra: Variables, open: bool) -> Option<String> {
        let messages = Vec::from_iter([Message::user(USER)].into_iter().chain(turn));
        let text = self.render(&messages, extra, open)?;
        let (_, rest) = text.rsplit_once(USER)?;
        (rest.len() <= MAX_TURN_BYTES).then(|| rest.into())
    }

    /// What follows the user's text in a prompt.
    pub fn prompt(&self, extra: Variables, open: bool) -> Option<String> {
        self.after_user(None, extra, open)
    }

    /// What follows the user's text when the assistant replies with this turn.
    pub fn turn(&self, turn: Message) -> Option<String> {
        self.after_user(Some(turn), thinking(true), false)
    }

    /// A turn with up to two calls, which have these arguments.
    pub fn calls(&self, text: &str, arguments: &[Value]) -> Message {
        let call = |(index, arguments)| {
            let function = json!({"name": TOOLS[index], "arguments": arguments});
            json!({"id": self.id(index), "type": "function", "function": function})
        };
        let mut message = Message::assistant(text);
        let calls = arguments.iter().enumerate().map(call).collect();
        message.details.insert("tool_calls".into(), calls);
        message
    }

    /// The result of the first call.
    pub fn result(&self) -> Message {
        let mut result = Message::tool(self.id(0), RESULT);
        result.details.insert("name".into(), TOOLS[0].into());
        result
    }

    fn id(&self, index: usize) -> String {
        self.ids.of(IDS[index], TOOLS[index], index)
    }
}
