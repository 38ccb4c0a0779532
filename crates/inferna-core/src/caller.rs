//! Who sent a request.

use std::sync::atomic::{AtomicU64, Ordering};

/// The engine's slots are shared evenly between clients, and a client's between its calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Caller {
    pub(crate) client: u64,
    /// The requests of one batch, or for the choices of one reply, have the same.
    pub(crate) call: u64,
}

impl Caller {
    /// A new call by the client with this number.
    pub fn new(client: u64) -> Self {
        static CALLS: AtomicU64 = AtomicU64::new(0);
        let call = CALLS.fetch_add(1, Ordering::Relaxed);
        Self { client, call }
    }
}

/// A new call by the program itself.
impl Default for Caller {
    fn default() -> Self {
        Self::new(0)
    }
}
