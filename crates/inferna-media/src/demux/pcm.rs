//! The samples of a WAV, AIFF or CAF file, whose header may be wrong about how many there are.

use super::chunks::{Chunk, Form};
use super::input::{Input, has};
use super::probe::{SIGNATURE, detect, signature};
use super::{Demuxer, Event, Packets, Refusal, tags};

pub struct Layout {
    /// The bytes and the samples of the least that can be decoded.
    pub block: usize,
    pub samples: u64,
    /// The most bytes that the decoder takes at once.
    pub packet: usize,
    pub byte_rate: f64,
}

pub struct Pcm {
    form: Form,
    layout: Layout,
    /// The bytes that the header still promises. Absent once it is known to be wrong.
    left: Option<u64>,
    start: u64,
    /// Where the header says that the file ends.
    end: Option<u64>,
    duration: Option<f64>,
}

/// Whether these are the chunks that a recorder or a tagger adds after the samples.
fn is_metadata(head: &[u8]) -> bool {
    let forms: &[&[u8]] = match head.first_chunk() {
        Some(b"LIST") => &[b"INFO", b"adtl"],
        Some(b"id3 " | b"ID3 ") => &[b"ID3"],
        Some(b"cue ") => return has(head, 6, b"\0\0") && has(head, 10, b"\0\0"),
        _ => return false,
    };
    forms.iter().any(|form| has(head, 8, form))
}

impl Pcm {
    pub fn new(
        form: Form,
        layout: Layout,
        size: Option<u64>,
        end: Option<u64>,
        input: &Input,
    ) -> Self {
        let bytes = match (size, input.remaining()) {
            // Tags explain a little more than the header says, and only more sound explains a lot.
            (Some(size), Some(remaining)) if size <= remaining && remaining < size + size / 16 => {
                Some(size)
            }
            (size, remaining) => remaining.or(size),
        };
        Self {
            form,
            duration: bytes.map(|bytes| bytes as f64 / layout.byte_rate),
            layout,
            left: size,
            start: input.position(),
            end,
        }
    }

    fn chunk_at(&self, offset: usize, input: &mut Input) -> Option<Chunk> {
        let head = input.peek_at(offset, SIGNATURE);
        let chunk = self
            .form
            .chunk(head)
            .filter(|_| signature(head).is_none())?;
        let is_letter = |&b: &u8| b.is_ascii_alphanumeric() || b" _".contains(&b);
        let known = is_metadata(head) || self.form == Form::Caf && chunk.size < 1 << 24;
        let declared = self.end.map(|end| end.saturating_sub(input.position()));
        let fits = input
            .remaining()
            .max(declared)
            .is_some_and(|room| chunk.size < room);
        (chunk.id.iter().all(is_letter) && (known || fits)).then_some(chunk)
    }

    /// Whether something other than samples follows the size that the header gave.
    fn ends_here(&self, rest: usize, input: &mut Input) -> bool {
        (rest..rest + 2).any(|offset| {
            let head = input.peek_at(offset, SIGNATURE);
            let other = head.is_empty() || tags::starts(head) || signature(head).is_some();
            other || self.chunk_at(offset, input).is_some()
        }) || detect(input, 6).is_some()
    }

    fn skip_chunks(&self, input: &mut Input) {
        if self.chunk_at(0, input).is_none() && input.peek(1) == [0] {
            input.skip(1);
        }
        while let Some(chunk) = self.chunk_at(0, input) {
            self.form.skip(&chunk, input);
        }
    }
}

impl Demuxer for Pcm {
    fn read(&mut self, input: &mut Input, events: &mut Vec<Event>) -> Result<bool, Refusal> {
        let Layout { block, packet, .. } = self.layout;
        if let Some(left) = self.left.filter(|&left| left < block as u64) {
            if self.ends_here(left as usize, input) {
                input.skip(left);
                self.skip_chunks(input);
                return Ok(false);
            }
            // The recorder stopped before it could write the size, or the last size.
            self.left = None;
        }
        let most = self
            .left
            .map_or(packet, |left| left.min(packet as u64) as usize);
        let wanted = most / block * block;
        let bytes = input.peek(wanted + SIGNATURE);
        let found = (0..wanted.min(bytes.len())).find(|&at| {
            let head = &bytes[at..];
            signature(head).is_some() || self.left.is_none() && is_metadata(head)
        });
        let len = found.unwrap_or(wanted.min(bytes.len()));
        if len >= block {
            events.push(Event::Packets(Packets {
                data: vec![bytes[..len / block * block].into()],
                samples: (len / block) as u64 * self.layout.samples,
                ..Packets::default()
            }));
        }
        input.skip(len as u64);
        self.left = self.left.map(|left| left - len as u64);
        if len == wanted {
            return Ok(true);
        }
        // A whole file that was saved as if it were samples has two headers, and lacks nothing.
        let nested = found.is_some() && input.position() == self.start;
        if let Some(left) = self.left.filter(|_| !nested) {
            events.push(Event::Short(Some(left as f64 / self.layout.byte_rate)));
        }
        self.skip_chunks(input);
        Ok(false)
    }

    fn duration(&self) -> Option<f64> {
        self.duration
    }
}
