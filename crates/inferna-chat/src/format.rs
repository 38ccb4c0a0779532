//! Fits a conversation to a template, and keeps its text from becoming markup.

use std::collections::HashSet;

use inferna_core::{Error, Result, check_values, count_values};
use serde_json::{Value, json};

use crate::binding::{Binding, Shapes};
use crate::calls::{CallFormat, Discovery};
use crate::effort::Effort;
use crate::escape::unused_escape_chars;
use crate::frame::Frame;
use crate::probe::{Probe, has_in_order};
use crate::tags::tag_len;
use crate::turns::{Level, Turns};
use crate::{Escaper, Media, Message, Parts, Renderer, Role, Spellings, Tools, Variables};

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
#[derive(Clone, PartialEq)]
struct Input {
    messages: Vec<Message>,
    tools: Option<Value>,
    extra: Variables,
    open_reply: bool,
    escape_char: char,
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
            ..*self
        }
    }
}

fn object(value: Value) -> Variables {
    match value {
        Value::Object(fields) => fields,
        _ => unreachable!("sewing and masking keep a value's shape"),
    }
}

/// A model's way of writing conversations.
pub struct ChatFormat {
    binding: Binding,
    shapes: Shapes,
    turns: Turns,
    effort: Effort,
    /// What follows a plain answer.
    trailer: String,
    pub(crate) frame: Frame,
    pub(crate) calls: CallFormat,
}

impl ChatFormat {
    /// Finds out how a template writes turns, reasoning and calls. `source` is its text.
    pub fn new(renderer: Box<dyn Renderer>, source: &str, spellings: &Spellings) -> Self {
        let binding = Binding::new(renderer, spellings);
        let Discovery {
            probe,
            mut frame,
            turn,
            calls,
        } = Discovery::new(Probe::new(&binding, source, spellings));
        Self {
            shapes: probe.shapes,
            turns: Turns::learn(&probe),
            effort: Effort::learn(&probe, &mut frame),
            trailer: turn.trailer,
            frame,
            calls,
            binding,
        }
    }

    /// What the template writes after a reply, such as `<|im_end|>`.
    pub fn end_of_reply(&self) -> Option<&str> {
        let end = self.trailer.strip_prefix(&self.frame.answer_close);
        end.unwrap_or(&self.trailer).split_whitespace().next()
    }

    /// An example of a call, if the model has a format of its own.
    pub fn call_format(&self) -> Option<String> {
        self.calls.is_native.then(|| self.calls.syntax.example())
    }

    /// What opens and closes reasoning, if the template knows any.
    pub fn reasoning_format(&self) -> Option<(&str, &str)> {
        let thought = self.frame.thoughts.first()?;
        Some((thought.open.trim(), &thought.close))
    }

    /// The tags of reasoning, which a template may search messages for.
    pub fn reasoning_tags(&self) -> impl Iterator<Item = &str> {
        let markup = self
            .frame
            .thoughts
            .iter()
            .flat_map(|it| [it.open.trim(), &it.close]);
        markup.filter(|markup| tag_len(markup) == Some(markup.len()))
    }

