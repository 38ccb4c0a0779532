"""Runs, model calls and tools as OpenTelemetry's spans, under its conventions for GenAI.

A run is a generator, which its reader may step from any context. So each span is given its parent,
and is the current one only inside a tool.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib import import_module
from typing import Any

from ..response import ToolCall
from ._history import calls_of
from ._model import Message, Reply
from ._pictures import media_of, text_of
from ._results import written

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_REQUEST = ("temperature", "max_tokens", "top_p", "top_k", "seed")


@cache
def _api() -> Any:
    try:
        return import_module("opentelemetry.trace")
    except ImportError:
        return None


class Span:
    """It does nothing without `opentelemetry-api`. `content` is whether users' text is recorded."""

    def __init__(self, inner: Any = None, content: bool | None = None) -> None:
        self._inner = inner
        asked = os.environ.get(_CAPTURE, "").lower() in ("true", "span_only", "span_and_event")
        self._content = asked if content is None else content

    @contextmanager
    def _child(self, operation: str, name: str, kind: str = "INTERNAL") -> Iterator[Span]:
        if (trace := _api()) is None:
            yield Span()
            return
        inner = trace.get_tracer("inferna").start_span(
            f"{operation} {name}",
            context=self._inner and trace.set_span_in_context(self._inner),
            kind=trace.SpanKind[kind],
            attributes={"gen_ai.operation.name": operation},
        )
        span = Span(inner, self._content)
        try:
            yield span
        except Exception as error:
            span.fail(type(error).__name__)
            raise
        finally:
            span.end()

    def end(self) -> None:
        if self._inner is not None and self._inner.is_recording():
            self._inner.end()

    def _set(self, attributes: Mapping[str, object]) -> None:
        if self._inner is not None:
            known = {key: value for key, value in attributes.items() if value is not None}
            self._inner.set_attributes({f"gen_ai.{key}": value for key, value in known.items()})

    def within(self, content: bool | None) -> Span:
        """The same span, for children that have their own setting."""
        return Span(self._inner, self._content if content is None else content)

    def current(self) -> AbstractContextManager[object]:
        if self._inner is None:
            return nullcontext()
        using: AbstractContextManager[object] = _api().use_span(
            self._inner, record_exception=False, set_status_on_exception=False
        )
        return using

    def fail(self, kind: str) -> None:
        """An error's message may quote users' text, so only its kind is recorded."""
        if self._inner is not None:
            self._inner.set_attribute("error.type", kind)
            self._inner.set_status(_api().StatusCode.ERROR)

    @contextmanager
    def agent(self, name: str, model: Any) -> Iterator[Span]:
        with self._child("invoke_agent", name) as span:
            span._set({"agent.name": name, **_about(model)})
            yield span

    @contextmanager
    def chat(
        self, model: Any, messages: Sequence[Message], options: Mapping[str, Any]
    ) -> Iterator[Span]:
        about = _about(model)
        kind = "CLIENT" if hasattr(model, "is_constrained") else "INTERNAL"
        with self._child("chat", about["request.model"], kind) as span:
            span._set(about | {f"request.{key}": options.get(key) for key in _REQUEST})
            span.messages("input", messages)
            yield span

    @contextmanager
    def tool(self, call: ToolCall) -> Iterator[Span]:
        with self._child("execute_tool", call.name) as span:
            span._set({"tool.name": call.name, "tool.call.id": call.id, "tool.type": "function"})
            if self._content:
                span._set({"tool.call.arguments": json.dumps(call.arguments, ensure_ascii=False)})
            yield span

    def result(self, value: object) -> None:
        if self._content:
            self._set({"tool.call.result": written(value)[0]})

    def usage(self, read: int, generated: int) -> None:
        self._set({"usage.input_tokens": read, "usage.output_tokens": generated})

    def reply(self, reply: Reply, message: Message) -> None:
        self._set({"response.finish_reasons": [reply.finish_reason]})
        self.messages("output", [message], finish_reason=reply.finish_reason)

    def messages(self, side: str, messages: Sequence[Message], **more: str) -> None:
        if self._content:
            listed = [{"role": each["role"], "parts": _parts(each), **more} for each in messages]
            self._set({f"{side}.messages": json.dumps(listed, ensure_ascii=False)})


def _about(model: Any) -> dict[str, str]:
    name = getattr(model, "name", None) or getattr(model, "_name", type(model).__name__)
    provider = "inferna" if getattr(model, "is_constrained", True) else "openai"
    return {"provider.name": provider, "request.model": str(name)}


def _parts(message: Message) -> list[dict[str, Any]]:
    text = text_of(message["content"])
    if message["role"] == "tool":
        return [{"type": "tool_call_response", "id": message.get("tool_call_id"), "response": text}]
    return [
        *({"type": part["type"]} for part in media_of(message["content"])),
        *([{"type": "text", "content": text}] if text else []),
        *({"type": "tool_call", **call._to_dict()} for call in calls_of(message)),
    ]
