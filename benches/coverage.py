"""The share of each file's words that reach the index, against an independent reading.

`benches.readings` says which words a file has. They count as often as they occur, in any order, so
this finds text that is lost or garbled, but not text that is misplaced or added. A refused file
scores 0, and a scan has no typed words to score. It fails if an Office, OpenDocument, RTF or EPUB
file is under 98%, or a typed PDF under 97%. The old binary formats of Office may be refused.
"""

import argparse
import re
import sys
import unicodedata
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from inferna import InfernaError
from inferna.rag import RAG, PDFLoader, load_document

from . import readings

_FLOORS = {**dict.fromkeys([*readings.OFFICE, ".epub"], 0.98), ".pdf": 0.97}
_MAY_REFUSE = {".doc", ".xls", ".ppt"}
# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"\d+(?:[.,]\d+)*|[^\W\d_{_UNSPACED}]+|[^\W_]")
_TATWEEL = "\u0640"
_OPERATORS = {"sin", "cos", "tan", "log", "ln", "exp", "lim", "max", "min", "arg", "det"}


def words(text: str) -> list[str]:
    """Runs of letters, numbers, and single characters of the scripts without spaces.

    Case, compatibility forms, invisible characters and Arabic's stretching stroke are ignored.
    """
    text = unicodedata.normalize("NFKC", text).casefold().replace(_TATWEEL, "")
    return _WORD.findall("".join(c for c in text if unicodedata.category(c) != "Cf"))


def _printed(command: re.Match[str]) -> str:
    """The letters that a LaTeX command prints."""
    with suppress(KeyError):
        name = command[1].removeprefix("var").upper().replace("LAMBDA", "LAMDA")
        return f" {unicodedata.lookup(f'GREEK SMALL LETTER {name}')} "
    return f" {command[1]} " if command[1] in _OPERATORS else " "


def compare(reading: readings.Reading, text: str) -> tuple[int, Counter[str]]:
    """How many words the reading has, and those that `text` lacks.

    Notations divide an equation into words differently, so each of its letters and digits counts
    as one. They are sought in what is left of `text` when the other words have been taken out.
    """
    if reading.equations:
        text = re.sub(r"\\(?:begin|end)\{\w+\*?\}", " ", text)
        text = re.sub(r"\\([A-Za-z]+)", _printed, text)
    wanted, found = Counter(words(reading.text)), Counter(words(text))
    symbols = Counter(filter(str.isalnum, "".join(words(reading.equations))))
    spare = " ".join((found - wanted).elements())
    # Inside a word, poppler's reversed lam-alef cannot be told from a true alef-lam.
    turned = Counter(re.sub(f"({readings.LAM})({readings.ALEF})", r"\2\1", spare).split())
    missing = (wanted - found - turned) + (symbols - Counter(spare))
    return wanted.total() + symbols.total(), missing


_Result = tuple[dict[Path, str], dict[Path, str], dict[Path, list[str]]]
"""By file: its text, why it was refused, and its warnings."""


def _indexed(folder: Path, pdf_loader: PDFLoader | None) -> _Result:
    texts = {}
    with RAG(pdf_loader=pdf_loader) as rag:
        report = rag.sync(folder)
        hits = rag.retrieve("text", k=max(len(rag.store), 1))
        stored = {(hit.metadata["source"], hit.text) for hit in hits}
        # A chunk that a page repeats is stored once, and stands for each of its places.
        for path in report.added:
            chunks = rag._indexer.chunks(load_document(path, pdf_loader=pdf_loader), path)
            texts[Path(path)] = "\n".join(c.text for c in chunks if (path, c.text) in stored)
    refused = {folder / path: reason for path, reason in report.skipped.items()}
    warnings = {folder / path: told for path, told in report.warnings.items()}
    return texts, refused, warnings


def _loaded(paths: list[Path], pdf_loader: PDFLoader | None) -> _Result:
    texts, refused = {}, {}
    for path in paths:
        try:
            texts[path] = "\n".join(d.text for d in load_document(path, pdf_loader=pdf_loader))
        except InfernaError as error:
            refused[path] = str(error)
    return texts, refused, {}


def row(*cells: object) -> None:
    print("", *cells, "", sep=" | ")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.coverage", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--load-only", action="store_true", help="skip chunking and embedding")
    parser.add_argument("--pdf-backend")
    parser.add_argument("--missing", action="store_true", help="list the words that are lost")
    args = parser.parse_args()
    folder = args.folder.resolve()
    found = (path for path in sorted(folder.rglob("*")) if path.is_file())
    paths = [path for path in found if "/." not in f"/{path.relative_to(folder).as_posix()}"]
    if not paths:
        parser.error(f"{folder} has no files")
    loader = PDFLoader(args.pdf_backend) if args.pdf_backend else None
    expected = readings.read(paths)
    texts, refused, warnings = (
        _loaded(paths, loader) if args.load_only else _indexed(folder, loader)
    )

    kinds, failed = defaultdict(list), []
    row("File", "Words", "Indexed", "Notes")
    for path in paths:
        name, kind, text = path.relative_to(folder), path.suffix.lower(), texts.get(path, "")
        notes = [f"refused: {refused[path]}"] if path in refused else warnings.get(path, [])
        notes = [" ".join(note.replace(str(path), str(name)).split()) for note in notes]
        total, missing = compare(expected.get(path, readings.Reading("")), text)
        if not total:
            why = "no typed words" if path in expected else "no independent reading"
            row(name, "-", "-", "; ".join([f"{why}, {len(words(text))} indexed", *notes]))
            continue
        kept = total - missing.total()
        kinds[kind].append((kept, total))
        if kept / total < _FLOORS.get(kind, 0) and not (path in refused and kind in _MAY_REFUSE):
            failed.append(str(name))
        if args.missing and missing and path not in refused:
            lost = (word if n == 1 else f"{word}*{n}" for word, n in missing.most_common())
            notes.append(f"missing: {' '.join(lost)}")
        row(name, total, f"{kept / total:.1%}", "; ".join(notes))

    print()
    row("Kind", "Files", "Words", "Indexed", "Worst file")
    for kind, scores in sorted(kinds.items()):
        kept, total = map(sum, zip(*scores, strict=True))
        row(kind, len(scores), total, f"{kept / total:.1%}", f"{min(a / b for a, b in scores):.1%}")
    if failed:
        sys.exit(f"Under the floor: {', '.join(failed)}")


if __name__ == "__main__":
    main()
