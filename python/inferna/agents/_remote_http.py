"""Requests through the `openai` package, which a thread or a task can wait for and cancel.

Each is made away from its caller, so that either kind of client serves either kind of caller.
"""

from __future__ import annotations

import asyncio
import contextvars
import functools
import os
import re
import socket
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from .. import _native, errors
from .._extras import require

Json: TypeAlias = dict[str, Any]
_Link: TypeAlias = "Future[tuple[Json | None, _Link]]"

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|prompt is too long"
    r"|exceeds the (available )?context"
)


class NoSuchRouteError(errors.InvalidArgumentError):
    """The server lacks a route, or keeps it from this caller."""


def _openai() -> Any:
    return require("openai", "openai", "A model on a server")


@functools.cache
def _background(pid: int) -> tuple[asyncio.AbstractEventLoop, Any]:
    """A connection belongs to one event loop, and a forked child has to start its own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="inferna-remote", daemon=True).start()
    return loop, _openai().DefaultAsyncHttpxClient()


def _new_link() -> _Link:
    link: _Link = Future()
    # A task that is cancelled would otherwise cancel the future that it awaits.
    link.set_running_or_notify_cancel()
    return link


class Exchange:
    """The JSON objects of one answer, as they come, and then None. It has one reader."""

    def __init__(self) -> None:
        self._head = self._tail = _new_link()
        self._lock = threading.RLock()
        self._abort: Callable[[], object] = lambda: None

    def put(self, item: Json) -> bool:
        """Returns whether more is wanted."""
        with self._lock:
            if wanted := not self._tail.done():
                filled, self._tail = self._tail, _new_link()
                filled.set_result((item, self._tail))
            return wanted

    def end(self, error: Exception | None = None) -> None:
        with self._lock:
            if self._tail.done():
                return
            if error:
                self._tail.set_exception(error)
            else:
                self._tail.set_result((None, self._tail))

    def abort_with(self, abort: Callable[[], object]) -> None:
        with self._lock:
            self._abort = abort
            if self._tail.done():
                abort()

    def cancel(self) -> None:
        with self._lock:
            if not self._tail.done():
                self.end(errors.CancelledError("the stream was closed before its end"))
                self._abort()

    def next(self) -> Json | None:
        item, self._head = self._head.result()
        return item

    async def next_async(self) -> Json | None:
        item, self._head = await asyncio.wrap_future(self._head)
        return item


class Connection:
    """A server's API, by its URL or through a client of either kind."""

    def __init__(self, server: object, api_key: str | None) -> None:
        openai = _openai()
        self._headers: dict[str, Any] = {}
        self._client: Any = server
        if api_key is not None and not (isinstance(api_key, str) and _is_header(api_key)):
            raise errors.InvalidArgumentError("api_key: must be printable ASCII with no spaces")
        if isinstance(server, str):
            self._client = openai.AsyncOpenAI(base_url=_api_url(server), api_key=api_key or "none")
            # The package fills these in from the environment, where they are meant for OpenAI.
            custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
            names = [line.partition(":")[0].strip() for line in custom]
            names += ["OpenAI-Organization", "OpenAI-Project"]
            self._headers = dict.fromkeys(names, openai.Omit())
            self._headers["Authorization"] = f"Bearer {api_key}" if api_key else openai.Omit()
        elif not isinstance(server, openai.OpenAI | openai.AsyncOpenAI):
            raise errors.InvalidArgumentError(
                f"server: must be a URL or an openai client, not {type(server).__name__}"
            )
        elif api_key is not None:
            raise errors.InvalidArgumentError("api_key: give it to the client")
        self.url = _native.without_secrets(str(self._client.base_url)).rstrip("/")

    def fetch(self, path: str, body: Json | None = None) -> Json:
        """The whole answer to a GET or, with a body, a POST."""
        exchange = self.start(path, body)
        try:
            answer = exchange.next() or {}
            exchange.next()
            return answer
        finally:
            exchange.cancel()

    def start(self, path: str, body: Json | None) -> Exchange:
        exchange = Exchange()
        if isinstance(self._client, _openai().OpenAI):
            work = (self._read, exchange, path, body)
            threading.Thread(target=contextvars.copy_context().run, args=work, daemon=True).start()
            return exchange
        with _STARTING:
            loop, pool = _background(os.getpid())
        reading = self._read_async(exchange, path, body, pool)
        exchange.abort_with(asyncio.run_coroutine_threadsafe(reading, loop).cancel)
        return exchange

    def _send(self, client: Any, path: str, body: Json | None, stream: Any) -> Any:
        given = {"cast_to": object, "options": {"headers": self._headers}}
        if body is None:
            return client.get(path, **given)
        return client.post(path, body=body, stream="stream" in body, stream_cls=stream, **given)

    def _read(self, exchange: Exchange, path: str, body: Json | None) -> None:
        try:
            answer = self._send(self._client, path, body, _openai().Stream[object])
            if not hasattr(answer, "response"):
                exchange.put(_object(answer))
            else:
                with answer:
                    exchange.abort_with(lambda: _shut_down(answer.response))
                    if _is_whole(answer.response):
                        answer.response.read()
                        exchange.put(_object(answer.response.json()))
                    else:
                        all(exchange.put(_object(chunk)) for chunk in answer)
            exchange.end()
        except Exception as error:
            exchange.end(self._explain(error))

    async def _read_async(
        self, exchange: Exchange, path: str, body: Json | None, pool: Any
    ) -> None:
        try:
            client = self._client
            # Its own connections may belong to the program's loop. An `http_client` that the
            # program made may hold certificates or a proxy, so that one is kept.
            if type(client._client).__name__ == "AsyncHttpxClientWrapper":
                client = client.copy(http_client=pool)
            answer = await self._send(client, path, body, _openai().AsyncStream[object])
            if not hasattr(answer, "response"):
                exchange.put(_object(answer))
            else:
                async with answer:
                    if _is_whole(answer.response):
                        await answer.response.aread()
                        exchange.put(_object(answer.response.json()))
                    else:
                        async for chunk in answer:
                            exchange.put(_object(chunk))
            exchange.end()
        except Exception as error:
            exchange.end(self._explain(error))

    def _explain(self, error: Exception) -> Exception:
        """One of our errors. It has no cause, since the package's own hold the request's key."""
        if isinstance(error, UnicodeEncodeError) and "surrogate" in error.reason:
            return errors.InvalidArgumentError("messages: a lone surrogate is not Unicode text")
        status = getattr(error, "status_code", None)
        body = getattr(error, "body", None)
        fields = body if isinstance(body, Mapping) else {}
        said = str(fields.get("message") or body or error)
        if isinstance(error, _openai().APIConnectionError) and str(error.__cause__ or ""):
            said += f" {error.__cause__}"
        if key := self._client.api_key:
            said = re.sub(rf"(?<![^\W_]){re.escape(key)}(?![^\W_])", "***", said)
        message = f"{self.url}: {_native.without_secrets(said)[:2000]}"
        code = fields.get("code")
        if _OVERFLOW.search(f"{code} {fields.get('type')} {said}"):
            counts = fields.get("n_prompt_tokens") or 0, fields.get("n_ctx") or 0
            return errors.ContextOverflowError(message, *counts)
        if code == "invalid_output":
            return errors.ParseError(message)
        if code == "model_not_found":
            return errors.ModelNotFoundError(message)
        if status == 401:
            # Some servers quote a part of the key.
            return errors.InvalidArgumentError(f"api_key: is missing or wrong for {self.url}")
        if status == 429:
            return errors.QueueFullError(message)
        if status in (403, 404, 405, 501):
            return NoSuchRouteError(message)
        if status and status < 500:
            return errors.InvalidArgumentError(message)
        return errors.EngineError(message)


_STARTING = threading.Lock()


def _is_header(text: str) -> bool:
    return re.fullmatch("[!-~]*", text) is not None


def _api_url(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = url.isprintable() and not parts.query and not parts.fragment
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and is_plain:
            return url if parts.path.strip("/") else f"{url.rstrip('/')}/v1"
    raise errors.InvalidArgumentError(
        "server: must be a URL such as http://127.0.0.1:8080, with no query"
    )


def _object(value: object) -> Json:
    if not isinstance(value, dict):
        raise ValueError("the answer is not a JSON object")
    return value


def _is_whole(response: Any) -> bool:
    """Some servers do not stream, whatever is asked."""
    return str(response.headers.get("content-type")).startswith("application/json")


def _shut_down(response: Any) -> None:
    """Closing a socket would not wake the thread that reads it. In HTTP/2 others share it."""
    stream = response.extensions.get("network_stream")
    if stream and response.http_version != "HTTP/2" and not response.is_closed:
        with suppress(OSError):
            stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)
