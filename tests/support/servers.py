"""Running servers, and the raw form of their answers."""

import contextlib
import json
import os
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import inferna
import pytest

from . import INTERRUPTIBLE, ROOT, cli_command, user

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
# The scripted model follows "q" with "<think>rs</think>k".
THINKER = "{{ messages[-1].content }}q{# </think> #}"
CHAT = "/v1/chat/completions"
HELLO = {"messages": [user("Hello")], "max_tokens": 4}
ENDLESS = {"messages": [user("Hello")], "max_tokens": 60_000}


@contextlib.contextmanager
def serve(*models, **settings):
    """Yields a client of an embedded server, which it has as `server`."""
    config = inferna.ServerConfig(models=models, port=0, **{"drain_timeout": 1} | settings)
    with (
        inferna.EmbeddedServer(config) as server,
        httpx.Client(base_url=server.url, timeout=120, trust_env=False) as client,
    ):
        client.server, client.url = server, server.url
        yield client


def standalone(*args):
    program = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "release", "inferna-server")
    if not program.exists():
        pytest.skip(f"{program} is not built; `make server` builds it")
    return [str(program), *map(str, args)]


def from_the_wheel(*args):
    return cli_command("serve", *args)


@contextlib.contextmanager
def launched(command):
    """Yields a server's process, with its `url`."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes, **INTERRUPTIBLE) as child:
        try:
            line = child.stdout.readline()
            assert line.startswith("Listening on "), child.stderr.read()
            child.url = line.split()[-1]
            yield child
        finally:
            child.kill()


def events(response):
    assert response.headers["content-type"] == "text/event-stream", response.text
    lines = [line[6:] for line in response.text.split("\n") if line.startswith("data: ")]
    return [line if line == "[DONE]" else json.loads(line) for line in lines]


def refusal(response, status=400):
    assert response.status_code == status, response.text
    return response.json()["error"]["message"]


def connect(url):
    return socket.create_connection((urlsplit(url).hostname, urlsplit(url).port), timeout=60)


def raw_request(path, body, length=None):
    data = json.dumps(body).encode()
    head = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(data)}\r\n\r\n"
    )
    return head.encode() + data
