"""Pictures in a task, and in a tool's result."""

from typing import Any

from .. import _media


class Picture:
    """A picture for the model to see, which is read at once.

    Args:
        source: A path, a URL, a file's bytes, a binary file or a PIL image.
    """

    def __init__(self, source: Any) -> None:
        self.url: str = _media.data_url("image", source)
        """Its file, as a `data:` URL."""

    def __repr__(self) -> str:
        return f"Picture({len(self.url) * 3 // 4:,} bytes)"
