//! Checks a whisper.cpp model file, whose own reader trusts every number in it and takes a file
//! that ends early for a whole one.

use std::io::{self, Read, Seek, SeekFrom};

const MAGIC: u32 = u32::from_be_bytes(*b"ggml");

/// Each number format by ggml's ids for a file and for a tensor, with a block's values and bytes.
const FORMATS: [(u32, u32, u64, u64); 12] = [
    (0, 0, 1, 4),
    (1, 1, 1, 2),
    (2, 2, 32, 18),
    (3, 3, 32, 20),
    (8, 6, 32, 22),
    (9, 7, 32, 24),
    (7, 8, 32, 34),
    (10, 10, 256, 84),
    (11, 11, 256, 110),
    (12, 12, 256, 144),
    (13, 13, 256, 176),
    (14, 14, 256, 210),
];

fn numbers<const N: usize>(file: &mut impl Read) -> io::Result<[u32; N]> {
    let mut bytes = [[0; 4]; N];
    file.read_exact(bytes.as_flattened_mut())?;
    Ok(bytes.map(u32::from_le_bytes))
}

fn require(holds: bool) -> io::Result<()> {
    holds
        .then_some(())
        .ok_or_else(|| io::ErrorKind::InvalidData.into())
}

/// The error says what the file is instead.
pub(crate) fn check(mut file: impl Read + Seek) -> Result<(), &'static str> {
    match numbers(&mut file) {
        Ok([MAGIC]) => {}
        Ok([start]) if start.to_le_bytes() == *b"GGUF" => {
            return Err("is a GGUF model, and not a Whisper one; try whisper:base");
        }
        Ok([start]) if start.to_le_bytes() == *b"vers" => {
            return Err("is a Git LFS pointer, not the model; run `git lfs pull`");
        }
        Ok(_) => return Err("is not a whisper.cpp model"),
        Err(_) => return Err("is empty; download it again"),
    }
    walk(&mut file).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => "is truncated; download it again",
        _ => "is damaged, or is another kind of ggml model",
    })
}

/// Whether a file can be opened, and is not a whole model.
pub fn is_damaged(path: &std::path::Path) -> bool {
    std::fs::File::open(path).is_ok_and(|file| check(io::BufReader::new(file)).is_err())
}

fn walk(file: &mut (impl Read + Seek)) -> io::Result<()> {
    let [
        tokens,
        positions,
        width,
        heads,
        layers,
        text_positions,
        text_width,
        text_heads,
        text_layers,
        bands,
        format,
    ] = numbers(file)?;
    let block = FORMATS
        .iter()
        .find(|known| known.0 == format % 1000)
        .map_or(u32::MAX, |known| known.2 as u32);
    let divides = |by: u32| width.is_multiple_of(by);
    require(
        (51864..=51866).contains(&tokens)
            && (positions, text_positions, text_width) == (1500, 448, width)
            && (1..=4096).contains(&width)
            && heads.max(text_heads) <= 64
            && [heads, text_heads, block].into_iter().all(divides)
            && [layers, text_layers]
                .iter()
                .all(|count| (1..=32).contains(count))
            && [80, 128].contains(&bands),
    )?;
    require(numbers(file)? == [bands, 201])?;
    file.seek_relative(i64::from(bands) * 201 * 4)?;
    let [listed] = numbers(file)?;
    require(listed <= tokens)?;
    for _ in 0..listed {
        let [length] = numbers(file)?;
        require(length <= 1024)?;
        file.seek_relative(length.into())?;
    }
    for _ in 0..11 + 15 * layers + 24 * text_layers {
        let [rank, name, format] = numbers(file)?;
        let known = FORMATS
            .iter()
            .find(|known| known.1 == format)
            .filter(|_| (1..=3).contains(&rank) && name <= 128);
        let &(.., block, bytes) = known.ok_or(io::ErrorKind::InvalidData)?;
        let values = (0..rank).try_fold(1, |values: u64, _| {
            numbers(file).map(|[size]| values.saturating_mul(size.into()))
        })?;
        require(values < 1 << 31)?;
        file.seek_relative(i64::from(name) + (values / block * bytes) as i64)?;
    }
    let needed = file.stream_position()?;
    let size = file.seek(SeekFrom::End(0))?;
    if size < needed {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    require(size == needed)
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn whole() -> Vec<u8> {
        let header = [
            MAGIC, 51865, 1500, 64, 2, 1, 448, 64, 2, 1, 80, 2007, 80, 201,
        ];
        let tensors = [1, 4, 0, 1, 0, 0].repeat(50);
        let words = header
            .into_iter()
            .chain([0; 80 * 201])
            .chain([1, 4, 0])
            .chain(tensors);
        words.flat_map(u32::to_le_bytes).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_a_whole_file_passes(cut in 1..1300usize, at in 1..14usize, number in 60_000..u32::MAX) {
            let mut file = whole();
            prop_assert_eq!(check(Cursor::new(&file)), Ok(()));
            prop_assert_eq!(check(Cursor::new(&file[..file.len() - cut])), Err("is truncated; download it again"));
            file[4 * at..][..4].copy_from_slice(&(number / 1000 * 1000 + 99).to_le_bytes());
            prop_assert!(check(Cursor::new(&file)).is_err());
        }
    }
}
