"""What a reader of a file would see, by programs that share no code with inferna's loaders.

It needs LibreOffice, pandoc and poppler's `pdftotext`.
"""

import json
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

OFFICE = {
    **dict.fromkeys([".docx", ".doc", ".odt", ".rtf"], "fodt"),
    **dict.fromkeys([".xlsx", ".xls", ".ods"], "fods"),
    **dict.fromkeys([".pptx", ".ppt", ".odp"], "fodp"),
}
LAM, ALEF = "\u0644", "[\u0622\u0623\u0625\u0627]"
_PANDOC = {".epub": "epub", ".html": "html", ".htm": "html", ".ipynb": "ipynb"}
_PLAIN = {".txt", ".md", ".rst", ".tex", ".asciidoc", ".csv", ".tsv"}

# OpenDocument's elements, without their namespaces.
_UNSEEN = {"tracked-changes", "covered-table-cell", "desc", "binary-data", "ruby-text"}
_LABELS = {"page-number", "page-count", "number", "note-citation", "creator-initials"}
_INLINE = {"span", "a", "content-control", "change", "change-start", "change-end"}
_INLINE |= {"bookmark", "bookmark-start", "bookmark-end", "soft-page-break", "annotation-end"}
_PANDOC_INLINE = {"Emph", "Strong", "Underline", "Strikeout", "SmallCaps", "Span", "Link"}


class Reading(NamedTuple):
    text: str
    equations: str = ""


