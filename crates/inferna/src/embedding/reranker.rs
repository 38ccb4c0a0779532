//! The handle to a loaded cross-encoder, or to a language model that answers yes or no.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use inferna_core::{Batcher, Error, Passage, Progress, Result, Token};
use inferna_llama::{Encoder, HEAD_KEY, Head, Header, Model};

use super::pairs::PairLayout;
use super::tokenizer::EncoderTokenizer;
use super::{EncoderOptions, Pooling};

struct RunningReranker {
    batcher: Batcher,
    words: EncoderTokenizer,
    layout: PairLayout,
    pooling: Pooling,
    path: PathBuf,
}

/// A model that reads a query with a document. Clones are cheap, and their calls share batches.
#[derive(Clone)]
pub struct Reranker(Arc<RunningReranker>);

impl Reranker {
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
        for (name, prefix) in [
            ("query_prefix", &options.query_prefix),
            ("document_prefix", &options.document_prefix),
        ] {
            prefix.as_ref().map_or(Ok(()), |_| {
                Err(Error::argument(name, "a reranker has no prefixes"))
            })?;
        }
        let (model, header, load) = super::load(
            model.as_ref(),
            crate::models::Kind::Reranking,
            options,
            &mut on_progress,
        )?;
        let head = head(&model, &header)?;
        let words = EncoderTokenizer::new(&model, &header)?;
        let layout = PairLayout::new(&model, &header, &words)?;
        let pooling = super::pooling(&header, "classifier.pooling_type").unwrap_or(Pooling::Last);
        let batcher = Batcher::start(
            Encoder::new(model, &header, &load, head, words.has_segments)?,
            load.effective().n_batch,
        )?;
        Ok(Self(Arc::new(RunningReranker {
            batcher,
            words,
            layout,
            pooling,
            path: header.path,
        })))
    }

    /// The model's logit for how well `document` answers `query`. Higher is better. For a model
    /// that answers yes or no, it is the log-odds of yes.
    pub fn score(&self, query: &str, document: &str) -> Result<f32> {
        Ok(self.scores(query, &[document], false)?[0])
    }

    /// Each document's score, in order. With `truncate`, one that is too long is cut, not refused.
    pub fn scores(
        &self,
        query: &str,
        documents: &[impl AsRef<str>],
        truncate: bool,
    ) -> Result<Vec<f32>> {
        pollster::block_on(self.submit(query, documents, truncate)?)
    }

    /// Starts [`scores`](Self::scores), for async code. Dropping the future cancels it.
    pub fn submit<T: AsRef<str>>(
        &self,
        query: &str,
        documents: &[T],
        truncate: bool,
    ) -> Result<impl Future<Output = Result<Vec<f32>>> + Send + use<T>> {
        let RunningReranker {
            words,
            layout,
            pooling,
            ..
        } = &*self.0;
        let start = layout.start(words, query, truncate)?;
        let passage = |(index, document): (usize, &T)| {
            let name = if documents.len() == 1 {
                "document".into()
            } else {
                format!("documents[{index}]")
            };
            let rest = layout.rest(words, start.len(), &name, document.as_ref(), truncate)?;
            let passage = Passage {
                tokens: [&start[..], &rest].concat(),
                second: start.len(),
                pooling: *pooling,
                skipped: 0,
            };
            (!passage.tokens.is_empty())
                .then_some(passage)
                .ok_or_else(|| Error::argument(name, "is empty"))
        };
        let work = self.0.batcher.submit(
            documents
                .iter()
                .enumerate()
                .map(passage)
                .collect::<Result<_>>()?,
        )?;
        let owner = self.clone();
        Ok(async move {
            let scores = work.await;
            drop(owner);
            scores.map(|scores| scores.concat())
        })
    }

    /// Frees the model now, for every clone. Running and later calls get [`Error::Closed`].
    pub fn close(&self) {
        self.0.batcher.close();
    }
}

/// What makes a score of a pair's vector. `None` if llama.cpp's graph does.
fn head(model: &Model, header: &Header) -> Result<Option<Head>> {
    let refuse = |fault| Error::InvalidModel(format!("{} {fault}", header.path.display()));
    let answer = |word: &str| {
        let id = header
            .metadata
            .get(&format!("inferna.reranker.{word}_token_id"))?;
        Token::try_from(id.as_u64()?).ok()
    };
    let spelled = |word| match model.tokenize_rest([word])?[..] {
        [token] => Ok(token),
        _ => Err(refuse("has no tokens for yes and no")),
    };
    let head = match answer("yes") {
        _ if !header.is_reranker() => return Err(refuse("is not a reranker")),
        _ if header.metadata.contains_key(HEAD_KEY) => Head::read(header, model.output_width())?,
        Some(yes) => Head::verdict(header, yes, answer("no"))?,
        None if header.architecture() == "bert" && !header.has_tensor("cls.weight") => {
            return Err(refuse(
                "was converted without its pooler, so its scores would be wrong; name its safetensors repository instead",
            ));
        }
        None if !header.is_causal() => return Ok(None),
        None if header.has_tensor("cls.output.weight") => Head::classifier(header)?,
        None => Head::verdict(header, spelled("yes")?, Some(spelled("no")?))?,
    };
    match head.width() {
        1 => Ok(Some(head)),
        _ => Err(refuse("gives more than one score for a pair")),
    }
}

impl fmt::Debug for Reranker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reranker").field(&self.0.path).finish()
    }
}
