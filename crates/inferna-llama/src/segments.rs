//! BERT tells the two texts of a pair apart by a vector that it adds to each token. llama.cpp's
//! graph always adds the first text's, so a pair goes in as vectors that hold the difference.

use inferna_core::{Error, Passage, Result};

use crate::Header;
use crate::table::Table;

pub(crate) struct Segments {
    tokens: Table,
    difference: Vec<f32>,
}

impl Segments {
    /// `None` for a model that has only one segment. llama.cpp has checked the shapes.
    pub fn read(header: &Header) -> Result<Option<Self>> {
        let Some(types) = Table::read(header, "token_types.weight", 0..2)?
            .filter(|types| types.rows > 1 && header.architecture() == "bert")
        else {
            return Ok(None);
        };
        let difference = types
            .row(1)
            .iter()
            .zip(types.row(0))
            .map(|(second, first)| second - first)
            .collect();
        let tokens = Table::read(header, "token_embd.weight", 0..usize::MAX)?;
        let tokens = tokens.ok_or_else(|| {
            Error::InvalidModel(format!(
                "cannot read the token vectors of {}",
                header.path.display()
            ))
        })?;
        Ok(Some(Self { tokens, difference }))
    }

    /// The input for each token of a batch, and then for its padding.
    pub fn vectors(&self, batch: &[&Passage], padding: usize) -> Vec<f32> {
        let mut vectors = Vec::new();
        for passage in batch {
            for (position, &token) in passage.tokens.iter().enumerate() {
                let share = f32::from(position >= passage.second);
                vectors.extend(
                    self.tokens
                        .row(token as usize)
                        .iter()
                        .zip(&self.difference)
                        .map(|(x, more)| x + share * more),
                );
            }
        }
        vectors.resize(vectors.len() + padding * self.tokens.width, 0.0);
        vectors
    }
}
