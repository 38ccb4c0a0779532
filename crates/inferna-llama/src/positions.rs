//! Maps a sequence's cells to llama.cpp's positions.
//!
//! They are the same until a model with two-dimensional positions sees an image, whose cells
//! share positions.

/// After each such image: the count of cells, and the position that comes next.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Positions(Vec<[u32; 2]>);

impl Positions {
    /// The position after `cells` cells, which do not end inside an image.
    pub fn after(&self, cells: usize) -> usize {
        let last = self.0.iter().rfind(|[end, _]| *end as usize <= cells);
        last.map_or(cells, |&[end, next]| cells - end as usize + next as usize)
    }

    pub fn record(&mut self, cells: usize, next: usize) {
        if self.after(cells) != next {
            self.0.push([cells as u32, next as u32]);
        }
    }

    pub fn truncated(&self, cells: usize) -> Self {
        Self(
            self.0
                .iter()
                .copied()
                .filter(|[end, _]| *end as usize <= cells)
                .collect(),
        )
    }

    pub fn append_to(&self, state: &mut Vec<u8>) {
        let numbers = self
            .0
            .iter()
            .flatten()
            .copied()
            .chain([self.0.len() as u32]);
        state.reserve_exact(8 * self.0.len() + 4);
        state.extend(numbers.flat_map(u32::to_le_bytes));
    }

    /// Undoes `append_to`.
    pub fn split_from(state: &[u8]) -> Option<(&[u8], Self)> {
        let (state, count) = state.split_last_chunk()?;
        let (state, pairs) = state.split_at(
            state
                .len()
                .checked_sub(8 * u32::from_le_bytes(*count) as usize)?,
        );
        let numbers: Vec<_> = pairs
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u32::from_le_bytes)
            .collect();
        Some((state, Self(numbers.as_chunks().0.into())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_after_a_picture_goes_on_from_its_last_position() {
        let mut positions = Positions::default();
        positions.record(5 + 16, 5 + 4);
        positions.record(30 + 9, positions.after(30) + 3);
        assert_eq!(
            [5, 21, 30, 40].map(|cells| positions.after(cells)),
            [5, 9, 18, 22]
        );
        assert_eq!(positions.truncated(30).after(40), 28);
        let mut state = vec![7];
        positions.append_to(&mut state);
        assert_eq!(Positions::split_from(&state), Some((&[7][..], positions)));
    }
}
