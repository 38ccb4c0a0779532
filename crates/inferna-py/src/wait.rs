//! Waiting without the GIL, while still answering Ctrl-C.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::{Duration, Instant};

use inferna::{Error, Progress, Result, Stage};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::errors::OrRaise;

const TICK: Duration = Duration::from_millis(100);

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Blocks on a future. An exception from a signal handler drops it.
pub(crate) fn block_on<T: Send>(
    py: Python<'_>,
    future: impl Future<Output = Result<T>> + Send,
) -> PyResult<T> {
    let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
    let mut future = pin!(future);
    loop {
        let polled = py.detach(|| {
            let deadline = Instant::now() + TICK;
            loop {
                match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                    Poll::Pending if Instant::now() < deadline => {
                        std::thread::park_timeout(
                            deadline.saturating_duration_since(Instant::now()),
                        );
                    }
                    polled => return polled,
                }
            }
        });
        crate::logs::deliver(py)?;
        match polled {
            Poll::Ready(result) => return result.or_raise(),
            Poll::Pending => py.check_signals()?,
        }
    }
}

/// Runs blocking work without the GIL.
pub(crate) fn detached<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    let result = py.detach(work);
    crate::logs::deliver(py)?;
    result.or_raise()
}

type Reporter = Box<dyn FnMut(Progress) -> Result<()> + Send>;

/// Runs blocking work that reports to a Python callback. An exception from that, or from a signal
/// handler, stops the work and is raised.
pub(crate) fn with_progress<T: Send>(
    py: Python<'_>,
    callback: Py<PyAny>,
    work: impl FnOnce(Reporter) -> Result<T> + Send,
) -> PyResult<T> {
    let raised = Arc::new(Mutex::new(None));
    let mut last: Option<(Stage, bool, Instant)> = None;
    let slot = raised.clone();
    let reporter = move |progress: Progress| {
        let Progress {
            stage,
            name,
            done,
            total,
            ..
        } = progress;
        if last.is_some_and(|(s, whole, at)| {
            (s, whole) == (stage, done == total) && at.elapsed() < TICK
        }) {
            return Ok(());
        }
        last = Some((stage, done == total, Instant::now()));
        let stage = format!("{stage:?}").to_lowercase();
        let called = Python::attach(|py| {
            // A warning about a download is of no use once it is over.
            crate::logs::deliver(py)?;
            py.check_signals()?;
            callback.call1(py, (stage, name, done, total))
        });
        called.map(drop).map_err(|error| {
            *slot.lock() = Some(error);
            Error::Cancelled
        })
    };
    let result = detached(py, || work(Box::new(reporter)));
    raised.lock().take().map_or(result, Err)
}
