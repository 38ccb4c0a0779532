//! Multimodal input: puts images and audio into a prompt, through the model's projector.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use inferna_chat::Media;
use inferna_core::{Error, LoadOptions, MEDIA_BIT, MediaSpan, Request, Result, Token};
use inferna_llama::{Header, InputChunk, Model, Projector};
use lru::LruCache;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

const MAX_MEDIA: usize = 64;
/// Each turn of a conversation brings its images again. Decoded, one can take 50 MB.
const KEPT: NonZeroUsize = NonZeroUsize::new(4).unwrap();

pub(crate) struct Multimodal {
    model: Arc<Model>,
    options: LoadOptions,
    file: Option<PathBuf>,
    /// A projector that was only found is loaded when it is first needed.
    projector: Mutex<Option<Arc<Projector>>>,
    kept: Mutex<LruCache<Vec<u8>, Vec<InputChunk>>>,
}

/// The projector that the options name, or else the one beside the model.
pub(crate) fn file(model: &Path, options: &LoadOptions) -> Option<PathBuf> {
    let named = options.mmproj.clone();
    named.or_else(|| inferna_hub::projector_beside(model))
}

/// Whether a projector's file takes images.
pub(crate) fn sees(projector: &Path) -> bool {
    has(projector, "clip.has_vision_encoder")
}

fn has(projector: &Path, key: &str) -> bool {
    Header::read(projector).is_ok_and(|header| header.metadata.get(key) == Some(&true.into()))
}

impl Multimodal {
    pub fn new(model: Arc<Model>, path: &Path, options: &LoadOptions) -> Result<Self> {
        let multimodal = Self {
            model,
            options: options.clone(),
            file: file(path, options),
            projector: Mutex::new(None),
            kept: Mutex::new(LruCache::new(KEPT)),
        };
        for (name, set) in [
            ("mmproj", options.mmproj.is_some()),
            ("image_min_tokens", options.image_min_tokens.is_some()),
            ("image_max_tokens", options.image_max_tokens.is_some()),
        ] {
            set.then(|| multimodal.projector(name)).transpose()?;
        }
        Ok(multimodal)
    }

    pub fn sees(&self) -> bool {
        self.file.as_deref().is_some_and(sees)
    }

    pub fn hears(&self) -> bool {
        self.file
            .as_deref()
            .is_some_and(|file| has(file, "clip.has_audio_encoder"))
    }

    fn projector(&self, needed_by: &str) -> Result<Arc<Projector>> {
        let missing = "this model has no projector, so it takes only text; use one that sees or hears, or name its mmproj file";
        let file = self
            .file
            .as_ref()
            .ok_or_else(|| Error::argument(needed_by, missing))?;
        Ok(match &mut *self.projector.lock() {
            Some(loaded) => loaded.clone(),
            none => none
                .insert(Arc::new(Projector::load(
                    self.model.clone(),
                    &Header::read(file)?,
                    &self.options,
                )?))
                .clone(),
        })
    }

    pub fn check_count(&self, count: usize) -> Result<()> {
        match count > MAX_MEDIA {
            true => Err(Error::argument(
                "messages",
                format!("may have at most {MAX_MEDIA} pictures and sounds"),
            )),
            false => Ok(()),
        }
    }

    pub fn append(&self, media: &Media, request: &mut Request) -> Result<()> {
        let projector = self.projector(media.kind())?;
        let hash = Sha256::new_with_prefix(&projector.fingerprint)
            .chain_update(media.kind())
            .chain_update(&media.file);
        let key = hash.clone().finalize().to_vec();
        let kept = self.kept.lock().get(&key).cloned();
        let stretches = kept.map_or_else(|| split(&projector, media), Ok)?;
        self.kept.lock().put(key, stretches.clone());
        for (index, stretch) in (0u32..).zip(stretches) {
            let chunk = match stretch {
                InputChunk::Tokens(tokens) => {
                    request.prompt.extend(tokens);
                    continue;
                }
                InputChunk::Chunk(chunk) => chunk,
            };
            let start = request.prompt.len();
            let cells = chunk.cells();
            if chunk.is_indivisible() && cells > self.options.effective().n_batch {
                let reason = format!(
                    "must be at least {cells}, since this model reads a picture's tokens in one step"
                );
                return Err(Error::argument("n_batch", reason));
            }
            let digest = hash.clone().chain_update(index.to_le_bytes()).finalize();
            let words = digest
                .as_chunks()
                .0
                .iter()
                .map(|&word| Token::from_le_bytes(word) | MEDIA_BIT);
            request.prompt.extend(words.cycle().take(cells));
            request.spans.extend((cells > 0).then_some(MediaSpan {
                cells: start..start + cells,
                media: chunk,
            }));
        }
        Ok(())
    }
}

#[cfg(feature = "multimodal")]
fn split(projector: &Arc<Projector>, media: &Media) -> Result<Vec<InputChunk>> {
    use inferna_llama::Signal;
    use inferna_media::{Converter, Picture, Recording, Sound};

    const MAX_MINUTES: usize = 20;
    match (media.is_audio, projector.sees(), projector.sample_rate()) {
        (false, true, _) => {
            let Picture { width, height, rgb } =
                Picture::decode(&media.file)?.padded_to(projector.max_aspect);
            projector.split(Signal::Picture {
                width,
                height,
                rgb: &rgb,
            })
        }
        (true, _, Some(rate)) => {
            let recording = Recording::from_bytes(media.file.clone())?;
            let sound = Sound::new("audio".into(), recording, Converter::mixing(rate)?);
            let too_long = || {
                Error::argument(
                    "audio",
                    format!("is longer than the limit of {MAX_MINUTES} minutes"),
                )
            };
            let samples = sound
                .read(MAX_MINUTES * 60 * rate as usize)?
                .ok_or_else(too_long)?;
            projector.split(Signal::Sound(&samples))
        }
        _ => Err(Error::argument(
            media.kind(),
            "this model's projector does not take that kind of input",
        )),
    }
}

#[cfg(not(feature = "multimodal"))]
fn split(_: &Arc<Projector>, media: &Media) -> Result<Vec<InputChunk>> {
    Err(Error::argument(
        media.kind(),
        "needs the Cargo feature `multimodal`",
    ))
}
