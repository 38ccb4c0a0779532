//! Puts our CPU kernels into the engine's graphs.
//!
//! Before a graph for the CPU is given memory, the runs of nodes that we have a kernel for become
//! custom nodes. What they passed between them, such as a convolution's patches, then takes none.

mod graph;
mod job;
mod node;
mod patterns;
#[cfg(test)]
mod tests;

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use inferna_diffusion::wire::{Failure, Report};
use inferna_image_kernels::InstructionSet;

use self::node::Node;

const VARIABLE: &str = "INFERNA_KERNELS";

static SET: OnceLock<InstructionSet> = OnceLock::new();

unsafe extern "C" {
    fn inferna_rewrite_graphs(with: unsafe extern "C" fn(*mut Node, c_int) -> c_int);
}

/// Uses the best kernels for this CPU, or those that the environment names, or with `0` ggml's.
/// The option `wanted` overrides that `0`, or has its effect. It must come before any graph is computed.
pub fn install(wanted: Option<bool>) -> Result<(), Failure> {
    let sets = InstructionSet::tuned();
    let asked = std::env::var_os(VARIABLE).filter(|name| !name.is_empty());
    let chosen = match asked {
        _ if wanted == Some(false) => None,
        _ if wanted.is_some() && sets.is_empty() => {
            return Err(Failure::Argument(
                "kernels".into(),
                "need an x86-64 CPU with AVX2".into(),
            ));
        }
        None => sets.last(),
        Some(name) if name == "0" => wanted.and(sets.last()),
        Some(name) => Some(sets.iter().find(|set| name == set.0).ok_or_else(|| {
            let names = Vec::from_iter(["0"].into_iter().chain(sets.iter().map(|set| set.0)));
            Failure::Engine(format!(
                "{VARIABLE} is {}, but on this CPU it can be only {}",
                name.display(),
                names.join(" or ")
            ))
        })?),
    };
    if let Some(&(_, set)) = chosen {
        enable(set);
    }
    Ok(())
}

fn enable(set: InstructionSet) {
    if SET.set(set).is_ok() {
        // SAFETY: this runs once, before any graph is allocated.
        unsafe { inferna_rewrite_graphs(rewrite) };
    }
}

/// After a panic a graph or its results are half made, so the worker ends.
fn callback<T>(body: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
        let message = format!("an image kernel panicked; {VARIABLE}=0 turns them off");
        crate::pipe::send(&Report::Failed(Failure::Engine(message)));
        std::process::exit(1)
    })
}

unsafe extern "C" fn rewrite(nodes: *mut Node, count: c_int) -> c_int {
    callback(|| {
        // SAFETY: ggml passes a graph's nodes, which nothing else is using.
        let nodes = unsafe { std::slice::from_raw_parts_mut(nodes, count as usize) };
        let kept = graph::rewrite(nodes);
        nodes[..kept.len()].copy_from_slice(&kept);
        kept.len() as c_int
    })
}
