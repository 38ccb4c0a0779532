//! The worker thread that runs a model's scheduler, and the handle that callers share.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::thread::JoinHandle;

use futures_channel::mpsc::{UnboundedReceiver, unbounded};
use futures_channel::oneshot;
use futures_core::Stream;
use parking_lot::{Condvar, Mutex};

use crate::scheduler::{Scheduler, Sequence};
use crate::turns::Turn;
use crate::{Backend, DraftModel, Error, Event, Limits, Request, Result, Status, Tokenizer};

/// The process that first ran an engine. Its forks have that one's locks and none of its threads.
static OWNER: OnceLock<u32> = OnceLock::new();

/// Refuses to go on in a process that was forked after an engine started.
pub fn check_process() -> Result<()> {
    match OWNER.get() {
        Some(&owner) if owner != std::process::id() => Err(Error::Forked),
        _ => Ok(()),
    }
}

/// As `check_process`, before starting threads that a later fork would lack.
pub fn claim_process() -> Result<()> {
    OWNER.get_or_init(std::process::id);
    check_process()
}

#[derive(Default)]
struct Inbox {
    arrivals: Vec<Sequence>,
    /// Callers that wait for the cache to be cleared. Dropping a sender tells its caller.
    clearers: Vec<oneshot::Sender<()>>,
    status: Status,
    /// Why no more requests are taken.
    refusal: Option<Error>,
}

#[derive(Default)]
struct Shared {
    inbox: Mutex<Inbox>,
    changed: Condvar,
    closing: AtomicBool,
}

/// A model's worker thread. Dropping the handle closes it.
pub struct Engine {
    shared: Arc<Shared>,
    worker: Mutex<Option<JoinHandle<()>>>,
    context: usize,
    queue: usize,
    slots: usize,
}

impl Engine {
    /// Moves `backend` to a new thread.
    pub fn start<B: Backend + Send + 'static>(
        backend: B,
        draft: Option<DraftModel<B>>,
        mut limits: Limits,
    ) -> Result<Self> {
        claim_process()?;
        if !limits.reuse {
            limits.snapshot_bytes = 0;
        }
        let (shape, context, queue) = (backend.shape(), limits.context, limits.queue);
        let shared = Arc::<Shared>::default();
        shared.inbox.lock().status = Status {
            context_size: shape.cells.min(context),
            context_bytes: shape.bytes,
            ..Status::default()
        };
        let worker = std::thread::Builder::new().name("inferna-engine".into());
        let worker = worker.stack_size(8 << 20).spawn({
            let shared = shared.clone();
            move || {
                work(
                    Scheduler::new(backend, limits).with_draft_model(draft),
                    &shared,
                )
            }
        });
        Ok(Self {
            shared,
            worker: Mutex::new(Some(worker.map_err(|e| Error::Engine(e.to_string()))?)),
            context,
            queue,
            slots: shape.slots,
        })
    }

    /// Queues a request, whose tokens `tokenizer` turns into text.
    pub fn submit(&self, request: Request, tokenizer: Arc<dyn Tokenizer>) -> Result<Events> {
        check_process()?;
        let (sink, receiver) = unbounded();
        let sequence = Sequence::new(request, self.context, tokenizer, sink)?;
        let mut inbox = self.shared.inbox.lock();
        if let Some(refusal) = &inbox.refusal {
            return Err(refusal.clone());
        }
        let held = inbox.arrivals.len() + inbox.status.waiting + inbox.status.running;
        if held >= self.slots + self.queue {
            return Err(Error::QueueFull { limit: self.queue });
        }
        inbox.arrivals.push(sequence);
        self.shared.changed.notify_one();
        Ok(Events(receiver))
    }

    /// The state of the engine after its last step.
    pub fn status(&self) -> Result<Status> {
        check_process()?;
        let inbox = self.shared.inbox.lock();
        let mut status = inbox.status.clone();
        status.waiting += inbox.arrivals.len();
        inbox.refusal.clone().map_or(Ok(status), Err)
    }

    /// Drops every cached prompt that no running request holds, after the step in progress.
    pub async fn forget(&self) -> Result<()> {
        check_process()?;
        let (sender, done) = oneshot::channel();
        {
            let mut inbox = self.shared.inbox.lock();
            inbox.refusal.clone().map_or(Ok(()), Err)?;
            inbox.clearers.push(sender);
        }
        self.shared.changed.notify_one();
        let _ = done.await;
        self.status().map(drop)
    }

    /// Ends every request with [`Error::Closed`], and returns once the backend is freed.
    pub fn close(&self) {
        if check_process().is_err() {
            return;
        }
        self.shared.closing.store(true, Ordering::Relaxed);
        self.shared.inbox.lock().refusal = Some(Error::Closed);
        self.shared.changed.notify_one();
        if let Some(worker) = self.worker.lock().take() {
            // `work` has already passed any panic on to the callers.
            let _ = worker.join();
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.close();
        // Still here only in a fork, where the thread does not exist and cannot be detached.
        std::mem::forget(self.worker.get_mut().take());
    }
}

