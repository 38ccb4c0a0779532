"""Writing whole files, so that a failure or another writer never damages what was there."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from . import _native
from .errors import FileError, InfernaError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a file to fill, which takes the place of `path` if the block ends without an error."""
    draft = _native.AtomicFile(Path(path))
    try:
        yield draft.path
        draft.publish()
    except InfernaError:
        raise
    except OSError as error:
        raise FileError(f"cannot write {os.fspath(path)}: {error.strerror or error}") from error
    finally:
        draft.discard()


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def unused(path: Path) -> Iterator[Path]:
    """Reserves `path` or, if it is taken, the first free one of `NAME-2`, `NAME-3` and so on."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        free = path.with_stem(f"{path.stem}-{number}") if number > 1 else path
        with suppress(FileExistsError):
            free.touch(exist_ok=False)
            break
    try:
        yield free
    except BaseException:
        if not free.stat().st_size:
            free.unlink()
        raise
