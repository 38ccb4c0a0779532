"""Pictures in a task and in a tool's result, and messages whose content has parts."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from .. import _media
from ..errors import InvalidArgumentError

Part: TypeAlias = dict[str, Any]
Content: TypeAlias = str | list[Part]

# How each format starts in base64. Other servers than ours go by the type that a URL states.
_TYPES = {"iVBOR": "png", "/9j/": "jpeg", "R0lGOD": "gif", "UklGR": "webp", "Qk": "bmp"}


def with_its_type(url: str) -> str:
    """A picture's `data:` URL, with the media type of its file if that is known."""
    data = url.partition(",")[2]
    kind = next((kind for start, kind in _TYPES.items() if data.startswith(start)), None)
    return f"data:image/{kind};base64,{data}" if kind else url


class Picture:
    """A picture for the model to see, which is read at once.

    Args:
        source: A path, a URL, a file's bytes, a binary file, an array, a PIL image or an `SDImage`.
    """

    def __init__(self, source: Any) -> None:
        self.url: str = with_its_type(_media.data_url("image", source))
        """Its file, as a `data:` URL."""

    def __repr__(self) -> str:
        return f"Picture({len(self.url) * 3 // 4:,} bytes)"


def picture_part(value: object) -> Part | None:
    """The part for an object that is a picture. Text never is, whatever file it names."""
    kind = type(value)
    if not (isinstance(value, Picture) or hasattr(kind, "getexif") or hasattr(kind, "to_pil")):
        return None
    picture = value if isinstance(value, Picture) else Picture(value)
    return {"type": "image_url", "image_url": {"url": picture.url}}


def read_content(name: str, given: object) -> Content:
    """Text, or a list of texts, pictures and OpenAI's parts, as JSON data."""
    if isinstance(given, str):
        return given
    if not isinstance(given, list | tuple):
        raise InvalidArgumentError(
            f"{name}: must be text, or a list of texts and pictures, not {type(given).__name__}"
        )
    return [_part(name, item) for item in given]


def _part(name: str, item: object) -> Part:
    if isinstance(item, str):
        return {"type": "text", "text": item}
    if not isinstance(item, Mapping):
        if part := picture_part(item):
            return part
        raise InvalidArgumentError(f"{name}: cannot hold a {type(item).__name__}")
    match item.get("type"):
        case "text" | "refusal" as kind if isinstance(item.get(kind), str):
            return {"type": "text", "text": item[kind]}
        case "image" | "image_url":
            return _part(name, Picture(_media.source_of(item)))
        case "audio":
            return {"type": "audio", "audio": _media.data_url("audio", _media.source_of(item))}
        case "input_audio":
            return dict(item)
    raise InvalidArgumentError(f"{name}: cannot hold this part of the type {item.get('type')!r}")


def text_of(content: Content | None) -> str:
    if not isinstance(content, list):
        return content or ""
    return "\n".join(part["text"] for part in content if part["type"] == "text")


def media_of(content: Content | None) -> list[Part]:
    return [part for part in content if part["type"] != "text"] if isinstance(content, list) else []


def joined(text: str, media: Sequence[Part]) -> Content:
    return [*media, {"type": "text", "text": text}] if media else text
