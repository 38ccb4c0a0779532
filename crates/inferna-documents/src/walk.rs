//! The files that a person would call the contents of a folder.

use std::io;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use inferna_core::{Error, Result};

/// What a folder holds, in order of name. Hidden files and folders are in none of the lists.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Listing {
    /// The files that match the pattern.
    pub files: Vec<PathBuf>,
    /// With the reason, each folder that cannot be read, and each link to one, which is not followed.
    pub faults: Vec<(PathBuf, String)>,
    /// The matching files, and the whole folders, that git's rules leave out.
    pub ignored: Vec<PathBuf>,
}

/// Matches `glob` in any case. Ignore rules come from the folder and from its own repository.
pub fn walk(folder: &Path, glob: &str) -> Result<Listing> {
    let pattern = GlobBuilder::new(glob)
        .literal_separator(true)
        .case_insensitive(true)
        .build();
    let pattern = pattern.map_err(|error| Error::argument("glob", error.to_string()))?;
    let mut walker = Walker {
        top: folder,
        pattern: pattern.compile_matcher(),
        listing: Listing::default(),
    };
    inherited_rules(folder)
        .and_then(|rules| walker.visit(folder, &rules))
        .map_err(Error::at(folder))?;
    Ok(walker.listing)
}

/// The outermost first.
#[derive(Clone, Default)]
struct Rules(Vec<std::rc::Rc<Gitignore>>);

impl Rules {
    /// Those that hold inside a folder. A file of rules that cannot be read is an error, since what
    /// it hides would otherwise be indexed.
    fn inside(&self, folder: &Path) -> io::Result<Self> {
        let is_repository = folder.join(".git").exists();
        let mut rules = if is_repository {
            Self::default()
        } else {
            self.clone()
        };
        for name in [".git/info/exclude", ".gitignore"] {
            let path = folder.join(name);
            if path.is_file() {
                let text = std::fs::read(path)?;
                let mut builder = GitignoreBuilder::new(folder);
                for line in String::from_utf8_lossy(&text)
                    .trim_start_matches('\u{feff}')
                    .lines()
                {
                    // git passes over a line that is no pattern.
                    let _ = builder.add_line(None, line);
                }
                rules
                    .0
                    .push(builder.build().map_err(io::Error::other)?.into());
            }
        }
        Ok(rules)
    }

    fn ignore(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self
            .0
            .iter()
            .rev()
            .map(|rules| rules.matched(path, is_folder));
        verdicts
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }
}

/// The rules from above a folder. A repository that ignores the folder is not its own.
fn inherited_rules(folder: &Path) -> io::Result<Rules> {
    let mut line: Vec<_> = folder.ancestors().collect();
    let root = line.iter().position(|above| above.join(".git").exists());
    line.truncate(root.unwrap_or(0) + 1);
    let mut rules = Rules::default();
    for pair in line.windows(2).rev() {
        rules = rules.inside(pair[1])?;
        if rules.ignore(pair[0], true) {
            return Ok(Rules::default());
        }
    }
    Ok(rules)
}

struct Walker<'a> {
    top: &'a Path,
    pattern: GlobMatcher,
    listing: Listing,
}

impl Walker<'_> {
    fn visit(&mut self, folder: &Path, outer: &Rules) -> io::Result<()> {
        let rules = outer.inside(folder)?;
        let described = |entry: io::Result<std::fs::DirEntry>| {
            entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?)))
        };
        let mut entries = folder
            .read_dir()?
            .map(described)
            .collect::<io::Result<Vec<_>>>()?;
        entries.retain(|(name, _)| !name.as_encoded_bytes().starts_with(b"."));
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        for (name, kind) in entries {
            let path = folder.join(name);
            let relative = path.strip_prefix(self.top).expect("it was found inside");
            if !kind.is_dir() && !self.pattern.is_match(relative) {
                continue;
            }
            if rules.ignore(&path, kind.is_dir()) {
                self.listing.ignored.push(path);
            } else if kind.is_dir() {
                if let Err(error) = self.visit(&path, &rules) {
                    self.listing.faults.push((path, error.to_string()));
                }
            } else if kind.is_symlink() && path.is_dir() {
                self.listing
                    .faults
                    .push((path, "is a link to a folder".into()));
            } else {
                self.listing.files.push(path);
            }
        }
        Ok(())
    }
}
