//! Limits the number of values in JSON, since a value of two bytes takes 70 once it is parsed.

use crate::{Error, Result};

/// About how many values JSON text holds, found without parsing it.
pub fn count_values(json: &[u8]) -> usize {
    let (mut count, mut quoted, mut escaped) = (1, false, false);
    for &byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = quoted,
            b'"' => quoted = !quoted,
            b',' | b'[' | b'{' if !quoted => count += 1,
            _ => {}
        }
    }
    count
}

/// Refuses more values than one request may have. `name` is where they are.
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

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_strings_hold_does_not_count(texts in prop::collection::vec(r#"[\\",\[{a]{0,9}"#, 1..9)) {
            let json = serde_json::to_vec(&serde_json::json!({"texts": texts})).unwrap();
            prop_assert_eq!(count_values(&json), 2 + texts.len());
        }
    }
}
