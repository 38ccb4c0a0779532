//! The textual inversions that a model was loaded with.

use std::fs;
use std::path::{Path, PathBuf};

use inferna_convert::Inversion;
use inferna_core::{Error, OnProgress, Result, Stage};
use inferna_diffusion::Family;
use inferna_diffusion::tags::mark_inversions;
use inferna_diffusion::wire::{Draw, Order};
use inferna_hub::expand_home;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::files::{resolve_file, stem, weights_in};
use super::found::checked;
use super::model::start;

const OPTION: &str = "textual_inversion";
const MAX_FILES: usize = 1024;
/// A training run leaves a picture and the optimizer's state in some.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// A folder often mixes those of several families, so each is read only when a prompt has its word.
pub(super) struct Inversions {
    /// Each word, and its file.
    known: Vec<(String, PathBuf)>,
    /// Where the engine looks for them.
    ready: Mutex<TempDir>,
}

fn refusal(file: &Path, reason: impl std::fmt::Display) -> Error {
    Error::argument(OPTION, format!("{} {reason}", file.display()))
}

fn read(file: &Path) -> Result<Inversion> {
    if file.metadata().map_err(Error::at(file))?.len() > MAX_FILE_BYTES {
        return Err(refusal(file, "is larger than the limit of 16 MiB"));
    }
    let folder = tempfile::tempdir().map_err(Error::at(&std::env::temp_dir()))?;
    let mut plain = checked(file.into())?;
    // The engine reads PyTorch's files without running them.
    if !file
        .extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("safetensors"))
    {
        let output = folder.path().join("plain.safetensors");
        let order = Order::Convert {
            input: plain,
            vae: None,
            output: output.clone(),
            wtype: "f32".into(),
        };
        start(order, Stage::Converting, OPTION, &mut |_| Ok(()))?;
        plain = output;
    }
    Inversion::read(&fs::read(&plain).map_err(Error::at(file))?)
        .map_err(|reason| refusal(file, reason))
}

impl Inversions {
    pub fn find(names: &[PathBuf], on_progress: OnProgress<'_>) -> Result<Self> {
        let mut files = Vec::new();
        for name in names {
            match expand_home(name.clone()) {
                folder if folder.is_dir() => files.extend(weights_in(&folder)?),
                _ => files.push(resolve_file(name, on_progress)?),
            }
        }
        if files.is_empty() || files.len() > MAX_FILES {
            return Err(Error::argument(
                OPTION,
                format!("must lead to from 1 to {MAX_FILES} safetensors or PyTorch files"),
            ));
        }
        let mut known = Vec::new();
        for file in files {
            // diffusers' training gives every file this name.
            let word = match stem(&file) {
                stem if stem.starts_with("learned_embeds") => read(&file)?.name,
                stem => stem,
            };
            known.push((word, file));
        }
        let ready = tempfile::tempdir()
            .map_err(Error::at(&std::env::temp_dir()))?
            .into();
        Ok(Self { known, ready })
    }

    /// What the engine is told to read.
    pub fn paths(&self) -> Vec<PathBuf> {
        let folder = self.ready.lock();
        Vec::from_iter(
            (0..self.known.len()).map(|index| folder.path().join(format!("{index}.safetensors"))),
        )
    }

    /// Readies those that the prompts name, and returns their words.
    pub fn apply(&self, family: &Family, draw: &mut Draw) -> Result<Vec<String>> {
        let words = Vec::from_iter(self.known.iter().map(|(word, _)| word.as_str()));
        let prompts = [
            Some(&mut draw.prompt),
            draw.options.negative_prompt.as_mut(),
        ];
        let mut used = Vec::from_iter(
            prompts
                .into_iter()
                .flatten()
                .flat_map(|text| mark_inversions(text, &words)),
        );
        used.sort_unstable();
        used.dedup();
        let paths = self.paths();
        let _writing = self.ready.lock();
        for &index in &used {
            let (word, file) = &self.known[index];
            // One is often there in two formats.
            let is_rival = |(other, path): &&(String, PathBuf)| {
                other.eq_ignore_ascii_case(word)
                    && path.with_extension("") != file.with_extension("")
            };
            if let Some((_, rival)) = self.known.iter().find(is_rival) {
                return Err(refusal(
                    file,
                    format!("and {} are both named {word}", rival.display()),
                ));
            }
            if !paths[index].exists() {
                let inversion = read(file)?;
                if inversion.width != family.identity.text_width() {
                    return Err(refusal(
                        file,
                        format!("was made for another family than {}", family.title()),
                    ));
                }
                inversion.write(&paths[index])?;
            }
        }
        Ok(Vec::from_iter(
            used.into_iter().map(|index| words[index].into()),
        ))
    }
}
