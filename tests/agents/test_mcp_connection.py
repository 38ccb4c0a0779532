"""Naming an MCP server, and going on when it dies or forgets the session."""

import asyncio
import json
import os
import traceback
from concurrent.futures import ThreadPoolExecutor

import httpx2
import inferna
import psutil
import pytest
from inferna.agents import MCPTools
from mcp.client.oauth import BearerAuth
from support import wait_until
from support.mcp_mock import Mock, entry


@pytest.fixture
def mock(tmp_path):
    return Mock(tmp_path)


def by_name(tools):
    return {tool.name: tool for tool in tools}


def kill(tools):
    """Returns once the client has noticed, which is when it collects the process."""
    pid = json.loads(by_name(tools)["about"]())["pid"]
    psutil.Process(pid).kill()
    wait_until(lambda: not tools._open[1]._sessions[-1].usable)


def many(tool):
    """Calls it from threads and tasks at once."""

    async def tasks():
        return await asyncio.gather(*(tool._asynchronous() for _ in range(6)))

    with ThreadPoolExecutor(6) as pool:
        futures = [pool.submit(tool) for _ in range(6)]
        return asyncio.run(tasks()) + [future.result() for future in futures]


def test_callers_share_one_new_process_and_each_call_runs_once(mock, caplog):
    with MCPTools(mock.offer(entry("about"), entry("pay"))) as tools:
        kill(tools)
        assert many(by_name(tools)["pay"]) == ["ran pay"] * 12
        pid = json.loads(by_name(tools)["about"]())["pid"]
    assert (mock.count("opened"), mock.count("pay")) == (2, 12)
    assert "connecting again" in caplog.text and not psutil.pid_exists(pid)


@pytest.mark.parametrize("refusal", [(404, ""), (400, "Bad Request: No valid session ID provided")])
def test_callers_share_one_new_session_and_each_call_runs_once(mock, refusal, caplog):
    with mock.over_http(entry("pay")) as server, MCPTools(server.url) as (pay,):
        server.refusal = refusal
        server.sessions.clear()
        assert many(pay) == ["ran pay"] * 12
    assert (mock.count("opened"), mock.count("pay")) == (2, 12)
    assert {record.name for record in caplog.records} == {"inferna"}


@pytest.fixture(params=["stdio", "http"])
def serve(request, mock):
    if request.param == "stdio":
        yield mock.offer
        return
    with mock.over_http() as server:
        yield lambda *tools: mock.offer(*tools) and server.url


@pytest.mark.parametrize("hints", [{}, {"readOnlyHint": "true", "idempotentHint": 1}])
def test_a_call_that_was_cut_off_is_not_repeated(mock, serve, hints):
    with MCPTools(serve(entry("die_once", **hints))) as (tool,):
        with pytest.raises(inferna.InfernaError, match="may or may not have taken effect"):
            tool()
        assert mock.count("die_once") == 1
        assert tool() == "ran die_once" and not tool.read_only and not tool.parallel


@pytest.mark.parametrize("hint", ["readOnlyHint", "idempotentHint"])
def test_a_harmless_call_is_repeated_once(mock, serve, hint):
    offered = entry("die_once", **{hint: True}), entry("die", **{hint: True})
    with MCPTools(serve(*offered)) as (once, always):
        assert once() == "ran die_once"
        with pytest.raises(inferna.InfernaError, match="was lost"):
            always()
    assert mock.count("die") == 2 and bool(once.read_only) == once.parallel == (
        hint == "readOnlyHint"
    )


def test_a_server_that_stops_while_answering_may_have_acted(mock):
    with mock.over_http(entry("die")) as server, MCPTools(server.url) as (tool,):
        server.stops_midway = True
        with pytest.raises(inferna.InfernaError, match="may or may not"):
            tool()
        with pytest.raises(inferna.InfernaError, match="did not take the call"):
            tool()


def test_a_failure_to_connect_again_is_not_final(mock):
    with mock.over_http(entry("pay")) as server, MCPTools(server.url) as (pay,):
        server.sessions.clear()
        server.key = "changed"
        with pytest.raises(inferna.InfernaError):
            pay()
        server.key = None
        assert pay() == "ran pay"


def test_a_late_call_is_not_repeated_and_keeps_the_process(mock):
    with MCPTools(mock.offer(entry("hang", readOnlyHint=True), entry("pay"))) as tools:
        hang, pay = tools
        connection = tools._open[1]
        connection._timeout = 0.1
        with pytest.raises(inferna.InfernaError, match="did not answer"):
            hang()
        connection._timeout = None
        assert pay() == "ran pay"
    assert (mock.count("opened"), mock.count("hang")) == (1, 1)


def test_closing_ends_a_waiting_call_and_starts_nothing(mock):
    with ThreadPoolExecutor() as pool:
        with MCPTools(mock.offer(entry("hang", readOnlyHint=True)), timeout=None) as (hang,):
            waiting = pool.submit(hang)
            wait_until(lambda: mock.count("hang"))
        assert isinstance(waiting.exception(), inferna.ClosedError)
    assert mock.count("opened") == 1


