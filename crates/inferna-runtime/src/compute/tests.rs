#![allow(clippy::undocumented_unsafe_blocks)]

use std::ptr::null;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::take_error;

/// A chain of products that adds 1 at each link, on a CPU back end made as the engines make theirs.
struct Chain {
    context: *mut sys::ggml_context,
    backend: sys::ggml_backend_t,
    graph: *mut sys::ggml_cgraph,
    result: *mut sys::ggml_tensor,
}

impl Chain {
    fn new(links: usize) -> Self {
        crate::enter().unwrap();
        unsafe {
            let context = sys::ggml_init(sys::ggml_init_params {
                mem_size: 4 << 20,
                mem_buffer: null_mut(),
                no_alloc: false,
            });
            let one = sys::ggml_new_f32(context, 1.0);
            let link = |sum, _| sys::ggml_mul_mat(context, one, sys::ggml_add(context, sum, one));
            let result = (0..links).fold(sys::ggml_new_f32(context, 0.0), link);
            let graph = sys::ggml_new_graph(context);
            sys::ggml_build_forward_expand(graph, result);
            let backend = sys::ggml_backend_init_by_type(sys::GGML_BACKEND_DEVICE_TYPE_CPU, null());
            Self {
                context,
                backend,
                graph,
                result,
            }
        }
    }

    fn compute(&self) -> Result<f32, sys::ggml_status> {
        match unsafe { sys::ggml_backend_graph_compute(self.backend, self.graph) } {
            sys::GGML_STATUS_SUCCESS => Ok(unsafe { sys::ggml_get_f32_1d(self.result, 0) }),
            status => Err(status),
        }
    }

    fn run(&self, adaptive: bool, abandoned: Abandoned<'_>) -> Result<f32, sys::ggml_status> {
        let threads = Threads::new(Some(2), adaptive);
        let mut compute = Compute::new(&Placement::CPU, threads, None).unwrap();
        let lease = compute.resources().lease();
        compute.run(&lease, abandoned, || self.compute())
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        unsafe {
            sys::ggml_backend_free(self.backend);
            sys::ggml_free(self.context);
        }
    }
}

#[test]
fn slices_compute_each_node_once() {
    for (links, adaptive) in [(1, true), (32, true), (101, true), (101, false)] {
        let nodes = AtomicUsize::new(0);
        let count = || nodes.fetch_add(1, Ordering::Relaxed) == usize::MAX;
        assert_eq!(Chain::new(links).run(adaptive, &count), Ok(links as f32));
        assert_eq!(nodes.into_inner(), 2 * links);
    }
}

#[test]
fn an_abandoned_graph_stops_at_the_next_node() {
    let nodes = AtomicUsize::new(0);
    let abandoned = || nodes.fetch_add(1, Ordering::Relaxed) == 70;
    assert_eq!(
        Chain::new(100).run(true, &abandoned),
        Err(sys::GGML_STATUS_ABORTED)
    );
    assert_eq!(nodes.into_inner(), 71);
}

#[test]
fn a_panic_in_a_callback_fails_only_its_graph() {
    let chain = Chain::new(3);
    assert_eq!(
        chain.run(true, &|| panic!("as arranged")),
        Err(sys::GGML_STATUS_FAILED)
    );
    assert_eq!(take_error(), "a callback panicked: as arranged");
    assert_eq!(chain.run(true, &|| false), Ok(3.0));
}

#[test]
fn nothing_is_computed_without_a_lease() {
    assert_eq!(Chain::new(1).compute(), Err(sys::GGML_STATUS_FAILED));
    assert_eq!(take_error(), "a graph was computed without a lease");
}

#[test]
fn the_meter_counts_time_off_the_cpu() {
    let pool = Pool::private(2).unwrap();
    let mut meter = Meter::new();
    let earlier = unsafe { meter.read(&pool) };
    std::thread::sleep(Duration::from_millis(50));
    let off_cpu = unsafe { meter.read(&pool) }.off_cpu_since(&earlier);
    assert!(off_cpu >= Duration::from_millis(49));
}
