//! Blocking work, for async callers on any executor.

use inferna_core::{Error, Result};

/// Runs blocking work without blocking the executor.
pub(crate) async fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = futures_channel::oneshot::channel();
    std::thread::spawn(move || drop(sender.send(work())));
    receiver
        .await
        .unwrap_or_else(|_| Err(Error::Engine("its thread panicked".into())))
}
