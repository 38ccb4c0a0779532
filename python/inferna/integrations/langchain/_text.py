"""LangChain's interface of text in and text out."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, CallbackManagerForLLMRun
from langchain_core.language_models import BaseLLM
from langchain_core.outputs import Generation, GenerationChunk, LLMResult

from ...response import Response
from ._base import InfernaBase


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

    @property
    def _llm_type(self) -> str:
        return "inferna"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {"model_name": self.model_name, **self._given()}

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
            with self._timed(
                self._llm(prompt, stream=True, on_token=on_token, **options)
            ) as stream:
                return stream.response()

        # Callbacks would get the tokens of a batch mixed up, and each reply has its own time.
        in_turn = on_token or self.timeout
        return _result(
            list(map(answer, prompts)) if in_turn else self._llm.batch(prompts, **options)
        )

    async def _agenerate(
        self,
        prompts: list[str],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> LLMResult:
        async def answer(prompt: str) -> Response:
            with self._timed(self._llm.astream(prompt, **self._options(stop, kwargs))) as stream:
                async for text in stream:
                    if self.streaming and run_manager:
                        await run_manager.on_llm_new_token(text)
                return await stream.response()

        return _result(await asyncio.gather(*map(answer, prompts)))

    def _stream(
        self,
        prompt: str,
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> Iterator[GenerationChunk]:
        with self._timed(self._llm(prompt, stream=True, **self._options(stop, kwargs))) as stream:
            for text in stream:
                if run_manager:
                    run_manager.on_llm_new_token(text)
                yield GenerationChunk(text=text)
            yield GenerationChunk(
                text="", generation_info={"finish_reason": stream.response().finish_reason}
            )

    async def _astream(
        self,
        prompt: str,
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> AsyncIterator[GenerationChunk]:
        with self._timed(self._llm.astream(prompt, **self._options(stop, kwargs))) as stream:
            async for text in stream:
                if run_manager:
                    await run_manager.on_llm_new_token(text)
                yield GenerationChunk(text=text)
            yield GenerationChunk(
                text="", generation_info={"finish_reason": (await stream.response()).finish_reason}
            )
