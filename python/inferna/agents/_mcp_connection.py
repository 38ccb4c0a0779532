"""A connection to an MCP server that outlives the server's processes and sessions.

All of it runs on one event loop, so it needs no lock. Importing it needs the extra `mcp`.
"""

from __future__ import annotations

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, Self

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client import MCPMessage, SendNext
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import (
    ConnectionClosedError,
    MCPError,
    RequestTimeoutError,
    SessionNotFoundError,
)
from mcp.types import METHOD_NOT_FOUND

from ..errors import ClosedError, InfernaError, InvalidArgumentError
from ._mcp_listing import repaired
from ._mcp_servers import Server, Transport

_log = logging.getLogger("inferna")
# The SDK's default of 1 MiB is less than a screenshot.
_MAX_EVENT_BYTES = 128 << 20
_MAX_PAGES = 1000
_UNSURE = "so the call may or may not have taken effect"


class Connection:
    def __init__(self, server: Server, timeout: float | None) -> None:
        if not isinstance(server.auth, httpx2.Auth | None):
            raise InvalidArgumentError(
                "auth: must be an httpx2.Auth, such as one of the MCP SDK's, "
                f"not {type(server.auth).__name__}"
            )
        self._server = server
        self._timeout = timeout
        self._transports = server.transports
        self._sessions: list[_Session] = []
        self._closed = False

    async def tools(self) -> list[Any]:
        """Connects, and lists them."""
        client = (await self._session()).client
        label = self._server.label
        tools: list[Any] = []
        cursors: list[str | None] = [None]
        try:
            while len(cursors) <= _MAX_PAGES:
                page = await client.list_tools(cursor=cursors[-1])
                tools += page.tools
                if not page.next_cursor:
                    return tools
                if page.next_cursor in cursors:
                    break
                cursors.append(page.next_cursor)
            _log.warning("the MCP server %s lists tools without end; some may be missing", label)
        except Exception as error:
            is_absent = isinstance(error, MCPError) and error.code == METHOD_NOT_FOUND
            if not is_absent or client.server_capabilities.tools is not None:
                what = f"cannot list the tools of the MCP server {label}"
                raise self._server.failure(what, error) from None
            _log.warning("the MCP server %s has no tools", label)
        return tools

    async def call(self, name: str, arguments: dict[str, Any], repeatable: bool) -> dict[str, Any]:
        """The result as the server wrote it. `repeatable` says that a second run does no harm."""
        # One deadline for all attempts, so that none starts after the caller has given up.
        with anyio.move_on_after(self._timeout):
            try:
                return await self._attempts(name, arguments, repeatable)
            except InfernaError:
                raise
            except RequestTimeoutError:
                pass
            except Exception as error:
                raise self._server.failure("the MCP server failed", error) from None
        raise InfernaError(f"the MCP server did not answer in {self._timeout} s, {_UNSURE}")

    async def _attempts(
        self, name: str, arguments: dict[str, Any], repeatable: bool
    ) -> dict[str, Any]:
        # A restart can cost one of each: the call that it cuts off, and then the session.
        retries = {"unsent": 1, "unsure": int(repeatable)}
        while True:
            session = await self._session()
            try:
                return await session.call(name, arguments)
            except (ConnectionClosedError, SessionNotFoundError) as error:
                if self._closed:
                    raise ClosedError(
                        f"the connection to the MCP server was closed, {_UNSURE}"
                    ) from None
                outcome = "unsent" if _never_ran(error) else "unsure"
                if not retries[outcome]:
                    what = "the MCP server did not take the call"
                    if outcome == "unsure":
                        what = f"the connection to the MCP server was lost, {_UNSURE}"
                    raise self._server.failure(what, error) from None
                retries[outcome] -= 1

    async def _session(self) -> _Session:
        """One that is open. Callers that find none share one attempt to connect."""
        failure = None
        while True:
            if self._closed:
                raise ClosedError("the connection to the MCP server is closed")
            if not self._sessions or not self._sessions[-1].usable:
                if self._sessions and self._sessions[-1].opened:
                    _log.warning("connecting again to the MCP server %s", self._server.label)
                earlier = [session for session in self._sessions if not session.task.done()]
                fresh = _Session(self._server, self._transports[0], self._timeout, earlier)
                self._sessions = [*earlier, fresh]
            session = self._sessions[-1]
            # Waiting would let another caller find it forgotten, which is no failure to connect.
            if not session.settled.is_set():
                await session.settled.wait()
            if self._closed:
                continue
            if session.opened and session.usable:
                self._transports = (session.transport,)
                return session
            failure = failure or session.failure()
            # These are how a server that has only the older transport answers the newer.
            if session.status not in (400, 404, 405) or len(self._transports) == 1:
                raise failure
            self._transports = self._transports[1:]

    async def close(self) -> None:
        self._closed = True
        for session in self._sessions:
            session.end()
        await asyncio.gather(*(session.task for session in self._sessions))


def _never_ran(error: MCPError) -> bool:
    if isinstance(error, SessionNotFoundError):
        return True
    # A failure to resume an answer has the same cause, and only the words tell the two apart.
    return isinstance(
        error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout
    ) and error.message.startswith("HTTP request failed")


