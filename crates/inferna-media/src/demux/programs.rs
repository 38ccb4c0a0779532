//! The tables of an MPEG-TS file, which say what streams its programs have.

use std::collections::HashMap;

use mpeg2ts_reader::descriptor::{Descriptor, DescriptorError};
use mpeg2ts_reader::mpegts_crc;
use mpeg2ts_reader::packet::{Packet, Pid};
use mpeg2ts_reader::psi::pat::{PAT_PID, PatSection};
use mpeg2ts_reader::psi::pmt::{PmtSection, StreamInfo};

use super::input::{be, has};

/// A descriptor with its tag and length.
struct Raw<'a>(&'a [u8]);

impl<'a> Descriptor<'a> for Raw<'a> {
    fn from_bytes(bytes: &'a [u8]) -> Result<Self, DescriptorError> {
        Ok(Self(bytes))
    }
}

/// Ordered from the best choice to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coding {
    Mpeg,
    Undecodable(&'static str),
    /// Private data with nothing to describe it, which is how M2TS carries MPEG audio.
    Unnamed,
}

impl Coding {
    fn of(stream: &StreamInfo<'_>) -> Option<Self> {
        Some(Self::Undecodable(match stream.stream_type().0 {
            0x03 | 0x04 | 0x0F => return Some(Self::Mpeg),
            0x11 => "AAC with LATM framing",
            0x80 => "Blu-ray PCM",
            0x81 => "AC-3",
            0x82 | 0x85 | 0x8A => "DTS",
            0x83 => "TrueHD",
            0x84 | 0x87 => "E-AC-3",
            0x06 => {
                let mut descriptors = stream.descriptors::<Raw<'_>>().flatten();
                let named = descriptors.find_map(|Raw(bytes)| match *bytes {
                    [0x6A, ..] | [0x05, _, b'A', b'C', b'-', b'3', ..] => Some(Some("AC-3")),
                    [0x7A, ..] | [0x05, _, b'E', b'A', b'C', b'3', ..] => Some(Some("E-AC-3")),
                    [0x7B, ..] => Some(Some("DTS")),
                    [0x05, ..] if has(bytes, 2, b"Opus") => Some(Some("Opus inside MPEG-TS")),
                    // Other registered data, teletext and subtitles.
                    [0x05 | 0x56 | 0x59, ..] => Some(None),
                    _ => None,
                });
                return named.map_or(Some(Self::Unnamed), |name| name.map(Self::Undecodable));
            }
            _ => return None,
        }))
    }
}

/// The streams of sound in each program, as the latest tables have them. A joined file can change
/// them without changing the tables' version.
#[derive(Default)]
pub struct Tables {
    sections: HashMap<Pid, Vec<u8>>,
    programs: Vec<(Pid, Vec<(Coding, Pid)>)>,
}

impl Tables {
    /// Returns true if the packet completes a program's table.
    pub fn push(&mut self, packet: &Packet<'_>) -> Option<bool> {
        let pid = packet.pid();
        let program = self.programs.iter().position(|(found, _)| *found == pid);
        let mut payload = packet
            .payload()
            .filter(|_| pid == PAT_PID || program.is_some())?;
        if packet.payload_unit_start_indicator() {
            payload = payload.get(1 + usize::from(*payload.first()?)..)?;
            self.sections.insert(pid, Vec::new());
        }
        let section = self.sections.get_mut(&pid)?;
        section.extend(payload);
        let len = 3 + be(section.get(1..3)?) as usize % 0x1000;
        section.get(..len)?;
        let section = self.sections.remove(&pid)?;
        let intact = mpegts_crc::sum32(&section[..len]) == 0;
        let body = section.get(8..len.checked_sub(4)?).filter(|_| intact)?;
        match (section[0], program) {
            (0, None) if body.len() % 4 == 0 => {
                let mut known: HashMap<_, _> = self.programs.drain(..).collect();
                let pids = PatSection::new(body)
                    .programs()
                    .map(|program| program.pid());
                let programs = pids.map(|pid| (pid, known.remove(&pid).unwrap_or_default()));
                self.programs = programs.filter(|(pid, _)| *pid != PAT_PID).collect();
                Some(false)
            }
            (2, Some(program)) => {
                let table = PmtSection::from_bytes(body).ok()?;
                let sound = table
                    .streams()
                    .filter_map(|stream| Some((Coding::of(&stream)?, stream.elementary_pid())));
                self.programs[program].1 = sound.collect();
                Some(true)
            }
            _ => None,
        }
    }

    pub fn streams(&self) -> Vec<(Coding, Pid)> {
        self.programs
            .iter()
            .flat_map(|(_, streams)| streams)
            .copied()
            .collect()
    }
}
