//! The bytes of a file or a pipe, with lookahead.

use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, PoisonError};

use symphonia::core::io::MediaSource;

const READ: usize = 32 << 10;

/// A range of a file, with a position of its own.
pub struct Window {
    file: Arc<Mutex<dyn MediaSource>>,
    start: u64,
    len: u64,
    at: u64,
}

impl Read for Window {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.len.saturating_sub(self.at).min(buffer.len() as u64) as usize;
        if len == 0 {
            return Ok(0);
        }
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.start + self.at))?;
        let read = file.read(&mut buffer[..len])?;
        self.at += read as u64;
        Ok(read)
    }
}

impl Seek for Window {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(by) => self.len.checked_add_signed(by),
            SeekFrom::Current(by) => self.at.checked_add_signed(by),
        };
        self.at = at.ok_or(ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}

impl MediaSource for Window {
    fn is_seekable(&self) -> bool {
        true
    }

    fn byte_len(&self) -> Option<u64> {
        Some(self.len)
    }
}

enum Source {
    File(Window),
    Pipe(Box<dyn Read + Send + Sync>),
}

impl Source {
    fn new(source: impl MediaSource + 'static) -> Self {
        match source.byte_len().filter(|_| source.is_seekable()) {
            Some(len) => Self::File(Window {
                file: Arc::new(Mutex::new(source)),
                start: 0,
                len,
                at: 0,
            }),
            None => Self::Pipe(Box::new(source)),
        }
    }
}

/// A failure to read looks like the end, and is kept for `take_failure`.
pub struct Input {
    source: Source,
    buffer: Vec<u8>,
    /// The range of `buffer` that is read and not yet consumed.
    start: usize,
    end: usize,
    position: u64,
    ended: bool,
    failure: Option<io::Error>,
}

impl Input {
    pub fn new(source: impl MediaSource + 'static) -> Self {
        Self {
            source: Source::new(source),
            buffer: Vec::new(),
            start: 0,
            end: 0,
            position: 0,
            ended: false,
            failure: None,
        }
    }

    pub fn take_failure(&mut self) -> Option<io::Error> {
        self.failure.take()
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Unknown for a pipe.
    pub fn remaining(&self) -> Option<u64> {
        match &self.source {
            Source::File(file) => Some(file.len.saturating_sub(self.position)),
            Source::Pipe(_) => None,
        }
    }

    fn fill(&mut self) {
        if self.start >= READ.max(self.end - self.start) {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.buffer.len() < self.end + READ {
            self.buffer.resize(self.end + READ, 0);
        }
        let room = &mut self.buffer[self.end..];
        let read = match &mut self.source {
            Source::File(file) => file.read(room),
            Source::Pipe(pipe) => pipe.read(room),
        };
        match read {
            Ok(0) => self.ended = true,
            Ok(read) => self.end += read,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => (self.ended, self.failure) = (true, Some(error)),
        }
    }

    /// The next `len` bytes, or fewer only at the end.
    pub fn peek(&mut self, len: usize) -> &[u8] {
        self.peek_at(0, len)
    }

    pub fn peek_at(&mut self, offset: usize, len: usize) -> &[u8] {
        while self.end - self.start < offset + len && !self.ended {
            self.fill();
        }
        let from = self.end.min(self.start + offset);
        &self.buffer[from..self.end.min(from + len)]
    }

    pub fn at_end(&mut self) -> bool {
        self.peek(1).is_empty()
    }

    /// Stops at the end.
    pub fn skip(&mut self, mut len: u64) {
        if let Some(remaining) = self.remaining()
            && len > (self.end - self.start) as u64
        {
            return self.seek(self.position + len.min(remaining));
        }
        while len > 0 && !self.at_end() {
            let step = len.min((self.end - self.start) as u64);
            self.start += step as usize;
            self.position += step;
            len -= step;
        }
    }

    /// The next `len` bytes, or fewer only at the end.
    pub fn take(&mut self, len: usize) -> Box<[u8]> {
        let bytes: Box<[u8]> = self.peek(len).into();
        self.skip(bytes.len() as u64);
        bytes
    }

    /// Skips one byte, and then more until `found` holds or the input ends.
    pub fn resync(&mut self, mut found: impl FnMut(&mut Self) -> bool) -> Junk {
        let mut junk = Junk::default();
        while let Some(&byte) = self.peek(1).first() {
            if junk.len > 0 && found(self) {
                break;
            }
            junk.len += 1;
            junk.nonzero |= byte != 0;
            self.skip(1);
        }
        junk
    }

    /// Does nothing to a pipe that has not been spooled.
    pub fn seek(&mut self, position: u64) {
        if let Source::File(file) = &mut self.source {
            file.at = position;
            (self.start, self.end, self.position, self.ended) = (0, 0, position, false);
        }
    }

    /// Moves the rest of a pipe to a temporary file, for a format whose index may come last.
    pub fn spool(&mut self) {
        let Source::Pipe(pipe) = &mut self.source else {
            return;
        };
        let copied = tempfile::tempfile().and_then(|mut file| {
            file.seek(SeekFrom::Start(self.position))?;
            file.write_all(&self.buffer[self.start..self.end])?;
            io::copy(pipe, &mut file)?;
            Ok(file)
        });
        match copied {
            Ok(file) => self.source = Source::new(file),
            Err(error) => (self.ended, self.failure) = (true, Some(error)),
        }
        self.seek(self.position);
    }

    /// A range of a file or of a spooled pipe. It may run past the end, where reads give nothing.
    pub fn window(&self, start: u64, end: u64) -> Option<Window> {
        let Source::File(whole) = &self.source else {
            return None;
        };
        Some(Window {
            file: whole.file.clone(),
            start,
            len: end.saturating_sub(start),
            at: 0,
        })
    }
}

/// Bytes that were passed over.
#[derive(Default)]
pub struct Junk {
    pub len: u64,
    /// False for padding.
    pub nonzero: bool,
}

/// A big-endian number of up to eight bytes.
pub fn be(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |sum, &b| sum << 8 | u64::from(b))
}

/// A little-endian number of up to eight bytes.
pub fn le(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |sum, &b| sum << 8 | u64::from(b))
}

pub fn has(bytes: &[u8], at: usize, text: &[u8]) -> bool {
    bytes.get(at..).is_some_and(|rest| rest.starts_with(text))
}

pub fn find(bytes: &[u8], text: &[u8]) -> Option<usize> {
    bytes.windows(text.len()).position(|window| window == text)
}
