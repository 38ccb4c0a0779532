//! Divides a text into the pieces that are spoken one at a time.

use inferna_core::{Error, Result};
use unicode_segmentation::UnicodeSegmentation;

const MAX_TEXT_BYTES: usize = 8 << 20;
/// A voice's memory grows with the square of a piece's length.
const MAX_PIECE_CHARS: usize = 400;

/// The sentences that have something to say, with the longest ones in parts.
pub fn sentences(text: &str) -> Result<Vec<String>> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(Error::argument("text", "is longer than the limit of 8 MiB"));
    }
    let lines = Vec::from_iter(text.lines().map(str::trim));
    let mut pieces = Vec::new();
    // A line may have been wrapped in the middle of a sentence, and a blank one ends a paragraph.
    for paragraph in lines.split(|line| line.is_empty()) {
        let paragraph = paragraph.join(" ").replace(char::is_control, " ");
        let mut sentence = String::new();
        for part in paragraph.split_sentence_bounds() {
            sentence += part;
            if !ends_in_abbreviation(part) {
                cut(&std::mem::take(&mut sentence), &mut pieces);
            }
        }
        cut(&sentence, &mut pieces);
    }
    match pieces.is_empty() {
        true => Err(Error::argument("text", "has no words to speak")),
        false => Ok(pieces),
    }
}

/// Such as `Dr.` or an initial. Taking a short name for one only makes a longer piece.
fn ends_in_abbreviation(text: &str) -> bool {
    let last = text
        .split_whitespace()
        .next_back()
        .and_then(|word| word.strip_suffix('.'));
    last.is_some_and(|word| word.starts_with(char::is_uppercase) && word.chars().count() <= 4)
}

fn cut(mut rest: &str, pieces: &mut Vec<String>) {
    while !rest.is_empty() {
        let end = match rest.char_indices().nth(MAX_PIECE_CHARS) {
            None => rest.len(),
            Some((limit, _)) => {
                let after = |marks: &[char]| {
                    rest[..limit]
                        .rmatch_indices(marks)
                        .next()
                        .map(|(at, mark)| at + mark.len())
                };
                let late = |at: &usize| *at > limit / 2;
                after(&[',', ';', '，', '、'])
                    .filter(late)
                    .or(after(&[' ']).filter(late))
                    .unwrap_or(limit)
            }
        };
        let piece;
        (piece, rest) = rest.split_at(end);
        pieces.extend(
            piece
                .contains(char::is_alphanumeric)
                .then(|| piece.trim().to_owned()),
        );
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn wrapped_lines_and_titles_end_no_sentence() {
        let text = "A title\r\n\r\nDr. Lee paid 3.50\r\nfor it. Why? 明天下雨。好！\n\n***";
        assert_eq!(
            sentences(text).unwrap(),
            [
                "A title",
                "Dr. Lee paid 3.50 for it.",
                "Why?",
                "明天下雨。",
                "好！"
            ]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_letter_is_lost_and_no_piece_is_long(text in r"a([ab雨]{0,500}[ ,.\n。\x00]{0,3}){0,6}") {
            let pieces = sentences(&text).unwrap();
            let letters = |text: &str| text.replace(|c: char| !c.is_alphanumeric(), "");
            prop_assert_eq!(letters(&pieces.concat()), letters(&text));
            prop_assert!(pieces.iter().all(|piece| (1..=MAX_PIECE_CHARS).contains(&piece.chars().count())));
        }
    }
}
