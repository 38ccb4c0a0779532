"""Names a format that no loader reads."""

import re
from pathlib import PurePath

from .._files import UnreadableError

_COMPOUND = b"\xd0\xcf\x11\xe0"
# The suffixes, what such a file is, and a format to save it in.
_FORMATS = [
    (".doc .dot", "an old Word document", "DOCX"),
    (".xls .xlt", "an old Excel workbook", "XLSX"),
    (".xlsb", "a binary Excel workbook", "XLSX"),
    (".ppt .pps .pot", "an old PowerPoint presentation", "PPTX"),
    (".msg", "an Outlook message", "EML"),
    (".pst .ost", "an Outlook mailbox", "MBOX"),
    (".one", "a OneNote notebook", "PDF"),
    (".pub", "a Publisher document", "PDF"),
    (".vsd .vsdx", "a Visio drawing", "PDF"),
    (".wpd", "a WordPerfect document", "DOCX"),
    (".pages", "a Pages document", "DOCX"),
    (".numbers", "a Numbers spreadsheet", "XLSX"),
    (".key", "a Keynote presentation", "PPTX"),
    (".odg", "an OpenDocument drawing", "PDF"),
    (".mobi .azw .azw3", "a Kindle book", "EPUB"),
    (".djvu", "a DjVu document", "PDF"),
    (".xps .oxps", "an XPS document", "PDF"),
    (".parquet", "a Parquet table", "CSV"),
    (".db .sqlite .sqlite3 .mdb .accdb", "a database", "CSV"),
    (".zip .7z .rar .tar .gz .tgz .bz2 .xz .zst", "an archive", ""),
    (".png .jpg .jpeg .gif .webp .bmp .tif .tiff .heic .avif .ico", "a picture", ""),
    (".avi .wmv .wma .flv .mpg .aac .amr", "a recording in a format that is not read", "MP4"),
]
_BY_SUFFIX = {suffix: rest for suffixes, *rest in _FORMATS for suffix in suffixes.split()}
_TEXTS = (".txt", ".log", ".md", ".html", ".csv", ".tsv", ".json", ".jsonl")
# The streams by which Office's old formats are known, whatever their names.
_STREAMS = {"WordDocument": ".doc", "Workbook": ".xls", "PowerPoint Document": ".ppt"}


def is_compound(data: bytes) -> bool:
    return data.startswith(_COMPOUND)


def unsupported(name: str, data: bytes) -> UnreadableError:
    suffix = PurePath(name).suffix.lower()
    if is_compound(data) and suffix not in _BY_SUFFIX:
        if "EncryptedPackage".encode("utf-16-le") in data:
            return UnreadableError("needs a password")
        held = (kind for stream, kind in _STREAMS.items() if stream.encode("utf-16-le") in data)
        suffix = next(held, suffix)
    if suffix in _TEXTS:
        return UnreadableError("has a NUL character, so it is damaged or is not text")
    if suffix not in _BY_SUFFIX:
        kind = f" ({suffix})" if re.fullmatch(r"\.\w{1,12}", suffix) else ""
        return UnreadableError(f"is a binary file{kind}, not text or a document of a known format")
    what, instead = _BY_SUFFIX[suffix]
    advice = f"which is not supported; save it as {instead}" if instead else "not text"
    return UnreadableError(f"is {what} ({suffix}), {advice}")
