//! One description of how a model writes calls, for the parser, the grammar and the history.
//!
//! Calls are `open`, then for each call a head, the arguments and a tail, and then `close`. Any of
//! those may hold `{name}`, `{id}` and `{index}`.

use inferna_grammar::{Members, Notation, Values, types};
use serde_json::{Value, json};

use crate::lexicon::{ID, INDEX, NAME};
use crate::probe::Probe;

/// How calls follow an answer's text.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct AfterText {
    /// What comes before the text.
    pub open: String,
    /// What comes between the text and the calls, if that is more than white space.
    pub gap: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Syntax {
    /// What comes before calls that have no text before them.
    pub lead: String,
    /// The start of `open` and a head, if nothing but calls starts so.
    pub trigger: String,
    /// `None` if calls can only start a reply.
    pub after_text: Option<AfterText>,
    pub open: String,
    /// The template's own comes first, as in `tails`.
    pub heads: Vec<String>,
    pub notation: Notation<String>,
    pub tails: Vec<String>,
    /// `None` if a reply has only one call.
    pub separator: Option<String>,
    pub close: String,
    /// What a model may write in place of a trigger that is in `open`.
    pub other_trigger: Option<String>,
    /// A head and a tail that only go with each other.
    pub other_form: Option<[String; 2]>,
}

impl Syntax {
    /// Qwen's and Hermes's. It is also what a model is taught whose template knows no tools.
    pub fn hermes() -> Self {
        Self {
            lead: String::new(),
            trigger: "<tool_call>".into(),
            after_text: Some(AfterText::default()),
            open: String::new(),
            heads: vec!["<tool_call>\n{\"name\": \"{name}\", \"arguments\": ".into()],
            notation: Notation::Json,
            tails: vec!["}\n</tool_call>".into()],
            separator: Some("\n".into()),
            close: String::new(),
            other_trigger: None,
            other_form: None,
        }
    }

    /// The syntax of a model whose template lists tools in this prompt, and writes no calls.
    pub fn implied_by(prompt: &str, probe: &Probe<'_>) -> Option<Self> {
        let has_token = |token: &str| probe.spellings.all.iter().any(|it| it == token);
        let list = |trigger: &str, head: &str, notation, tail: &str, close: &str| Self {
            trigger: trigger.into(),
            open: format!("{trigger}["),
            heads: vec![head.into()],
            notation,
            tails: vec![tail.into()],
            separator: Some(", ".into()),
            close: format!("]{close}"),
            ..Self::hermes()
        };
        if prompt.contains("<|tool_call|>") || prompt.contains("<|start_of_role|>available_tools") {
            // Granite 3. Whatever its prompt says, 3.1 writes the other trigger and the other form.
            let head = "{\"name\": \"{name}\", \"arguments\": ";
            Some(Self {
                other_trigger: Some("<tool_call>".into()),
                other_form: Some(["{\"arguments\": ", ", \"name\": \"{name}\"}"].map(Into::into)),
                ..list("<|tool_call|>", head, Notation::Json, "}", "")
            })
        } else if has_token("<|tool_call_start|>")
            || ["<|tool_list_start|>", "keep_past_thinking"]
                .iter()
                .any(|word| probe.source.contains(word))
        {
            // LFM2.
            let keywords = Notation::Members(Box::new(Members {
                open: String::new(),
                opened: vec![(types::ALL, "=".into())],
                close: String::new(),
                closed: None,
                separator: ", ".into(),
                values: Values::Literal { python: true },
            }));
            Some(list(
                "<|tool_call_start|>",
                "{name}(",
                keywords,
                ")",
                "<|tool_call_end|>",
            ))
        } else {
            prompt.contains("<tool_call>").then(Self::hermes)
        }
    }

    /// Adds the forms that models write, and their templates do not show.
    pub fn complete(&mut self) {
        let head = self.heads[0].clone();
        let mut others = vec![head.replace("[CALL_ID]{id}", "")];
        if self.open.is_empty() && head == "{\"name\": \"{name}\", \"parameters\": " {
            // Llama 3.
            let typed = head.replacen('{', "{\"type\": \"function\", ", 1);
            others.extend([&head, &typed].map(|head| format!("<|python_tag|>{head}")));
            others.push(typed);
        } else if head.starts_with("to=functions.{name}<|channel|>commentary") {
            // gpt-oss mostly names the tool after the channel.
            let kinds = [" <|constrain|>json", ""];
            others.extend(
                kinds.map(|kind| {
                    format!("<|channel|>commentary to=functions.{NAME}{kind}<|message|>")
                }),
            );
        }
        self.heads
            .extend(others.into_iter().filter(|other| *other != head));
        let without_id = self.tails[0].replace(", \"id\": \"{id}\"", "");
        self.tails
            .extend((without_id != self.tails[0]).then_some(without_id));
    }

