//! Audio in and out, compared with the `ffmpeg` program. Tests that need it pass where it is absent.

/// Leaves a test early if ffmpeg is not installed.
macro_rules! needs_ffmpeg {
    () => {
        if !crate::support::has_ffmpeg() {
            return eprintln!("skipped: ffmpeg is not installed");
        }
    };
}

mod converting;
mod damaged;
mod encoding;
mod formats;
mod headers;
mod joined;
mod support;
