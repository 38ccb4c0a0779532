//! Keeps parsing, tokenizing, decoding and loading off the thread that serves every connection.

use inferna::{Error, Result};

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Error::Engine(error.to_string()))?
}
