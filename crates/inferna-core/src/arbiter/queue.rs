//! Start-time fair queuing with anticipation, as plain data.
//!
//! The waiter that has used the least time goes next. A model gives up the device between steps in
//! order to sample, so one with quick steps would get a single step for each of a slow model's.
//! Hence the device is kept, briefly, for a tenant that has just released it and is still owed time.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

/// The device is kept for a quarter as long as it was held, within these bounds.
const MIN_GRACE: Duration = Duration::from_millis(2);
const MAX_GRACE: Duration = Duration::from_millis(20);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Wait {
    ForRelease,
    Until(Instant),
}

#[derive(Debug, Clone, Copy)]
enum State<T> {
    Unused,
    Held { by: T, since: Instant },
    Released { by: T, at: Instant, grace: Duration },
}

#[derive(Debug)]
pub(super) struct FairQueue<T> {
    state: State<T>,
    /// In order of arrival.
    waiting: Vec<T>,
    /// The virtual time at which the last lease began. Newcomers start there, so that nobody saves
    /// up time by staying away.
    clock: Duration,
    /// The virtual time of each tenant that is ahead of the clock.
    used: HashMap<T, Duration>,
}

impl<T> Default for FairQueue<T> {
    fn default() -> Self {
        Self {
            state: State::Unused,
            waiting: Vec::new(),
            clock: Duration::ZERO,
            used: HashMap::new(),
        }
    }
}

impl<T: Copy + Eq + Hash> FairQueue<T> {
    fn used(&self, tenant: T) -> Duration {
        self.used.get(&tenant).copied().unwrap_or(self.clock)
    }

    pub fn has_waiters(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn arrive(&mut self, tenant: T) {
        let holds = matches!(self.state, State::Held { by, .. } if by == tenant);
        assert!(!holds, "a thread cannot wait for a device that it holds");
        self.waiting.push(tenant);
    }

    /// For a tenant that has arrived.
    pub fn try_acquire(&mut self, tenant: T, now: Instant) -> Result<(), Wait> {
        let next = self.waiting.iter().min_by_key(|&&other| self.used(other));
        let since = match self.state {
            State::Held { .. } => return Err(Wait::ForRelease),
            _ if next != Some(&tenant) => return Err(Wait::ForRelease),
            State::Released { by, at, grace } if now < at + grace => {
                if self.used(by) < self.used(tenant) {
                    return Err(Wait::Until(at + grace));
                }
                // It pays for the time that the device was kept from others.
                let was_kept = by == tenant && self.waiting.len() > 1;
                if was_kept { at } else { now }
            }
            _ => now,
        };
        self.state = State::Held { by: tenant, since };
        self.waiting.retain(|&other| other != tenant);
        let clock = self.used(tenant);
        self.clock = clock;
        self.used.retain(|_, used| *used > clock);
        Ok(())
    }

    pub fn release(&mut self, now: Instant) {
        let State::Held { by, since } = self.state else {
            unreachable!("only a lease releases, once");
        };
        let held = now.saturating_duration_since(since);
        self.used.insert(by, self.clock + held);
        self.state = State::Released {
            by,
            at: now,
            grace: (held / 4).clamp(MIN_GRACE, MAX_GRACE),
        };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Runs tenants that each compute for one time and then sample for another, in microseconds.
    /// Returns the share of a minute for which each computed.
    fn simulate(tenants: &[(u64, u64)]) -> Vec<f64> {
        let start = Instant::now();
        let end = start + Duration::from_secs(60);
        let mut now = start;
        let mut queue = FairQueue::default();
        let mut returns = vec![Some(start); tenants.len()];
        let mut shares = vec![0.0; tenants.len()];
        while now < end {
            for (tenant, time) in returns.iter_mut().enumerate() {
                if time.take_if(|time| *time <= now).is_some() {
                    queue.arrive(tenant);
                }
            }
            let mut wake = returns.iter().flatten().copied().min().unwrap_or(end);
            for tenant in queue.waiting.clone() {
                match queue.try_acquire(tenant, now) {
                    Ok(()) => {
                        let (step, sampling) = tenants[tenant];
                        wake = now + Duration::from_micros(step);
                        queue.release(wake);
                        returns[tenant] = Some(wake + Duration::from_micros(sampling));
                        shares[tenant] += step as f64 / 60e6;
                        break;
                    }
                    Err(Wait::Until(time)) => wake = wake.min(time),
                    Err(Wait::ForRelease) => {}
                }
            }
            now = wake;
        }
        shares
    }

    #[test]
    fn a_tenant_that_stays_away_costs_the_others_one_grace() {
        let shares = simulate(&[(500_000, 100), (5_000, 30_000_000)]);
        assert!(shares[0] > 0.99, "{shares:?}");
    }

    #[test]
    fn a_tenant_alone_never_waits() {
        assert!((simulate(&[(900, 100)])[0] - 0.9).abs() < 0.001);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 50, ..Default::default() })]

        #[test]
        fn quick_steps_get_as_much_time_as_slow_ones(
            tenants in prop::collection::vec((prop_oneof![4_000..20_000u64, 100_000..500_000u64], 0..300u64), 2..5),
        ) {
            for share in simulate(&tenants) {
                prop_assert!((0.88..1.1).contains(&(share * tenants.len() as f64)), "{share}");
            }
        }
    }
}
