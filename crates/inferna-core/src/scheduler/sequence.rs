//! One request on its way through the engine: its tokens, its sampler and its caller.

use std::sync::Arc;
use std::time::Instant;

use futures_channel::mpsc::UnboundedSender;

use super::draft::Guesser;
use crate::sampler::{Distribution, Sampler};
use crate::text::ReplyText;
use crate::{
    Constraint, Error, Event, FinishReason, Logprob, Request, Response, Result, Stats, Token,
    TokenLogprob, Tokenizer,
};

/// Unbounded, because the engine waits for nobody. A reply is at most one context long.
pub(crate) type Sink = UnboundedSender<Result<Event>>;

pub(crate) struct Sequence {
    /// The prompt, then the reply so far.
    pub(super) tokens: Vec<Token>,
    /// Lengths at which a cache that cannot rewind is saved.
    pub(super) checkpoints: Vec<usize>,
    pub(super) reproducible: bool,
    pub(super) stream: bool,
    max_len: usize,
    trim_space: bool,
    seed: u64,
    sampler: Sampler,
    constraint: Option<Box<dyn Constraint>>,
    guesser: Option<Guesser>,
    tokenizer: Arc<dyn Tokenizer>,
    text: ReplyText,
    logprobs: Option<Vec<TokenLogprob>>,
    top_logprobs: usize,
    stats: Stats,
    samples: usize,
    admitted: bool,
    submitted: Instant,
    sink: Sink,
}

impl Sequence {
    pub fn new(
        request: Request,
        context: usize,
        tokenizer: Arc<dyn Tokenizer>,
        sink: Sink,
    ) -> Result<Self> {
        let (options, prompt) = (request.options, request.prompt.len());
        if prompt == 0 {
            return Err(Error::argument("prompt", "has no tokens"));
        }
        if prompt >= context {
            let limit = context;
            return Err(Error::ContextOverflow { prompt, limit });
        }
        let seed = match options.seed {
            Some(seed) => seed,
            // 32 bits, so that the seed survives a JSON reader that only has doubles.
            None => getrandom::u32()
                .map_err(|e| Error::Engine(e.to_string()))?
                .into(),
        };
        let top_logprobs = options.top_logprobs.unwrap_or(0);
        Ok(Self {
            tokens: request.prompt,
            checkpoints: vec![request.history.unwrap_or(prompt).min(prompt - 1)],
            reproducible: options.reproducible == Some(true),
            stream: request.stream,
            max_len: prompt + options.max_tokens.unwrap_or(context).min(context - prompt),
            trim_space: request.trim_space,
            seed,
            sampler: Sampler::new(&options, seed, tokenizer.end_tokens()),
            constraint: request.grammar.map(|grammar| grammar.start()).transpose()?,
            guesser: None,
            tokenizer,
            logprobs: options.logprobs.unwrap_or(top_logprobs > 0).then(Vec::new),
            top_logprobs,
            text: ReplyText::new(options.stop_sequences.unwrap_or_default()),
            stats: Stats {
                prompt_tokens: prompt,
                truncated_tokens: request.truncated,
                ..Stats::default()
            },
            samples: 0,
            admitted: false,
            submitted: Instant::now(),
            sink,
        })
    }

    pub fn is_cancelled(&self) -> bool {
        self.sink.is_closed()
    }

    pub(super) fn sink(&self) -> &Sink {
        &self.sink
    }

    pub(super) fn has_started(&self) -> bool {
        self.samples > 0
    }

    pub(super) fn admit(&mut self, cached: usize, speculate: bool) {
        if !std::mem::replace(&mut self.admitted, true) {
            self.stats.cached_tokens = cached;
            // Drafts depend on the clock, and they change rounding.
            self.guesser = (speculate && !self.reproducible).then(Guesser::new);
        }
    }

    /// The last token, and up to `room` guesses at what follows it that are worth `cost` each.
    pub(super) fn draft(&self, room: usize, cost: f32) -> Vec<Token> {
        let mut draft = self.tokens[self.tokens.len() - 1..].to_vec();
        if let Some(guesser) = &self.guesser {
            let room = room.min(self.max_len - self.tokens.len() - 1);
            guesser.draft(&self.tokens, room, cost, &mut draft);
        }
        draft
    }

