//! A repository on the hub, and the revision of it that is meant.

use std::fmt;

use crate::select::is_word;

pub(crate) const HUB_HOSTS: [&str; 2] = ["huggingface.co", "hf.co"];
pub(crate) const MAIN: &str = "main";
/// Escaped, a revision still has to fit in one file name.
const MAX_REVISION_BYTES: usize = 120;

/// A valid hub id, `owner/name`, perhaps at a revision. Both are safe in a URL and in a path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repo {
    id: String,
    revision: Option<String>,
}

impl Repo {
    pub(crate) fn new(id: &str) -> Option<Self> {
        let (owner, name) = id.split_once('/')?;
        let valid = |part: &str| is_plain_name(part) && !part.contains("--");
        (valid(owner) && valid(name) && !HUB_HOSTS.contains(&owner)).then(|| Self {
            id: id.to_owned(),
            revision: None,
        })
    }

    /// The same repository at a branch, a tag or a commit.
    pub(crate) fn at(&self, revision: &str) -> Option<Self> {
        let parts = revision.split('/');
        let valid = revision.len() <= MAX_REVISION_BYTES
            && parts.clone().count() <= 5
            && parts.into_iter().all(is_plain_name);
        let revision = match is_commit(revision) {
            true => revision.to_lowercase(),
            false => revision.to_owned(),
        };
        valid.then(|| Self {
            id: self.id.clone(),
            revision: (revision != MAIN).then_some(revision),
        })
    }

    /// `owner/name`.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The branch, tag or commit, unless it is the main branch.
    pub fn revision(&self) -> Option<&str> {
        self.revision.as_deref()
    }

    /// The revision as one part of a URL or a path.
    pub(crate) fn escaped_revision(&self) -> Option<String> {
        Some(self.revision()?.replace('/', "%2F"))
    }
}

impl fmt::Display for Repo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.revision {
            Some(revision) => write!(f, "{}@{revision}", self.id),
            None => self.id.fmt(f),
        }
    }
}

/// Whether a name can become part of a path without leading out of the cache.
pub(crate) fn is_plain_name(name: &str) -> bool {
    is_word(name) && !name.starts_with('.') && !name.contains("..")
}

/// Whether a revision is a whole commit hash, which needs no reference to look it up.
pub(crate) fn is_commit(revision: &str) -> bool {
    [40, 64].contains(&revision.len()) && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}
