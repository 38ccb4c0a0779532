"""A client in the shape of OpenAI's, with the model in this process and no socket."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, Unpack

from .. import _media, _native, errors
from .._arguments import ModelName
from .._closing import Closing
from .._exit import close_at_exit
from ..llm import LLM
from ..models import DEFAULT_MODEL
from ..options import Options
from ..server import ServerConfig

__all__ = ["OpenAIClient", "OpenAICompatibleClient"]

# The fields that the wire leaves out, and OpenAI's objects have as None.
_OPTIONAL = {
    "content",
    "role",
    "tool_calls",
    "reasoning_content",
    "refusal",
    "usage",
    "logprobs",
    "system_fingerprint",
}


class Record(dict[str, Any]):
    """Part of an answer. Its fields are also attributes, and it can go back in a request."""

    def __getattr__(self, name: str) -> Any:
        if name == "output_text" and "output" in self:
            parts = (
                part
                for item in self["output"]
                if item["type"] == "message"
                for part in item["content"]
            )
            return "".join(part["text"] for part in parts)
        if name not in self and name not in _OPTIONAL:
            raise AttributeError(name)
        return self.get(name)

    def model_dump(self) -> dict[str, Any]:
        """As plain data."""
        return dict(json.loads(json.dumps(self)))

    to_dict = model_dump


def _read(document: bytes) -> Record:
    record: Record = json.loads(document, object_hook=Record)
    error = record.get("error") or record.get("response", {}).get("error")
    if not error:
        return record
    if error.code == "context_length_exceeded":
        raise errors.ContextOverflowError(error.message, error.n_prompt_tokens, error.n_ctx)
    if error.code == "model_not_found":
        raise errors.InvalidArgumentError("embedding_model: give the client one, to embed")
    kinds = {
        "invalid_request_error": errors.InvalidArgumentError,
        "rate_limit_error": errors.QueueFullError,
    }
    raise kinds.get(error.get("type"), errors.EngineError)(error.message)


class EventStream(Closing):
    """An iterator over the chunks of an answer. Closing or dropping it stops the work."""

    def __init__(self, exchange: _native.Exchange, first: bytes, owner: object) -> None:
        self._exchange, self._owner = exchange, owner
        self._lines = first.splitlines()

    def __iter__(self) -> Iterator[Record]:
        return self

    def __next__(self) -> Record:
        try:
            while True:
                while self._lines:
                    if (line := self._lines.pop(0)).startswith(b"data: {"):
                        return _read(line.removeprefix(b"data: "))
                if (piece := self._exchange.next()) is None:
                    raise StopIteration
                self._lines = piece.splitlines()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Stops the work."""
        self._exchange.cancel()


class OpenAICompatibleClient(Closing):
    """Has `create` on `chat.completions`, `completions`, `responses` and `embeddings`. They take
    and give what the server's routes do, and raise inferna's errors.

    Args:
        model_path: A model's name, or an `LLM` to share.
        embedding_model: The name of the model for `embeddings`.
        allow_media: The folders and origins whose images a message may name. Otherwise it has
            to carry them.
        **options: Those of `LLM`.
    """

    def __init__(
        self,
        model_path: ModelName | LLM = DEFAULT_MODEL,
        *,
        embedding_model: ModelName | None = None,
        allow_media: Sequence[str | os.PathLike[str]] = (),
        **options: Unpack[Options],
    ) -> None:
        if isinstance(model_path, LLM) and options:
            raise errors.InvalidArgumentError(f"{min(options)}: give it to the LLM")
        self._sources = _native.MediaSources(allow_media)
        self._owns = not isinstance(model_path, LLM)
        self.llm = model_path if isinstance(model_path, LLM) else LLM(model_path, **options)
        config = ServerConfig(
            self.llm,
            models=[embedding_model] if embedding_model else [],
            idle_timeout=0,
            max_requests=1 << 16,
            max_body_mb=1024,
            allow_media=[os.fspath(place) for place in allow_media],
        )
        self._server = _native.Server.in_process(config._settings())
        close_at_exit(self)

    def _route(self, path: str) -> Any:
        return SimpleNamespace(create=partial(self._create, f"/v1/{path}"))

    @property
    def chat(self) -> Any:
        """Has `completions`."""
        return SimpleNamespace(completions=self._route("chat/completions"))

    @property
    def completions(self) -> Any:
        """Continues texts."""
        return self._route("completions")

    @property
    def responses(self) -> Any:
        """Answers a list of items."""
        return self._route("responses")

    @property
    def embeddings(self) -> Any:
        """Turns texts into vectors."""
        return self._route("embeddings")

    def _create(
        self, path: str, *, extra_body: Mapping[str, Any] | None = None, **fields: Any
    ) -> Record | EventStream:
        if "messages" in fields:
            fields["messages"] = _media.from_others(fields["messages"], self._sources)
        exchange = self._server.exchange(path, fields | dict(extra_body or {}))
        try:
            if (first := exchange.next()) is None:
                raise errors.ClosedError("the client is closed")
        except BaseException:
            exchange.cancel()
            raise
        return _read(first) if first.startswith(b"{") else EventStream(exchange, first, self)

    def close(self) -> None:
        """Ends any requests, and frees the models that it loaded."""
        self._server.close()
        if self._owns:
            self.llm.close()


OpenAIClient = OpenAICompatibleClient
