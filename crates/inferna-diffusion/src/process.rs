//! One run of the worker program: finding it, talking to it, and saying why it died.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use inferna_core::{Error, Result};

use crate::wire::{self, Greeting, Order, Report, VERSION};

const PROGRAM: &str = "inferna-sd-worker";
const VARIABLE: &str = "INFERNA_SD_WORKER";
const ADVICE: &str = "in a clone of inferna, run `make build` or `cargo install --locked --path crates/inferna-sd-worker`, or set INFERNA_SD_WORKER to it";
const GREETING_WAIT: Duration = Duration::from_secs(30);

static BUNDLED: OnceLock<PathBuf> = OnceLock::new();

/// Names the folder in which a package carries its own worker.
pub fn set_bundled_worker(folder: PathBuf) {
    BUNDLED.get_or_init(|| folder);
}

fn find() -> Result<PathBuf> {
    if let Some(path) = std::env::var_os(VARIABLE).filter(|path| !path.is_empty()) {
        return Ok(path.into());
    }
    let program = std::env::current_exe().ok();
    let folders = BUNDLED
        .get()
        .map(PathBuf::as_path)
        .into_iter()
        .chain(program.as_deref().and_then(Path::parent));
    let found = folders
        .map(|folder| folder.join(PROGRAM))
        .chain([PROGRAM.into()])
        .find_map(|name| which::which(name).ok());
    found.ok_or_else(|| Error::Engine(format!("pictures are drawn by {PROGRAM}, which is not beside this program or on the path; {ADVICE}")))
}

/// Dropping it kills the worker. The worker also ends with the thread that started it.
pub(crate) struct Process {
    child: Child,
    orders: ChildStdin,
    lines: Receiver<String>,
    last_words: Option<JoinHandle<String>>,
}

impl Process {
    pub fn start() -> Result<Self> {
        let path = find()?;
        let mut command = Command::new(&path);
        // Without it, ggml attaches a debugger to itself when an assertion fails.
        command
            .env("GGML_NO_BACKTRACE", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // Ctrl-C in a terminal is then the parent's to act on.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        #[cfg(windows)]
        {
            const CREATE_NO_WINDOW: u32 = 0x0800_0000;
            std::os::windows::process::CommandExt::creation_flags(&mut command, CREATE_NO_WINDOW);
        }
        let mut child = command.spawn().map_err(|error| {
            Error::Engine(format!(
                "cannot start {}: {error}; {ADVICE}",
                path.display()
            ))
        })?;
        let (Some(orders), Some(reports), Some(errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three were piped");
        };
        let (sender, lines) = channel();
        thread::spawn(move || {
            BufReader::new(reports)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        let last_words = thread::spawn(move || {
            let lines = BufReader::new(errors).split(b'\n').map_while(Result::ok);
            let lines = lines
                .map(|line| String::from_utf8_lossy(&line).trim().to_owned())
                .filter(|line| !line.is_empty());
            lines
                .inspect(|line| tracing::debug!(target: "inferna::sd", "{line}"))
                .last()
                .unwrap_or_default()
        });
        let mut process = Self {
            child,
            orders,
            lines,
            last_words: Some(last_words),
        };
        let found = match process
            .lines
            .recv_timeout(GREETING_WAIT)
            .map(|line| serde_json::from_str::<Greeting>(&line))
        {
            Ok(Ok(greeting)) if greeting.inferna_sd_worker == VERSION => return Ok(process),
            Ok(Ok(greeting)) => format!("is of version {}", greeting.inferna_sd_worker),
            Err(RecvTimeoutError::Disconnected) => return Err(process.cause_of_death()),
            _ => "is another program".into(),
        };
        Err(Error::Engine(format!(
            "{} {found}, and {PROGRAM} {VERSION} is needed; {ADVICE}",
            path.display()
        )))
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub fn send(&mut self, order: &Order) -> Result<()> {
        wire::send(&mut self.orders, order).map_err(|error| match error.kind() {
            std::io::ErrorKind::InvalidData => Error::argument("path", error),
            _ => self.cause_of_death(),
        })
    }

    pub fn receive(&mut self, wait: Duration) -> Result<Option<Report>> {
        match self
            .lines
            .recv_timeout(wait)
            .map(|line| serde_json::from_str(&line))
        {
            Ok(Ok(report)) => Ok(Some(report)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            // Only death cuts a line short.
            _ => Err(self.cause_of_death()),
        }
    }

    /// Takes the worker off the CPU, or lets it go on.
    pub fn set_paused(&self, paused: bool) {
        #[cfg(unix)]
        {
            use rustix::process::{Pid, Signal, kill_process};
            // A worker that has died is noticed at its next message.
            let _ = kill_process(
                Pid::from_child(&self.child),
                if paused { Signal::STOP } else { Signal::CONT },
            );
        }
        #[cfg(not(unix))]
        let _ = paused;
    }

    fn cause_of_death(&mut self) -> Error {
        // One that has already died keeps its own status.
        let status = self.child.kill().and_then(|()| self.child.wait());
        let said = self
            .last_words
            .take()
            .and_then(|reader| reader.join().ok())
            .unwrap_or_default();
        match status.as_ref().map(|status| (signal(status), status)) {
            Ok((Some(4), _)) => Error::UnsupportedCpu(format!("{PROGRAM} needs instructions that this CPU lacks; build it from source on this machine")),
            Ok((signal, _)) if signal == Some(9) || said.contains("bad_alloc") => Error::OutOfMemory(
                "the image worker was killed, most likely for want of memory; try vae_tiling, a smaller size, or a smaller wtype".into(),
            ),
            Ok((_, status)) => Error::Engine(format!("the image worker ended with {status}: {said}")),
            Err(error) => Error::Engine(format!("the image worker was lost: {error}")),
        }
    }
}

#[cfg(unix)]
fn signal(status: &ExitStatus) -> Option<i32> {
    std::os::unix::process::ExitStatusExt::signal(status)
}

#[cfg(not(unix))]
fn signal(status: &ExitStatus) -> Option<i32> {
    const STATUS_ILLEGAL_INSTRUCTION: u32 = 0xC000_001D;
    (status.code() == Some(STATUS_ILLEGAL_INSTRUCTION.cast_signed())).then_some(4)
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
