"""A Word document as Markdown."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

from .._extras import require
from ._files import MAX_UNPACKED_BYTES, UnreadableError, refuse_passing_fault


def as_markdown(data: bytes) -> str:
    docx = require("docx", "documents", "reading DOCX")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise UnreadableError(f"unpacks past the limit of {MAX_UNPACKED_BYTES >> 20} MiB")
        return "\n\n".join(_blocks(docx.Document(io.BytesIO(data))))
    except UnreadableError:
        raise
    except Exception as error:  # zipfile, lxml and python-docx each have their own.
        refuse_passing_fault(error)
        raise UnreadableError(f"cannot be read as DOCX: {str(error)[:200]}") from error


def _blocks(container: Any) -> Iterator[str]:
    for block in container.iter_inner_content():
        if hasattr(block, "rows"):
            yield "\n".join(
                " | ".join(" ".join(_blocks(cell)) for cell in row.cells) for row in block.rows
            )
        elif block.text.strip():
            heading = re.fullmatch(
                r"title|heading ([1-9])", (block.style and block.style.name) or "", re.IGNORECASE
            )
            yield f"{'#' * min(int(heading[1] or 1), 6)} {block.text}" if heading else block.text
