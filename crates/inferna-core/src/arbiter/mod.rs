//! Shares each device, the CPU or a GPU, among the models that compute on it.
//!
//! A forward pass needs a [`Lease`], and nothing else holds one. Time is accounted to threads, so
//! a model and its draft model are one tenant.

mod queue;

use std::marker::PhantomData;
use std::sync::Arc;
use std::thread::{ThreadId, current};
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use self::queue::{FairQueue, Wait};

/// Gives one device to one thread at a time, and equal time to those that want it.
#[derive(Debug, Default)]
pub struct Arbiter {
    queue: Mutex<FairQueue<ThreadId>>,
    released: Condvar,
}

impl Arbiter {
    fn acquire(&self) {
        let tenant = current().id();
        let mut queue = self.queue.lock();
        queue.arrive(tenant);
        while let Err(wait) = queue.try_acquire(tenant, Instant::now()) {
            match wait {
                Wait::ForRelease => self.released.wait(&mut queue),
                Wait::Until(time) => drop(self.released.wait_until(&mut queue, time)),
            }
        }
    }

    fn release(&self) {
        self.queue.lock().release(Instant::now());
        self.released.notify_all();
    }
}

/// The devices that a model computes on.
#[derive(Debug, Clone)]
pub struct Resources(Arc<[Arc<Arbiter>]>);

impl Resources {
    /// Arbiters are acquired in this order, which every set must share, or two could deadlock.
    pub fn new(arbiters: impl IntoIterator<Item = Arc<Arbiter>>) -> Self {
        Self(arbiters.into_iter().collect())
    }

    /// Waits until all of them are this thread's. It must hold no other lease.
    pub fn lease(&self) -> Lease {
        self.0.iter().for_each(|arbiter| arbiter.acquire());
        Lease {
            resources: self.clone(),
            _this_thread: PhantomData,
        }
    }
}

/// The right to compute on some devices, until it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Lease {
    resources: Resources,
    _this_thread: PhantomData<*const ()>,
}

impl Lease {
    /// Whether it is for all of these devices.
    pub fn covers(&self, resources: &Resources) -> bool {
        let held = |wanted| self.resources.0.iter().any(|a| Arc::ptr_eq(a, wanted));
        resources.0.iter().all(held)
    }

    /// Whether another thread is waiting for one of its devices.
    pub fn is_contended(&self) -> bool {
        let mut arbiters = self.resources.0.iter();
        arbiters.any(|arbiter| arbiter.queue.lock().has_waiters())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        for arbiter in self.resources.0.iter().rev() {
            arbiter.release();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;

    #[test]
    fn overlapping_sets_exclude_each_other_and_do_not_deadlock() {
        let devices: [(Arc<Arbiter>, AtomicBool); 3] = Default::default();
        let work = |set: &[usize]| {
            let resources = Resources::new(set.iter().map(|&index| devices[index].0.clone()));
            for _ in 0..200 {
                let lease = resources.lease();
                assert!(lease.covers(&resources));
                for held in [true, false] {
                    for &index in set {
                        assert_ne!(devices[index].1.swap(held, Ordering::SeqCst), held);
                    }
                    std::thread::yield_now();
                }
            }
        };
        std::thread::scope(|scope| {
            for set in [&[0][..], &[0, 1], &[1, 2], &[0, 2], &[0, 1, 2]] {
                scope.spawn(|| work(set));
            }
        });
    }

    #[test]
    fn a_lease_is_good_only_for_its_own_devices() {
        let [cpu, gpu] = [(); 2].map(|()| Resources::new([Arc::default()]));
        assert!(!cpu.lease().covers(&gpu));
    }
}
