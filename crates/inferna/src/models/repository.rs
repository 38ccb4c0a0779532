//! Gets a model from one hub repository, using the network as little as it can.

use std::path::PathBuf;

use inferna_convert::{Converter, has_weights, is_description};
use inferna_core::{Error, OnProgress, Result, shards};
use inferna_hub::{
    DEFAULT_TYPE, Hub, Listing, Repo, RepoCache, Settings, pick_gguf, pick_projector,
};

use super::damage::is_damaged;
use super::plan::{Plan, convert_once, converted_path, converted_type, discard_damaged};

pub(crate) struct Repository {
    repo: Repo,
    name: String,
    settings: Settings,
    cache: RepoCache,
}

impl Repository {
    pub fn new(repo: Repo) -> Self {
        let settings = Settings::from_env();
        Self {
            cache: RepoCache::new(&settings, &repo),
            name: repo.to_string(),
            repo,
            settings,
        }
    }

    pub fn connect(&self, on_progress: OnProgress<'_>) -> Result<(Hub, Listing)> {
        let hub = Hub::connect(&self.settings, &self.repo)?;
        let listing = hub.listing(&self.repo, on_progress)?;
        Ok((hub, listing))
    }

    pub fn resolve(&self, wanted: Option<&str>, on_progress: OnProgress<'_>) -> Result<PathBuf> {
        match self.ready(wanted) {
            Some(path) => Ok(path),
            None => self.or_offline(on_progress, |hub, listing, on_progress| {
                self.fetch(hub, listing, wanted, on_progress)
            }),
        }
    }

    pub fn pull(&self, wanted: Option<&str>, on_progress: OnProgress<'_>) -> Result<PathBuf> {
        match self.connect(on_progress) {
            Ok((hub, listing)) => self.fetch(Some(&hub), &listing, wanted, on_progress),
            Err(error @ Error::Download(_)) => {
                let whole = |path: &PathBuf| !shards(path).iter().any(|shard| is_damaged(shard));
                let cached = self
                    .ready(wanted)
                    .filter(whole)
                    .ok_or_else(|| error.clone())?;
                tracing::warn!("{error}; the cached copy may not be the newest");
                Ok(cached)
            }
            Err(error) => Err(error),
        }
    }

    /// The repository's safetensors, downloaded.
    pub fn checkpoint(&self, on_progress: OnProgress<'_>) -> Result<Converter> {
        self.or_offline(on_progress, |hub, listing, on_progress| {
            match has_weights(&listing.files) {
                true => self.open_checkpoint(hub, listing, on_progress),
                false => Err(Error::InvalidModel(format!(
                    "{} has no safetensors to convert",
                    self.name
                ))),
            }
        })
    }

    pub fn file(&self, file: &str, on_progress: OnProgress<'_>) -> Result<PathBuf> {
        self.or_offline(on_progress, |hub, listing, on_progress| {
            let path = self.download_shards(hub, listing, file, on_progress)?;
            hub.map_or(Ok(()), |_| self.cache.save_listing(listing))
                .map(|()| path)
        })
    }

    /// Downloads the files that `choose` picks from the listing, and returns their folder with it.
    #[cfg(feature = "diffusion")]
    pub fn chosen_files(
        &self,
        choose: &dyn Fn(&[String]) -> Result<Vec<String>>,
        on_progress: OnProgress<'_>,
    ) -> Result<(PathBuf, Listing)> {
        let with_folder =
            |listing: &Listing| (self.cache.snapshot(&listing.revision), listing.clone());
        if let Some((folder, listing)) = self.cache.saved_listing().as_ref().map(with_folder)
            && choose(&listing.files)
                .is_ok_and(|files| files.iter().all(|file| folder.join(file).is_file()))
        {
            return Ok((folder, listing));
        }
        self.or_offline(on_progress, |hub, listing, on_progress| {
            for file in choose(&listing.files)? {
                self.download(hub, listing, &file, on_progress)?;
            }
            hub.map_or(Ok(()), |_| self.cache.save_listing(listing))
                .map(|()| with_folder(listing))
        })
    }

    #[cfg(feature = "diffusion")]
    pub fn conversions(&self) -> inferna_hub::Conversions {
        self.cache.conversions()
    }

    pub fn cached_file(&self, file: &str) -> Option<PathBuf> {
        let mut listings = self.cache.snapshots().into_iter();
        let listing = listings.find(|listing| listing.files.iter().any(|listed| listed == file))?;
        Some(self.cache.snapshot(&listing.revision).join(file))
    }

