"""What a loader is given."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ... import _native
from ...errors import MissingExtraError
from ...whisper import Transcriber
from .._documents import Omission, Part
from .._files import NotRequestedError, UnreadableError
from .._pdf import PDFLoader
from .unsupported import unsupported

_MAX_DEPTH = 8


class Tools(NamedTuple):
    """The caller's choices of how to read."""

    pdf_loader: PDFLoader | None = None
    transcriber: Transcriber | None = None


@dataclass(frozen=True)
class File:
    name: str
    data: bytes
    tools: Tools
    path: Path | None = None
    """Of a recording, which is read in pieces and has no `data`."""
    depth: int = 0
    loaders: set[str] = field(default_factory=set)
    """The signature of each loader that has read it, or a file inside it."""

    def text(self) -> str:
        if "\0" in (text := _native.decode_text(self.data)):
            raise unsupported(self.name, self.data)
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def inner(self, name: str, data: bytes) -> Iterator[Part]:
        """Reads a file that this one holds. A fault in it is only an omission."""
        from . import parts

        try:
            if self.depth == _MAX_DEPTH:
                raise UnreadableError(f"is nested more than {_MAX_DEPTH} deep")
            for part in parts(File(name, data, self.tools, None, self.depth + 1, self.loaders)):
                yield Omission(f"{name}: {part.message}") if isinstance(part, Omission) else part
        except (UnreadableError, MissingExtraError, NotRequestedError) as error:
            yield Omission(f"{name} is left out: {error}")
