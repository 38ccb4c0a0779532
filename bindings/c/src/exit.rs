//! The process's exit. An engine that computes while llama.cpp's globals are freed crashes it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use inferna::{Error, Result};
use inferna_core::check_process;

/// A call that outlasts this, once all is closed, is waiting for the hub.
const PATIENCE: Duration = Duration::from_secs(5);

static EXITING: AtomicBool = AtomicBool::new(false);
static BUSY: AtomicUsize = AtomicUsize::new(0);

/// Refuses to go on in a process that is ending, or in a fork, whose locks may be held for good.
pub(crate) fn check() -> Result<()> {
    check_process()?;
    match EXITING.load(SeqCst) {
        true => Err(Error::Closed),
        false => Ok(()),
    }
}

/// Holds the exit back while it lives.
pub(crate) struct Busy(());

impl Busy {
    pub fn new() -> Result<Self> {
        BUSY.fetch_add(1, SeqCst);
        let busy = Self(());
        check().map(|()| busy)
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY.fetch_sub(1, SeqCst);
    }
}

/// Has every object closed at exit, ahead of the destructors of the globals that exist by now.
pub(crate) fn close_all_first() {
    // Windows has ended the other threads before a library's handlers run.
    if cfg!(unix) {
        // SAFETY: the handler catches its panics, and the library is never unloaded.
        #[allow(unsafe_code)]
        unsafe {
            libc::atexit(on_exit)
        };
    }
}

/// The engines make some globals when they first need them, even as a load is being cut short, and
/// exit would destroy those before it ran any earlier handler. So the linker sends the registration
/// of each destructor here, where ours is put ahead of it.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod destructors {
    use std::ffi::{c_int, c_void};

    type Handler = unsafe extern "C" fn(*mut c_void);

    unsafe extern "C" {
        fn __real___cxa_atexit(run: Handler, with: *mut c_void, library: *mut c_void) -> c_int;
    }

    #[unsafe(no_mangle)]
    unsafe extern "C" fn __wrap___cxa_atexit(
        run: Handler,
        with: *mut c_void,
        library: *mut c_void,
    ) -> c_int {
        extern "C" fn ours(_: *mut c_void) {
            super::on_exit();
        }
        // SAFETY: the first call is the one that was asked for, and `ours` reads no argument.
        unsafe {
            let status = __real___cxa_atexit(run, with, library);
            __real___cxa_atexit(ours, with, library);
            status
        }
    }
}

extern "C" fn on_exit() {
    if check_process().is_err() || EXITING.swap(true, SeqCst) {
        return;
    }
    // A thread of its own catches any panic, and has the locals that this one has already lost.
    let closer = std::thread::Builder::new().spawn(|| {
        crate::handles::close_all();
        let began = Instant::now();
        while BUSY.load(SeqCst) > 0 && began.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
    });
    drop(closer.map(|closer| closer.join()));
}
