//! Which GPUs a model may use, given its options.

use inferna_core::{Error, LoadOptions, Result, SpeechLoadOptions, SplitMode};

use crate::devices::{Device, devices, names};

/// The GPUs that the option `devices` names, in its order, or else those that are used by default.
pub fn select_gpus(wanted: Option<&[String]>) -> Result<Vec<Device>> {
    match wanted {
        Some(wanted) => named(wanted, &names()?, Device::describe),
        None => Ok(usual(devices()?)),
    }
}

/// As `select_gpus`, with a warning if this build is for a GPU and finds none.
pub fn expect_gpus(wanted: Option<&[String]>) -> Result<Vec<Device>> {
    let gpus = select_gpus(wanted)?;
    if let Some(warning) = inferna_backends::no_gpu(&inferna_backends::built())
        && wanted.is_none()
        && gpus.is_empty()
    {
        tracing::warn!(target: inferna_backends::LOG_TARGET, "{warning}");
    }
    Ok(gpus)
}

/// The GPU of a speech model, if it is to have one.
pub fn speech_gpu(options: &SpeechLoadOptions) -> Result<Option<Device>> {
    let wanted = options.devices.as_deref();
    let use_gpu = options.effective().use_gpu;
    match expect_gpus(wanted.or((!use_gpu).then_some(&[])))?
        .into_iter()
        .next()
    {
        Some(gpu) if !use_gpu => {
            let reason = format!("names {}, but use_gpu is off", gpu.name);
            Err(Error::argument("devices", reason))
        }
        first => Ok(first),
    }
}

/// The GPUs that `main_gpu` and `tensor_split` count, or none if `n_gpu_layers` is 0. Refuses
/// options that name a GPU, or a way to split, that is not there.
pub fn check_devices(options: &LoadOptions) -> Result<Vec<Device>> {
    let on_cpu = options.n_gpu_layers == Some(0);
    let names_a_gpu = options.devices.is_some()
        || options.main_gpu.is_some()
        || options.tensor_split.is_some()
        || options.split_mode.is_some();
    let gpus = match on_cpu && !names_a_gpu {
        true => Vec::new(),
        false => select_gpus(options.devices.as_deref())?,
    };
    check(options, &gpus)?;
    Ok(if on_cpu { Vec::new() } else { gpus })
}

/// Each GPU once, through the first back end that reaches it. As in llama.cpp, integrated ones are
/// passed over where there is another, and come from one back end, since they have no address.
fn usual(devices: Vec<Device>) -> Vec<Device> {
    let discrete = devices.iter().any(|gpu| gpu.gpu && !gpu.integrated);
    let mut gpus = Vec::<Device>::new();
    for gpu in devices {
        let repeats = |earlier: &Device| {
            earlier.hardware == gpu.hardware || (gpu.integrated && earlier.backend != gpu.backend)
        };
        if gpu.gpu && gpu.integrated != discrete && !gpus.iter().any(repeats) {
            gpus.push(gpu);
        }
    }
    gpus
}

fn named(
    wanted: &[String],
    names: &[String],
    describe: impl Fn(usize) -> Device,
) -> Result<Vec<Device>> {
    let refuse = |reason| Error::argument("devices", reason);
    let mut gpus = Vec::<Device>::new();
    for name in wanted.iter().flat_map(|list| list.split(',')) {
        let name = name.trim();
        // llama.cpp's word for the CPU alone.
        if name.eq_ignore_ascii_case("none") {
            continue;
        }
        let index = names
            .iter()
            .position(|known| known.eq_ignore_ascii_case(name))
            .ok_or_else(|| refuse(format!("{name:?} is none of {}", names.join(", "))))?;
        let device = describe(index);
        if let Some(same) = gpus.iter().find(|gpu| gpu.hardware == device.hardware) {
            return Err(refuse(format!("{} and {name} are one GPU", same.name)));
        }
        gpus.extend(device.gpu.then_some(device));
    }
    Ok(gpus)
}

