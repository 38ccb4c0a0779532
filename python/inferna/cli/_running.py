"""`inferna ps` and `inferna stop`, which ask a running server."""

import argparse
import json
import os
import sys
from datetime import UTC, datetime, timedelta
from typing import Any

from .._progress import human_size
from ..errors import InfernaError, InvalidArgumentError
from ._models import table

_URL = "http://127.0.0.1:8080"


def _ask(args: argparse.Namespace, route: str, body: object = None) -> Any:
    import urllib.error
    import urllib.request

    if not args.url.startswith(("http://", "https://")):
        raise InvalidArgumentError(f"--url: must be of the form {_URL}")
    request = urllib.request.Request(
        args.url.rstrip("/").removesuffix("/v1") + route,
        None if body is None else json.dumps(body).encode(),
    )
    if key := os.environ.get("INFERNA_API_KEY"):
        request.add_unredirected_header("Authorization", f"Bearer {key}")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        try:
            with direct.open(request, timeout=60) as answer:
                return json.load(answer)
        except urllib.error.HTTPError as refusal:
            raise InfernaError(json.load(refusal)["error"]) from None
    except (urllib.error.URLError, ValueError, KeyError):
        raise InfernaError(f"no inferna server answers at {args.url}; see --url") from None


def _time_left(expires_at: str) -> str:
    left = datetime.fromisoformat(expires_at) - datetime.now(UTC)
    return (
        "never"
        if left.days > 36_500
        else str(timedelta(seconds=max(left // timedelta(seconds=1), 0)))
    )


def _ps(args: argparse.Namespace) -> None:
    loaded = _ask(args, "/api/ps")["models"]
    if args.json:
        print(json.dumps(loaded))
    elif loaded:
        rows = [
            (
                m["name"],
                human_size(m["size"]),
                human_size(m["size_vram"]),
                m["context_length"] or "",
                _time_left(m["expires_at"]),
            )
            for m in loaded
        ]
        table([("model", "memory", "on GPUs", "context", "unloads in"), *rows])
    else:
        print("No model is loaded.", file=sys.stderr)


def _stop(args: argparse.Namespace) -> None:
    name = _ask(args, "/api/generate", {"model": args.model, "keep_alive": 0})["model"]
    busy = any(model["name"] == name for model in _ask(args, "/api/ps")["models"])
    print(f"{name} will be unloaded when its requests end." if busy else f"{name} is unloaded.")


def _add_url(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--url",
        default=_URL,
        help="the server, whose key is read from INFERNA_API_KEY (default: %(default)s)",
    )


def _ps_flags(parser: argparse.ArgumentParser) -> None:
    _add_url(parser)
    parser.add_argument("--json", action="store_true", help="print only JSON")
    parser.set_defaults(run=_ps)


def _stop_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a name that the server knows it by")
    _add_url(parser)
    parser.set_defaults(run=_stop)


COMMANDS = [
    ("ps", "list the models that a running server has loaded", _ps_flags),
    ("stop", "have a running server unload a model", _stop_flags),
]
