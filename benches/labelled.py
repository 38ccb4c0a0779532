"""Four labelled sets from NLTK's data, each cut to a sample with balanced classes."""

import html
import random
import re
from pathlib import Path

_ROWS = 120
_STORY_WORDS = 40
_TOPICS = {"earn": "earnings", "acq": "acquisitions", "crude": "crude oil", "trade": "trade"}
_QUESTIONS = {"ABBR": "abbreviation", "DESC": "description", "ENTY": "entity", "HUM": "person"}
_QUESTIONS |= {"LOC": "place", "NUM": "number"}


def _lines(file: Path) -> list[str]:
    return file.read_text(encoding="utf-8", errors="replace").splitlines()


def _stories(folder: Path, topic: str) -> list[str]:
    """The start of each story that has only this topic."""
    listed = (line.split() for line in _lines(folder / "cats.txt"))
    stories = (" ".join(_lines(folder / name)) for name, *topics in listed if topics == [topic])
    return [" ".join(html.unescape(story).split()[:_STORY_WORDS]) for story in stories]


def load(nltk_data: Path) -> dict[str, list[tuple[str, str]]]:
    """Each set's texts with their labels, in a seeded order."""
    corpora = nltk_data / "corpora"
    questions = "\n".join(_lines(corpora / "qc/train.txt"))
    classes = {
        "Movie reviews": {
            "positive": _lines(corpora / "sentence_polarity/rt-polarity.pos"),
            "negative": _lines(corpora / "sentence_polarity/rt-polarity.neg"),
        },
        "Subjectivity": {
            "subjective": _lines(corpora / "subjectivity/quote.tok.gt9.5000"),
            "objective": _lines(corpora / "subjectivity/plot.tok.gt9.5000"),
        },
        "Reuters": {name: _stories(corpora / "reuters", code) for code, name in _TOPICS.items()},
        "Questions": {
            name: re.findall(rf"^{code}:\w+ (.*)", questions, re.MULTILINE)
            for code, name in _QUESTIONS.items()
        },
    }
    sets = {}
    for name, texts in classes.items():
        chance = random.Random(name)
        count = _ROWS // len(texts)
        rows = [(t.strip(), label) for label in texts for t in chance.sample(texts[label], count)]
        sets[name] = chance.sample(rows, len(rows))
    return sets
