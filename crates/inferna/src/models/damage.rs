//! Tells a damaged model's file from a whole one, without the hub.

use std::io::Read;
use std::path::Path;

use inferna_core::Error;
use inferna_llama::Gguf;

/// Whether a file starts as whisper.cpp's do.
pub(super) fn is_whisper(path: &Path) -> bool {
    let mut magic = [0; 4];
    let read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic));
    read.is_ok() && magic == *b"lmgg"
}

/// Whether a model's file is there, and is cut short or has a broken header.
pub(super) fn is_damaged(path: &Path) -> bool {
    if is_whisper(path) {
        #[cfg(feature = "whisper")]
        return inferna_whisper::is_damaged(path);
        #[cfg(not(feature = "whisper"))]
        return false;
    }
    path.extension().is_some_and(|ending| ending == "gguf")
        && matches!(Gguf::open(path), Err(Error::InvalidModel(_)))
}
