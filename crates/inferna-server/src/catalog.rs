//! Checks each listed model at the start: what kind it is, that its options fit, and how to load it.

use std::any::Any;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use inferna::embedding::{EmbedOptions, Embedder, EncoderOptions, Reranker};
use inferna::images::{DrawOptions, ImageLoadOptions, ImageModel};
use inferna::models::{self, Kind};
use inferna::speech::{SpeechLoadOptions, TranscribeOptions, Transcriber, Voice};
use inferna::{Error, GenerationOptions, Llm, LoadOptions, Result};
use inferna_core::{OnProgress, Options, nearest};
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use crate::voices::{NO_PIPER, Speak, is_piper};
use crate::{Config, ModelConfig};

/// A model of any kind, with the defaults for its requests where the model does not keep them.
pub(crate) type Loaded = Arc<dyn Any + Send + Sync>;
type Loader = Box<dyn Fn(CancellationToken) -> Result<Loaded> + Send + Sync>;

pub(crate) struct Listed {
    pub name: String,
    pub kind: Kind,
    /// The size of its weights.
    pub bytes: u64,
    /// It belongs to the program around the server, and so is never unloaded.
    pub shared: bool,
    pub sees: bool,
    /// The token stops it.
    pub load: Loader,
}

/// One model's options, and those for every model.
struct Given<'a> {
    own: Map<String, Value>,
    common: &'a Map<String, Value>,
    used: &'a mut HashSet<String>,
    known: Vec<&'static str>,
}

impl Given<'_> {
    fn take<O: Options + Default>(&mut self) -> Result<O> {
        let mut options = O::default();
        self.known.extend(O::NAMES);
        for name in O::NAMES {
            let own = self.own.shift_remove(*name);
            // For text these are a list of adapters and a sampler's seed.
            let is_text_only = O::NAMES == DrawOptions::NAMES && ["lora", "seed"].contains(name);
            let common = self.common.get(*name).filter(|_| !is_text_only);
            self.used.extend(common.map(|_| name.to_string()));
            own.or(common.cloned())
                .map_or(Ok(()), |value| options.assign(name, value))?;
        }
        options.validate().map(|()| options)
    }

    fn text(&mut self, name: &'static str) -> Result<Option<String>> {
        self.known.push(name);
        inferna_core::parse(name, self.own.shift_remove(name).unwrap_or_default())
    }
}

fn unknown(name: &str, reason: String, known: &[&str]) -> Error {
    let near = nearest(name, known.iter().copied())
        .first()
        .map(|near| format!("; did you mean {near}?"));
    Error::argument(name, reason + &near.unwrap_or_default())
}

/// Fetches and converts what is not yet cached.
pub(crate) fn read(config: &Config, on_progress: OnProgress<'_>) -> Result<Vec<Listed>> {
    let (mut all, mut used) = (Vec::<Listed>::new(), HashSet::new());
    let mut known = Vec::from_iter(Config::SETTINGS.iter().map(|(name, _)| *name));
    for model in &config.models {
        let mut given = Given {
            own: model.options.clone(),
            common: &config.options,
            used: &mut used,
            known: Vec::new(),
        };
        let listed = list(model, &mut given, config, on_progress)?;
        if let Some(name) = given.own.keys().next() {
            let what = if listed.shared {
                "which is already loaded".into()
            } else {
                format!("a model for {}", listed.kind)
            };
            return Err(unknown(
                name,
                format!("is not an option of {}, {what}", listed.name),
                &given.known,
            ));
        }
        if all.iter().any(|other| other.name == listed.name) {
            return Err(Error::argument(
                "models",
                format!("two are named {}; give one a name of its own", listed.name),
            ));
        }
        known.extend(given.known);
        all.push(listed);
    }
    match config.options.keys().find(|name| !used.contains(*name)) {
        Some(name) => Err(unknown(
            name,
            "is not a setting, or an option of any model that the server loads".into(),
            &known,
        )),
        None => Ok(all),
    }
}

