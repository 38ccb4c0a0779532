//! The input replaces the start of a saved state. The checksum is then mended, so that the rest of
//! the file is read too.

use std::sync::LazyLock;

use inferna::{GenerationOptions, Llm, LoadOptions};
use sha2::{Digest, Sha256};

/// The description, and llama.cpp's account of its cells.
const START: usize = 512;

static SAVED: LazyLock<(Llm, Vec<u8>)> = LazyLock::new(|| {
    let options = LoadOptions::new().n_ctx(256).n_threads(1);
    let llm = Llm::builder("smollm2:135m")
        .options(options)
        .load()
        .unwrap();
    let file = crate::file_of(&[]);
    llm.save_state(&file, "One two", &GenerationOptions::new().raw(true))
        .unwrap();
    (llm, std::fs::read(file).unwrap())
});

pub fn seeds() -> Vec<Vec<u8>> {
    vec![SAVED.1[..START].into()]
}

pub fn run(input: &[u8]) -> bool {
    let (llm, saved) = &*SAVED;
    let mut bytes = [input, &saved[START..saved.len() - 32]].concat();
    bytes.extend(Sha256::digest(&bytes));
    llm.clear_prefix_cache().unwrap();
    llm.load_state(crate::file_of(&bytes)).is_ok()
}
