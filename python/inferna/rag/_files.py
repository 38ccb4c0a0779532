"""Reads a file's bytes within the limits, and says why one cannot be indexed."""

import errno
import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from ..errors import FileError, InvalidArgumentError
from ._database import open_index_files
from ._documents import DIGEST_CHARS

_T = TypeVar("_T")
MAX_FILE_BYTES = 64 << 20
MAX_UNPACKED_BYTES = 256 << 20


class UnreadableError(InvalidArgumentError):
    """The file's contents are at fault, so it will fail again until they change."""


class BlankError(UnreadableError):
    """The file has no text."""


class NotRequestedError(InvalidArgumentError):
    """The file is of a kind that is read only on request."""


def located(name: str, path: object) -> Path:
    """Absolute, so that it means the same from any folder. A link keeps its own name."""
    if not isinstance(path, str | os.PathLike):
        raise InvalidArgumentError(f"{name}: must be a path, not {type(path).__name__}")
    given = Path(path).expanduser()
    try:
        return given.resolve() if given.is_dir() else given.parent.resolve() / given.name
    except (OSError, ValueError) as error:
        raise FileError(f"{name}: {str(error)[:300]}") from error


def stamp(status: os.stat_result) -> str:
    """It changes whenever the file does."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def without_indexes(files: Iterable[Path]) -> list[Path]:
    indexes = open_index_files()

    def is_index(file: Path) -> bool:
        with suppress(OSError, ValueError):
            return ((status := file.stat()).st_dev, status.st_ino) in indexes
        return False

    return [file for file in files if not is_index(file)]


@contextmanager
def _checked(path: Path, since: os.stat_result | None) -> Iterator[os.stat_result]:
    """Raises `FileError` for a fault that may pass, such as a change since that status."""
    try:
        os.fspath(path).encode()
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError("is not an ordinary file")
        yield status
        after = path.stat()
    except UnicodeEncodeError:
        raise FileError("has a name that is not Unicode; rename it") from None
    except OSError as error:
        raise FileError(error.strerror) from error
    if stamp(after) != stamp(since or status):
        raise FileError("changed while it was being read")


def read(path: Path, since: os.stat_result | None = None) -> bytes:
    with _checked(path, since) as status:
        if status.st_size > MAX_FILE_BYTES:
            raise UnreadableError(f"is past the limit of {MAX_FILE_BYTES >> 20} MiB")
        return path.read_bytes()


def file_digest(path: Path, since: os.stat_result | None = None) -> str:
    """As `digest`, for a file of any size."""
    with _checked(path, since), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_CHARS]


def refuse_passing_fault(error: Exception) -> None:
    """A parser that lacks memory, descriptors or a module has found nothing wrong with its file."""
    is_system = isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)
    if is_system or isinstance(error, MemoryError | ImportError):
        raise FileError(f"cannot be read for now: {str(error) or type(error).__name__}") from error


def within_limit(parts: Iterable[_T], size: Callable[[_T], int]) -> Iterator[_T]:
    """A table repeats its column names, and JSON its keys, so a small file can have much text."""
    total = 0
    for part in parts:
        if (total := total + size(part)) > MAX_UNPACKED_BYTES:
            raise UnreadableError(f"has more text than the limit of {MAX_UNPACKED_BYTES >> 20} MiB")
        yield part
