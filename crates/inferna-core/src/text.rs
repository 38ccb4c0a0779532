//! Turns token bytes into whole characters, and ends the text at a stop string.

/// A reply's text. What has been released never changes.
#[derive(Debug, Default)]
#[doc(hidden)]
pub struct ReplyText {
    stops: Vec<String>,
    pub stopped_by: Option<String>,
    text: String,
    released: usize,
    partial: Vec<u8>,
}

#[doc(hidden)]
impl ReplyText {
    pub fn new(stops: Vec<String>) -> Self {
        Self {
            stops,
            ..Self::default()
        }
    }

    pub fn is_stop(&self, spelling: &[u8]) -> bool {
        self.stops.iter().any(|stop| stop.as_bytes() == spelling)
    }

    /// Appends a token's bytes. Returns true if that completed a stop string, which is removed.
    pub fn push(&mut self, bytes: &[u8]) -> bool {
        self.partial.extend_from_slice(bytes);
        let whole = self.partial.len() - unfinished_character(&self.partial);
        self.text += &String::from_utf8_lossy(&self.partial[..whole]);
        self.partial.drain(..whole);

        // The stop that ends first wins, so the result does not depend on where tokens end.
        let held = &self.text[self.released..];
        let found = self.stops.iter().filter_map(|stop| {
            let start = held.find(stop.as_str())?;
            Some((start + stop.len(), start))
        });
        let Some((end, start)) = found.min() else {
            return false;
        };
        self.stopped_by = Some(held[start..end].into());
        self.text.truncate(self.released + start);
        true
    }

    /// The new text that can no longer turn out to be part of a stop string.
    pub fn release(&mut self) -> &str {
        let held = &self.text[self.released..];
        let starts_a_stop = |at: &usize| self.stops.iter().any(|s| s.starts_with(&held[*at..]));
        let mut starts = held.char_indices().map(|(at, _)| at);
        let safe = starts.find(starts_a_stop).unwrap_or(held.len());
        self.released += safe;
        &held[..safe]
    }

    /// The text not yet released. An unfinished last character is dropped.
    pub fn release_all(&mut self) -> &str {
        &self.text[std::mem::replace(&mut self.released, self.text.len())..]
    }

    pub fn into_text(self) -> String {
        self.text
    }
}

/// The number of bytes at the end that more bytes could make into a character.
fn unfinished_character(bytes: &[u8]) -> usize {
    let tail = bytes.utf8_chunks().last().map_or(&[][..], |c| c.invalid());
    match std::str::from_utf8(tail) {
        Err(error) if error.error_len().is_none() => tail.len(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn run<P: AsRef<[u8]>>(pieces: impl IntoIterator<Item = P>, stops: &[&str]) -> String {
        let mut reply = ReplyText::new(stops.iter().map(|s| s.to_string()).collect());
        let mut streamed = String::new();
        for piece in pieces {
            if reply.push(piece.as_ref()) {
                break;
            }
            streamed += reply.release();
        }
        streamed += reply.release_all();
        assert_eq!(streamed, reply.into_text());
        streamed
    }

    #[test]
    fn a_stop_may_span_tokens() {
        assert_eq!(run(["red", " green", " blue"], &["en bl"]), "red gre");
    }

    #[test]
    fn text_that_only_starts_a_stop_is_flushed() {
        assert_eq!(run(["the ", "END"], &["ENDING"]), "the END");
    }

    #[test]
    fn an_unfinished_character_is_dropped() {
        assert_eq!(run("鬱🦀한".as_bytes()[..9].chunks(1), &[]), "鬱🦀");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_split_stops_where_a_reader_would(
            text in "[ab鬱🦀]{0,24}",
            stops in prop::collection::vec("[ab鬱🦀]{1,4}", 0..3),
            size in 1..9usize,
        ) {
            let stops: Vec<_> = stops.iter().map(String::as_str).collect();
            let expected = (0..=text.len())
                .filter_map(|end| text.get(..end))
                .find_map(|seen| stops.iter().filter_map(|stop| seen.strip_suffix(stop)).min())
                .unwrap_or(&text);
            prop_assert_eq!(run(text.as_bytes().chunks(size), &stops), expected);
        }

        #[test]
        fn any_bytes_decode_as_they_would_whole(mut bytes: Vec<u8>, size in 1..5usize) {
            bytes.push(b'.');
            prop_assert_eq!(run(bytes.chunks(size), &[]), String::from_utf8_lossy(&bytes));
        }
    }
}
