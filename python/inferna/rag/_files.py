"""Reads a file's bytes within the limits, and says why one cannot be indexed."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from ..errors import FileError, InvalidArgumentError
from ._documents import Document, Origin, digest

MAX_FILE_BYTES = 64 << 20
MAX_UNPACKED_BYTES = 256 << 20


class UnreadableError(InvalidArgumentError):
    """The file's contents are at fault, so it will fail again until they change."""


def located(name: str, path: object) -> Path:
    """Absolute, so that it means the same from any folder. A link keeps its own name."""
    if not isinstance(path, str | os.PathLike):
        raise InvalidArgumentError(f"{name}: must be a path, not {type(path).__name__}")
    given = Path(path).expanduser()
    try:
        return given.resolve() if given.is_dir() else given.parent.resolve() / given.name
    except (OSError, ValueError) as error:
        raise FileError(f"{name}: {str(error)[:300]}") from error


def read(path: Path) -> bytes:
    try:
        os.fspath(path).encode()
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError("is not an ordinary file")
        if status.st_size > MAX_FILE_BYTES:
            raise UnreadableError(f"is past the limit of {MAX_FILE_BYTES >> 20} MiB")
        return path.read_bytes()
    except UnicodeEncodeError:
        raise FileError("has a name that is not Unicode; rename it") from None
    except OSError as error:
        raise FileError(error.strerror) from error


def from_file(documents: Iterable[Document], path: Path, data: bytes) -> list[Document]:
    """Those that have text, marked with their file."""
    origin = Origin(str(path), digest(data))
    found = [
        # PDF and JSON can spell half of a surrogate pair.
        Document(
            part.text.encode(errors="replace").decode().replace("\xa0", " "),
            {"source": origin.path} | part.metadata,
            part.markdown,
            _origin=origin,
        )
        for part in documents
        if part.text.strip()
    ]
    if not found:
        scan = "; if it is a scan, it needs OCR" if path.suffix.lower() == ".pdf" else ""
        raise UnreadableError(f"has no text{scan}")
    return found
