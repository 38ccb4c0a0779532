"""`inferna chat --mcp` and `inferna rag --mcp`."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import inferna
import mcp
import pexpect
import pytest
from inferna.agents import Picture
from inferna.cli import _generate, main
from PIL import Image
from support import INTERRUPTIBLE, ROOT, cli_command, user
from support.mcp_mock import Mock, entry
from support.scripts import ScriptedModel, calls, says


class Scripted(ScriptedModel):
    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def count_tokens(self, messages, **_):
        return len(json.dumps(messages).split())


class Spelling(inferna.LLM):
    """It streams as any model does, but always gives the same answer."""

    tool_format = "its own"

    def count_tokens(self, *_, **__):
        return 1

    def chat(self, _, stream=False, **__):
        return super().chat([user("Go.")], stream=stream, regex="abcdef", reasoning=False)


@pytest.fixture
def mock(tmp_path):
    return Mock(tmp_path)


def launching(mock, *tools):
    command, *arguments = mock.offer(*tools)
    return {"command": command, "args": arguments}


def settings(folder, **servers):
    (file := folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    return str(file)


@pytest.fixture
def shop(mock, tmp_path):
    return settings(tmp_path, shop=launching(mock, entry("look", readOnlyHint=True), entry("pay")))


@pytest.fixture
def chat(monkeypatch):
    def run(script, *flags):
        model = Scripted(script)
        monkeypatch.setattr(_generate, "LLM", lambda *_, **__: model)
        assert main(["chat", "-p", "Look, and pay.", *flags]) == 0
        return model

    return run


def test_with_no_terminal_only_a_read_only_tool_runs(mock, shop, chat, capsys):
    script = [calls("look"), calls("pay"), says("I could only look.")]
    model = chat(script, "--mcp", shop, "-s", "Be brief.", "--seed", "3", "--stats")
    out, err = capsys.readouterr()
    assert (mock.count("look"), mock.count("pay"), mock.count("closed")) == (1, 0, 1)
    assert out == "I could only look.\n"
    assert "[look returned: ran look]" in err and "no terminal" in err and "tool calls: 2" in err
    messages, options = model.requests[0]
    assert messages[0]["content"].startswith("Be brief.") and options["seed"] == 3


def test_a_picture_goes_with_the_task(shop, chat, tmp_path):
    Image.new("RGB", (2, 2)).save(file := tmp_path / "bill.png")
    model = chat([says("A bill.")], "--mcp", shop, "--image", str(file))
    assert Picture(file).url in json.dumps(model.last_seen)


@pytest.mark.parametrize("flag", ["--stream", "--no-stream"])
def test_a_real_models_answer_is_printed_once(shop, tiny_file, monkeypatch, flag):
    written = []
    monkeypatch.setattr(sys, "stdout", SimpleNamespace(write=written.append, flush=lambda: None))
    monkeypatch.setattr(_generate, "LLM", Spelling)
    assert main(["run", str(tiny_file), "Spell.", "--mcp", shop, flag]) == 0
    pieces = list(filter(None, written))
    assert "".join(pieces) == "abcdef\n" and (len(pieces) > 2) == (flag == "--stream")


def test_only_a_shared_name_gets_that_of_its_server(mock, tmp_path, chat, capsys):
    (editor := tmp_path / ".vscode").mkdir()
    other = Mock(editor)
    look, about = entry("look", readOnlyHint=True), entry("about", readOnlyHint=True)
    first = settings(tmp_path, a=launching(mock, look), off={"command": "absent", "disabled": True})
    server = launching(other, look, about) | {"env": {"HERE": "${workspaceFolderBasename}"}}
    (second := editor / "mcp.json").write_text(json.dumps({"servers": {"my b": server}}))
    script = [calls("a_look") + calls("my_b_look") * 2, says("Seen.")]
    chat(script, "--mcp", first, "--mcp", str(second))
    assert (mock.count("look"), other.count("look")) == (1, 2)
    model = chat([calls("about"), says("Seen.")], "--mcp", first, "--mcp", str(second))
    assert f'"HERE": "{tmp_path.name}"' in model.last_seen


@pytest.mark.parametrize(
    ("text", "flags", "says"),
    [
        ("{", [], "is not JSON"),
        ('{"shop": {"command": "a"}}', [], "mcpServers"),
        ('{"mcpServers": {}}', [], "no server that is enabled"),
        ('{"mcpServers": {"shop": ["a"]}}', [], "shop: must be an object"),
        ('{"mcpServers": {"shop": {"command": "a", "trust": true}}}', [], "shop: trust: is not"),
        ('{"mcpServers": {"shop": {"command": "no-such-program"}}}', [], "shop: cannot connect"),
        ("", ["--json"], "--json: cannot"),
        ("", ["--regex", "a"], "--regex: cannot"),
        ("", ["--raw"], "--raw: cannot"),
    ],
)
def test_a_mistake_is_named_before_the_model_loads(tmp_path, capsys, text, flags, says):
    (file := tmp_path / "mcp.json").write_text(text)
    assert main(["run", "absent.gguf", "Hello", "--mcp", str(file), *flags]) == 1
    assert says in capsys.readouterr().err


AT_A_TERMINAL = """
import sys
from commands.test_mcp_commands import Scripted, _generate, calls, main, says
pay = calls("pay", note="\\x9b2K\\u202e")
script = [pay, says("Not paid."), calls("look") + pay, says("Paid."), pay, says("Hello again.")]
_generate.LLM = lambda *_, **__: Scripted(script)
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.slow
def test_a_terminal_is_asked_before_each_call_that_may_change_something(mock, shop, tmp_path):
    env = os.environ | {"XDG_STATE_HOME": str(tmp_path), "TERM": "dumb"}
    env["PYTHONPATH"] = str(ROOT / "tests")
    words = ["-c", AT_A_TERMINAL, "chat", "--mcp", shop]
    question = r'Allow pay {"note": "\x9b2K\u202e"}? [y/N] '
    with pexpect.spawn(
        sys.executable, words, env=env, cwd=tmp_path, encoding="utf-8", timeout=60, **INTERRUPTIBLE
    ) as terminal:
        for shown, keys in [
            (">>> ", "/set regex a\n"),
            ("cannot be used with --mcp", "Pay.\n"),
            (question, "\n"),
            ("Not paid.", "Look, and pay.\n"),
            (question, "y\n"),
            ("Paid.", "Pay again.\n"),
            (question, "\x03"),
            (">>> ", "Hello.\n"),
            ("Hello again.", "/save talk.json\n"),
            ("Saved", "/exit\n"),
        ]:
            terminal.expect_exact(shown)
            terminal.send(keys)
        terminal.expect(pexpect.EOF)
        assert terminal.wait() == 0
    assert [mock.count(line) for line in ("opened", "look", "pay", "closed")] == [1, 1, 1, 1]
    messages = json.loads((tmp_path / "talk.json").read_text())["messages"]
    asked = [message["content"] for message in messages if message["role"] == "user"]
    assert asked == ["Pay.", "Look, and pay.", "Hello."]


