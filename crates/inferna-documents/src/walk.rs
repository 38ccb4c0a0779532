//! The files that a person would call the contents of a folder.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use ignore::WalkBuilder;
use inferna_core::{Error, Result};

/// The files that match `glob` in any case, in order, without what is hidden or what git ignores.
/// A folder that cannot be read comes with the reason, as does a link to one, which is not followed.
pub fn walk(folder: &Path, glob: &str) -> Result<Vec<(PathBuf, Option<String>)>> {
    let pattern = GlobBuilder::new(glob)
        .literal_separator(true)
        .case_insensitive(true)
        .build();
    let pattern = pattern
        .map_err(|error| Error::argument("glob", error.to_string()))?
        .compile_matcher();
    let entries = WalkBuilder::new(folder)
        .ignore(false)
        .require_git(false)
        .sort_by_file_name(Ord::cmp)
        .build();
    let listed = entries.filter_map(|entry| match entry {
        Ok(entry) if entry.depth() == 0 || entry.file_type()?.is_dir() => None,
        Ok(entry) => {
            let fault = (entry.path_is_symlink() && entry.path().is_dir())
                .then(|| "is a link to a folder".into());
            pattern
                .is_match(entry.path().strip_prefix(folder).ok()?)
                .then(|| (entry.into_path(), fault))
        }
        // Any other fault is a line of an ignore file, which git passes over too.
        Err(error) => Some((
            place(&error).unwrap_or(folder).into(),
            Some(error.io_error()?.to_string()),
        )),
    });
    Ok(listed.collect())
}

fn place(error: &ignore::Error) -> Option<&Path> {
    match error {
        ignore::Error::WithPath { path, .. } => Some(path),
        ignore::Error::WithDepth { err, .. } => place(err),
        _ => None,
    }
}
