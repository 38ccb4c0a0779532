"""LangChain's interface of text in and text out."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Self

from langchain_core.callbacks import (
    AsyncCallbackManagerForLLMRun,
    CallbackManagerForLLMRun,
    Callbacks,
)
from langchain_core.language_models import BaseLLM
from langchain_core.outputs import Generation, GenerationChunk, LLMResult
from pydantic import PrivateAttr

from ... import _arguments
from ...response import Response
from ...streams import AsyncStream
from ._base import InfernaBase
from ._errors import langchain_errors

_FOR_TRACING = ("tags", "metadata", "run_name", "run_id")


def _result(replies: list[Response]) -> LLMResult:
    return LLMResult(
        generations=[
            [Generation(text=reply.text, generation_info={"finish_reason": reply.finish_reason})]
            for reply in replies
        ]
    )


class InfernaLLM(InfernaBase, BaseLLM):
    """A prompt goes through the chat template unless `raw=True`; batches run together."""

    # LangChain's own would drop unknown fields.
    model_config = InfernaBase.model_config

    if TYPE_CHECKING:
        # The signature that a checker derives lacks `model_path` and the options of `LLM`.
        def __init__(self, **fields: Any) -> None: ...

    _key: str | None = PrivateAttr(None)

    @property
    def _llm_type(self) -> str:
        return "inferna"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        key = {"cache_key": self._key} if self._key else {}
        return {"model_name": self.model_name, **_arguments.plain(self._given()), **key}

    def _keyed(self, stop: list[str] | None, kwargs: dict[str, Any]) -> Self:
        """A copy for one call, since LangChain leaves a call's options out of its cache's key."""
        if not self._uses(self.cache):
            return self
        copied = self.model_copy()
        options = {name: value for name, value in kwargs.items() if name not in _FOR_TRACING}
        copied._key = self._cache_key(stop, options)
        return copied

    def generate(
        self,
        prompts: list[str],
        stop: list[str] | None = None,
        callbacks: Callbacks | list[Callbacks] | None = None,
        **kwargs: Any,
    ) -> LLMResult:
        """Answers the prompts that are not in LangChain's cache, together."""
        model = self._keyed(stop, kwargs)
        return super(InfernaLLM, model).generate(prompts, stop, callbacks, **kwargs)

    async def agenerate(
        self,
        prompts: list[str],
        stop: list[str] | None = None,
        callbacks: Callbacks | list[Callbacks] | None = None,
        **kwargs: Any,
    ) -> LLMResult:
        """As `generate`, without blocking the event loop."""
        model = self._keyed(stop, kwargs)
        return await super(InfernaLLM, model).agenerate(prompts, stop, callbacks, **kwargs)

    def _areply(self, prompt: str, options: dict[str, Any]) -> AbstractContextManager[AsyncStream]:
        return self._reply(lambda: self._llm.astream(prompt, **options))

    def _generate(
        self,
        prompts: list[str],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> LLMResult:
        options = self._options(stop, kwargs)
        on_token = run_manager.on_llm_new_token if self.streaming and run_manager else None

        def answer(prompt: str) -> Response:
            with self._reply(
                lambda: self._llm(prompt, stream=True, on_token=on_token, **options)
            ) as stream:
                return stream.response()

        # Callbacks would get the tokens of a batch mixed up, and each reply has its own time.
        if on_token or self.timeout:
            return _result(list(map(answer, prompts)))
        with langchain_errors():
            return _result(self._llm.batch(prompts, progress=False, **options))

    async def _agenerate(
        self,
        prompts: list[str],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> LLMResult:
        async def answer(prompt: str) -> Response:
            with self._areply(prompt, self._options(stop, kwargs)) as stream:
                async for text in stream:
                    if self.streaming and run_manager:
                        await run_manager.on_llm_new_token(text)
                return await stream.response()

        tasks = [asyncio.ensure_future(answer(prompt)) for prompt in prompts]
        try:
            return _result(await asyncio.gather(*tasks))
        finally:
            # After one has failed, nobody waits for the others.
            for task in tasks:
                task.cancel()

    def _stream(
        self,
        prompt: str,
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> Iterator[GenerationChunk]:
        options = self._options(stop, kwargs)
        with self._reply(lambda: self._llm(prompt, stream=True, **options)) as stream:
            for text in stream:
                if run_manager:
                    run_manager.on_llm_new_token(text)
                yield GenerationChunk(text=text)
            reply = stream.response()
        yield GenerationChunk(text="", generation_info={"finish_reason": reply.finish_reason})

    async def _astream(
        self,
        prompt: str,
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> AsyncIterator[GenerationChunk]:
        with self._areply(prompt, self._options(stop, kwargs)) as stream:
            async for text in stream:
                if run_manager:
                    await run_manager.on_llm_new_token(text)
                yield GenerationChunk(text=text)
            reply = await stream.response()
        yield GenerationChunk(text="", generation_info={"finish_reason": reply.finish_reason})
