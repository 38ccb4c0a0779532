//! The one way to write a whole file: beside its place, which it takes once it is safely stored.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use inferna_core::{Error, Result};
use same_file::Handle;

use crate::files::make_parent;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// A file that will replace another. Unless it is published, dropping it removes it.
///
/// Each writer has a draft of its own, `.NAME.N.incomplete`, which it keeps locked. One that a
/// killed process left has no lock, so the next writer of that path removes it.
#[derive(Debug)]
pub struct AtomicFile {
    path: PathBuf,
    target: PathBuf,
    /// `None` once published, and for a device or a pipe, which is written to as it is.
    file: Option<File>,
}

impl AtomicFile {
    /// Starts to replace `path` or, if that is a symbolic link, the file that it points to.
    pub fn of(path: &Path) -> Result<Self> {
        Self::start(path).map_err(Error::at(path))
    }

    fn start(path: &Path) -> io::Result<Self> {
        let old = existing(path)?;
        match &old {
            Some(old) if old.is_dir() => return Err(ErrorKind::IsADirectory.into()),
            // A rename would get around the file's own protection.
            Some(old) if old.is_file() => drop(File::options().append(true).open(path)?),
            Some(_) => {
                return Ok(Self {
                    path: path.into(),
                    target: path.into(),
                    file: None,
                });
            }
            None => {}
        }
        let target = end_of_links(path);
        let name = target.file_name().unwrap_or_default().to_string_lossy();
        let name = name[..name.floor_char_boundary(200)].to_owned();
        let mut number = 0;
        loop {
            let path = target.with_file_name(format!(".{name}.{number}.incomplete"));
            if let Some(file) = claim(&path, old.is_some())? {
                let file = Some(file);
                return Ok(Self { path, target, file });
            }
            number += 1;
        }
    }

    /// Where to write.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Puts it in place, with the owner and mode of the file that was there.
    pub fn publish(mut self) -> Result<()> {
        let Some(file) = &self.file else {
            return Ok(());
        };
        let work = || {
            if let Some(old) = existing(&self.target)? {
                #[cfg(unix)]
                {
                    use std::os::unix::fs::{MetadataExt, fchown};
                    // Only root may give a file away, and only a member may give it to a group.
                    let _ = fchown(file, Some(old.uid()), Some(old.gid()))
                        .or_else(|_| fchown(file, None, Some(old.gid())));
                }
                if file.metadata()?.permissions() != old.permissions() {
                    file.set_permissions(old.permissions())?;
                }
            }
            file.sync_all()?;
            fs::rename(&self.path, &self.target)
        };
        work().map_err(Error::at(&self.target))?;
        self.file = None;
        // The file is in place. Not every system can sync a folder, which makes the new name last.
        let _ = File::open(self.target.with_file_name(".")).and_then(|folder| folder.sync_all());
        Ok(())
    }
}

impl Drop for AtomicFile {
    fn drop(&mut self) {
        if self.file.is_some() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Has `write` fill an [`AtomicFile`] for `path`, in a folder that is made if need be.
pub fn write_atomically(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    make_parent(path)?;
    let draft = AtomicFile::of(path)?;
    write(draft.path())?;
    draft.publish()
}

/// As [`write_atomically`], for contents that are in memory.
pub fn write_bytes(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_atomically(path, |draft| {
        fs::write(draft, bytes).map_err(Error::at(path))
    })
}

fn existing(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

/// Unlike `canonicalize`, this also follows a link to a file that is yet to be made.
fn end_of_links(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let chain = std::iter::successors(Some(path.to_owned()), next);
    chain.take(MAX_LINKS + 1).last().unwrap_or_default()
}

/// Makes a new file at `path`, unless another writer is using that name.
fn claim(path: &Path, private: bool) -> io::Result<Option<File>> {
    let is_at_path = |file: &File| -> io::Result<bool> {
        let ours = Handle::from_file(file.try_clone()?)?;
        match Handle::from_path(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            found => Ok(found? == ours),
        }
    };
    // Elsewhere a lock would also keep our own writer out.
    let locks = cfg!(unix);
    if locks
        && fs::symlink_metadata(path).is_ok_and(|left| left.is_file())
        && let Ok(left) = File::open(path)
        && left.try_lock().is_ok()
        && is_at_path(&left)?
    {
        let _ = fs::remove_file(path);
    }
    let mut options = File::options();
    #[cfg(not(unix))]
    let _ = private;
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if private { 0o600 } else { 0o666 });
    let file = match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
        file => file?,
    };
    // Until it is locked, another writer may take it for one that was left.
    let taken = locks && matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock));
    Ok((!taken && is_at_path(&file)?).then_some(file))
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;
    use crate::files::children;

    #[test]
    fn writers_of_one_path_never_mix() {
        let folder = tempfile::tempdir().unwrap();
        let path = &folder.path().join("out");
        std::thread::scope(|scope| {
            for byte in 0..8 {
                scope.spawn(move || {
                    for _ in 0..20 {
                        write_bytes(path, [byte; 5000]).unwrap();
                        let found = fs::read(path).unwrap();
                        assert_eq!(found, [found[0]; 5000]);
                    }
                });
            }
        });
        assert_eq!(children(folder.path()), std::slice::from_ref(path));
    }

    #[test]
    fn a_link_and_a_mode_are_kept_and_what_a_kill_left_is_removed() {
        let folder = tempfile::tempdir().unwrap();
        let [link, path, left] =
            ["link", "out", ".out.0.incomplete"].map(|name| folder.path().join(name));
        symlink("out", &link).unwrap();
        write_bytes(&link, "first").unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
        fs::write(left, "half").unwrap();
        write_bytes(&link, "second").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"second");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);
        assert!(link.is_symlink());
        assert_eq!(children(folder.path()), [link, path]);
    }
}
