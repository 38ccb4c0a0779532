//! LM Studio's models, which it keeps as the hub has them: `OWNER/REPOSITORY/FILE`.

use std::fs;
use std::path::{Path, PathBuf};

use inferna_core::{Result, shards};

use crate::files::{children, file_name, files_in};
use crate::settings::expand_home;
use crate::{CachedModel, Repo, pick_gguf};

/// LM Studio's folder of models.
#[derive(Debug, Clone)]
pub struct LmStudio(PathBuf);

impl LmStudio {
    /// What the names of its models start with.
    pub const PREFIX: &str = "lmstudio:";

    /// Finds the folder as LM Studio does. It need not exist.
    pub fn from_env() -> Self {
        let pointer = fs::read_to_string(expand_home("~/.lmstudio-home-pointer".into()));
        let pointed = pointer.ok().map(|path| PathBuf::from(path.trim()));
        let [new, old] = ["~/.lmstudio", "~/.cache/lm-studio"].map(|home| expand_home(home.into()));
        let mut homes = pointed.into_iter().chain([new.clone(), old]);
        let home = homes.find(|home| home.is_dir()).unwrap_or(new);
        let chosen = || {
            let settings = fs::read(home.join("settings.json")).ok()?;
            let settings: serde_json::Value = serde_json::from_slice(&settings).ok()?;
            Some(PathBuf::from(settings.get("downloadsFolder")?.as_str()?))
        };
        let chosen = chosen().filter(|folder| folder.is_absolute());
        Self(chosen.unwrap_or_else(|| home.join("models")))
    }

    /// Its whole copy of the file that a type picks in a repository's main branch.
    pub fn copy_of(&self, repo: &Repo, file_type: Option<&str>) -> Option<PathBuf> {
        let folder = self.find(repo.id()).filter(|_| repo.revision().is_none())?;
        let path = folder.join(pick_gguf(&files_in(&folder, 1), file_type)?);
        shards(&path)
            .iter()
            .all(|shard| shard.is_file())
            .then_some(path)
    }

    pub(crate) fn require(&self, id: &str) -> Result<PathBuf> {
        let missing = || super::not_found("LM Studio", &[Self::PREFIX, id].concat(), &self.list());
        self.find(id).ok_or_else(missing)
    }

    pub(crate) fn is_repository(&self, folder: &Path) -> bool {
        folder.ancestors().nth(2) == Some(&self.0)
    }

    pub(super) fn list(&self) -> Vec<CachedModel> {
        let models = |(id, folder): (String, PathBuf)| {
            CachedModel::all_in(
                &[Self::PREFIX, &id].concat(),
                &folder,
                &files_in(&folder, 1),
            )
        };
        self.repositories().into_iter().flat_map(models).collect()
    }

    fn find(&self, id: &str) -> Option<PathBuf> {
        let mut all = self.repositories().into_iter();
        Some(all.find(|(known, _)| known.eq_ignore_ascii_case(id))?.1)
    }

    fn repositories(&self) -> Vec<(String, PathBuf)> {
        let mut all = Vec::new();
        for owner in children(&self.0) {
            for folder in children(&owner).into_iter().filter(|path| path.is_dir()) {
                all.push((
                    format!("{}/{}", file_name(&owner), file_name(&folder)),
                    folder,
                ));
            }
        }
        all
    }
}
