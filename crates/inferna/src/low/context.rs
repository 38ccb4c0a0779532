//! Sequences in a KV cache, which the caller extends and samples from.

use std::borrow::Borrow;
use std::fmt;

use inferna_core::{
    Backend, BatchEntry, DecodeError, Error, GenerationOptions, LoadOptions, Options, Result,
    Rollback, Token, claim_process, has_nan,
};
use inferna_llama::LlamaBackend;

use super::sampling::SamplerChain;
use crate::embedding::{Embedder, Embedding, EncoderOptions};
use crate::{Batch, Llm, Model};

/// The size of a [`Context`]. Each 0 stands for the default of [`LoadOptions`].
///
/// Write it with `..Default::default()`, since fields will be added.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(default)]
pub struct ContextParams {
    /// The most tokens in all sequences together. The default is the model's context length.
    pub n_ctx: usize,
    /// The most tokens in one step. A larger batch takes several.
    pub n_batch: usize,
    /// How many sequences there are.
    pub n_seq_max: usize,
    /// The most CPU threads.
    pub n_threads: usize,
    /// Whether to use fewer threads while other programs keep the CPU busy. Default true.
    pub adaptive_threads: Option<bool>,
    /// Makes a context for [`get_embedding`](Context::get_embedding), which has no sequences.
    pub embeddings: bool,
}

impl ContextParams {
    fn options(&self) -> Result<LoadOptions> {
        let mut options = LoadOptions::new();
        [
            options.n_ctx,
            options.n_batch,
            options.n_parallel,
            options.n_threads,
        ] = [self.n_ctx, self.n_batch, self.n_seq_max, self.n_threads]
            .map(|size| (size > 0).then_some(size));
        options.adaptive_threads = self.adaptive_threads;
        match options.validate() {
            Err(Error::InvalidArgument { name, reason }) => Err(Error::argument(
                name.replace("n_parallel", "n_seq_max"),
                reason,
            )),
            other => other.map(|()| options),
        }
    }
}

#[derive(Clone, Default)]
struct Sequence {
    tokens: Vec<Token>,
    /// Those after its last token, unless it was cut since.
    logits: Option<Vec<f32>>,
}

/// A model's working memory, with numbered sequences.
///
/// ```
/// use inferna::sampling::{Sampler, SamplerChain};
/// use inferna::{Context, ContextParams, Model};
///
/// let model = Model::load("smollm2:135m")?;
/// let mut context = Context::new(&model, ContextParams::default())?;
/// context.decode(0, &model.tokenize("Monday, Tuesday,", false, true)?)?;
/// let next = context.sample(0, &mut SamplerChain::new().add(Sampler::greedy()))?;
/// assert_eq!(model.detokenize(&[next])?, " Wednesday");
/// # Ok::<(), inferna::Error>(())
/// ```
pub struct Context {
    pub(super) model: Model,
    pub(super) options: LoadOptions,
    /// A context for embeddings has none.
    backend: Option<LlamaBackend>,
    embedder: Option<Embedder>,
    batch: usize,
    sequences: Vec<Sequence>,
    /// Started by the first call to `generate`.
    llm: Option<Llm>,
}

impl Context {
    /// Takes a [`Model`], a reference to one, or an `Arc` of one. The KV cache grows as it fills.
    pub fn new(model: impl Borrow<Model>, params: ContextParams) -> Result<Self> {
        claim_process()?;
        let model = model.borrow().clone();
        let options = params.options()?;
        let weights = model.preprocessor.model.clone();
        let mut growing = options.clone();
        growing.n_ctx = None;
        let mut context = Self {
            model,
            options,
            backend: None,
            embedder: None,
            batch: 0,
            sequences: Vec::new(),
            llm: None,
        };
        if params.embeddings {
            let embedder = Embedder::new(
                weights,
                &context.model.header,
                &growing,
                &EncoderOptions::new(),
            )?;
            context.embedder = Some(embedder);
        } else {
            let refuse = |error| Error::argument("embeddings", format!("must be set: {error}"));
            context
                .model
                .header
                .check_generates_text()
                .map_err(refuse)?;
            let long_rope = weights.needs_long_rope(context.n_ctx());
            let (mut backend, limits) = LlamaBackend::new(weights, &growing)?;
            backend.use_long_rope(long_rope);
            context.sequences = vec![Sequence::default(); backend.shape().slots];
            context.backend = Some(backend);
            context.batch = limits.batch;
        }
        Ok(context)
    }

