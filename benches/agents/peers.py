"""Other libraries' agents, which run in an environment of their own and call the tools here."""

import atexit
import json
import os
import subprocess
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from inferna.agents import Tool, tool

from ..peer import environment

_PACKAGES = ["pydantic-ai-slim[openai]==2.85.0", "smolagents[openai]==1.26.0"]
_PROGRAM = Path(__file__).parents[1] / "agents_peer.py"
_QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1", "PYDANTIC_AI_NO_BANNER": "1"}

_lock = threading.Lock()
_idle: list[subprocess.Popen[str]] = []


def _worker() -> subprocess.Popen[str]:
    """A process takes seconds to import a peer, so it is kept for the next task."""
    with _lock:
        if _idle:
            return _idle.pop()
        python = environment("agents", _PACKAGES)
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("OPENAI_")}
    return subprocess.Popen(
        [python, "-P", _PROGRAM],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=inherited | _QUIET,
    )


@atexit.register
def _dismiss() -> None:
    while _idle:
        _idle.pop().communicate()


def _call(made: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        return {"value": made(**made._prepare(arguments))}
    except Exception as error:
        return {"error": str(error)}


def _solve(
    peer: str,
    url: str,
    model: str,
    tools: list[Callable[..., Any]],
    text: str,
    earlier: list[dict[str, Any]],
) -> str:
    """The answer, which is empty if the peer gave up. The tools run on this thread."""
    by_name = {made.name: made for made in map(tool, tools)}
    message: dict[str, Any] = {
        "peer": peer,
        "url": f"{url.rstrip('/').removesuffix('/v1')}/v1",
        "model": model,
        "tools": [made.definition["function"] for made in by_name.values()],
        "text": text,
        "earlier": earlier,
    }
    worker = _worker()
    assert worker.stdin and worker.stdout
    try:
        while True:
            print(json.dumps(message, default=str), file=worker.stdin, flush=True)
            if not (line := worker.stdout.readline()):
                raise RuntimeError(f"{peer} failed, with the error above")
            said = json.loads(line)
            if "answer" in said:
                _idle.append(worker)
                return str(said["answer"])
            message = _call(by_name[said["name"]], said["arguments"])
    except BaseException:
        worker.kill()
        worker.communicate()
        raise


PEERS: dict[str, Callable[..., str]] = {
    name: partial(_solve, name) for name in ("pydantic-ai", "smolagents")
}
