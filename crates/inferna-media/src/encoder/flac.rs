//! 16-bit FLAC (RFC 9639), with the fixed predictors and Rice coding.

use inferna_core::Result;
use symphonia::core::checksum::{Crc8Ccitt, Crc16Ansi, Md5};
use symphonia::core::io::Monitor;

use super::{Codec, to_i16};

/// Short, because a stream holds back a block that is not yet full.
const BLOCK: usize = 1024;
const MAX_ORDER: usize = 4;
/// The next value is an escape code.
const MAX_RICE: u32 = 14;

pub struct Flac {
    rate: u32,
    pending: Vec<i32>,
    samples: u64,
    frames: u32,
    md5: Md5,
}

#[derive(Default)]
struct Bits {
    bytes: Vec<u8>,
    held: u64,
    count: u32,
}

impl Bits {
    /// Appends the low `width` bits of `value`, up to 56 of them.
    fn put(&mut self, value: u64, width: u32) {
        self.held = self.held << width | value & ((1 << width) - 1);
        self.count += width;
        while self.count >= 8 {
            self.count -= 8;
            self.bytes.push((self.held >> self.count) as u8);
        }
    }

    fn rice(&mut self, value: u64, parameter: u32) {
        let zeros = value >> parameter;
        (0..zeros / 32).for_each(|_| self.put(0, 32));
        self.put(1, zeros as u32 % 32 + 1);
        self.put(value, parameter);
    }

    /// FLAC writes a frame's number as UTF-8 once wrote a code point, up to 31 bits.
    fn number(&mut self, number: u32) {
        if number < 0x80 {
            return self.put(number.into(), 8);
        }
        let more = (number.ilog2() - 1) / 5;
        self.put((0xFF80 >> more | number >> (6 * more)).into(), 8);
        for index in (0..more).rev() {
            self.put((0x80 | number >> (6 * index) & 0x3F).into(), 8);
        }
    }
}

fn zigzag(value: i32) -> u64 {
    ((value << 1) ^ (value >> 31)) as u64
}

/// The best Rice parameter for a residual, and the bits that it then takes.
fn cost(residual: &[i32]) -> (u32, u64) {
    let sum: u64 = residual.iter().map(|&x| zigzag(x)).sum();
    let mean = sum / residual.len() as u64;
    let parameter = mean.checked_ilog2().unwrap_or(0).min(MAX_RICE);
    let bits = residual.len() as u64 * u64::from(parameter + 1) + (sum >> parameter);
    (parameter, bits)
}

fn subframe(block: &[i32], bits: &mut Bits) {
    if block.iter().all(|&x| x == block[0]) {
        bits.put(0, 8);
        return bits.put(block[0] as u64, 16);
    }
    // The residual of each fixed predictor is the difference of the one before.
    let differences = |last: &Vec<i32>| {
        (last.len() > 1).then(|| last.windows(2).map(|pair| pair[1] - pair[0]).collect())
    };
    let residuals = std::iter::successors(Some(block.to_vec()), differences).take(MAX_ORDER + 1);
    let priced = residuals.enumerate().map(|(order, residual)| {
        let (parameter, size) = cost(&residual);
        (size + 16 * order as u64, order, parameter, residual)
    });
    match priced.min_by_key(|priced| priced.0) {
        Some((size, order, parameter, residual)) if size < 16 * block.len() as u64 => {
            bits.put((8 + order as u64) << 1, 8);
            block[..order].iter().for_each(|&x| bits.put(x as u64, 16));
            // The six zeros before it mean 4-bit parameters, and one partition.
            bits.put(parameter.into(), 10);
            for value in residual {
                bits.rice(zigzag(value), parameter);
            }
        }
        _ => {
            bits.put(1 << 1, 8);
            block.iter().for_each(|&x| bits.put(x as u64, 16));
        }
    }
}

impl Flac {
    pub fn new(rate: u32) -> Self {
        Self {
            rate,
            pending: Vec::new(),
            samples: 0,
            frames: 0,
            md5: Md5::default(),
        }
    }

    /// Zeros stand for an unknown length and checksum.
    fn header(&self, samples: u64, md5: [u8; 16]) -> Vec<u8> {
        let mut info = Bits::default();
        info.put(BLOCK as u64, 16);
        info.put(BLOCK as u64, 16);
        // The least and the most bytes of a frame.
        info.put(0, 48);
        info.put(self.rate.into(), 20);
        // The channels and the bits, each less one.
        info.put(15, 3 + 5);
        info.put(samples, 36);
        [&b"fLaC\x80\0\0\x22"[..], &info.bytes, &md5].concat()
    }

    fn frame(&self, block: &[i32], number: u32) -> Vec<u8> {
        // A frame must name its own rate to be in the streamable subset.
        let (code, rate) = match self.rate {
            rate @ ..0x1_0000 => (13, Some(rate)),
            rate @ ..655_360 if rate % 10 == 0 => (14, Some(rate / 10)),
            _ => (0, None),
        };
        let mut bits = Bits::default();
        // The sync code, a 16-bit block size that follows, the rate, and one 16-bit channel.
        bits.put(0xFFF8_7008 | code << 8, 32);
        bits.number(number);
        bits.put(block.len() as u64 - 1, 16);
        if let Some(rate) = rate {
            bits.put(rate.into(), 16);
        }
        let mut crc = Crc8Ccitt::new(0);
        crc.process_buf_bytes(&bits.bytes);
        bits.put(crc.crc().into(), 8);
        subframe(block, &mut bits);
        bits.put(0, (8 - bits.count) % 8);
        let mut crc = Crc16Ansi::new(0);
        crc.process_buf_bytes(&bits.bytes);
        bits.put(crc.crc().into(), 16);
        bits.bytes
    }

    fn encode(&mut self, len: usize, out: &mut Vec<u8>) {
        for block in self.pending[..len].chunks(BLOCK) {
            out.extend(self.frame(block, self.frames));
            self.frames += 1;
        }
        self.pending.drain(..len);
    }
}

impl Codec for Flac {
    fn opening(&mut self) -> Result<Vec<u8>> {
        Ok(self.header(0, [0; 16]))
    }

    fn push(&mut self, samples: &[f32], out: &mut Vec<u8>) -> Result<()> {
        for sample in samples.iter().map(|&x| to_i16(x)) {
            self.md5.process_buf_bytes(&sample.to_le_bytes());
            self.pending.push(sample.into());
        }
        self.samples += samples.len() as u64;
        self.encode(self.pending.len() / BLOCK * BLOCK, out);
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<Vec<u8>> {
        self.encode(self.pending.len(), out);
        Ok(self.header(self.samples, self.md5.md5()))
    }
}
