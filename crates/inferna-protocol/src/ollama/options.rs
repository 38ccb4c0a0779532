//! The `options` of Ollama's requests.

use inferna_core::{GenerationOptions, Result};
use serde_json::{Value, json};

use crate::ExtraFields;

/// They say how to load a model, or how to shift its context, which is never shifted here.
const HINTS: [&str; 12] = [
    "embedding_only",
    "f16_kv",
    "logits_all",
    "low_vram",
    "main_gpu",
    "num_batch",
    "num_gpu",
    "num_keep",
    "num_thread",
    "numa",
    "use_mlock",
    "use_mmap",
];

/// A request's `options`, or a model's `parameters`.
pub fn generation_options(options: ExtraFields) -> Result<GenerationOptions> {
    rename(options)?.into_options()
}

/// The fields under inferna's names.
pub(super) fn rename(mut options: ExtraFields) -> Result<ExtraFields> {
    options.only("tfs_z", &[json!(1), json!(1.0)], "is not supported")?;
    options.only("penalize_newline", &[json!(true)], "is not supported")?;
    options.0.retain(|name, _| !HINTS.contains(&name.as_str()));
    if let Some(limit) = options.0.shift_remove("num_predict") {
        // To Ollama, any number below 1 is no limit.
        let is_open = limit.as_i64().is_some_and(|limit| limit < 1);
        options.0.insert(
            "max_tokens".into(),
            if is_open { Value::from(-1) } else { limit },
        );
    }
    Ok(options)
}
