//! Whether a model writes, embeds or reranks, from its class and its sentence-transformers files.

use inferna_chat::{Jinja, Renderer, Variables};
use inferna_core::Result;
use inferna_llama::{HEAD_KEY, RERANK_TEMPLATE_KEY, TensorType};
use serde_json::{Value, json};

use crate::architectures::{Class, Identified};
use crate::config::Config;
use crate::description::Description;
use crate::folder::{Folder, MODULES, SINGLE, is_module_folder};
use crate::gguf::Metadata;
use crate::plan::{Planned, plan};
use crate::tensors::{Tensor, weight};
use crate::weights::Weights;

/// llama.cpp's numbers for the ways to pool, by their names and flags in sentence-transformers.
const POOLINGS: [(&str, &str, u32); 3] = [
    ("mean", "pooling_mode_mean_tokens", MEAN),
    ("cls", "pooling_mode_cls_token", 2),
    ("lasttoken", "pooling_mode_lasttoken", LAST),
];
const MEAN: u32 = 1;
const LAST: u32 = 3;
const RANK: u32 = 4;

pub(crate) fn pooling_id(name: &str) -> Option<u32> {
    let mut known = POOLINGS.iter();
    known
        .find(|(own, flag, _)| [*own, *flag].contains(&name))
        .map(|(.., id)| *id)
}

/// A step after the pooling.
struct Layer {
    /// Its name under `HEAD_KEY`.
    kind: &'static str,
    /// The folder of its weights, which is empty for the model's own, and those weights.
    weights: Option<(String, Tensor)>,
}

#[derive(Default)]
pub(crate) struct Task {
    /// `None` for a model that writes text, or whose graph in llama.cpp scores.
    pooling: Option<u32>,
    scores: bool,
    head: Vec<Layer>,
    /// The ids of the answers yes and no, for a language model that reranks.
    verdict: Option<[Option<u32>; 2]>,
    pools_prompt: bool,
    /// `config_sentence_transformers.json`.
    settings: Value,
    /// `sentence_bert_config.json`.
    pub input: Value,
}

impl Task {
    pub fn read(folder: &Folder, model: &Identified) -> Result<Self> {
        let mut task = Self {
            pools_prompt: true,
            settings: folder.json("config_sentence_transformers.json")?,
            input: folder.json("sentence_bert_config.json")?,
            ..Self::default()
        };
        let [vocabulary, mut width] = model.description.embeddings();
        if model.class == Class::Classifier {
            let labels = model.json["id2label"].as_object();
            if let labels @ (0 | 2..) = labels.map_or(2, |labels| labels.len()) {
                return Err(folder.damaged(format!(
                    "it is a classifier with {labels} labels, and a reranker has one"
                )));
            }
            task.scores = true;
            if !model.is_encoder {
                task.pooling = Some(LAST);
                task.add("linear", "", weight("score", "", &[1, width]));
            }
            return Ok(task);
        }
        for module in folder.json(MODULES)?.as_array().into_iter().flatten() {
            let kind = module["type"].as_str().unwrap_or_default();
            let kind = kind.rsplit('.').next().unwrap_or_default();
            let path = module["path"].as_str().unwrap_or_default();
            if kind == "Transformer" && path.is_empty() {
                continue;
            }
            if !is_module_folder(path) {
                return Err(folder.unsupported(format!("it has a {kind} module in {path:?}")));
            }
            let config = Config {
                json: folder.json(&format!("{path}/config.json"))?,
                folder,
            };
            match kind {
                "Pooling" if task.pooling.is_none() => task.read_pooling(&config)?,
                "Dense" if task.pooling.is_some() => {
                    width = task.read_dense(&config, path, width)?
                }
                "LayerNorm" if task.pooling.is_some() => {
                    task.add("layer_norm", path, weight("norm", "", &[width]).bias(true));
                }
                "Normalize" => task.add_step("normalize"),
                "Dropout" => {}
                "LogitScore" if model.class == Class::LanguageModel => {
                    let id = |key| {
                        config.json[key]
                            .as_u64()
                            .filter(|id| *id < vocabulary as u64)
                    };
                    let ids =
                        ["true_token_id", "false_token_id"].map(|key| id(key).map(|id| id as u32));
                    config.check("true_token_id", ids[0].is_some())?;
                    config.check(
                        "false_token_id",
                        ids[1].is_some() || config.json["false_token_id"].is_null(),
                    )?;
                    (task.scores, task.pooling, task.verdict) = (true, Some(LAST), Some(ids));
                }
                _ => return Err(folder.unsupported(format!("it has a {kind} module"))),
            }
        }
        // The caller chooses whether the result is normalized.
        task.head.pop_if(|layer| layer.kind == "normalize");
        if task.pooling.is_none() && (model.is_encoder || model.class == Class::Bare) {
            task.pooling = Some(MEAN);
        }
        if task.scores && task.verdict.is_none() && width != 1 {
            return Err(
                folder.damaged(format!("it gives {width} scores, and a reranker gives one"))
            );
        }
        Ok(task)
    }

