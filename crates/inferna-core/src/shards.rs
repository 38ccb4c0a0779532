//! The names of a GGUF model that is split over several files.

use std::path::{Path, PathBuf};

/// Every file of the model that `path` belongs to: itself, or its `-00001-of-0000N` siblings.
pub fn shards(path: &Path) -> Vec<PathBuf> {
    let split = || {
        let stem = path.file_name()?.to_str()?.strip_suffix(".gguf")?;
        let (rest, total) = stem.rsplit_once("-of-")?;
        let (name, index) = rest.rsplit_once('-')?;
        let (number, count) = (index.parse::<u32>().ok()?, total.parse::<u32>().ok()?);
        let shard = |i| path.with_file_name(format!("{name}-{i:05}-of-{total}.gguf"));
        let valid = index.len() == 5 && total.len() == 5 && (1..=count).contains(&number);
        valid.then(|| (1..=count).map(shard).collect())
    };
    split().unwrap_or_else(|| vec![path.to_owned()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_shard_leads_to_all() {
        let all = ["d/m-a-00001-of-00002.gguf", "d/m-a-00002-of-00002.gguf"].map(PathBuf::from);
        assert_eq!(shards(&all[1]), all);
        for whole in [
            "best-of-3.gguf",
            "m-00003-of-00002.gguf",
            "m-00000-of-00000.gguf",
        ] {
            assert_eq!(shards(Path::new(whole)), [Path::new(whole)]);
        }
    }
}
