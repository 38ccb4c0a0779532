//! A recording as a model takes it: at one rate, with a list of what could not be read.

use inferna_core::{Gap, Result};

use crate::{Converter, Piece};

/// The gaps that are logged one by one.
const MAX_WARNINGS: usize = 10;

/// An iterator over each channel's samples. It has an item for each piece, and one more.
pub struct Sound {
    name: String,
    pieces: Box<dyn Iterator<Item = Result<Piece>>>,
    converter: Option<Converter>,
    gaps: Vec<Gap>,
}

impl Sound {
    /// `name` stands in the warning for each gap.
    pub fn new(
        name: String,
        pieces: impl Iterator<Item = Result<Piece>> + 'static,
        converter: Converter,
    ) -> Self {
        Self {
            name,
            pieces: Box::new(pieces),
            converter: Some(converter),
            gaps: Vec::new(),
        }
    }

    /// All of the first channel, unless it has more than `most` samples.
    pub fn read(self, most: usize) -> Result<Option<Vec<f32>>> {
        let mut samples = Vec::new();
        for channels in self {
            samples.extend(channels?.into_iter().take(1).flatten());
            if samples.len() > most {
                return Ok(None);
            }
        }
        Ok(Some(samples))
    }

    /// What was skipped.
    pub fn into_gaps(self) -> Vec<Gap> {
        self.gaps
    }
}

impl Iterator for Sound {
    type Item = Result<Vec<Vec<f32>>>;

    fn next(&mut self) -> Option<Self::Item> {
        let converter = self.converter.as_mut()?;
        Some(match self.pieces.next() {
            Some(Ok(Piece::Sound { channels, rate })) => converter.push(&channels, rate),
            Some(Ok(Piece::Gap(gap))) => {
                if self.gaps.len() < MAX_WARNINGS {
                    tracing::warn!("{}: {gap}", self.name);
                }
                self.gaps.push(gap);
                Ok(Vec::new())
            }
            Some(Err(error)) => Err(error),
            None => {
                if self.gaps.len() > MAX_WARNINGS {
                    tracing::warn!(
                        "{}: {} stretches were skipped in all",
                        self.name,
                        self.gaps.len()
                    );
                }
                Ok(self.converter.take()?.finish())
            }
        })
    }
}
