"""Tools from a server that is made with the official MCP SDK."""

import asyncio
import socket
import subprocess
import sys

import inferna
import psutil
import pytest
from inferna.agents import Agent, ConstrainedAgent, MCPTools, ToolReturned
from support import wait_until
from support.scripts import ScriptedModel, calls, says

SERVER = '''
import os, sys
import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop", log_level="CRITICAL")

@server.tool()
def price(product: str) -> int:
    """The price of a product in dollars."""
    if product.lower() != "kettle":
        raise ToolError("we sell only kettles")
    return 34

@server.tool()
def secret(context: Context) -> str:
    """The shop's secret."""
    return os.environ.get("SECRET") or context.request_context.request.headers["secret"]

@server.tool()
async def wait() -> str:
    """Waits."""
    await anyio.sleep(60)

server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
'''


@pytest.fixture(params=["stdio", "http"])
def connection(request):
    command = [sys.executable, "-c", SERVER]
    if request.param == "stdio":
        yield {"server": command, "env": {"SECRET": "tea"}}
        assert not any(SERVER in child.cmdline() for child in psutil.Process().children())
        return
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([*command, str(port)]) as child:
        wait_until(
            lambda: any(c.status == "LISTEN" for c in psutil.Process(child.pid).net_connections())
        )
        yield {"server": f"http://127.0.0.1:{port}/mcp", "headers": {"secret": "tea"}}
        child.kill()


@pytest.mark.slow
def test_results_errors_and_bad_arguments_reach_the_model(connection):
    script = [
        calls("s_price", product="kettle") + calls("s_secret"),
        calls("s_price", product="lamp"),
        calls("s_price", product=1),
        says("Done"),
    ]
    with MCPTools(**connection, prefix="s_") as tools:
        history = Agent(ScriptedModel(script), tools).run("Shop").history
        price = next(iter(tools))
        assert (price.description, price(product="kettle")) == (
            "The price of a product in dollars.",
            "34",
        )
    results = [message["content"] for message in history if message["role"] == "tool"]
    assert (
        results[:2] == ["34", "tea"]
        and "only kettles" in results[2]
        and "product: 1 is not of type" in results[3]
    )
    with pytest.raises(inferna.ClosedError):
        price(product="kettle")


@pytest.mark.slow
def test_async_runs_and_timeouts(connection):
    async def main():
        async with MCPTools(**connection) as tools:
            price, _, wait = tools
            script = [calls("wait"), calls("price", product="kettle"), says("Done")]
            return await Agent(
                ScriptedModel(script), [price, inferna.agents.tool(wait, timeout=0.2)]
            ).arun("Shop")

    steps = asyncio.run(main()).steps
    assert isinstance(steps[1].error, TimeoutError) and steps[3].value == "34"


@pytest.mark.full
def test_a_real_model_calls_them():
    with inferna.LLM() as llm, MCPTools([sys.executable, "-c", SERVER]) as tools:
        result = ConstrainedAgent(llm, list(tools)[:2]).run("What is the price of the kettle?")
    assert any(isinstance(step, ToolReturned) for step in result.steps) and "34" in result.answer


@pytest.mark.parametrize("command", [["no-such-program"], [sys.executable, "-c", "pass"]])
@pytest.mark.slow
def test_a_server_that_does_not_start_is_named(command):
    with (
        pytest.raises(inferna.InfernaError, match="cannot connect to the MCP server"),
        MCPTools(command),
    ):
        pass
