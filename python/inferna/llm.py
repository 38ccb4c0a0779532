"""A loaded language model."""

from __future__ import annotations

import json
import os
import time
from collections.abc import AsyncGenerator, Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, Unpack, overload

from . import _arguments, _media, _native
from ._arguments import Messages, ModelName, Prompt
from ._classify import Classification, ClassifyOptions, Labels
from ._classifying import Classifying
from ._exit import close_at_exit
from ._frames import Rows, rows_of
from ._many import BatchOptions, Many, check_slips
from ._option_types import T
from ._pickling import PicklableModel
from ._progress import ProgressBar
from ._template import TEMPLATE_ADVICE, Template
from .errors import InfernaError, InvalidArgumentError
from .models import DEFAULT_MODEL
from .options import GenerationConfig, GenerationOptions, Options
from .response import Response, TokenLogprob, _logprob
from .streams import AsyncStream, OnToken, Stream

if TYPE_CHECKING:
    from ._starting import Starting

__all__ = ["LLM", "EngineStatus", "ResponseCacheInfo"]


class ResponseCacheInfo(NamedTuple):
    """The use of the response cache."""

    hits: int
    misses: int
    maxsize: int
    currsize: int
    ttl: float | None


@dataclass(frozen=True, kw_only=True)
class EngineStatus:
    """What a model is doing, and has done since it was loaded."""

    running: int
    """Requests in the batch."""
    waiting: int
    """Requests waiting for a place in it."""
    context_size: int
    """Tokens that the KV cache holds at its present size."""
    context_used: int
    """Tokens in the KV cache, shared ones counted once."""
    context_bytes: int
    """The memory that the KV cache takes at its present size."""
    prefix_cache_bytes: int
    """The memory of the cached prefixes that are swapped out of the KV cache."""
    media_encoded: int
    """Images, image tiles and audio clips that have been encoded."""
    tokens_processed: int
    """Tokens that have been through the model."""
    steps: int
    """Steps that the model has run."""
    drafted_tokens: int
    """Tokens that speculative decoding proposed."""
    accepted_tokens: int
    """Those of them that were accepted."""
    largest_batch: int
    """The most requests that shared one step."""
    preemptions: int
    """How often a request was preempted because the KV cache was full."""


