//! A response cache on disk, which processes share by taking its lock.
//!
//! The first line names the format and its version, and ends in a random number that changes when
//! the file is emptied. Each other line is a key in hex, a space, and JSON. Lines are only added.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use inferna_core::{Error, Result, fresh_seed};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Key;

const FORMAT: &str = "inferna response cache 1 ";
const HEADER_BYTES: usize = FORMAT.len() + 9;
const KEY_DIGITS: usize = 2 * size_of::<Key>();

pub(super) struct CacheFile {
    path: PathBuf,
    file: File,
    header: Vec<u8>,
    /// Where each key's latest JSON is.
    places: HashMap<[u8; KEY_DIGITS], Range<u64>>,
    /// The end of the last whole line that has been read.
    known: u64,
}

fn hex(key: &Key) -> [u8; KEY_DIGITS] {
    let digit = |at: usize| key[at / 2] >> (4 - 4 * (at % 2)) & 15;
    std::array::from_fn(|at| b"0123456789abcdef"[usize::from(digit(at))])
}

impl CacheFile {
    pub fn open(path: &Path) -> Result<Self> {
        let path = inferna_hub::expand_home(path.into());
        let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        let mut options = File::options();
        options.read(true).write(true).create(true);
        let mut cache = Self {
            file: folder
                .and_then(|()| options.open(&path))
                .map_err(Error::at(&path))?,
            path,
            header: Vec::new(),
            places: HashMap::new(),
            known: 0,
        };
        cache.count().map(|_| cache)
    }

    /// A line that is damaged counts as missing.
    pub fn get<T: DeserializeOwned>(&mut self, key: &Key) -> Result<Option<T>> {
        self.locked(|cache| {
            let Some(place) = cache.places.get(&hex(key)) else {
                return Ok(None);
            };
            let mut json = vec![0; (place.end - place.start) as usize];
            cache.file.seek(SeekFrom::Start(place.start))?;
            cache.file.read_exact(&mut json)?;
            Ok(serde_json::from_slice(&json).ok())
        })
    }

    pub fn put(&mut self, key: &Key, value: &impl Serialize) -> Result<()> {
        self.locked(|cache| {
            let line = [&hex(key)[..], b" ", &serde_json::to_vec(value)?, b"\n"].concat();
            // This drops half a line, which a process that was killed may have left.
            cache.file.set_len(cache.known)?;
            cache.file.seek(SeekFrom::End(0))?;
            cache.file.write_all(&line)
        })
    }

    pub fn count(&mut self) -> Result<usize> {
        self.locked(|cache| Ok(cache.places.len()))
    }

    pub fn clear(&mut self) -> Result<()> {
        self.locked(|cache| cache.file.set_len(0))
    }

    /// Runs `work` under the lock, with every line in the index.
    fn locked<T>(&mut self, work: impl FnOnce(&mut Self) -> io::Result<T>) -> Result<T> {
        let result = self.file.lock().and_then(|()| {
            let result = self.catch_up().and_then(|()| work(self));
            self.file.unlock().and(result)
        });
        result.map_err(Error::at(&self.path))
    }

    fn catch_up(&mut self) -> io::Result<()> {
        let mut header = Vec::new();
        self.file.rewind()?;
        (&self.file)
            .take(HEADER_BYTES as u64)
            .read_to_end(&mut header)?;
        if header.is_empty() {
            header = format!("{FORMAT}{:08x}\n", fresh_seed().map_err(io::Error::other)?).into();
            self.file.write_all(&header)?;
        }
        if !header.starts_with(FORMAT.as_bytes()) || header.len() < HEADER_BYTES {
            return Err(io::Error::other(
                "is not a response cache of this version; give cache_file another name",
            ));
        }
        if header != self.header || self.file.metadata()?.len() < self.known {
            (self.header, self.known) = (header, HEADER_BYTES as u64);
            self.places.clear();
        }
        self.file.seek(SeekFrom::Start(self.known))?;
        let (mut lines, mut line) = (BufReader::new(&self.file), Vec::new());
        while lines.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            let end = self.known + line.len() as u64;
            if let Some((key, _)) = line.split_first_chunk() {
                self.places
                    .insert(*key, self.known + KEY_DIGITS as u64..end);
            }
            self.known = end;
            line.clear();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[derive(Debug, Clone)]
    enum Step {
        Put(u8, String),
        Clear,
        /// What a writer that was killed leaves.
        HalfALine(String),
    }

    fn steps() -> impl Strategy<Value = Vec<(usize, Step)>> {
        let step = prop_oneof![
            6 => (0..4u8, "(?s).{0,20}").prop_map(|(key, text)| Step::Put(key, text)),
            1 => Just(Step::Clear),
            2 => "[0 \"a]{1,90}".prop_map(Step::HalfALine),
        ];
        prop::collection::vec((0..2usize, step), 0..20)
    }

    #[test]
    fn another_file_is_refused_and_left_alone() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "my notes").unwrap();
        assert!(CacheFile::open(file.path()).is_err());
        assert_eq!(std::fs::read(&file).unwrap(), b"my notes");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_user_of_a_file_sees_what_any_has_written(steps in steps()) {
            let file = tempfile::NamedTempFile::new().unwrap();
            let mut caches = [(); 2].map(|()| CacheFile::open(file.path()).unwrap());
            let mut expected = HashMap::new();
            for (user, step) in steps {
                match step {
                    Step::Put(key, text) => {
                        caches[user].put(&[key; 32], &text).unwrap();
                        expected.insert(key, text);
                    }
                    Step::Clear => {
                        caches[user].clear().unwrap();
                        expected.clear();
                    }
                    Step::HalfALine(text) => {
                        caches[user].count().unwrap();
                        let mut end = File::options().append(true).open(&file).unwrap();
                        end.write_all(text.as_bytes()).unwrap();
                    }
                }
            }
            for cache in &mut caches {
                prop_assert_eq!(cache.count().unwrap(), expected.len());
                for key in 0..4 {
                    prop_assert_eq!(cache.get(&[key; 32]).unwrap(), expected.get(&key).cloned());
                }
            }
        }
    }
}
