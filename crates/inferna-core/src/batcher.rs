//! Packs the texts of all callers into the batches of one encoder.

use std::collections::{BTreeSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use futures_channel::oneshot;
use parking_lot::Mutex;

use crate::{Error, Pooling, Result, Token, check_process, claim_process};

/// The most texts in one batch.
pub const MAX_PACKED: usize = 63;

/// One text, or a pair of them, with the tokens that frame it.
#[derive(Debug, Clone, PartialEq)]
pub struct Passage {
    /// Never empty.
    pub tokens: Vec<Token>,
    /// Where the second text of a pair starts, or else the length.
    pub second: usize,
    /// How its vector is made, if it gets one and not a score.
    pub pooling: Pooling,
    /// How many of its first tokens the pooling leaves out. Fewer than all.
    pub skipped: usize,
}

/// A model that gives numbers for each passage, whatever else is in its batch.
pub trait Encode: Send + 'static {
    /// `abandoned` is asked often, and ends the work by returning true.
    fn encode(
        &mut self,
        batch: &[&Passage],
        abandoned: &(dyn Fn() -> bool + Sync),
    ) -> Result<Vec<Vec<f32>>>;
}

struct Job {
    passages: Vec<Passage>,
    /// The length and the index of each passage that has not been in a batch.
    waiting: BTreeSet<(usize, usize)>,
    results: Vec<Vec<f32>>,
    caller: oneshot::Sender<Result<Vec<Vec<f32>>>>,
}

impl Job {
    fn new(passages: Vec<Passage>) -> (Self, oneshot::Receiver<Result<Vec<Vec<f32>>>>) {
        let waiting = passages
            .iter()
            .enumerate()
            .map(|(index, passage)| (passage.tokens.len(), index))
            .collect();
        let (caller, reply) = oneshot::channel();
        (
            Self {
                results: vec![Vec::new(); passages.len()],
                passages,
                waiting,
                caller,
            },
            reply,
        )
    }
}

/// An encoder's thread. Dropping the handle closes it.
pub struct Batcher {
    running: Mutex<Option<(Sender<Job>, JoinHandle<()>)>>,
    closing: Arc<AtomicBool>,
}

impl Batcher {
    /// Batches have up to `budget` tokens, or one longer passage.
    pub fn start(encoder: impl Encode, budget: usize) -> Result<Self> {
        claim_process()?;
        let ((inbox, arrivals), closing) = (channel(), Arc::<AtomicBool>::default());
        let worker = std::thread::Builder::new().name("inferna-encoder".into());
        let flag = closing.clone();
        let worker = worker
            .stack_size(8 << 20)
            .spawn(move || work(encoder, budget, &arrivals, &flag));
        let worker = worker.map_err(|error| Error::Engine(error.to_string()))?;
        Ok(Self {
            running: Some((inbox, worker)).into(),
            closing,
        })
    }

    /// Starts the work at once. The results are in order, and dropping the future cancels them.
    pub fn submit(
        &self,
        passages: Vec<Passage>,
    ) -> Result<impl Future<Output = Result<Vec<Vec<f32>>>> + Send + use<>> {
        check_process()?;
        let (job, reply) = Job::new(passages);
        self.running
            .lock()
            .as_ref()
            .and_then(|(inbox, _)| inbox.send(job).ok())
            .ok_or(Error::Closed)?;
        Ok(async { reply.await.unwrap_or(Err(Error::Closed)) })
    }

    /// Ends all work with [`Error::Closed`], and returns once the encoder is freed.
    pub fn close(&self) {
        if check_process().is_ok()
            && let Some((inbox, worker)) = self.running.lock().take()
        {
            self.closing.store(true, Ordering::Relaxed);
            drop(inbox);
            // A panic has already been passed on to its callers.
            let _ = worker.join();
        }
    }
}

impl Drop for Batcher {
    fn drop(&mut self) {
        self.close();
    }
}

fn work(mut encoder: impl Encode, budget: usize, arrivals: &Receiver<Job>, closing: &AtomicBool) {
    let mut jobs = VecDeque::new();
    let closing = || closing.load(Ordering::Relaxed);
    while !closing() {
        if jobs.is_empty() {
            jobs.extend(arrivals.recv());
        }
        jobs.extend(arrivals.try_iter());
        step(&mut encoder, budget, &mut jobs, &closing);
    }
}

/// Runs one batch. The job that led it goes to the back, so a query never waits for a whole corpus.
fn step(
    encoder: &mut impl Encode,
    budget: usize,
    jobs: &mut VecDeque<Job>,
    closing: &(dyn Fn() -> bool + Sync),
) {
    jobs.retain(|job| !job.caller.is_canceled());
    let mut batches = vec![pack(jobs, budget)];
    let mut failures = vec![None; jobs.len()];
    while let Some(mut chosen) = batches.pop().filter(|chosen| !chosen.is_empty()) {
        match encode(encoder, jobs, &chosen, closing) {
            Ok(results) => {
                for ((job, index), result) in chosen.into_iter().zip(results) {
                    jobs[job].results[index] = result;
                }
            }
            Err(error) if chosen.iter().all(|&(job, _)| job == chosen[0].0) => {
                failures[chosen[0].0] = Some(error);
            }
            // One caller's text, such as one that gives NaN, must not fail the others.
            Err(_) => {
                chosen.sort_unstable();
                batches.extend(chosen.chunk_by(|a, b| a.0 == b.0).map(Vec::from));
            }
        }
    }
    let mut leader = None;
    let served = std::mem::take(jobs).into_iter().zip(failures).enumerate();
    for (position, (job, failure)) in served.filter(|_| !closing()) {
        match failure {
            Some(error) => drop(job.caller.send(Err(error))),
            None if job.waiting.is_empty() => drop(job.caller.send(Ok(job.results))),
            None if position == 0 => leader = Some(job),
            None => jobs.push_back(job),
        }
    }
    jobs.extend(leader);
}

