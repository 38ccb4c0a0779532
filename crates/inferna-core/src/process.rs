//! Tells a forked child from the process that started the engines' threads.

use std::sync::OnceLock;

use crate::{Error, Result};

/// The process that first ran an engine. Its forks have that one's locks and none of its threads.
static OWNER: OnceLock<u32> = OnceLock::new();

/// Refuses to go on in a process that was forked after an engine started.
pub fn check_process() -> Result<()> {
    match OWNER.get() {
        Some(&owner) if owner != std::process::id() => Err(Error::Forked),
        _ => Ok(()),
    }
}

/// As `check_process`, before starting threads that a later fork would lack.
pub fn claim_process() -> Result<()> {
    OWNER.get_or_init(std::process::id);
    check_process()
}
