//! Checks each model before it is served: what kind it is, that its options fit, and how to load it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use inferna::diagnostics::{gpu_demand, select_gpus, speech_gpu};
use inferna::embedding::{EmbedOptions, Embedder, EncoderOptions, Reranker};
use inferna::images::{DrawOptions, ImageLoadOptions, ImageModel};
use inferna::models::{self, CachedModel, Kind};
use inferna::speech::{PiperName, SpeechLoadOptions, TranscribeOptions, Transcriber, Voice};
use inferna::{ChatFormats, Error, GenerationOptions, Llm, LoadOptions, ModelInfo, Result};
use inferna_core::{OnProgress, OptionSpec, Options, nearest};
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use crate::gpus::GpuDemand;
use crate::served::{ServedModel, WithDefaults};
use crate::voices::NO_PIPER;
use crate::{Config, ModelConfig};

type Loader = Box<dyn Fn(CancellationToken) -> Result<ServedModel> + Send + Sync>;

pub(crate) struct CatalogEntry {
    pub name: String,
    pub kind: Kind,
    /// The size of its weights.
    pub bytes: u64,
    pub gpu: GpuDemand,
    /// It belongs to the program around the server, and so is never unloaded.
    pub shared: bool,
    pub sees: bool,
    /// The token stops it.
    pub load: Loader,
    /// Its header, if it is a GGUF file.
    pub info: Option<ModelInfo>,
    /// Those of the header's template.
    pub formats: OnceLock<ChatFormats>,
    pub n_ctx: Option<usize>,
    /// Its file, if it was found and not listed.
    pub found: Option<CachedModel>,
}

impl CatalogEntry {
    pub fn new(name: String, kind: Kind, bytes: u64, gpu: GpuDemand, load: Loader) -> Self {
        Self {
            name,
            kind,
            bytes,
            gpu,
            load,
            shared: false,
            sees: false,
            info: None,
            formats: OnceLock::new(),
            n_ctx: None,
            found: None,
        }
    }

    pub fn is_at(&self, file: &Path) -> bool {
        let found = self.found.as_ref().map(|found| &found.path);
        let own = found.or(self.info.as_ref().map(|info| &info.path));
        own.is_some_and(|own| std::path::absolute(own).ok() == std::path::absolute(file).ok())
    }
}

/// One model's options, and those for every model.
struct Given<'a> {
    own: Map<String, Value>,
    common: &'a Map<String, Value>,
    used: &'a mut HashSet<String>,
    known: Vec<&'static str>,
}

