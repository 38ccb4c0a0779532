//! Tells a GGUF file by its first bytes, and says what another file really is.

use std::io::Read;
use std::path::Path;

use inferna_core::{Error, Result};

pub(crate) fn invalid(path: &Path, what: &str) -> Error {
    Error::InvalidModel(format!("{} {what}", path.display()))
}

/// Returns the size of a file that starts as GGUF does.
pub(crate) fn check_signature(path: &Path) -> Result<u64> {
    if !path.is_file() {
        return Err(Error::ModelNotFound(format!(
            "no such file: {}",
            path.display()
        )));
    }
    let file = std::fs::File::open(path).map_err(Error::at(path))?;
    let mut start = Vec::new();
    (&file)
        .take(64)
        .read_to_end(&mut start)
        .map_err(Error::at(path))?;
    let what = match &start[..] {
        [b'G', b'G', b'U', b'F', ..] => return Ok(file.metadata().map_err(Error::at(path))?.len()),
        [] => "is empty; download it again",
        [b'l', b'm', b'g', b'g', ..] => "is a whisper.cpp speech model, which cannot generate text",
        [b't', b'j', b'g', b'g', ..] => "is in the old GGML format; get a GGUF file",
        [b'<', ..] => "is a web page, not a model; download the file itself",
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => "is a safetensors file; give its folder",
        _ if start.starts_with(b"version https://git-lfs") => {
            "is a Git LFS pointer, not the model; run `git lfs pull`"
        }
        _ => "is not a GGUF file",
    };
    Err(invalid(path, what))
}
