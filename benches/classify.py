"""Compares `classify` with `choices`, and with transformers' zero-shot pipeline."""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import inferna

from . import labelled, peer

_PEER = "facebook/bart-large-mnli"
_MODELS = ["smollm2:360m", "smollm2:1.7b", "ibm-granite/granite-4.0-350m", _PEER]

_Sets = dict[str, list[tuple[str, str]]]
_Method = Callable[[list[str], list[str]], list[str]]


def _classified(llm: inferna.LLM, texts: list[str], labels: list[str]) -> list[str]:
    return [result.label for result in llm.classify(texts, labels, progress=False)]


def _chosen(llm: inferna.LLM, texts: list[str], labels: list[str]) -> list[str]:
    question = f"Classify the text as {', '.join(labels[:-1])} or {labels[-1]}."
    template = question + " Answer with the label only.\n\nText: {text}"
    return [*llm.batch(texts, template=template, choices=labels, temperature=0, progress=False)]


def _report(title: str, method: _Method, sets: _Sets) -> None:
    shares, began = [], time.perf_counter()
    for rows in sets.values():
        found = method([text for text, _ in rows], sorted({label for _, label in rows}))
        shares.append(statistics.mean(a == b for a, (_, b) in zip(found, rows, strict=True)))
    rate = sum(map(len, sets.values())) / (time.perf_counter() - began)
    cells = (f"{share:.0%}" for share in [*shares, statistics.mean(shares)])
    print("", title, *cells, f"{rate:.1f}", "", sep=" | ", flush=True)


def _cost_of_labels(llm: inferna.LLM, rows: list[tuple[str, str]]) -> float:
    """The time with all of a set's labels, as a multiple of that with one."""
    texts, labels = [text for text, _ in rows], sorted({label for _, label in rows})

    def seconds(count: int) -> float:
        llm.clear_prefix_cache()
        began = time.perf_counter()
        _classified(llm, texts, labels[:count])
        return time.perf_counter() - began

    return statistics.median(seconds(len(labels)) / seconds(1) for _ in range(3))


def _peer(sets: _Sets) -> None:
    python = peer.environment("embeddings", ["sentence-transformers"])
    command = [str(python), str(Path(__file__).with_name("classify_peer.py")), _PEER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as it:

        def method(texts: list[str], labels: list[str]) -> list[str]:
            assert it.stdout
            print(json.dumps([texts, labels]), file=it.stdin, flush=True)
            return list(json.loads(it.stdout.readline()))

        method(["Hello", "Goodbye"], ["a", "b"])
        _report(f"{_PEER} | transformers", method, sets)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.classify", description=__doc__)
    parser.add_argument("nltk_data", type=Path, help="the folder that has corpora/")
    parser.add_argument("-m", "--models", nargs="+", default=_MODELS)
    args = parser.parse_args()
    sets = labelled.load(args.nltk_data)
    print("", "Model", "Method", *sets, "Mean", "Rows a second", "", sep=" | ")
    for name in args.models:
        if name == _PEER:
            _peer(sets)
            continue
        with inferna.LLM(name) as llm:
            _report(f"{name} | `choices`", partial(_chosen, llm), sets)
            _report(f"{name} | `classify`", partial(_classified, llm), sets)
            if name == _MODELS[0]:
                print(
                    f"Four labels take {_cost_of_labels(llm, sets['Reuters']):.2f}x as long as one"
                )


if __name__ == "__main__":
    main()
