"""A model on a server, in the shape that an agent needs."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload
from urllib.parse import urlsplit

from .. import _media
from .._arguments import Messages
from ..errors import InvalidArgumentError, ModelNotFoundError
from ..integrations.openai_compat import OpenAICompatibleClient
from ..options import GenerationOptions
from ._model import ChatModel
from ._remote_http import Connection, Exchange, Json, NoSuchRouteError
from ._remote_replies import Assembly, AsyncRemoteStream, RemoteReply, RemoteStream
from ._remote_requests import for_inferna, for_others, most_tokens

if TYPE_CHECKING:
    import openai

_DEFAULT_N_CTX = 8192
_CHAT = "/chat/completions"
_COUNT = "/chat/completions/count_tokens"
# As vLLM, OpenRouter, Groq and llama-server name it.
_CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window", "n_ctx")
_NOT_FOR_TEXT = re.compile("embed|rerank|whisper|tts", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class _Facts:
    name: str
    n_ctx: int
    tool_format: str | None
    sees_pictures: bool
    is_inferna: bool


class RemoteModel:
    """A model behind an OpenAI-compatible API. Threads and tasks can share it.

    The server is asked about the model at its first use. On `inferna serve`, prompts, constraints
    and counts are those of an `LLM`. Any other server gets only the fields that OpenAI defines.

    Args:
        server: A URL, an `openai.OpenAI` or an `openai.AsyncOpenAI`. A URL with no path gets `/v1`.
        model: The model's name. By default, the server's only model for text.
        api_key: The key for a URL. None is read from the environment.
        n_ctx: The most tokens of prompt and reply. By default what the server says, or 8,192.
    """

    def __init__(
        self,
        server: str | openai.OpenAI | openai.AsyncOpenAI,
        model: str | None = None,
        *,
        api_key: str | None = None,
        n_ctx: int | None = None,
    ) -> None:
        if isinstance(server, OpenAICompatibleClient):
            raise InvalidArgumentError("server: this client's model is in the process; use its llm")
        if model is not None and not (isinstance(model, str) and model):
            raise InvalidArgumentError("model: must be a model's name")
        if n_ctx is not None and not (type(n_ctx) is int and n_ctx >= 16):
            raise InvalidArgumentError("n_ctx: must be a whole number, at least 16")
        self._connection = Connection(server, api_key)
        self._model, self._n_ctx = model, n_ctx
        self._known: _Facts | None = None

    @property
    def name(self) -> str:
        """The model's name on the server."""
        return self._model or self._facts.name

    @property
    def n_ctx(self) -> int:
        """The most tokens that a prompt and its reply may have together."""
        return self._facts.n_ctx

    @property
    def tool_format(self) -> str | None:
        """As an `LLM`'s. It is `openai` on another server, which writes and reads calls itself."""
        return self._facts.tool_format

    @property
    def sees_pictures(self) -> bool:
        """Whether it takes images in messages. It is true if the server does not say."""
        return self._facts.sees_pictures

    @property
    def is_constrained(self) -> bool:
        """Whether the server is `inferna serve`, which takes `grammar` and the other options."""
        return self._facts.is_inferna

    def count_tokens(self, messages: Messages, **options: Unpack[GenerationOptions]) -> int:
        """The size of a prompt: exact on `inferna serve`, and elsewhere a high estimate."""
        request = self._request(messages, options)
        if not self.is_constrained:
            return most_tokens(request)
        return int(self._connection.fetch(_COUNT, request)["input_tokens"])

    @overload
    def chat(
        self,
        messages: Messages,
        *,
        stream: Literal[False] = False,
        **options: Unpack[GenerationOptions],
    ) -> RemoteReply: ...

    @overload
    def chat(
        self, messages: Messages, *, stream: Literal[True], **options: Unpack[GenerationOptions]
    ) -> RemoteStream: ...

    def chat(
        self, messages: Messages, *, stream: bool = False, **options: Unpack[GenerationOptions]
    ) -> RemoteReply | RemoteStream:
        """Answers a conversation. With `stream`, returns an iterator over the answer's pieces."""
        pieces = RemoteStream(*self._prepare(messages, options)())
        return pieces if stream else pieces.response()

    async def achat(self, messages: Messages, **options: Unpack[GenerationOptions]) -> RemoteReply:
        """As `chat`, without blocking the event loop. Cancelling the task drops the connection."""
        return await self.astream(messages, **options).response()

    def astream(
        self, messages: Messages, **options: Unpack[GenerationOptions]
    ) -> AsyncRemoteStream:
        """A reply to be read with `async for`. The first read sends the request."""
        given = _media.snapshot(messages)
        return AsyncRemoteStream(lambda: self._prepare(given, options))

    def _request(self, messages: Messages, options: Mapping[str, Any]) -> Json:
        write = for_inferna if self.is_constrained else for_others
        return {"model": self.name, **write(messages, options)}

    def _prepare(
        self, messages: Messages, options: Mapping[str, Any]
    ) -> Callable[[], tuple[Exchange, Assembly]]:
        request = self._request(messages, options)
        # A blocking client can be interrupted only once the answer has begun, so all are streamed.
        request |= {"stream": True, "stream_options": {"include_usage": True}}
        host = urlsplit(self._connection.url).hostname or ""
        # OpenAI's newer models refuse the old name, and some other servers ignore the new one.
        if "max_tokens" in request and host.endswith((".openai.com", ".openai.azure.com")):
            request["max_completion_tokens"] = request.pop("max_tokens")
        return lambda: (self._connection.start(_CHAT, request), Assembly(self.is_constrained))

    @property
    def _facts(self) -> _Facts:
        # In Python 3.11 a `cached_property` would make every model wait for one slow server.
        self._known = self._known or self._discover()
        return self._known

    def _discover(self) -> _Facts:
        cards = self._cards()
        name = self._model or self._only_text_model(cards)
        # A server with one model may answer to any name.
        named = [card for card in cards if card["id"] == name] or cards
        if not named or any(card.get("owned_by") != "inferna" for card in named):
            return _foreign(name, named[0] if len(named) == 1 else {}, self._n_ctx)
        # Until a model is loaded, its card has only what its file says.
        probe = {"model": name, "messages": [{"role": "user", "content": "."}]}
        loaded = self._connection.fetch(_COUNT, probe)
        if self._n_ctx and self._n_ctx > loaded["n_ctx"]:
            raise InvalidArgumentError(f"n_ctx: the server's model holds only {loaded['n_ctx']}")
        return _Facts(
            name=name,
            n_ctx=self._n_ctx or loaded["n_ctx"],
            tool_format=loaded["tool_format"],
            sees_pictures=loaded["vision"],
            is_inferna=True,
        )

    def _cards(self) -> list[Json]:
        try:
            cards = self._connection.fetch("/models").get("data")
        except NoSuchRouteError as error:
            if self._model:
                return []
            raise InvalidArgumentError(f"model: name one, since none is listed: {error}") from None
        cards = cards if isinstance(cards, list) else []
        return [card for card in cards if isinstance(card, dict) and type(card.get("id")) is str]

    def _only_text_model(self, cards: list[Json]) -> str:
        names: list[str] = [card["id"] for card in cards if _is_for_text(card)]
        url = self._connection.url
        if not names:
            raise ModelNotFoundError(f"model: {url} lists none for text")
        if len(names) > 1:
            raise InvalidArgumentError(f"model: name one of those at {url}: {', '.join(names)}")
        return names[0]

    def __repr__(self) -> str:
        return f"RemoteModel({self._connection.url!r}, {self._model!r})"


