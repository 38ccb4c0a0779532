//! Chooses how many threads to compute on, from what they achieve. It is plain data, with no clock.
//!
//! Threads wait at a barrier after each node, so when the system takes one off the CPU, the others
//! spin until it is back. Then fewer threads may be many times faster; but with large nodes, more
//! threads still win a larger share of a busy machine. So the governor measures: time off the CPU
//! prompts a trial of fewer threads, and below the ceiling it tries more now and then. A trial that
//! loses is put off for long enough that trials cost about 2% of the time.

use std::ops::Add;

/// Seconds that are judged together.
const WINDOW: f64 = 0.03;
/// A close trial runs for this long, and for this many nodes: not all are alike.
const LONG_TRIAL: f64 = 0.2;
const LONG_TRIAL_NODES: f64 = 64.0;
/// A trial that is far behind ends once it has cost this many seconds.
const TRIAL_BUDGET: f64 = 0.012;
/// The next trial waits for this many times what the last one cost, within these seconds.
const BACKOFF: f64 = 50.0;
const MIN_BACKOFF: f64 = 0.25;
const MAX_BACKOFF: f64 = 30.0;
/// Below this many cores' worth of time off the CPU, the threads have their cores to themselves.
const CALM: f64 = 0.15;
/// Threads that share cores are erratic, so more must show this part of what free cores would gain.
const MARGIN: f64 = 0.1;

/// What some nodes took. Times are in seconds.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Sample {
    pub cost: f64,
    pub nodes: f64,
    pub wall: f64,
    /// Added up over the threads.
    pub off_cpu: f64,
}

impl Sample {
    fn rate(&self) -> f64 {
        self.cost / self.wall
    }

    fn cores_lost(&self) -> f64 {
        self.off_cpu / self.wall
    }

    fn faded(self) -> Self {
        let [cost, nodes, wall, off_cpu] =
            [self.cost, self.nodes, self.wall, self.off_cpu].map(|x| 0.75 * x);
        Self {
            cost,
            nodes,
            wall,
            off_cpu,
        }
    }
}

impl Add for Sample {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            cost: self.cost + other.cost,
            nodes: self.nodes + other.nodes,
            wall: self.wall + other.wall,
            off_cpu: self.off_cpu + other.off_cpu,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Governor {
    ceiling: usize,
    settled: usize,
    trial: Option<usize>,
    /// Since the last judgement.
    window: Sample,
    /// The recent past of the settled count.
    history: Sample,
    calm: bool,
    /// Seconds of computing until the next trial.
    backoff: f64,
    /// The settled count's rate when it last won. If that changes much, so has the machine.
    rate_when_tried: Option<f64>,
    /// The rate of the smaller count that the settled one has beaten, perhaps by luck.
    rate_of_fewer: Option<f64>,
    /// How many threads to add in the next trial of more.
    stride: usize,
    last_tried_fewer: bool,
}

impl Governor {
    pub fn new(ceiling: usize) -> Self {
        Self {
            ceiling,
            settled: ceiling,
            trial: None,
            window: Sample::default(),
            history: Sample::default(),
            calm: true,
            backoff: 0.0,
            rate_when_tried: None,
            rate_of_fewer: None,
            stride: 1,
            last_tried_fewer: false,
        }
    }

    /// The count for the next nodes.
    pub fn threads(&self) -> usize {
        self.trial.unwrap_or(self.settled)
    }

    pub fn settled_threads(&self) -> usize {
        self.settled
    }

    pub fn in_trial(&self) -> bool {
        self.trial.is_some()
    }

    /// Takes what was computed on `threads()`.
    pub fn record(&mut self, sample: Sample) {
        self.window = self.window + sample;
        match self.trial {
            Some(threads) => self.judge(threads),
            None if self.window.wall >= WINDOW => self.review(),
            None => {}
        }
    }

    fn review(&mut self) {
        let window = std::mem::take(&mut self.window);
        self.backoff -= window.wall;
        if self.calm && window.cores_lost() > CALM {
            // Part of this window was calm, and it may be a passing wait. The next will tell.
            self.calm = false;
            self.history = Sample::default();
            return;
        }
        self.history = self.history.faded() + window;
        self.calm = self.history.cores_lost() <= CALM;
        let rate = self.history.rate();
        if !self.calm && self.rate_of_fewer.is_some_and(|fewer| fewer > rate) {
            self.backoff = 0.0;
            self.last_tried_fewer = false;
        }
        let change = self.rate_when_tried.map(|then| rate / then);
        if self.backoff <= 0.0 || change.is_some_and(|change| !(0.5..2.0).contains(&change)) {
            self.trial = self.candidate();
        }
    }

    fn candidate(&self) -> Option<usize> {
        // A thread that shares its core loses about half of it.
        let crowded = (2.0 * self.history.cores_lost()).ceil() as usize;
        let fewer =
            (!self.calm && self.settled > 1).then(|| self.settled.saturating_sub(crowded).max(1));
        let more =
            (self.settled < self.ceiling).then(|| self.ceiling.min(self.settled + self.stride));
        match self.last_tried_fewer {
            true => more.or(fewer),
            false => fewer.or(more),
        }
    }