def _run(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _attributes(node: ElementTree.Element) -> dict[str, str]:
    return {_local(key): value for key, value in node.items()}


def _accepted(xml: str) -> str:
    """Empties the tracked deletions, whose marks need not lie in the same element."""
    for change in re.findall(r'text:id="(\w+)">\s*<text:deletion>', xml):
        span = f'(?s)change-start text:change-id="{change}".*?change-end text:change-id="{change}"'
        xml = re.sub(span, lambda found: re.sub(">[^<]+", ">", found[0]), xml)
    return xml


def _flat(path: Path) -> Reading:
    """Reads LibreOffice's flat XML, which has the parts that its export to text leaves out.

    Tracked changes are accepted, and cells have their displayed values. Notes, comments, text
    boxes, speaker notes and the names given to sheets count, as do a chart's titles and the names
    of its series and categories. Each different header or footer of a text counts once.

    Left out are page, list and note numbers, the author and date of a comment, the descriptions of
    pictures, hidden text, rows and sheets, slide masters, and what a sheet shows only in print.
    """
    root = ElementTree.fromstring(_accepted(path.read_text("utf-8")))
    is_sheet = path.suffix == ".fods"
    equations: list[str] = []
    hidden = {
        _attributes(style)["name"]
        for style in root.iterfind("./*/{*}style")
        if any(_attributes(part).get("display") in ("false", "none") for part in style)
    }

    def seen(node: ElementTree.Element, in_paragraph: bool = False, in_chart: bool = False) -> str:
        tag, has = _local(node.tag), _attributes(node)
        if tag == "math":
            tokens = (n for n in node.iter() if _local(n.tag) in ("mi", "mn", "mo", "mtext"))
            equations.extend(token.text or "" for token in tokens)
            return " "
        if (
            tag in _UNSEEN | _LABELS
            or has.get("style-name") in hidden
            or has.get("visibility") in ("collapse", "filter")
            # A chart draws its numbers, and in a sheet it takes its names from cells that count.
            or (in_chart and (has.get("value-type") == "float" or (is_sheet and tag == "table")))
            or (tag == "title" and "svg" in node.tag)
        ):
            return " "
        if tag in ("annotation", "frame", "custom-shape", "note"):
            in_paragraph = False
        in_paragraph, in_chart = in_paragraph or tag in ("p", "h"), in_chart or tag == "chart"
        text = (node.text or "") if in_paragraph else ""
        for child in node:
            text += seen(child, in_paragraph, in_chart) + ((child.tail or "") * in_paragraph)
        if is_sheet and tag == "table" and not re.fullmatch(r"Sheet\d+", has["name"]):
            text += f" {has['name']}"
        if tag in _INLINE:
            return text
        times = int(has.get("number-columns-repeated") or has.get("number-rows-repeated") or 1)
        return f" {text} " * times if text.strip() else " "

    margins = root.findall("./{*}master-styles/{*}master-page/*") if path.suffix == ".fodt" else []
    parts = {" ".join(seen(margin).split()) for margin in margins}
    text = " ".join([*parts, *map(seen, root.findall("{*}body"))])
    return Reading(text, " ".join(equations))


def _office(paths: list[Path]) -> Iterator[tuple[Path, Reading]]:
    with tempfile.TemporaryDirectory() as scratch:
        # With the user's profile, an open LibreOffice would take the job.
        soffice = ["soffice", f"-env:UserInstallation={Path(scratch, 'profile').as_uri()}"]
        for form in {OFFICE[path.suffix.lower()] for path in paths}:
            copies = {
                path: Path(shutil.copyfile(path, Path(scratch, f"{n}{path.suffix}")))
                for n, path in enumerate(paths)
                if OFFICE[path.suffix.lower()] == form
            }
            _run(
                *soffice, "--headless", "--convert-to", form, "--outdir", scratch, *copies.values()
            )
            for path, copy in copies.items():
                if (flat := copy.with_suffix(f".{form}")).exists():
                    yield path, _flat(flat)


def _pdf(path: Path) -> Reading:
    """The typed text inside each page's crop box, with the values that its form shows.

    A word that a hyphen breaks at the end of a line is one word. Of what stands highest and lowest
    on a page, a bare number is left out, and so is a line that an earlier page had there.
    """
    pages, layouts = (
        _run("pdftotext", "-cropbox", "-enc", "UTF-8", *mode, path, "-").split("\f")
        for mode in ([], ["-layout"])
    )
    kept, earlier = [], set[str]()
    for page, layout in zip(pages, layouts, strict=True):
        rows = layout.strip().splitlines()
        edges = {part for row in rows[:1] + rows[-1:] for part in re.split(r"\s{2,}", row.strip())}
        unwanted = Counter(
            part for part in edges if part in earlier or re.fullmatch(r"\W*\d{1,4}\W*", part)
        )
        kept += [line for line in page.splitlines() if not unwanted.pop(line, 0)]
        earlier |= edges
    text = re.sub(r"(?<=[a-z])-\n(?=[a-z])", "", "\n".join(kept))
    # Where the direction changes, poppler may put its marks in place of the space.
    text = re.sub("[\u202a-\u202c]", " ", text)
    # It also reverses Arabic's ligature of lam and alef. After an alef, that order cannot be right.
    return Reading(re.sub(f"(?<=\u0627)({ALEF})({LAM})", r"\2\1", text))


def _pandoc(path: Path) -> Reading:
    """The text of pandoc's tree, which has no list numbers or addresses, less that of pictures."""

    def seen(node: object) -> str:
        match node:
            case {"t": "Str", "c": str(text)}:
                return text
            case {"t": "Code" | "CodeBlock" | "Math", "c": [_, str(text)]}:
                return f" {text} "
            case {"t": "Image"}:
                return " "
            case {"t": kind, "c": content}:
                return seen(content) if kind in _PANDOC_INLINE else f" {seen(content)} "
            case {"t": _}:
                return " "
            case list():
                return "".join(map(seen, node))
        return ""

    tree = json.loads(_run("pandoc", "-f", _PANDOC[path.suffix.lower()], "-t", "json", path))
    return Reading(seen(tree["blocks"]))


def _subtitles(path: Path) -> Reading:
    """What the cues put on the screen."""
    cues = re.findall(r"-->.*\n((?:.+\n?)*)", path.read_text("utf-8"))
    return Reading(re.sub(r"<[^>]*>", "", "\n".join(cues)))


def read(paths: list[Path]) -> dict[Path, Reading]:
    """Leaves out a file that none of the programs can read. Plain text counts with its markup."""
    found = dict(_office([path for path in paths if path.suffix.lower() in OFFICE]))
    readers: dict[str, Callable[[Path], Reading]] = {
        ".pdf": _pdf,
        **dict.fromkeys(_PANDOC, _pandoc),
        **dict.fromkeys([".vtt", ".srt"], _subtitles),
        **dict.fromkeys(_PLAIN, lambda path: Reading(path.read_text("utf-8"))),
    }
    for path in paths:
        if reader := readers.get(path.suffix.lower()):
            with suppress(subprocess.CalledProcessError, UnicodeError):
                found[path] = reader(path)
    return found