def _is_for_text(card: Json) -> bool:
    if card.get("owned_by") == "inferna":
        return card.get("kind") == "text"
    return not _NOT_FOR_TEXT.search(card["id"])


def _foreign(name: str, card: Json, n_ctx: int | None) -> _Facts:
    nested = [card.get("meta"), card.get("architecture")]
    said = {k: v for part in (card, *nested) if isinstance(part, dict) for k, v in part.items()}
    sizes = (size for field in _CONTEXT_FIELDS if type(size := said.get(field)) is int and size > 0)
    inputs = said.get("input_modalities")
    return _Facts(
        name=name,
        n_ctx=n_ctx or min(sizes, default=_DEFAULT_N_CTX),
        tool_format="openai",
        sees_pictures=not isinstance(inputs, list) or "image" in inputs,
        is_inferna=False,
    )


def as_model(llm: Any, model: str | None) -> ChatModel:
    """What an agent was given, as a model. `model` chooses among those of a URL or a client."""
    # A program that has a client has imported the package, and any other need not have it.
    # Importing it again waits for a thread that is still doing so.
    package = sys.modules.get("openai") and import_module("openai")
    is_client = package and isinstance(llm, package.OpenAI | package.AsyncOpenAI)
    if is_client or (isinstance(llm, str) and llm.lower().startswith(("http://", "https://"))):
        return RemoteModel(llm, model)
    local: ChatModel = llm.llm if isinstance(llm, OpenAICompatibleClient) else llm
    if isinstance(llm, str):
        raise InvalidArgumentError("llm: a text must be an http or https URL; LLM loads a model")
    if not (hasattr(local, "chat") and hasattr(local, "count_tokens")):
        raise InvalidArgumentError(
            f"llm: must be an LLM, a URL or an openai client, not {type(llm).__name__}"
        )
    if model is not None:
        raise InvalidArgumentError("model: is only for a URL or an openai client")
    return local