class LLM(PicklableModel):
    """A language model that any number of threads and tasks can share. Their requests are batched.

    Args:
        model_path: A GGUF file, a Hugging Face folder, a hub id or a short name such as
            `qwen3:4b`. All but a file may end in a type such as `:Q4_K_M`.
        config: Options as an object.
        **options: How to load the model, and defaults for how to generate.
    """

    _model: _native.Model
    _belongs_to_context = False

    def __init__(
        self,
        model_path: ModelName = DEFAULT_MODEL,
        config: GenerationConfig | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._options = _arguments.merge(config, options)
        with ProgressBar() as progress:
            self._model = _native.Model(model_path, _arguments.plain(self._options), progress)
        self._loaded(os.fspath(model_path))
        close_at_exit(self)

    def _loaded(self, name: str) -> None:
        """Notes what tells this model from one that its name may lead to later."""
        self._name = name
        self._source = _arguments.anchored(name)
        self._loaded_at_ns = time.time_ns()
        self._adapter_fingerprints: dict[str, str] = {}
        self._adapter_files: dict[str, Path] = {}
        self._biases: dict[str, list[float]] = {}

    def _settings(self) -> Any:
        if self._belongs_to_context:
            raise InvalidArgumentError("the LLM of a Context cannot be pickled; load one by name")
        return self._source, self._options, self._adapter_files.copy(), self.adapters

    @classmethod
    def _from_settings(cls, settings: Any) -> Self:
        source, options, files, scales = settings
        llm = cls(source, **options)
        for name in llm.adapters.keys() - (scales.keys() - files.keys()):
            llm.unload_adapter(name)
        for name, scale in scales.items():
            if name in files:
                llm.load_adapter(files[name], name)
            llm.set_adapter_scale(name, scale)
        return llm

    @classmethod
    def _around(cls, model: _native.Model, name: str) -> Self:
        llm = cls.__new__(cls)
        llm._options = {}
        llm._model, llm._belongs_to_context = model, True
        llm._loaded(name)
        close_at_exit(llm)
        return llm

    @overload
    def __call__(
        self,
        prompt: Prompt,
        config: GenerationConfig | None = None,
        *,
        stream: Literal[False] = False,
        on_token: OnToken | None = None,
        **options: Unpack[GenerationOptions[T]],
    ) -> Response[T]: ...

    @overload
    def __call__(
        self,
        prompt: Prompt,
        config: GenerationConfig | None = None,
        *,
        stream: Literal[True],
        on_token: OnToken | None = None,
        **options: Unpack[GenerationOptions[T]],
    ) -> Stream[T]: ...

    def __call__(
        self,
        prompt: Prompt,
        config: GenerationConfig | None = None,
        *,
        stream: bool = False,
        on_token: OnToken | None = None,
        **options: Unpack[GenerationOptions[T]],
    ) -> Response[T] | Stream[T]:
        """Answers a prompt.

        Args:
            prompt: Text, which goes through the chat template unless `raw=True`, or messages.
            config: Options as an object.
            stream: Returns an iterator over the text as it is generated.
            on_token: Called on this thread with each piece of text.
            **options: How to generate this reply.
        """
        return self._generate(prompt, _arguments.merge(config, options), stream, on_token)

    complete = __call__

    @overload
    def chat(
        self,
        messages: Messages,
        config: GenerationConfig | None = None,
        *,
        stream: Literal[False] = False,
        on_token: OnToken | None = None,
        **options: Unpack[GenerationOptions[T]],
    ) -> Response[T]: ...

    @overload
    def chat(
        self,
        messages: Messages,
        config: GenerationConfig | None = None,
        *,
        stream: Literal[True],
        on_token: OnToken | None = None,
        **options: Unpack[GenerationOptions[T]],
    ) -> Stream[T]: ...

    def chat(
        self,
        messages: Messages,
        config: GenerationConfig | None = None,
        *,
        stream: bool = False,
        on_token: OnToken | None = None,
        **options: Unpack[GenerationOptions[T]],
    ) -> Response[T] | Stream[T]:
        """Answers a list of `{"role": ..., "content": ...}`. The rest is as for a call."""
        messages = _arguments.conversation(messages)
        return self._generate(messages, _arguments.merge(config, options), stream, on_token)

    @overload
    def batch(
        self,
        prompts: Rows,
        config: GenerationConfig | None = None,
        *,
        return_exceptions: Literal[False] = False,
        **options: Unpack[BatchOptions[T]],
    ) -> list[Response[T]]: ...

    @overload
    def batch(
        self,
        prompts: Rows,
        config: GenerationConfig | None = None,
        *,
        return_exceptions: bool,
        **options: Unpack[BatchOptions[T]],
    ) -> list[Response[T] | InfernaError]: ...

    def batch(
        self,
        prompts: Rows,
        config: GenerationConfig | None = None,
        *,
        return_exceptions: bool = False,
        **options: Unpack[BatchOptions[T]],
    ) -> list[Any]:
        """Answers any number of prompts together, in order.

        Args:
            prompts: Texts or conversations. With `template`, a table, dicts, or one field's values.
            config: Options as an object.
            return_exceptions: Puts a bad row's error in its place. Without it the error is raised,
                and all rows are checked before any is run.
            **options: `template`, `system`, `image`, `progress`, and how to generate.
        """
        return self._batch(prompts, config, return_exceptions, options).in_order()

    @overload
    async def abatch(
        self,
        prompts: Rows,
        config: GenerationConfig | None = None,
        *,
        return_exceptions: Literal[False] = False,
        **options: Unpack[BatchOptions[T]],
    ) -> list[Response[T]]: ...

    @overload
    async def abatch(
        self,
        prompts: Rows,
        config: GenerationConfig | None = None,
        *,
        return_exceptions: bool,
        **options: Unpack[BatchOptions[T]],
    ) -> list[Response[T] | InfernaError]: ...

    async def abatch(
        self,
        prompts: Rows,
        config: GenerationConfig | None = None,
        *,
        return_exceptions: bool = False,
        **options: Unpack[BatchOptions[T]],
    ) -> list[Any]:
        """As `batch`, without blocking the event loop. Cancelling the task cancels the work."""
        return await self._batch(prompts, config, return_exceptions, options).in_order_async()

    def batch_as_completed(
        self,
        prompts: Rows,
        config: GenerationConfig | None = None,
        **options: Unpack[BatchOptions[T]],
    ) -> Generator[tuple[int, Response[T] | InfernaError], None, None]:
        """As `batch`, but yields each row's position with its reply or error, as they finish.

        An iterator of rows is read a few hundred ahead. Closing the generator cancels those.
        """
        return self._batch(prompts, config, True, options).as_completed()

    def abatch_as_completed(
        self,
        prompts: Rows,
        config: GenerationConfig | None = None,
        **options: Unpack[BatchOptions[T]],
    ) -> AsyncGenerator[tuple[int, Response[T] | InfernaError], None]:
        """As `batch_as_completed`, to be read with `async for`."""
        return self._batch(prompts, config, True, options).as_completed_async()

    def _batch(
        self,
        prompts: Rows,
        config: GenerationConfig | None,
        return_exceptions: bool,
        options: Mapping[str, Any],
    ) -> Many:
        rest = dict(options)
        check_slips(rest)
        template = Template.taken_from(rest)
        progress = rest.pop("progress", True)
        per_call, kind = self._per_call(_arguments.merge(config, rest))
        if template.image and not self.sees_pictures:
            raise InvalidArgumentError(f"image: {self._name} takes no pictures")
        return Many(
            _native.Replies(self._model, per_call),
            "prompts",
            rows_of("prompts", prompts, template.needed, TEMPLATE_ADVICE),
            template.prompt,
            return_exceptions,
            progress,
            kind=kind,
        )

    @overload
    def classify(
        self, texts: str, labels: Labels, **options: Unpack[ClassifyOptions]
    ) -> Classification: ...

    @overload
    def classify(
        self,
        texts: Rows,
        labels: Labels,
        *,
        return_exceptions: Literal[False] = False,
        **options: Unpack[ClassifyOptions],
    ) -> list[Classification]: ...

    @overload
    def classify(
        self,
        texts: Rows,
        labels: Labels,
        *,
        return_exceptions: bool,
        **options: Unpack[ClassifyOptions],
    ) -> list[Classification | InfernaError]: ...

    def classify(
        self,
        texts: Rows,
        labels: Labels,
        *,
        return_exceptions: bool = False,
        **options: Unpack[ClassifyOptions],
    ) -> Any:
        """Gives each text one of `labels`. It does not sample, and corrects for the model's bias.

        Args:
            texts: A list or a column, or one text, which gets one result. With `template`, also a
                table or dicts.
            labels: Words or phrases, or a dict of each one's description.
            return_exceptions: Puts a bad row's error in its place.
            **options: `examples`, `template`, `system`, `progress`, `truncate`, `reproducible`
                and `adapters`.
        """
        call = Classifying(self, texts, labels, options)
        results = call.rows(call.probes().in_order(), return_exceptions).in_order()
        return results[0] if isinstance(texts, str) else results

    @overload
    async def aclassify(
        self, texts: str, labels: Labels, **options: Unpack[ClassifyOptions]
    ) -> Classification: ...

    @overload
    async def aclassify(
        self,
        texts: Rows,
        labels: Labels,
        *,
        return_exceptions: Literal[False] = False,
        **options: Unpack[ClassifyOptions],
    ) -> list[Classification]: ...

    @overload
    async def aclassify(
        self,
        texts: Rows,
        labels: Labels,
        *,
        return_exceptions: bool,
        **options: Unpack[ClassifyOptions],
    ) -> list[Classification | InfernaError]: ...

    async def aclassify(
        self,
        texts: Rows,
        labels: Labels,
        *,
        return_exceptions: bool = False,
        **options: Unpack[ClassifyOptions],
    ) -> Any:
        """As `classify`, without blocking the event loop. Cancelling the task cancels the work."""
        call = Classifying(self, texts, labels, options)
        probed = await call.probes().in_order_async()
        results = await call.rows(probed, return_exceptions).in_order_async()
        return results[0] if isinstance(texts, str) else results

    def score(
        self, texts: Sequence[str | Sequence[int]], *, top_logprobs: int = 0
    ) -> list[list[TokenLogprob]]:
        """The log-probability of each token of each text, after the first.

        A text is taken as it is, and may be token ids. What texts start with in common is computed
        once.
        """
        scored = json.loads(self._model.score(list(rows_of("texts", texts)), top_logprobs))
        return [[_logprob(**entry) for entry in entries] for entries in scored]

    async def acomplete(
        self,
        prompt: Prompt,
        config: GenerationConfig | None = None,
        *,
        on_token: OnToken | None = None,
        **options: Unpack[GenerationOptions[T]],
    ) -> Response[T]:
        """As a call, without blocking the event loop. Cancelling the task cancels the work."""
        merged = _arguments.merge(config, options)
        generation, kind = self._start_async(prompt, merged, on_token is not None, on_token)
        try:
            if on_token is not None:
                return await AsyncStream(generation, kind, on_token, self).response()
            return Response._from_json(await generation.wait_async(), kind)
        finally:
            generation.cancel()

    async def achat(
        self,
        messages: Messages,
        config: GenerationConfig | None = None,
        *,
        on_token: OnToken | None = None,
        **options: Unpack[GenerationOptions[T]],
    ) -> Response[T]:
        """As `chat`, without blocking the event loop. Cancelling the task cancels the work."""
        messages = _arguments.conversation(messages)
        return await self.acomplete(messages, config, on_token=on_token, **options)

    def astream(
        self,
        prompt: Prompt,
        config: GenerationConfig | None = None,
        *,
        on_token: OnToken | None = None,
        **options: Unpack[GenerationOptions[T]],
    ) -> AsyncStream[T]:
        """Starts a reply to text or messages, to be read with `async for`.

        The prompt is prepared off the event loop, so a fault in it is raised by the first read.
        """
        generation, kind = self._start_async(
            prompt, _arguments.merge(config, options), True, on_token
        )
        return AsyncStream(generation, kind, on_token, self)

    def _generate(
        self, prompt: Prompt, options: dict[str, Any], stream: bool, on_token: OnToken | None
    ) -> Response | Stream:
        streamed = bool(stream) or on_token is not None
        generation, kind = self._start(prompt, options, streamed, on_token)
        if streamed:
            chunks = Stream(generation, kind, on_token, self)
            return chunks if stream else chunks.response()
        return self._wait(generation, kind)

    @staticmethod
    def _wait(generation: _native.Generation, kind: object) -> Response:
        try:
            return Response._from_json(generation.wait(), kind)
        finally:
            generation.cancel()

    def _start(
        self,
        prompt: Prompt,
        options: dict[str, Any],
        stream: bool,
        on_token: OnToken | None,
        chain: _native.Chain | None = None,
    ) -> tuple[_native.Generation, object]:
        _check_call(options, on_token)
        per_call, kind = self._per_call(options)
        return self._model.start(_media.inline(prompt), per_call, stream, chain), kind

    def _start_async(
        self, prompt: Prompt, options: dict[str, Any], stream: bool, on_token: OnToken | None
    ) -> tuple[Starting, object]:
        from ._starting import Starting

        _check_call(options, on_token)
        per_call, kind = self._per_call(options)
        given = _media.snapshot(prompt)
        return Starting(
            lambda: self._model.start(_media.inline(given), per_call, stream, None)
        ), kind

    def _per_call(self, options: dict[str, Any]) -> tuple[dict[str, Any], object]:
        """The options for Rust, and the `response_format` that applies."""
        load, options = _arguments.split(options)
        for name, value in load.items():
            if value != self._options.get(name):
                raise InvalidArgumentError(f"{name}: is fixed when the model loads; give it to LLM")
        constrained = options.keys() & _arguments.CONSTRAINTS
        kind = (options if constrained else self._options).get("response_format")
        return _arguments.plain(options), kind

    def tokenize(self, text: str, add_bos: bool = False, parse_special: bool = True) -> list[int]:
        """The token ids of `text`. With `parse_special`, it may spell out control tokens."""
        return self._model.tokenize(text, bool(add_bos), bool(parse_special))

    def count_tokens(self, prompt: Prompt, **options: Unpack[GenerationOptions]) -> int:
        """How many tokens a prompt has in its template, whether or not they fit the context."""
        per_call, _ = self._per_call(_arguments.normalize(options))
        return self._model.count_tokens(_media.inline(prompt), per_call)

    def detokenize(self, tokens: Sequence[int]) -> str:
        """The text of token ids, with control tokens spelled out."""
        return self._model.detokenize(tokens)

    def get_chat_template(self) -> str | None:
        """The source of the chat template in use, or the name of a built-in one."""
        return self._model.chat_template()

    @property
    def tool_format(self) -> str | None:
        """A call as its template writes one, or `generic`. `None` if it has no template."""
        return self._model.tool_format()

    @property
    def sees_pictures(self) -> bool:
        """Whether it takes images in messages."""
        return self._model.sees_pictures()

    @property
    def n_ctx(self) -> int:
        """The most tokens that a prompt and its reply may have together."""
        return self._model.n_ctx()

    def status(self) -> EngineStatus:
        """What the engine is doing."""
        return EngineStatus(**json.loads(self._model.status()))

    def clear_prefix_cache(self) -> None:
        """Drops every cached prompt that no running request holds. The context keeps its size."""
        self._model.clear_prefix_cache()

    def save_state(
        self,
        path: str | os.PathLike[str],
        messages: Prompt,
        config: GenerationConfig | None = None,
        **options: Unpack[GenerationOptions],
    ) -> int:
        """Writes the model's KV cache for a conversation to a file. Returns its length in tokens.

        Any part that is not cached is prefilled first. Give the options of the turns to come, since
        tools and adapters change the KV cache. The file does not hold the messages.
        """
        per_call, _ = self._per_call(_arguments.merge(config, options))
        return self._model.save_state(path, _media.inline(messages), per_call)

    def load_state(self, path: str | os.PathLike[str]) -> int:
        """Puts a saved conversation in the KV cache. Returns its length in tokens.

        A request that goes on with it finds it there. The model and its adapters must be those
        that saved it.
        """
        return self._model.load_state(path)

    def load_adapter(
        self, path: str | os.PathLike[str], name: str | None = None, scale: float = 1.0
    ) -> str:
        """Loads a LoRA adapter from a GGUF file, and returns its name.

        Args:
            path: The file.
            name: By default, the file's name without its extension.
            scale: How strongly it applies to every later request that does not give `adapters`.
        """
        name = self._model.load_adapter(path, name, scale)
        self._adapter_files[name] = Path(path).expanduser().absolute()
        self._adapter_fingerprints[name] = _native.fingerprint(self._adapter_files[name])
        return name

    def set_adapter_scale(self, name: str, scale: float) -> None:
        """Changes how strongly an adapter applies. At 0, only requests that name it get it."""
        self._model.set_adapter_scale(name, scale)

    def unload_adapter(self, name: str) -> None:
        """Frees an adapter, once the requests that use it have ended."""
        self._model.unload_adapter(name)

    @property
    def adapters(self) -> dict[str, float]:
        """The scale of each adapter that is loaded, by name."""
        return dict(json.loads(self._model.adapters()))

    def cache_info(self) -> ResponseCacheInfo:
        """The use of the response cache, which `cache_size` or `cache_file` turns on."""
        return ResponseCacheInfo(**json.loads(self._model.cache_info()))

    def cache_clear(self) -> None:
        """Empties the response cache and zeroes its counts."""
        self._model.cache_clear()

    def __repr__(self) -> str:
        return f"LLM({self._name!r})"


def _check_call(options: Mapping[str, Any], on_token: OnToken | None) -> None:
    if on_token is not None and not callable(on_token):
        raise InvalidArgumentError("on_token: must be a function")
    if "stream" in options:
        raise InvalidArgumentError("stream: async code streams with astream")