    fn add(&mut self, kind: &'static str, path: &str, tensor: Tensor) {
        let weights = Some((path.into(), tensor));
        self.head.push(Layer { kind, weights });
    }

    fn add_step(&mut self, kind: &'static str) {
        self.head.push(Layer {
            kind,
            weights: None,
        });
    }

    fn read_pooling(&mut self, config: &Config<'_>) -> Result<()> {
        let modes: Vec<_> = match &config.json["pooling_mode"] {
            Value::String(mode) => vec![mode.as_str()],
            Value::Array(modes) => modes.iter().filter_map(Value::as_str).collect(),
            _ => {
                let flags = config.json.as_object().into_iter().flatten();
                let flags =
                    flags.filter(|(key, on)| key.starts_with("pooling_mode_") && **on == true);
                flags.map(|(key, _)| key.as_str()).collect()
            }
        };
        let known = match modes[..] {
            [] => Some(MEAN),
            [mode] => pooling_id(mode),
            _ => None,
        };
        self.pools_prompt = config.json["include_prompt"] != false;
        self.pooling = Some(known.ok_or_else(|| {
            config.folder.unsupported(format!(
                "it pools by {}, and inferna by the mean, the first token or the last",
                modes.join(" and ")
            ))
        })?);
        Ok(())
    }

    /// Returns the width of what the layer gives.
    fn read_dense(&mut self, config: &Config<'_>, path: &str, width: usize) -> Result<usize> {
        config.only(json!({"use_residual": false, "module_input_name": "sentence_embedding"}))?;
        config.check("in_features", config.size("in_features")? == width)?;
        let outputs = config.size("out_features")?;
        let linear = weight("linear", "", &[outputs, width]);
        self.add("linear", path, linear.bias(config.json["bias"] != false));
        let activation = config.json["activation_function"]
            .as_str()
            .unwrap_or("Tanh");
        match activation.rsplit('.').next().unwrap_or_default() {
            "Identity" => {}
            "Tanh" => self.add_step("tanh"),
            "ReLU" => self.add_step("relu"),
            "GELU" => self.add_step("gelu"),
            "Sigmoid" => self.add_step("sigmoid"),
            _ => config.supported("activation_function", false)?,
        }
        self.scores = config.json["module_output_name"] == "scores";
        Ok(outputs)
    }

    pub fn generates(&self) -> bool {
        self.pooling.is_none() && !self.scores
    }

    /// The files of the layers that have their own.
    pub fn weight_files(&self) -> impl Iterator<Item = String> {
        let folders = self.head.iter().filter_map(|layer| layer.weights.as_ref());
        let folders = folders.filter(|(path, _)| !path.is_empty());
        folders.map(|(path, _)| format!("{path}/{SINGLE}"))
    }

