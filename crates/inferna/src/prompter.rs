//! Turns prompts into the tokens that a model sees.

use std::sync::Arc;

use inferna_chat::{Message, Role};
use inferna_core::{Error, GenerationOptions, Request, Result, Token};
use inferna_llama::{Header, Model};

use crate::Prompt;
use crate::choices::Choices;
use crate::grammars::Grammars;
use crate::template::Template;

/// About two million tokens. More would take long to tokenise, only to be refused.
const MAX_TEXT_BYTES: usize = 8 << 20;
const MAX_MESSAGES: usize = 10_000;

/// A request, and the choices that are to be scored as replies to it.
#[derive(Clone)]
pub(crate) struct Job {
    pub request: Request,
    pub choices: Option<Choices>,
}

pub(crate) struct Prompter {
    pub model: Arc<Model>,
    pub template: Template,
    grammars: Grammars,
}

impl Prompter {
    pub fn new(model: Arc<Model>, header: &Header, template: Option<&str>) -> Result<Self> {
        let template = Template::new(&model, header, template)?;
        Ok(Self {
            grammars: Grammars::new(model.clone(), template.guard.clone()),
            template,
            model,
        })
    }

    pub fn tokenize(
        &self,
        text: &str,
        add_bos: Option<bool>,
        parse_special: bool,
    ) -> Result<Vec<Token>> {
        check_size("text", text.len())?;
        let tokens = match parse_special {
            true => self.model.tokenize([text])?,
            false => self
                .model
                .tokenize(self.template.guard.plain(text).iter())?,
        };
        self.with_bos(tokens, add_bos)
    }

    fn with_bos(&self, mut tokens: Vec<Token>, wanted: Option<bool>) -> Result<Vec<Token>> {
        match self.model.bos() {
            None if wanted == Some(true) => {
                return Err(Error::argument("add_bos", "this model has no BOS token"));
            }
            Some(bos)
                if wanted.unwrap_or(self.model.adds_bos()) && tokens.first() != Some(&bos) =>
            {
                tokens.insert(0, bos);
            }
            _ => {}
        }
        Ok(tokens)
    }

    /// Makes a job that fits in `context` tokens. `options` is `call` with defaults filled in.
    pub fn job(
        &self,
        prompt: Prompt,
        call: &GenerationOptions,
        options: GenerationOptions,
        context: usize,
    ) -> Result<Job> {
        self.model.check_tokens(
            "logit_bias",
            options.logit_bias.iter().flat_map(|b| b.keys().copied()),
        )?;
        let room = Room::new(&options, context);
        let compiled = self.grammars.get(&options)?;
        let chat = |mut messages: Vec<Message>, options| {
            if let Some(instructions) = compiled.as_ref().and_then(|c| c.instructions.as_ref()) {
                instruct(&mut messages, instructions);
            }
            self.chat_request(&messages, call, options, &room)
        };
        let mut request = match prompt {
            Prompt::Text(text) => {
                check_size("prompt", text.len())?;
                if text.is_empty() {
                    return Err(Error::argument("prompt", "is empty"));
                }
                match options.raw.unwrap_or(self.template.source.is_none()) {
                    true => self.raw_request(&text, call, options)?,
                    false => chat(vec![Message::user(text)], options)?,
                }
            }
            Prompt::Chat(messages) => chat(messages, options)?,
        };
        let (prompt, limit) = (request.prompt.len(), context);
        if let Some(keep) = room.cut_to(prompt) {
            // Both ends stay, since they hold the instructions and the question.
            request.prompt.drain(keep / 2..prompt - keep.div_ceil(2));
            request.truncated += prompt - keep;
            request.history = None;
        } else if prompt >= limit {
            return Err(Error::ContextOverflow { prompt, limit });
        }
        // A grammar says for itself whether the text starts with a space.
        request.trim_space &= compiled.is_none();
        request.grammar = compiled.map(|compiled| compiled.grammar);
        let tokenize = |text: &str| match request.trim_space {
            true => self.model.tokenize(self.template.guard.plain(text).iter()),
            false => self
                .model
                .tokenize_rest(self.template.guard.plain(text).iter()),
        };
        let choices = request.options.choices.as_ref();
        let choices = choices
            .map(|texts| Choices::new(texts, &request, call, context, tokenize))
            .transpose()?;
        Ok(Job { request, choices })
    }

