//! Fits a conversation's earlier calls to a template.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::{Syntax, spaced};
use crate::{Message, Role};

/// The ids that a template takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ids {
    Any,
    /// Nine letters and digits, as Mistral's want.
    Short,
    /// The id is all that names the tool, as in Kimi's.
    Named,
}

impl Ids {
    pub fn of(self, id: &str, name: &str, index: usize) -> String {
        match self {
            Self::Named => format!("functions.{name}:{index}"),
            Self::Short
                if id.len() != 9 || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) =>
            {
                let mut hasher = DefaultHasher::new();
                id.hash(&mut hasher);
                format!("{:09x}", hasher.finish() >> 28)
            }
            _ => id.into(),
        }
    }
}

/// Where the text goes that comes with calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CallText {
    /// The template writes it before them.
    Kept,
    /// It would be dropped or misplaced, so it goes into the prompt where the model wrote it.
    Inserted,
    /// The format has no place for it, so it is a turn of its own.
    Apart,
}

/// How one template deals with tools.
#[derive(Debug, Clone)]
pub(crate) struct CallFormat {
    pub syntax: Syntax,
    /// Whether the syntax is the model's own.
    pub is_native: bool,
    /// Whether it writes calls. If not, we write them as text.
    pub(super) writes_calls: bool,
    /// Whether it writes their results. If not, those are the user's turns.
    pub(super) writes_results: bool,
    /// Whether it shows the model its tools. If not, the system message does.
    pub lists_tools: bool,
    pub(super) ids: Ids,
    pub(super) text: CallText,
    /// The quote that it puts around strings without escaping them.
    pub(super) unescaped: Option<char>,
}

/// Text that is yet to be put before calls. The name of each first call starts with its number,
/// between marks.
pub(crate) struct Insertions {
    mark: String,
    texts: Vec<String>,
}

impl CallFormat {
    pub(super) fn generic() -> Self {
        Self {
            syntax: Syntax::hermes(),
            is_native: false,
            writes_calls: false,
            writes_results: false,
            lists_tools: false,
            ids: Ids::Any,
            text: CallText::Kept,
            unescaped: None,
        }
    }

    /// Rewrites messages whose text is already guarded, so that what is added here is markup.
    /// `escape_char` is never twice in a row in them.
    pub fn fit(
        &self,
        mut messages: Vec<Message>,
        tools: Option<&Value>,
        escape_char: char,
    ) -> (Vec<Message>, Insertions) {
        let mut insertions = Insertions {
            mark: escape_char.to_string().repeat(2),
            texts: Vec::new(),
        };
        name_results(&mut messages);
        if !self.writes_calls {
            messages
                .iter_mut()
                .for_each(|message| self.write_as_text(message));
        } else if self.syntax.separator.is_none() {
            messages = one_call_each(messages);
        }
        self.fit_calls(&mut messages);
        let mut fitted = Vec::<Message>::new();
        let mut after_result = false;
        for mut message in messages {
            let is_result = message.role == Role::Tool;
            if message.has_calls() && self.text != CallText::Kept && !message.content.is_empty() {
                let text = std::mem::take(&mut message.content);
                match self.text {
                    CallText::Inserted => insertions.add(text, &mut message),
                    _ => fitted.push(Message::assistant(text)),
                }
            }
            if is_result && !self.writes_results {
                message = as_user_turn(&message);
            }
            match fitted.last_mut() {
                Some(last) if is_result && after_result && !self.writes_results => {
                    last.content += &format!("\n{}", message.content)
                }
                _ => fitted.push(message),
            }
            after_result = is_result;
        }
        if let Some(tools) = tools
            .and_then(Value::as_array)
            .filter(|_| !self.lists_tools)
        {
            let manual = self.manual(tools);
            match fitted
                .first_mut()
                .filter(|first| first.role == Role::System)
            {
                Some(system) => system.add_paragraph(&manual),
                None => fitted.insert(0, Message::system(manual)),
            }
        }
        (fitted, insertions)
    }

    /// Gives calls the ids that the template takes, and the escapes that it does not write.
    fn fit_calls(&self, messages: &mut [Message]) {
        let (mut renamed, mut count) = (Vec::new(), 0);
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        for message in messages {
            if message.has_calls() {
                renamed.clear();
            }
            for call in message.calls_mut() {
                if self.ids != Ids::Any {
                    let id =
                        self.ids
                            .of(&text(&call["id"]), &text(&call["function"]["name"]), count);
                    renamed.push((std::mem::replace(&mut call["id"], json!(id)), id));
                    count += 1;
                }
                let arguments = call["function"]["arguments"].as_object_mut();
                for value in arguments.into_iter().flat_map(|fields| fields.values_mut()) {
                    if let (Value::String(text), Some(quote)) = (value, self.unescaped) {
                        *text = text
                            .replace('\\', "\\\\")
                            .replace(quote, &format!("\\{quote}"));
                    }
                }
            }
            if let Some(id) = message.details.get_mut("tool_call_id") {
                match renamed.iter().find(|(old, _)| old == id) {
                    Some((_, new)) => *id = json!(new),
                    None if self.ids == Ids::Short => *id = self.ids.of(&text(id), "", 0).into(),
                    None => {}
                }
            }
        }
    }