    /// Adds its settings, and takes out an output layer that is not used.
    pub fn describe(&self, model: &mut Description, chat_template: Option<&str>) -> Result<()> {
        if self.generates() {
            return Ok(());
        }
        if self.verdict.is_none() {
            model
                .tensors
                .retain(|tensor| tensor.name != "output.weight");
            model.skip(&["score.weight"]);
        }
        let prompts = &self.settings["prompts"];
        let prompt = |names: &[&str]| {
            let mut prompts = names.iter().filter_map(|name| prompts[*name].as_str());
            prompts.find(|prompt| !prompt.is_empty())
        };
        let default = self.settings["default_prompt_name"].as_str();
        let default = default.and_then(|name| prompt(&[name]));
        model
            .metadata
            .set_some("inferna.embedding.default_prefix", default);
        if !self.scores {
            model.set("pooling_type", self.pooling.unwrap_or(MEAN));
            let metadata = &mut model.metadata;
            metadata.set_some("inferna.embedding.query_prefix", prompt(&["query"]));
            metadata.set_some(
                "inferna.embedding.document_prefix",
                prompt(&["document", "passage", "corpus"]),
            );
            metadata.set_some(
                "inferna.embedding.pools_prefix",
                (!self.pools_prompt).then_some(false),
            );
            return Ok(());
        }
        model.set("pooling_type", RANK);
        if let Some(pooling) = self.pooling {
            model.set("classifier.pooling_type", pooling);
        }
        for (answer, id) in ["yes", "no"].iter().zip(self.verdict.unwrap_or_default()) {
            model
                .metadata
                .set_some(&format!("inferna.reranker.{answer}_token_id"), id);
        }
        let takes_messages = self.input["modality_config"]["message"].is_object();
        let knows_pairs = |source: &&str| {
            ["\"document\"", "'document'"]
                .iter()
                .any(|role| source.contains(role))
        };
        if let Some(source) = chat_template.filter(|source| takes_messages || knows_pairs(source)) {
            let template = self.pair_template(source, default)?;
            model.metadata.set(RERANK_TEMPLATE_KEY, template.as_str());
        }
        Ok(())
    }

    /// The prompt for a pair, with `{query}` and `{document}` in their places, as llama.cpp has it.
    fn pair_template(&self, source: &str, instruction: Option<&str>) -> Result<String> {
        let messages = instruction.map(|text| ("system", text)).into_iter();
        let messages = messages.chain([("query", "{query}"), ("document", "{document}")]);
        let messages = messages.map(|(role, content)| json!({"role": role, "content": content}));
        let extra = self.input["processing_kwargs"]["chat_template"].as_object();
        let mut variables: Variables = extra.cloned().unwrap_or_default();
        variables.insert("messages".into(), messages.collect());
        Jinja::new(source)?.render(&variables)
    }

    /// Adds the layers after the pooling, with their weights.
    pub fn describe_head(
        &self,
        metadata: &mut Metadata,
        own: &Weights,
        folder: &Folder,
    ) -> Result<()> {
        for (index, layer) in self.head.iter().enumerate() {
            let Some((path, tensor)) = &layer.weights else {
                continue;
            };
            let apart = (!path.is_empty())
                .then(|| Weights::of_files(folder, &[format!("{path}/{SINGLE}")]));
            let apart = apart.transpose()?;
            let weights = apart.as_ref().unwrap_or(own);
            let tensors = std::slice::from_ref(tensor);
            let parts = plan(
                tensors,
                "",
                &|_| path.is_empty(),
                weights,
                TensorType::F32,
                folder,
            )?;
            let zeros = || Ok(vec![0f32; tensor.shape[0]]);
            metadata.set(&format!("{HEAD_KEY}.{index}.weight"), parts[0].values()?);
            metadata.set(
                &format!("{HEAD_KEY}.{index}.bias"),
                parts.get(1).map_or_else(zeros, Planned::values)?,
            );
        }
        let kinds = Vec::from_iter(self.head.iter().map(|layer| layer.kind));
        metadata.set_some(HEAD_KEY, (!kinds.is_empty()).then_some(kinds));
        Ok(())
    }
}
