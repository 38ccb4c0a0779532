//! How many requests, and how many bytes of their bodies, may be in progress.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::Config;

pub(crate) struct Limits {
    pub requests: Arc<Semaphore>,
    /// The bytes of all the bodies in progress.
    pub bytes: Arc<Semaphore>,
}

impl Limits {
    pub fn new(config: &Config) -> Self {
        let bytes = (4 * config.max_upload_mb.max(config.max_body_mb).max(256)) << 20;
        Self {
            requests: Semaphore::new(config.max_requests).into(),
            bytes: Semaphore::new(bytes).into(),
        }
    }
}
