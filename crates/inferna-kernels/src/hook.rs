//! The Rust side of `hook.cpp`: which operations we take, and what their tensors mean.
//!
//! ggml calls these with live tensors, and only after `install` has found AVX2. No panic may
//! leave them, since it would abort the process.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;

use llama_cpp_sys_2::{self as sys, ggml_tensor};

use crate::attention::{self, Attention, Rows};
use crate::matmul::{self, Format, Product, Q4K, Q6K, Q8Fours, Q8Pairs, bulk};
use crate::simd::has_avx512;
use crate::team::Team;
use crate::{ATTENTION_POOL, ATTENTION_THREADS, PANICKED, Precision, REPACKED};

unsafe extern "C" {
    pub(crate) fn inferna_kernels_install() -> sys::ggml_backend_buffer_type_t;
}

// A group of rows takes as many bytes as ggml's blocks for them, whose sizes hook.cpp asserts.
const _: () = {
    const fn block_bytes<F: Format>() -> usize {
        size_of::<F>() / F::GROUP
    }
    assert!(block_bytes::<Q8Pairs<8>>() == 34 && block_bytes::<Q8Pairs<16>>() == 34);
    assert!(block_bytes::<Q8Fours>() == 34);
    assert!(block_bytes::<Q4K<8>>() == 144 && block_bytes::<Q4K<16>>() == 144);
    assert!(block_bytes::<Q6K<8>>() == 210 && block_bytes::<Q6K<16>>() == 210);
};

fn unless_it_panics<T>(body: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(body)).ok()
}

/// Evaluates `$body` with `$format` as the tensor's format, or gives `None`.
macro_rules! with_format {
    ($tensor:expr, $format:ident => $body:expr) => {
        with_format!($tensor, $format => $body;
            (sys::GGML_TYPE_Q8_0, true, true) => Q8Fours,
            (sys::GGML_TYPE_Q8_0, true, false) => Q8Pairs<16>,
            (sys::GGML_TYPE_Q8_0, false, _) => Q8Pairs<8>,
            (sys::GGML_TYPE_Q4_K, true, _) => Q4K<16>,
            (sys::GGML_TYPE_Q4_K, false, _) => Q4K<8>,
            (sys::GGML_TYPE_Q6_K, true, _) => Q6K<16>,
            (sys::GGML_TYPE_Q6_K, false, _) => Q6K<8>)
    };
    ($tensor:expr, $format:ident => $body:expr; $($case:pat => $chosen:ty),*) => {
        match storage($tensor) {
            $($case => Some({
                type $format = $chosen;
                $body
            }),)*
            _ => None,
        }
    };
}

/// In a tensor's `extra`, which belongs to its buffer type, this records `Precision::Coarse`.
const COARSE: *mut c_void = std::ptr::dangling_mut();

/// The tensor that this is a view of, or itself.
fn whole(tensor: &ggml_tensor) -> &ggml_tensor {
    // SAFETY: a view's source lives as long as it does.
    unsafe { tensor.view_src.as_ref() }.unwrap_or(tensor)
}

/// The kind of these weights, whether they suit AVX-512, and whether their precision is coarse.
fn storage(weights: &ggml_tensor) -> (sys::ggml_type, bool, bool) {
    let whole = whole(weights);
    let wide = has_avx512() && whole.ne[1] % 16 == 0;
    (whole.type_, wide, whole.extra == COARSE)
}

fn is_bulk(weights: &ggml_tensor, product: &Product) -> bool {
    storage(weights) == (sys::GGML_TYPE_Q8_0, false, true) && bulk::suits(product)
}

fn source(op: &ggml_tensor, index: usize) -> Option<&ggml_tensor> {
    // SAFETY: an operation's sources live as long as it does.
    unsafe { op.src[index].as_ref() }
}

fn shape(tensor: &ggml_tensor) -> [usize; 4] {
    tensor.ne.map(|size| size as usize)
}

/// A matrix in whole groups of rows. A view must be of whole groups too.
fn can_repack(weights: &ggml_tensor) -> bool {
    let [width, rows, depth, batches] = shape(weights);
    let whole = whole(weights);
    with_format!(weights, F => F::GROUP).is_some_and(|group| {
        width > 0
            && (depth, batches, rows % group) == (1, 1, 0)
            && (weights.ne[0], weights.nb[1]) == (whole.ne[0], whole.nb[1])
            && weights.view_offs.is_multiple_of(group * weights.nb[1])
    })
}

fn product(op: &ggml_tensor) -> Option<Product> {
    let (weights, input) = (source(op, 0)?, source(op, 1)?);
    // SAFETY: the tensor is live.
    let contiguous = unsafe { sys::ggml_is_contiguous(op) };
    let floats = input.type_ == sys::GGML_TYPE_F32 && op.type_ == sys::GGML_TYPE_F32;
    let [width, columns @ ..] = shape(input);
    (can_repack(weights) && floats && contiguous && input.nb[0] == 4).then(|| Product {
        weights: weights.data.cast(),
        width,
        rows: shape(weights)[1],
        input: input.data.cast(),
        columns,
        strides: [input.nb[1], input.nb[2], input.nb[3]],
        output: op.data.cast(),
    })
}

#[unsafe(no_mangle)]
extern "C" fn inferna_kernels_supports(op: &ggml_tensor) -> bool {
    // llama.cpp asks about a weight before it has data, to choose where to put it.
    let unplaced =
        source(op, 0).is_some_and(|weights| weights.data.is_null() && weights.view_src.is_null());
    unless_it_panics(|| product(op)).flatten().is_some() && (!unplaced || REPACKED.get().is_some())
}