@pytest.mark.slow
def test_a_folders_search_is_served_to_the_official_client(tiny_file, tmp_path, empty_cache):
    (notes := tmp_path / "notes").mkdir()
    (notes / "home.md").write_text("# Boiler\nIt is due in March.")
    (notes / "car.md").write_text("The tyres are new.")
    command, *words = cli_command("rag", "--mcp", "-e", tiny_file, "-d", notes, "-k", "1", "-v")
    server = mcp.StdioServerParameters(command=command, args=words, env=dict(os.environ))
    unreadable = []

    async def note(message):
        unreadable.append(message)

    async def ask():
        async with mcp.Client(server, message_handler=note) as client:
            (tool,) = (await client.list_tools()).tools
            with pytest.raises(mcp.MCPError, match="the only tool"):
                await client.call_tool("forget")
            asked = {"query": "boiler March"}, {"query": ""}, {"query": "a", "limit": 2}
            return tool, [await client.call_tool(tool.name, each) for each in asked]

    tool, (found, empty, unknown) = asyncio.run(ask())
    assert tool.annotations.read_only_hint and "notes" in tool.description and not unreadable
    (text,) = (part.text for part in found.content)
    assert text.startswith(f"[{notes / 'home.md'}, Boiler]\n") and text.endswith("due in March.")
    assert empty.is_error and unknown.is_error and "limit" in unknown.content[0].text


@pytest.mark.full
def test_ctrl_c_ends_the_search_server_while_its_input_is_open(tiny_file):
    command = cli_command("rag", "--mcp", "-e", tiny_file, "-f", ROOT / "LICENSE")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, **pipes, **INTERRUPTIBLE) as child:
        child.stdin.write(b'{"jsonrpc": "2.0", "id": 7, "method": "ping"}\n')
        assert json.loads(child.stdout.readline())["id"] == 7
        child.send_signal(signal.SIGINT)
        assert (child.wait(60), child.stdout.read()) == (130, b"")


@pytest.mark.parametrize(
    "flags",
    [["--model", "a"], ["--prompt", "a"], ["--sources"], ["--top-k", "2"], ["--n-ctx", "99"]],
)
def test_the_search_server_refuses_what_is_for_answers(tmp_path, capsys, flags):
    assert main(["rag", "--mcp", "-d", str(tmp_path), *flags]) == 1
    assert f"{flags[0]}: is for answers" in capsys.readouterr().err
