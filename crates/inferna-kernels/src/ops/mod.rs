//! The operations without weights of ours that we compute in place of ggml.

mod convolution;
mod gated_delta;
mod gates;
mod gather;

use llama_cpp_sys_2 as sys;

use self::convolution::{Convolution, Window};
use self::gated_delta::GatedDelta;
use self::gates::Gated;
use self::gather::Gather;
use crate::Config;
use crate::attention::Attention;
use crate::isa::dispatch;
use crate::team::Team;
use crate::tensor::Tensor;

/// The work space that we need for a node.
pub(crate) fn work_bytes(op: Tensor<'_>, config: Config) -> usize {
    let attention = (op.0.op == sys::GGML_OP_FLASH_ATTN_EXT).then(|| Attention::read(op));
    attention.flatten().map_or(0, |attention| {
        dispatch!(config.set, |isa| attention.work_bytes(isa, config.threads))
    })
}

/// `None` leaves the node to ggml. Every thread of a team decides alike.
///
/// # Safety
/// The tensors have their data, and the whole team makes this call.
pub(crate) unsafe fn compute(op: Tensor<'_>, config: Config, team: &Team) -> Option<()> {
    macro_rules! run {
        ($operation:expr) => {{
            let operation = $operation;
            // SAFETY: the caller's promise.
            team.operate(0, || unsafe {
                dispatch!(config.set, |isa| operation.run(isa, team))
            })
        }};
    }
    match op.0.op {
        sys::GGML_OP_FLASH_ATTN_EXT => {
            let attention = Attention::read(op)?;
            // SAFETY: the caller's promise.
            unsafe { dispatch!(config.set, |isa| attention.run(isa, team, config.threads)) }
        }
        sys::GGML_OP_GATED_DELTA_NET => run!(GatedDelta::read(op)?),
        sys::GGML_OP_CONCAT => run!(Window::read(op)?),
        sys::GGML_OP_SSM_CONV => run!(Convolution::read(op)?),
        sys::GGML_OP_GLU => run!(Gated::glu(op)?),
        sys::GGML_OP_UNARY => run!(Gated::unary(op)?),
        sys::GGML_OP_MUL => run!(Gated::scaling(op)?),
        sys::GGML_OP_GET_ROWS => {
            let gather = Gather::read(op)?;
            // SAFETY: the caller's promise.
            team.operate(0, || unsafe { gather.run(team) })
        }
        _ => return None,
    }
    Some(())
}