fn check(options: &LoadOptions, gpus: &[Device]) -> Result<()> {
    let found = match options.devices {
        Some(_) => format!("devices names {} GPUs", gpus.len()),
        None => format!("this build sees {} GPUs", gpus.len()),
    };
    if let (Some(0), Some(_), [gpu, ..]) = (options.n_gpu_layers, &options.devices, gpus) {
        let reason = format!("names {}, but n_gpu_layers is 0", gpu.name);
        return Err(Error::argument("devices", reason));
    }
    if let Some(index) = options.main_gpu.filter(|&i| i >= gpus.len().max(1)) {
        return Err(Error::argument(
            "main_gpu",
            format!("names GPU {index}, but {found}"),
        ));
    }
    let shares = options.tensor_split.as_deref().unwrap_or_default();
    if let Some(last) = shares
        .iter()
        .rposition(|&s| s > 0.0)
        .filter(|&i| i >= gpus.len())
    {
        return Err(Error::argument(
            "tensor_split",
            format!("names GPU {last}, but {found}"),
        ));
    }
    let reason = match options.split_mode {
        Some(mode @ (SplitMode::Row | SplitMode::Tensor)) if gpus.is_empty() => {
            format!(
                "{} divides a model among GPUs, but {found}",
                usize::from(mode)
            )
        }
        Some(SplitMode::Row) if !gpus.iter().all(|gpu| gpu.splits_rows) => {
            "this back end has no row split (2); use 3 for tensor parallelism".to_owned()
        }
        _ => return Ok(()),
    };
    Err(Error::argument("split_mode", reason))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn device(name: &str, hardware: &str, integrated: bool) -> Device {
        Device {
            gpu: name != "CPU",
            hardware: hardware.into(),
            integrated,
            ..Device::made_up(name, 0)
        }
    }

    /// Two cards that both back ends reach, and a GPU in the processor.
    fn workstation() -> Vec<Device> {
        vec![
            device("CUDA0", "0000:01:00.0", false),
            device("CUDA1", "0000:02:00.0", false),
            device("Vulkan0", "0000:00:02.0", true),
            device("Vulkan1", "0000:02:00.0", false),
            device("Vulkan2", "0000:01:00.0", false),
            device("CPU", "CPU", false),
        ]
    }

    fn listed(gpus: &[Device]) -> String {
        Vec::from_iter(gpus.iter().map(|gpu| gpu.name.as_str())).join(" ")
    }

    #[test]
    fn by_default_each_gpu_counts_once() {
        assert_eq!(listed(&usual(workstation())), "CUDA0 CUDA1");
        assert_eq!(listed(&usual(workstation().split_off(1))), "CUDA1 Vulkan2");
        assert_eq!(listed(&usual(workstation().split_off(5))), "");
        let laptop = ["SYCL0", "Vulkan0", "CPU"].map(|name| device(name, name, name != "CPU"));
        assert_eq!(listed(&usual(laptop.into())), "SYCL0");
    }

    #[test]
    fn devices_are_chosen_by_name() {
        let all = workstation();
        let names = Vec::from_iter(all.iter().map(|device| device.name.clone()));
        let choose = |wanted: &[&str]| {
            let wanted = Vec::from_iter(wanted.iter().map(|&name| name.into()));
            named(&wanted, &names, |index| all[index].clone())
                .map_or_else(|error| error.to_string(), |gpus| listed(&gpus))
        };
        assert_eq!(choose(&["cuda1", "Vulkan0"]), "CUDA1 Vulkan0");
        assert_eq!(choose(&["CUDA1, CUDA0,CPU"]), "CUDA1 CUDA0");
        for cpu in [&["cpu"][..], &["none"], &[]] {
            assert_eq!(choose(cpu), "");
        }
        assert!(choose(&["CUDA2"]).starts_with("devices: \"CUDA2\" is none of CUDA0, CUDA1"));
        assert!(choose(&["CUDA0", "Vulkan2"]).ends_with("CUDA0 and Vulkan2 are one GPU"));
    }

    #[test]
    fn options_are_checked_against_the_gpus_present() {
        let two = usual(workstation());
        let refusal =
            |options| check(&options, &two).map_or_else(|e| e.to_string(), |()| "".into());
        let options = LoadOptions::new;
        let split = options().main_gpu(1).tensor_split(vec![1.0, 2.0, 0.0]);
        assert_eq!(refusal(split), "");
        assert_eq!(refusal(options().split_mode(SplitMode::Tensor)), "");
        assert!(refusal(options().main_gpu(2)).starts_with("main_gpu"));
        assert!(refusal(options().tensor_split(vec![1.0; 3])).contains("GPU 2"));
        assert!(refusal(options().split_mode(SplitMode::Row)).contains("use 3"));
        let contrary = options().n_gpu_layers(0).devices(vec!["CUDA0".into()]);
        assert!(refusal(contrary).contains("n_gpu_layers is 0"));
    }
}