    fn raw_request(
        &self,
        text: &str,
        call: &GenerationOptions,
        options: GenerationOptions,
    ) -> Result<Request> {
        if call
            .chat_template_kwargs
            .as_ref()
            .is_some_and(|kwargs| !kwargs.is_empty())
        {
            return Err(Error::argument(
                "chat_template_kwargs",
                "a raw prompt uses no template",
            ));
        }
        Ok(Request {
            prompt: self.tokenize(text, options.add_bos, options.parse_special.unwrap_or(true))?,
            options,
            ..Request::default()
        })
    }

    fn chat_request(
        &self,
        messages: &[Message],
        call: &GenerationOptions,
        mut options: GenerationOptions,
        room: &Room,
    ) -> Result<Request> {
        for (name, refused, reason) in [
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
        ] {
            if refused {
                return Err(Error::argument(name, reason));
            }
        }
        check_size("messages", serde_json::json!(messages).to_string().len())?;
        let variables = options.chat_template_kwargs.take().unwrap_or_default();
        let tokens = |messages: &[Message], open_reply| {
            let parts = self.template.write(messages, &variables, open_reply)?;
            self.with_bos(self.model.tokenize(parts.iter())?, None)
        };

        let (mut kept, mut prompt) = (messages.to_vec(), tokens(messages, true)?);
        let whole = prompt.len();
        if let Some(keep) = room.cut_to(whole) {
            let fits = |start: &usize| {
                tokens(&from_turn(messages, *start), true).is_ok_and(|t| t.len() <= keep)
            };
            let starts: Vec<_> = (0..messages.len())
                .filter(|&i| messages[i].role() == Role::User)
                .collect();
            let first = starts
                .get(starts.partition_point(|start| !fits(start)))
                .or(starts.last());
            kept = from_turn(messages, first.copied().unwrap_or(0));
            prompt = tokens(&kept, true)?;
        }
        // Only a cache that cannot rewind needs this, and it costs a second pass over the text.
        let history = (!self.model.rewinds())
            .then(|| tokens(&kept, false).ok())
            .flatten();
        options
            .stop_sequences
            .get_or_insert_default()
            .extend(self.template.end_of_reply.clone());
        Ok(Request {
            history: history.map(|history| {
                history
                    .iter()
                    .zip(&prompt)
                    .take_while(|(a, b)| a == b)
                    .count()
            }),
            truncated: whole.saturating_sub(prompt.len()),
            trim_space: self.model.adds_space(),
            prompt,
            options,
            ..Request::default()
        })
    }
}

/// Adds to the user's last message, which leaves what comes before it reusable.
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

/// How `truncate` divides the context between prompt and reply.
struct Room {
    truncate: bool,
    context: usize,
    reply: usize,
}

impl Room {
    fn new(options: &GenerationOptions, context: usize) -> Self {
        Self {
            truncate: options.truncate == Some(true),
            context,
            reply: options
                .max_tokens
                .unwrap_or(context / 4)
                .clamp(1, context / 2),
        }
    }

    /// The length to cut a prompt to, if it must be cut.
    fn cut_to(&self, prompt: usize) -> Option<usize> {
        let keep = self.context - self.reply;
        (self.truncate && prompt > keep).then_some(keep)
    }
}

fn check_size(name: &str, bytes: usize) -> Result<()> {
    match bytes > MAX_TEXT_BYTES {
        true => Err(Error::argument(
            name,
            format!("has {bytes} bytes, and the limit is 8 MiB"),
        )),
        false => Ok(()),
    }
}
