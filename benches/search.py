"""Whether hybrid search keeps up with the better of its halves, in any language.

Each set is a JSON file in SQuAD's format, such as one language of XQuAD. A paragraph is a chunk,
and a question should find its own. The score is the mean reciprocal rank within the top 10, times
100, or with --top the share that is found.

  A.json          A's questions, in its own paragraphs
  A.json+B.json   the same, in an index that also has B's paragraphs
  A.json:B.json   A's questions in the paragraphs of B, its translation, matched by their ids

`python -m benches.search_sets FOLDER` makes sets in 13 languages.
"""

import argparse
import json
import random
from pathlib import Path
from typing import NamedTuple

from inferna.rag import DEFAULT_MODEL, Embedder, HybridStore

from .coverage import row

_SEARCHES: dict[str, tuple[float, float] | tuple[()]] = {
    "Keywords": (0, 1),
    "Vectors": (1, 0),
    "Hybrid": (),
}


class Paragraph(NamedTuple):
    text: str
    questions: dict[str, str]
    """By their ids."""


def _read(file: str) -> list[Paragraph]:
    return [
        Paragraph(it["context"], {asked["id"]: asked["question"] for asked in it["qas"]})
        for article in json.loads(Path(file).read_bytes())["data"]
        for it in article["paragraphs"]
    ]


def _paragraphs(name: str) -> list[Paragraph]:
    first, *others = name.split("+")
    asking, _, answering = first.partition(":")
    asked = {key: text for it in _read(asking) for key, text in it.questions.items()}
    return [
        *(
            Paragraph(it.text, {key: asked[key] for key in it.questions if key in asked})
            for it in _read(answering or asking)
        ),
        *(Paragraph(it.text, {}) for other in others for it in _read(other)),
    ]


def _ranks(embedder: Embedder, paragraphs: list[Paragraph]) -> list[list[int]]:
    """For each question and search, where its paragraph comes. 0 is not in the top 10."""
    texts = [it.text for it in paragraphs]
    ranks = []
    with HybridStore(None, embedder) as store:
        ids = store.add_texts(texts, vectors=embedder.embed_batch(texts, kind="document"))
        for key, paragraph in zip(ids, paragraphs, strict=True):
            for question in paragraph.questions.values():
                found = [
                    [hit.id for hit in store.search(question, 10, *weights)]
                    for weights in _SEARCHES.values()
                ]
                ranks.append([hits.index(key) + 1 if key in hits else 0 for hits in found])
    return ranks


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benches.search",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sets", nargs="+")
    parser.add_argument("-e", "--embedding-model", default=DEFAULT_MODEL)
    parser.add_argument("--size", type=int, help="divide each set into indexes of this many chunks")
    parser.add_argument("--top", type=int, choices=range(1, 11), metavar="K")
    args = parser.parse_args()
    row("Set", "Questions", *_SEARCHES)
    with Embedder(args.embedding_model, cache_size=1 << 14, truncate=True) as embedder:
        for name in args.sets:
            paragraphs = _paragraphs(name)
            random.Random(0).shuffle(paragraphs)
            size = args.size or len(paragraphs)
            ranks = [
                each
                for start in range(0, len(paragraphs) - size + 1, size)
                for each in _ranks(embedder, paragraphs[start : start + size])
            ]
            scores = (
                sum(rank <= args.top if args.top else 1 / rank for rank in column if rank)
                for column in zip(*ranks, strict=True)
            )
            row(name, len(ranks), *(f"{100 * score / len(ranks):.1f}" for score in scores))


if __name__ == "__main__":
    main()