    /// The vector of a text, as [`Embedder`] gives it. The context must be one for `embeddings`.
    pub fn get_embedding(&mut self, text: &str) -> Result<Embedding> {
        let embedder = self
            .embedder
            .as_ref()
            .ok_or_else(|| Error::argument("embeddings", "must be set in this context's params"))?;
        match (embedder.tokenize(text)?.len(), self.options.n_ctx) {
            (prompt, Some(limit)) if prompt > limit => {
                Err(Error::ContextOverflow { prompt, limit })
            }
            _ => embedder.embedding(text),
        }
    }

    fn backend(&mut self) -> Result<&mut LlamaBackend> {
        self.backend.as_mut().ok_or_else(no_sequences)
    }

    /// The most tokens in all sequences together.
    pub fn n_ctx(&self) -> usize {
        self.options.n_ctx.unwrap_or(self.model.n_ctx_train())
    }

    /// The engine behind [`generate`](Self::generate), for streams and every other option. It
    /// shares the weights, and has a KV cache of its own.
    pub fn llm(&mut self) -> Result<&Llm> {
        Ok(match &mut self.llm {
            Some(llm) => llm,
            none => none.insert(Llm::serve(
                &self.model,
                None,
                &self.options,
                GenerationOptions::new(),
            )?),
        })
    }

    /// Answers a prompt, as [`Llm::complete`] does. The numbered sequences are left as they are.
    pub fn generate(&mut self, prompt: &str, max_tokens: usize) -> Result<String> {
        Ok(self
            .llm()?
            .complete(prompt, &GenerationOptions::new().max_tokens(max_tokens))?
            .text)
    }

    /// As [`generate`](Self::generate), with these samplers.
    pub fn generate_with(
        &mut self,
        prompt: &str,
        max_tokens: usize,
        chain: &SamplerChain,
    ) -> Result<String> {
        let options = GenerationOptions::new().max_tokens(max_tokens);
        Ok(self
            .llm()?
            .submit_with(prompt.into(), &options, chain)?
            .wait()?
            .text)
    }

    fn sequence(&self, sequence: usize) -> Result<&Sequence> {
        inferna_core::check_process()?;
        if self
            .backend
            .as_ref()
            .ok_or_else(no_sequences)?
            .shape()
            .cells
            == 0
        {
            return Err(Error::Engine(
                "this context's cache was lost; make a new one".into(),
            ));
        }
        let refuse = || {
            Error::argument(
                "sequence",
                format!(
                    "must be below the context's n_seq_max, {}",
                    self.sequences.len()
                ),
            )
        };
        self.sequences.get(sequence).ok_or_else(refuse)
    }

    /// Adds tokens to the end of one sequence.
    pub fn decode(&mut self, sequence: usize, tokens: &[Token]) -> Result<()> {
        self.sequence(sequence)?;
        let mut batch = Batch::new(usize::MAX, usize::MAX);
        batch.add_sequence(sequence, tokens)?;
        self.decode_batch(&batch)
    }

    /// Adds a batch's tokens to the ends of their sequences. A batch that is refused changes nothing.
    pub fn decode_batch(&mut self, batch: &Batch) -> Result<()> {
        for (&sequence, tokens) in &batch.sequences {
            let prompt = self.tokens(sequence)?.len() + tokens.len();
            let limit = self.model.preprocessor.model.max_len(prompt);
            if prompt > limit {
                return Err(Error::ContextOverflow { prompt, limit });
            }
            self.model
                .preprocessor
                .model
                .check_tokens("tokens", tokens.iter().copied())?;
        }
        self.make_room(batch.len())?;
        let mut rest: Vec<_> = batch
            .sequences
            .iter()
            .map(|(&slot, tokens)| (slot, &tokens[..]))
            .collect();
        while !rest.is_empty() {
            let mut room = self.batch;
            let mut shares = Vec::new();
            for (slot, left) in &mut rest {
                let tokens = left
                    .split_off(..left.len().min(room))
                    .expect("it is in range");
                room -= tokens.len();
                let start = self.sequences[*slot].tokens.len();
                shares.extend((!tokens.is_empty()).then_some(BatchEntry {
                    slot: *slot,
                    start,
                    tokens,
                    outputs: 1,
                }));
            }
            rest.retain(|(_, left)| !left.is_empty());
            self.step(&shares)?;
        }
        Ok(())
    }

