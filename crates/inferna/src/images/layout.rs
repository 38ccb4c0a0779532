//! Which of a folder's or repository's files make up a diffusion model.

use inferna_core::{Error, Result};
use inferna_hub::{gguf_types, pick_gguf};

pub(super) const INDEX: &str = "model_index.json";
pub(super) const SCHEDULER: &str = "scheduler/scheduler_config.json";
pub(super) const EXTENSIONS: [&str; 6] = [".safetensors", ".gguf", ".ckpt", ".pth", ".pt", ".sft"];

/// Whether these are the files of a diffusers pipeline.
pub(super) fn holds_diffusers(files: &[String]) -> bool {
    files
        .iter()
        .any(|file| file == INDEX || file.starts_with("unet/"))
}

/// A component's folder, and where the engine takes it: a file of its own layout, or an option.
pub(super) fn components(
    name: &str,
    files: &[String],
    pipeline: &str,
) -> Result<&'static [(&'static str, &'static str)]> {
    let refuse = |reason: &str| {
        Err(Error::InvalidModel(format!(
            "{name} is a {pipeline}, {reason}"
        )))
    };
    let is = |starts: &[&str]| starts.iter().any(|start| pipeline.starts_with(start));
    Ok(match () {
        () if !weights(files, "unet").is_empty()
            && (pipeline.is_empty() || is(&["StableDiffusion", "LatentConsistency"])) =>
        {
            &[
                ("unet", "unet/diffusion_pytorch_model.safetensors"),
                ("vae", "vae/diffusion_pytorch_model.safetensors"),
                ("text_encoder", "text_encoder/model.safetensors"),
                // From a folder, the engine gives these tensors names that it then does not know.
                ("text_encoder_2", "clip_g_path"),
            ]
        }
        () if is(&["WanVACE", "WanAnimate", "QwenImage", "LTX"]) => {
            return refuse(
                "which stable-diffusion.cpp cannot read in diffusers' layout; give its single files, as diffusion_model_path, vae_path and so on",
            );
        }
        () if is(&["StableDiffusion3"]) => &[
            ("transformer", "diffusion_model_path"),
            ("vae", "vae_path"),
            ("text_encoder", "clip_l_path"),
            ("text_encoder_2", "clip_g_path"),
            ("text_encoder_3", "t5xxl_path"),
        ],
        () if is(&["Flux2", "ZImage"]) => &[
            ("transformer", "diffusion_model_path"),
            ("vae", "vae_path"),
            ("text_encoder", "llm_path"),
        ],
        () if is(&["Flux"]) => &[
            ("transformer", "diffusion_model_path"),
            ("vae", "vae_path"),
            ("text_encoder", "clip_l_path"),
            ("text_encoder_2", "t5xxl_path"),
        ],
        () if is(&["Wan"]) && !weights(files, "transformer_2").is_empty() => &[
            ("transformer", "high_noise_diffusion_model_path"),
            ("transformer_2", "diffusion_model_path"),
            ("vae", "vae_path"),
            ("text_encoder", "t5xxl_path"),
        ],
        () if is(&["Wan"]) => &[
            ("transformer", "diffusion_model_path"),
            ("vae", "vae_path"),
            ("text_encoder", "t5xxl_path"),
            ("image_encoder", "clip_vision_path"),
        ],
        () if pipeline.is_empty() || is(&["StableDiffusion"]) => {
            return Err(Error::InvalidModel(format!(
                "{name} has no safetensors file in unet/"
            )));
        }
        () => return refuse("which stable-diffusion.cpp does not support"),
    })
}

/// The file or shards of one component, in half precision if there is a choice.
pub(super) fn weights(files: &[String], component: &str) -> Vec<String> {
    let of_variant = |variant| {
        let suits = |file: &&String| {
            let stem = file
                .strip_prefix(component)
                .and_then(|rest| rest.strip_prefix('/')?.strip_suffix(".safetensors"));
            stem.is_some_and(|stem| {
                stem.split_once('.')
                    .and_then(|(_, rest)| rest.split('-').next())
                    == variant
            })
        };
        Vec::from_iter(files.iter().filter(suits).cloned())
    };
    [Some("fp16"), Some("bf16"), None]
        .into_iter()
        .map(of_variant)
        .find(|found| !found.is_empty())
        .unwrap_or_default()
}

/// The one file that is the model.
pub(super) fn single(name: &str, files: &[String], wanted: Option<&str>) -> Result<String> {
    if let Some(file) = pick_gguf(files, wanted) {
        return Ok(file.into());
    }
    if let Some(wanted) = wanted {
        let offered = Vec::from_iter(
            gguf_types(files)
                .into_iter()
                .chain(["or use the wtype option".into()]),
        );
        return Err(Error::ModelNotFound(format!(
            "{name} has no {wanted} file; choose {}",
            offered.join(", ")
        )));
    }
    let candidates = |extension: &str| {
        Vec::from_iter(
            files
                .iter()
                .map(String::as_str)
                .filter(|file| file.ends_with(extension)),
        )
    };
    let mut found = EXTENSIONS
        .into_iter()
        .map(candidates)
        .find(|found| !found.is_empty())
        .unwrap_or_default();
    // The same weights are often there in two precisions.
    if found.iter().any(|file| file.contains(".fp16.")) {
        found.retain(|file| file.contains(".fp16."));
    }
    match found[..] {
        [file] => Ok(file.into()),
        [] => Err(Error::InvalidModel(format!(
            "{name} has no safetensors, GGUF or PyTorch file"
        ))),
        _ => Err(Error::ModelNotFound(format!(
            "{name} has several models; add one of these to its name: /{}",
            found[..found.len().min(20)].join(", /")
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_precision_is_chosen_with_all_its_shards() {
        let files = [
            "text_encoder/model.safetensors",
            "text_encoder_2/model-00001-of-00002.safetensors",
            "text_encoder_2/model.fp16-00001-of-00002.safetensors",
            "text_encoder_2/model.fp16-00002-of-00002.safetensors",
            "unet/diffusion_pytorch_model.non_ema.safetensors",
            "unet/diffusion_pytorch_model.safetensors",
        ]
        .map(String::from);
        assert_eq!(weights(&files, "text_encoder"), files[..1]);
        assert_eq!(weights(&files, "text_encoder_2"), files[2..4]);
        assert_eq!(weights(&files, "unet"), files[5..]);
    }
}
