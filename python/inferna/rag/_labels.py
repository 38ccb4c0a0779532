"""The metadata that callers gave a file's chunks, which lasts when a sync reads the file again.

People filter on it for access. So where a chunk cannot be traced to an earlier one, it gets only
what the whole file had in common.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ._documents import Chunk, Metadata

PLACES = ("page", "row")
_FROM_THE_FILE = {"heading", *PLACES}


def place(metadata: Metadata) -> str:
    """Tells one document of a file from the others."""
    return repr([metadata.get(key) for key in PLACES])


def _common(each: Iterable[dict[str, Any]]) -> dict[str, Any]:
    first, *rest = [*each] or [{}]
    return {k: v for k, v in first.items() if all(k in other and other[k] == v for other in rest)}


class Labels:
    """`whole` says that `earlier` covers the file, and `unchanged` that it is the same."""

    def __init__(self, earlier: Sequence[Chunk], whole: bool, unchanged: bool) -> None:
        groups: dict[tuple[str | None, str | None], list[dict[str, Any]]] = defaultdict(list)
        for chunk in earlier:
            fields = json.loads(chunk.metadata)
            own = {key: value for key, value in fields.items() if key not in _FROM_THE_FILE}
            groups[None, chunk.text].append(own)
            if unchanged:
                groups[place(fields), None].append(own)
            if whole:
                groups[None, None].append(own)
        self._found = {key: _common(group) for key, group in groups.items()}

    def of(self, text: str, metadata: Metadata) -> dict[str, Any]:
        keys = [(place(metadata), None), (None, text), (None, None)]
        return next((self._found[key] for key in keys if key in self._found), {})