    fn make_room(&mut self, more: usize) -> Result<()> {
        let needed = more
            + self
                .sequences
                .iter()
                .map(|sequence| sequence.tokens.len())
                .sum::<usize>();
        let limit = self.n_ctx();
        let cells = self.backend()?.shape().cells;
        if needed > limit {
            return Err(Error::ContextOverflow {
                prompt: needed,
                limit,
            });
        }
        if needed > cells {
            self.backend()?.grow(needed.max(2 * cells).min(limit))?;
        }
        match needed > self.backend()?.shape().cells {
            true => Err(Error::OutOfMemory(format!(
                "free memory does not hold a context of {needed} tokens"
            ))),
            false => Ok(()),
        }
    }

    fn step(&mut self, shares: &[BatchEntry<'_>]) -> Result<()> {
        let backend = self.backend()?;
        let lease = backend.resources().lease();
        let mut outcome = backend.decode(&lease, shares, &|| false);
        drop(lease);
        if outcome.is_ok() && (0..shares.len()).any(|index| has_nan(backend.logits(index, 0))) {
            outcome = Err(DecodeError::Failed("the model gave NaN".into()));
        }
        if let Err(DecodeError::Failed(reason)) = outcome {
            backend.scrub();
            self.clear();
            return Err(Error::Engine(format!("{reason}; the context is now empty")));
        }
        for (index, share) in shares.iter().enumerate() {
            let logits = self.backend()?.logits(index, 0).into();
            let sequence = &mut self.sequences[share.slot];
            sequence.tokens.extend(share.tokens);
            sequence.logits = Some(logits);
        }
        Ok(())
    }

    /// The tokens of a sequence.
    pub fn tokens(&self, sequence: usize) -> Result<&[Token]> {
        Ok(&self.sequence(sequence)?.tokens)
    }

    /// The model's score for each token that could come next in a sequence.
    pub fn logits(&self, sequence: usize) -> Result<&[f32]> {
        let refuse = || Error::argument("sequence", "has no logits; decode a token in it first");
        self.sequence(sequence)?
            .logits
            .as_deref()
            .ok_or_else(refuse)
    }

    /// Chooses a sequence's next token. It is not added until it is decoded.
    pub fn sample(&self, sequence: usize, chain: &mut SamplerChain) -> Result<Token> {
        chain.sample(
            self.logits(sequence)?.into(),
            self.tokens(sequence)?,
            &*self.model.preprocessor.model,
        )
    }

    /// Keeps the first `len` tokens of a sequence. A recurrent or sliding-window model can keep
    /// only all or none.
    pub fn truncate(&mut self, sequence: usize, len: usize) -> Result<()> {
        if len >= self.tokens(sequence)?.len() {
            return Ok(());
        }
        if len > 0 && self.backend()?.shape().rollback != Rollback::Anywhere {
            return Err(Error::argument(
                "len",
                "must be 0, since this model's cache cannot go back",
            ));
        }
        self.backend()?.truncate(sequence, len);
        self.sequences[sequence].tokens.truncate(len);
        self.sequences[sequence].logits = None;
        Ok(())
    }

    /// Empties every sequence.
    pub fn clear(&mut self) {
        self.sequences.fill(Sequence::default());
        if let Some(backend) = self
            .backend
            .as_mut()
            .filter(|backend| backend.shape().cells > 0)
        {
            backend.clear();
        }
    }
}

fn no_sequences() -> Error {
    Error::argument("embeddings", "is set, so this context has no sequences")
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&self.model).finish()
    }
}
