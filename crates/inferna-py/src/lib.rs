//! `inferna._native`: conversions, the GIL and exceptions. Results cross as JSON text.

mod asyncio;
mod batch;
mod convert;
mod diagnostics;
mod embedding;
mod errors;
mod exit;
mod files;
mod images;
mod llm;
mod logs;
mod low;
mod models;
mod options;
mod sampling;
mod server;
mod shared;
mod speech;
mod text;
mod transcripts;
mod wait;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::batch::Replies;
    #[pymodule_export]
    use crate::diagnostics::{
        decode_blocks, gguf_header, gpu_names, memory_bandwidth, weight_types,
    };
    #[pymodule_export]
    use crate::embedding::{Embedder, Floats, Reranker, default_encoders, html_to_markdown, walk};
    #[pymodule_export]
    use crate::exit::shutdown;
    #[pymodule_export]
    use crate::files::AtomicFile;
    #[pymodule_export]
    use crate::images::{
        Drawing, Image, ImageModel, Settings, Upscaler, convert_image_model, encode_video,
        image_engine_info, save_video, set_bundled_worker,
    };
    #[pymodule_export]
    use crate::llm::{Generation, Model};
    #[pymodule_export]
    use crate::low::{
        Batch, Context, Gguf, Ngrams, Speculative, Weights, answer_rule, json_schema_to_grammar,
        misfit, schema_fault, tool_rules,
    };
    #[pymodule_export]
    use crate::models::{
        apply_chat_template, cached_models, check_model_name, convert, default_model,
        download_file, estimate_memory, fingerprint, hub_files, model_info, remove, resolve,
        shards, short_name_kinds, short_names, system_info, version,
    };
    #[pymodule_export]
    use crate::options::{ModelOptions, meant_option, server_specs};
    #[pymodule_export]
    use crate::sampling::Chain;
    #[pymodule_export]
    use crate::server::{Exchange, MediaSources, Server, ServerSettings, parse_server_args};
    #[pymodule_export]
    use crate::speech::{
        AudioEncoder, Live, Transcriber, Transcription, Voice, default_speech_model, load_audio,
        piper_name, sentences,
    };
    #[pymodule_export]
    use crate::text::{decode_file, decode_text, without_secrets};
    #[pymodule_export]
    use crate::transcripts::{SubtitleWriter, Turns};

    use super::*;

    #[pymodule_init]
    fn init(_module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::logs::install();
        Ok(())
    }
}
