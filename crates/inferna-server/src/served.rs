//! A loaded model of any kind.

use std::sync::Arc;

use inferna::Llm;
use inferna::embedding::{EmbedOptions, Embedder, Reranker};
use inferna::images::{DrawOptions, ImageModel};
use inferna::models::Kind;
use inferna::speech::{TranscribeOptions, Transcriber};

use crate::voices::Speak;

/// A model that does not keep the defaults for its requests itself.
#[derive(Clone)]
pub(crate) struct WithDefaults<M, O> {
    pub model: M,
    pub defaults: Arc<O>,
}

pub(crate) type EmbeddingModel = WithDefaults<Embedder, EmbedOptions>;
pub(crate) type SpeechModel = WithDefaults<Transcriber, TranscribeOptions>;
pub(crate) type DiffusionModel = WithDefaults<ImageModel, DrawOptions>;

/// The type that one variant of `ServedModel` holds.
pub(crate) trait Servable: Sized {
    const KIND: Kind;

    fn from_served(model: ServedModel) -> Option<Self>;
}

macro_rules! served_models {
    ($($kind:ident($type:ty),)*) => {
        /// A handle to a loaded model. It has a variant for each `Kind`.
        #[derive(Clone)]
        pub(crate) enum ServedModel {
            $($kind($type),)*
        }

        $(impl Servable for $type {
            const KIND: Kind = Kind::$kind;

            fn from_served(model: ServedModel) -> Option<Self> {
                match model {
                    ServedModel::$kind(model) => Some(model),
                    _ => None,
                }
            }
        })*
    };
}

served_models! {
    Text(Llm),
    Embedding(EmbeddingModel),
    Reranking(Reranker),
    Transcription(SpeechModel),
    Voice(Arc<dyn Speak>),
    Image(DiffusionModel),
}
