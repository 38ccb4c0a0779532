//! Runs a model's forward passes: under a lease, on the shared pools, and with as many threads as pay.
//!
//! Every graph that llama.cpp, mtmd or whisper.cpp gives the CPU back end arrives at [`on_graph`].

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_void;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::{Duration, Instant};

use inferna_core::{Error, Lease, Resources, Result};
use inferna_kernels::{Config, InstructionSet};
use llama_cpp_sys_2 as sys;

use crate::governor::{Governor, Sample};
use crate::graph::Graph;
use crate::meter::Meter;
use crate::pool::Pool;
use crate::{Placement, catch_panic, default_threads, log};

/// Nodes in a slice, about two layers. A trial may go badly, so it is looked at more often.
const SLICE: usize = 64;
const TRIAL_SLICE: usize = 16;
/// How often the threads' clocks are read inside a graph.
const SAMPLE_PERIOD: Duration = Duration::from_millis(10);
/// Pools below the ceiling that a model keeps, so that a repeated trial starts no threads.
const SPARE_POOLS: usize = 3;

/// A model's use of CPU threads.
#[derive(Debug, Clone, Copy)]
pub struct Threads {
    ceiling: usize,
    adaptive: bool,
}

impl Threads {
    /// From the options `n_threads` and `adaptive_threads`.
    pub fn new(n_threads: Option<usize>, adaptive: bool) -> Self {
        Self {
            ceiling: n_threads.unwrap_or_else(default_threads),
            adaptive,
        }
    }
}

type Abandoned<'a> = &'a (dyn Fn() -> bool + Sync);

/// What one model computes with.
pub struct Compute {
    resources: Resources,
    /// Whether its leases include the CPU. If not, it has one thread and shares nothing.
    leases_cpu: bool,
    kernels: Option<InstructionSet>,
    adaptive: bool,
    reproducible: bool,
    ceiling: Arc<Pool>,
    /// Most recently used last.
    spare: VecDeque<Arc<Pool>>,
    /// One for each size of node, since a wait at a barrier costs a small node more than a large one.
    governors: BTreeMap<u32, Governor>,
    meter: Meter,
    work: Vec<u128>,
}

/// A forward pass in progress.
struct Pass<'a> {
    compute: &'a mut Compute,
    abandoned: Abandoned<'a>,
}

thread_local! {
    static PASS: Cell<*mut Pass<'static>> = const { Cell::new(null_mut()) };
}

impl Compute {
    /// Starts its threads.
    pub fn new(
        placement: &Placement,
        threads: Threads,
        kernels: Option<InstructionSet>,
    ) -> Result<Self> {
        let ceiling = match placement.cpu {
            true => Pool::shared(threads.ceiling)?,
            false => Pool::private(1)?,
        };
        Ok(Self {
            resources: placement.resources(),
            leases_cpu: placement.cpu,
            kernels,
            adaptive: threads.adaptive && ceiling.threads > 1,
            reproducible: false,
            ceiling,
            spare: VecDeque::new(),
            governors: BTreeMap::new(),
            meter: Meter::new(),
            work: Vec::new(),
        })
    }

    /// The devices to lease.
    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    /// The most threads that it uses.
    pub fn max_threads(&self) -> usize {
        self.ceiling.threads
    }

    /// Makes results independent of how many threads compute them.
    pub fn set_reproducible(&mut self, reproducible: bool) {
        self.reproducible = reproducible;
    }

    /// Runs a call into an engine that computes graphs. `abandoned` is asked after each node, and
    /// ends the graph by returning true.
    pub fn run<T>(
        &mut self,
        lease: &Lease,
        abandoned: Abandoned<'_>,
        call: impl FnOnce() -> T,
    ) -> T {
        struct Ending;
        impl Drop for Ending {
            fn drop(&mut self) {
                PASS.set(null_mut());
            }
        }
        assert!(
            lease.covers(&self.resources),
            "the lease is for other devices"
        );
        let mut pass = Pass {
            compute: self,
            abandoned,
        };
        PASS.set((&raw mut pass).cast());
        let _ending = Ending;
        call()
    }

    fn pool(&mut self, threads: usize) -> Arc<Pool> {
        if threads == self.ceiling.threads {
            return self.ceiling.clone();
        }
        // Where no more threads can be started, those that there are will have to do.
        let Ok(pool) = Pool::shared(threads) else {
            return self.ceiling.clone();
        };
        self.spare.retain(|spare| spare.threads != threads);
        self.spare.push_back(pool.clone());
        self.spare
            .drain(..self.spare.len().saturating_sub(SPARE_POOLS));
        pool
    }
}

