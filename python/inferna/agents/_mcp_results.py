"""What a model is shown of an MCP tool's result. No path or URL that a server names is opened."""

import base64
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from .. import _native
from ..errors import InfernaError
from ._pictures import Picture

Piece: TypeAlias = str | Picture

_TEXT_TYPE = re.compile(r"text/|application/([\w.-]+\+)?(json|xml|yaml)\b")
_DATA_URL = re.compile(r"data:([^,]*);base64,(.*)", re.DOTALL)


def value(result: Mapping[str, Any]) -> Any:
    """Text; or a list of texts and pictures, if there is a picture; or data that came alone."""
    content = result.get("content") or []
    parts = content if isinstance(content, list) else [content]
    data = result.get("structuredContent")
    pieces = [piece for part in parts for piece in _pieces(part)]
    if data is not None and not _repeats(data, parts):
        if not pieces and not result.get("isError"):
            return data
        pieces.append(json.dumps(data, ensure_ascii=False))
    if result.get("isError"):
        texts = (p if isinstance(p, str) else "[a picture, which is not shown]" for p in pieces)
        raise RuntimeError("\n".join(texts) or "the tool failed, and did not say why")
    joined: list[Piece] = []
    for piece in pieces:
        if joined and isinstance(piece, str) and isinstance(last := joined[-1], str):
            joined[-1] = f"{last}\n{piece}"
        else:
            joined.append(piece)
    return joined if any(isinstance(p, Picture) for p in joined) else next(iter(joined), None)


def _says(text: str, data: object) -> bool:
    try:
        return bool(text == data or json.loads(text) == data)
    except (ValueError, RecursionError):
        return False


def _repeats(data: object, parts: Sequence[Any]) -> bool:
    """Whether the parts already hold this structured content."""
    texts = [p["text"] for p in parts if isinstance(p, dict) and isinstance(p.get("text"), str)]
    forms = [data]
    # SDKs wrap what is not an object, and write a list with a part for each item.
    if isinstance(data, dict) and len(data) == 1:
        forms += [data[key] for key in ("result", "content") if key in data]
    return bool(parts) and any(
        form == parts
        or any(_says(text, form) for text in texts)
        or (isinstance(form, list) and 0 < len(form) == len(texts) and all(map(_says, texts, form)))
        for form in forms
    )


def _pieces(part: Any) -> list[Piece]:
    match part:
        case str(text) | {"type": "text", "text": str(text)}:
            return [text]
        case {"type": "image" | "audio" as kind, "data": str(data)}:
            return [_file(kind, part.get("mimeType"), data)]
        case {"type": "resource", "resource": {"text": str(text)} as resource}:
            return [f"[{_about('resource', resource)}]", text]
        case {"type": "resource", "resource": {"blob": str(data)} as resource}:
            file = _file("file", resource.get("mimeType"), data)
            return [f"[{_about('resource', resource)}]", file]
        case {"type": "resource_link", "uri": str(uri)}:
            held = [_file("file", part.get("mimeType"), uri)] if _DATA_URL.match(uri) else []
            return [f"[{_about('link', part)}]", *held]
        case {"type": str(kind)}:
            return [f"[{kind:.40} content, which cannot be shown]"]
    return ["[content of no known type, which cannot be shown]"]


def _about(what: str, resource: Any) -> str:
    uri = str(resource.get("uri") or "")
    facts = [
        "" if _DATA_URL.match(uri) else uri,
        *(resource.get(key) for key in ("name", "title", "description", "mimeType")),
        f"{size} bytes" if (size := resource.get("size")) is not None else "",
    ]
    return f"{what}: {', '.join(dict.fromkeys(str(fact) for fact in facts if fact))}"


def _file(what: str, media_type: object, encoded: str) -> Piece:
    if url := _DATA_URL.match(encoded):
        media_type, encoded = url[1] or media_type, url[2]
    about = f"{what} of type {media_type}" if media_type else what
    try:
        # Surplus padding is refused, and some servers leave theirs out.
        bare = "".join(encoded.split()).rstrip("=")
        data = base64.b64decode(bare + "=" * (-len(bare) % 4), b"-_", validate=True)
    except ValueError:
        return f"[{about}, which cannot be shown: it is not base64]"
    with suppress(InfernaError):
        # A server's word for the type is not enough: a file that cannot be read would end the run.
        _native.Image.decode(data)
        return Picture(data)
    if _TEXT_TYPE.match(str(media_type)):
        with suppress(UnicodeDecodeError):
            return data.decode()
    return f"[{about}, {len(data)} bytes, which cannot be shown]"
