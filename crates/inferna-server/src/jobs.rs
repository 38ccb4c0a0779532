//! What AUTOMATIC1111's clients expect a server to remember: their settings, and their drawings in
//! progress. It is kept by address, since one client may poll with another program than it draws with.

use std::net::IpAddr;
use std::num::NonZero;
use std::sync::{Arc, Weak};
use std::time::Instant;

use inferna::images::Image;
use inferna_protocol::webui::Preferences;
use lru::LruCache;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

const MAX_CLIENTS: NonZero<usize> = NonZero::new(1024).unwrap();

/// A drawing, for as long as its request holds it.
#[derive(Default)]
pub(crate) struct Job {
    pub state: Mutex<Sampling>,
    pub interrupted: CancellationToken,
}

#[derive(Clone, Default)]
pub(crate) struct Sampling {
    pub started: Option<Instant>,
    pub done: u32,
    pub total: u32,
    /// With the size of the result.
    pub preview: Option<(Image, (u32, u32))>,
}

#[derive(Default)]
struct Client {
    preferences: Preferences,
    jobs: Vec<Weak<Job>>,
}

pub(crate) struct Jobs(Mutex<LruCache<Option<IpAddr>, Client>>);

impl Jobs {
    pub fn new() -> Self {
        Self(LruCache::new(MAX_CLIENTS).into())
    }

    fn with<T>(&self, address: Option<IpAddr>, act: impl FnOnce(&mut Client) -> T) -> T {
        // One program reaches `localhost` over IPv4 and another over IPv6.
        let address = address.filter(|address| !address.to_canonical().is_loopback());
        let mut clients = self.0.lock();
        let client = clients.get_or_insert_mut(address, Client::default);
        client.jobs.retain(|job| job.strong_count() > 0);
        act(client)
    }

    pub fn preferences(&self, address: Option<IpAddr>) -> Preferences {
        self.with(address, |client| client.preferences.clone())
    }

    pub fn prefer(&self, address: Option<IpAddr>, preferences: Preferences) {
        self.with(address, |client| client.preferences = preferences);
    }

    pub fn open(&self, address: Option<IpAddr>) -> Arc<Job> {
        let job = Arc::<Job>::default();
        self.with(address, |client| client.jobs.push(Arc::downgrade(&job)));
        job
    }

    /// A client's drawings, from the oldest.
    pub fn of(&self, address: Option<IpAddr>) -> Vec<Arc<Job>> {
        self.with(address, |client| {
            client.jobs.iter().filter_map(Weak::upgrade).collect()
        })
    }
}
