//! Blocking work, for async callers on any executor.

use inferna_core::{Error, Result};

/// Runs blocking work without blocking the executor.
pub async fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = futures_channel::oneshot::channel();
    let thread = std::thread::Builder::new().stack_size(8 << 20);
    let thread = thread.spawn(move || drop(sender.send(work())));
    thread.map_err(|error| Error::Engine(format!("cannot start a thread: {error}")))?;
    receiver
        .await
        .unwrap_or_else(|_| Err(Error::Engine("its thread panicked".into())))
}
