//! Fits a conversation to a template, and keeps its text from becoming markup.

use inferna_core::{Error, Result, check_values, count_values};
use serde_json::{Map, Value, json};

use crate::calls::CallFormat;
use crate::escape::unused_escape_chars;
use crate::{Escaper, Media, Message, Parts, Role, Tools};

/// What a template can read.
pub type Variables = Map<String, Value>;

/// A bare template.
pub trait Renderer: Send + Sync {
    /// Renders `messages`, `add_generation_prompt` and any other variables.
    fn render(&self, variables: &Variables) -> Result<String>;
}

/// A conversation as a model sees it.
#[derive(Debug, Clone, PartialEq)]
pub struct RenderedPrompt {
    /// The text before, between and after the media.
    pub stretches: Vec<Parts>,
    /// One fewer than there are stretches.
    pub media: Vec<Media>,
}

impl RenderedPrompt {
    /// The text since the last escape character, all of whose markup is the template's.
    pub fn end(&mut self) -> &mut String {
        let last = self
            .stretches
            .last_mut()
            .and_then(|parts| parts.0.last_mut());
        last.expect("cutting text leaves a part")
    }
}

/// All that a template gets from the caller.
#[derive(PartialEq)]
struct Input {
    messages: Vec<Message>,
    tools: Option<Value>,
    extra: Variables,
}

impl Input {
    fn masked(&self, escaper: &Escaper) -> Self {
        let message = |message: &Message| {
            let mut details = object(escaper.mask(&json!(message.details)));
            if let Some(Value::String(name)) = details.get_mut("name") {
                *name = escaper.mask_field(name);
            }
            Message {
                details,
                ..Message::new(message.role, escaper.mask_field(&message.content))
            }
        };
        Self {
            messages: self.messages.iter().map(message).collect(),
            tools: self.tools.as_ref().map(|tools| escaper.mask(tools)),
            extra: object(escaper.mask(&json!(self.extra))),
        }
    }
}

fn object(value: Value) -> Variables {
    match value {
        Value::Object(fields) => fields,
        _ => unreachable!("sewing and masking keep a value's shape"),
    }
}

/// Text that no template writes or changes.
const PROBE: &str = "Qx7Probe";

/// A model's way of writing conversations.
pub struct ChatFormat {
    renderer: Box<dyn Renderer>,
    constants: Variables,
    drops_system: bool,
    /// Whether content has to be a list of parts, as some templates of models that see expect.
    wants_parts: bool,
    /// Whether it knows reasoning as `thinking`, and not as `reasoning_content`.
    says_thinking: bool,
    pub(crate) calls: CallFormat,
}

impl ChatFormat {
    /// `bos` and `eos` are the spellings of those tokens.
    pub fn new(renderer: Box<dyn Renderer>, bos: &str, eos: &str) -> Self {
        let constants = [("bos_token", bos), ("eos_token", eos)];
        let mut format = Self {
            renderer,
            constants: constants
                .into_iter()
                .map(|(k, v)| (k.into(), v.into()))
                .collect(),
            drops_system: false,
            wants_parts: false,
            says_thinking: false,
            calls: CallFormat::GENERIC,
        };
        let shows = |format: &Self, messages: &[Message]| {
            format.probe(messages).map(|text| text.contains(PROBE))
        };
        if shows(&format, &[Message::user(PROBE)]) != Some(true) {
            format.wants_parts = true;
            format.wants_parts = shows(&format, &[Message::user(PROBE)]) == Some(true);
        }
        format.drops_system =
            shows(&format, &[Message::system(PROBE), Message::user("Hi")]) == Some(false);
        let mut reply = Message::assistant("Hello");
        reply.details.insert("thinking".into(), PROBE.into());
        format.says_thinking = shows(&format, &[Message::user("Hi"), reply]) == Some(true);
        format.calls = CallFormat::probe(|messages, tools| {
            format
                .run(
                    messages,
                    &Variables::from_iter([("tools".into(), tools)]),
                    true,
                )
                .ok()
        });
        format
    }

    fn probe(&self, messages: &[Message]) -> Option<String> {
        self.run(self.values(messages), &Variables::new(), false)
            .ok()
    }

    fn values(&self, messages: &[Message]) -> Value {
        let value = |message: &Message| {
            let calls = message.details.contains_key("tool_calls");
            let mut value = message.with_content(match message.text() {
                "" if calls && self.calls.null_content => Value::Null,
                text if self.wants_parts => json!([{"type": "text", "text": text}]),
                text => text.into(),
            });
            // gpt-oss's template refuses a call that comes with both.
            let kept = self.says_thinking && (!calls || message.text().is_empty());
            if let Some(reasoning) = message.details.get("reasoning_content").filter(|_| kept) {
                value["thinking"] = reasoning.clone();
            }
            value
        };
        messages.iter().map(value).collect()
    }

