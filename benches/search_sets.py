"""Makes sets for `benches.search` from the translations in Debian's packages. It needs apt.

  faq-*   The Debian FAQ: each question, and the start of its answer
  help-*  GNOME's help: each page's summary, and the start of its text
  keys-*  The settings of GNOME, MATE and Evolution: each key's summary, and its description

The texts are the work of those projects' writers and translators, under their own licences.
"""

import argparse
import gettext
import html
import json
import random
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

_MATE = "caja marco pluma eom mate-panel mate-desktop mate-terminal mate-power-manager"
_PACKAGES = [
    *(f"debian-faq{suffix}" for suffix in ("", "-de", "-ja", "-ko", "-ru", "-zh-cn")),
    *(f"{name}-common" for name in [*_MATE.split(), "evolution"]),
    "gnome-user-docs",
    "gsettings-desktop-schemas",
]
_MALLARD = "{http://projectmallard.org/1.0/}"
_MAX_PAIRS, _MAX_CHARS, _MAX_BYTES = 200, 500, 1000

# An id that translations share, a question, and its paragraph.
Pairs = Iterator[tuple[str, str, str]]


def _line(*texts: str) -> str:
    return " ".join("".join(texts).split())


def _is_english(text: str) -> bool:
    found = re.findall(r"\b(the|and|you|your|of|is|how|what|to)\b", text.lower())
    return len(found) > 0.06 * len(re.findall(r"\w+", text))


def _faq(share: Path, language: str) -> Pairs:
    for file in sorted((share / "doc/debian/FAQ").rglob(f"*.{language}.html")):
        page = file.read_text("utf-8").partition('<div class="navfooter"')[0]
        parts = re.split(r'<h[23] class="title">(.*?)</h[23]>', page, flags=re.DOTALL)
        texts = [_line(html.unescape(re.sub("<[^>]+>", "", part))) for part in parts]
        for heading, body in zip(texts[1::2], texts[2::2], strict=True):
            if (match := re.match(r"([\d.]+) (.*)", heading)) and len(body) > 40:
                yield match[1], match[2], body


def _help(share: Path, language: str) -> Pairs:
    folder = share / "help" / ("C" if language == "en" else language) / "gnome-help"
    for file in sorted(folder.glob("*.page")):
        page = ElementTree.parse(file).getroot()
        summary = page.find(f"{_MALLARD}info/{_MALLARD}desc")
        parts = [it for it in page if it.tag not in (f"{_MALLARD}info", f"{_MALLARD}comment")]
        texts = [_line(*it.itertext()) for part in parts for it in part.iter(f"{_MALLARD}p")]
        body = " ".join(text for text in texts if language == "en" or not _is_english(text))
        if summary is not None and len(body) > 80:
            yield file.name, _line(*summary.itertext()), body


def _keys(share: Path, language: str) -> Pairs:
    catalogue = gettext.NullTranslations()
    for file in sorted((share / "locale" / language).rglob("*.mo")):
        with file.open("rb") as opened:
            catalogue.add_fallback(gettext.GNUTranslations(opened))
    files = sorted((share / "glib-2.0/schemas").glob("*.gschema.xml"))
    keys = [(file.name, key) for file in files for key in ElementTree.parse(file).iter("key")]
    random.Random(0).shuffle(keys)
    for name, key in keys:
        english = [_line(key.findtext(tag, "")) for tag in ("summary", "description")]
        summary, body = map(catalogue.gettext, english)
        is_translated = language == "en" or not {summary, body} & {*english}
        if all(english) and len(english[1]) > 70 and is_translated:
            yield f"{name} {key.get('name')}", summary, body


def _write(file: Path, pairs: Pairs, language: str) -> None:
    seen: set[str] = set()
    paragraphs = []
    for key, question, body in pairs:
        start = body[:_MAX_CHARS].encode()[:_MAX_BYTES].decode(errors="ignore")
        is_translated = language == "en" or not (_is_english(question) or _is_english(body))
        if question and is_translated and not seen & {question, start}:
            seen |= {question, start}
            paragraphs.append({"context": start, "qas": [{"id": key, "question": question}]})
    file.write_text(json.dumps({"data": [{"paragraphs": paragraphs[:_MAX_PAIRS]}]}))


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benches.search_sets",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["apt-get", "download", *_PACKAGES], cwd=scratch, check=True)
        for package in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, scratch], check=True)
        for name, read, languages in [
            ("faq", _faq, "en de ja ko ru zh-cn"),
            ("help", _help, "en de el fa ja ko ru vi zh_CN"),
            ("keys", _keys, "en ar el hi th tr vi zh_CN"),
        ]:
            for language in languages.split():
                pairs = read(Path(scratch, "usr/share"), language)
                _write(folder / f"{name}-{language[:2]}.json", pairs, language)


if __name__ == "__main__":
    main()
