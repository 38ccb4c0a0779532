//! `inferna._native`: conversions, the GIL and exceptions. Results cross as JSON text.

mod asyncio;
mod convert;
mod errors;
mod exit;
mod llm;
mod logs;
mod models;
mod wait;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::convert::{check_options, decode_text, option_names};
    #[pymodule_export]
    use crate::exit::shutdown;
    #[pymodule_export]
    use crate::llm::{Generation, Model};
    #[pymodule_export]
    use crate::models::{
        apply_chat_template, cached_models, convert, default_model, download_file, hub_files,
        model_info, remove, resolve, shards, short_names, system_info, version,
    };

    use super::*;

    #[pymodule_init]
    fn init(_module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::logs::install();
        Ok(())
    }
}
