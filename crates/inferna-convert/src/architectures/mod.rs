//! The architectures that can be converted. Each has one function that describes it.

mod bert;
mod decoder;
mod gemma;
mod gpt2;
mod granite;
mod lfm2;
mod llama;
mod phi;
mod qwen;

use inferna_core::Result;
use serde_json::Value;

use crate::config::Config;
use crate::description::Description;
use crate::folder::{Folder, MODULES};

type Describe = fn(&mut Config<'_>) -> Result<Description>;

/// What an architecture's checkpoints are for.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Text, and with other heads vectors or scores.
    Decoder,
    Encoder,
    /// It also sees or hears, and its `text_config` is that of a decoder.
    Multimodal,
}

/// Its name for people, how transformers' names of its classes start, and its `model_type`.
struct Architecture(&'static str, &'static str, &'static str, Kind, Describe);

#[rustfmt::skip]
const ARCHITECTURES: &[Architecture] = {
    use Kind::{Decoder, Encoder, Multimodal};
    &[
        Architecture("Gemma 3", "Gemma3", "gemma3_text", Decoder, gemma::gemma3),
        Architecture("Gemma 3", "Gemma3", "gemma3", Multimodal, gemma::gemma3),
        Architecture("Gemma 4", "Gemma4", "gemma4_text", Decoder, gemma::gemma4),
        Architecture("Gemma 4", "Gemma4", "gemma4", Multimodal, gemma::gemma4),
        Architecture("Gemma 4", "Gemma4Unified", "gemma4_unified_text", Decoder, gemma::gemma4),
        Architecture("Gemma 4", "Gemma4Unified", "gemma4_unified", Multimodal, gemma::gemma4),
        Architecture("GPT-2", "GPT2", "gpt2", Decoder, gpt2::gpt2),
        Architecture("Granite", "Granite", "granite", Decoder, granite::dense),
        Architecture("Granite", "GraniteMoe", "granitemoe", Decoder, granite::experts),
        Architecture("Granite", "GraniteMoeShared", "granitemoeshared", Decoder, granite::experts),
        Architecture("Granite", "GraniteMoeHybrid", "granitemoehybrid", Decoder, granite::hybrid),
        Architecture("Idefics3", "Idefics3", "idefics3", Multimodal, llama::in_idefics3),
        Architecture("Idefics3", "SmolVLM", "smolvlm", Multimodal, llama::in_idefics3),
        Architecture("LFM2", "Lfm2", "lfm2", Decoder, lfm2::dense),
        Architecture("LFM2", "Lfm2Moe", "lfm2_moe", Decoder, lfm2::experts),
        Architecture("Llama", "Llama", "llama", Decoder, llama::llama),
        Architecture("Mistral", "Mistral", "mistral", Decoder, llama::mistral),
        Architecture("Mistral", "Mistral3", "mistral3", Multimodal, llama::in_mistral3),
        Architecture("Mixtral", "Mixtral", "mixtral", Decoder, llama::mixtral),
        Architecture("Phi-3, Phi-4", "Phi3", "phi3", Decoder, phi::phi3),
        Architecture("Qwen2", "Qwen2", "qwen2", Decoder, qwen::qwen2),
        Architecture("Qwen3", "Qwen3", "qwen3", Decoder, qwen::qwen3),
        Architecture("Qwen3-MoE", "Qwen3Moe", "qwen3_moe", Decoder, qwen::qwen3_moe),
        Architecture("Qwen3.5", "Qwen3_5", "qwen3_5_text", Decoder, qwen::qwen35),
        Architecture("Qwen3.5", "Qwen3_5", "qwen3_5", Multimodal, qwen::qwen35),
        Architecture("Qwen3.5", "Qwen3_5Moe", "qwen3_5_moe_text", Decoder, qwen::qwen35_moe),
        Architecture("Qwen3.5", "Qwen3_5Moe", "qwen3_5_moe", Multimodal, qwen::qwen35_moe),
        Architecture("SmolLM3", "SmolLM3", "smollm3", Decoder, llama::smollm3),
        Architecture("BERT", "Bert", "bert", Encoder, bert::bert),
        Architecture("ModernBERT", "ModernBert", "modernbert", Encoder, bert::modern),
        Architecture("RoBERTa", "Roberta", "roberta", Encoder, bert::roberta),
        Architecture("XLM-RoBERTa", "XLMRoberta", "xlm-roberta", Encoder, bert::roberta),
    ]
};

/// What a class adds to its architecture, by how its name ends.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Class {
    LanguageModel,
    Bare,
    Classifier,
}

