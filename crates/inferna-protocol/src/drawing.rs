//! What every dialect's request for pictures shares.

use inferna_core::{DrawOptions, Error, Result};

use crate::ExtraFields;

const MAX_STEPS: u32 = 150;
const FOR_OPERATOR: &str = "names a file, which only the operator may do";

/// The options that a request may not set.
pub const WITHHELD: [&str; 5] = [
    "lora",
    "high_noise_lora",
    "batch_count",
    "video_frames",
    "fps",
];

/// Takes the fields that a dialect does not name as inferna's own options. `count` is its name
/// for `batch_count`.
pub(crate) fn own_options(mut rest: ExtraFields, count: &str) -> Result<DrawOptions> {
    for name in ["lora", "high_noise_lora"] {
        rest.only(name, &[], FOR_OPERATOR)?;
    }
    for name in ["batch_count", "num_images_per_prompt"] {
        rest.only(name, &[], &format!("is called {count} here"))?;
    }
    rest.only("preview", &[], "is not supported")?;
    rest.into_options()
}

/// Refuses what a client may not ask for.
pub(crate) fn limited(options: DrawOptions) -> Result<DrawOptions> {
    if options.hires_model().is_some() {
        let reason = format!("is not Latent, Lanczos or the like, and so {FOR_OPERATOR}");
        return Err(Error::argument("hires_upscaler", reason));
    }
    for (name, steps) in [
        ("sample_steps", options.sample_steps),
        ("hires_steps", options.hires_steps),
    ] {
        if steps > Some(MAX_STEPS) {
            return Err(Error::argument(
                name,
                format!("must be at most {MAX_STEPS}"),
            ));
        }
    }
    Ok(options)
}