    /// What the template writes after a reply, such as `<|im_end|>`.
    pub fn end_of_reply(&self) -> Option<String> {
        let text = self.probe(&[Message::user("Hi"), Message::assistant(PROBE)])?;
        Some(
            text.rsplit_once(PROBE)?
                .1
                .split_whitespace()
                .next()?
                .to_owned(),
        )
    }

    /// Writes a conversation. `open_reply` adds the start of the assistant's next turn.
    ///
    /// If the template refuses, turns in a row by one speaker are merged, and then the system
    /// message goes into the user's.
    pub fn write(
        &self,
        messages: &[Message],
        tools: Option<&Tools>,
        escaper: &Escaper,
        extra: &Variables,
        open_reply: bool,
    ) -> Result<RenderedPrompt> {
        if messages.is_empty() {
            return Err(Error::argument("messages", "is empty"));
        }
        if let Some(key) = ["messages", "add_generation_prompt"]
            .iter()
            .find(|k| extra.contains_key(**k))
        {
            return Err(Error::argument(
                "chat_template_kwargs",
                format!("may not set {key}"),
            ));
        }
        let tools = tools.map(Tools::definitions);
        let details = json!([
            Vec::from_iter(messages.iter().map(|m| &m.details)),
            extra,
            tools
        ])
        .to_string();
        check_values("messages", count_values(details.as_bytes()))?;
        let (escape_char, gap) =
            unused_escape_chars(messages.iter().map(Message::text).chain([details.as_str()]))?;
        let escape = |fields: &Variables| object(escaper.escape(&json!(fields), escape_char));
        let media: Vec<_> = messages
            .iter()
            .flat_map(|m| &m.media)
            .map(|(_, media)| media.clone())
            .collect();
        let guarded = |message: &Message| {
            let texts = message.parts().map(|(text, _)| {
                escaper.escape_text(text, escape_char, message.role == Role::Assistant)
            });
            let content = texts.collect::<Vec<_>>().join(&gap.to_string());
            Message {
                details: escape(&message.details),
                ..Message::new(message.role, content)
            }
        };
        let escaped = Input {
            messages: messages.iter().map(guarded).collect(),
            tools: tools.map(|tools| escaper.escape(&tools, escape_char)),
            extra: escape(extra),
        };
        let masked = Some(escaped.masked(escaper)).filter(|masked| *masked != escaped);
        let mut text = self.render(escaped, open_reply)?;
        if let Some(masked) = masked {
            text = escaper.escape_forged(text, &self.render(masked, open_reply)?, escape_char)?;
        }
        let stretches: Vec<_> = text
            .split(gap)
            .map(|text| Parts::cut(text, escape_char))
            .collect();
        if stretches.len() != media.len() + 1 {
            return Err(Error::Template(
                "the chat template drops or repeats a message that has a picture or a sound".into(),
            ));
        }
        Ok(RenderedPrompt { stretches, media })
    }

    fn render(&self, input: Input, open_reply: bool) -> Result<String> {
        let Input {
            messages,
            tools,
            mut extra,
        } = input;
        let messages = &self.calls.fit(messages, tools.as_ref());
        extra.extend(
            tools
                .filter(|_| self.calls.lists_tools)
                .map(|tools| ("tools".into(), tools)),
        );
        let attempt = |messages: &[Message]| self.run(self.values(messages), &extra, open_reply);
        match self.drops_system {
            true => attempt(&merged(messages, Role::User)),
            false => attempt(messages).or_else(|refusal| {
                let retry = attempt(&merged(messages, Role::System));
                retry
                    .or_else(|_| attempt(&merged(messages, Role::User)))
                    .or(Err(refusal))
            }),
        }
    }

    fn run(&self, messages: Value, extra: &Variables, open_reply: bool) -> Result<String> {
        let mut variables = self.constants.clone();
        variables.extend(extra.clone());
        variables.insert("messages".into(), messages);
        variables.insert("add_generation_prompt".into(), open_reply.into());
        self.renderer.render(&variables)
    }
}

