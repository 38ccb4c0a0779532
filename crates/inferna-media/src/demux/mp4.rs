//! The top level of an MP4 file, which has an index, fragments, or both.

use symphonia::default::formats::IsoMp4Reader;

use super::fragments::{Atom, Fragments, child};
use super::indexed::Indexed;
use super::input::Input;
use super::probe::at_signature;
use super::{Demuxer, Event, Refusal, damaged_header, track};

const MAX_MOOV: u64 = 256 << 20;

struct Mp4 {
    indexed: Option<Indexed>,
    fragments: Option<Fragments>,
}

pub fn open(input: &mut Input, events: &mut Vec<Event>) -> Result<Box<dyn Demuxer>, Refusal> {
    let start = input.position();
    // It is kept in memory while the file may still prove to be a live stream of fragments.
    let mut ahead = 0;
    let mut moov = None;
    while let Some(atom) = Atom::parse(input.peek_at(ahead, Atom::MAX_HEADER))
        && ahead as u64 + atom.len.min(MAX_MOOV) < MAX_MOOV
        && &atom.id != b"mdat"
    {
        if &atom.id == b"moov" {
            moov = Some(input.peek_at(ahead, atom.len as usize).to_vec());
        } else if let Some(moov) = moov.as_ref().filter(|_| &atom.id == b"moof") {
            let header = track::in_memory(input.take(ahead).into());
            let reader = IsoMp4Reader::try_new(header, Default::default());
            let reader = reader.map_err(|why| damaged_header("MP4", why))?;
            let track = track::choose(&reader, events)?;
            return Ok(Box::new(Fragments::new(&track, moov, start)));
        }
        ahead += atom.len as usize;
    }
    input.spool();
    let (mut indexed, mut end) = (false, start);
    while let Some(atom) = Atom::parse(input.peek(Atom::MAX_HEADER))
        && &atom.id != b"moof"
        && (input.position() == start || !at_signature(input))
    {
        indexed |= &atom.id == b"moov";
        // symphonia reads nothing of a truncated `mdat`, unless the file seems to be as long as it says.
        let claimed = input
            .position()
            .checked_add(atom.len)
            .filter(|&end| end < 1 << 60);
        input.skip(atom.len);
        end = claimed.unwrap_or(input.position());
    }
    if !indexed {
        let why = "it has no index, the moov box, which a recorder writes only when it finishes";
        return Err(damaged_header("MP4", why));
    }
    let indexed = Indexed::open("MP4", start..end, input, events, |file| {
        IsoMp4Reader::try_new(file, Default::default())
    })?;
    let moov = moov.filter(|moov| {
        child(moov, b"moov")
            .and_then(|m| child(m, b"mvex"))
            .is_some()
    });
    Ok(Box::new(Mp4 {
        fragments: moov.map(|moov| Fragments::new(&indexed.track, &moov, start)),
        indexed: Some(indexed),
    }))
}

impl Demuxer for Mp4 {
    fn read(&mut self, input: &mut Input, events: &mut Vec<Event>) -> Result<bool, Refusal> {
        match (&mut self.indexed, &mut self.fragments) {
            (Some(indexed), _) => {
                if !indexed.read(input, events)? {
                    self.indexed = None;
                }
                Ok(true)
            }
            (None, Some(fragments)) => fragments.read(input, events),
            (None, None) => Ok(false),
        }
    }

    fn duration(&self) -> Option<f64> {
        let whole = self.indexed.as_ref().filter(|_| self.fragments.is_none());
        whole?.duration()
    }
}
