//! A model that reads text, from its folder to a GGUF file.

use std::path::Path;

use inferna_core::{OnProgress, Result};
use inferna_llama::{FileType, Gguf, TensorType};
use serde_json::Value;

use crate::architectures::identify;
use crate::description::Description;
use crate::folder::Folder;
use crate::gguf::{Metadata, Writer, write_gguf};
use crate::plan::plan;
use crate::task::Task;
use crate::vision::{self, Vision};
use crate::vocab::Vocabulary;
use crate::weights::Weights;
use crate::wordpiece::WordPieces;

pub(crate) struct TextModel {
    description: Description,
    pub task: Task,
    pub vision: Option<Vision>,
    is_multimodal: bool,
    /// `None` if we tokenize for it, and so llama.cpp need not be checked.
    vocabulary: Option<Vocabulary>,
}

impl TextModel {
    pub fn read(folder: &Folder, whole: &Value) -> Result<Self> {
        let model = identify(folder, whole)?;
        let task = Task::read(folder, &model)?;
        let mut description = model.description;
        let [size, width] = description.embeddings();
        let generation = folder.json("generation_config.json")?;
        let word_pieces = model.is_encoder.then(|| WordPieces::read(folder, size));
        let vocabulary = if let Some(pieces) = word_pieces.transpose()?.flatten() {
            pieces.describe(&mut description.metadata);
            task.describe(&mut description, None)?;
            None
        } else {
            let vocabulary =
                Vocabulary::read(folder, [&generation, &model.json], &description, &task)?;
            vocabulary.describe(&mut description.metadata);
            let name = vocabulary.safe_name(folder.title());
            description.metadata.set("general.name", name.as_str());
            task.describe(&mut description, vocabulary.chat_template())?;
            task.generates().then_some(vocabulary)
        };
        if task.generates() {
            describe_sampling(&generation, &mut description.metadata);
        }
        let sees = ["idefics3", "smolvlm"]
            .iter()
            .any(|kind| whole["model_type"] == *kind);
        if model.is_multimodal && !sees {
            let note =
                "only its text model is converted; for images or sound, use a GGUF repository";
            description.notes.push(note.into());
        }
        Ok(Self {
            description,
            task,
            vision: sees
                .then(|| Vision::read(folder, whole, width))
                .transpose()?,
            is_multimodal: model.is_multimodal,
            vocabulary,
        })
    }

    pub fn write(
        &self,
        folder: &Folder,
        mut metadata: Metadata,
        path: &Path,
        file_type: FileType,
        on_progress: OnProgress<'_>,
    ) -> Result<()> {
        let Description {
            tensors,
            unneeded,
            notes,
            ..
        } = &self.description;
        let weights = Weights::open(folder)?;
        // What comes before the names depends on the class that saved them.
        let embeddings = &tensors[0].sources[0].name;
        let roots = weights
            .names()
            .filter_map(|name| name.strip_suffix(embeddings));
        let root = roots.min_by_key(|root| root.len()).unwrap_or_default();
        let elsewhere = |name: &str| {
            let is_other_sense = match &self.vision {
                Some(_) => vision::is_its(name),
                None => self.is_multimodal && !name.starts_with(root),
            };
            is_other_sense || unneeded.iter().any(|part| name.contains(part))
        };
        let matrices = file_type.uniform().unwrap_or(TensorType::F16);
        let mut tensors = plan(tensors, root, &elsewhere, &weights, matrices, folder)?;
        metadata.extend(&self.description.metadata);
        self.task.describe_head(&mut metadata, &weights, folder)?;

        // A file with no tensors is enough for llama.cpp to tokenize, and to choose their formats.
        if self.vocabulary.is_some() || file_type.uniform().is_none() {
            Writer::create(path, &metadata, &[])?.finish()?;
        }
        if let Some(vocabulary) = &self.vocabulary {
            vocabulary.verify(path, folder)?;
        }
        if file_type.uniform().is_none() {
            // In the order of llama.cpp's quantizer, since a model's fingerprint depends on it.
            tensors.sort_by(|a, b| a.entry.place().cmp(&b.entry.place()));
            let matrices = tensors.iter_mut().filter(|tensor| tensor.is_matrix());
            let mut entries: Vec<_> = matrices.map(|tensor| &mut tensor.entry).collect();
            file_type.choose_formats(&Gguf::open(path)?, &mut entries)?;
        }
        for note in notes {
            tracing::warn!("{}: {note}", folder.title());
        }
        write_gguf(path, &metadata, &tensors, file_type.name(), on_progress)
    }
}

/// The defaults in `generation_config.json`.
fn describe_sampling(generation: &Value, metadata: &mut Metadata) {
    let number = |name| generation[name].as_f64().map(|value| value as f32);
    let greedy = (generation["do_sample"] == false).then_some(0.0);
    metadata.set_some("general.sampling.temp", greedy.or(number("temperature")));
    metadata.set_some("general.sampling.top_k", number("top_k").map(|k| k as i32));
    metadata.set_some("general.sampling.top_p", number("top_p"));
    metadata.set_some("general.sampling.min_p", number("min_p"));
    metadata.set_some(
        "general.sampling.penalty_repeat",
        number("repetition_penalty"),
    );
    let suppressed = generation["suppress_tokens"].as_array().map(|ids| {
        let ids = ids.iter().filter_map(|id| i32::try_from(id.as_u64()?).ok());
        ids.collect::<Vec<_>>()
    });
    metadata.set_some("tokenizer.ggml.suppress_tokens", suppressed);
}
