"""How often an answer cites, whether it cites the right source, and whether it gets worse.

It asks those of `benches.questions` whose answer the index finds. The model sees the right chunk
among two wrong ones, in each place by turns, so a guess is right one time in three. For every
third question it also sees three wrong ones, where it should say that they do not tell.
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from inferna.rag import RAG, Hit, HybridStore

from .coverage import row
from .questions import Question, _questions

_DENIAL = re.compile(r"\b(not|no|cannot|sorry)\b|n't", re.IGNORECASE)


class _Shown(RAG):
    hits: list[Hit]

    def retrieve(self, *_: Any, **__: Any) -> list[Hit]:
        return self.hits


def _cases(store: HybridStore, every: int) -> Iterator[tuple[Question, list[Hit], int | None]]:
    """Each question, its sources, and the number of the right one."""
    count = 0
    for question in _questions()[::every]:
        hits = store.search(question.text, 15)
        right = [hit for hit in hits if question.is_hit(hit)][:1]
        wrong = [hit for hit in hits if not question.is_answered(hit.text)][:3]
        if right and len(wrong) == 3:
            at = count % 3
            count += 1
            yield question, [*wrong[:at], *right, *wrong[at:2]], at + 1
            if not at:
                yield question, wrong, None


def _tally(rag: _Shown, question: Question, right: int | None, cite: bool) -> dict[str, bool]:
    request = rag._prepare(question.text, {"cite": cite, "temperature": 0, "max_tokens": 60})
    reply = rag.llm.chat(request.messages, **request.options)
    answer = request.answer(reply)
    print(right, repr(answer.text), file=sys.stderr, flush=True)
    text = re.sub(r"\[[\d, ]+\]", " ", answer.text)
    if right is None:
        denies = bool(_DENIAL.search(text))
        return {"Unanswerable": True, "Says so": denies, "Yet cites": denies and bool(answer.cited)}
    is_right = question.is_answered(text)
    return {
        "Answerable": True,
        "Cites": bool(answer.cited),
        "By itself": bool(answer.cited) and answer.text == reply,
        "Only the right source": list(answer.cited) == [right],
        "Right answer": is_right,
        "Right answer and source": is_right and list(answer.cited) == [right],
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.citations", description=__doc__)
    parser.add_argument("db", type=Path, help="the index that `benches.questions --db` made")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--every", type=int, default=1, help="ask only every nth question")
    parser.add_argument("-t", "--threads", type=int)
    args = parser.parse_args()
    with HybridStore(args.db) as store:
        cases = list(_cases(store, args.every))
        for model in args.models:
            with _Shown(generation_model=model, store=store, n_threads=args.threads) as rag:
                for cite in (True, False):
                    counts: Counter[str] = Counter()
                    for question, rag.hits, right in cases:
                        counts.update(_tally(rag, question, right, cite))
                    row(model, f"cite={cite}", *(f"{k}: {int(n)}" for k, n in counts.items()))


if __name__ == "__main__":
    main()
