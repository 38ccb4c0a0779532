//! A graph that an engine has asked the CPU to compute, cut into slices of nodes.
//!
//! The number of threads can change from one slice to the next, so a long step adapts as it runs.

use std::ops::Range;

use inferna_kernels::Config;
use llama_cpp_sys_2::{self as sys, ggml_tensor};

use crate::pool::Pool;

unsafe extern "C" {
    fn inferna_plan_nodes(
        graph: *mut sys::ggml_cgraph,
        first: i32,
        end: i32,
        threads: i32,
        pool: *mut sys::ggml_threadpool,
        plan: *mut sys::ggml_cplan,
    );
    fn inferna_compute_nodes(
        graph: *mut sys::ggml_cgraph,
        first: i32,
        end: i32,
        plan: &mut sys::ggml_cplan,
    ) -> sys::ggml_status;
}

/// Reading a weight from memory takes about as long as this many multiplications by it.
const READ_COST: f64 = 6.0;
/// Likewise for each value that any other operation writes.
const ELEMENT_COST: f64 = 16.0;

pub(crate) struct Graph<'a> {
    raw: *mut sys::ggml_cgraph,
    nodes: &'a [&'a ggml_tensor],
}

impl Graph<'_> {
    /// # Safety
    /// The graph and its tensors are allocated, and live for as long as the result.
    pub unsafe fn new(raw: *mut sys::ggml_cgraph) -> Self {
        // SAFETY: the caller's promise, and no node is null.
        let nodes = unsafe {
            match sys::ggml_graph_n_nodes(raw) as usize {
                0 => &[][..],
                count => std::slice::from_raw_parts(sys::ggml_graph_nodes(raw).cast(), count),
            }
        };
        Self { raw, nodes }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// The slice of at least `least` nodes that starts at `first`. It ends with a matrix product,
    /// where ggml fuses no nodes, so where the cuts fall changes no result.
    pub fn slice(&self, first: usize, least: usize) -> Range<usize> {
        let mut ends = first.saturating_add(least - 1)..self.len();
        let last = ends.find(|&index| self.nodes[index].op == sys::GGML_OP_MUL_MAT);
        first..last.map_or(self.len(), |last| last + 1)
    }

    /// Shortens a slice so that attention for a single token is alone in it or absent, and says
    /// which. ggml divides that operation's sums among the threads, which changes their rounding.
    pub fn isolate_split_attention(&self, slice: &mut Range<usize>) -> bool {
        let splits = |node: &ggml_tensor| node.op == sys::GGML_OP_FLASH_ATTN_EXT && node.ne[2] == 1;
        let found = slice.clone().find(|&index| splits(self.nodes[index]));
        slice.end = found.map_or(slice.end, |index| index.max(slice.start + 1));
        found == Some(slice.start)
    }

    /// A rough measure of how long these nodes take, to compare one stretch of time with another.
    pub fn cost(&self, slice: Range<usize>) -> f64 {
        self.nodes[slice].iter().map(|node| cost(node)).sum()
    }

    /// The work space that our kernels need, beside what ggml plans for.
    pub fn work_bytes(&self, slice: Range<usize>, config: Config) -> usize {
        // SAFETY: the nodes are live.
        let bytes = |node| unsafe { inferna_kernels::work_bytes(node, config) };
        self.nodes[slice]
            .iter()
            .copied()
            .map(bytes)
            .max()
            .unwrap_or(0)
    }

    pub fn plan(&self, slice: Range<usize>, pool: &Pool) -> sys::ggml_cplan {
        assert!(slice.end <= self.len());
        let mut plan = std::mem::MaybeUninit::uninit();
        // SAFETY: the nodes are in the graph, and the shim fills the plan.
        unsafe {
            inferna_plan_nodes(
                self.raw,
                slice.start as i32,
                slice.end as i32,
                pool.threads as i32,
                pool.raw(),
                plan.as_mut_ptr(),
            );
            plan.assume_init()
        }
    }

    /// # Safety
    /// The plan is for this slice and has its work space, and nothing else is using its pool.
    pub unsafe fn compute(
        &self,
        slice: Range<usize>,
        plan: &mut sys::ggml_cplan,
    ) -> sys::ggml_status {
        // SAFETY: the caller's promise.
        unsafe { inferna_compute_nodes(self.raw, slice.start as i32, slice.end as i32, plan) }
    }
}

fn cost(node: &ggml_tensor) -> f64 {
    let size = |tensor: &ggml_tensor| tensor.ne.iter().product::<i64>() as f64;
    // SAFETY: each of these operations has the sources that are read, which live as long as it does.
    let source = |index: usize| unsafe { &*node.src[index] };
    match node.op {
        sys::GGML_OP_MUL_MAT | sys::GGML_OP_MUL_MAT_ID => {
            let [width, rows, ..] = source(0).ne.map(|n| n as f64);
            width * (size(node) + rows * READ_COST)
        }
        sys::GGML_OP_FLASH_ATTN_EXT => 2.0 * size(node) * source(1).ne[1] as f64,
        sys::GGML_OP_SET_ROWS => ELEMENT_COST * size(source(0)),
        _ if !node.view_src.is_null() => 0.0,
        _ => ELEMENT_COST * size(node),
    }
}
