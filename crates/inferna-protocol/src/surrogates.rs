//! JavaScript clients cut strings between the two halves of an emoji, and JSON lets them send one.

use std::borrow::Cow;

fn code_unit(json: &[u8]) -> Option<u16> {
    let digits = json.strip_prefix(b"\\u")?.get(..4)?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// Replaces each escape of a lone surrogate with that of U+FFFD.
pub(crate) fn mend(json: &[u8]) -> Cow<'_, [u8]> {
    let (mut json, mut at) = (Cow::Borrowed(json), 0);
    while let Some(skipped) = json
        .get(at..)
        .and_then(|rest| rest.iter().position(|&byte| byte == b'\\'))
    {
        at += skipped;
        at += match code_unit(&json[at..]) {
            Some(0xD800..0xDC00) if matches!(code_unit(&json[at + 6..]), Some(0xDC00..0xE000)) => {
                12
            }
            Some(0xD800..0xE000) => {
                json.to_mut()[at..at + 6].copy_from_slice(b"\\ufffd");
                6
            }
            _ => 2,
        };
    }
    json
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_utf16_is_read_as_it_is_decoded_lossily(
            pieces in prop::collection::vec(prop::sample::select(&[0x41u16, 0, 0xD83D, 0xDE00, 0xE000][..]), 0..12),
        ) {
            // Zero stands for text that only looks like an escape.
            let spell = |&unit: &u16| match unit {
                0 => r"\\ud83d".into(),
                _ => format!(r"\u{unit:04X}"),
            };
            let json = format!("\"{}\"", String::from_iter(pieces.iter().map(spell)));
            let text: String = serde_json::from_slice(&mend(json.as_bytes())).unwrap();
            prop_assert_eq!(text, String::from_utf16_lossy(&pieces).replace('\0', r"\ud83d"));
        }

        #[test]
        fn any_bytes_keep_their_length(json in r"[\\ud8c0é]{0,20}") {
            prop_assert_eq!(mend(json.as_bytes()).len(), json.len());
        }
    }
}
