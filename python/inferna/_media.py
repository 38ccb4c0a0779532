"""Puts the images and audio that messages refer to inside them, which is how Rust takes them."""

import base64
import os
import string
import weakref
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from . import _native, _pixels
from .errors import DownloadError, FileError, InvalidArgumentError
from .response import ToolCall

_MAX_BYTES = 64 << 20
_KINDS = ("image", "image_url", "audio")
_TIMEOUT_SECONDS = 30
# What each binary file last held, for a later turn by which it is closed or used up.
_CONTENTS: weakref.WeakKeyDictionary[Any, bytes] = weakref.WeakKeyDictionary()


def _list(message: object, key: str) -> list[Any]:
    items = message.get(key) if isinstance(message, Mapping) else None
    return list(items) if isinstance(items, list | tuple) else []


def _is_media(part: object) -> bool:
    return isinstance(part, Mapping) and part.get("type") in (*_KINDS, "input_audio")


def has_media(prompt: object) -> bool:
    messages = prompt if isinstance(prompt, list | tuple) else ()
    return any(_is_media(part) for message in messages for part in _list(message, "content"))


def inline(prompt: object) -> Any:
    """The prompt as plain data. What is malformed is left for Rust to name."""
    return [_message(m) for m in prompt] if isinstance(prompt, list | tuple) else prompt


def from_others(messages: Any, sources: _native.MediaSources) -> Any:
    """As `inline`, but a path or a URL that is given as text is read only if `sources` allows."""
    if not has_media(messages):
        return inline(messages)
    messages = snapshot(messages)
    named = [
        (parts, index, source)
        for message in messages
        if isinstance(message, Mapping) and isinstance(parts := message.get("content"), list)
        for index, part in enumerate(parts)
        if _is_media(part) and part["type"] in _KINDS and isinstance(source := source_of(part), str)
    ]
    urls = sources.read([source for *_, source in named])
    for (parts, index, _), url in zip(named, urls, strict=True):
        kind = parts[index]["type"]
        parts[index] = {"type": kind, kind: url}
    return inline(messages)


def snapshot(prompt: object) -> Any:
    """A copy of the messages and their lists of parts, which the caller may go on to change."""

    def copy(message: Any) -> Any:
        if parts := _list(message, "content"):
            return {**message, "content": parts}
        return dict(message) if isinstance(message, Mapping) else message

    return [copy(m) for m in prompt] if isinstance(prompt, list | tuple) else prompt


def _message(message: Any) -> Any:
    if parts := _list(message, "content"):
        message = {**message, "content": [each for part in parts for each in _inlined(part)]}
    if calls := _list(message, "tool_calls"):
        calls = [asdict(call) if isinstance(call, ToolCall) else call for call in calls]
        message = {**message, "tool_calls": calls}
    return message


def source_of(part: Mapping[str, Any]) -> Any:
    # transformers also writes `url` or `path` beside the type.
    source = next((part[key] for key in (part["type"], "url", "path") if key in part), None)
    return source.get("url") if isinstance(source, Mapping) else source


def _inlined(part: Any) -> list[Any]:
    """A PDF becomes a part for each page."""
    if not _is_media(part) or (kind := part["type"]) not in _KINDS:
        return [part]
    sources, pages = [source_of(part)], part.get("pages")
    # A data URL may come from a stranger, and stays for Rust to judge.
    if kind != "audio" and not _is_data_url(sources[0]):
        sources = [file := read(kind, sources[0])]
        if file.startswith(b"%PDF-") and len(file) <= _MAX_BYTES:
            sources, pages = _pixels.pdf_pages(file, pages), None
    if pages is not None:
        raise InvalidArgumentError("pages: is only for a PDF, as a path, bytes or a file")
    return [{"type": kind, kind: data_url(kind, source)} for source in sources]


def _is_data_url(source: object) -> bool:
    return isinstance(source, str) and source.startswith("data:")


def data_url(kind: str, source: Any) -> str:
    if not _is_data_url(source):
        source = "data:;base64," + base64.b64encode(read(kind, source)).decode()
    if len(source) > _MAX_BYTES * 4 // 3 + 64:
        raise InvalidArgumentError(f"{kind}: is larger than the limit of 64 MiB")
    return str(source)


def read(kind: str, source: Any) -> bytes:
    """At most a little more than the limit."""
    most = _MAX_BYTES + 1024
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source[:most])
    if isinstance(source, str) and source.startswith(("http://", "https://", "file://")):
        from http.client import HTTPException
        from urllib.parse import quote
        from urllib.request import urlopen

        try:
            with urlopen(source, timeout=_TIMEOUT_SECONDS) as reply:
                return bytes(reply.read(most))
        except (OSError, ValueError, HTTPException) as error:
            # A ValueError or an InvalidURL quotes the address, in part or whole.
            reason = error if isinstance(error, OSError) else type(error).__name__
            public = _native.without_secrets(
                quote(source, safe=string.punctuation, errors="replace")
            )
            raise DownloadError(f"{kind}: cannot fetch {public}: {reason}") from None
    if isinstance(source, str | os.PathLike):
        try:
            # Unlike `Path.expanduser`, it leaves the name of an unknown user as it is.
            with Path(os.path.expanduser(source)).open("rb") as file:  # noqa: PTH111
                return file.read(most)
        except (OSError, ValueError) as error:
            raise FileError(_native.without_secrets(f"{kind}: {error}")[:300]) from None
    if hasattr(source, "getexif"):
        return _pixels.png_of_pil(source)
    if hasattr(source, "__array__") and kind != "audio":
        return _pixels.from_array(source).encode("png")
    if hasattr(source, "read") and isinstance(data := _contents(kind, source, most), bytes):
        return data
    pixels = "" if kind == "audio" else "an array, a PIL image, "
    raise InvalidArgumentError(
        f"{kind}: must be a path, a URL, {pixels}bytes or a binary file, "
        f"not {type(source).__name__}"
    )


def _contents(kind: str, file: Any, most: int) -> object:
    """From where the file stands, or from its start if that is its end. It is left where it was."""
    known = None
    with suppress(TypeError):
        known = _CONTENTS.get(file)
    if getattr(file, "closed", False):
        if known is None:
            raise InvalidArgumentError(f"{kind}: the file is closed")
        return known
    if getattr(file, "seekable", bool)():
        position = file.tell()
        if not (data := file.read(most)):
            file.seek(0)
            data = file.read(most)
        file.seek(position)
    else:
        data = file.read(most) or known or b""
    with suppress(TypeError):
        _CONTENTS[file] = data
    return data
