//! The handle to a loaded embedding model.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use inferna_core::{Batcher, Error, LoadOptions, Passage, Progress, Result, Token};
use inferna_llama::{Encoder, Head, Header, Model, normalized};

use super::tokenizer::EncoderTokenizer;
use super::{EmbedOptions, Embedding, EncoderOptions, Pooling, TextKind};

struct RunningEmbedder {
    batcher: Batcher,
    words: EncoderTokenizer,
    dimension: usize,
    pooling: Pooling,
    /// For a query and for a document.
    prefixes: [String; 2],
    /// For a text of neither kind.
    default_prefix: String,
    /// Whether the prefix's tokens count in the pooling.
    pools_prefix: bool,
    path: PathBuf,
}

/// A model that turns texts into vectors. Clones are cheap, and their calls share batches.
#[derive(Clone)]
pub struct Embedder(Arc<RunningEmbedder>);

impl Embedder {
    /// Loads a model, named in any of the ways that [`models`](crate::models) lists.
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(model, &EncoderOptions::new(), |_| Ok(()))
    }

    /// As [`load`](Self::load). An error from `on_progress` ends the load.
    pub fn load_with(
        model: impl AsRef<Path>,
        options: &EncoderOptions,
        mut on_progress: impl FnMut(Progress) -> Result<()>,
    ) -> Result<Self> {
        let (model, header, load) = super::load(
            model.as_ref(),
            crate::models::Kind::Embedding,
            options,
            &mut on_progress,
        )?;
        Self::new(model, &header, &load, options)
    }

    pub(crate) fn new(
        model: Arc<Model>,
        header: &Header,
        load: &LoadOptions,
        options: &EncoderOptions,
    ) -> Result<Self> {
        if header.is_reranker() {
            return Err(Error::InvalidModel(format!(
                "{} is a reranker, which scores pairs and gives no vectors",
                header.path.display()
            )));
        }
        let pooling = super::pooling(header, "pooling_type").unwrap_or(Pooling::Mean);
        let [query, document] = own_prefixes(header);
        let prefixes = [
            (&options.query_prefix, query),
            (&options.document_prefix, document),
        ]
        .map(|(given, own)| given.as_deref().unwrap_or(own).into());
        let words = EncoderTokenizer::new(&model, header)?;
        let head = Head::read(header, model.output_width())?;
        let encoder = Encoder::new(model, header, load, Some(head), false)?;
        let dimension = encoder.dimension();
        let batcher = Batcher::start(encoder, load.effective().n_batch)?;
        Ok(Self(Arc::new(RunningEmbedder {
            batcher,
            words,
            dimension,
            pooling,
            prefixes,
            default_prefix: header
                .text(super::DEFAULT_PREFIX_KEY)
                .unwrap_or_default()
                .into(),
            pools_prefix: header.metadata.get("inferna.embedding.pools_prefix")
                != Some(&false.into()),
            path: header.path.clone(),
        })))
    }

    /// The length of its vectors.
    pub fn dimension(&self) -> usize {
        self.0.dimension
    }

    /// The most tokens in a text, counting its prefix and the marks around it.
    pub fn max_tokens(&self) -> usize {
        self.0.words.limit
    }

    /// The model's own pooling.
    pub fn pooling(&self) -> Pooling {
        self.0.pooling
    }

    /// What goes before a text of this kind.
    pub fn prefix(&self, kind: TextKind) -> &str {
        &self.0.prefixes[usize::from(kind == TextKind::Document)]
    }

    /// The tokens of a text, without a prefix or the marks around it.
    pub fn tokenize(&self, text: &str) -> Result<Vec<Token>> {
        self.0.words.of("text", text)
    }

    /// The vector of one text.
    pub fn embed(&self, text: &str, options: &EmbedOptions) -> Result<Vec<f32>> {
        Ok(self.embed_batch(&[text], options)?.remove(0))
    }

    /// The vector of each text, in order.
    pub fn embed_batch(
        &self,
        texts: &[impl AsRef<str>],
        options: &EmbedOptions,
    ) -> Result<Vec<Vec<f32>>> {
        pollster::block_on(self.submit(texts, options)?)
    }

    /// Starts [`embed_batch`](Self::embed_batch), for async code. Dropping the future cancels it.
    pub fn submit<T: AsRef<str>>(
        &self,
        texts: &[T],
        options: &EmbedOptions,
    ) -> Result<impl Future<Output = Result<Vec<Vec<f32>>>> + Send + use<T>> {
        Ok(self.submit_counted(texts, options)?.1)
    }

    /// With the number of tokens that the model reads.
    #[doc(hidden)]
    pub fn submit_counted<T: AsRef<str>>(
        &self,
        texts: &[T],
        options: &EmbedOptions,
    ) -> Result<(
        usize,
        impl Future<Output = Result<Vec<Vec<f32>>>> + Send + use<T>,
    )> {
        let words = &self.0.words;
        let prefix = options
            .kind
            .map_or(&*self.0.default_prefix, |kind| self.prefix(kind));
        let [before, after] = &words.frame;
        let skipped = match self.0.pools_prefix || prefix.is_empty() {
            true => 0,
            false => before.len() + words.of("prefix", prefix)?.len(),
        };
        let passage = |(index, text): (usize, &T)| {
            let name = if texts.len() == 1 {
                "text".into()
            } else {
                format!("texts[{index}]")
            };
            let own = words.fitted(
                &name,
                &[prefix, text.as_ref()].concat(),
                before.len() + after.len(),
                options.effective().truncate,
            )?;
            let tokens = [&before[..], &own, after].concat();
            match tokens.len() {
                0 => Err(Error::argument(name, "is empty")),
                second => Ok(Passage {
                    tokens,
                    second,
                    skipped: skipped.min(second - 1),
                    pooling: options.pooling.unwrap_or(self.0.pooling),
                }),
            }
        };
        let passages = texts
            .iter()
            .enumerate()
            .map(passage)
            .collect::<Result<Vec<_>>>()?;
        let tokens = passages.iter().map(|passage| passage.tokens.len()).sum();
        let work = self.0.batcher.submit(passages)?;
        let normalize = options.effective().normalize;
        let owner = self.clone();
        Ok((tokens, async move {
            let vectors = work.await?;
            drop(owner);
            Ok(match normalize {
                true => vectors.into_iter().map(normalized).collect(),
                false => vectors,
            })
        }))
    }

    pub(crate) fn embedding(&self, text: &str) -> Result<Embedding> {
        Ok(Embedding {
            vector: self.embed(text, &EmbedOptions::new())?,
            dimension: self.dimension(),
        })
    }

    /// Frees the model now, for every clone. Running and later calls get [`Error::Closed`].
    pub fn close(&self) {
        self.0.batcher.close();
    }
}

impl fmt::Debug for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Embedder").field(&self.0.path).finish()
    }
}

/// Those that the model's files gave, or those of a family whose files give none.
fn own_prefixes(header: &Header) -> [&str; 2] {
    let name = header
        .text("general.name")
        .unwrap_or_default()
        .to_lowercase();
    let has = |wanted: &str| name.split(['-', '_', ' ', '/']).any(|word| word == wanted);
    let family = match () {
        () if has("e5") && !has("instruct") => ["query: ", "passage: "],
        () if has("nomic") && has("text") => ["search_query: ", "search_document: "],
        () => ["", ""],
    };
    let own =
        ["query", "document"].map(|kind| header.text(&format!("inferna.embedding.{kind}_prefix")));
    if own == [None; 2] {
        family
    } else {
        own.map(Option::unwrap_or_default)
    }
}
