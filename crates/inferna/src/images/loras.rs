//! The names of LoRAs to their files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use inferna_core::{DrawOptions, Error, Result, nearest};

use super::files::{resolve_file, stem, weights_in};
use super::found::checked;

/// A prompt may come from anyone, so its name is looked up in a listing and never used as a path.
fn find(folder: &Path, files: &[PathBuf], name: &str) -> Result<PathBuf> {
    let wanted = name.replace('\\', "/").to_lowercase();
    let is_named = |file: &&PathBuf| {
        let inside = file.strip_prefix(folder).unwrap_or(file);
        [inside.to_owned(), inside.with_extension("")]
            .iter()
            .any(|spelling| {
                Path::new(&spelling.to_string_lossy().to_lowercase()).ends_with(&wanted)
            })
    };
    let refuse = |reason: String| Err(Error::argument("prompt", reason));
    match Vec::from_iter(files.iter().filter(is_named))[..] {
        [file] => checked(file.clone()),
        [] => {
            let stems = Vec::from_iter(files.iter().map(|file| stem(file).to_lowercase()));
            let near = nearest(&wanted, stems.iter().map(String::as_str));
            let hint = near.first().map(|near| format!("; did you mean {near}?"));
            refuse(format!(
                "lora_dir has no LoRA named {name}{}",
                hint.unwrap_or_default()
            ))
        }
        [one, other, ..] => {
            let [one, other] =
                [one, other].map(|file| file.strip_prefix(folder).unwrap_or(file).display());
            refuse(format!(
                "the LoRA {name} may be {one} or {other}; write one of those"
            ))
        }
    }
}

/// Replaces each name in `options` with its file, and adds those of the prompt's tags.
pub(super) fn resolve(
    options: &mut DrawOptions,
    tags: &[(String, f32)],
    folder: Option<&Path>,
) -> Result<()> {
    for loras in [&mut options.lora, &mut options.high_noise_lora]
        .into_iter()
        .flatten()
    {
        let mut found = BTreeMap::new();
        for (name, scale) in loras.iter() {
            *found
                .entry(resolve_file(name, &mut |_| Ok(()))?)
                .or_default() += scale;
        }
        *loras = found;
    }
    let Some((first, _)) = tags.first() else {
        return Ok(());
    };
    let folder = folder.ok_or_else(|| {
        Error::argument("prompt", format!("names the LoRA {first}; load the model with its folder as lora_dir, or use the lora option"))
    })?;
    let files = weights_in(folder)?;
    for (name, scale) in tags {
        *options
            .lora
            .get_or_insert_default()
            .entry(find(folder, &files, name)?)
            .or_default() += scale;
    }
    Ok(())
}
