//! The words of a prompt that stand for files: `<lora:name:0.7>`, and textual inversions.

use inferna_core::{Error, Result};

const LORA_TAGS: [&str; 2] = ["<lora:", "<lyco:"];
const MAX_LORAS: usize = 64;

fn first_tag(text: &str) -> Option<usize> {
    let mut starts = text.match_indices('<').map(|(at, _)| at);
    starts.find(|&at| {
        let start = text.get(at..at + LORA_TAGS[0].len()).unwrap_or_default();
        LORA_TAGS.iter().any(|tag| tag.eq_ignore_ascii_case(start))
    })
}

/// Whether the text names a LoRA.
pub(crate) fn has_loras(text: &str) -> bool {
    first_tag(text).is_some()
}

/// The prompt without its tags, and the name and scale in each.
pub(crate) fn take_loras(prompt: &str) -> Result<(String, Vec<(String, f32)>)> {
    let (mut bare, mut loras, mut rest) = (String::new(), Vec::new(), prompt);
    while let Some(at) = first_tag(rest) {
        bare += &rest[..at];
        let (tag, after) =
            rest[at..].split_at(rest[at..].find('>').map_or(rest.len() - at, |end| end + 1));
        let wrong = || {
            let tag = &tag[..tag.floor_char_boundary(80)];
            Error::argument(
                "prompt",
                format!("{tag} is not of the form <lora:name:0.7>, with one scale"),
            )
        };
        let mut fields = tag[LORA_TAGS[0].len()..]
            .strip_suffix('>')
            .ok_or_else(wrong)?
            .split(':')
            .map(str::trim);
        let name = fields
            .next()
            .filter(|name| !name.is_empty())
            .ok_or_else(wrong)?;
        let scales: Vec<f32> = fields
            .map(str::parse)
            .collect::<Result<_, _>>()
            .map_err(|_| wrong())?;
        // A second scale is for the diffusion model alone, and the engine has one for the whole file.
        let scale = scales.first().copied().unwrap_or(1.0);
        if !scale.is_finite() || scales.iter().any(|&other| other != scale) {
            return Err(wrong());
        }
        loras.push((name.to_owned(), scale));
        rest = after;
    }
    if loras.len() > MAX_LORAS {
        return Err(Error::argument(
            "prompt",
            format!("has more than the limit of {MAX_LORAS} LoRAs"),
        ));
    }
    Ok((bare + rest, loras))
}

/// What the engine knows a textual inversion by. It would find a real name inside other words.
pub fn placeholder(index: usize) -> String {
    format!("<|inversion{index}|>")
}

/// Puts a placeholder for each of `words` that stands alone in the text, in any letter case, and
/// returns the indices of those. Of two that start at one place, the longer counts.
pub fn mark_inversions(text: &mut String, words: &[&str]) -> Vec<usize> {
    let joins = |a: Option<char>, b: Option<char>| {
        let is_part =
            |c: char| c.is_ascii_alphanumeric() || c == '_' || c.is_lowercase() || c.is_uppercase();
        a.is_some_and(is_part) && b.is_some_and(is_part)
    };
    let (mut marked, mut used, mut at) = (String::new(), Vec::new(), 0);
    while let Some(next) = text[at..].chars().next() {
        let stands_here = |&(_, word): &(usize, &&str)| {
            text.get(at..at + word.len())
                .is_some_and(|found| found.eq_ignore_ascii_case(word))
                && !word.is_empty()
                && !joins(
                    word.chars().next_back(),
                    text[at + word.len()..].chars().next(),
                )
        };
        let found = match joins(text[..at].chars().next_back(), Some(next)) {
            true => None,
            false => words
                .iter()
                .enumerate()
                .filter(stands_here)
                .max_by_key(|(_, word)| word.len()),
        };
        match found {
            Some((index, word)) => {
                marked += &placeholder(index);
                used.push(index);
                at += word.len();
            }
            None => {
                marked.push(next);
                at += next.len_utf8();
            }
        }
    }
    *text = marked;
    used
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn tags_are_taken_out() {
        let (bare, loras) =
            take_loras("a <LoRA:ink wash: .7> cat<lyco:b>, 1 < 2 <lora:c:-1:-1>").unwrap();
        assert_eq!(bare, "a  cat, 1 < 2 ");
        assert_eq!(
            loras,
            [
                ("ink wash".into(), 0.7),
                ("b".into(), 1.0),
                ("c".into(), -1.0)
            ]
        );
        for wrong in [
            "<lora:a:1",
            "<lora::1>",
            "<lora:a:x>",
            "<lora:a:1:0.5>",
            "<lora:a:inf>",
        ] {
            assert!(take_loras(wrong).unwrap_err().to_string().contains(wrong));
        }
    }

    #[test]
    fn an_inversion_is_a_whole_word() {
        let mut text = String::from("Art, a party, art-v2 a<toy>s 画art artiste");
        assert_eq!(
            mark_inversions(&mut text, &["art", "art-v2", "<toy>"]),
            [0, 1, 2, 0]
        );
        assert_eq!(
            text,
            "<|inversion0|>, a party, <|inversion1|> a<|inversion2|>s 画<|inversion0|> artiste"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn text_around_tags_is_kept(parts in prop::collection::vec(("[a-cé<>: ]{0,6}", "[a-cé]{1,3}", -4i8..4), 0..4)) {
            let prompt = String::from_iter(parts.iter().map(|(text, name, scale)| format!("{text}<lora:{name}:{scale}>")));
            let (bare, loras) = take_loras(&prompt).unwrap();
            prop_assert_eq!(bare, String::from_iter(parts.iter().map(|part| part.0.as_str())));
            prop_assert!(loras.into_iter().eq(parts.into_iter().map(|(_, name, scale)| (name, scale.into()))));
        }

        #[test]
        fn any_text_is_read_or_refused(mut text in "(<lora:|[é:>1. <]|aé){0,12}") {
            prop_assert!(take_loras(&text).map_or_else(|_| has_loras(&text), |(_, loras)| loras.is_empty() != has_loras(&text)));
            let before = text.clone();
            mark_inversions(&mut text, &["aé", ""]);
            prop_assert_eq!(text.replace(&placeholder(0), "aé"), before);
        }
    }
}