/// Returns whether the source's pages may be given back.
#[unsafe(no_mangle)]
unsafe extern "C" fn inferna_kernels_repack(
    tensor: &mut ggml_tensor,
    data: *const c_void,
    offset: usize,
    size: usize,
) -> bool {
    // SAFETY: ggml passes `size` bytes.
    let done = unless_it_panics(|| unsafe { repack(tensor, data, offset, size) });
    let repacked = REPACKED.get().filter(|_| done.is_some());
    REPACKED.set(repacked.map(|(precision, bytes)| (precision, bytes + size)));
    repacked.is_some()
}

/// # Safety
/// `data` has `size` bytes.
unsafe fn repack(tensor: &mut ggml_tensor, data: *const c_void, offset: usize, size: usize) {
    if matches!(REPACKED.get(), Some((Precision::Coarse, _))) {
        tensor.extra = COARSE;
    }
    let [width, rows, ..] = shape(tensor);
    assert!(can_repack(tensor) && (offset, size) == (0, rows * tensor.nb[1]));
    // SAFETY: the caller's promise, and the tensor has as many bytes of its own.
    let (from, to) = unsafe {
        (
            std::slice::from_raw_parts(data.cast(), size),
            tensor.data.cast(),
        )
    };
    // SAFETY: as above.
    with_format!(tensor, F => unsafe { matmul::repack::<F>(from, to, width) });
}

#[unsafe(no_mangle)]
extern "C" fn inferna_kernels_work_size(op: &ggml_tensor) -> usize {
    let size = |product: Product| match source(op, 0)? {
        weights if is_bulk(weights, &product) => Some(bulk::work_bytes(&product)),
        weights => with_format!(weights, F => product.work_bytes::<F>()),
    };
    // The product itself fails if this is too little.
    unless_it_panics(|| product(op).and_then(size))
        .flatten()
        .unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn inferna_kernels_multiply(team: &Team, op: &ggml_tensor) {
    let run = |product: Product| {
        let weights = source(op, 0)?;
        if is_bulk(weights, &product) {
            // SAFETY: the product describes live tensors, and the whole team makes this call.
            unsafe { bulk::run(&product, team) };
            return Some(());
        }
        // SAFETY: as above.
        with_format!(weights, F => unsafe { product.run::<F>(team) })
    };
    team.operate(1, || {
        product(op)
            .and_then(run)
            .expect("repacked weights are used only in products that we support");
    });
}

pub(crate) fn attention(op: &ggml_tensor) -> Option<Attention> {
    /// The mask of an encoder, which has none: every token has this row.
    static NOTHING_HIDDEN: [u16; 1 << 14] = [0; 1 << 14];
    let ([q, k, v], mask) = (
        [source(op, 0)?, source(op, 1)?, source(op, 2)?],
        source(op, 3),
    );
    let halves = || [k, v].into_iter().chain(mask);
    let [scale, alibi, soft_cap] = [0, 1, 2].map(|i| f32::from_bits(op.op_params[i] as u32));
    let ([key_size, tokens, heads, streams], [value_size, cells, kv_heads, _]) =
        (shape(q), shape(v));
    let plain = alibi == 0.0 && soft_cap == 0.0 && source(op, 4).is_none();
    let types = q.type_ == sys::GGML_TYPE_F32 && halves().all(|t| t.type_ == sys::GGML_TYPE_F16);
    let dense = q.nb[0] == 4 && halves().all(|t| t.nb[0] == 2);
    let shapes = streams == 1
        && shape(k) == [key_size, cells, kv_heads, 1]
        && matches!(mask.map_or([NOTHING_HIDDEN.len(), tokens, 1, 1], shape), [width, rows, 1, 1] if width >= cells && rows >= tokens)
        && attention::takes(key_size, value_size, cells);
    let rows = |tensor: &ggml_tensor| Rows {
        data: tensor.data.cast(),
        stride: tensor.nb[1],
        head_stride: tensor.nb[2],
    };
    (plain && types && dense && shapes).then(|| Attention {
        queries: rows(q),
        keys: rows(k),
        values: rows(v),
        mask: mask.map_or(
            Rows {
                data: NOTHING_HIDDEN.as_ptr().cast(),
                stride: 0,
                head_stride: 0,
            },
            rows,
        ),
        output: op.data.cast(),
        key_size,
        value_size,
        tokens,
        cells,
        kv_heads,
        group: heads / kv_heads,
        scale,
    })
}

/// Returns false to leave the operation to ggml. Every thread of a team decides alike.
#[unsafe(no_mangle)]
unsafe extern "C" fn inferna_kernels_attend(team: &Team, op: &ggml_tensor) -> bool {
    if team.pool != ATTENTION_POOL.load(Ordering::SeqCst) {
        return false;
    }
    let threads = ATTENTION_THREADS.load(Ordering::SeqCst);
    let planned = unless_it_panics(|| attention(op).map(|ours| (ours.parts(threads), ours)));
    match planned {
        Some(Some((parts, attention))) => {
            // SAFETY: the description is of live tensors, and the whole team makes this call.
            team.operate(parts.min(2), || unsafe { attention.run(team, parts) });
        }
        Some(None) => return false,
        None => PANICKED.store(true, Ordering::SeqCst),
    }
    true
}
