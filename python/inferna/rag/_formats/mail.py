"""E-mail, with its attachments."""

import email.policy
import mimetypes
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ... import _native
from .._documents import Document, Omission, Part
from .._files import UnreadableError
from .file import File
from .leftovers import paragraphs
from .text import counted

_FIELDS = ("Subject", "From", "To", "Cc", "Date")
# The library's time grows faster than a field's length.
_MAX_FIELD = 4000
_MAX_DEPTH = 32


class _Policy(email.policy.EmailPolicy):
    def header_fetch_parse(self, name: str, value: str) -> Any:
        return super().header_fetch_parse(name, value[:_MAX_FIELD])


def _placed(parts: Iterable[Part], key: str, value: object) -> Iterator[Part]:
    for part in parts:
        yield (
            replace(part, metadata=part.metadata | {key: value})
            if isinstance(part, Document)
            else part
        )


def message(file: File) -> Iterator[Part]:
    data = file.data.removeprefix(b"\xef\xbb\xbf").lstrip()
    if data:
        yield from _message(file, email.message_from_bytes(data, policy=_Policy()), 0)


def mailbox(file: File) -> Iterator[Part]:
    for number, data in enumerate(
        filter(bytes.strip, re.split(rb"(?m)^From \S+ .*\d\d:\d\d.*\n", file.data)), 1
    ):
        parts = file.inner(f"message {number}.eml", re.sub(rb"(?m)^>(>*From )", rb"\1", data))
        yield from _placed(parts, "message", number)


def _message(file: File, mail: Any, depth: int) -> Iterator[Part]:
    if not any(name in mail for name in (*_FIELDS, "Content-Type")):
        raise UnreadableError(
            "is not e-mail: it does not start with fields such as From and Subject"
        )
    texts = [
        paragraphs([f"{name}: {mail[name]}" for name in _FIELDS if name in mail]).replace(
            "\n\n", "\n"
        )
    ]
    attachments, pictures = [], 0
    for part in _shown(mail, depth):
        kind, name = part.get_content_type(), part.get_filename()
        if kind in ("text/plain", "text/html") and not name and not part.is_attachment():
            texts.append(
                _native.html_to_markdown(_text(part))
                if kind == "text/html"
                else _unmarked(_text(part))
            )
        elif kind.startswith("image/") and not part.is_attachment():
            pictures += 1
        elif not kind.endswith("-signature"):
            attachments.append(part)
    yield Document("\n\n".join(filter(None, texts)), markdown=True)
    yield from counted(pictures, "picture")
    if any(type(fault).__name__.endswith("BoundaryNotFoundDefect") for fault in mail.defects):
        yield Omission("it is cut off or damaged, so parts of it may be missing")
    for part in attachments:
        kind = part.get_content_type()
        name = (part.get_filename() or f"unnamed{mimetypes.guess_extension(kind) or ''}")[:200]
        if part.is_multipart():
            inside = [each for held in part.get_payload() for each in _held(file, held, depth + 1)]
        else:
            is_text = kind.startswith("text/") and part.get_content_charset()
            data = _text(part).encode() if is_text else part.get_payload(decode=True)
            inside = list(file.inner(name, data))
        for each in inside:
            within = each.metadata.get("attachment") if isinstance(each, Document) else None
            yield from _placed([each], "attachment", f"{name}/{within}" if within else name)


def _held(file: File, mail: Any, depth: int) -> Iterable[Part]:
    """A forwarded message, or the fields of a report that one was not delivered."""
    if any(name in mail for name in _FIELDS):
        return _message(file, mail, depth)
    return [Document("\n".join(f"{name}: {value}" for name, value in mail.items()))]


def _shown(part: Any, depth: int) -> Iterator[Any]:
    """Of alternatives, a mail program shows the last that it can."""
    if depth > _MAX_DEPTH:
        raise UnreadableError(f"is nested more than {_MAX_DEPTH} deep")
    if part.get_content_maintype() != "multipart":
        yield part
    elif not part.is_multipart():
        raise UnreadableError("is damaged: its parts cannot be found")
    else:
        parts = list(part.iter_parts())
        if part.get_content_subtype() == "alternative":
            kinds = ("text/plain", "text/html", "multipart/")
            forms = [each for each in parts if each.get_content_type().startswith(kinds)]
            filled = [each for each in forms if each.is_multipart() or _text(each).strip()]
            parts = filled[-1:] + [each for each in parts if each not in forms]
        for each in parts:
            yield from _shown(each, depth + 1)


def _text(part: Any) -> str:
    data = part.get_payload(decode=True) or b""
    # What a message says of its encoding is often missing or wrong.
    with suppress(LookupError, UnicodeError):
        return str(data.decode(part.get_content_charset("ascii")))
    return _native.decode_text(data)


def _unmarked(text: str) -> str:
    """A line of plain text must not pass for a heading, nor the dashes before a signature."""
    return re.sub(r"(?m)^(?=#|```|[-=]+ *$)", r"\\", text.replace("\r\n", "\n").strip())