impl Given<'_> {
    fn take<O: Options>(&mut self) -> Result<O> {
        self.take_except(&[])
    }

    /// The options in `not_common` are taken only from the model's own.
    fn take_except<O: Options>(&mut self, not_common: &[&str]) -> Result<O> {
        let (mut own, mut common) = (Map::new(), Map::new());
        for name in O::specs().iter().flat_map(OptionSpec::names) {
            self.known.push(name);
            own.extend(self.own.shift_remove_entry(name));
            if let Some(value) = self
                .common
                .get(name)
                .filter(|_| !not_common.contains(&name))
            {
                self.used.insert(name.into());
                common.insert(name.into(), value.clone());
            }
        }
        let mut options = O::from_named(common)?;
        options.assign(own)?;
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
pub(crate) fn read(config: &Config, on_progress: OnProgress<'_>) -> Result<Vec<CatalogEntry>> {
    let mut all = Vec::<CatalogEntry>::new();
    let mut used = HashSet::new();
    let mut known = Vec::from_iter(Config::specs().iter().map(|spec| spec.name));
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
    if config.discovers() {
        let mut given = Given {
            own: Map::new(),
            common: &config.options,
            used: &mut used,
            known,
        };
        given.take::<LoadOptions>()?;
        given.take::<GenerationOptions>()?;
        given.take::<EncoderOptions>()?;
        given.take::<EmbedOptions>()?;
        given.take::<SpeechLoadOptions>()?;
        given.take::<TranscribeOptions>()?;
        known = given.known;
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

/// Checks a file that was found. It takes the options that are for every model.
pub(crate) fn found(file: &CachedModel, config: &Config) -> Result<CatalogEntry> {
    let (kind, path) = models::identify_file(&file.path)?;
    // These need other files too, which may have to be fetched.
    if matches!(kind, Kind::Voice | Kind::Image) {
        return Err(Error::InvalidModel(format!(
            "a model for {kind} has to be listed, with -m"
        )));
    }
    let mut given = Given {
        own: Map::new(),
        common: &config.options,
        used: &mut HashSet::new(),
        known: Vec::new(),
    };
    let listed = list_file(&file.name, kind, path, &mut given, &mut |_| Ok(()))?;
    Ok(CatalogEntry {
        found: Some(file.clone()),
        ..listed
    })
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

fn text_demand(path: &Path, options: &LoadOptions) -> Result<GpuDemand> {
    let (gpus, bytes) = gpu_demand(path, options)?;
    Ok(GpuDemand { gpus, bytes })
}

fn encoder_demand(path: &Path, given: &EncoderOptions) -> Result<GpuDemand> {
    let mut options = LoadOptions::new();
    (options.devices, options.n_gpu_layers) = (given.devices.clone(), given.n_gpu_layers);
    text_demand(path, &options)
}

fn list(
    model: &ModelConfig,
    given: &mut Given<'_>,
    config: &Config,
    on_progress: OnProgress<'_>,
) -> Result<CatalogEntry> {
    let source = model.model.clone();
    let name = model.name.as_ref().unwrap_or(&model.model);
    let listed =
        |kind, bytes, gpu, load: Loader| CatalogEntry::new(name.clone(), kind, bytes, gpu, load);
    if let Some(llm) = &model.shared {
        let llm = llm.with_defaults(&given.take()?)?;
        let (sees, info, n_ctx) = (llm.sees(), Some(llm.info().clone()), Some(llm.n_ctx()));
        let load = move |_| Ok(ServedModel::Text(llm.clone()));
        return Ok(CatalogEntry {
            shared: true,
            sees,
            info,
            n_ctx,
            ..listed(Kind::Text, 0, GpuDemand::default(), Box::new(load))
        });
    }
    if PiperName::parse(&source).is_some() {
        let no_piper = || Error::InvalidModel(format!("{source}: {NO_PIPER}"));
        let piper = config.voices.clone().ok_or_else(no_piper)?;
        let speaker = given.text("speaker")?;
        piper(&source, speaker.as_deref())?;
        let load = move |_| piper(&source, speaker.as_deref()).map(ServedModel::Voice);
        return Ok(listed(Kind::Voice, 0, GpuDemand::default(), Box::new(load)));
    }
    let (mut kind, path) = models::identify(source.as_ref(), on_progress)?;
    if let Some(stated) = given.own.shift_remove("kind") {
        kind = inferna_core::parse("kind", stated)?;
    }
    list_file(name, kind, path, given, on_progress)
}

fn list_file(
    name: &str,
    kind: Kind,
    path: PathBuf,
    given: &mut Given<'_>,
    on_progress: OnProgress<'_>,
) -> Result<CatalogEntry> {
    let info = ModelInfo::read(&path).ok();
    let listed = |kind, bytes, gpu, load: Loader| CatalogEntry {
        info,
        ..CatalogEntry::new(name.into(), kind, bytes, gpu, load)
    };
    Ok(match kind {
        Kind::Text => {
            let mut options: LoadOptions = given.take()?;
            let defaults: GenerationOptions = given.take()?;
            options.draft_model = options
                .draft_model
                .map(|draft| models::resolve(draft, &mut *on_progress))
                .transpose()?;
            let (projector, sees) = models::projector(&path, options.mmproj.clone());
            let adapters = options.lora.iter().flatten();
            let adapters = adapters.map(|name| models::adapter_weights(name, on_progress));
            let adapters = adapters.collect::<Result<Vec<_>>>()?;
            let files = [&path]
                .into_iter()
                .chain(&options.draft_model)
                .chain(&projector)
                .chain(&adapters);
            let bytes = files.map(|file| size(file)).sum::<Result<_>>()?;
            let (gpu, n_ctx) = (text_demand(&path, &options)?, options.n_ctx);
            let load = move |token| {
                Llm::builder(&path)
                    .options(options.clone())
                    .defaults(defaults.clone())
                    .on_progress(stopper(token))
                    .load()
                    .map(ServedModel::Text)
            };
            CatalogEntry {
                sees,
                n_ctx,
                ..listed(kind, bytes, gpu, Box::new(load))
            }
        }
        Kind::Embedding => {
            let options: EncoderOptions = given.take()?;
            let defaults = Arc::new(given.take::<EmbedOptions>()?);
            let (bytes, gpu) = (size(&path)?, encoder_demand(&path, &options)?);
            let load = move |token| {
                Ok(ServedModel::Embedding(WithDefaults {
                    model: Embedder::load_with(&path, &options, stopper(token))?,
                    defaults: defaults.clone(),
                }))
            };
            listed(kind, bytes, gpu, Box::new(load))
        }
        Kind::Reranking => {
            let options: EncoderOptions = given.take()?;
            let (bytes, gpu) = (size(&path)?, encoder_demand(&path, &options)?);
            let load = move |token| {
                Reranker::load_with(&path, &options, stopper(token)).map(ServedModel::Reranking)
            };
            listed(kind, bytes, gpu, Box::new(load))
        }
        Kind::Transcription => {
            let options: SpeechLoadOptions = given.take()?;
            let defaults = Arc::new(given.take::<TranscribeOptions>()?);
            let bytes = size(&path)?;
            let gpu = GpuDemand::on_first(speech_gpu(&options)?, bytes);
            let load = move |token| {
                Ok(ServedModel::Transcription(WithDefaults {
                    model: Transcriber::load_with(&path, &options, stopper(token))?,
                    defaults: defaults.clone(),
                }))
            };
            listed(kind, bytes, gpu, Box::new(load))
        }
        Kind::Voice => {
            let vocoder = given.text("vocoder")?.map(PathBuf::from);
            let speaker = given.text("speaker")?.map(PathBuf::from);
            speaker.as_deref().map(size).transpose()?;
            let options: SpeechLoadOptions = given.take()?;
            let bytes = size(&path)? + vocoder.as_deref().map_or(Ok(0), size)?;
            let gpu = GpuDemand::on_first(speech_gpu(&options)?, bytes);
            let load = move |_| {
                let mut voice = Voice::load_with(&path, vocoder.as_deref(), &options)?;
                if let Some(recording) = &speaker {
                    voice.imitate(recording.clone())?;
                }
                voice.check_ready()?;
                Ok(ServedModel::Voice(Arc::new(Mutex::new(voice))))
            };
            listed(kind, bytes, gpu, Box::new(load))
        }
        Kind::Image => {
            let options: ImageLoadOptions = given.take()?;
            // Given for every model, these are a text model's adapters and its sampler's seed.
            let defaults = Arc::new(given.take_except::<DrawOptions>(&["lora", "seed"])?);
            // This reads no weights, and names a part that is missing.
            let bytes = ImageModel::load_with(Some(&path), &options, &mut *on_progress)?
                .info()
                .size;
            let most = options
                .max_vram
                .map_or(bytes, |gib| (f64::from(gib) * f64::from(1 << 30)) as u64);
            let gpu =
                GpuDemand::on_first(select_gpus(options.devices.as_deref())?, bytes.min(most));
            for (lora, _) in defaults.lora.iter().flatten() {
                inferna::images::resolve_file(lora, on_progress)?;
            }
            let load = move |token| {
                Ok(ServedModel::Image(WithDefaults {
                    model: ImageModel::load_with(Some(&path), &options, stopper(token))?,
                    defaults: defaults.clone(),
                }))
            };
            listed(kind, bytes, gpu, Box::new(load))
        }
    })
}
