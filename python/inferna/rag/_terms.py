"""The form in which the keyword index holds a text."""

import re
import unicodedata

# Scripts with no spaces between words.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
)
_CHARACTER = re.compile(f"[{UNSPACED}]")
_BROKEN_WORD = re.compile(r"(?<![^\W\d])([^\W\d]+)[-\u2010][ \t]*\r?\n[ \t]*([^\W\d]+)")


def folded(text: str) -> str:
    """Without ligatures, full-width forms and soft hyphens."""
    # The tables of this old version are in every Python, so no upgrade changes the result.
    return unicodedata.ucd_3_2_0.normalize("NFKC", text).replace("\xad", "")


def spaced(text: str) -> str:
    return _CHARACTER.sub(r" \g<0> ", text)


def indexed(text: str) -> str:
    """A row is deleted by giving this again, so any change to it needs a migration.

    A hyphen at a line's end may or may not belong to its word, so both forms are there.
    """
    text = folded(text)
    return spaced(" ".join([text, *map("".join, _BROKEN_WORD.findall(text))]))
