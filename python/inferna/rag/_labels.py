"""The metadata that callers gave a file's chunks, which lasts when a sync reads the file again.

People filter on it for access. So where a chunk cannot be traced to an earlier one, it gets only
what the whole file had in common.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ._documents import Chunk, Document, Metadata
from ._places import PLACES


def _common(each: Iterable[dict[str, Any]]) -> dict[str, Any]:
    first, *rest = [*each] or [{}]
    return {k: v for k, v in first.items() if all(k in other and other[k] == v for other in rest)}


class Labels:
    """Those of `earlier`, for the chunks of `documents`.

    `whole` says that `earlier` covers the file, and `same_places` that the same text is in each.
    """

    def __init__(
        self,
        earlier: Sequence[Chunk],
        documents: Iterable[Document],
        whole: bool,
        same_places: bool,
    ) -> None:
        # To a loader that gives no `chapter`, that is a caller's label like any other.
        given = {key for each in documents for key in each.metadata if key != "source"}
        given |= {"heading", "page", "row"}
        self._places = [key for key in PLACES if key in given]
        groups: dict[tuple[str | None, str | None], list[dict[str, Any]]] = defaultdict(list)
        for chunk in earlier:
            fields = json.loads(chunk.metadata)
            own = {key: value for key, value in fields.items() if key not in given}
            groups[None, chunk.text].append(own)
            if same_places:
                groups[self._place(fields), None].append(own)
            if whole:
                groups[None, None].append(own)
        self._found = {key: _common(group) for key, group in groups.items()}

    def _place(self, metadata: Metadata) -> str:
        return repr([metadata.get(key) for key in self._places])

    def of(self, text: str, metadata: Metadata) -> dict[str, Any]:
        keys = [(self._place(metadata), None), (None, text), (None, None)]
        return next((self._found[key] for key in keys if key in self._found), {})
