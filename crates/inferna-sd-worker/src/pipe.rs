//! The way back to the parent.

use std::io::Write;
use std::sync::LazyLock;

use inferna_diffusion::wire;
use parking_lot::Mutex;

static PIPE: LazyLock<Mutex<Box<dyn Write + Send>>> =
    LazyLock::new(|| Mutex::new(take_stdout().expect("stdout is open")));

/// The engine prints to stdout, which from here on goes to stderr.
#[cfg(unix)]
fn take_stdout() -> std::io::Result<Box<dyn Write + Send>> {
    let pipe = rustix::io::dup(std::io::stdout())?;
    rustix::stdio::dup2_stdout(std::io::stderr())?;
    Ok(Box::new(std::fs::File::from(pipe)))
}

#[cfg(windows)]
fn take_stdout() -> std::io::Result<Box<dyn Write + Send>> {
    use std::os::windows::io::AsHandle;
    let pipe = std::io::stdout().as_handle().try_clone_to_owned()?;
    // SAFETY: both are the C runtime's own, and nothing is writing to them yet.
    match unsafe { libc::dup2(2, 1) } {
        0 => Ok(Box::new(std::fs::File::from(pipe))),
        _ => Err(std::io::Error::last_os_error()),
    }
}

pub fn send(message: &impl serde::Serialize) {
    if wire::send(&mut *PIPE.lock(), message).is_err() {
        std::process::exit(0);
    }
}
