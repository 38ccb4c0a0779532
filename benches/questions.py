"""How often search finds the answer to a question about real files, and a model then gives it.

The questions and answers in `questions.tsv` are model-labelled, from the files as LibreOffice,
pandoc and poppler show them. The files come from the tests of docling-project/docling (`dl_`) and
mwilliamson/python-mammoth (`mm_`), and from py-pdf/sample-files (`pp_`).

A chunk is a hit if it comes from one of the question's `files`, and holds one of its `answers` and
all of its `context`, such as the names of a cell's row and column. A model is right if its reply
holds one of the `answers`. Both are matched as whole words, ignoring case and punctuation.
"Indexed" is the share of questions that have a hit anywhere in the index, which bounds recall.
"""

import argparse
import re
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from inferna.rag import RAG, Hit, HybridStore

from .coverage import row, words

_SEARCHES: dict[str, tuple[float, float] | tuple[()]] = {
    "Hybrid": (),
    "Keywords": (0, 1),
    "Vectors": (1, 0),
}


def _holds(text: str, phrase: str) -> bool:
    # The only commas that `words` keeps are inside numbers.
    whole, part = (f" {' '.join(words(it))} ".replace(",", "") for it in (text, phrase))
    return part in whole


class Question(NamedTuple):
    files: list[str]
    place: str
    text: str
    answers: list[str]
    context: list[str]

    @property
    def kind(self) -> str:
        return " or ".join(sorted({Path(file).suffix for file in self.files}))

    def is_answered(self, text: str) -> bool:
        return any(_holds(text, answer) for answer in self.answers)

    def is_hit(self, hit: Hit) -> bool:
        return (
            Path(hit.metadata["source"]).name in self.files
            and self.is_answered(hit.text)
            and all(_holds(hit.text, phrase) for phrase in self.context)
        )


def _questions() -> list[Question]:
    lines = Path(__file__).with_suffix(".tsv").read_text("utf-8").splitlines()[1:]
    return [
        Question(files.split("|"), place, text, answers.split("|"), context)
        for files, place, text, answers, *context in (line.split("\t") for line in lines)
    ]


def _recall(store: HybridStore, questions: list[Question]) -> dict[str, list[bool]]:
    everything = store.search("text", max(len(store), 1))
    columns = {"Indexed": [any(map(it.is_hit, everything)) for it in questions]}
    for name, weights in _SEARCHES.items():
        hits = [list(map(it.is_hit, store.search(it.text, 5, *weights))) for it in questions]
        columns |= {f"{name} top {k}": [any(found[:k]) for found in hits] for k in (1, 5)}
    return columns


def _is_right(rag: RAG, question: Question, verbose: bool) -> bool:
    reply = rag.query(question.text, temperature=0, max_tokens=60).text
    # The number of a cited source is not an answer.
    right = question.is_answered(re.sub(r"\[\d{1,2}\]", " ", reply))
    if verbose:
        print("right" if right else "wrong", question.text, repr(reply), flush=True)
    return right


def _report(questions: list[Question], columns: dict[str, list[bool]]) -> None:
    groupings: dict[str, Callable[[Question], str]] = {
        "Kind": lambda it: it.kind,
        "Place": lambda it: it.place,
    }
    for title, group in groupings.items():
        print()
        row(title, "Questions", *columns)
        for name in [*sorted(set(map(group, questions))), "All"]:
            chosen = [n for n, it in enumerate(questions) if name in ("All", group(it))]
            shares = (statistics.mean(column[n] for n in chosen) for column in columns.values())
            row(name, len(chosen), *(f"{share:.0%}" for share in shares))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.questions", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-m", "--models", action="extend", nargs="+", default=[])
    parser.add_argument("-e", "--embedding-model")
    parser.add_argument("--db", type=Path, help="keep the index here, for other runs to share")
    parser.add_argument("--every", type=int, default=1, help="ask only every nth question")
    parser.add_argument("-v", "--verbose", action="store_true", help="show misses and replies")
    args = parser.parse_args()
    questions = _questions()[:: args.every]
    present = {path.name for path in args.folder.rglob("*")}
    if absent := {file for it in questions for file in it.files} - present:
        parser.error(f"{args.folder} lacks {', '.join(sorted(absent))}")
    with RAG(args.embedding_model, db_path=args.db) as index:
        print(index.sync(args.folder), flush=True)
        assert isinstance(index.store, HybridStore)
        columns = _recall(index.store, questions)
        for n, it in enumerate(questions):
            if args.verbose and not columns["Hybrid top 5"][n]:
                print("not found" if columns["Indexed"][n] else "not indexed", it.text)
        for model in args.models:
            with RAG(generation_model=model, store=index.store) as rag:
                columns[model] = [_is_right(rag, it, args.verbose) for it in questions]
    _report(questions, columns)


if __name__ == "__main__":
    main()
