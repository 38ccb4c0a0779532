//! A queue of jobs for one model. The worker is started again after it dies or is cancelled.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::task::{Context, Poll};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use futures_channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures_core::Stream;
use inferna_core::{Error, Resources, Result, check_process, claim_process};
use parking_lot::Mutex;

use crate::process::Process;
use crate::wire::{Order, Outcome, Report};

/// How long the worker computes before another model may, and how soon it is cancelled.
const SLICE: Duration = Duration::from_millis(100);

type Sink = UnboundedSender<Result<Report>>;

struct Queue {
    jobs: Sender<(Option<Order>, Sink)>,
    thread: JoinHandle<()>,
}

/// Runs jobs one at a time. Those that it has taken go on after it is dropped.
pub struct Worker {
    queue: Mutex<Option<Queue>>,
    closed: Arc<AtomicBool>,
}

impl Worker {
    /// `setup` is sent to each new process before any other order. It computes on `resources`.
    pub fn new(setup: Order, resources: Resources) -> Result<Self> {
        claim_process()?;
        let ((jobs, waiting), closed) = (channel(), Arc::<AtomicBool>::default());
        let mut runner = Runner {
            setup,
            resources,
            closed: closed.clone(),
            process: None,
        };
        let thread = std::thread::Builder::new()
            .name("inferna-sd".into())
            .spawn(move || {
                for (order, sink) in waiting {
                    let outcome = runner.run(order, &sink);
                    // A caller that has gone needs no answer.
                    let _ = sink.unbounded_send(outcome.map(Report::Done));
                }
            });
        let thread = thread.map_err(|error| Error::Engine(error.to_string()))?;
        Ok(Self {
            queue: Some(Queue { jobs, thread }).into(),
            closed,
        })
    }

    /// Queues an order. Without one, the job gives the outcome of the setup.
    pub fn submit(&self, order: Option<Order>) -> Result<Job> {
        check_process()?;
        let (sink, reports) = unbounded();
        let queue = self.queue.lock();
        queue
            .as_ref()
            .and_then(|queue| queue.jobs.send((order, sink)).ok())
            .ok_or(Error::Closed)?;
        Ok(Job(reports))
    }

    /// Ends the process, and every job with it.
    pub fn close(&self) {
        if check_process().is_ok() {
            self.closed.store(true, Ordering::Relaxed);
            let thread = self.queue.lock().take().map(|queue| queue.thread);
            drop(thread.map(JoinHandle::join));
        }
    }
}

/// The reports of one order. Dropping it cancels the work.
#[derive(Debug)]
pub struct Job(UnboundedReceiver<Result<Report>>);

impl Job {
    /// The next of `Progress`, `Preview` and, last, `Done`.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Report>> {
        check_process()?;
        Pin::new(&mut self.0)
            .poll_next(cx)
            .map(|report| report.unwrap_or(Err(Error::Cancelled)))
    }

    /// Stops the work.
    pub fn cancel(&mut self) {
        self.0.close();
    }
}

struct Runner {
    setup: Order,
    resources: Resources,
    closed: Arc<AtomicBool>,
    /// With the outcome of its setup.
    process: Option<(Process, Outcome)>,
}

impl Runner {
    fn run(&mut self, order: Option<Order>, sink: &Sink) -> Result<Outcome> {
        self.check(sink)?;
        let alive = self
            .process
            .take()
            .and_then(|(mut process, ready)| process.is_alive().then_some((process, ready)));
        let (mut process, ready) = match alive {
            Some(alive) => alive,
            None => {
                let mut process = Process::start()?;
                let ready = self.exchange(&mut process, &self.setup, sink)?;
                (process, ready)
            }
        };
        // After a failure the engine's state is unknown, so the process is dropped with it.
        let outcome = order.map_or(Ok(ready.clone()), |order| {
            self.exchange(&mut process, &order, sink)
        })?;
        self.process = Some((process, ready));
        Ok(outcome)
    }

    fn check(&self, sink: &Sink) -> Result<()> {
        match (self.closed.load(Ordering::Relaxed), sink.is_closed()) {
            (true, _) => Err(Error::Closed),
            (_, true) => Err(Error::Cancelled),
            _ => Ok(()),
        }
    }

    /// The worker's threads spin like any others, so it is paused while another model has the lease.
    fn exchange(&self, process: &mut Process, order: &Order, sink: &Sink) -> Result<Outcome> {
        process.send(order)?;
        let mut paused = false;
        loop {
            self.check(sink)?;
            let lease = self.resources.lease();
            if paused {
                process.set_paused(false);
            }
            if let Some(outcome) = relay(process, sink)? {
                return Ok(outcome);
            }
            paused = lease.is_contended();
            if paused {
                process.set_paused(true);
            }
        }
    }
}

/// Passes reports on for one slice of time.
fn relay(process: &mut Process, sink: &Sink) -> Result<Option<Outcome>> {
    let ends = Instant::now() + SLICE;
    while let Some(left) = ends.checked_duration_since(Instant::now()) {
        match process.receive(left)? {
            Some(Report::Done(outcome)) => return Ok(Some(outcome)),
            Some(Report::Failed(failure)) => return Err(failure.into()),
            Some(Report::Log {
                warning: true,
                text,
            }) => tracing::warn!("{text}"),
            Some(Report::NoGpu { warning }) => {
                tracing::warn!(target: inferna_backends::LOG_TARGET, "{warning}")
            }
            Some(Report::Log { text, .. }) => tracing::debug!(target: "inferna::sd", "{text}"),
            Some(report) => drop(sink.unbounded_send(Ok(report))),
            None => {}
        }
    }
    Ok(None)
}
