//! Rust futures as asyncio futures, on a runtime that stops calling Python before it exits.

use std::any::Any;
use std::pin::Pin;
use std::sync::LazyLock;

use pyo3::prelude::*;
use pyo3_async_runtimes::{TaskLocals, generic};
use tokio::task::JoinHandle;

use crate::errors::OrRaise;

/// One thread is enough: its futures only wait for the engine.
static TOKIO: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder
        .worker_threads(1)
        .max_blocking_threads(2)
        .thread_name("inferna-asyncio");
    builder.build().expect("a thread can be started")
});

struct Runtime;

struct Failure(tokio::task::JoinError);

impl generic::JoinError for Failure {
    fn is_panic(&self) -> bool {
        self.0.is_panic()
    }

    fn into_panic(self) -> Box<dyn Any + Send> {
        self.0.into_panic()
    }
}

type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

fn joined(task: JoinHandle<()>) -> Boxed<Result<(), Failure>> {
    Box::pin(async { task.await.map_err(Failure) })
}

impl generic::Runtime for Runtime {
    type JoinError = Failure;
    type JoinHandle = Boxed<Result<(), Failure>>;

    fn spawn<F: Future<Output = ()> + Send + 'static>(future: F) -> Self::JoinHandle {
        joined(TOKIO.spawn(future))
    }

    /// pyo3-async-runtimes enters Python only through this.
    fn spawn_blocking<F: FnOnce() + Send + 'static>(deliver: F) -> Self::JoinHandle {
        joined(TOKIO.spawn_blocking(|| crate::exit::unless_under_way(deliver)))
    }
}

/// Task locals are for futures that await Python, which ours never do.
impl generic::ContextExt for Runtime {
    fn scope<F: Future<Output = R> + Send + 'static, R>(_: TaskLocals, future: F) -> Boxed<R> {
        Box::pin(future)
    }

    fn get_task_locals() -> Option<TaskLocals> {
        None
    }
}

/// Cancelling the asyncio future drops the Rust one.
pub(crate) fn awaitable<T>(
    py: Python<'_>,
    future: impl Future<Output = inferna::Result<T>> + Send + 'static,
) -> PyResult<Bound<'_, PyAny>>
where
    T: for<'py> IntoPyObject<'py> + Send + 'static,
{
    inferna_core::check_process().or_raise()?;
    crate::logs::deliver(py)?;
    generic::future_into_py::<Runtime, _, _>(py, async { future.await.or_raise() })
}
