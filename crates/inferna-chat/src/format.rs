//! Fits a conversation to a template, and keeps its text from becoming markup.

use inferna_core::{Error, Result};
use serde_json::{Map, Value, json};

use crate::guard::unused_seam;
use crate::{Guard, Message, Parts, Role};

/// What a template can read.
pub type Variables = Map<String, Value>;

/// A bare template.
pub trait Renderer: Send + Sync {
    /// Renders `messages`, `add_generation_prompt` and any other variables.
    fn render(&self, variables: &Variables) -> Result<String>;
}

/// Text that no template writes or changes.
const PROBE: &str = "Qx7Probe";

/// A model's way of writing conversations.
pub struct ChatFormat {
    renderer: Box<dyn Renderer>,
    constants: Variables,
    drops_system: bool,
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
        };
        let probe = format.probe([Message::system(PROBE), Message::user("Hi")]);
        format.drops_system = probe.is_some_and(|text| !text.contains(PROBE));
        format
    }

    fn probe(&self, messages: [Message; 2]) -> Option<String> {
        self.run(json!(messages), &Variables::new(), false).ok()
    }

    /// What the template writes after a reply, such as `<|im_end|>`.
    pub fn end_of_reply(&self) -> Option<String> {
        let text = self.probe([Message::user("Hi"), Message::assistant(PROBE)])?;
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
        guard: &Guard,
        extra: &Variables,
        open_reply: bool,
    ) -> Result<Parts> {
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
        let seam = unused_seam(&json!([messages, extra]).to_string())?;
        let Value::Object(extra) = guard.sew(&json!(extra), seam, true) else {
            unreachable!("sewing keeps a value's shape");
        };
        let attempt = |messages: &[Message]| {
            let sew = |m: &Message| guard.sew(&json!(m), seam, m.role == Role::Assistant);
            self.run(messages.iter().map(sew).collect(), &extra, open_reply)
        };
        let text = match self.drops_system {
            true => attempt(&merged(messages, Role::User)),
            false => attempt(messages).or_else(|refusal| {
                let retry = attempt(&merged(messages, Role::System));
                retry
                    .or_else(|_| attempt(&merged(messages, Role::User)))
                    .or(Err(refusal))
            }),
        };
        Ok(Parts::cut(&text?, seam))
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
        let guard = Guard::new([("<end>".into(), true), ("</think>".into(), false)])?;
        Ok(format(source)
            .write(messages, &guard, &Variables::new(), true)?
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
    fn the_end_of_a_reply_is_found() {
        assert_eq!(format(TURNS).end_of_reply().as_deref(), Some("<end>"));
    }
}