    /// The cached file that this name is known to lead to.
    pub fn ready(&self, wanted: Option<&str>) -> Option<PathBuf> {
        let in_snapshot =
            |listing: &Listing, file| self.cache.snapshot(&listing.revision).join(file);
        let converted = |listing: &Listing, file_type| {
            converted_path(&self.cache.conversions(), listing, file_type)
        };
        let mut candidates = Vec::new();
        if let Some(listing) = self.cache.saved_listing() {
            candidates.extend(Plan::choose(&self.name, &listing.files, wanted).map(
                |plan| match plan {
                    Plan::Use(file) => in_snapshot(&listing, file.to_owned()),
                    Plan::Convert(file_type) => converted(&listing, file_type),
                },
            ));
        }
        // A snapshot is only part of a listing, so it cannot tell whether to use a substitute type.
        for listing in self.cache.snapshots() {
            let exact = pick_gguf(&listing.files, Some(wanted.unwrap_or(DEFAULT_TYPE)));
            candidates.extend(exact.map(|file| in_snapshot(&listing, file.to_owned())));
            candidates
                .extend(converted_type(wanted).map(|file_type| converted(&listing, file_type)));
        }
        candidates
            .into_iter()
            .find(|path| shards(path).iter().all(|shard| shard.is_file()))
    }

    /// Runs `work` on the hub's listing or, if the hub cannot be reached, on what is on disk.
    fn or_offline<T>(
        &self,
        on_progress: OnProgress<'_>,
        work: impl Fn(Option<&Hub>, &Listing, OnProgress<'_>) -> Result<T>,
    ) -> Result<T> {
        let unreachable = match self.connect(on_progress) {
            Ok((hub, listing)) => return work(Some(&hub), &listing, on_progress),
            Err(error @ Error::Download(_)) => error,
            Err(error) => return Err(error),
        };
        for listing in self.cache.snapshots() {
            match work(None, &listing, on_progress) {
                Err(Error::ModelNotFound(_) | Error::InvalidModel(_)) => {}
                result => return result,
            }
        }
        Err(unreachable)
    }

    fn fetch(
        &self,
        hub: Option<&Hub>,
        listing: &Listing,
        wanted: Option<&str>,
        on_progress: OnProgress<'_>,
    ) -> Result<PathBuf> {
        let path = match Plan::choose(&self.name, &listing.files, wanted)? {
            Plan::Use(file) => {
                // First, so that a model in the cache always has its projector.
                if let Some(projector) = pick_projector(&listing.files) {
                    self.download(hub, listing, projector, on_progress)?;
                }
                self.download_shards(hub, listing, file, on_progress)?
            }
            Plan::Convert(file_type) => {
                let conversions = self.cache.conversions();
                discard_damaged(&conversions, listing, file_type)?;
                convert_once(
                    &conversions,
                    listing,
                    file_type,
                    on_progress,
                    |on_progress| self.open_checkpoint(hub, listing, on_progress),
                )?
            }
        };
        hub.map_or(Ok(()), |_| self.cache.save_listing(listing))
            .map(|()| path)
    }

    /// The description comes first, so a model that cannot be converted costs no large download.
    fn open_checkpoint(
        &self,
        hub: Option<&Hub>,
        listing: &Listing,
        on_progress: OnProgress<'_>,
    ) -> Result<Converter> {
        for file in listing.files.iter().filter(|file| is_description(file)) {
            self.download(hub, listing, file, on_progress)?;
        }
        let converter = Converter::open(&self.cache.snapshot(&listing.revision), &self.name)?;
        for file in converter.weight_files()? {
            self.download(hub, listing, &file, on_progress)?;
        }
        Ok(converter)
    }

    fn download_shards(
        &self,
        hub: Option<&Hub>,
        listing: &Listing,
        file: &str,
        on_progress: OnProgress<'_>,
    ) -> Result<PathBuf> {
        for shard in shards(file.as_ref()) {
            self.download(
                hub,
                listing,
                &shard.to_string_lossy().replace('\\', "/"),
                on_progress,
            )?;
        }
        Ok(self.cache.snapshot(&listing.revision).join(file))
    }

    /// Without a hub, the listing is of what is on disk.
    fn download(
        &self,
        hub: Option<&Hub>,
        listing: &Listing,
        file: &str,
        on_progress: OnProgress<'_>,
    ) -> Result<()> {
        if !listing.files.iter().any(|listed| listed == file) {
            return Err(Error::ModelNotFound(format!(
                "{} has no file {file}",
                self.name
            )));
        }
        hub.map_or(Ok(()), |hub| {
            hub.download(
                &self.cache,
                &listing.revision,
                file,
                &is_damaged,
                on_progress,
            )
            .map(drop)
        })
    }
}
