//! Groups a segment's tokens into words.

use inferna_transcript::{Word, is_unspaced};

use crate::Vocabulary;
use crate::search::Piece;

/// A word whose times are not yet known.
#[derive(Debug, Clone, Default)]
pub(crate) struct Spelling {
    pub text: String,
    /// For each of its tokens, whether that is spoken, and not just punctuation.
    pub spoken: Vec<bool>,
    pub probability: f32,
}

impl Spelling {
    pub fn at(&self, start: f64, end: f64) -> Word {
        let mut word = Word::new(start, end, &self.text);
        word.probability = Some(rounded(self.probability));
        word
    }
}

/// To the places that mean anything.
pub(crate) fn rounded(score: f32) -> f64 {
    (f64::from(score) * 1e4).round() / 1e4
}

/// Every token of the piece is in one of them.
pub(crate) fn of(piece: &Piece<'_>, vocabulary: &Vocabulary) -> Vec<Spelling> {
    let tokens = piece.tokens;
    let mut starts = vec![0];
    for next in 1..tokens.len() {
        let rest = vocabulary.bytes(&tokens[next..tokens.len().min(next + 4)]);
        // No character comes first if the next token finishes one.
        let following = rest
            .utf8_chunks()
            .next()
            .and_then(|chunk| chunk.valid().chars().next());
        let breaks = following.is_some_and(|c| c == ' ' || (is_unspaced(c) && c.is_alphabetic()));
        let has_text = |tokens| !vocabulary.text(tokens).is_empty();
        if breaks && has_text(&tokens[starts[starts.len() - 1]..next]) && has_text(&tokens[next..])
        {
            starts.push(next);
        }
    }
    starts.push(tokens.len());
    let is_spoken = |&token: &_| match std::str::from_utf8(&vocabulary.bytes(&[token])) {
        Ok(text) => text.contains(char::is_alphanumeric),
        Err(_) => true,
    };
    let word = |pair: &[usize]| {
        let (tokens, scores) = (&tokens[pair[0]..pair[1]], &piece.scores[pair[0]..pair[1]]);
        Spelling {
            text: vocabulary.text(tokens),
            spoken: tokens.iter().map(is_spoken).collect(),
            probability: scores.iter().map(|score| score.logprob.exp()).sum::<f32>()
                / scores.len() as f32,
        }
    };
    starts.windows(2).map(word).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::Score;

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
        let score = |probability: f32| Score {
            logprob: probability.ln(),
            annotation: 0.0,
        };
        let piece = Piece {
            start: 0,
            end: 16_000,
            tokens: &[0, 1, 2, 3, 4, 5, 6, 7],
            scores: &[1.0, 0.5, 0.25, 0.25, 1.0, 1.0, 0.5, 0.25].map(score),
        };
        let words = of(&piece, &vocabulary);
        let found = words
            .iter()
            .map(|word| (&word.text[..], rounded(word.probability)));
        assert_eq!(
            Vec::from_iter(found),
            [("café,", 0.5), ("鬱", 1.0), ("雨。", 0.375)]
        );
        assert_eq!(words[0].spoken, [true, true, true, false]);
        assert_eq!(vocabulary.text(piece.tokens), "café, 鬱雨。");
    }
}