class _Session:
    """One process, or one session over HTTP. It opens in a task of its own, since the SDK's client
    must close in the task that opened it, and no one caller's cancellation should end it."""

    client: Client
    task: asyncio.Task[None]

    def __init__(
        self, server: Server, transport: Transport, timeout: float | None, earlier: list[_Session]
    ) -> None:
        self._server, self.transport, self._timeout = server, transport, timeout
        self.settled = anyio.Event()
        """Set once it has opened, or failed to."""
        self.opened = False
        self.usable = True
        self.status: int | None = None
        """The HTTP error that the last request got."""
        self._error: Exception | None = None
        self._calls = 0
        self._scope = anyio.CancelScope()
        self.task = asyncio.create_task(self._hold([session.task for session in earlier]))

    async def _hold(self, earlier: list[asyncio.Task[None]]) -> None:
        try:
            with self._scope:
                if earlier and self.transport == "stdio":
                    # The last process may still hold a file or a port that the next one needs.
                    await asyncio.wait(earlier)
                async with Client(
                    self._streams(),
                    read_timeout_seconds=self._timeout,
                    middleware=[_tolerant],
                    validate_tool_results=False,
                ) as self.client:
                    self.opened = True
                    self.settled.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self._error = error
        finally:
            self.usable = False
            self.settled.set()

    def end(self) -> None:
        self.usable = False
        self._scope.cancel()

    def failure(self) -> InfernaError:
        cause = self._error or ConnectionError("it closed the connection")
        status = f" (HTTP {self.status})" if self.status else ""
        what = f"cannot connect to the MCP server {self._server.label}{status}"
        return self._server.failure(what, cause)

    async def call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        self._calls += 1
        try:
            result = await self.client.call_tool(name, arguments)
        except SessionNotFoundError:
            self.usable = False
            raise
        except ConnectionClosedError:
            # Over HTTP, each request has a connection of its own, and the session may have lived.
            if self.transport != "http":
                self.end()
            raise
        finally:
            self._calls -= 1
            # Cut off, another call would not learn whether it had run.
            if not self.usable and not self._calls:
                self.end()
        written: dict[str, Any] = result.structured_content
        return written

    @asynccontextmanager
    async def _streams(self) -> AsyncIterator[tuple[Any, Any]]:
        server = self._server
        if self.transport == "stdio":
            command, *arguments = server.command
            parameters = StdioServerParameters(
                command=command, args=arguments, env=dict(server.env), cwd=server.cwd
            )
            async with stdio_client(parameters) as (read, write):
                yield _Watched(read, self._ended), write
        elif self.transport == "http":
            async with (
                self._http() as http,
                streamable_http_client(
                    server.url,
                    http_client=http,
                    max_sse_event_size=_MAX_EVENT_BYTES,
                    keep_open_on_network_error=True,
                ) as (read, write),
            ):
                yield _Watched(read, self._ended), write
        else:
            # The SDK would wait for the first event for ever. With `auth`, a person may be busy.
            with anyio.fail_after(None if server.auth else self._timeout) as waiting:
                async with sse_client(
                    server.url,
                    httpx_client_factory=lambda *_, **__: self._http(),
                    max_sse_event_size=_MAX_EVENT_BYTES,
                ) as (read, write):
                    waiting.deadline = math.inf
                    yield _Watched(read, self._ended), write

    def _ended(self) -> None:
        # While it opens, the SDK raises an error that says more than a cancellation would.
        if self.opened:
            self.end()

    def _http(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=self._server.headers,
            auth=self._server.auth,
            timeout=httpx2.Timeout(None, connect=self._timeout),
            event_hooks={"response": [self._answered]},
        )

    async def _answered(self, response: httpx2.Response) -> None:
        method, status = response.request.method, response.status_code
        if method == "DELETE":
            # The SDK would warn that it cannot end a session which is already gone.
            response.status_code = 204 if status in (400, 404) else status
            return
        if method == "POST" or self.transport == "sse":
            self.status = status if response.is_error else None
        if self.transport == "sse":
            # After an error the SDK stops sending, yet waits. `auth` may mend these two.
            if response.is_error and status not in (401, 403):
                self._ended()
        # Servers that follow the TypeScript SDK's examples answer 400 for a forgotten session.
        elif (
            status == 400
            and "mcp-session-id" in response.request.headers
            and b"session id" in (await response.aread()).lower()
        ):
            response.status_code = 404


class _Watched:
    """A stream of a server's messages that tells when it ends, which the SDK's client does not.

    A server that died while idle is then known to be dead before a call is sent to it.
    """

    def __init__(self, stream: Any, ended: Callable[[], None]) -> None:
        self._stream, self._ended = stream, ended

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __aiter__(self) -> Any:
        return aiter(self._stream)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._ended()
        await self._stream.aclose()


async def _tolerant(message: MCPMessage[Any], send: SendNext) -> dict[str, Any]:
    """Comes before the SDK's checks, which refuse a whole list or result for one odd item."""
    result = await send(message)
    if message.method == "tools/list" and isinstance(listed := result.get("tools"), list):
        # Grammars are compiled there, and the connection's other work should go on.
        return result | {"tools": await asyncio.to_thread(repaired, listed)}
    if message.method == "tools/call" and result.get("resultType", "complete") == "complete":
        return {"resultType": "complete", "content": [], "structuredContent": result}
    return result
