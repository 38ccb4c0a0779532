"""A search of documents, as an MCP server over stdio. Importing it needs the extra `mcp`."""

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Annotated, Any

from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from .. import __version__
from .._bounds import MinLen
from .._tools import tool
from ..errors import InfernaError
from ._documents import as_unicode
from ._pipeline import RAG
from ._tool import passages


def serve(rag: RAG, names: Sequence[str], **options: Any) -> None:
    """Returns when stdin closes. `names` tell a client's model what the documents are.

    The options are those of `RAG.retrieve`.
    """

    def search(query: Annotated[str, MinLen(1), "A question, or the words to look for."]) -> str:
        return passages(rag.retrieve(query, **options), whole_path=True)

    offered = tool(
        search,
        name="search_documents",
        description=f"Searches the documents in {', '.join(names)}, and returns the passages that "
        "match best, each under its source.",
    )
    listed = types.Tool(
        name=offered.name,
        description=as_unicode(offered.description),
        input_schema=dict(offered.parameters),
        annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
    )

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[listed])

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        if call.name != offered.name:
            raise MCPError(types.INVALID_PARAMS, f"the only tool is {offered.name}")
        try:
            text = await asyncio.to_thread(search, **offered._prepare(call.arguments or {}))
            failed = False
        except (InfernaError, ValueError, TypeError) as error:
            text, failed = str(error), True
        content = types.TextContent(type="text", text=as_unicode(text))
        return types.CallToolResult(content=[content], is_error=failed)

    async def run() -> None:
        server: Server[Any] = Server(
            "inferna", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool
        )
        async with stdio_server() as (read, write):
            await server.run(read, write, server.create_initialization_options())

    # The SDK's read of stdin cannot be cancelled, so Ctrl-C must not wait for it.
    outcome: Future[None] = Future()

    def work() -> None:
        try:
            outcome.set_result(asyncio.run(run()))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    outcome.result()
