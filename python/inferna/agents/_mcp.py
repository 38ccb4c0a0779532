"""The tools of a Model Context Protocol server."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self

from .. import _extras
from .._tools import Tool
from ..errors import ClosedError, InvalidArgumentError
from . import _mcp_results
from ._mcp_listing import LONGEST_NAME, NOT_IN_A_NAME, names
from ._mcp_servers import Given, locate

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

    from ._mcp_connection import Connection


class MCPTools:
    """A connection to an MCP server, open inside `with` or `async with`. It is a set of tools.

    Threads and tasks can share it. If the server dies or forgets the session, it connects again.
    A call that may have run is repeated only if its tool says that it is read-only or idempotent.

    Args:
        server: A URL, the list of a command and its arguments, or an entry of `mcpServers`.
        env: More variables for the command.
        headers: HTTP headers, such as `Authorization`.
        auth: An `httpx2.Auth`, such as the MCP SDK's for OAuth.
        prefix: Put before each tool's name, to tell two servers' tools apart.
        timeout: Seconds for connecting, and for each call.
    """

    def __init__(
        self,
        server: Given,
        *,
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        auth: Any = None,
        prefix: str = "",
        timeout: float | None = 60,
    ) -> None:
        self._server = locate(server, env, headers, auth)
        longest = LONGEST_NAME // 2
        if not isinstance(prefix, str) or NOT_IN_A_NAME.search(prefix) or len(prefix) > longest:
            raise InvalidArgumentError(f"prefix: takes up to {longest} letters, digits and _-.:/")
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise InvalidArgumentError("timeout: must be above 0")
        self._prefix = prefix
        self._timeout = timeout
        self._stack = ExitStack()
        self._starting = threading.Lock()
        self._open: tuple[BlockingPortal, Connection] | None = None
        self._tools: list[Tool] = []

    def __enter__(self) -> Self:
        # An SDK that is too old fails here too.
        _extras.require(f"{__name__}_connection", "mcp", "MCPTools")
        from anyio.from_thread import start_blocking_portal

        from ._mcp_connection import Connection

        if self._open is not None:
            raise InvalidArgumentError("this MCPTools is already open")
        connection = Connection(self._server, self._timeout)
        with ExitStack() as stack:
            # The connection has a loop of its own, so that any kind of run can use it.
            portal = stack.enter_context(start_blocking_portal())
            stack.callback(portal.call, connection.close)
            self._tools = self._described(portal.call(connection.tools))
            self._open = portal, connection
            self._stack = stack.pop_all()
        return self

    def _described(self, entries: Sequence[Any]) -> list[Tool]:
        by_name: dict[str, list[Any]] = {}
        for entry in entries:
            by_name.setdefault(entry.name, []).append(entry)
        renamed = names(self._prefix, list(by_name))
        return [self._tool(renamed[name], namesakes) for name, namesakes in by_name.items()]

    def _tool(self, name: str, namesakes: Sequence[Any]) -> Tool:
        entry = namesakes[0]
        if len(namesakes) > 1:
            logging.getLogger("inferna").warning(
                "the MCP tool %.200r is listed more than once; the first is used", entry.name
            )
        # The server may run any of them.
        hints = [each.annotations for each in namesakes]
        read_only = all(hint.read_only_hint for hint in hints)
        repeatable = all(hint.read_only_hint or hint.idempotent_hint for hint in hints)

        def call(**arguments: Any) -> Any:
            future = self._start(entry.name, arguments, repeatable)
            try:
                return _mcp_results.value(future.result())
            finally:
                future.cancel()

        async def acall(**arguments: Any) -> Any:
            future = self._start(entry.name, arguments, repeatable)
            return await asyncio.to_thread(_mcp_results.value, await asyncio.wrap_future(future))

        # A name in another script is lost in renaming, and may be all that describes the tool.
        own_name = "" if entry.name.isascii() else f"({entry.name:.200}) "
        return Tool(
            name,
            (own_name + entry.description).strip(),
            entry.input_schema,
            call,
            self._timeout,
            _asynchronous=acall,
            parallel=read_only,
            read_only=read_only or None,
        )

    def _start(
        self, name: str, arguments: dict[str, Any], repeatable: bool
    ) -> Future[dict[str, Any]]:
        with self._starting:
            if self._open is None:
                raise ClosedError("the connection to the MCP server is closed")
            portal, connection = self._open
            return portal.start_task_soon(connection.call, name, arguments, repeatable)

    def __iter__(self) -> Iterator[Tool]:
        if self._open is None:
            raise ClosedError("MCPTools has tools only inside `with`")
        return iter(self._tools)

    def __exit__(self, *_: object) -> None:
        with self._starting:
            self._open = None
        self._stack.close()

    async def __aenter__(self) -> Self:
        worker = ThreadPoolExecutor(1)
        opening = worker.submit(self.__enter__)
        try:
            return await asyncio.wrap_future(opening)
        except asyncio.CancelledError:
            # The thread cannot be stopped, and would leave a server that nobody closes.
            worker.submit(self._abandon, opening)
            raise
        finally:
            worker.shutdown(wait=False)

    def _abandon(self, opening: Future[Self]) -> None:
        if not opening.cancelled() and opening.exception() is None:
            self.__exit__()

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.__exit__)
