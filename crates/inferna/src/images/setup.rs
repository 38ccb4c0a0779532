//! The files that a picture was drawn with. Its PNG has only their names, and the cache has where
//! they are, so that a picture which is shared tells nothing of the machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use inferna_core::{DrawOptions, ImageLoadOptions};
use inferna_hub::{Records, Settings, expand_home};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::files::stem;

pub(super) type Fields = Vec<(String, String)>;

pub(super) const HASH: &str = "Model hash";
pub(super) const MODEL: &str = "Model";
pub(super) const LORA: &str = "Lora";
/// The key of the record of where the files are.
pub(super) const SETUP: &str = "Setup";
const HIGH_NOISE_LORA: &str = "High noise Lora";
const INVERSIONS: &str = "TI";
/// The fields for `ImageLoadOptions::parts`, in its order.
const PARTS: [&str; 11] = [
    "Diffusion model",
    "High noise model",
    "VAE",
    "TAESD",
    "Clip L",
    "Clip G",
    "Clip vision",
    "T5",
    "LLM",
    "LLM vision",
    "Control model",
];
const LOADING: [&str; 3] = ["Weight type", "Prediction", "Zero cond t"];

/// Whether a field of a PNG's settings is one of those that name files, or how they were loaded.
pub(super) fn is_setup(field: &str) -> bool {
    let lists = [
        &[HASH, MODEL, SETUP, LORA, HIGH_NOISE_LORA, INVERSIONS][..],
        &PARTS,
        &LOADING,
    ];
    lists.iter().any(|list| list.contains(&field))
}

pub(super) fn field<'a>(fields: &'a Fields, name: &str) -> Option<&'a str> {
    let found = fields.iter().find(|(own, _)| own == name);
    found.map(|(_, value)| value.as_str())
}

/// A name that still holds from another working folder.
pub(super) fn lasting(name: &Path) -> PathBuf {
    let path = expand_home(name.into());
    let absolute = std::path::absolute(&path).ok().filter(|_| path.exists());
    absolute.unwrap_or(path)
}

/// The names that were given.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Named {
    pub model: Option<PathBuf>,
    pub loading: ImageLoadOptions,
    /// Only those that name files.
    pub drawing: DrawOptions,
}

impl Named {
    /// What a picture was drawn with, if that was on this machine. Of any other, only its model may be known.
    pub fn recall(fields: &Fields) -> Option<Self> {
        let records = Records::new(&Settings::from_env());
        let record = |key| records.get(&format!("{key} {}", field(fields, key)?.to_lowercase()));
        serde_json::from_str(&record(SETUP).or_else(|| record(HASH))?).ok()
    }
}

pub(super) struct Setup {
    named: Named,
    fields: Fields,
    /// The file that stands for the model.
    hashed: Option<PathBuf>,
    hash: OnceLock<Option<String>>,
    records: Records,
}

impl Setup {
    pub fn new(
        model: Option<&Path>,
        name: &str,
        given: &ImageLoadOptions,
        hashed: Option<PathBuf>,
    ) -> Self {
        let mut loading = given.clone();
        (loading.devices, loading.n_threads) = (None, None);
        let mut fields = vec![(MODEL.to_owned(), stem(name.as_ref()))];
        for (field, (_, part)) in PARTS.into_iter().zip(loading.parts()) {
            fields.extend(part.as_deref().map(|part| (field.into(), stem(part))));
            *part = part.as_deref().map(lasting);
        }
        let values = [
            given.wtype.clone(),
            given.prediction.clone(),
            given.zero_cond_t.map(|is_on| is_on.to_string()),
        ];
        fields.extend(
            LOADING
                .into_iter()
                .zip(values)
                .filter_map(|(field, value)| Some((field.into(), value?.to_lowercase()))),
        );
        for name in loading
            .lora_dir
            .iter_mut()
            .chain(loading.textual_inversion.iter_mut().flatten())
        {
            *name = lasting(name);
        }
        Self {
            named: Named {
                model: model.map(lasting),
                loading,
                drawing: DrawOptions::new(),
            },
            fields,
            hashed,
            hash: OnceLock::new(),
            records: Records::new(&Settings::from_env()),
        }
    }

    /// The fields that describe a drawing's files. The first call reads the whole model for its hash.
    pub fn record(&self, asked: &DrawOptions, inversions: &[String]) -> Fields {
        // AUTOMATIC1111 and Civitai know a model by this much of it.
        let hash = self
            .hash
            .get_or_init(|| Some(self.records.sha256(self.hashed.as_ref()?).ok()?[..10].into()));
        let mut fields = Vec::from_iter(hash.clone().map(|hash| (HASH.into(), hash)));
        fields.extend(self.fields.iter().cloned());
        let mut named = self.named.clone();
        let mut list = |field: &str, items: Vec<String>| {
            fields.extend((!items.is_empty()).then(|| (field.into(), items.join(", "))))
        };
        for (field, loras, kept) in [
            (LORA, &asked.lora, &mut named.drawing.lora),
            (
                HIGH_NOISE_LORA,
                &asked.high_noise_lora,
                &mut named.drawing.high_noise_lora,
            ),
        ] {
            list(
                field,
                loras
                    .iter()
                    .flatten()
                    .map(|(name, scale)| format!("{}:{scale}", stem(name)))
                    .collect(),
            );
            *kept = loras.as_ref().map(|loras| {
                BTreeMap::from_iter(loras.iter().map(|(name, &scale)| (lasting(name), scale)))
            });
        }
        list(INVERSIONS, inversions.into());
        named.drawing.hires_upscaler = asked
            .hires_model()
            .map(|name| lasting(name.as_ref()).to_string_lossy().into());
        if let Ok(text) = serde_json::to_string(&named) {
            let key = String::from_iter(
                Sha256::digest(&text)[..5]
                    .iter()
                    .map(|byte| format!("{byte:02x}")),
            );
            self.records.set(&format!("{SETUP} {key}"), &text);
            fields.push((SETUP.into(), key));
        }
        let plain = Named {
            model: named.model,
            ..Named::default()
        };
        if let (Some(hash), Ok(text)) = (hash, serde_json::to_string(&plain)) {
            self.records.set(&format!("{HASH} {hash}"), &text);
        }
        fields
    }
}
