//! Downloads one file into the cache, resuming where an earlier try stopped.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use inferna_core::{Error, OnProgress, Result, Stage};

use crate::client::Remote;
use crate::files::{lock, make_parent, publish, sha256};
use crate::retry::{Backoff, Failure};
use crate::{Hub, Repo, RepoCache};

impl Hub {
    /// Returns the file's place in the cache, downloading it unless it is there and whole.
    ///
    /// A copy of the right size counts as whole. Reading one takes long, so its checksum is
    /// compared only if `is_suspect` says so.
    pub fn download(
        &self,
        cache: &RepoCache,
        revision: &str,
        file: &str,
        is_suspect: &dyn Fn(&Path) -> bool,
        on_progress: OnProgress<'_>,
    ) -> Result<PathBuf> {
        let path = cache.snapshot(revision).join(file);
        let remote = self.describe(&cache.repo, revision, file, on_progress)?;
        cache.note_commit(revision)?;
        let fits = |copy: &Path| copy.is_file() && remote.size.is_none_or(|n| n == length(copy));
        if fits(&path) && !is_suspect(&path) {
            return Ok(path);
        }
        let _lock = lock(&cache.lock_file(&remote.etag), file, on_progress)?;
        let mut report =
            |done| on_progress(Stage::Downloading.at(file, done, remote.size.unwrap_or(0)));
        if fits(&path) && (!is_suspect(&path) || is_intact(&path, &remote, &mut report)?) {
            return Ok(path);
        }
        let blob = cache.blob(&remote.etag);
        if !(blob.is_file() && is_intact(&blob, &remote, &mut report)?) {
            let draft = blob.with_added_extension("incomplete");
            make_parent(&draft)?;
            self.fill(&cache.repo, &remote, &draft, &mut report)?;
            if !is_intact(&draft, &remote, &mut report)? {
                fs::remove_file(&draft).map_err(Error::at(&draft))?;
                let reason = format!("{file} does not match its checksum; try again");
                return Err(self.unreachable(&cache.repo, reason));
            }
            publish(&draft, &blob)?;
        }
        link(&blob, &path, file, &remote.etag)?;
        Ok(path)
    }

    fn fill(&self, repo: &Repo, remote: &Remote, draft: &Path, report: Report<'_>) -> Result<()> {
        let mut furthest = length(draft);
        let mut backoff = Backoff::default();
        while let Err(failure) = self.resume(repo, remote, draft, report) {
            let done = length(draft);
            // Only tries that bring no new bytes count against it.
            if done > furthest {
                (furthest, backoff) = (done, Backoff::default());
            }
            backoff.wait(failure, &mut || report(done))?;
        }
        Ok(())
    }

    fn resume(
        &self,
        repo: &Repo,
        remote: &Remote,
        draft: &Path,
        report: Report<'_>,
    ) -> Result<(), Failure> {
        let broken = |reason: &dyn Display| Failure::Broken(self.unreachable(repo, reason));
        let mut out = File::options()
            .create(true)
            .append(true)
            .open(draft)
            .map_err(Error::at(draft))?;
        let mut done = length(draft);
        if remote.size.is_some_and(|size| done >= size) {
            return Ok(());
        }
        let response = self.get(repo, &remote.url, remote.size.map_or(0, |_| done))?;
        if response.status() != 206 {
            File::create(draft).map_err(Error::at(draft))?;
            done = 0;
        }
        let pieces = read_elsewhere(response.into_body().into_reader());
        loop {
            report(done)?;
            let piece = match pieces.recv_timeout(Duration::from_millis(100)) {
                Ok(piece) => piece.map_err(|error| broken(&error))?,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected)
                    if remote.size.is_some_and(|size| done < size) =>
                {
                    return Err(broken(&"the connection closed early"));
                }
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            };
            out.write_all(&piece).map_err(Error::at(draft))?;
            done += piece.len() as u64;
            if remote.size.is_some_and(|size| done > size) {
                return Ok(());
            }
        }
    }
}

/// Reads on a thread of its own, so that a download can be cancelled while its connection stalls.
fn read_elsewhere(mut body: impl Read + Send + 'static) -> Receiver<io::Result<Vec<u8>>> {
    let (sender, pieces) = sync_channel(16);
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 18];
        loop {
            let piece = body.read(&mut buffer).map(|count| buffer[..count].to_vec());
            let failed = piece.is_err();
            if piece.as_ref().is_ok_and(Vec::is_empty) || sender.send(piece).is_err() || failed {
                return;
            }
        }
    });
    pieces
}

type Report<'a> = &'a mut dyn FnMut(u64) -> Result<()>;

fn length(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}

/// The ETag of a large file is its SHA-256.
fn is_intact(draft: &Path, remote: &Remote, report: Report<'_>) -> Result<bool> {
    let size = length(draft);
    if remote.size.is_some_and(|expected| expected != size) {
        return Ok(false);
    }
    if remote.etag.len() != 64 {
        return Ok(true);
    }
    Ok(sha256(draft, || report(size))? == remote.etag)
}

/// Puts a blob into a snapshot. Where there are no symbolic links it is moved there, as
/// `huggingface_hub` does.
fn link(blob: &Path, path: &Path, file: &str, etag: &str) -> Result<()> {
    #[cfg(unix)]
    use std::os::unix::fs::symlink;
    #[cfg(windows)]
    use std::os::windows::fs::symlink_file as symlink;

    make_parent(path)?;
    // A link whose blob was deleted may be in the way.
    let _ = fs::remove_file(path);
    let up = std::iter::repeat_n("..", 2 + file.matches('/').count());
    let target: PathBuf = up.chain(["blobs", etag]).collect();
    symlink(target, path)
        .or_else(|_| fs::rename(blob, path))
        .map_err(Error::at(path))
}
