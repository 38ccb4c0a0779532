//! What the server and the commands `check` and `bench` need from the layers below.

use std::collections::BTreeMap;
use std::path::Path;

use inferna_core::{LoadOptions, Result};
use inferna_llama::Header;
pub use inferna_llama::{GPU_RESERVE, WeightType, gguf_header};
pub use inferna_runtime::{
    Placement, available_memory, gpu_bandwidth, host_bandwidth, select_gpus, speech_gpu,
};

use crate::{Device, Llm, MemoryEstimate, fitting};

/// The bytes of weights that decoding one token reads, by the name of their device.
pub fn bytes_per_token(llm: &Llm) -> Result<BTreeMap<String, u64>> {
    Ok(llm.preprocessor()?.model.bytes_per_token())
}

/// The GPUs that a text model may use, and the bytes that it would like to have on them.
pub fn gpu_demand(file: &Path, options: &LoadOptions) -> Result<(Vec<Device>, u64)> {
    let gpus = inferna_runtime::check_devices(options)?;
    if gpus.is_empty() {
        return Ok((gpus, 0));
    }
    let header = Header::read(file)?;
    let offload = inferna_llama::Offload::as_given(gpus, &header, options);
    let whole = match header.check_generates_text() {
        Ok(()) => MemoryEstimate::of_header(&header, options)?.total(),
        Err(_) => header.weight_bytes(),
    };
    let others = fitting::companions(&header, options, &mut |_| Ok(()))?;
    let bytes = whole - offload.host_bytes(&header) + others.first + others.spread;
    Ok((offload.gpus, bytes))
}
