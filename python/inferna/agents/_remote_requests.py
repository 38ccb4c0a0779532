"""Messages and options as a request for a chat completion, and a bound on that request's tokens."""

import base64
import json
import re
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from .. import _arguments, _media
from .._arguments import Messages
from ..errors import InvalidArgumentError
from ._pictures import with_its_type
from ._remote_http import Json

_SAME_NAME = {"temperature", "top_p", "frequency_penalty", "presence_penalty"}
_ABOUT_TOOLS = {"tool_choice", "parallel_tool_calls"}
_MESSAGE_FIELDS = ("role", "content", "name", "tool_call_id")

# A token for up to three letters of a word, and for each byte of anything else.
_TOKEN = re.compile(rb" ?[A-Za-z][a-z]{0,2}| ?[^0-9]|.", re.DOTALL)
_TEMPLATE_TOKENS, _TOOL_PROMPT_TOKENS, _MEDIA_TOKENS = 64, 200, 1600


def for_inferna(messages: Messages, options: Mapping[str, Any]) -> Json:
    options = _arguments.plain(_arguments.normalize(options))
    _arguments.check(options)
    if fixed := _arguments.split(options)[0]:
        raise InvalidArgumentError(f"{min(fixed)}: is fixed when the server loads the model")
    for name in ("logprobs", "top_logprobs"):
        if options.pop(name, None):
            raise InvalidArgumentError(f"{name}: a RemoteModel's replies do not have them")
    turns = [
        dict(_arguments.expect("messages", message, Mapping))  # type: ignore[type-abstract]
        for message in _media.inline(list(_arguments.conversation(messages)))
    ]
    for turn in turns:
        if isinstance(parts := turn.get("content"), list):
            turn["content"] = [_part(part) for part in parts]
    return {"messages": turns, **options}


def for_others(messages: Messages, options: Mapping[str, Any]) -> Json:
    """With only the fields that OpenAI defines."""
    given = for_inferna(messages, options)
    request: Json = {"messages": _standard_messages(given.pop("messages"))}
    for name, value in given.items():
        if name in _SAME_NAME:
            request[name] = value
        elif name in ("max_tokens", "seed"):
            request |= {} if value == -1 else {name: value}
        elif name == "stop_sequences":
            request["stop"] = value
        elif name == "logit_bias":
            request[name] = {token: max(bias, -100) for token, bias in value.items()}
        elif name == "response_format":
            request[name] = _standard_format(value)
        elif name == "tools":
            request |= {name: [_function(tool) for tool in value]} if value else {}
        elif name == "tool_choice" and value not in ("auto", "none"):
            named = {"name": value} if isinstance(value, str) else value
            request[name] = value if value == "required" else _function(named)
        elif name in _ABOUT_TOOLS:
            # Without tools they change nothing, and OpenAI refuses them.
            request |= {name: value} if given.get("tools") else {}
        else:
            raise InvalidArgumentError(f"{name}: only inferna serve takes it, not this server")
    return request


def most_tokens(request: Json) -> int:
    """More than common tokenizers and templates make of it."""
    total = _TEMPLATE_TOKENS + _TOOL_PROMPT_TOKENS * ("tools" in request)
    shown = [request[name] for name in ("tools", "response_format") if name in request]
    for message in request["messages"]:
        parts = message.get("content") or []
        for part in [{"text": parts}] if isinstance(parts, str) else parts:
            total += _tokens(str(part["text"])) if "text" in part else _MEDIA_TOKENS
        shown.append({name: value for name, value in message.items() if name != "content"})
    return total + _tokens(json.dumps(shown, ensure_ascii=False))


def _tokens(text: str) -> int:
    return _TOKEN.subn(b"", text.encode(errors="replace"))[1]


def _part(part: object) -> Json:
    """`_media.inline` leaves a data URL under the part's type, perhaps with no media type."""
    if not isinstance(part, Mapping):
        raise InvalidArgumentError(f"content: a part must be a dict, not {type(part).__name__}")
    kind = part.get("type")
    if kind not in ("image", "image_url", "audio"):
        return dict(part)
    url = part[kind]
    head, _, data = url.partition(",")
    try:
        start = base64.b64decode(data[:4])[:2]
    except ValueError:
        raise InvalidArgumentError(f"{kind}: is not in base64") from None
    if kind == "audio":
        audio = {"data": data, "format": "wav" if start == b"RI" else "mp3"}
        return {"type": "input_audio", "input_audio": audio}
    if head == "data:;base64":
        url = with_its_type(url)
    return {"type": "image_url", "image_url": {"url": url}}


def _function(tool: Mapping[str, Any]) -> Json:
    return dict(tool) if "function" in tool else {"type": "function", "function": tool}


def _standard_format(schema: Any) -> Any:
    if isinstance(schema, dict) and schema.get("type") in ("text", "json_object", "json_schema"):
        return schema
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def _standard_call(call: Mapping[str, Any]) -> Json:
    function = call.get("function", call)
    arguments = function.get("arguments") or {}
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {"id": call.get("id"), **_function({"name": function.get("name"), "arguments": text})}


def _standard_messages(messages: list[Json]) -> list[Json]:
    """Only a user may show a picture, and nothing may come between the results of one turn."""
    written: list[Json] = []
    for are_results, run in groupby(messages, lambda message: message.get("role") == "tool"):
        media = []
        for message in run:
            turn = {name: message[name] for name in _MESSAGE_FIELDS if name in message}
            if calls := message.get("tool_calls"):
                turn["tool_calls"] = [_standard_call(call) for call in calls]
            if are_results and isinstance(parts := turn.get("content"), list):
                turn["content"] = "\n".join(part["text"] for part in parts if "text" in part)
                media += [part for part in parts if "text" not in part]
            written.append(turn)
        if media:
            note = {"type": "text", "text": "The tools also returned this."}
            written.append({"role": "user", "content": [note, *media]})
    return written