impl Class {
    /// Also the rest of the name.
    fn of(name: &str) -> Option<(&str, Self)> {
        let endings = [
            ("ForCausalLM", Self::LanguageModel),
            ("ForConditionalGeneration", Self::LanguageModel),
            ("LMHeadModel", Self::LanguageModel),
            ("ForSequenceClassification", Self::Classifier),
            ("ForMaskedLM", Self::Bare),
            ("ForPreTraining", Self::Bare),
            ("Model", Self::Bare),
        ];
        let mut endings = endings.into_iter();
        let (start, class) =
            endings.find_map(|(end, class)| Some((name.strip_suffix(end)?, class)))?;
        Some((start.trim_end_matches("Text"), class))
    }
}

/// A checkpoint whose architecture is known.
pub(crate) struct Identified {
    pub description: Description,
    pub class: Class,
    pub is_encoder: bool,
    pub is_multimodal: bool,
    /// The settings of its text model.
    pub json: Value,
}

pub(crate) fn identify(folder: &Folder, whole: &Value) -> Result<Identified> {
    let (name, model_type) = (
        whole["architectures"][0].as_str(),
        whole["model_type"].as_str(),
    );
    let named = name.and_then(Class::of);
    // A model with its own code may keep another's `model_type`, so both have to agree.
    let found = ARCHITECTURES
        .iter()
        .find(|Architecture(_, start, own_type, ..)| {
            let same_class = named.is_some_and(|(named, _)| named == *start);
            model_type.map_or(same_class, |kind| {
                kind == *own_type && (same_class || name.is_none())
            })
        });
    let Some(Architecture(.., kind, describe)) = found else {
        let what = name.or(model_type);
        let what =
            what.ok_or_else(|| folder.damaged("it has no config.json that names an architecture"))?;
        let of_type = model_type.map_or(String::new(), |kind| format!(" ({kind})"));
        let offer = offer(folder, what, named.map(|(_, class)| class));
        return Err(folder.unsupported(format!("it is a {what}{of_type}, and {offer}")));
    };
    let class = match (named, kind) {
        (Some((_, class)), _) => class,
        (None, Kind::Encoder) => Class::Bare,
        (None, _) => Class::LanguageModel,
    };
    let mut config = Config {
        json: whole.clone(),
        folder,
    };
    for key in ["quantization_config", "quantization"] {
        if !whole[key].is_null() {
            return Err(folder.unsupported("it has weights that are already quantised"));
        }
    }
    if *kind == Kind::Multimodal {
        config.check("text_config", whole["text_config"].is_object())?;
        config.json = whole["text_config"].clone();
        for key in ["tie_word_embeddings", "eos_token_id", "id2label"] {
            if let Some(outer) = whole.get(key) {
                config.json[key] = outer.clone();
            }
        }
    }
    config.json["architectures"] = whole["architectures"].clone();
    Ok(Identified {
        description: describe(&mut config)?,
        class,
        is_encoder: *kind == Kind::Encoder,
        is_multimodal: *kind == Kind::Multimodal,
        json: config.json,
    })
}

/// What can be converted, of the kind that this model seems to be.
fn offer(folder: &Folder, name: &str, class: Option<Class>) -> String {
    let list = |encoders: bool| {
        let listed = ARCHITECTURES
            .iter()
            .filter(|known| (known.3 == Kind::Encoder) == encoders);
        let mut names: Vec<_> = listed.map(|known| known.0).collect();
        names.dedup();
        names.join(", ")
    };
    let generates = class == Some(Class::LanguageModel) && !folder.path.join(MODULES).exists();
    match () {
        () if ["CTC", "Speech", "Wav2Vec", "ASR"]
            .iter()
            .any(|part| name.contains(part)) =>
        {
            "the speech models that inferna converts are Whisper's".into()
        }
        () if generates => format!(
            "the language models that inferna converts are {}",
            list(false)
        ),
        () => format!(
            "the embedders and rerankers that inferna converts are {}, and those built on {}",
            list(true),
            list(false)
        ),
    }
}
