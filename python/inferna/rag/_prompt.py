"""Fits sources and history into the model's context length."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from ..errors import InvalidArgumentError
from ..llm import LLM
from . import _citations
from ._documents import Hit
from ._places import cited

Message = Mapping[str, Any]
SYSTEM = "Answer the question from the sources. If they do not give the answer, say so."
_REPLY_TOKENS = 512


def label(hit: Hit, whole_path: bool = False) -> str:
    """Where a chunk is from."""
    source = str(hit.metadata["source"])
    return ", ".join([source if whole_path else PurePath(source).name, *cited(hit.metadata)])


def fit(
    llm: LLM,
    question: str,
    hits: list[Hit],
    history: Sequence[Message],
    system: str,
    options: dict[str, Any],
    cite: bool = False,
) -> tuple[list[Message], list[Hit]]:
    """The messages, and the hits that are in them. History takes at most half of the room."""
    if cite:
        system = f"{system} {_citations.INSTRUCTION}".lstrip()
        history = [_citations.uncited(turn) for turn in history]

    def quoted(hit: Hit) -> str:
        text = f"{label(hit)}\n{hit.text}"
        return _citations.disarmed(text) if cite else text

    def messages(turns: Sequence[Message], sources: list[Hit]) -> list[Message]:
        shown = "\n\n".join(f"[{number}] {quoted(hit)}" for number, hit in enumerate(sources, 1))
        asked = f"Sources:\n\n{shown or 'There are none.'}\n\nQuestion: {question}"
        return [
            *([{"role": "system", "content": system}] if system else []),
            *turns,
            {"role": "user", "content": asked},
        ]

    def size(turns: Sequence[Message], sources: list[Hit]) -> int:
        return llm.count_tokens(messages(turns, sources), **options)

    reply = (
        options.get("max_tokens")
        or llm._options.get("max_tokens")
        or min(_REPLY_TOKENS, llm.n_ctx // 4)
    )
    room = llm.n_ctx - min(reply, llm.n_ctx // 2)
    bare = size([], [])
    kept: Sequence[Message] = []
    for start in reversed(range(len(history))):
        if history[start].get("role") == "user":
            if size(history[start:], []) > (room + bare) // 2:
                break
            kept = history[start:]
    sources: list[Hit] = []
    for hit in hits:
        if size(kept, [*sources, hit]) <= room:
            sources.append(hit)
    if hits and not sources:
        raise InvalidArgumentError(
            f"n_ctx: {llm.n_ctx} tokens do not hold a source, the question and a reply; "
            "raise it, or lower chunk_size"
        )
    return messages(kept, sources), sources