    fn judge(&mut self, threads: usize) {
        let trial = self.window;
        let more = threads > self.settled;
        let speedup = trial.rate() / self.history.rate();
        let time_lost = trial.wall * (1.0 - speedup);
        let calm = trial.cores_lost() <= CALM;
        let won = if trial.wall >= WINDOW && ((more && calm) || speedup > 2.0) {
            true
        } else if speedup < 0.6 && time_lost > TRIAL_BUDGET {
            false
        } else if trial.wall >= LONG_TRIAL && trial.nodes >= LONG_TRIAL_NODES {
            speedup > 1.0 + MARGIN * (threads as f64 / self.settled as f64 - 1.0).max(0.0)
        } else {
            return;
        };
        self.trial = None;
        self.window = Sample::default();
        self.last_tried_fewer = !more && !won;
        self.stride = match (more, won) {
            (true, true) => (2 * self.stride).min(self.ceiling),
            (true, false) => (threads - self.settled).div_ceil(2),
            (false, _) => 1,
        };
        self.rate_of_fewer = match (more, won) {
            (true, true) => Some(self.history.rate()),
            (true, false) => self.rate_of_fewer,
            (false, true) => None,
            (false, false) => Some(trial.rate()),
        };
        if won {
            (self.settled, self.history, self.calm) = (threads, trial, calm);
        }
        self.rate_when_tried = Some(self.history.rate());
        self.backoff = match won {
            true if more || (!calm && threads > 1) => 0.0,
            true => MIN_BACKOFF,
            false => (BACKOFF * time_lost).clamp(MIN_BACKOFF, MAX_BACKOFF),
        };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Cores that our threads share equally with busy processes.
    #[derive(Debug, Clone, Copy)]
    struct Machine {
        cores: usize,
        busy: usize,
        /// What one thread takes for a node, in seconds.
        node: f64,
    }

    impl Machine {
        fn compute(&self, threads: usize, nodes: f64) -> Sample {
            let share = (self.cores as f64 / (threads + self.busy) as f64).min(1.0);
            let stall = if share < 1.0 && threads > 1 {
                0.0005 / share
            } else {
                0.0
            };
            let wall = nodes * (self.node / threads as f64 / share + stall);
            Sample {
                cost: nodes,
                nodes,
                wall,
                off_cpu: wall * threads as f64 * (1.0 - share),
            }
        }

        /// The governor's speed over some seconds, as a share of the best fixed count's.
        fn run(&self, governor: &mut Governor, seconds: f64) -> f64 {
            let mut total = Sample::default();
            while total.wall < seconds {
                assert!((1..=self.cores).contains(&governor.threads()));
                let nodes = if governor.in_trial() { 16.0 } else { 64.0 };
                let sample = self.compute(governor.threads(), nodes);
                governor.record(sample);
                total = total + sample;
            }
            let rates = (1..=self.cores).map(|threads| self.compute(threads, 1.0).rate());
            total.rate() / rates.fold(0.0, f64::max)
        }
    }

    fn two_cores(busy: usize, node: f64) -> Machine {
        Machine {
            cores: 2,
            busy,
            node,
        }
    }

    #[test]
    fn an_idle_machine_is_never_tried() {
        assert!(two_cores(0, 15e-6).run(&mut Governor::new(2), 5.0) > 0.9999);
    }

    #[test]
    fn one_passing_wait_changes_nothing() {
        let mut governor = Governor::new(2);
        governor.record(two_cores(4, 15e-6).compute(2, 64.0));
        assert!(two_cores(0, 15e-6).run(&mut governor, 1.0) > 0.9999);
    }

    #[test]
    fn small_nodes_give_way_and_large_ones_do_not() {
        for (node, threads) in [(15e-6, 1), (20e-3, 2)] {
            let mut governor = Governor::new(2);
            two_cores(4, node).run(&mut governor, 30.0);
            assert_eq!(governor.settled_threads(), threads);
        }
    }

    #[test]
    fn a_count_that_won_by_luck_gives_way_soon() {
        let mut governor = Governor::new(2);
        let mut seconds = 0.0;
        let mut work = |governor: &mut Governor, rate_of_two: f64| {
            let threads = governor.threads();
            governor.record(Sample {
                cost: if threads == 2 { rate_of_two } else { 1.0 },
                nodes: 64.0,
                wall: 0.2,
                off_cpu: 0.1 * threads as f64,
            });
            seconds += 0.2;
            seconds
        };
        while work(&mut governor, 1.5) < 1.0 {}
        assert_eq!(governor.settled_threads(), 2);
        while work(&mut governor, 0.8) < 3.0 {}
        assert_eq!(governor.settled_threads(), 1);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..Default::default() })]

        #[test]
        fn it_follows_the_load_and_comes_back(
            cores in 2..17usize,
            loads in prop::collection::vec(0..20usize, 1..4),
            node in prop::sample::select(vec![15e-6, 2e-4, 2e-3]),
        ) {
            let mut governor = Governor::new(cores);
            for busy in loads.into_iter().chain([0]) {
                let machine = Machine { cores, busy, node };
                machine.run(&mut governor, 10.0);
                let share = machine.run(&mut governor, 20.0);
                // Climbing ends at the first peak. Past the free cores there may be a higher one.
                prop_assert!(share > if node < 1e-3 { 0.9 } else { 0.4 }, "{machine:?}: {share}");
            }
            prop_assert_eq!(governor.settled_threads(), cores);
        }
    }
}
