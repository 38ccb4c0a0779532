"""Works out where the files of an index have gone, when their folder has moved."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from ._store import Record

# Each guess is tried on every file that is lost, and copies of a file give a guess each.
_MAX_GUESSES = 16


def inside(folder: Path) -> str:
    return str(folder).rstrip(os.sep) + os.sep


def is_gone(name: str) -> bool:
    """Any other fault may pass."""
    try:
        os.lstat(name)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def moved(paths: Iterable[str], old: Path, new: Path) -> dict[str, str]:
    """The new path of each that was in `old`."""
    before, after = inside(old), inside(new)
    return {path: after + path[len(before) :] for path in paths if path.startswith(before)}


def _parting(old: Path, new: Path) -> tuple[Path, Path]:
    """The two folders, without the end that their paths share."""
    while old.name and old.name == new.name:
        old, new = old.parent, new.parent
    return old, new


def guess(
    lost: Collection[Record],
    new_files: Iterable[Path],
    contents: Callable[[Path], str],
    is_free: Callable[[str], bool],
) -> dict[str, str]:
    """The new path of each lost file that is taken to have moved.

    A folder has moved if at least half of its lost files are in another, unchanged. Fewer could be
    copies from a drive that is not mounted.
    """
    by_name: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    # A file that gave no chunks goes along, but is no evidence either way.
    known = {record.path: record.contents for record in lost if not record.fault}
    for was, digest in known.items():
        by_name[Path(was).name][digest].append(Path(was))
    now = {str(file): contents(file) for file in new_files if file.name in by_name}
    votes = Counter(
        _parting(old, Path(file))
        for file, digest in now.items()
        if digest
        for old in by_name[Path(file).name].get(digest, [])[:_MAX_GUESSES]
    )
    waiting = {record.path for record in lost}
    sources: dict[str, str] = {}
    for (old, new), _ in votes.most_common(_MAX_GUESSES):
        pairs = moved(waiting, old, new).items()
        paths = {was: path for was, path in pairs if path not in sources and is_free(path)}
        are_same = [now.get(path) == known[was] for was, path in paths.items() if was in known]
        if any(are_same) and 2 * sum(are_same) >= len(are_same):
            sources |= {path: was for was, path in paths.items()}
            waiting -= paths.keys()
    return {was: path for path, was in sources.items()}
