"""E-mail, with its attachments."""

import base64
import email.errors
import email.header
import email.policy
import mimetypes
import quopri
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
_MAX_FIELD = 8000
_MAX_DEPTH = 32
_START = re.compile(rb"^From \S+ .{0,40}\d:\d\d.{0,40}\n(?=[!-9;-~]+:)", re.MULTILINE)
_ARMOURED = re.compile(
    r"^(?:-----BEGIN PGP (?:MESSAGE|SIGNATURE)-----\n[\w+/=:. \n(),]*-----END PGP \w+-----"
    r"|begin [0-7]{3} .+\n(?:[!-`][ -`]*\n)+end$)",
    re.MULTILINE,
)


class _Policy(email.policy.Compat32):
    """The newer policies keep only what they can parse of a list of addresses."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        data = value[:_MAX_FIELD].encode(errors="surrogateescape")
        return value[:_MAX_FIELD] if data.isascii() else _native.decode_text(data)


def _decoded(data: bytes, charset: str | None) -> str:
    # Mail programs read Latin-1 as Windows does, and what a message says is often missing or wrong.
    with suppress(LookupError, UnicodeError):
        return data.decode("cp1252" if charset == "iso-8859-1" else charset or "ascii")
    return _native.decode_text(data)


def _field(value: str) -> str:
    def word(encoded: re.Match[str]) -> str:
        with suppress(email.errors.HeaderParseError):
            [(data, charset)] = email.header.decode_header(encoded[1])
            return _decoded(data, charset) if isinstance(data, bytes) else encoded[0]
        return encoded[0]

    return re.sub(r"(=\?[\w*-]+\?[bBqQ]\?[^?]+\?=)(?: (?==\?))?", word, " ".join(value.split()))


def _text(part: Any) -> str:
    text = _decoded(part.get_payload(decode=True) or b"", part.get_content_charset())
    text = re.sub("\r\n?", "\n", text)
    if str(part.get_param("format")).lower() == "flowed":
        return text.replace(" \n", "" if str(part.get_param("delsp")).lower() == "yes" else " ")
    return text


def _placed(parts: Iterable[Part], key: str, value: object) -> Iterator[Part]:
    """An attachment of an attachment is named like a path."""
    for part in parts:
        if isinstance(part, Document):
            inner = part.metadata.get(key)
            part = replace(
                part, metadata=part.metadata | {key: f"{value}/{inner}" if inner else value}
            )
        yield part


def message(file: File) -> Iterator[Part]:
    if data := file.data.removeprefix(b"\xef\xbb\xbf").lstrip():
        mail = email.message_from_bytes(data, policy=_Policy())
        if not any(name in mail for name in (*_FIELDS, "Content-Type")):
            raise UnreadableError("is not e-mail: it does not start with fields such as From")
        yield from _message(file, mail, 0)


def mailbox(file: File) -> Iterator[Part]:
    lines = re.sub(rb"\r\n?", b"\n", file.data.removeprefix(b"\xef\xbb\xbf"))
    for number, data in enumerate(filter(bytes.strip, _START.split(lines)), 1):
        parts = file.inner(f"message {number}.eml", re.sub(rb"(?m)^>(>*From )", rb"\1", data))
        yield from _placed(parts, "message", number)


def _message(file: File, mail: Any, depth: int) -> Iterator[Part]:
    # A report that a message was not delivered has fields of its own.
    shown = [name for name in _FIELDS if name in mail] or mail.keys() * (not mail.get_payload())
    fields = paragraphs(f"{name}: {_field(mail[name])}" for name in shown[:50])
    texts, attachments, pictures, blobs = [fields.replace("\n\n", "\n")], [], 0, 0
    for part in _shown(mail, depth):
        kind, is_attached = part.get_content_type(), part.get_content_disposition() == "attachment"
        is_body = not (is_attached or part.get_filename())
        if is_body and kind == "text/html":
            texts.append(_native.html_to_markdown(_text(part)))
        elif is_body and kind.startswith(("text/plain", "multipart/")):
            text, count = _ARMOURED.subn("", _text(part))
            # A line must not pass for a heading, nor the dashes before a signature make one.
            texts.append(re.sub(r"(?m)^(?=#|```|[-=]+ *$)", r"\\", text.strip()))
            blobs += count
        elif kind.startswith("image/") and not is_attached:
            pictures += 1
        elif not kind.endswith("-signature"):
            attachments.append(part)
    yield Document("\n\n".join(filter(None, texts)), markdown=True)
    yield from counted(pictures, "picture")
    yield from counted(blobs, "encoded block")
    if any("Boundary" in type(fault).__name__ for fault in mail.defects):
        yield Omission("it is cut off or damaged, so parts of it may be missing")
    for part in attachments:
        suffix = mimetypes.guess_extension(part.get_content_type()) or ""
        name = _field(part.get_filename() or f"unnamed{suffix}")[:200]
        yield from _placed(_attached(file, part, name, depth), "attachment", name)


def _attached(file: File, part: Any, name: str, depth: int) -> Iterator[Part]:
    if not part.is_multipart():
        is_text = part.get_content_maintype() == "text" and part.get_content_charset()
        yield from file.inner(
            name, _text(part).encode() if is_text else part.get_payload(decode=True)
        )
        return
    # A forwarded message should not be encoded, so the library has not decoded it.
    decoders = {"base64": base64.b64decode, "quoted-printable": quopri.decodestring}
    decode: Any = decoders.get(part.get("Content-Transfer-Encoding", "").strip().lower())
    for held in part.get_payload():
        if decode:
            yield from file.inner(f"{name.removesuffix('.eml')}.eml", decode(held.as_bytes()))
        else:
            yield from _message(file, held, depth + 1)


def _shown(part: Any, depth: int) -> Iterator[Any]:
    """Of alternatives, a mail program shows the last that it can."""
    if depth > _MAX_DEPTH:
        raise UnreadableError(f"is nested more than {_MAX_DEPTH} deep")
    if part.get_content_type() == "multipart/encrypted":
        raise UnreadableError("is encrypted")
    if part.get_content_maintype() != "multipart" or not part.is_multipart():
        yield part
        return
    leaves = [list(_shown(each, depth + 1)) for each in part.get_payload()]
    if part.get_content_subtype() == "alternative":
        forms = {at for at, each in enumerate(leaves) if any(map(_has_words, each))}
        passed_over = forms - {max(forms, default=0)}
        leaves = [each for at, each in enumerate(leaves) if at not in passed_over]
    for each in leaves:
        yield from each


def _has_words(part: Any) -> bool:
    if (kind := part.get_content_type()) not in ("text/plain", "text/html"):
        return False
    return bool(
        _native.html_to_markdown(_text(part)) if kind == "text/html" else _text(part).strip()
    )
