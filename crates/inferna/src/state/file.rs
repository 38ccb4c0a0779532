//! The file of a saved state.
//!
//! Version 1 is `INFSTATE`, the version as a 32-bit and the header's length as a 64-bit
//! little-endian number, the header as JSON, the engine's bytes, and a SHA-256 of all that.

use std::io::{Read, Write};

use inferna_core::Token;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::adapters::Recipe;

const MAGIC: &[u8; 8] = b"INFSTATE";
const VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Description {
    /// For messages.
    pub model_name: String,
    pub model_fingerprint: String,
    /// Of all its weights. A file may lack it, and is then judged by the fingerprint alone.
    pub model_checksum: Option<u32>,
    pub adapters: Recipe,
    /// The form of the engine's bytes. A release that cannot read them computes them anew.
    pub engine_format: String,
    pub tokens: Vec<Token>,
}

pub(super) fn write(
    mut out: impl Write,
    description: &Description,
    state: &[u8],
) -> std::io::Result<()> {
    let header = serde_json::to_vec(description)?;
    let mut hash = Sha256::new();
    for part in [
        MAGIC,
        &VERSION.to_le_bytes()[..],
        &(header.len() as u64).to_le_bytes(),
        &header,
        state,
    ] {
        hash.update(part);
        out.write_all(part)?;
    }
    out.write_all(&hash.finalize())
}

/// The error says what the file is instead.
pub(super) fn read(mut file: impl Read) -> Result<(Description, Vec<u8>), String> {
    let mut bytes = vec![0; MAGIC.len() + 4];
    if file.read_exact(&mut bytes).is_err() || !bytes.starts_with(MAGIC) {
        return Err("is not a saved state".into());
    }
    if bytes[MAGIC.len()..] != VERSION.to_le_bytes() {
        return Err("was saved by a later release of inferna".into());
    }
    let start = bytes.len();
    file.read_to_end(&mut bytes)
        .map_err(|error| format!("cannot be read: {error}"))?;
    let parse = || {
        let (body, _) = bytes
            .split_last_chunk::<32>()
            .filter(|(body, sum)| Sha256::digest(body)[..] == sum[..])?;
        let (length, rest) = body.get(start..)?.split_first_chunk()?;
        let (header, state) =
            rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
        Some((
            serde_json::from_slice(header).ok()?,
            body.len() - state.len()..body.len(),
        ))
    };
    let (description, state) = parse().ok_or("is truncated or damaged")?;
    bytes.truncate(state.end);
    bytes.drain(..state.start);
    Ok((description, bytes))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_file_reads_back_whole_or_not_at_all(tokens: Vec<Token>, state: Vec<u8>, name: String, at: prop::sample::Index) {
            let description = Description {
                adapters: vec![(name.clone(), 0.1)],
                model_name: name,
                model_fingerprint: "f".into(),
                model_checksum: Some(7),
                engine_format: "e".into(),
                tokens,
            };
            let mut file = Vec::new();
            write(&mut file, &description, &state).unwrap();
            prop_assert_eq!(read(&file[..]), Ok((description, state)));
            let at = at.index(file.len());
            prop_assert!(read(&file[..at]).is_err());
            file[at] ^= 4;
            prop_assert!(read(&file[..]).is_err());
        }
    }
}
