//! Turns a conversation into a request: its tokens and media, and how its reply is marked up.

use std::sync::Arc;

use inferna_chat::{Message, Opening, RenderedPrompt, Role, Tools, Variables};
use inferna_core::{
    Error, GenerationOptions, Request, Result, check_values, common_prefix, count_values,
};

use crate::grammars::Compiled;
use crate::preprocessor::{Preprocessor, Truncation, check_size};
use crate::template::Variant;

const MAX_MESSAGES: usize = 10_000;

/// What is the same however many of the messages are kept.
struct ChatEncoder<'a> {
    preprocessor: &'a Preprocessor,
    template: &'a Variant,
    tools: Option<Arc<Tools>>,
    variables: Variables,
    reasoning: Option<bool>,
    options: &'a GenerationOptions,
}

impl ChatEncoder<'_> {
    fn write(&self, messages: &[Message], open_reply: bool) -> Result<RenderedPrompt> {
        self.template.format.write(
            messages,
            self.tools.as_deref(),
            &self.preprocessor.template.escaper,
            &self.variables,
            open_reply,
        )
    }

    fn tokenize(&self, written: &RenderedPrompt) -> Result<Request> {
        let Preprocessor {
            model, multimodal, ..
        } = self.preprocessor;
        let mut request = Request::default();
        multimodal.check_count(written.media.len())?;
        request.prompt = self
            .preprocessor
            .with_bos(model.tokenize(written.stretches[0].iter())?, None)?;
        for (media, text) in written.media.iter().zip(&written.stretches[1..]) {
            multimodal.append(media, &mut request)?;
            request.prompt.extend(model.tokenize_rest(text.iter())?);
        }
        Ok(request)
    }

    /// The request for a reply to `messages`, and where it leaves the model's reasoning.
    fn encode(&self, messages: &[Message]) -> Result<(Request, Opening)> {
        if self.options.continue_final_message == Some(true) {
            return self.encode_unfinished(messages);
        }
        let mut written = self.write(messages, true)?;
        let dialect = &self.template.dialect;
        let (opening, banned) = dialect.open(&mut written, self.reasoning)?;
        if self.options.choices.is_some() {
            dialect.open_answer(&mut written);
        }
        let mut request = self.tokenize(&written)?;
        request.trim_space = self.preprocessor.model.adds_space() || written.end().ends_with(':');
        request.options = self.options.clone();
        if let Some(token) = banned {
            request
                .options
                .logit_bias
                .get_or_insert_default()
                .insert(token, f32::NEG_INFINITY);
        }
        Ok((request, opening))
    }

    /// The request for more of the last message.
    fn encode_unfinished(&self, messages: &[Message]) -> Result<(Request, Opening)> {
        let written = self.template.format.write_unfinished(
            messages,
            self.tools.as_deref(),
            &self.preprocessor.template.escaper,
            &self.variables,
        )?;
        let mut request = self.tokenize(&written)?;
        request.options = self.options.clone();
        Ok((request, Opening::Past))
    }

    /// As `encode`, without the oldest turns if that is what it takes to fit `truncation`.
    fn encode_within(
        &self,
        messages: &mut Vec<Message>,
        truncation: &Truncation,
    ) -> Result<(Request, Opening)> {
        let whole = self.encode(messages)?;
        let Some(keep) = truncation.cut_history_to(whole.0.prompt.len()) else {
            return Ok(whole);
        };
        let fits = |start: &usize| {
            self.encode(&from_turn(messages, *start))
                .is_ok_and(|(request, _)| request.prompt.len() <= keep)
        };
        let starts: Vec<_> = (0..messages.len())
            .filter(|&i| messages[i].role() == Role::User)
            .collect();
        let first = starts
            .get(starts.partition_point(|start| !fits(start)))
            .or(starts.last());
        *messages = from_turn(messages, first.copied().unwrap_or(0));
        let (mut request, opening) = self.encode(messages)?;
        request.truncated = whole.0.prompt.len().saturating_sub(request.prompt.len());
        Ok((request, opening))
    }
}

