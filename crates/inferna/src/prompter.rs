//! Turns prompts into the tokens that a model sees.

use std::path::Path;
use std::sync::Arc;

use inferna_chat::{ChatFormat, Guard, Jinja, Message, Renderer, Role, Variables};
use inferna_core::{Error, GenerationOptions, Request, Result, Token, Tokenizer, nearest};
use inferna_llama::{Header, Model, builtin_templates, render_builtin};

use crate::Prompt;

/// About two million tokens. More would take long to tokenise, only to be refused.
const MAX_TEXT_BYTES: usize = 8 << 20;
const MAX_MESSAGES: usize = 10_000;

/// Tags that templates search messages for, even where the vocabulary has no token for them.
const TAGS: [&str; 4] = ["<think>", "</think>", "<tool_response>", "</tool_response>"];

/// Writes a conversation as `model` would see it, without loading its weights.
///
/// `template` is a built-in template's name or Jinja source, in place of the model's own.
/// `variables` are as [`GenerationOptions::chat_template_kwargs`].
pub fn apply_chat_template(
    model: impl AsRef<Path>,
    messages: &[Message],
    template: Option<&str>,
    add_generation_prompt: bool,
    variables: &serde_json::Map<String, serde_json::Value>,
) -> Result<String> {
    let header = Header::read(&crate::models::resolve(model, |_| Ok(()))?)?;
    let prompter = Prompter::new(
        Arc::new(Model::load_vocabulary(&header)?),
        &header,
        template,
    )?;
    let parts =
        prompter
            .format()?
            .write(messages, &prompter.guard, variables, add_generation_prompt)?;
    Ok(parts.0.concat())
}

struct Builtin(String);

impl Renderer for Builtin {
    fn render(&self, variables: &Variables) -> Result<String> {
        let messages = variables["messages"].as_array().into_iter().flatten();
        let turns = messages.filter_map(|m| Some((m["role"].as_str()?, m["content"].as_str()?)));
        render_builtin(
            &self.0,
            &turns.collect::<Vec<_>>(),
            variables["add_generation_prompt"] == true,
        )
    }
}

fn renderer(template: &str) -> Result<Box<dyn Renderer>> {
    if template.contains("{{") || template.contains("{%") {
        return Ok(Box::new(Jinja::new(template)?));
    }
    let names = builtin_templates();
    if let Some(name) = names
        .iter()
        .find(|name| name.eq_ignore_ascii_case(template))
    {
        return Ok(Box::new(Builtin(name.clone())));
    }
    let near = nearest(template, names.iter().map(String::as_str));
    let names = if near.is_empty() {
        names.join(", ")
    } else {
        near.join(", ")
    };
    Err(Error::argument(
        "template",
        format!("is neither Jinja nor a built-in name; try {names}"),
    ))
}

pub(crate) struct Prompter {
    pub model: Arc<Model>,
    /// The source or name of the template in use.
    pub template: Option<String>,
    /// A model whose own template is broken can still take raw prompts.
    format: Option<Result<ChatFormat>>,
    /// How a borrowed template ends a reply, which this model's end tokens may not cover.
    end_of_reply: Option<String>,
    guard: Guard,
}

impl Prompter {
    pub fn new(model: Arc<Model>, header: &Header, chosen: Option<&str>) -> Result<Self> {
        let template = chosen.or(header.text("tokenizer.chat_template"));
        let spell = |token: Option<Token>| {
            String::from_utf8_lossy(&token.map(|token| model.piece(token)).unwrap_or_default())
                .into_owned()
        };
        let make = |source| {
            Ok(ChatFormat::new(
                renderer(source)?,
                &spell(model.bos()),
                &spell(model.eos()),
            ))
        };
        let format: Option<Result<ChatFormat>> = template.map(make);
        let end_of_reply = match (chosen, &format) {
            (Some(_), Some(format)) => format.as_ref().map_err(Clone::clone)?.end_of_reply(),
            _ => None,
        };
        let tags = TAGS
            .iter()
            .filter(|tag| template.is_some_and(|source| source.contains(**tag)));
        let markers = model
            .markers()
            .into_iter()
            .map(|marker| (marker.spelling, marker.control));
        Ok(Self {
            guard: Guard::new(markers.chain(tags.map(|tag| (tag.to_string(), false))))?,
            template: template.map(Into::into),
            end_of_reply: end_of_reply.filter(|marker| marker.starts_with(['<', '['])),
            format,
            model,
        })
    }

    fn format(&self) -> Result<&ChatFormat> {
        let missing =
            "this model has no chat template; load it with one, such as template=\"chatml\"";
        let format = self
            .format
            .as_ref()
            .ok_or_else(|| Error::Template(missing.into()))?;
        format.as_ref().map_err(Clone::clone)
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
            false => self.model.tokenize(self.guard.plain(text).iter())?,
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

    /// Makes a request that fits in `context` tokens. `options` is `call` with defaults filled in.
    pub fn request(
        &self,
        prompt: Prompt,
        call: &GenerationOptions,
        options: GenerationOptions,
        context: usize,
    ) -> Result<Request> {
        self.model.check_tokens(
            "logit_bias",
            options.logit_bias.iter().flat_map(|b| b.keys().copied()),
        )?;
        let room = Room::new(&options, context);
        let mut request = match prompt {
            Prompt::Text(text) => {
                check_size("prompt", text.len())?;
                if text.is_empty() {
                    return Err(Error::argument("prompt", "is empty"));
                }
                match options.raw.unwrap_or(self.format.is_none()) {
                    true => self.raw_request(&text, call, options)?,
                    false => self.chat_request(&[Message::user(text)], call, options, &room)?,
                }
            }
            Prompt::Chat(messages) => self.chat_request(&messages, call, options, &room)?,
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
        Ok(request)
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
            let parts = self
                .format()?
                .write(messages, &self.guard, &variables, open_reply)?;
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
            .extend(self.end_of_reply.clone());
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
            stream: false,
        })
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
