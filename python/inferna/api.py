"""Calls that load a model, use it once and free it. To ask more than once, keep an `LLM`."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Unpack, overload

from . import _arguments, _media, _native
from ._arguments import Messages, ModelName, Prompt
from ._option_types import T
from .llm import LLM
from .models import DEFAULT_MODEL, model_info, resolve_model
from .options import GenerationConfig, Options
from .response import Response
from .streams import OnToken, Stream

__all__ = ["apply_chat_template", "batch_generate", "chat", "complete", "get_chat_template"]


def _load(
    model_path: ModelName, config: GenerationConfig | None, options: Options
) -> tuple[LLM, dict[str, Any]]:
    """The model, and the options for the call. A bad option is refused before any download."""
    merged = _arguments.merge(config, options)
    _arguments.check(merged)
    load, rest = _arguments.split(merged)
    return LLM(model_path, **load), rest


def _once(
    llm: LLM, options: dict[str, Any], prompt: Prompt, stream: bool, on_token: OnToken | None
) -> Response | Stream:
    if stream:
        return llm._generate(prompt, options, True, on_token)
    with llm:
        return llm._generate(prompt, options, False, on_token)


@overload
def complete(
    prompt: Prompt,
    model_path: ModelName = DEFAULT_MODEL,
    config: GenerationConfig | None = None,
    *,
    stream: Literal[False] = False,
    on_token: OnToken | None = None,
    **options: Unpack[Options[T]],
) -> Response[T]: ...


@overload
def complete(
    prompt: Prompt,
    model_path: ModelName = DEFAULT_MODEL,
    config: GenerationConfig | None = None,
    *,
    stream: Literal[True],
    on_token: OnToken | None = None,
    **options: Unpack[Options[T]],
) -> Stream[T]: ...


def complete(
    prompt: Prompt,
    model_path: ModelName = DEFAULT_MODEL,
    config: GenerationConfig | None = None,
    *,
    stream: bool = False,
    on_token: OnToken | None = None,
    **options: Unpack[Options[T]],
) -> Response[T] | Stream[T]:
    """Answers a prompt. The arguments are those of `LLM` and of a call to it."""
    return _once(*_load(model_path, config, options), prompt, stream, on_token)


@overload
def chat(
    messages: Messages,
    model_path: ModelName = DEFAULT_MODEL,
    config: GenerationConfig | None = None,
    *,
    stream: Literal[False] = False,
    on_token: OnToken | None = None,
    **options: Unpack[Options[T]],
) -> Response[T]: ...


@overload
def chat(
    messages: Messages,
    model_path: ModelName = DEFAULT_MODEL,
    config: GenerationConfig | None = None,
    *,
    stream: Literal[True],
    on_token: OnToken | None = None,
    **options: Unpack[Options[T]],
) -> Stream[T]: ...


def chat(
    messages: Messages,
    model_path: ModelName = DEFAULT_MODEL,
    config: GenerationConfig | None = None,
    *,
    stream: bool = False,
    on_token: OnToken | None = None,
    **options: Unpack[Options[T]],
) -> Response[T] | Stream[T]:
    """Answers a conversation. The arguments are those of `LLM` and of `LLM.chat`."""
    messages = _arguments.conversation(messages)
    return _once(*_load(model_path, config, options), messages, stream, on_token)


def batch_generate(
    prompts: Iterable[Prompt],
    model_path: ModelName = DEFAULT_MODEL,
    config: GenerationConfig | None = None,
    **options: Unpack[Options[T]],
) -> list[Response[T]]:
    """Answers any number of prompts together, in order."""
    llm, rest = _load(model_path, config, options)
    with llm:
        return llm.batch(prompts, **rest)


def get_chat_template(model_path: ModelName = DEFAULT_MODEL) -> str | None:
    """The Jinja source of a model's chat template, if it has one."""
    return model_info(model_path)["chat_template"]


def apply_chat_template(
    messages: Messages,
    model_path: ModelName = DEFAULT_MODEL,
    template: str | None = None,
    add_generation_prompt: bool = True,
    chat_template_kwargs: Mapping[str, object] | None = None,
) -> str:
    """Writes a conversation as the model would see it, without loading its weights.

    The text does not record which parts were the users'. Give `chat` the messages themselves,
    so that markup inside them stays text.

    Args:
        messages: The conversation.
        model_path: The model, named as for `LLM`.
        template: A built-in template's name, or Jinja source, in place of the model's own.
        add_generation_prompt: Ends the text with the start of the assistant's turn.
        chat_template_kwargs: More variables for the template.
    """
    options = {"template": template, "chat_template_kwargs": chat_template_kwargs}
    file = resolve_model(model_path)
    return _native.apply_chat_template(
        file, _media.inline(messages), bool(add_generation_prompt), options
    )