fn work<B: Backend>(mut scheduler: Scheduler<B>, shared: &Shared) {
    let error = catch_unwind(AssertUnwindSafe(|| serve(&mut scheduler, shared)))
        .unwrap_or_else(|_| Error::Engine("its thread panicked; load the model again".into()));
    let mut inbox = shared.inbox.lock();
    inbox.arrivals.drain(..).for_each(|s| scheduler.submit(s));
    inbox.clearers.clear();
    scheduler.fail_all(inbox.refusal.get_or_insert(error));
}

/// Runs steps until there is a reason to stop, and returns it.
fn serve<B: Backend>(scheduler: &mut Scheduler<B>, shared: &Shared) -> Error {
    let closing = || shared.closing.load(Ordering::Relaxed);
    let mut turn = None;
    loop {
        let mut inbox = shared.inbox.lock();
        if !std::mem::take(&mut inbox.clearers).is_empty() {
            scheduler.forget();
        }
        inbox.status = scheduler.status();
        if scheduler.is_idle() && inbox.arrivals.is_empty() && !closing() {
            turn = None;
            shared.changed.wait(&mut inbox);
            continue;
        }
        if closing() {
            return Error::Closed;
        }
        inbox.status.waiting += inbox.arrivals.len();
        inbox.arrivals.drain(..).for_each(|s| scheduler.submit(s));
        drop(inbox);

        let result;
        (result, turn) = turn
            .unwrap_or_else(Turn::take)
            .run(|| scheduler.step(&closing));
        if let Err(error) = result {
            return error;
        }
    }
}

/// The events of one request. Dropping this cancels it.
#[derive(Debug)]
pub struct Events(UnboundedReceiver<Result<Event>>);

impl Events {
    /// The next event. None follows an error or [`Event::Done`].
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Event>> {
        check_process()?;
        let event = Pin::new(&mut self.0).poll_next(cx);
        event.map(|event| event.unwrap_or(Err(Error::Cancelled)))
    }

    /// Stops the work. Events already sent can still be read.
    pub fn cancel(&mut self) {
        self.0.close();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::GenerationOptions;
    use crate::scheduler::testing::{Hashing, Letters, limits};

    fn submit(engine: &Engine, options: GenerationOptions) -> Result<Events> {
        let request = Request {
            prompt: vec![1, 2, 3],
            options: options.ignore_eos(true),
            ..Request::default()
        };
        engine.submit(request, Arc::new(Letters))
    }

    fn next(events: &mut Events) -> Result<Event> {
        pollster::block_on(std::future::poll_fn(|cx| events.poll_next(cx)))
    }

    #[test]
    fn the_queue_is_bounded_and_closing_tells_every_caller() {
        let engine = Engine::start(Hashing::new(64, 1, true), None, limits(1 << 24)).unwrap();
        let endless = || submit(&engine, GenerationOptions::new());
        let mut callers: Vec<_> = (0..5).map(|_| endless().unwrap()).collect();
        assert_eq!(endless().unwrap_err(), Error::QueueFull { limit: 4 });
        engine.close();
        assert!(callers.iter_mut().all(|c| next(c) == Err(Error::Closed)));
        assert_eq!(endless().unwrap_err(), Error::Closed);
    }

    #[test]
    fn a_panic_reaches_the_caller_as_an_error() {
        let engine = Engine::start(Hashing::new(64, 1, true), None, limits(64)).unwrap();
        let outside_the_vocabulary = GenerationOptions::new().logit_bias([(99, 1.0)].into());
        let mut events = submit(&engine, outside_the_vocabulary).unwrap();
        assert!(matches!(next(&mut events), Err(Error::Engine(_))));
        assert!(matches!(engine.status(), Err(Error::Engine(_))));
    }
}
