"""The public API of the Rust crates, read from rustdoc's pages.

rustdoc follows re-exports into other crates and leaves out what is hidden. Its JSON needs nightly.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import lxml.html

from . import ROOT

CRATES = ("inferna", "inferna_server")
# The compiler adds to the automatic traits from time to time.
_NOISE = re.compile(r"Freeze|Unpin|UnwindSafe|StructuralPartialEq|TrivialClone|^impl \w+$")


def _text(element):
    for note in element.xpath(".//summary | .//*[@class='code-attribute']"):
        note.drop_tree()
    return " ".join(element.text_content().split()).replace("( ", "(").replace(", )", ")")


def _describe(page):
    declaration = page.xpath("//pre[contains(@class, 'item-decl')]")[0]
    if re.search("private fields|non_exhaustive", declaration.text_content()):
        yield "is open to more fields or variants"
    yield _text(declaration).partition(" {")[0]
    for field in page.xpath("//*[starts-with(@id, 'structfield.') or contains(@id, '.field.')]"):
        owner = field.get("id").partition(".field.")[0] if ".field." in field.get("id") else "field"
        yield f"{owner} {_text(field.find('code'))}"
    headers = "//*[@class='code-header']"
    for header in page.xpath(
        f"//*[@class='variants' or @id='implementations-list']{headers}"
        f" | //*[contains(@id, '-implementations-list') and not(contains(@id, 'blanket'))]//h3"
    ):
        if not _NOISE.search(line := _text(header)):
            yield line


def public_api():
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
    # With the whole workspace, features are those of the other builds, so no engine compiles again.
    cargo = ["cargo", "doc", "--release", "--workspace", "--locked", "--no-deps", "--lib", "-q"]
    subprocess.run([sys.executable, "tools/inferna_build.py", *cargo], cwd=ROOT, check=True)
    for crate in CRATES:
        folder = target / "doc" / crate
        for link in lxml.html.parse(folder / "all.html").xpath("//ul[@class='all-items']//a"):
            page = lxml.html.parse(folder / link.get("href"))
            yield from (f"rust {crate}::{link.text}: {line}" for line in _describe(page))
