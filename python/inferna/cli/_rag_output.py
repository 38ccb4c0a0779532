"""What `inferna rag` prints: answers and the chunks that it finds."""

from __future__ import annotations

import argparse
import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ..errors import InvalidArgumentError
from ._session import Session

if TYPE_CHECKING:
    from ..rag import RAG, Hit, RAGResponse


def print_hits(hits: Mapping[int, Hit], quotes: bool, otherwise: str) -> None:
    from ..rag._prompt import label

    for number, hit in hits.items():
        quote = f" ({hit.score:.2f})\n    {' '.join(hit.text.split())}" if quotes else ""
        print(f"[{number}] {label(hit, whole_path=True)}{quote}", flush=True)
    if not hits:
        print(otherwise, flush=True)


def print_json(question: str, hits: list[Hit], **answer: object) -> None:
    line = {"question": question, **answer, "hits": [asdict(hit) for hit in hits]}
    # In ASCII, since no other form of JSON survives every encoding that stdout may have.
    print(json.dumps(line), flush=True)


class Conversation(Session):
    def __init__(
        self, rag: RAG, search: dict[str, Any], options: dict[str, Any], args: argparse.Namespace
    ) -> None:
        output = "whole" if args.stream is False else "stream"
        super().__init__(rag.llm, options, args.system, output)
        self._rag = rag
        self._search = search
        self._cites, self._quotes, self._json = bool(args.cite), args.sources, args.json

    def attach(self, *parts: dict[str, str]) -> None:
        raise InvalidArgumentError("questions about documents take no pictures or recordings")

    def _add(self, turn: dict[str, Any]) -> None:
        text = turn["content"]
        if isinstance(text, list):
            text = "\n".join(part.get("text", "") for part in text)
        asked = {"history": self.turns, "system": self.system, "cite": self._cites}
        request = self._rag._prepare(text, {**self._search, **asked, **self.options})
        if self._json:
            reply = self._llm.chat(request.messages, **request.options)
            self._stats.append(reply.stats)
        else:
            options, self.options = self.options, request.options
            try:
                reply = self._answer(request.messages)
            finally:
                self.options = options
        answer = request.answer(reply)
        self.turns += [{"role": "user", "content": text}, answer.text.message]
        self._show(text, answer)

    def _show(self, question: str, answer: RAGResponse) -> None:
        if self._json:
            text = answer.text
            fields = {"reasoning": text.reasoning, "finish_reason": text.finish_reason}
            cited = {"cited": list(answer.cited)} if self._cites else {}
            print_json(question, answer.sources, answer=text, **fields, **cited)
        else:
            print("\nCited:" if self._cites else "\nSources:")
            hits = answer.cited if self._cites else dict(enumerate(answer.sources, 1))
            print_hits(hits, self._quotes, otherwise="None.")