    /// What all calls start with, up to the first thing that varies.
    pub fn fixed_start(&self) -> String {
        let mut start = [&*self.open, &self.heads[0]].concat();
        let varies = [NAME, ID, INDEX]
            .iter()
            .filter_map(|word| start.find(word))
            .min();
        start.truncate(varies.unwrap_or(start.len()));
        start
    }

    pub fn markup(&self) -> Vec<String> {
        let mut all = vec![self.lead.clone(), self.open.clone(), self.close.clone()];
        all.extend(
            self.heads
                .iter()
                .chain(&self.tails)
                .chain(&self.separator)
                .cloned(),
        );
        all.extend(
            self.after_text
                .iter()
                .flat_map(|it| [it.open.clone(), it.gap.clone()]),
        );
        all.extend(self.other_trigger.clone());
        self.notation.map(|mark| all.push(mark.clone()));
        all
    }

    /// Calls as a model would write them, each given by its name and its arguments.
    pub fn write(&self, calls: &[(&str, &Value)]) -> String {
        let write = |(index, (name, arguments)): (usize, &(&str, &Value))| {
            let [head, tail] = [&self.heads[0], &self.tails[0]].map(|markup| {
                let markup = markup.replace(ID, &format!("call{index:05}"));
                markup
                    .replace(INDEX, &index.to_string())
                    .replace(NAME, name)
            });
            [head, write_arguments(&self.notation, arguments), tail].concat()
        };
        let calls = Vec::from_iter(calls.iter().enumerate().map(write));
        let calls = calls.join(self.separator.as_deref().unwrap_or("\n"));
        [&*self.open, &calls, self.close.trim_end()].concat()
    }

    /// One call, for a model or a person to see the syntax in.
    pub fn example(&self) -> String {
        self.write(&[("TOOL_NAME", &json!({"ARGUMENT": "VALUE"}))])
    }
}

/// Lists and objects inside arguments are JSON, which every notation's reader takes.
fn write_arguments(notation: &Notation<String>, arguments: &Value) -> String {
    let fields = arguments.as_object().into_iter().flatten();
    let unquoted = |value: &Value, quote: &str| match value {
        Value::String(text) => [quote, text, quote].concat(),
        other => spaced(other),
    };
    match notation {
        Notation::Gemma { quote } => {
            let fields = fields.map(|(key, value)| format!("{key}:{}", unquoted(value, quote)));
            format!("{{{}}}", Vec::from_iter(fields).join(","))
        }
        Notation::Members(members) => {
            let write = |(key, value): (&String, &Value)| {
                let opened = members
                    .opened
                    .iter()
                    .find(|(of, _)| of & types::of(value) != 0);
                let value = match (&members.values, value) {
                    (Values::Literal { python: true }, Value::Null) => "None".into(),
                    (Values::Literal { python: true }, Value::Bool(true)) => "True".into(),
                    (Values::Literal { python: true }, Value::Bool(false)) => "False".into(),
                    (Values::Literal { .. }, _) => spaced(value),
                    _ => unquoted(value, ""),
                };
                let closed = members
                    .closed
                    .as_ref()
                    .map(|closed| format!("{key}{closed}"));
                let opened = opened.map_or("", |(_, opened)| opened);
                [
                    &*members.open,
                    key,
                    opened,
                    &value,
                    &members.close,
                    &closed.unwrap_or_default(),
                ]
                .concat()
            };
            Vec::from_iter(fields.map(write)).join(&members.separator)
        }
        Notation::CompactJson => arguments.to_string(),
        _ => spaced(arguments),
    }
}

/// JSON with the spaces that the grammar has models write.
pub(crate) fn spaced(value: &Value) -> String {
    let join = |items: Vec<String>| items.join(", ");
    match value {
        Value::Array(items) => format!("[{}]", join(items.iter().map(spaced).collect())),
        Value::Object(fields) => {
            let field = |(name, value)| format!("{}: {}", json!(name), spaced(value));
            format!("{{{}}}", join(fields.iter().map(field).collect()))
        }
        other => other.to_string(),
    }
}
