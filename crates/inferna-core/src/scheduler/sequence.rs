//! One request on its way through the engine: its tokens, its sampler and its caller.

use std::sync::Arc;
use std::time::Instant;

use futures_channel::mpsc::UnboundedSender;

use super::cells::CacheKey;
use super::ngram::NgramProposer;
use super::scores::Scores;
use super::turns::Paused;
use crate::reply::Reply;
use crate::sampler::{Distribution, Sampler, fresh_seed};
use crate::{
    Adapters, Caller, Check, Constraint, Delta, Error, Event, FinishReason, Logprob, MediaSpan,
    Request, Response, Result, Stats, Task, Token, TokenLogprob, Tokenizer, is_media,
};

/// Unbounded, because the engine waits for nobody. A reply is at most one context long.
pub(crate) type Sink = UnboundedSender<Result<Event>>;

pub(crate) struct Sequence {
    /// The prompt, then the reply so far.
    pub(super) tokens: Vec<Token>,
    pub(super) spans: Vec<MediaSpan>,
    pub(crate) caller: Caller,
    /// When its client and its call last had a request started, or it arrived, counted in starts.
    pub(super) waiting_since: [usize; 2],
    pub(super) task: Task,
    pub(super) adapters: Adapters,
    /// Lengths at which a KV cache that cannot roll back is saved. The first is the history's.
    pub(super) checkpoints: Vec<usize>,
    pub(super) reproducible: bool,
    /// If it is reproducible, the steps for which it has now run, or waited for others.
    pub(super) turn: usize,
    pub(super) paused: Option<Paused>,
    /// Whether it was running when the model gave NaN, and has not been cleared since.
    pub(super) quarantined: bool,
    /// The length past which it takes LongRoPE's long factors.
    pub(super) short_rope: usize,
    pub(super) stream: bool,
    pub(super) scores: Option<Scores>,
    max_len: usize,
    seed: u64,
    sampler: Sampler,
    constraint: Option<Box<dyn Constraint>>,
    check: Option<Arc<dyn Check>>,
    proposer: Option<NgramProposer>,
    tokenizer: Arc<dyn Tokenizer>,
    reply: Reply,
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
        let options = request.options;
        let prompt = request.prompt.len();
        match request.prompt.last() {
            None => return Err(Error::argument("prompt", "has no tokens")),
            Some(&last) if is_media(last) => {
                return Err(Error::argument(
                    "messages",
                    "need text after the last picture or sound",
                ));
            }
            Some(_) => {}
        }
        if prompt >= context {
            let limit = context;
            return Err(Error::ContextOverflow { prompt, limit });
        }
        let seed = options.fixed_seed().map_or_else(fresh_seed, Ok)?;
        let top_logprobs = options.effective().top_logprobs;
        let scores = request.scores.then(|| Scores {
            known: vec![token_logprob(&*tokenizer, request.prompt[0], None, 0)],
            top: top_logprobs,
        });
        Ok(Self {
            scores,
            tokens: request.prompt,
            spans: request.spans,
            caller: request.caller,
            waiting_since: [0; 2],
            task: request.task,
            adapters: request.adapters,
            checkpoints: vec![request.history.unwrap_or(prompt).min(prompt - 1)],
            reproducible: options.effective().reproducible,
            turn: 0,
            paused: None,
            quarantined: false,
            short_rope: usize::MAX,
            stream: request.stream,
            max_len: prompt + options.max_tokens.unwrap_or(context).min(context - prompt),
            seed,
            sampler: Sampler::new(&options, request.filters, seed),
            constraint: request.grammar.map(|grammar| grammar.start()).transpose()?,
            check: request.check,
            proposer: None,
            tokenizer,
            logprobs: options.logprobs.unwrap_or(top_logprobs > 0).then(Vec::new),
            top_logprobs,
            reply: Reply::new(
                request.trim_space,
                options.stop_sequences.unwrap_or_default(),
                request.markup.map(|markup| markup.reader(request.stream)),
            ),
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

    pub(super) fn key(&self) -> CacheKey {
        CacheKey {
            adapters: self.adapters.key,
            long_rope: self.tokens.len() > self.short_rope,
        }
    }

    pub(super) fn runs_alone(&self) -> bool {
        self.reproducible || self.quarantined
    }

    pub(super) fn is_decoding(&self) -> bool {
        self.samples > 0
    }

    pub(super) fn admit(&mut self, cached: usize, speculate: bool) {
        self.turn = 0;
        if !std::mem::replace(&mut self.admitted, true) {
            self.stats.cached_tokens = cached;
            self.proposer = speculate.then(NgramProposer::new);
        }
    }

    pub(super) fn add_checkpoint(&mut self, len: usize) {
        if !self.checkpoints.contains(&len) {
            self.checkpoints.push(len);
        }
    }

    /// The first span that starts at or after `len` tokens.
    pub(super) fn next_span(&self, len: usize) -> Option<&MediaSpan> {
        self.spans.iter().find(|span| span.cells.start >= len)
    }

    /// The longest prefix of up to `len` tokens that cuts no span.
    pub(super) fn whole_spans(&self, len: usize) -> usize {
        let cut = self.spans.iter().find(|span| span.cells.contains(&len));
        cut.map_or(len, |span| span.cells.start)
    }

    /// How much of `room` a draft may take. Drafts depend on the clock, and they change rounding.
    pub(super) fn room_for_draft(&self, room: usize) -> usize {
        let same_key = self.short_rope.checked_sub(self.tokens.len());
        match self.is_decoding() && !self.runs_alone() {
            true => room
                .min(self.max_len - self.tokens.len() - 1)
                .min(same_key.unwrap_or(room)),
            false => 0,
        }
    }

    /// Up to `room` draft tokens that are worth `cost` each, and their expected gain in tokens.
    pub(super) fn draft(&self, room: usize, cost: f32) -> (Vec<Token>, f32) {
        let (mut draft, room) = (Vec::new(), self.room_for_draft(room));
        let propose =
            |proposer: &NgramProposer| proposer.draft(&self.tokens, room, cost, &mut draft);
        let gain = self.proposer.as_ref().map_or(0.0, propose);
        (draft, gain)
    }

    /// Samples the next token, and adds any that must follow it. Returns the reason if that ends
    /// the reply.
    pub(super) fn advance(&mut self, logits: &mut [f32]) -> Result<Option<FinishReason>> {
        let distribution = self.logprobs.is_some().then(|| Distribution::of(logits));
        let token = self.sampler.sample(
            logits,
            &self.tokens,
            &*self.tokenizer,
            self.constraint.as_deref_mut(),
        )?;
        if !self.is_decoding() {
            self.stats.time_to_first_token = self.submitted.elapsed().as_secs_f64();
        }
        let mut ending = self.append(token, distribution.as_ref())?;
        // Jump-forward decoding: a forced token has no logits, and so no log-probability.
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
        if self.tokenizer.end_tokens().contains(&token)
            || (control && self.reply.answer.is_stop(&piece))
        {
            return Ok(Some(FinishReason::Stop));
        }
        self.tokens.push(token);
        self.sampler.count(token);
        if let Some(proposer) = &mut self.proposer {
            proposer.observe(&self.tokens);
        }
        if let Some(distribution) = distribution {
            self.record(token, distribution);
        }
        self.write(token, if control { &[] } else { &piece });
        let mut stopped = self.reply.stopped;
        if let Some(constraint) = &mut self.constraint {
            constraint.accept(token)?;
            stopped |= constraint.is_complete();
        }
        Ok(match stopped {
            true => Some(FinishReason::Stop),
            false => (self.tokens.len() >= self.max_len).then_some(FinishReason::Length),
        })
    }

    fn write(&mut self, token: Token, text: &[u8]) {
        let deltas = self.reply.push(token, text);
        self.send_deltas(deltas);
    }

    pub(super) fn prompt_len(&self) -> usize {
        self.stats.prompt_tokens
    }

    /// The position whose logits score the prompt's next token, until all are scored.
    pub(super) fn first_needed_logits(&self) -> Option<usize> {
        let known = self.scores.as_ref()?.known.len();
        (known < self.prompt_len()).then_some(known - 1)
    }

    /// The tokens that may come from the prefix cache, which has no logits.
    pub(super) fn reusable(&self) -> &[Token] {
        &self.tokens[..self.first_needed_logits().unwrap_or(self.tokens.len() - 1)]
    }

    pub(super) fn score_next(&mut self, logits: &[f32]) {
        if let Some(Scores { known, top }) = &mut self.scores {
            let (token, distribution) = (self.tokens[known.len()], Distribution::of(logits));
            known.push(token_logprob(
                &*self.tokenizer,
                token,
                Some(&distribution),
                *top,
            ));
        }
    }

    fn record(&mut self, token: Token, distribution: &Distribution) {
        let step = token_logprob(
            &*self.tokenizer,
            token,
            Some(distribution),
            self.top_logprobs,
        );
        if self.stream {
            self.send(Ok(Event::Delta(Delta::Logprob(step.clone()))));
        }
        self.logprobs.get_or_insert_default().push(step);
    }

    fn send_deltas(&self, deltas: Vec<Delta>) {
        for delta in deltas.into_iter().filter(|_| self.stream) {
            self.send(Ok(Event::Delta(delta)));
        }
    }

    /// A caller that has gone is noticed at the start of the next step.
    pub(super) fn send(&self, event: Result<Event>) {
        let _ = self.sink.unbounded_send(event);
    }

    /// Ends a request because memory holds no more than `cells`.
    pub(super) fn run_out_of_room(self, cells: usize) {
        let shortage = format!("free memory holds a context of only {cells} tokens");
        if self.is_decoding() {
            tracing::warn!("a reply was cut short: {shortage}");
            return self.finish(Ok(FinishReason::Length));
        }
        let prompt = self.stats.prompt_tokens;
        self.finish(Err(Error::OutOfMemory(format!(
            "the prompt has {prompt} tokens but {shortage}; \
             shorten it, free some memory, or set cache_type to q8_0"
        ))));
    }

    pub fn finish(mut self, outcome: Result<FinishReason>) {
        let mut reply = std::mem::take(&mut self.reply);
        self.send_deltas(reply.finish(outcome != Ok(FinishReason::Stop)));
        let mut stats = self.stats.clone();
        stats.generated_tokens = self.tokens.len() - stats.prompt_tokens;
        stats.total_time = self.submitted.elapsed().as_secs_f64();
        if self.samples > 1 {
            let decoding = stats.total_time - stats.time_to_first_token;
            stats.tokens_per_second = (self.samples - 1) as f64 / decoding.max(1e-9);
        }
        let (logprobs, scores) = (self.logprobs.take(), self.scores.take());
        let (stop_sequence, text) = (reply.answer.stopped_by.take(), reply.answer.into_text());
        let is_answer = outcome == Ok(FinishReason::Stop) && reply.calls.is_empty();
        let fault = reply.fault.or_else(|| {
            let fault = self.check.as_ref().filter(|_| is_answer)?.fault_in(&text)?;
            Some(match &stop_sequence {
                Some(stop) => format!("the stop string {stop:?} cut it short, and {fault}"),
                None => fault,
            })
        });
        let outcome = fault.map_or(outcome, |fault| Err(Error::Unparsable(fault)));
        self.send(outcome.map(|finish_reason| {
            Event::Done(Box::new(Response {
                stop_sequence,
                text,
                reasoning: Some(reply.reasoning.into_text()).filter(|text| !text.is_empty()),
                finish_reason: match finish_reason {
                    FinishReason::Stop if !reply.calls.is_empty() => FinishReason::ToolCalls,
                    other => other,
                },
                tool_calls: reply.calls,
                seed: self.seed,
                stats,
                logprobs,
                prompt_logprobs: scores.map(|scores| scores.known).unwrap_or_default(),
                choices: None,
            }))
        }));
    }
}

fn token_logprob(
    tokenizer: &dyn Tokenizer,
    token: Token,
    distribution: Option<&Distribution>,
    top: usize,
) -> TokenLogprob {
    let entry = |id| Logprob {
        id,
        token: String::from_utf8_lossy(&tokenizer.piece(id)).into_owned(),
        bytes: tokenizer.piece(id).to_vec(),
        logprob: distribution.map_or(f32::NAN, |distribution| distribution.logprob(id)),
    };
    let likeliest = distribution.map(|distribution| distribution.likeliest(top));
    TokenLogprob {
        chosen: entry(token),
        top_logprobs: likeliest.into_iter().flatten().map(entry).collect(),
    }
}
