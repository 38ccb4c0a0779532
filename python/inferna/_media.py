"""Puts the images and audio that messages refer to inside them, which is how Rust takes them."""

import base64
import io
import os
import string
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from . import _native
from .errors import DownloadError, FileError, InvalidArgumentError
from .response import ToolCall

_MAX_BYTES = 64 << 20
_KINDS = ("image", "image_url", "audio")
_TIMEOUT_SECONDS = 30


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
        message = {**message, "content": [_part(p) if _is_media(p) else p for p in parts]}
    if calls := _list(message, "tool_calls"):
        calls = [asdict(call) if isinstance(call, ToolCall) else call for call in calls]
        message = {**message, "tool_calls": calls}
    return message


def source_of(part: Mapping[str, Any]) -> Any:
    # transformers also writes `url` or `path` beside the type.
    source = next((part[key] for key in (part["type"], "url", "path") if key in part), None)
    return source.get("url") if isinstance(source, Mapping) else source


def _part(part: Mapping[str, Any]) -> Mapping[str, Any]:
    kind = part["type"]
    return {"type": kind, kind: data_url(kind, source_of(part))} if kind in _KINDS else part


def data_url(kind: str, source: Any) -> str:
    if not (isinstance(source, str) and source.startswith("data:")):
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
        png = io.BytesIO()
        pixels = source.convert("RGBA" if source.has_transparency_data else "RGB")
        pixels.save(png, "PNG", exif=source.getexif(), compress_level=1)
        return png.getvalue()
    if hasattr(source, "read") and isinstance(data := source.read(most), bytes):
        return data
    raise InvalidArgumentError(
        f"{kind}: must be a path, a URL, bytes, a binary file or a PIL image, "
        f"not {type(source).__name__}"
    )
