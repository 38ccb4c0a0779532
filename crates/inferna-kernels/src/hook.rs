//! The Rust side of `hook.cpp`: which weights we take, and the calls that compute with them.
//!
//! ggml calls these with live tensors. No panic may leave them, since it would abort the process.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;

use llama_cpp_sys_2::{self as sys, ggml_tensor};

use crate::isa::MAX_LANES;
use crate::matmul::{self, Kernel, Product};
use crate::team::Team;
use crate::tensor::Tensor;
use crate::{InstructionSet, PANICKED, Precision, REPACKING, Repack, config_of, ops};

#[cfg(target_arch = "x86_64")]
unsafe extern "C" {
    pub(crate) fn inferna_kernels_install() -> sys::ggml_backend_buffer_type_t;
}

fn unless_it_panics<T>(body: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(body)).ok()
}

/// Records what weights are repacked for, in their `extra`, which belongs to their buffer type.
fn packing(repack: Repack) -> *mut c_void {
    let coarse = repack.precision == Precision::Coarse;
    std::ptr::without_provenance_mut(2 * repack.set.number() + usize::from(coarse))
}

/// Before weights are repacked, this tells only whether we have one for their type.
fn kernel(weights: Tensor<'_>, columns: usize) -> Option<Box<dyn Kernel>> {
    let packing = weights.whole().0.extra.addr();
    let precision = [Precision::Fine, Precision::Coarse][packing % 2];
    matmul::kernel(
        InstructionSet::all()[packing / 2],
        weights.0.type_,
        precision,
        columns,
    )
}

/// A view must be of one matrix, and start at a group.
fn can_repack(weights: Tensor<'_>) -> bool {
    let ([width, rows, matrices, batches], whole) = (weights.shape(), weights.whole());
    let is_view = !weights.0.view_src.is_null();
    kernel(weights, 1).is_some()
        && width * rows > 0
        && batches == 1
        && (width, weights.0.nb[1]) == (whole.width(), whole.0.nb[1])
        && (!is_view || matrices * whole.shape()[2] == 1)
        && weights
            .0
            .view_offs
            .is_multiple_of(MAX_LANES * weights.0.nb[1])
}

fn product(op: Tensor<'_>) -> Option<Product<'_>> {
    let (weights, input) = (op.source(0)?, op.source(1)?);
    let experts = match op.0.op {
        sys::GGML_OP_MUL_MAT if weights.shape()[2] == 1 => None,
        sys::GGML_OP_MUL_MAT_ID => Some(
            op.source(2)
                .filter(|ids| ids.has_rows_of(sys::GGML_TYPE_I32))?,
        ),
        _ => return None,
    };
    let floats = input.has_float_rows() && op.has_float_rows() && op.is_contiguous();
    (floats && can_repack(weights)).then_some(Product {
        weights,
        input,
        experts,
        output: op,
    })
}

/// llama.cpp asks about a weight before it has data, to choose where to put it.
fn unplaced(op: Tensor<'_>) -> Option<Tensor<'_>> {
    op.source(0)
        .filter(|weights| weights.0.data.is_null() && weights.0.view_src.is_null())
}

#[unsafe(no_mangle)]
extern "C" fn inferna_kernels_supports(op: &ggml_tensor) -> bool {
    let supported = unless_it_panics(|| product(Tensor(op))).flatten().is_some();
    let Some(weights) = unplaced(Tensor(op)).filter(|_| supported) else {
        return supported;
    };
    let Some((mut repack, done)) = REPACKING
        .get()
        .filter(|_| !inferna_kernels_stays_mapped(op))
    else {
        return false;
    };
    repack.most_bytes -= matmul::padded_bytes(weights);
    REPACKING.set(Some((repack, done)));
    true
}

/// Whether there is no room for a copy of these weights, ours or ggml's.
#[unsafe(no_mangle)]
extern "C" fn inferna_kernels_stays_mapped(op: &ggml_tensor) -> bool {
    unplaced(Tensor(op))
        .zip(REPACKING.get())
        .is_some_and(|(weights, (repack, _))| {
            let is_expert = op.op == sys::GGML_OP_MUL_MAT_ID;
            matmul::padded_bytes(weights) > repack.most_bytes || (is_expert && !repack.experts)
        })
}

#[unsafe(no_mangle)]
extern "C" fn inferna_kernels_size(weights: &ggml_tensor) -> usize {
    matmul::padded_bytes(Tensor(weights))
}

/// `release` gives back the whole pages of a part of `data`.
#[unsafe(no_mangle)]
unsafe extern "C" fn inferna_kernels_repack(
    tensor: &mut ggml_tensor,
    data: *const u8,
    offset: usize,
    size: usize,
    release: unsafe extern "C" fn(*const u8, usize),
) {
    let done = REPACKING.get().and_then(|(repack, done)| {
        tensor.extra = packing(repack);
        let weights = Tensor(tensor);
        unless_it_panics(|| {
            assert!(offset == 0 && can_repack(weights));
            let kernel = kernel(weights, 1).expect("it can be repacked");
            // SAFETY: ggml passes `size` bytes, and allocated what `inferna_kernels_size` said. The
            // caller of `repacking` has no more use for those bytes.
            unsafe {
                let from = std::slice::from_raw_parts(data, size);
                matmul::repack(&*kernel, from, weights, |piece, size| release(piece, size));
            }
            (repack, done + size)
        })
    });
    REPACKING.set(done);
}

fn planned(op: &ggml_tensor) -> Option<(Product<'_>, Box<dyn Kernel>)> {
    let product = product(Tensor(op))?;
    let kernel = kernel(product.weights, product.columns_per_matrix())?;
    Some((product, kernel))
}

#[unsafe(no_mangle)]
extern "C" fn inferna_kernels_work_size(op: &ggml_tensor) -> usize {
    // The product itself fails if this is too little.
    let size = || planned(op).map(|(product, kernel)| product.work_bytes(&*kernel));
    unless_it_panics(size).flatten().unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn inferna_kernels_multiply(team: &Team, op: &ggml_tensor) {
    team.operate(1, || {
        let (product, kernel) =
            planned(op).expect("repacked weights are used only in our products");
        // SAFETY: the graph is being computed, and the whole team makes this call.
        unsafe { product.run(&*kernel, team) };
    });
}

/// Returns false to leave the operation to ggml.
#[unsafe(no_mangle)]
unsafe extern "C" fn inferna_kernels_compute(team: &Team, op: &ggml_tensor) -> bool {
    let computed = unless_it_panics(|| {
        let config = config_of(team.pool)?;
        // SAFETY: the graph is being computed, and the whole team makes this call.
        unsafe { ops::compute(Tensor(op), config, team) }
    });
    if computed.is_none() {
        PANICKED.store(true, Ordering::SeqCst);
    }
    computed != Some(None)
}
