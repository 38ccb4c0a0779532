//! Carries native logs to `logging`.
//!
//! The engine's thread never calls Python, so records wait here until a Python thread passes by.

use std::collections::VecDeque;

use log::{Level, LevelFilter, Metadata, Record};
use parking_lot::Mutex;
use pyo3::exceptions::PyRuntimeWarning;
use pyo3::prelude::*;

const MAX_WAITING: usize = 4096;
/// In place of a logger, for what must be seen by a program that has set up no logging.
const WARNINGS: &str = "warnings";

struct Queue(Mutex<VecDeque<(&'static str, u8, String)>>);

static QUEUE: Queue = Queue(Mutex::new(VecDeque::new()));

impl log::Log for Queue {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("inferna")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let logger = match record.target() {
            "inferna::llama" => "inferna.llama",
            "inferna::sd" => "inferna.sd",
            inferna_backends::LOG_TARGET => WARNINGS,
            _ => "inferna",
        };
        let level = match record.level() {
            Level::Error => 40,
            Level::Warn => 30,
            Level::Info => 20,
            Level::Debug | Level::Trace => 10,
        };
        let mut waiting = self.0.lock();
        if waiting.len() == MAX_WAITING {
            waiting.pop_front();
        }
        waiting.push_back((logger, level, record.args().to_string()));
    }

    fn flush(&self) {}
}

pub(crate) fn install() {
    if log::set_logger(&QUEUE).is_ok() {
        log::set_max_level(LevelFilter::Debug);
    }
}

pub(crate) fn deliver(py: Python<'_>) -> PyResult<()> {
    // In a fork the lock may be held by a thread that is gone.
    let waiting = QUEUE
        .0
        .try_lock()
        .map(|mut waiting| std::mem::take(&mut *waiting));
    for (logger, level, message) in waiting.unwrap_or_default() {
        if logger == WARNINGS {
            let category = py.get_type::<PyRuntimeWarning>();
            py.import(WARNINGS)?
                .call_method1("warn", (message, category))?;
            continue;
        }
        let logger = py.import("logging")?.call_method1("getLogger", (logger,))?;
        logger.call_method1("log", (level, "%s", message))?;
    }
    Ok(())
}
