//! Input processing: turns a prompt and its options into a request for the engine.

use std::sync::Arc;

use inferna_chat::{Dialect, Message};
use inferna_core::{Error, GenerationOptions, LoadOptions, Request, Result, Token};
use inferna_llama::{Header, Model};

use crate::Prompt;
use crate::adapters::AdapterRegistry;
use crate::choices::Choices;
use crate::grammars::Grammars;
use crate::multimodal::Multimodal;
use crate::template::Template;

/// About two million tokens. More would take long to tokenize, only to be refused.
const MAX_TEXT_BYTES: usize = 8 << 20;

/// A request, and the choices that are to be scored as replies to it.
#[derive(Clone)]
pub(crate) struct Job {
    pub request: Request,
    pub choices: Option<Choices>,
}

pub(crate) struct Preprocessor {
    pub model: Arc<Model>,
    pub template: Template,
    pub grammars: Grammars,
    pub multimodal: Multimodal,
    pub adapters: AdapterRegistry,
}

impl Preprocessor {
    pub fn new(model: Arc<Model>, header: &Header, options: &LoadOptions) -> Result<Self> {
        let template = Template::new(&model, header, options.template.as_deref())?;
        let markup = template.dialects().flat_map(Dialect::tokens).collect();
        Ok(Self {
            grammars: Grammars::new(model.clone(), template.escaper.clone(), markup),
            multimodal: Multimodal::new(model.clone(), &header.path, options)?,
            adapters: AdapterRegistry::default(),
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
                .tokenize(self.template.escaper.plain(text).iter())?,
        };
        self.with_bos(tokens, add_bos)
    }

    pub fn with_bos(&self, mut tokens: Vec<Token>, wanted: Option<bool>) -> Result<Vec<Token>> {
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
        let truncation = Truncation::new(&options, context);
        let adapters = self.adapters.choose(&options)?;
        let answer = self.grammars.get(&options)?;
        let chat =
            |messages| self.chat_request(messages, call, &options, answer.clone(), &truncation);
        let fills = options.suffix.is_some();
        let mut request = match prompt {
            Prompt::Text(text) => {
                check_size("prompt", text.len())?;
                if text.is_empty() && !fills {
                    return Err(Error::argument("prompt", "is empty"));
                }
                match options
                    .raw
                    .unwrap_or(fills || self.template.source.is_none())
                {
                    true => Request {
                        grammar: answer.clone().map(|answer| answer.grammar),
                        ..self.raw_request(self.raw_tokens(&text, &options)?, call, &options)?
                    },
                    false => chat(vec![Message::user(text)])?,
                }
            }
            Prompt::Tokens(tokens) => {
                self.model.check_tokens("prompt", tokens.iter().copied())?;
                if fills {
                    return Err(Error::argument("suffix", "needs a prompt of text"));
                }
                let tokens = self.with_bos(tokens, options.add_bos.or(Some(false)))?;
                Request {
                    grammar: answer.clone().map(|answer| answer.grammar),
                    ..self.raw_request(tokens, call, &options)?
                }
            }
            Prompt::Chat(messages) => chat(messages)?,
        };
        let prompt = request.prompt.len();
        let limit = context;
        if let Some(keep) = truncation
            .cut_to(prompt)
            .filter(|_| request.spans.is_empty())
        {
            // Both ends stay, since they hold the instructions and the question.
            request.prompt.drain(keep / 2..prompt - keep.div_ceil(2));
            request.truncated += prompt - keep;
            request.history = None;
        } else if prompt >= limit {
            return Err(Error::ContextOverflow { prompt, limit });
        }
        request.adapters = adapters;
        request.check = answer.and_then(|answer| answer.check);
        let space = if request.trim_space { " " } else { "" };
        let tokenize = |text: &str| {
            self.model
                .tokenize_rest(self.template.escaper.plain(&[space, text].concat()).iter())
        };
        let choices = request.options.choices.as_ref();
        let choices = choices
            .map(|texts| Choices::new(texts, &request.prompt, [call, &options], context, tokenize))
            .transpose()?;
        Ok(Job { request, choices })
    }

    fn raw_request(
        &self,
        prompt: Vec<Token>,
        call: &GenerationOptions,
        options: &GenerationOptions,
    ) -> Result<Request> {
        for (name, set) in [
            (
                "chat_template_kwargs",
                call.chat_template_kwargs
                    .as_ref()
                    .is_some_and(|kwargs| !kwargs.is_empty()),
            ),
            (
                "continue_final_message",
                call.continue_final_message == Some(true),
            ),
            ("reasoning", call.reasoning.is_some()),
            (
                "reasoning_budget",
                call.reasoning_budget
                    .is_some_and(|budget| budget < usize::MAX),
            ),
            ("tools", self.grammars.tools(options)?.is_some()),
        ] {
            if set {
                return Err(Error::argument(
                    name,
                    "needs a chat template, which a raw prompt does not use",
                ));
            }
        }
        Ok(Request {
            prompt,
            options: options.clone(),
            ..Request::default()
        })
    }

    fn raw_tokens(&self, text: &str, options: &GenerationOptions) -> Result<Vec<Token>> {
        match &options.suffix {
            Some(suffix) => self.with_bos(self.around_a_gap(text, suffix)?, options.add_bos),
            None => self.tokenize(text, options.add_bos, options.effective().parse_special),
        }
    }

    /// The prompt for fill-in-the-middle, in the order of prefix, suffix and middle.
    fn around_a_gap(&self, prefix: &str, suffix: &str) -> Result<Vec<Token>> {
        check_size("suffix", suffix.len())?;
        let missing = || Error::argument("suffix", "this model has no fill-in-the-middle tokens");
        let [before, after, middle] = self.model.fim_tokens().ok_or_else(missing)?;
        let plain = |text| {
            self.model
                .tokenize_rest(self.template.escaper.plain(text).iter())
        };
        Ok([
            vec![before],
            plain(prefix)?,
            vec![after],
            plain(suffix)?,
            vec![middle],
        ]
        .concat())
    }
}

/// How `truncate` divides the context between prompt and reply.
pub(crate) struct Truncation {
    truncate: bool,
    context: usize,
    reply: usize,
}

impl Truncation {
    fn new(options: &GenerationOptions, context: usize) -> Self {
        Self {
            truncate: options.effective().truncate,
            context,
            reply: options
                .max_tokens
                .filter(|&limit| limit < usize::MAX)
                .unwrap_or(context / 4)
                .clamp(1, context / 2),
        }
    }

    /// The length to cut a prompt to, if it must be cut.
    pub fn cut_to(&self, prompt: usize) -> Option<usize> {
        let keep = self.context - self.reply;
        (self.truncate && prompt > keep).then_some(keep)
    }

    /// As `cut_to`, but it drops whole thirds of that length. A conversation that grows then
    /// starts with the same turn for a while, and is found in the prefix cache.
    pub fn cut_history_to(&self, prompt: usize) -> Option<usize> {
        let keep = self.cut_to(prompt)?;
        Some(prompt - (prompt - keep).next_multiple_of(keep.div_ceil(3)))
    }
}

pub(crate) fn check_size(name: &str, bytes: usize) -> Result<()> {
    match bytes > MAX_TEXT_BYTES {
        true => Err(Error::too_large(
            name,
            format!("has {bytes} bytes, and the limit is 8 MiB"),
        )),
        false => Ok(()),
    }
}