impl Preprocessor {
    /// `options` is `call` with defaults filled in, and `answer` is the grammar that they give.
    pub fn chat_request(
        &self,
        mut messages: Vec<Message>,
        call: &GenerationOptions,
        options: &GenerationOptions,
        answer: Option<Compiled>,
        truncation: &Truncation,
    ) -> Result<Request> {
        let tools = self.grammars.tools(options)?;
        let chooses = options.choices.is_some();
        let continues = options.continue_final_message == Some(true);
        if let Some(name) = options
            .constraints()
            .first()
            .filter(|_| continues && !chooses)
        {
            return Err(Error::argument(
                *name,
                "cannot be used when a message is continued",
            ));
        }
        for (name, refused, reason) in [
            (
                "suffix",
                options.suffix.is_some(),
                "applies to a raw text prompt, not to messages",
            ),
            (
                "reasoning",
                continues && call.reasoning == Some(true),
                "cannot be used when a message is continued",
            ),
            (
                "raw",
                call.raw == Some(true),
                "applies to a text prompt, not to messages",
            ),
            (
                "add_bos",
                call.add_bos == Some(false),
                "can be turned off only for a raw prompt",
            ),
            (
                "parse_special",
                call.parse_special == Some(false),
                "can be turned off only for a raw prompt",
            ),
            (
                "messages",
                messages.len() > MAX_MESSAGES,
                "may have at most 10000 entries",
            ),
            (
                "tools",
                chooses && tools.is_some(),
                "cannot be used with choices",
            ),
            (
                "reasoning",
                chooses && call.reasoning == Some(true),
                "cannot be used with choices",
            ),
        ] {
            if refused {
                return Err(Error::argument(name, reason));
            }
        }
        check_size("messages", messages.iter().map(Message::text_bytes).sum())?;
        if let Some(instructions) = answer
            .as_ref()
            .and_then(|answer| answer.instructions.as_ref())
        {
            instruct(&mut messages, instructions);
        }
        let reasoning = if chooses {
            Some(false)
        } else {
            options.reasoning
        };
        let encoder = ChatEncoder {
            preprocessor: self,
            template: self.template.choose(&messages, tools.is_some())?,
            variables: variables(options, reasoning)?,
            tools,
            reasoning,
            options,
        };
        let (mut request, opening) = encoder.encode_within(&mut messages, truncation)?;
        // Only a KV cache that cannot roll back needs this, and it costs a second pass over the text.
        if !self.model.rolls_back() && !continues {
            let history = encoder
                .write(&messages, false)
                .and_then(|written| encoder.tokenize(&written));
            request.history = history
                .ok()
                .map(|history| common_prefix(&history.prompt, &request.prompt));
        }
        request
            .options
            .stop_sequences
            .get_or_insert_default()
            .extend(self.template.end_of_reply.clone());

        let dialect = &encoder.template.dialect;
        let tools = encoder.tools.as_deref();
        request.markup = dialect
            .markup(opening, tools, answer.is_some())
            .filter(|_| !chooses);
        // A grammar says for itself whether the text starts with a space.
        request.trim_space &= answer.is_none();
        request.grammar = dialect.grammar(
            opening,
            tools,
            answer.map(|answer| answer.grammar),
            options
                .reasoning_budget
                .filter(|&budget| budget < usize::MAX),
            &|key, write| self.grammars.for_tools(key, write),
            &|text| {
                self.model
                    .tokenize_rest(self.template.escaper.plain(text).iter())
            },
        )?;
        Ok(request)
    }
}

/// The caller's variables for the template, and those that switch reasoning.
fn variables(options: &GenerationOptions, reasoning: Option<bool>) -> Result<Variables> {
    let json = serde_json::to_vec(&options.chat_template_kwargs).unwrap_or_default();
    check_size("chat_template_kwargs", json.len())?;
    check_values("chat_template_kwargs", count_values(&json))?;
    let mut variables = options.chat_template_kwargs.clone().unwrap_or_default();
    for (name, on) in ["enable_thinking", "thinking"]
        .into_iter()
        .zip(reasoning.into_iter().cycle())
    {
        if *variables.entry(name).or_insert(on.into()) != on {
            let switch = if options.choices.is_some() {
                "choices"
            } else {
                "reasoning"
            };
            return Err(Error::argument(
                switch,
                format!("contradicts {name} in chat_template_kwargs"),
            ));
        }
    }
    Ok(variables)
}

/// Adds to the user's last message, which leaves the prefix before it cached.
fn instruct(messages: &mut Vec<Message>, instructions: &str) {
    match messages
        .iter()
        .rposition(|message| message.role() == Role::User)
    {
        Some(last) => messages[last].add_paragraph(instructions),
        None if messages.is_empty() => {}
        None => messages.push(Message::user(instructions)),
    }
}

/// The conversation from `start` on, with the system messages from before it.
fn from_turn(messages: &[Message], start: usize) -> Vec<Message> {
    let system = messages[..start]
        .iter()
        .filter(|message| message.role() == Role::System);
    system.chain(&messages[start..]).cloned().collect()
}
