//! The models that are served without being listed: those in `models_dir`, and in the cache if no
//! model is listed.

use inferna::models::{self, CachedModel};

use crate::Config;
use crate::catalog::{self, CatalogEntry};

pub(crate) struct Discovery {
    config: Config,
    /// The files that cannot be served. Each is warned of once.
    refused: Vec<CachedModel>,
}

impl Discovery {
    pub fn new(config: &Config) -> Option<Self> {
        config.discovers().then(|| Self {
            config: config.clone(),
            refused: Vec::new(),
        })
    }

    pub fn files(&self) -> Vec<CachedModel> {
        let folders = self.config.models_dir.iter();
        let mut files =
            Vec::from_iter(folders.flat_map(|folder| models::in_folder(folder.as_ref())));
        if self.config.models.is_empty() {
            files.extend(models::cached());
        }
        files
    }

    pub fn list(&mut self, file: CachedModel) -> Option<CatalogEntry> {
        if self.refused.contains(&file) {
            return None;
        }
        let listed = catalog::found(&file, &self.config);
        if let Err(error) = &listed {
            tracing::warn!("{} is not served: {error}", file.name);
            self.refused.push(file);
        }
        listed.ok()
    }
}
