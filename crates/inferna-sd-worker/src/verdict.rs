//! Reads the engine's log for what it found, and for what the user can do about a failure.

use std::path::Path;

use inferna_diffusion::Trait;
use inferna_diffusion::wire::{Failure, Identity};

/// The option that supplies the tensors whose names start like this. The first match counts.
const PARTS: [(&str, &str); 12] = [
    ("text_encoders.clip_l.", "clip_l_path"),
    ("text_encoders.clip_g.", "clip_g_path"),
    ("text_encoders.t5xxl.", "t5xxl_path"),
    ("text_encoders.llm.visual.", "llm_vision_path"),
    ("text_encoders.llm.", "llm_path"),
    ("cond_stage_model.1.", "clip_g_path"),
    ("cond_stage_model.transformer.vis", "clip_vision_path"),
    ("cond_stage_model.", "clip_l_path"),
    ("first_stage_model.", "vae_path"),
    ("tae.", "taesd_path"),
    (
        "model.high_noise_diffusion_model.",
        "high_noise_diffusion_model_path",
    ),
    ("model.", "diffusion_model_path"),
];

fn after<'a>(log: &'a [String], start: &str) -> Option<&'a str> {
    log.iter().find_map(|line| line.strip_prefix(start))
}

pub fn identity(log: &[String]) -> Identity {
    let mode = after(log, "running in ").unwrap_or_default();
    Identity {
        version: after(log, "Version: ").unwrap_or_default().into(),
        variant: after(log, "Wan2")
            .map(|rest| format!("Wan2{rest}"))
            .unwrap_or_default(),
        predicts_v: mode.starts_with("v-"),
        is_flow: mode.contains("FLOW"),
        ..Identity::default()
    }
}

pub fn is_unrecognised(log: &[String]) -> bool {
    after(log, "get sd version from file failed").is_some()
}

/// The engine goes on without a file that it cannot read.
pub fn unreadable(log: &[String]) -> Option<Failure> {
    let starts = ["loading ", "init ", "load lora"];
    let line = log.iter().find(|line| {
        starts.iter().any(|start| line.starts_with(start))
            && (line.ends_with(" failed") || line.contains(" failed: '"))
    })?;
    let file = line
        .split_once('\'')
        .and_then(|(_, rest)| rest.rsplit_once('\''))
        .map_or(line.as_str(), |(file, _)| file);
    Some(Failure::Model(format!(
        "{file} is not a readable safetensors, GGUF or PyTorch file"
    )))
}

/// The engine goes on without a text encoder, and then draws something else.
pub fn absent_encoders(log: &[String]) -> Vec<&'static str> {
    let said = |words| log.iter().any(|line| line.contains(words));
    let mut absent = match said("No text encoders provided") {
        true if identity(log).version.starts_with("SD3") => vec!["clip_l_path", "clip_g_path"],
        true if identity(log).version.starts_with("Wan") => vec!["t5xxl_path"],
        true => vec!["clip_l_path", "t5xxl_path"],
        false => Vec::new(),
    };
    absent.extend(said("t5xxl text encoder not found").then_some("t5xxl_path"));
    absent
}

/// Why a model did not load.
pub fn refusal(log: &[String], name: &Path) -> Failure {
    let parts = |fault: &str, mut parts: Vec<&str>| {
        for (owner, tensor) in log
            .iter()
            .filter(|line| line.contains(fault))
            .filter_map(|line| line.split_once(" tensor '"))
        {
            let known = PARTS
                .iter()
                .find(|(start, _)| tensor.starts_with(start))
                .map(|(_, part)| *part);
            let part = if owner == "ControlNet" {
                "control_net_path"
            } else {
                known.unwrap_or("model_path")
            };
            if !parts.contains(&part) {
                parts.push(part);
            }
        }
        parts.join(", ")
    };
    let missing = parts("' not in model metadata", absent_encoders(log));
    let misshapen = parts("' has wrong shape", Vec::new());
    let name = name.display();
    let version = identity(log).version;
    unreadable(log).unwrap_or_else(|| match () {
        () if is_unrecognised(log) => Failure::Model(format!(
            "{name} is not a diffusion model of a family that stable-diffusion.cpp knows; SD 1, SD 2 and SDXL need their text encoder in the same file or folder"
        )),
        () if [&missing, &misshapen].iter().any(|parts| *parts == "control_net_path") => check_control_net(log).err().unwrap_or_else(|| Failure::Model(format!(
            "the weights of control_net_path are not those of a full-size ControlNet for {version}; one with diffusers' names must be a safetensors file"
        ))),
        () if !missing.is_empty() => Failure::Model(format!("{name} is a {version} model, and lacks weights that come from {missing}; give a whole {version} file for each")),
        () if !misshapen.is_empty() => Failure::Model(format!("the weights of {misshapen} do not have the shapes of {version}")),
        () => failure(log),
    })
}

/// The engine would load one that it then cannot run.
pub fn check_control_net(log: &[String]) -> Result<(), Failure> {
    let identity = identity(log);
    let reason = match identity.has(Trait::ControlNet) {
        false => format!("the engine has no ControlNet for {}", identity.version),
        true if identity.version.starts_with("SDXL") && !cfg!(target_os = "linux") => {
            "SDXL's ControlNets run only on Linux".into()
        }
        true => return Ok(()),
    };
    Err(Failure::Argument("control_net_path".into(), reason))
}

/// Why a call failed.
pub fn failure(log: &[String]) -> Failure {
    let line = log
        .iter()
        .find(|line| line.contains("fail"))
        .or(log.last())
        .map_or("it gave no reason", String::as_str);
    match line {
        _ if !line.contains("alloc")
            && after(log, "load hires model upscaler failed").is_some() =>
        {
            Failure::Argument(
                "hires_upscaler".into(),
                "is not an ESRGAN model of the RRDBNet kind, such as RealESRGAN_x4plus".into(),
            )
        }
        _ if line.contains("alloc") => Failure::Memory(format!(
            "there is too little memory ({line}); try vae_tiling, flash_attn or a smaller size"
        )),
        _ if line.starts_with("read tensor data failed") => {
            Failure::Model(format!("a file is truncated ({line}); download it again"))
        }
        _ => Failure::Engine(line.into()),
    }
}

/// The engine draws without a LoRA that was made for another model.
pub fn check_lora(log: &[String], option: &str, path: &Path) -> Result<(), Failure> {
    let ending = format!(
        "LoRA tensors have been applied, lora_file_path = {}",
        path.display()
    );
    match log
        .iter()
        .any(|line| line.ends_with(&ending) && !line.trim_start_matches("Only ").starts_with("(0 "))
    {
        true => Ok(()),
        false => Err(Failure::Argument(
            option.into(),
            format!("{} has no weights that fit this model", path.display()),
        )),
    }
}