    fn write_as_text(&self, message: &mut Message) {
        if let Some(Value::Array(calls)) = message.details.shift_remove("tool_calls") {
            let functions = calls.iter().map(|call| &call["function"]);
            let calls = functions.map(|call| {
                (
                    call["name"].as_str().unwrap_or_default(),
                    &call["arguments"],
                )
            });
            let calls = self.syntax.write(&Vec::from_iter(calls));
            message.content = format!("{}\n{calls}", message.content).trim_start().into();
        }
    }

    fn manual(&self, tools: &[Value]) -> String {
        let list: Vec<_> = tools.iter().map(|tool| spaced(&tool["function"])).collect();
        format!(
            "You can call these tools:\n\n{}\n\nTo call a tool, write:\n{}\n\n\
             Call a tool when it helps with the request. Once you have its result, answer the user.",
            list.join("\n"),
            self.syntax.example(),
        )
    }
}

impl Insertions {
    fn add(&mut self, text: String, message: &mut Message) {
        let (mark, number) = (&self.mark, self.texts.len());
        if let Some(Value::String(name)) = message
            .calls_mut()
            .next()
            .map(|call| &mut call["function"]["name"])
        {
            name.insert_str(0, &format!("{mark}{number}{mark}"));
        }
        self.texts.push(text);
    }

    /// Puts each text before the start of its calls, and takes the marks out.
    pub fn apply(mut self, prompt: String, syntax: &Syntax) -> String {
        if self.texts.is_empty() {
            return prompt;
        }
        let (mut out, start) = (String::new(), syntax.fixed_start());
        let mut pieces = prompt.split(&self.mark);
        while let Some(piece) = pieces.next() {
            let number = pieces
                .next()
                .and_then(|number| number.parse::<usize>().ok());
            // A template may write the name again, with the result.
            let text = number
                .and_then(|number| self.texts.get_mut(number))
                .map(std::mem::take);
            let (before, calls) = piece.split_at(piece.rfind(&start).unwrap_or(piece.len()));
            out.extend([before, &text.unwrap_or_default(), calls]);
        }
        out
    }
}

/// A result, for a template that has no place for it.
pub(crate) fn as_user_turn(result: &Message) -> Message {
    // Else a result could end itself, and go on as the user.
    let text = result
        .content
        .replace("</tool_response", "<\\/tool_response");
    Message::user(format!("<tool_response>\n{text}\n</tool_response>"))
}

/// Gives each call an id, and each result the id and the name of its call.
fn name_results(messages: &mut [Message]) {
    let mut unanswered = Vec::new();
    for (index, message) in messages.iter_mut().enumerate() {
        if message.role != Role::Tool {
            unanswered.clear();
        }
        for (number, call) in message.calls_mut().enumerate() {
            if call["id"].is_null() {
                call["id"] = format!("c{index:05}{number:03}").into();
            }
            unanswered.push((call["id"].clone(), call["function"]["name"].clone()));
        }
        let given = message.details.get("tool_call_id");
        let answered = unanswered
            .iter()
            .position(|(id, _)| given.is_none_or(|given| given == id));
        if let Some(answered) = answered.filter(|_| message.role == Role::Tool) {
            let (id, name) = unanswered.remove(answered);
            message.details.entry("tool_call_id").or_insert(id);
            message.details.entry("name").or_insert(name);
        }
    }
}

/// A template that has one call to a turn would refuse or drop the others.
fn one_call_each(messages: Vec<Message>) -> Vec<Message> {
    let mut written = Vec::new();
    let mut messages = messages.into_iter().peekable();
    while let Some(mut message) = messages.next() {
        let calls: Vec<_> = message.calls_mut().map(|call| call.clone()).collect();
        if calls.len() < 2 {
            written.push(message);
            continue;
        }
        let mut results: Vec<_> =
            std::iter::from_fn(|| messages.next_if(|next| next.role == Role::Tool)).collect();
        for call in calls {
            let mut turn = std::mem::replace(&mut message, Message::assistant(""));
            turn.details.insert("tool_calls".into(), json!([call]));
            written.push(turn);
            written.extend(results.extract_if(.., |result| {
                result.details.get("tool_call_id") == call.get("id")
            }));
        }
        written.extend(results);
    }
    written
}
