//! The worker thread that runs a model's scheduler, and the handle that callers share.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::thread::JoinHandle;

use futures_channel::mpsc::{UnboundedReceiver, unbounded};
use futures_channel::oneshot;
use futures_core::Stream;
use parking_lot::{Condvar, Mutex};

use crate::scheduler::{Scheduler, Sequence};
use crate::{
    Backend, DraftModel, Error, Event, Limits, Request, Result, Status, Tokenizer, check_process,
    claim_process,
};

#[derive(Default)]
struct Inbox {
    arrivals: Vec<Sequence>,
    /// Callers that wait for the prefix cache to be cleared. Dropping a sender tells its caller.
    clearers: Vec<oneshot::Sender<()>>,
    status: Status,
    /// How many requests each call has, with the arrivals.
    calls: HashMap<u64, usize>,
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
    max_len: usize,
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
        if !limits.prefix_caching {
            limits.snapshot_bytes = 0;
        }
        let shape = backend.shape();
        let Limits { max_len, queue, .. } = limits;
        let shared = Arc::<Shared>::default();
        shared.inbox.lock().status = Status {
            context_size: shape.cells.min(limits.context),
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
            max_len,
            queue,
            slots: shape.slots,
        })
    }

    /// Queues a request, whose tokens `tokenizer` turns into text.
    pub fn submit(&self, request: Request, tokenizer: Arc<dyn Tokenizer>) -> Result<Events> {
        check_process()?;
        let (sink, receiver) = unbounded();
        let sequence = Sequence::new(request, self.max_len, tokenizer, sink)?;
        let mut inbox = self.shared.inbox.lock();
        if let Some(refusal) = &inbox.refusal {
            return Err(refusal.clone());
        }
        *inbox.calls.entry(sequence.caller.call).or_default() += 1;
        inbox.arrivals.push(sequence);
        self.shared.changed.notify_one();
        Ok(Events(receiver))
    }

    /// Fails if the queue is at its limit. A server asks this, and a caller in the process waits.
    /// The largest call counts as one request, so that one batch shuts nobody out.
    pub fn check_room(&self) -> Result<()> {
        self.status()?;
        let calls = &self.shared.inbox.lock().calls;
        let spared = calls.values().max().map_or(0, |largest| largest - 1);
        match calls.values().sum::<usize>() - spared < self.slots + self.queue {
            true => Ok(()),
            false => Err(Error::QueueFull { limit: self.queue }),
        }
    }

    /// The state of the engine after its last step.
    pub fn status(&self) -> Result<Status> {
        check_process()?;
        let inbox = self.shared.inbox.lock();
        let mut status = inbox.status.clone();
        status.waiting += inbox.arrivals.len();
        inbox.refusal.clone().map_or(Ok(status), Err)
    }

    /// Drops every cached prefix that no running request holds, after the step in progress.
    pub async fn clear_prefix_cache(&self) -> Result<()> {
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
    loop {
        let mut inbox = shared.inbox.lock();
        if !std::mem::take(&mut inbox.clearers).is_empty() {
            scheduler.clear_prefix_cache();
        }
        inbox.status = scheduler.status();
        inbox.status.waiting += inbox.arrivals.len();
        inbox.arrivals.drain(..).for_each(|s| scheduler.submit(s));
        inbox.calls = scheduler.calls();
        if scheduler.is_idle() && !closing() {
            shared.changed.wait(&mut inbox);
            continue;
        }
        if closing() {
            return Error::Closed;
        }
        drop(inbox);

        if let Err(error) = scheduler.step(&closing) {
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
    use std::sync::Barrier;

    use super::*;
    use crate::scheduler::testing::{Hashing, Letters, limits};
    use crate::{Constraint, GenerationOptions, Grammar, Resources, Rollback};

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
    fn a_full_queue_is_reported_and_closing_tells_every_caller() {
        let engine = Engine::start(
            Hashing::new(64, 1, Rollback::Anywhere),
            None,
            limits(1 << 24),
        )
        .unwrap();
        let endless = || submit(&engine, GenerationOptions::new());
        let mut callers: Vec<_> = (0..5).map(|_| endless().unwrap()).collect();
        assert_eq!(engine.check_room(), Err(Error::QueueFull { limit: 4 }));
        callers.push(endless().unwrap());
        engine.close();
        assert!(callers.iter_mut().all(|c| next(c) == Err(Error::Closed)));
        assert_eq!(endless().unwrap_err(), Error::Closed);
    }

    #[test]
    fn one_call_does_not_fill_the_queue_but_two_do() {
        let backend = Hashing::new(64, 1, Rollback::Anywhere);
        let engine = Engine::start(backend, None, limits(1 << 24)).unwrap();
        let batch = || {
            let request = Request {
                prompt: vec![1],
                options: GenerationOptions::new().ignore_eos(true),
                ..Request::default()
            };
            [(); 20].map(|()| engine.submit(request.clone(), Arc::new(Letters)).unwrap())
        };
        let _first = batch();
        assert_eq!(engine.check_room(), Ok(()));
        let _second = batch();
        assert_eq!(engine.check_room(), Err(Error::QueueFull { limit: 4 }));
    }

    /// An engine whose steps call `during_step` while they hold the lease.
    fn engine_on(device: &Resources, during_step: impl Fn() + Send + 'static) -> Engine {
        let mut backend = Hashing::new(64, 1, Rollback::Anywhere);
        backend.resources = device.clone();
        backend.during_step = Box::new(during_step);
        Engine::start(backend, None, limits(64)).unwrap()
    }

    fn device() -> Resources {
        Resources::new([Arc::default()])
    }

    #[test]
    fn models_on_two_devices_compute_at_once() {
        let both_computing = Arc::new(Barrier::new(2));
        let engines = [device(), device()].map(|device| {
            let both_computing = both_computing.clone();
            engine_on(&device, move || _ = both_computing.wait())
        });
        let options = GenerationOptions::new().max_tokens(20);
        let callers = engines.each_ref().map(|e| submit(e, options.clone()));
        for caller in callers {
            assert!(matches!(next(&mut caller.unwrap()), Ok(Event::Done(_))));
        }
    }

    #[test]
    fn models_on_one_device_never_compute_at_once() {
        let device = device();
        let computing = Arc::<AtomicBool>::default();
        let engines = [(); 3].map(|()| {
            let computing = computing.clone();
            engine_on(&device, move || {
                assert!(!computing.swap(true, Ordering::SeqCst));
                std::thread::yield_now();
                computing.store(false, Ordering::SeqCst);
            })
        });
        let callers = engines
            .each_ref()
            .map(|e| submit(e, GenerationOptions::new()));
        for caller in callers {
            assert!(matches!(next(&mut caller.unwrap()), Ok(Event::Done(_))));
        }
    }

    /// A grammar whose mask waits at the test's barrier twice: to say that it has begun, and to
    /// be let go.
    #[derive(Debug, Clone)]
    struct Stalling(Arc<Barrier>);

    impl Grammar for Stalling {
        fn start(&self) -> Result<Box<dyn Constraint>> {
            Ok(Box::new(self.clone()))
        }
    }

    impl Constraint for Stalling {
        fn mask(&mut self, _: &mut [f32]) -> Result<()> {
            self.0.wait();
            self.0.wait();
            Ok(())
        }

        fn accept(&mut self, _: crate::Token) -> Result<()> {
            Ok(())
        }

        fn is_complete(&mut self) -> bool {
            true
        }

        fn forced(&mut self) -> Vec<crate::Token> {
            Vec::new()
        }
    }

    #[test]
    fn a_stalled_sampler_delays_no_other_model() {
        let device = device();
        let gate = Arc::new(Barrier::new(2));
        let [stalled, other] = [(); 2].map(|()| engine_on(&device, || ()));
        let request = Request {
            prompt: vec![1],
            grammar: Some(Arc::new(Stalling(gate.clone()))),
            ..Request::default()
        };
        let mut slow = stalled.submit(request, Arc::new(Letters)).unwrap();
        gate.wait();
        let mut quick = submit(&other, GenerationOptions::new()).unwrap();
        assert!(matches!(next(&mut quick), Ok(Event::Done(_))));
        gate.wait();
        assert!(matches!(next(&mut slow), Ok(Event::Done(_))));
    }

    #[test]
    fn a_panic_reaches_the_caller_as_an_error() {
        let engine =
            Engine::start(Hashing::new(64, 1, Rollback::Anywhere), None, limits(64)).unwrap();
        let outside_the_vocabulary = GenerationOptions::new().logit_bias([(99, 1.0)].into());
        let mut events = submit(&engine, outside_the_vocabulary).unwrap();
        assert!(matches!(next(&mut events), Err(Error::Engine(_))));
        assert!(matches!(engine.status(), Err(Error::Engine(_))));
    }
}
