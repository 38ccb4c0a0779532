//! JSON text, before it is parsed.

use crate::{Error, Result};

/// The places of the bytes that are not in strings.
fn unquoted(json: &[u8]) -> impl Iterator<Item = usize> {
    let (mut quoted, mut escaped) = (false, false);
    (0..json.len()).filter(move |&at| {
        match json[at] {
            _ if escaped => escaped = false,
            b'\\' => escaped = quoted,
            b'"' => quoted = !quoted,
            _ => {}
        }
        !quoted
    })
}

/// About how many values JSON text holds.
pub fn count_values(json: &[u8]) -> usize {
    1 + unquoted(json)
        .filter(|&at| b",[{".contains(&json[at]))
        .count()
}

/// Puts a space for the minus of each `-0`, which is an integer that serde reads as a float.
pub fn unsign_zeros(json: &mut [u8]) {
    let is_sign = |&at: &usize| {
        let is_whole = json
            .get(at + 2)
            .is_none_or(|next| !b".eE0123456789".contains(next));
        json[at..].starts_with(b"-0") && is_whole && (at == 0 || !b"eE".contains(&json[at - 1]))
    };
    for at in Vec::from_iter(unquoted(json).filter(is_sign)) {
        json[at] = b' ';
    }
}

/// Parses a reply.
pub fn parse_json<T: serde::de::DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    let mut json = Vec::from(text);
    unsign_zeros(&mut json);
    serde_json::from_slice(&json)
}

/// Refuses more values than one request may have, since one of two bytes takes 70 once it is
/// parsed. `name` is where they are.
pub fn check_values(name: &str, count: usize) -> Result<()> {
    const LIMIT: usize = 300_000;
    match count > LIMIT {
        true => Err(Error::too_large(
            name,
            format!("has about {count} JSON values, and the limit is {LIMIT}"),
        )),
        false => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn minus_zero_is_an_integer() {
        let parsed: (i64, String, f64, f64, u8) = parse_json(r#"[-0,"-0",-0.5,1e-0,-0]"#).unwrap();
        assert_eq!(parsed, (0, "-0".into(), -0.5, 1.0, 0));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_strings_hold_does_not_count(texts in prop::collection::vec(r#"[\\",\[{a]{0,9}"#, 1..9)) {
            let json = serde_json::to_vec(&serde_json::json!({"texts": texts})).unwrap();
            prop_assert_eq!(count_values(&json), 2 + texts.len());
        }
    }
}