    /// Writes a conversation. `open_reply` adds the start of the assistant's next turn.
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
        let mut escaped = Input {
            messages: messages.iter().map(guarded).collect(),
            tools: tools.map(|tools| escaper.escape(&tools, escape_char)),
            extra: escape(extra),
            open_reply,
            escape_char,
        };
        self.effort.fit(&mut escaped.extra);
        let masked = Some(escaped.masked(escaper)).filter(|masked| *masked != escaped);
        let (mut text, level) = self.render_whole(&escaped)?;
        if let Some(masked) = masked {
            text = escaper.escape_forged(text, &self.render(masked, level)?, escape_char)?;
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

    /// Writes a conversation up to the end of its last message's text, for the model to go on.
    pub fn write_unfinished(
        &self,
        messages: &[Message],
        tools: Option<&Tools>,
        escaper: &Escaper,
        extra: &Variables,
    ) -> Result<RenderedPrompt> {
        // It also keeps the template from trimming the text.
        const END: &str = "\u{2064}end\u{2064}";
        let refuse = |reason| Error::argument("continue_final_message", reason);
        let mut messages = messages.to_vec();
        let last = messages
            .last_mut()
            .filter(|last| last.role == Role::Assistant && !last.has_calls());
        last.ok_or_else(|| refuse("needs a last message from the assistant, without calls"))?
            .content += END;
        let mut written = self.write(&messages, tools, escaper, extra, false)?;
        let Parts(parts) = written
            .stretches
            .last_mut()
            .expect("there is one more than media");
        let found = parts
            .iter()
            .enumerate()
            .rev()
            .find_map(|(at, part)| Some((at, part.rfind(END)?)));
        let (at, len) =
            found.ok_or_else(|| refuse("the chat template changes the last message"))?;
        parts.truncate(at + 1);
        parts[at].truncate(len);
        Ok(written)
    }

    /// Renders at the first level that the template accepts, and at which it drops no message.
    fn render_whole(&self, input: &Input) -> Result<(String, Level)> {
        let (mut refusal, mut lossy) = (None, None);
        for &level in self.turns.levels() {
            match self.render(input.clone(), level) {
                Ok(text) => match self.dropped(input, &text, level) {
                    None => return Ok((text, level)),
                    Some(index) => lossy = lossy.or(Some((index, text, level))),
                },
                Err(error) => refusal = refusal.or(Some(error)),
            }
        }
        let (index, text, level) = lossy.ok_or_else(|| refusal.expect("a level was tried"))?;
        tracing::warn!(
            "the chat template leaves out messages[{index}], so the model does not see it"
        );
        Ok((text, level))
    }

    /// The first message that is not in `text`.
    fn dropped(&self, input: &Input, text: &str, level: Level) -> Option<usize> {
        let contents = input.messages.iter().map(|message| message.content.trim());
        if has_in_order(text, &Vec::from_iter(contents)) {
            return None;
        }
        // The template may only have changed or moved one, so each is given a number to look for.
        const MARK: char = '\u{2063}';
        let mut numbered = input.clone();
        let mut wanted = Vec::new();
        for (index, message) in numbered.messages.iter_mut().enumerate() {
            if !message.content.trim().is_empty() {
                message.content += &format!("{MARK}{index}{MARK}");
                wanted.push(index);
            }
        }
        let text = self.render(numbered, level).ok()?;
        let found =
            HashSet::<usize>::from_iter(text.split(MARK).filter_map(|piece| piece.parse().ok()));
        wanted.into_iter().find(|index| !found.contains(index))
    }

    fn render(&self, input: Input, level: Level) -> Result<String> {
        let Input {
            mut messages,
            tools,
            mut extra,
            open_reply,
            escape_char,
        } = input;
        Turns::keep_results_together(&mut messages);
        let (messages, insertions) = self.calls.fit(messages, tools.as_ref(), escape_char);
        let messages = self.turns.fit(messages, level);
        extra.extend(
            tools
                .filter(|_| self.calls.lists_tools)
                .map(|tools| ("tools".into(), tools)),
        );
        let text = self
            .binding
            .render(self.shapes, &messages, extra, open_reply)?;
        Ok(insertions.apply(text, &self.calls.syntax))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Jinja;

    const TURNS: &str = "{% for m in messages %}<{{ m.role }}>{{ m.content }}<end> {% endfor %}";

    fn format(source: &str) -> ChatFormat {
        ChatFormat::new(
            Box::new(Jinja::new(source).unwrap()),
            source,
            &Spellings::default(),
        )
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
    fn an_unfinished_message_ends_with_its_own_text() {
        let escaper = Escaper::new([("<end>".into(), true)]).unwrap();
        let trimming = format(&TURNS.replace("m.content", "m.content | trim"));
        let write = |messages: &[Message]| {
            trimming.write_unfinished(messages, None, &escaper, &Variables::new())
        };
        let messages = [Message::user("a"), Message::assistant("b<end> ")];
        assert_eq!(
            write(&messages).unwrap().stretches[0].0,
            ["<user>a<end> <assistant>b<", "end> "]
        );
        assert!(write(&messages[..1]).is_err());
    }

    #[test]
    fn the_end_of_a_reply_is_found() {
        assert_eq!(format(TURNS).end_of_reply(), Some("<end>"));
    }
}
