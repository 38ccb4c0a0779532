"""How well an embedder reads a query's language, going by its tokenizer."""

import re
import unicodedata

from ._embedder import Embedder
from ._terms import folded

_MAX_CHARS = 500
# An ideograph or a Korean syllable says as much as three letters, and a kana as one and a half.
_IDEOGRAPH = re.compile("[\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff]")
_KANA = re.compile("[\u3040-\u30ff]")
# An Egyptian hieroglyph, which gets the token for what a vocabulary lacks.
_UNKNOWN = "\U00013000"
# Letters for each token. A vocabulary takes 4 or 5 of a language that it was made for, 2 or 3 of
# another in the same script, and spells out any other script.
_SPELLED, _FLUENT = 1.0, 3.5
# Meaning still orders the chunks that have no word of the query.
_LEAST = 0.05


def fluency(embedder: Embedder, query: str) -> float:
    """From nearly 0, if it spells the query out, to 1, if it knows its words."""
    text = "".join(
        character if unicodedata.category(character)[0] in "LM" else " "
        for character in folded(query[:_MAX_CHARS])
    )
    unknown = embedder.tokenize(_UNKNOWN)[-1:]
    letters = tokens = 0.0
    for word in text.split():
        # Some vocabularies have a word only with the space before it.
        pieces = min(embedder.tokenize(word), embedder.tokenize(f" {word}"), key=len)
        size = sum(map(str.isalpha, word))
        size += 2 * len(_IDEOGRAPH.findall(word)) + len(_KANA.findall(word)) // 2
        if any(piece in unknown for piece in pieces):
            # One such token may stand for a whole sentence of Thai.
            tokens += max(size, len(pieces))
        else:
            size = max(size, 4) if len(pieces) == 1 else size
            tokens += len(pieces)
        letters += size
    if not tokens:
        return 1.0
    return min(max((letters / tokens - _SPELLED) / (_FLUENT - _SPELLED), _LEAST), 1.0)
