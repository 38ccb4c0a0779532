//! The time and memory that one rendering may use. Both grow with the size of its variables.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use minijinja::{Error, State, Value};

use super::invalid;

const MIB: usize = 1 << 20;
/// Loading a model renders its template many times, on variables of a few hundred bytes.
const BASE_TIME: Duration = Duration::from_millis(200);
const TIME_PER_MIB: Duration = Duration::from_secs(2);
/// Some published templates look at every message for each message.
const TIME_PER_PAIR_OF_MESSAGES: Duration = Duration::from_micros(1);
const MAX_TIME: Duration = Duration::from_secs(120);
const STEPS_PER_CLOCK_READING: u32 = 32;
const BYTES_SCANNED_PER_NANOSECOND: u128 = 8;
/// minijinja keeps a string up to this long inside the value.
const INLINE_BYTES: usize = 22;
/// The headers of an allocation, and its entry here.
const OVERHEAD_BYTES: usize = 128;

/// Counts time, and not instructions, since one instruction can cost a million times another.
pub struct Budget {
    /// The limit on each value, and on the output.
    pub max_size: usize,
    max_memory: usize,
    max_time: Duration,
    started: Instant,
    cpu_started: Duration,
    steps: u32,
    /// Counts what is dead too, until the next sweep.
    memory: usize,
    next_sweep: usize,
    /// By address, so that a shared string counts once.
    strings: HashMap<usize, Arc<str>>,
    containers: Vec<(Arc<dyn Any + Send + Sync>, usize)>,
    /// The bytes in the output and in the captures that are open.
    pub written: usize,
    /// Whether the next result is the text of a capture or a macro, which `written` still counts.
    pub captured: bool,
}

impl Budget {
    pub fn new(input_size: usize, messages: usize) -> Self {
        let extra_time = TIME_PER_MIB.mul_f64(input_size as f64 / MIB as f64)
            + TIME_PER_PAIR_OF_MESSAGES.mul_f64((messages as f64).powi(2));
        Self {
            max_size: 4 * MIB + 3 * input_size,
            max_memory: 32 * MIB + 8 * input_size,
            max_time: MAX_TIME.min(BASE_TIME + extra_time),
            started: Instant::now(),
            cpu_started: ThreadTime::now().as_duration(),
            steps: 0,
            memory: 0,
            next_sweep: MIB,
            strings: HashMap::new(),
            containers: Vec::new(),
            written: 0,
            captured: false,
        }
    }

    pub fn of<'a>(state: &'a mut State) -> &'a mut Self {
        state
            .get_extension_mut()
            .expect("the first instruction made it")
    }

    /// Notes work that takes a few milliseconds at worst.
    pub fn step(&mut self) -> Result<(), Error> {
        self.steps = (self.steps + 1) % STEPS_PER_CLOCK_READING;
        match self.steps {
            0 => self.check_time(0),
            _ => Ok(()),
        }
    }

    /// Checks that there is time left to scan `work` bytes.
    pub fn check_time(&mut self, work: usize) -> Result<(), Error> {
        let scanning = work as u128 / BYTES_SCANNED_PER_NANOSECOND;
        let is_late = |spent: Duration| spent.as_nanos() + scanning > self.max_time.as_nanos();
        // Only the thread's own time counts, but that takes a system call to read.
        if is_late(self.started.elapsed())
            && is_late(ThreadTime::now().as_duration() - self.cpu_started)
        {
            let limit = self.max_time;
            return Err(invalid(format!(
                "it needs more than the time limit of {limit:.1?}"
            )));
        }
        Ok(())
    }

    pub fn check_size(&self, size: usize) -> Result<(), Error> {
        if size > self.max_size {
            let limit = self.max_size / MIB;
            return Err(invalid(format!(
                "a value or the output is over the size limit of {limit} MiB"
            )));
        }
        Ok(())
    }

    /// Counts a string for as long as the template holds it.
    pub fn track_string(&mut self, value: &Value) -> Result<(), Error> {
        let Some(text) = value.as_str().filter(|text| text.len() > INLINE_BYTES) else {
            return Ok(());
        };
        let owner = value.to_str().expect("it is a string");
        match self.strings.insert(owner.as_ptr().addr(), owner) {
            None => self.charge(text.len() + OVERHEAD_BYTES),
            Some(_) => Ok(()),
        }
    }

    /// Counts `bytes` for as long as the template holds `owner`.
    pub fn track(&mut self, owner: Arc<dyn Any + Send + Sync>, bytes: usize) -> Result<(), Error> {
        self.containers.push((owner, bytes + OVERHEAD_BYTES));
        self.charge(bytes + OVERHEAD_BYTES)
    }

    /// Counts `bytes` until they are refunded.
    pub fn charge(&mut self, bytes: usize) -> Result<(), Error> {
        self.memory += bytes;
        if self.memory < self.next_sweep {
            return Ok(());
        }
        self.sweep();
        self.next_sweep = self.memory + MIB.max(self.memory / 4);
        if self.memory > self.max_memory {
            let limit = self.max_memory / MIB;
            return Err(invalid(format!(
                "it needs more than the memory limit of {limit} MiB"
            )));
        }
        Ok(())
    }

    pub fn refund(&mut self, bytes: usize) {
        self.memory = self.memory.saturating_sub(bytes);
    }

    fn sweep(&mut self) {
        let mut freed = 0;
        // A container is newer than its items, so going backwards frees both in one pass.
        self.containers.reverse();
        self.containers.retain(|(owner, bytes)| {
            let live = Arc::strong_count(owner) > 1;
            freed += if live { 0 } else { *bytes };
            live
        });
        self.containers.reverse();
        let dead = self
            .strings
            .extract_if(|_, text| Arc::strong_count(text) == 1);
        freed += dead
            .map(|(_, text)| text.len() + OVERHEAD_BYTES)
            .sum::<usize>();
        self.refund(freed);
    }
}