fn encode(
    encoder: &mut impl Encode,
    jobs: &VecDeque<Job>,
    chosen: &[(usize, usize)],
    closing: &(dyn Fn() -> bool + Sync),
) -> Result<Vec<Vec<f32>>> {
    let passage = |&(job, index): &(usize, usize)| &jobs[job].passages[index];
    let batch: Vec<_> = chosen.iter().map(passage).collect();
    let abandoned = || {
        closing()
            || chosen
                .iter()
                .all(|&(job, _)| jobs[job].caller.is_canceled())
    };
    catch_unwind(AssertUnwindSafe(|| encoder.encode(&batch, &abandoned)))
        .unwrap_or_else(|_| Err(Error::Engine("its thread panicked".into())))
}

/// Each job in turn adds its longest passage that fits. Gives the job and the index of each.
fn pack(jobs: &mut VecDeque<Job>, budget: usize) -> Vec<(usize, usize)> {
    let mut chosen = Vec::new();
    let mut used = 0;
    let mut before = usize::MAX;
    while chosen.len() != before {
        before = chosen.len();
        for (position, job) in jobs.iter_mut().enumerate() {
            let room = if chosen.is_empty() {
                usize::MAX
            } else {
                budget.saturating_sub(used)
            };
            let fitting = job
                .waiting
                .range(..=(room, usize::MAX))
                .next_back()
                .copied();
            if let Some((len, index)) = fitting.filter(|_| chosen.len() < MAX_PACKED) {
                job.waiting.remove(&(len, index));
                chosen.push((position, index));
                used += len;
            }
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const POISON: Token = 999_999;

    /// Gives each passage its own first token, and keeps each batch's lengths.
    #[derive(Default)]
    struct Echo(Vec<Vec<usize>>);

    impl Encode for Echo {
        fn encode(
            &mut self,
            batch: &[&Passage],
            _: &(dyn Fn() -> bool + Sync),
        ) -> Result<Vec<Vec<f32>>> {
            if batch.iter().any(|passage| passage.tokens[0] == POISON) {
                return Err(Error::Engine("NaN".into()));
            }
            self.0
                .push(batch.iter().map(|passage| passage.tokens.len()).collect());
            Ok(batch
                .iter()
                .map(|passage| vec![passage.tokens[0] as f32])
                .collect())
        }
    }

    fn job(first: Token, lengths: &[usize]) -> (Job, oneshot::Receiver<Result<Vec<Vec<f32>>>>) {
        let passage = |(token, &len)| Passage {
            tokens: vec![token; len],
            second: len,
            pooling: Pooling::Mean,
            skipped: 0,
        };
        Job::new((first..).zip(lengths).map(passage).collect())
    }

    #[test]
    fn callers_share_a_batch_and_a_query_passes_a_corpus() {
        let [(corpus, _waiting), (query, mut answer), (dropped, _)] =
            [job(0, &[60; 50]), job(0, &[9]), job(0, &[5])];
        let mut echo = Echo::default();
        let mut jobs = [corpus, query, dropped].into();
        step(&mut echo, 130, &mut jobs, &|| false);
        assert_eq!(echo.0, [[60, 9, 60]]);
        assert_eq!(answer.try_recv(), Ok(Some(Ok(vec![vec![0.0]]))));
    }

    #[test]
    fn a_text_that_fails_its_batch_fails_only_its_caller() {
        let [(bad, mut refusal), (good, mut answer)] = [job(POISON, &[5]), job(7, &[5, 9])];
        step(&mut Echo::default(), 130, &mut [bad, good].into(), &|| {
            false
        });
        assert_eq!(
            refusal.try_recv(),
            Ok(Some(Err(Error::Engine("NaN".into()))))
        );
        assert_eq!(answer.try_recv(), Ok(Some(Ok(vec![vec![7.0], vec![8.0]]))));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..Default::default() })]

        #[test]
        fn every_caller_gets_its_own_results_in_order(
            callers in prop::collection::vec(prop::collection::vec(prop_oneof![1..4usize, 1..300usize], 0..150), 1..6),
            budget in 1..600usize,
        ) {
            let mut echo = Echo::default();
            let mut jobs = VecDeque::new();
            let mut replies = Vec::new();
            for (caller, lengths) in (0..).zip(&callers) {
                let (job, reply) = job(1000 * caller, lengths);
                jobs.push_back(job);
                replies.push(reply);
                step(&mut echo, budget, &mut jobs, &|| false);
            }
            while !jobs.is_empty() {
                step(&mut echo, budget, &mut jobs, &|| false);
            }
            for (caller, (lengths, mut reply)) in callers.iter().zip(replies).enumerate() {
                let wanted = (0..lengths.len()).map(|index| vec![(1000 * caller + index) as f32]).collect();
                prop_assert_eq!(reply.try_recv(), Ok(Some(Ok(wanted))));
            }
            prop_assert_eq!(echo.0.concat().len(), callers.concat().len());
            prop_assert!(echo.0.iter().all(|batch| batch.len() == 1 || (batch.len() <= MAX_PACKED && batch.iter().sum::<usize>() <= budget)));
        }
    }
}
