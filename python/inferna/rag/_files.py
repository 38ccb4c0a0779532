"""Reads a file's bytes within the limits, and says why one cannot be indexed."""

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from ..errors import FileError, InvalidArgumentError
from ._database import open_index_files
from ._documents import Document, Origin, digest

_T = TypeVar("_T")
MAX_FILE_BYTES = 64 << 20
MAX_UNPACKED_BYTES = 256 << 20
# What a document takes in memory besides its text.
_DOCUMENT_BYTES = 500


class UnreadableError(InvalidArgumentError):
    """The file's contents are at fault, so it will fail again until they change."""


class BlankError(UnreadableError):
    """The file has no text."""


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


def read(path: Path, since: os.stat_result | None = None) -> bytes:
    """Raises `FileError` for a fault that may pass, such as a change since that status."""
    try:
        os.fspath(path).encode()
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError("is not an ordinary file")
        if status.st_size > MAX_FILE_BYTES:
            raise UnreadableError(f"is past the limit of {MAX_FILE_BYTES >> 20} MiB")
        data, after = path.read_bytes(), path.stat()
    except UnicodeEncodeError:
        raise FileError("has a name that is not Unicode; rename it") from None
    except OSError as error:
        raise FileError(error.strerror) from error
    if stamp(after) != stamp(since or status):
        raise FileError("changed while it was being read")
    return data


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


def from_file(documents: Iterable[Document], path: Path, data: bytes) -> list[Document]:
    """Those that have text, marked with their file."""
    bounded = within_limit(documents, lambda part: len(part.text) + _DOCUMENT_BYTES)
    parts = [part for part in bounded if part.text.strip()]
    source, contents = str(path), digest(data)
    found = [
        # PDF and JSON can spell half of a surrogate pair.
        Document(
            part.text.encode(errors="replace").decode().replace("\xa0", " "),
            {"source": source} | part.metadata,
            part.markdown,
            _origin=Origin(source, contents, index, len(parts)),
        )
        for index, part in enumerate(parts)
    ]
    if not found:
        scan = "; if it is a scan, it needs OCR" if path.suffix.lower() == ".pdf" else ""
        raise BlankError(f"has no text{scan}")
    return found
