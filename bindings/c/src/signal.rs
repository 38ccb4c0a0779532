//! Waiting for work that another thread may cancel.

use std::future::poll_fn;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use inferna::{Error, Result};
use parking_lot::Mutex;

use crate::handles::Object;

/// Cancels all the work that it is given, now or later.
#[derive(Default)]
pub(crate) struct Signal(Mutex<Listeners>);

#[derive(Default)]
struct Listeners {
    is_cancelled: bool,
    tasks: Vec<Weak<dyn Stop>>,
}

impl Object for Signal {}

impl Signal {
    pub fn cancel(&self) {
        let mut listeners = self.0.lock();
        listeners.is_cancelled = true;
        let tasks = std::mem::take(&mut listeners.tasks);
        drop(listeners);
        for task in tasks.iter().filter_map(Weak::upgrade) {
            task.stop(Error::Cancelled);
        }
    }

    /// Starts work that dropping cancels, unless it is cancelled already.
    pub fn start<W: Send + 'static>(
        &self,
        start: impl FnOnce() -> Result<W>,
    ) -> Result<Arc<Task<W>>> {
        if self.0.lock().is_cancelled {
            return Err(Error::Cancelled);
        }
        let task = Arc::new(Task {
            work: Ok(start()?).into(),
            readers: Arc::default(),
        });
        let mut listeners = self.0.lock();
        if listeners.is_cancelled {
            return Err(Error::Cancelled);
        }
        listeners.tasks.retain(|task| task.strong_count() > 0);
        listeners.tasks.push(Arc::<Task<W>>::downgrade(&task));
        Ok(task)
    }

    /// Starts a future, and blocks until it is done or cancelled.
    pub fn run<T, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        start: impl FnOnce() -> Result<F>,
    ) -> Result<T> {
        let task = self.start(|| start().map(Box::pin))?;
        wait(|cx| task.poll(cx, |future, cx| future.as_mut().poll(cx)))
    }
}

pub(crate) fn wait<T>(poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> T {
    pollster::block_on(poll_fn(poll))
}

/// Work that one thread can stop while others wait for it.
pub(crate) struct Task<W> {
    /// The work, or why it was stopped. It is held for one poll at a time.
    work: Mutex<Result<W>>,
    readers: Arc<Readers>,
}

/// Wakes them all, where a channel would wake only its last reader.
#[derive(Default)]
struct Readers(Mutex<Vec<Waker>>);

impl Wake for Readers {
    fn wake(self: Arc<Self>) {
        let waiting = std::mem::take(&mut *self.0.lock());
        waiting.into_iter().for_each(Waker::wake);
    }
}

impl<W> Task<W> {
    pub fn poll<T>(
        &self,
        cx: &Context<'_>,
        poll: impl FnOnce(&mut W, &mut Context<'_>) -> Poll<Result<T>>,
    ) -> Poll<Result<T>> {
        let all = Waker::from(self.readers.clone());
        // Before the poll, so that no wake is missed.
        self.readers.0.lock().push(cx.waker().clone());
        let polled = match &mut *self.work.lock() {
            Ok(work) => poll(work, &mut Context::from_waker(&all)),
            Err(why) => Poll::Ready(Err(why.clone())),
        };
        if polled.is_ready() {
            let mut readers = self.readers.0.lock();
            readers.retain(|reader| !reader.will_wake(cx.waker()));
        }
        polled
    }
}

pub(crate) trait Stop: Send + Sync {
    /// Drops the work, and gives its readers this error.
    fn stop(&self, why: Error);
}

impl<W: Send> Stop for Task<W> {
    fn stop(&self, why: Error) {
        let _work = std::mem::replace(&mut *self.work.lock(), Err(why));
        self.readers.wake_by_ref();
    }
}
