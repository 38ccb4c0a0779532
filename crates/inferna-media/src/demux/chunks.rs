//! The headers of WAV, AIFF and CAF, which are lists of chunks.

use symphonia::core::formats::FormatReader;
use symphonia::default::formats::{AiffReader, CafReader, WavReader};

use super::indexed::Indexed;
use super::input::{Input, be, has, le};
use super::mpeg::Mpeg;
use super::pcm::{Layout, Pcm};
use super::probe::at_signature;
use super::{Demuxer, Event, Refusal, damaged_header, track, undecodable};

const MAX_FORMAT: u64 = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Wav,
    Aiff,
    Caf,
}

pub struct Chunk {
    pub id: [u8; 4],
    pub size: u64,
}

impl Form {
    fn name(self) -> &'static str {
        match self {
            Self::Wav => "WAV",
            Self::Aiff => "AIFF",
            Self::Caf => "CAF",
        }
    }

    /// The bytes of a chunk's id and size.
    pub fn header(self) -> usize {
        if self == Self::Caf { 12 } else { 8 }
    }

    pub fn chunk(self, head: &[u8]) -> Option<Chunk> {
        let size = head.get(4..self.header())?;
        Some(Chunk {
            id: *head.first_chunk()?,
            size: if self == Self::Wav {
                le(size)
            } else {
                be(size)
            },
        })
    }

    /// Skips a chunk, and the byte that pads it to an even size unless its writer left that out.
    pub fn skip(self, chunk: &Chunk, input: &mut Input) {
        input.skip(chunk.size.saturating_add(self.header() as u64));
        if chunk.size % 2 == 1 && input.peek(1) == [0] {
            input.skip(1);
        }
    }

    /// Has symphonia describe the samples, from a well-formed file with the same format chunk.
    fn layout(
        self,
        head: &[u8],
        format: &[u8],
        events: &mut Vec<Event>,
    ) -> Result<Layout, Refusal> {
        const SIZE: u32 = 1 << 17;
        let pad = &[0][..format.len() % 2];
        let outer = 4 + (format.len() + pad.len()) as u32 + 8 + SIZE;
        let mut file = match self {
            Self::Wav => {
                let (outer, size) = (outer.to_le_bytes(), SIZE.to_le_bytes());
                [b"RIFF", &outer, b"WAVE", format, pad, b"data", &size].concat()
            }
            Self::Aiff => {
                let (outer, size) = (outer.to_be_bytes(), SIZE.to_be_bytes());
                [b"FORM", &outer, &head[8..], format, pad, b"SSND", &size].concat()
            }
            Self::Caf => [head, format, b"data\0\0\0\0", &SIZE.to_be_bytes()].concat(),
        };
        file.resize(file.len() + SIZE as usize, 0);
        let (file, options) = (track::in_memory(file), Default::default());
        let failed = |why| damaged_header(self.name(), why);
        let mut reader: Box<dyn FormatReader> = match self {
            Self::Wav => Box::new(WavReader::try_new(file, options).map_err(failed)?),
            Self::Aiff => Box::new(AiffReader::try_new(file, options).map_err(failed)?),
            Self::Caf => Box::new(CafReader::try_new(file, options).map_err(failed)?),
        };
        let params = track::choose(&*reader, events)?.params;
        let packet = reader.next_packet().map_err(failed)?;
        let layout = packet.and_then(|packet| {
            // For CAF's PCM, symphonia calls a whole packet a block.
            let samples = params
                .frames_per_block
                .filter(|_| self != Self::Caf)
                .unwrap_or(1);
            let blocks = packet.dur.get().checked_div(samples)?;
            let block = (packet.data.len() as u64).checked_div(blocks)?;
            Some(Layout {
                block: block as usize,
                samples,
                packet: (block * blocks) as usize,
                byte_rate: (block * u64::from(params.sample_rate?)) as f64 / samples as f64,
            })
        });
        layout
            .filter(|layout| layout.block > 0)
            .ok_or_else(|| damaged_header(self.name(), "its samples have no size"))
    }
}

/// A program that writes to a pipe puts about the largest size that it thinks readers will take.
pub fn is_placeholder(size: u64) -> bool {
    let near = |limit: u64| (limit - (17 << 20)..limit + 4096).contains(&size);
    near(1 << 30) || near(1 << 31) || near(1 << 32) || size >= 1 << 60
}

/// Reads up to the first sample.
pub fn open(
    form: Form,
    input: &mut Input,
    events: &mut Vec<Event>,
) -> Result<Box<dyn Demuxer>, Refusal> {
    let start = input.position();
    let desc = input.peek(32);
    if form == Form::Caf
        && ![b"lpcm", b"ulaw", b"alaw"]
            .iter()
            .any(|id| has(desc, 28, *id))
    {
        return Ok(Box::new(open_compressed(input, events)?));
    }
    let head = input.take(if form == Form::Caf { 8 } else { 12 });
    let outer = form.chunk(&head).map(|outer| outer.size);
    let end = outer.filter(|&size| form != Form::Caf && !is_placeholder(size));
    let (mut format, mut large, mut data) = (None, None, None);
    let (format, mut size) = loop {
        let chunk = form.chunk(input.peek(form.header()));
        let chunk = chunk.ok_or_else(|| damaged_header(form.name(), "it ends in its header"))?;
        match &chunk.id {
            b"fmt " | b"COMM" | b"desc" if chunk.size <= MAX_FORMAT => {
                let bytes = input.peek(form.header() + chunk.size as usize).to_vec();
                if let Some((position, size)) = data {
                    input.seek(position);
                    break (bytes, size);
                }
                format = Some(bytes);
            }
            b"ds64" => large = input.peek(24).get(16..24).map(le),
            b"data" | b"SSND" => {
                let size = large.filter(|_| chunk.size == u64::from(u32::MAX));
                let size = size.unwrap_or(chunk.size);
                if let Some(format) = format {
                    break (format, size);
                }
                input.spool();
                data = Some((input.position(), size));
            }
            _ => {}
        }
        form.skip(&chunk, input);
    };
    input.skip(form.header() as u64);
    let unfinished = is_placeholder(size);
    let preamble = match form {
        Form::Wav => 0,
        Form::Aiff => 8 + be(input.peek(4)),
        Form::Caf => 4,
    };
    input.skip(preamble);
    size = size.saturating_sub(preamble);
    match format.get(8..10).filter(|_| form == Form::Wav).map(le) {
        Some(0x50 | 0x55) => return Ok(Box::new(Mpeg::default())),
        Some(0x31) => return Err(undecodable("GSM 06.10")),
        Some(0x45 | 0x64) => return Err(undecodable("G.726")),
        Some(0x65 | 0x28F) => return Err(undecodable("G.722")),
        Some(0x2000) => return Err(undecodable("AC-3")),
        _ => {}
    }
    let layout = form.layout(&head, &format, events)?;
    let size = (!unfinished).then_some(size);
    let end = end.map(|size| start + 8 + size);
    Ok(Box::new(Pcm::new(form, layout, size, end, input)))
}

fn open_compressed(input: &mut Input, events: &mut Vec<Event>) -> Result<Indexed, Refusal> {
    input.spool();
    let start = input.position();
    input.skip(8);
    while !at_signature(input)
        && let Some(chunk) = Form::Caf.chunk(input.peek(12))
    {
        input.skip(chunk.size.saturating_add(12));
    }
    Indexed::open("CAF", start..input.position(), input, events, |file| {
        CafReader::try_new(file, Default::default())
    })
}
