//! Loads the weights of any text or embedding model, from its name.

use std::path::Path;
use std::sync::Arc;

use inferna_core::{LoadOptions, OnProgress, Options, Progress, Result, Stage, check_process};
use inferna_llama::Header;

use crate::models::{self, Kind};

/// Refuses the wrong kind of model, before its weights are read.
pub(crate) type Check = fn(&Header) -> Result<()>;

pub(crate) fn load_weights(
    name: &Path,
    kind: Kind,
    options: &LoadOptions,
    check: Check,
    on_progress: OnProgress<'_>,
) -> Result<(Arc<inferna_llama::Model>, Header)> {
    check_process()?;
    options.validate()?;
    inferna_runtime::check_devices(options)?;
    models::check_name(name, kind)?;
    let header = Header::read(&models::resolve(name, &mut *on_progress)?)?;
    check(&header)?;
    let name = name.display().to_string();
    let total = header.bytes;
    let at = |share: f32| -> Progress {
        Stage::Loading.at(&name, (f64::from(share) * total as f64) as u64, total)
    };
    let offload = crate::fitting::fit(&header, options, on_progress)?;
    let report = &mut |share| on_progress(at(share));
    let model = inferna_llama::Model::load(&header, options, offload, report)?;
    Ok((Arc::new(model), header))
}
