"""Sends a server mixed requests, a fifth of which are abandoned, and watches its memory."""

import argparse
import json
import math
import random
import socket
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

from inferna.models import resolve_model

from . import peer
from .process import memory
from .workloads import user

_OTHERS = ["sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"]
_CAPITALS = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Spain": "Madrid"}
_CHAT = "/v1/chat/completions"

# A route, a body, and a check of the answer's text.
_Case: TypeAlias = tuple[str, dict[str, Any], Callable[[str], bool]]


def _streamed(answer: str, field: Callable[[Any], str | None]) -> str:
    lines = [line[6:] for line in answer.splitlines() if line.startswith("data: {")]
    return "".join(field(json.loads(line)) or "" for line in lines)


def _case(seeded: random.Random, vectors: dict[str, list[float]]) -> _Case:
    country, city = seeded.choice(list(_CAPITALS.items()))
    question, ticket = f"What is the capital of {country}? Be brief.", seeded.randrange(10**6)
    greedy = {"temperature": 0, "max_tokens": 12}
    chat = {"messages": user(question), **greedy}
    own = {"type": "object", "properties": {"ticket": {"const": ticket}}, "required": ["ticket"]}
    forced = {"messages": user(f"Ticket {ticket}"), "max_tokens": 60}
    documents = [f"{capital} is the capital of {land}." for land, capital in _CAPITALS.items()]
    cases: list[_Case] = [
        (_CHAT, chat, lambda a: city in json.loads(a)["choices"][0]["message"]["content"]),
        (
            _CHAT,
            chat | {"stream": True},
            lambda a: city in _streamed(a, lambda e: e["choices"][0]["delta"].get("content")),
        ),
        (
            _CHAT,
            forced | {"response_format": own},
            lambda a: (
                json.loads(json.loads(a)["choices"][0]["message"]["content"]) == {"ticket": ticket}
            ),
        ),
        (
            "/v1/messages",
            forced
            | {
                "tools": [{"name": "open", "input_schema": own}],
                "tool_choice": {"type": "tool", "name": "open"},
            },
            lambda a: json.loads(a)["content"][0]["input"] == {"ticket": ticket},
        ),
        (
            "/v1/messages",
            chat | {"stream": True},
            lambda a: city in _streamed(a, lambda e: e.get("delta", {}).get("text")),
        ),
        (
            "/v1/responses",
            {"input": question, **greedy},
            lambda a: city in json.loads(a)["output"][0]["content"][0]["text"],
        ),
        (
            "/v1/embeddings",
            {"input": city},
            lambda a: math.dist(json.loads(a)["data"][0]["embedding"], vectors[city]) < 0.02,
        ),
        (
            "/v1/rerank",
            {"query": question, "documents": documents},
            lambda a: city in documents[json.loads(a)["results"][0]["index"]],
        ),
    ]
    return seeded.choice(cases)


def _leave(port: int, seeded: random.Random) -> None:
    """Asks for a long reply, and goes before the request is whole, or at some time after."""
    ask = {"messages": user(f"Count from {seeded.random()}"), "ignore_eos": True}
    body = json.dumps(ask | {"stream": seeded.random() < 0.5})
    request = (
        f"POST {_CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    )
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(request.encode()[: seeded.choice([None, None, None, -10])])
        time.sleep(seeded.random() * 3)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.soak", description=__doc__)
    parser.add_argument("-n", "--requests", type=int, default=2000)
    parser.add_argument("-c", "--clients", type=int, default=64)
    parser.add_argument("--swap", action="store_true", help="two text models, with room for one")
    args = parser.parse_args()
    # The cache of prompts would otherwise take longer to fill than the run lasts.
    flags = ["--prefix-cache-mb", "32", *(word for name in _OTHERS for word in ("-m", name))]
    file = resolve_model("smollm2:135m")
    names = [str(file.absolute()), *(["smollm2:135m"] if args.swap else [])]
    flags += ["-m", names[1], "--memory-budget", "280"] if args.swap else []
    began, sizes = time.perf_counter(), []
    with peer.Server(peer.OURS, file, None, flags) as server:

        def post(path: str, body: object) -> str:
            status, answer = server.request("POST", path, json.dumps(body))
            if status != 200:
                raise RuntimeError(f"{path} answered {status}: {answer[:300]!r}")
            return answer.decode()

        vectors = {
            c: json.loads(post("/v1/embeddings", {"input": c}))["data"][0]["embedding"]
            for c in _CAPITALS.values()
        }

        def one(index: int) -> str:
            seeded = random.Random(index)
            sizes.append(memory(server.pid, "VmRSS"))
            if index % 5 == 4:
                _leave(server.port, seeded)
                return "left"
            path, body, is_right = _case(seeded, vectors)
            body = body | {"model": seeded.choice(names)}
            return "right" if is_right(post(path, body)) else f"wrong at {path}"

        with ThreadPoolExecutor(args.clients) as pool:
            outcomes = Counter(pool.map(one, range(args.requests)))
        time.sleep(1)
        metrics = server.request("GET", "/metrics")[1].decode().splitlines()
    busy = sum(int(line.split()[-1]) for line in metrics if line.startswith("inferna_replies{"))
    peaks = [max(sizes[len(sizes) * k // 5 : len(sizes) * (k + 1) // 5]) / 1e6 for k in range(5)]
    print(f"{dict(outcomes)} in {time.perf_counter() - began:.0f} s; {busy} replies still running")
    print("Peak MB in each fifth of the run:", *(f"{peak:.0f}" for peak in peaks))
    sys.exit(bool(outcomes.keys() - {"right", "left"} or busy or peaks[4] > peaks[2] * 1.05))


if __name__ == "__main__":
    main()