    /// Samples the next token, and adds any that must follow it. Returns the reason if that ends
    /// the reply.
    pub(super) fn advance(&mut self, logits: &mut [f32]) -> Result<Option<FinishReason>> {
        let distribution = self.logprobs.is_some().then(|| Distribution::of(logits));
        let token = self
            .sampler
            .sample(logits, &self.tokens, self.constraint.as_deref_mut())?;
        if !self.has_started() {
            self.stats.time_to_first_token = self.submitted.elapsed().as_secs_f64();
        }
        let mut ending = self.append(token, distribution.as_ref())?;
        // A forced token has no logits, so it would have no log-probability.
        let forces = ending.is_none() && distribution.is_none();
        let forced = self
            .constraint
            .as_mut()
            .filter(|_| forces)
            .map(|c| c.forced());
        let mut forced = forced.into_iter().flatten();
        while ending.is_none()
            && let Some(token) = forced.next()
        {
            ending = self.append(token, None)?;
        }
        Ok(ending)
    }

    fn append(
        &mut self,
        token: Token,
        distribution: Option<&Distribution>,
    ) -> Result<Option<FinishReason>> {
        self.samples += 1;
        let piece = self.tokenizer.piece(token);
        let control = self.tokenizer.is_control(token);
        if self.tokenizer.end_tokens().contains(&token) || (control && self.text.is_stop(&piece)) {
            return Ok(Some(FinishReason::Stop));
        }
        self.tokens.push(token);
        self.sampler.count(token);
        if let Some(guesser) = &mut self.guesser {
            guesser.observe(&self.tokens);
        }
        if let Some(distribution) = distribution {
            self.record(token, distribution);
        }
        let mut stopped = !control && self.write(&piece);
        if let Some(constraint) = &mut self.constraint {
            constraint.accept(token)?;
            stopped |= constraint.is_complete();
        }
        Ok(match stopped {
            true => Some(FinishReason::Stop),
            false => (self.tokens.len() >= self.max_len).then_some(FinishReason::Length),
        })
    }

    /// Returns true at a stop string.
    fn write(&mut self, mut piece: &[u8]) -> bool {
        if std::mem::take(&mut self.trim_space) {
            piece = piece.strip_prefix(b" ").unwrap_or(piece);
        }
        let stopped = self.text.push(piece);
        if !stopped {
            let text = self.text.release().to_owned();
            self.send_text(text);
        }
        stopped
    }

    fn record(&mut self, token: Token, distribution: &Distribution) {
        let entry = |id| Logprob {
            id,
            token: String::from_utf8_lossy(&self.tokenizer.piece(id)).into_owned(),
            logprob: distribution.logprob(id),
        };
        let likeliest = distribution.likeliest(self.top_logprobs);
        self.logprobs.get_or_insert_default().push(TokenLogprob {
            chosen: entry(token),
            top_logprobs: likeliest.into_iter().map(entry).collect(),
        });
    }

    fn send_text(&self, text: String) {
        if self.stream && !text.is_empty() {
            self.send(Ok(Event::Text(text)));
        }
    }

    /// A caller that has gone is noticed at the start of the next step.
    fn send(&self, event: Result<Event>) {
        let _ = self.sink.unbounded_send(event);
    }

    /// Ends a request that cannot be given more than `limit` cells.
    pub(super) fn run_out_of_room(self, limit: usize) {
        let prompt = self.stats.prompt_tokens;
        let outcome = match self.has_started() {
            true => Ok(FinishReason::Length),
            false => Err(Error::ContextOverflow { prompt, limit }),
        };
        self.finish(outcome);
    }

    pub fn finish(mut self, outcome: Result<FinishReason>) {
        let (rest, text) = std::mem::take(&mut self.text).finish();
        self.send_text(rest);
        let mut stats = self.stats.clone();
        stats.generated_tokens = self.tokens.len() - stats.prompt_tokens;
        stats.total_time = self.submitted.elapsed().as_secs_f64();
        if self.samples > 1 {
            let decoding = stats.total_time - stats.time_to_first_token;
            stats.tokens_per_second = (self.samples - 1) as f64 / decoding.max(1e-9);
        }
        let logprobs = self.logprobs.take();
        self.send(outcome.map(|finish_reason| {
            Event::Done(Box::new(Response {
                text,
                finish_reason,
                seed: self.seed,
                stats,
                logprobs,
                choices: None,
            }))
        }));
    }
}
