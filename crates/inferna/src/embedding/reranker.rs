//! The handle to a loaded cross-encoder.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use inferna_core::{Batcher, Error, Passage, Progress, Result};
use inferna_llama::Encoder;

use super::tokenizer::EncoderTokenizer;
use super::{EncoderOptions, Pooling};

struct RunningReranker {
    batcher: Batcher,
    words: EncoderTokenizer,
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
        let (model, header, load) = super::load(model.as_ref(), options, &mut on_progress)?;
        let fault = match () {
            () if !header.is_reranker() => Some("is not a reranker"),
            () if header.is_causal() => {
                Some("reranks by generating text, and only cross-encoders are supported")
            }
            () if header.architecture() == "bert" && !header.has_tensor("cls.weight") => Some(
                "was converted without its pooler, so its scores would be wrong; name its safetensors repository instead",
            ),
            () => None,
        };
        fault.map_or(Ok(()), |fault| {
            Err(Error::InvalidModel(format!(
                "{} {fault}",
                header.path.display()
            )))
        })?;
        let words = EncoderTokenizer::new(&model, &header)?;
        let batcher = Batcher::start(
            Encoder::new(model, &header, &load, true)?,
            load.effective().n_batch,
        )?;
        Ok(Self(Arc::new(RunningReranker {
            batcher,
            words,
            path: header.path,
        })))
    }

    /// The model's logit for how well `document` answers `query`. Higher is better.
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
        let words = &self.0.words;
        let ([before, between, after], marks) = (&words.frame, words.frame.concat().len());
        // A query that is cut leaves half the room to the document.
        let query = words.fitted(
            "query",
            query,
            if truncate { words.limit / 2 } else { marks },
            truncate,
        )?;
        let passage = |(index, document): (usize, &T)| {
            let name = if documents.len() == 1 {
                "document".into()
            } else {
                format!("documents[{index}]")
            };
            let own = words.fitted(&name, document.as_ref(), marks + query.len(), truncate)?;
            let tokens = [&before[..], &query, between, &own, after].concat();
            let passage = Passage {
                second: tokens.len() - own.len() - after.len(),
                tokens,
                pooling: Pooling::Cls,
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

impl fmt::Debug for Reranker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reranker").field(&self.0.path).finish()
    }
}