fn stopper(token: CancellationToken) -> impl FnMut(inferna::Progress) -> Result<()> {
    move |_| {
        if token.is_cancelled() {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }
}

fn size(path: &Path) -> Result<u64> {
    let sizes = inferna_core::shards(path).into_iter().map(|file| {
        file.metadata()
            .map(|facts| facts.len())
            .map_err(Error::at(&file))
    });
    sizes.sum()
}

fn list(
    model: &ModelConfig,
    given: &mut Given<'_>,
    config: &Config,
    on_progress: OnProgress<'_>,
) -> Result<Listed> {
    let (name, source) = (
        model.name.clone().unwrap_or_else(|| model.model.clone()),
        model.model.clone(),
    );
    let listed = |kind, bytes, load: Loader| Listed {
        name,
        kind,
        bytes,
        shared: false,
        sees: false,
        load,
    };
    if let Some(llm) = &model.shared {
        let llm = llm.with_defaults(&given.take()?)?;
        let sees = llm.sees();
        return Ok(Listed {
            shared: true,
            sees,
            ..listed(Kind::Text, 0, Box::new(move |_| Ok(Arc::new(llm.clone()))))
        });
    }
    if is_piper(&source) {
        let (piper, speaker) = (
            config
                .voices
                .clone()
                .ok_or_else(|| Error::InvalidModel(format!("{source}: {NO_PIPER}")))?,
            given.text("speaker")?,
        );
        piper(&source, speaker.as_deref())?;
        return Ok(listed(
            Kind::Voice,
            0,
            Box::new(move |_| Ok(Arc::new(piper(&source, speaker.as_deref())?))),
        ));
    }
    let (mut kind, path) = models::identify(source.as_ref(), on_progress)?;
    if let Some(stated) = given.own.shift_remove("kind") {
        kind = inferna_core::parse("kind", stated)?;
    }
    Ok(match kind {
        Kind::Text => {
            let (mut options, defaults) = (
                given.take::<LoadOptions>()?,
                given.take::<GenerationOptions>()?,
            );
            options.draft_model = options
                .draft_model
                .map(|draft| models::resolve(draft, &mut *on_progress))
                .transpose()?;
            let (projector, sees) = models::projector(&path, options.mmproj.clone());
            let files = [&path]
                .into_iter()
                .chain(&options.draft_model)
                .chain(&projector)
                .chain(options.lora.iter().flatten());
            let bytes = files.map(|file| size(file)).sum::<Result<_>>()?;
            let load = move |token| {
                Llm::builder(&path)
                    .options(options.clone())
                    .defaults(defaults.clone())
                    .on_progress(stopper(token))
                    .load()
            };
            Listed {
                sees,
                ..listed(kind, bytes, boxed(load))
            }
        }
        Kind::Embedding => {
            let (options, defaults) = (
                given.take::<EncoderOptions>()?,
                given.take::<EmbedOptions>()?,
            );
            listed(
                kind,
                size(&path)?,
                boxed(move |token| {
                    Ok((
                        Embedder::load_with(&path, &options, stopper(token))?,
                        defaults.clone(),
                    ))
                }),
            )
        }
        Kind::Reranking => {
            let options = given.take::<EncoderOptions>()?;
            listed(
                kind,
                size(&path)?,
                boxed(move |token| Reranker::load_with(&path, &options, stopper(token))),
            )
        }
        Kind::Transcription => {
            let (options, defaults) = (
                given.take::<SpeechLoadOptions>()?,
                given.take::<TranscribeOptions>()?,
            );
            listed(
                kind,
                size(&path)?,
                boxed(move |token| {
                    Ok((
                        Transcriber::load_with(&path, &options, stopper(token))?,
                        defaults.clone(),
                    ))
                }),
            )
        }
        Kind::Voice => {
            let vocoder = given.text("vocoder")?.map(PathBuf::from);
            let options = given.take::<SpeechLoadOptions>()?;
            let bytes = size(&path)? + vocoder.as_deref().map_or(Ok(0), size)?;
            listed(
                kind,
                bytes,
                boxed(move |_| {
                    Ok(Arc::new(Mutex::new(Voice::load_with(
                        &path,
                        vocoder.as_deref(),
                        &options,
                    )?)) as Arc<dyn Speak>)
                }),
            )
        }
        Kind::Image => {
            let (options, defaults) = (
                given.take::<ImageLoadOptions>()?,
                given.take::<DrawOptions>()?,
            );
            // This reads no weights, and names a part that is missing.
            let bytes = ImageModel::load_with(Some(&path), &options, &mut *on_progress)?
                .info()
                .size;
            for (lora, _) in defaults.lora.iter().flatten() {
                inferna::images::resolve_file(lora, on_progress)?;
            }
            listed(
                kind,
                bytes,
                boxed(move |token| {
                    Ok((
                        ImageModel::load_with(Some(&path), &options, stopper(token))?,
                        defaults.clone(),
                    ))
                }),
            )
        }
    })
}

fn boxed<M: Send + Sync + 'static>(
    load: impl Fn(CancellationToken) -> Result<M> + Send + Sync + 'static,
) -> Loader {
    Box::new(move |token| Ok(Arc::new(load(token)?)))
}
