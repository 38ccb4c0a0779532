//! Pairs a target model with a draft model, for speculative decoding.

use std::sync::Arc;

use inferna_core::{DraftModel, Error, LoadOptions, Result, Rollback, Token, Tokenizer};
use inferna_llama::{LlamaBackend, Model};

/// Sizes of one family are padded differently, and add different special tokens at the end.
const LEEWAY: usize = 512;

/// The target's options, as far as they suit the draft model too. Its KV cache grows on demand.
pub(crate) fn options(target: &LoadOptions) -> LoadOptions {
    let mut options = target.clone().without_rope().n_parallel(1);
    (options.n_ctx, options.draft_model) = (None, None);
    (options.mmproj, options.lora) = (None, None);
    (options.main_gpu, options.split_mode, options.tensor_split) = (None, None, None);
    options
}

/// As `options`, on the device where the target has left room for it.
pub(crate) fn options_beside(target: &Model, given: &LoadOptions) -> LoadOptions {
    let gpu = target.offload().gpus.first();
    options(given).devices(Vec::from_iter(gpu.map(|gpu| gpu.name.clone())))
}

/// Whether the engine could take a wrong draft back.
pub(crate) fn check_target(target: &Model, options: &LoadOptions) -> Result<()> {
    let reason = match (target.rollback(), options.n_parallel) {
        (Rollback::Nowhere, _) => "a wrong draft has to be taken back, which this model cannot do",
        (Rollback::Fork, Some(1)) => {
            "needs an n_parallel of 2 or more, to keep a copy of the recurrent state"
        }
        _ => return Ok(()),
    };
    Err(Error::argument("draft_model", reason))
}

pub(crate) fn start(
    target: &Model,
    draft: Arc<Model>,
    options: &LoadOptions,
) -> Result<DraftModel<LlamaBackend>> {
    let refuse = |reason| Err(Error::argument("draft_model", reason));
    let shared = target.vocab_size().min(draft.vocab_size());
    let differing = (0..shared as Token).filter(|&token| target.piece(token) != draft.piece(token));
    if target.vocab_size().abs_diff(draft.vocab_size()) > LEEWAY || differing.count() > shared / 100
    {
        return refuse(
            "has another vocabulary than the model; use a smaller one of the same family",
        );
    }
    if !matches!(draft.rollback(), Rollback::Anywhere | Rollback::LastStep) {
        return refuse(
            "a wrong draft has to be taken back, which a recurrent draft model cannot do",
        );
    }
    let (backend, limits) = LlamaBackend::new(draft, &self::options(options))?;
    Ok(DraftModel::new(backend, limits.batch, shared))
}
