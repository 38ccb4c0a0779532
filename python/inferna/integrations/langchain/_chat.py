"""LangChain's chat model."""

import asyncio
import hashlib
import itertools
import json
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, CallbackManagerForLLMRun
from langchain_core.language_models import (
    BaseChatModel,
    LangSmithParams,
    LanguageModelInput,
    ModelProfile,
)
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    convert_to_openai_messages,
)
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableLambda, RunnableMap, RunnablePassthrough
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_json_schema, convert_to_openai_tool
from langchain_core.utils.pydantic import is_basemodel_subclass
from pydantic import PrivateAttr

from ... import _media, _native
from ...errors import InvalidArgumentError, ParseError
from ...response import Response, ToolCall
from ...streams import ReasoningDelta, TextDelta
from . import _models
from ._base import InfernaBase

_FIELDS = ("role", "content", "name", "tool_calls", "tool_call_id")
# Carries a digest of the messages' media to `_get_llm_string`, which is not given the messages.
_MEDIA = "inferna_media_digest"


def _messages(messages: list[BaseMessage]) -> list[dict[str, Any]]:
    converted = []
    for message in messages:
        # One message may become several, as a turn of Anthropic's with results in it does.
        for turn in convert_to_openai_messages([message]):
            kept = {name: turn[name] for name in _FIELDS if name in turn}
            if isinstance(kept.get("content"), list):
                kept["content"] = [
                    part
                    for part in kept["content"]
                    if part.get("type") not in ("thinking", "reasoning", "tool_call")
                ]
            converted.append(
                kept | {"reasoning_content": message.additional_kwargs.get("reasoning_content")}
            )
    return converted


def _chunk(
    event: TextDelta | ReasoningDelta | ToolCall, indices: Iterator[int]
) -> ChatGenerationChunk:
    fields: dict[str, Any] = {"content": event.text if isinstance(event, TextDelta) else ""}
    if isinstance(event, ReasoningDelta):
        fields["additional_kwargs"] = {"reasoning_content": event.text}
    if isinstance(event, ToolCall):
        fields["tool_call_chunks"] = [
            {
                "name": event.name,
                "args": json.dumps(event.arguments),
                "id": event.id,
                "index": next(indices),
            }
        ]
    return ChatGenerationChunk(message=AIMessageChunk(**fields))


