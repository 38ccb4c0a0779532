"""The tools of a Model Context Protocol server."""

import asyncio
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from .. import _extras, _native
from .._tools import Tool
from ..errors import ClosedError, InfernaError, InvalidArgumentError


def _require(module: str) -> Any:
    return _extras.require(module, "mcp", "MCPTools")


class MCPTools:
    """A connection to an MCP server, open inside `with` or `async with`. It is a set of tools.

    Args:
        server: A URL, or the list of a command and its arguments to talk to over stdio.
        env: More variables for the command.
        headers: HTTP headers, such as `Authorization`.
        prefix: Put before each tool's name, to tell two servers' tools apart.
        timeout: Seconds for connecting, and for each call.
    """

    def __init__(
        self,
        server: str | Sequence[str | os.PathLike[str]],
        *,
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        prefix: str = "",
        timeout: float | None = 60,
    ) -> None:
        is_url = isinstance(server, str)
        if not server or (is_url and not str(server).startswith(("http://", "https://"))):
            raise InvalidArgumentError(
                "server: must be a URL, or a list of a command and its arguments"
            )
        if env if is_url else headers:
            raise InvalidArgumentError(
                "env: is for a command" if is_url else "headers: are for a URL"
            )
        self._server = server
        self._env = env
        self._headers = headers
        self._prefix = prefix
        self._timeout = timeout
        self._stack = ExitStack()
        self._tools: list[Tool] | None = None

    def __enter__(self) -> Self:
        mcp = _require("mcp")
        try:
            with ExitStack() as stack:
                # The connection has a loop of its own, so that any kind of run can use it.
                portal = stack.enter_context(_require("anyio.from_thread").start_blocking_portal())

                def enter(manager: Any) -> Any:
                    return stack.enter_context(portal.wrap_async_context_manager(manager))

                if isinstance(self._server, str):
                    http = self._headers and enter(
                        _require("httpx2").AsyncClient(headers=self._headers, timeout=None)
                    )
                    transport = _require("mcp.client.streamable_http").streamable_http_client(
                        self._server, http_client=http or None
                    )
                else:
                    command, *arguments = map(str, self._server)
                    transport = mcp.StdioServerParameters(
                        command=command, args=arguments, env=self._env
                    )
                client = enter(mcp.Client(transport, read_timeout_seconds=self._timeout))
                self._tools = [
                    self._tool(entry, portal, client) for entry in portal.call(_listed, client)
                ]
                self._stack = stack.pop_all()
        except Exception as error:
            # A command's arguments may hold keys too.
            name = self._server if isinstance(self._server, str) else self._server[0]
            raise self._failure(f"cannot connect to the MCP server {name}", error) from None
        return self

    def _failure(self, what: str, cause: BaseException) -> InfernaError:
        """An error that shows neither the query of the URL nor the value of a header."""
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        message = f"{what}: {str(cause) or type(cause).__name__}"
        for value in (self._headers or {}).values():
            for word in re.findall(r"[\w.+/=~-]{4,}", str(value)):
                message = message.replace(word, "***")
        return InfernaError(_native.without_secrets(message))

    @contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            yield
        except InfernaError:
            raise
        except Exception as error:
            raise self._failure("the MCP server failed", error) from None

    def _tool(self, entry: Any, portal: Any, client: Any) -> Tool:
        def start(arguments: dict[str, Any]) -> Any:
            if self._tools is None:
                raise ClosedError("the connection to the MCP server is closed")
            return portal.start_task_soon(client.call_tool, entry.name, arguments)

        def call(**arguments: Any) -> Any:
            with self._calling():
                result = start(arguments).result()
            return _value(result)

        async def acall(**arguments: Any) -> Any:
            with self._calling():
                result = await asyncio.wrap_future(start(arguments))
            return _value(result)

        return Tool(
            self._prefix + entry.name,
            entry.description or "",
            entry.input_schema,
            call,
            self._timeout,
            _asynchronous=acall,
        )

    def __iter__(self) -> Iterator[Tool]:
        if self._tools is None:
            raise ClosedError("MCPTools has tools only inside `with`")
        return iter(self._tools)

    def __exit__(self, *_: object) -> None:
        self._tools = None
        self._stack.close()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.__exit__)


async def _listed(client: Any) -> list[Any]:
    pages = [await client.list_tools()]
    while pages[-1].next_cursor:
        pages.append(await client.list_tools(cursor=pages[-1].next_cursor))
    return [entry for page in pages for entry in page.tools]


def _value(result: Any) -> Any:
    texts = [
        getattr(getattr(part, "resource", part), "text", f"[{part.type}, which is not shown]")
        for part in result.content
    ]
    if result.is_error:
        raise RuntimeError("\n".join(texts))
    return "\n".join(texts) if texts else result.structured_content