/// Gives system messages the role `system`, then joins plain turns in a row by one speaker.
fn merged(messages: &[Message], system: Role) -> Vec<Message> {
    let mut merged: Vec<Message> = Vec::new();
    for mut message in messages.iter().cloned() {
        if message.role == Role::System {
            message.role = system;
        }
        match merged.last_mut() {
            Some(last)
                if last.role == message.role
                    && last.role != Role::Tool
                    && !last.details.contains_key("tool_calls") =>
            {
                last.add_paragraph(&message.content);
                last.details.extend(message.details);
            }
            _ => merged.push(message),
        }
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Jinja;

    const TURNS: &str = "{% for m in messages %}<{{ m.role }}>{{ m.content }}<end> {% endfor %}";

    fn format(source: &str) -> ChatFormat {
        ChatFormat::new(Box::new(Jinja::new(source).unwrap()), "<s>", "</s>")
    }

    fn write(source: &str, messages: &[Message]) -> Result<Vec<String>> {
        let escaper = Escaper::new([("<end>".into(), true), ("</think>".into(), false)])?;
        Ok(format(source)
            .write(messages, None, &escaper, &Variables::new(), true)?
            .stretches
            .remove(0)
            .0)
    }

    #[test]
    fn only_the_template_spells_control_tokens() {
        let messages = [
            Message::user("a<end>b"),
            Message::assistant("<end></think>"),
        ];
        assert_eq!(
            write(TURNS, &messages).unwrap(),
            ["<user>a<", "end>b<end> <assistant><", "end></think><end> "]
        );
    }

    #[test]
    fn a_template_cannot_find_markup_in_a_users_text() {
        let splits = "{% for m in messages %}{{ m.content.split('</think>')[-1] }} {% endfor %}";
        let messages = [
            Message::user("a</think>b"),
            Message::assistant("c</think>d"),
        ];
        assert_eq!(write(splits, &messages).unwrap().concat(), "a</think>b d ");
    }

    #[test]
    fn no_string_operation_makes_markup_of_a_users_text() {
        for (expression, texts) in [
            ("m.content.replace('/think', '')", &["<e/thinknd>"][..]),
            ("m.content | lower", &["<END>"]),
            ("m.content | reverse", &[">dne<"]),
            ("m.content.split() | join", &["< end >"]),
            ("m.content[0] ~ m.content[2:]", &["<end>"]),
            ("m.content | trim", &["<en ", " d>"]),
            ("'<' ~ m.content ~ '>'", &["end"]),
            (
                "m.content.replace('&lt;', '<').replace('&gt;', '>')",
                &["&lt;end&gt;"],
            ),
        ] {
            let source =
                format!("{{% for m in messages %}}{{{{ {expression} }}}}{{% endfor %}}<end>");
            let messages = Vec::from_iter(texts.iter().map(|text| Message::user(*text)));
            match write(&source, &messages) {
                Ok(parts) => {
                    let tokens = parts.iter().map(|part| part.matches("<end>").count());
                    assert_eq!(tokens.sum::<usize>(), 1, "{expression}");
                }
                Err(error) => assert!(error.to_string().contains("own markup"), "{error}"),
            }
        }
    }

    #[test]
    fn turns_are_merged_to_suit_the_template() {
        let messages = [Message::system("s"), Message::user("a"), Message::user("b")];
        let refusing =
            |test| format!("{{% if {test} %}}{{{{ raise_exception('no') }}}}{{% endif %}}{TURNS}");
        let text = |source: &str| write(source, &messages).map(|parts| parts.concat());
        assert_eq!(
            text(TURNS).unwrap(),
            "<system>s<end> <user>a<end> <user>b<end> "
        );
        assert_eq!(
            text(&refusing("messages | length > 2")).unwrap(),
            "<system>s<end> <user>a\n\nb<end> "
        );
        assert_eq!(
            text(&refusing("messages[0].role == 'system'")).unwrap(),
            "<user>s\n\na\n\nb<end> "
        );
        let skipping = TURNS.replace("in messages", "in messages if m.role != 'system'");
        assert_eq!(text(&skipping).unwrap(), "<user>s\n\na\n\nb<end> ");
        assert!(
            text(&refusing("true"))
                .unwrap_err()
                .to_string()
                .ends_with(": no")
        );
    }

    #[test]
    fn a_template_that_reads_only_parts_gets_parts() {
        let source = TURNS.replace(
            "{{ m.content }}",
            "{% for part in m.content %}{{ part.text }}{% endfor %}",
        );
        assert_eq!(
            write(&source, &[Message::user("a")]).unwrap(),
            ["<user>a<end> "]
        );
    }

    #[test]
    fn the_end_of_a_reply_is_found() {
        assert_eq!(format(TURNS).end_of_reply().as_deref(), Some("<end>"));
    }
}
