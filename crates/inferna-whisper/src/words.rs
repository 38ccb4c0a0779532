//! Groups a segment's tokens into words, with times.

use inferna_core::Token;

use crate::segmenter::Window;
use crate::transcript::is_unspaced;
use crate::{Vocabulary, Word, seconds};

/// `ends` is the sample at which each token ends.
pub(crate) fn of(
    piece: &TimedTokens<'_>,
    ends: &[usize],
    window: &Window<'_>,
    vocabulary: &Vocabulary,
) -> Vec<Word> {
    let TimedTokens { tokens, .. } = *piece;
    let mut words = Vec::new();
    let mut first = 0;
    let mut start = piece.start;
    for next in 1..=tokens.len() {
        let text = vocabulary.text(&tokens[first..next]);
        let rest = vocabulary.bytes(&tokens[next..tokens.len().min(next + 4)]);
        // No character comes first if the next token finishes one.
        let following = rest
            .utf8_chunks()
            .next()
            .and_then(|chunk| chunk.valid().chars().next());
        let breaks = following.is_some_and(|c| c == ' ' || (is_unspaced(c) && c.is_alphabetic()));
        if text.is_empty() || !(breaks || next == tokens.len()) {
            continue;
        }
        let end = ends[next - 1].clamp(start, piece.end);
        // The alignment gives a pause to one of the words beside it.
        let (from, to) = window.last_voice(start, end).unwrap_or((start, end));
        words.push(Word {
            start: seconds(window.start + from),
            end: seconds(window.start + to),
            text,
        });
        (first, start) = (next, end);
    }
    words
}

/// Tokens of text between two times, in samples into the window.
pub(crate) struct TimedTokens<'a> {
    pub start: usize,
    pub end: usize,
    pub tokens: &'a [Token],
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_that_is_split_across_tokens_stays_whole() {
        let pieces = [
            &b" caf"[..],
            b"\xC3",
            b"\xA9",
            b",",
            b" \xE9\xAC",
            b"\xB1",
            "雨。".as_bytes(),
            b"\xE9",
        ];
        let vocabulary = Vocabulary::new(pieces.map(Vec::from).into(), Vec::new(), 1600);
        let piece = TimedTokens {
            start: 0,
            end: 16_000,
            tokens: &[0, 1, 2, 3, 4, 5, 6, 7],
        };
        let window = Window {
            start: 16_000,
            samples: &[],
            voiced: &[],
            is_cut_short: false,
        };
        let words = of(
            &piece,
            &[1, 2, 3, 4000, 5, 8000, 7, 99_999],
            &window,
            &vocabulary,
        );
        let found: Vec<_> = words
            .iter()
            .map(|word| (&word.text[..], word.start, word.end))
            .collect();
        assert_eq!(
            found,
            [("café,", 1.0, 1.25), ("鬱", 1.25, 1.5), ("雨。", 1.5, 2.0)]
        );
        assert_eq!(vocabulary.text(piece.tokens), "café, 鬱雨。");
    }
}