def test_a_cancelled_opening_leaves_no_process(mock):
    async def main():
        opening = asyncio.create_task(MCPTools(mock.offer(entry("pay"))).__aenter__())
        await asyncio.sleep(0)
        wait_until(lambda: mock.count("opened"))
        opening.cancel()

    asyncio.run(main())
    wait_until(lambda: mock.count("closed"))


def test_an_entry_with_a_command(mock, tmp_path, monkeypatch):
    monkeypatch.setenv("GIVEN", "from-outside")
    monkeypatch.setenv("NOT_GIVEN", "1")
    command, *arguments = mock.offer(entry("about"), entry("refuse"))
    server = {
        "type": "stdio",
        "command": command,
        "args": [*arguments, "${GIVEN}", "${ABSENT:-else}${/}", "${KEY}", 80],
        "env": {"KEY": "${env:GIVEN}", "PORT": 80, "DEBUG": True},
        "cwd": str(tmp_path),
        "disabled": False,
    }
    with MCPTools(server, env={"PORT": "81"}) as (about, refuse):
        seen = json.loads(about())
        with pytest.raises(inferna.InfernaError, match=r"bad key \*\*\*$"):
            refuse()
    assert seen["argv"] == ["from-outside", "else" + os.sep, "${KEY}", "80"]
    assert (seen["KEY"], seen["PORT"], seen["DEBUG"]) == ("from-outside", "81", "true")
    assert tmp_path.samefile(seen["cwd"]) and "NOT_GIVEN" not in seen


class Signing(httpx2.Auth):
    def auth_flow(self, request):
        if (yield request).status_code == 401:
            request.headers["Authorization"] = "Bearer open-sesame"
            yield request


def test_an_entry_with_a_url_and_auth(mock, monkeypatch):
    monkeypatch.setenv("KEY", "open-sesame")
    with mock.over_http(entry("pay")) as server:
        server.key = "Bearer open-sesame"
        given = {"type": "http", "url": server.url, "headers": {"Authorization": "Bearer ${KEY}"}}
        signed = (MCPTools(server.url, auth=a) for a in (Signing(), BearerAuth("open-sesame")))
        for connection in MCPTools(given), *signed:
            with connection as (pay,):
                server.sessions.clear()
                assert pay() == "ran pay"
        for kind, status in ("http", 401), ("sse", 405):
            refused = MCPTools({"type": kind, "url": server.url + "/${KEY}?key=" + "hush" * 2})
            with pytest.raises(inferna.InfernaError, match=f"HTTP {status}") as caught:
                refused.__enter__()
            shown = "".join(traceback.format_exception(caught.value))
            assert "open-sesame" not in shown and "hushhush" not in shown


COMMAND, URL = {"command": "server"}, {"url": "http://127.0.0.1/mcp"}


@pytest.mark.parametrize(
    ("server", "options", "says"),
    [
        (COMMAND | {"autoApprove": ["pay"]}, {}, "autoApprove: is not supported"),
        (COMMAND | {"envFile": ".env"}, {}, "envFile: is not supported"),
        (COMMAND | {"headers": {"a": "b"}}, {}, "headers: is for an entry that has a url"),
        (URL | {"cwd": "."}, {}, "cwd: is for an entry that has a command"),
        (COMMAND | URL, {}, "either command or url"),
        ({}, {}, "either command or url"),
        ({"mcpServers": {"a": COMMAND}}, {}, "mcpServers: give one"),
        (COMMAND | {"disabled": True}, {}, "disabled: "),
        (COMMAND | {"type": "http"}, {}, "type: "),
        (URL | {"type": "ws"}, {}, "type: .* not ws"),
        ({"url": "file:///mcp"}, {}, "url: must start"),
        ({"command": ["a", "b"]}, {}, "command: must be text"),
        (COMMAND | {"args": "-v"}, {}, "args: must be a list"),
        (COMMAND | {"env": {"A": None}}, {}, "env.A: must be text"),
        (COMMAND | {"cwd": "no-such-folder"}, {}, "cwd: no-such-folder"),
        (COMMAND | {"env": {"A": "${input:api-key}"}}, {}, "input:api-key. is not supported"),
        (COMMAND | {"args": ["${env:ABSENT}"]}, {}, "args: the variable ABSENT is not set"),
        (COMMAND, {"auth": Signing()}, "auth: is for a URL"),
        (URL, {"auth": "open-sesame"}, "auth: must be an httpx2.Auth.*not str$"),
        (URL, {"env": {"A": "b"}}, "env: is for a command"),
        (URL, {"prefix": "my server"}, "prefix: "),
        (URL, {"timeout": 0}, "timeout: "),
    ],
)
def test_what_is_not_honoured_is_refused_by_name(server, options, says):
    with pytest.raises(inferna.InvalidArgumentError, match=says), MCPTools(server, **options):
        pass