impl Pass<'_> {
    fn graph(&mut self, graph: &Graph<'_>) -> Result<()> {
        // On Arm, ggml's products round by how their rows are divided among the threads.
        let pinned = self.compute.reproducible && !cfg!(target_arch = "x86_64");
        if !self.compute.adaptive || pinned {
            let pool = self.compute.ceiling.clone();
            return self.nodes(graph, 0..graph.len(), &pool);
        }
        let cost_of_node = graph.cost(0..graph.len()) / graph.len() as f64;
        let class = (cost_of_node as u64).max(1).ilog(4);
        let ceiling = self.compute.ceiling.threads;
        let mut governor = *self
            .compute
            .governors
            .entry(class)
            .or_insert(Governor::new(ceiling));
        let mut next = 0;
        while next < graph.len() {
            let before = governor.settled_threads();
            next = self.measure(graph, next, &mut governor)?;
            self.compute.governors.insert(class, governor);
            let threads = governor.settled_threads();
            if threads != before {
                tracing::debug!("computing on {threads} of {ceiling} threads");
            }
        }
        Ok(())
    }

    /// Computes from node `next` on, for as long as the governor keeps to one number of threads.
    /// Returns where it stopped.
    fn measure(
        &mut self,
        graph: &Graph<'_>,
        mut next: usize,
        governor: &mut Governor,
    ) -> Result<usize> {
        let threads = governor.threads();
        let pool = self.compute.pool(threads);
        pool.take_over();
        let mut first = next;
        let mut started = Instant::now();
        // SAFETY: the CPU's lease keeps other graphs off the shared pools.
        let read_clocks = |compute: &mut Compute| unsafe { compute.meter.read(&pool) };
        let mut earlier = read_clocks(self.compute);
        while next < graph.len() && governor.threads() == threads {
            let in_trial = governor.in_trial();
            let slice = graph.slice(next, if in_trial { TRIAL_SLICE } else { SLICE });
            next = slice.end;
            self.nodes(graph, slice, &pool)?;
            if in_trial || next == graph.len() || started.elapsed() >= SAMPLE_PERIOD {
                let clocks = read_clocks(self.compute);
                let now = Instant::now();
                governor.record(Sample {
                    cost: graph.cost(first..next),
                    nodes: (next - first) as f64,
                    wall: (now - started).as_secs_f64(),
                    off_cpu: clocks.off_cpu_since(&earlier).as_secs_f64(),
                });
                (first, started, earlier) = (next, now, clocks);
            }
        }
        Ok(next)
    }

    fn nodes(&mut self, graph: &Graph<'_>, mut rest: Range<usize>, pool: &Arc<Pool>) -> Result<()> {
        let compute = &mut *self.compute;
        // Our attention divides its work as for the ceiling, so that it rounds alike on any pool.
        let threads = compute.ceiling.threads;
        let set = compute.kernels.filter(|_| compute.leases_cpu);
        let config = set.map(|set| Config { set, threads });
        if compute.leases_cpu {
            pool.take_over();
            inferna_kernels::use_on(config.map(|config| (pool.raw(), config)));
        }
        while !rest.is_empty() {
            let mut slice = rest.clone();
            let unsplit = compute.reproducible && graph.isolate_split_attention(&mut slice);
            rest.start = slice.end;
            let mut plan = graph.plan(slice.clone(), pool);
            let ours = config.map_or(0, |config| graph.work_bytes(slice.clone(), config));
            plan.work_size = plan.work_size.max(ours);
            plan.work_data = reserve(&mut compute.work, plan.work_size)?;
            plan.use_ref = unsplit;
            let mut question = (self.abandoned, Ok(false));
            plan.abort_callback = Some(ask);
            plan.abort_callback_data = (&raw mut question).cast();
            // SAFETY: the plan is whole. The pool is private, or the CPU's lease keeps others off it.
            let status = unsafe { graph.compute(slice, &mut plan) };
            if compute.leases_cpu && inferna_kernels::take_panic() {
                return Err(Error::Engine("a kernel panicked".into()));
            }
            if question.1? {
                return Err(Error::Cancelled);
            }
            assert_eq!(status, sys::GGML_STATUS_SUCCESS);
        }
        Ok(())
    }
}

fn reserve(work: &mut Vec<u128>, bytes: usize) -> Result<*mut u8> {
    let len = bytes.div_ceil(size_of::<u128>());
    if len > work.len() {
        *work = Vec::new();
        work.try_reserve_exact(len).map_err(|_| {
            Error::OutOfMemory(format!("no memory for {bytes} bytes of work space"))
        })?;
        work.resize(len, 0);
    }
    Ok(work.as_mut_ptr().cast())
}

unsafe extern "C" fn ask(question: *mut c_void) -> bool {
    // SAFETY: `Pass::nodes` passes this pair, and ggml asks only on the thread that called it.
    let (abandoned, answer) = unsafe { &mut *question.cast::<(Abandoned<'_>, Result<bool>)>() };
    if *answer == Ok(false) {
        *answer = catch_panic(abandoned);
    }
    *answer != Ok(false)
}

/// The CPU back end's `graph_compute`.
pub(crate) unsafe extern "C" fn on_graph(
    _: sys::ggml_backend_t,
    graph: *mut sys::ggml_cgraph,
) -> sys::ggml_status {
    let outcome = catch_panic(|| {
        // SAFETY: ggml passes a graph that is allocated, and `Compute::run` a pass that it outlives.
        let (graph, pass) = unsafe { (Graph::new(graph), PASS.get().as_mut()) };
        let pass =
            pass.ok_or_else(|| Error::Engine("a graph was computed without a lease".into()))?;
        pass.graph(&graph)
    });
    match outcome.flatten() {
        Ok(()) => return sys::GGML_STATUS_SUCCESS,
        Err(Error::Cancelled) => return sys::GGML_STATUS_ABORTED,
        Err(Error::Engine(reason)) => log::set_error(reason),
        Err(error) => log::set_error(error.to_string()),
    }
    sys::GGML_STATUS_FAILED
}

#[cfg(test)]
mod tests;