class ChatInferna(InfernaBase, BaseChatModel):
    """A chat model whose tool calls and structured output are enforced by the sampler."""

    # LangChain's own would drop unknown fields.
    model_config = InfernaBase.model_config

    if TYPE_CHECKING:
        # The signature that a checker derives lacks `model_path` and the options of `LLM`.
        def __init__(self, **fields: Any) -> None: ...

    allow_media: Sequence[str | Path] = ()
    """The folders and origins whose images a message may name. Otherwise it has to carry them."""
    _sources: _native.MediaSources = PrivateAttr()
    _own_profile: ModelProfile | None = PrivateAttr(None)

    def _settle(self) -> None:
        self._sources = _native.MediaSources(self.allow_media)
        super()._settle()
        # A profile that the program gave is left as it is.
        if self.profile is None or self.profile == self._own_profile:
            self.profile, self._own_profile = self._profile(), self._profile()

    def _profile(self) -> ModelProfile:
        can = _models.capabilities(self._llm)
        sees, calls = "vision" in can, "tools" in can
        origins = [it for it in self.allow_media if str(it).startswith(("http://", "https://"))]
        values = {
            "name": self.model_name,
            "max_input_tokens": self._llm.n_ctx,
            "max_output_tokens": self._llm.n_ctx,
            "text_inputs": True,
            "image_inputs": sees,
            "image_url_inputs": sees and bool(origins),
            "image_tool_message": sees and calls,
            "audio_inputs": "audio" in can,
            "video_inputs": False,
            "pdf_inputs": False,
            "pdf_tool_message": False,
            "text_outputs": True,
            "reasoning_output": "thinking" in can,
            "image_outputs": False,
            "audio_outputs": False,
            "video_outputs": False,
            "tool_calling": calls,
            "tool_choice": calls,
            "tool_call_streaming": calls,
            "structured_output": True,
            "temperature": True,
        }
        # LangChain warns of a key that its release does not have.
        known = {key: values[key] for key in ModelProfile.__annotations__ if key in values}
        return cast(ModelProfile, known)

    def _options(self, stop: list[str] | None, more: dict[str, Any]) -> dict[str, Any]:
        return super()._options(stop, {k: v for k, v in more.items() if k != _MEDIA})

    def _get_llm_string(self, stop: list[str] | None = None, **kwargs: Any) -> str:
        # What one model was allowed to read is not for another that is not.
        allowed = list(map(str, self.allow_media))
        key = self._cache_key(stop, kwargs)
        return json.dumps([self._llm_type, key, self.output_version, allowed, kwargs.get(_MEDIA)])

    def _media_digest(self, messages: list[BaseMessage]) -> dict[str, str]:
        """A path or a URL stays the same when its picture changes."""
        if not (self.allow_media and self._uses(self.cache)):
            return {}
        turns = json.dumps(self._turns(messages), default=repr)
        return {_MEDIA: hashlib.sha256(turns.encode()).hexdigest()}

    def _generate_with_cache(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        kwargs |= self._media_digest(messages)
        return super()._generate_with_cache(messages, stop, run_manager, **kwargs)

    async def _agenerate_with_cache(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        kwargs |= await asyncio.to_thread(self._media_digest, messages)
        return await super()._agenerate_with_cache(messages, stop, run_manager, **kwargs)

    def _turns(self, messages: list[BaseMessage]) -> Any:
        return _media.from_others(_messages(messages), self._sources)

    async def _aturns(self, messages: list[BaseMessage]) -> Any:
        return await asyncio.to_thread(self._turns, messages)

    @property
    def _llm_type(self) -> str:
        return "inferna-chat"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {"model_name": self.model_name, **self._given()}

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        return super()._get_ls_params(stop, **kwargs) | {"ls_provider": "inferna"}

    def _facts(self, reply: Response) -> dict[str, Any]:
        stats = reply.stats
        counts = {"input_tokens": stats.prompt_tokens, "output_tokens": stats.generated_tokens}
        details = {
            "total_tokens": sum(counts.values()),
            "input_token_details": {"cache_read": stats.cached_tokens},
        }
        about = {
            "model_name": self.model_name,
            "finish_reason": reply.finish_reason,
            "seed": reply.seed,
        }
        if reply.logprobs is not None:
            about["logprobs"] = {"content": reply.to_dict()["logprobs"]}
        return {"usage_metadata": counts | details, "response_metadata": about}

    def _result(self, reply: Response) -> ChatResult:
        calls = [
            {"name": call.name, "args": call.arguments, "id": call.id} for call in reply.tool_calls
        ]
        more = {"reasoning_content": reply.reasoning} if reply.reasoning else {}
        message = AIMessage(
            reply.text, tool_calls=calls, additional_kwargs=more, **self._facts(reply)
        )
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _last(self, reply: Response) -> ChatGenerationChunk:
        return ChatGenerationChunk(
            message=AIMessageChunk(content="", chunk_position="last", **self._facts(reply))
        )

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        turns, options = self._turns(messages), self._options(stop, kwargs)
        with self._reply(lambda: self._llm.chat(turns, stream=True, **options)) as stream:
            return self._result(stream.response())

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        turns, options = await self._aturns(messages), self._options(stop, kwargs)
        with self._reply(lambda: self._llm.astream(turns, **options)) as stream:
            return self._result(await stream.response())

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        turns, options = self._turns(messages), self._options(stop, kwargs)
        with self._reply(lambda: self._llm.chat(turns, stream=True, **options)) as stream:
            indices = itertools.count()
            yield from (_chunk(event, indices) for event in stream.events())
            reply = stream.response()
        yield self._last(reply)

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        turns, options = await self._aturns(messages), self._options(stop, kwargs)
        with self._reply(lambda: self._llm.astream(turns, **options)) as stream:
            indices = itertools.count()
            async for event in stream.events():
                yield _chunk(event, indices)
            reply = await stream.response()
        yield self._last(reply)

    def bind_tools(
        self,
        tools: Sequence[dict[str, Any] | type | Callable[..., Any] | BaseTool],
        *,
        tool_choice: dict[str, Any] | str | bool | None = None,
        strict: bool | None = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """`tool_choice` may be `auto`, `any`, `none` or a tool's name.

        With `strict`, a call that breaks what the sampler cannot enforce raises `ParseError`.
        """
        choice = "required" if tool_choice in ("any", True) else tool_choice or None
        given = [convert_to_openai_tool(tool) for tool in tools]
        if strict:
            given = [tool | {"function": tool["function"] | {"strict": True}} for tool in given]
        return self.bind(tools=given, tool_choice=choice, **kwargs)

    def with_structured_output(
        self,
        schema: dict[str, Any] | type | None = None,
        *,
        method: Literal["json_schema", "json_mode", "function_calling"] = "json_schema",
        include_raw: bool = False,
        strict: bool | None = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, Any]:
        """Gives instances of a Pydantic class, or else dicts. Every method enforces it."""
        if method not in ("json_schema", "json_mode", "function_calling") or (
            schema is None and method != "json_mode"
        ):
            raise InvalidArgumentError(
                "method: must be json_schema or function_calling, with a schema, or json_mode"
            )
        form = (
            convert_to_json_schema(schema)
            if isinstance(schema, type)
            else schema or {"type": "object"}
        )
        traced = {"kwargs": {"method": method}, "schema": schema}
        if method == "function_calling" and schema is not None:
            name = convert_to_openai_tool(schema)["function"]["name"]
            model = self.bind_tools(
                [schema],
                tool_choice=name,
                strict=True,
                ls_structured_output_format=traced,
                **kwargs,
            )
        else:
            # It may be a function in OpenAI's form.
            model = self.bind(
                response_format=form.get("function", form).get("parameters", form),
                ls_structured_output_format=traced,
                **kwargs,
            )

        def parse(message: AIMessage) -> Any:
            if message.response_metadata.get("finish_reason") == "length":
                raise ParseError(
                    "cannot parse the reply: it was cut short by max_tokens or a full context"
                )
            data = message.tool_calls[0]["args"] if message.tool_calls else json.loads(message.text)
            return (
                schema(**data)
                if isinstance(schema, type) and is_basemodel_subclass(schema)
                else data
            )

        if not include_raw:
            return model | RunnableLambda(parse)
        parsed = RunnablePassthrough.assign(
            parsed=itemgetter("raw") | RunnableLambda(parse), parsing_error=lambda _: None
        )
        failed = RunnablePassthrough.assign(parsed=lambda _: None)
        return RunnableMap(raw=model) | parsed.with_fallbacks(
            [failed], exception_key="parsing_error"
        )
