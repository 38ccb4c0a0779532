"""Tools from a server that is made with the official MCP SDK."""

import asyncio
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import inferna
import psutil
import pytest
from inferna.agents import Agent, ConstrainedAgent, MCPTools, Picture, ToolReturned
from support import wait_until
from support.scripts import ScriptedModel, calls, says

SERVER = '''
import io, os, sys
import anyio, PIL.Image
from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Image
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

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

@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def stock(kind: str) -> list[dict[str, int]]:
    return [{kind: 1}, {kind: 2}]

@server.tool()
def photo():
    PIL.Image.new("RGB", (2, 2)).save(file := io.BytesIO(), "PNG")
    return ["A kettle", Image(data=file.getvalue(), format="png")]

@server.tool(name="go bust")
def bust():
    os._exit(1)

server.run(sys.argv[2], port=int(sys.argv[1])) if sys.argv[1:] else server.run()
'''


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def listening(port, transport="streamable-http"):
    with subprocess.Popen([sys.executable, "-c", SERVER, str(port), transport]) as child:
        try:
            connections = psutil.Process(child.pid).net_connections
            wait_until(lambda: any(each.status == "LISTEN" for each in connections()))
            yield f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}"
        finally:
            child.kill()


@pytest.fixture(params=["stdio", "http"])
def connection(request):
    command = [sys.executable, "-c", SERVER]
    if request.param == "stdio":
        yield {"server": command, "env": {"SECRET": "tea"}}
        assert not any(SERVER in child.cmdline() for child in psutil.Process().children())
        return
    with listening(free_port()) as url:
        yield {"server": url, "headers": {"secret": "tea"}}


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
        price, _, _, stock, photo, bust = tools
        assert stock(kind="pots").count("pots") == 2 and bust.name == "s_go_bust"
        assert stock.read_only and stock.parallel and not price.read_only
        assert list(map(type, photo())) == [str, Picture]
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


@pytest.mark.full
def test_a_new_process_follows_one_that_died():
    with MCPTools([sys.executable, "-c", SERVER]) as (price, *_, bust):
        with pytest.raises(inferna.InfernaError, match="may or may not"):
            bust()
        assert price(product="kettle") == "34"


@pytest.mark.full
@pytest.mark.parametrize("transport", ["streamable-http", "sse"])
def test_a_server_that_is_restarted_is_found_again(transport):
    port = free_port()
    with ExitStack() as stack:
        with listening(port, transport) as url:
            price, *_, bust = stack.enter_context(MCPTools({"url": url}))
            with pytest.raises(inferna.InfernaError, match="may or may not"):
                bust()
        with pytest.raises(inferna.InfernaError, match=r"did not take the call|cannot connect"):
            price(product="kettle")
        with listening(port, transport):
            assert price(product="kettle") == "34"


@pytest.mark.slow
def test_async_runs_and_timeouts(connection):
    async def main():
        async with MCPTools(**connection) as tools:
            price, _, wait, *_ = tools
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
