//! Divides a model between the CPU and the GPUs that this machine has.

use inferna_core::{LoadOptions, OnProgress, Result};
use inferna_llama::{Companions, Header, Offload, Projector};

use crate::{MemoryEstimate, draft, models};

/// As the options say, with no regard for free memory.
pub(crate) fn as_given(header: &Header, options: &LoadOptions) -> Result<Offload> {
    let gpus = inferna_runtime::check_devices(options)?;
    if gpus.is_empty() && options.n_gpu_layers != Some(0) {
        inferna_runtime::expect_gpus(options.devices.as_deref())?;
    }
    Ok(Offload::as_given(gpus, header, options))
}

/// What fits in the GPUs' free memory, unless the options give a number of layers.
pub(crate) fn fit(
    header: &Header,
    options: &LoadOptions,
    on_progress: OnProgress<'_>,
) -> Result<Offload> {
    let given = as_given(header, options)?;
    // OpenCL's devices do not say what memory they have.
    let is_known = !given.gpus.is_empty() && given.gpus.iter().all(|gpu| gpu.memory > 0);
    if !is_known || options.n_gpu_layers.is_some() || header.check_generates_text().is_err() {
        return Ok(given);
    }
    let model = MemoryEstimate::of_header(header, options)?.footprint;
    let others = companions(header, options, on_progress)?;
    let asked = given.cpu_experts.len();
    let fitted = given.fitted(&model, options.effective().split_mode, others);
    let (all, spilled) = (model.n_layers(), fitted.cpu_experts.len());
    match fitted.gpus.is_empty().then_some(0).or(fitted.layers) {
        Some(layers) => tracing::warn!(
            target: inferna_backends::LOG_TARGET,
            "{layers} of {all} layers fit in the GPU's free memory; the rest run on the CPU"
        ),
        None if spilled > asked => tracing::warn!(
            target: inferna_backends::LOG_TARGET,
            "the experts of {spilled} layers do not fit in the GPU's free memory, and run on the CPU"
        ),
        None => {}
    }
    Ok(fitted)
}

/// What a model's projector, draft model and adapters will take.
pub(crate) fn companions(
    header: &Header,
    options: &LoadOptions,
    on_progress: OnProgress<'_>,
) -> Result<Companions> {
    let mut bytes = Companions::default();
    // A file that cannot be read is reported when it is loaded.
    let projector = crate::multimodal::file(&header.path, options);
    if let Some(Ok(projector)) = projector.as_deref().map(Header::read) {
        bytes.first += Projector::estimate(&projector, options)?;
    }
    if let Some(name) = &options.draft_model {
        let header = Header::read(&models::resolve(name, &mut *on_progress)?)?;
        bytes.first += MemoryEstimate::of_header(&header, &draft::options(options))?.total();
    }
    for name in options.lora.iter().flatten() {
        let file = models::adapter_weights(name, on_progress)?;
        bytes.spread += file.metadata().map_or(0, |file| file.len());
    }
    Ok(bytes)
}
