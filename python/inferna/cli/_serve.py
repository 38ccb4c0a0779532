"""`inferna serve`. Rust reads its flags, as it does for the program that needs no Python."""

import argparse
import json
import logging
import signal
import sys
from collections.abc import Sequence

from .. import __version__, _native, server
from .._specs import IMAGE, TEXT, read_specs
from ._flags import add_options
from ._parsing import Parser

NAMES = ("serve", "server")


def _configure(parser: argparse.ArgumentParser) -> None:
    """The same flags again, for help, hints and completion."""
    add = parser.add_argument
    add("-m", "--model", help="a model; repeat for more (default: all in the cache)")
    add("--config", metavar="FILE", help="a TOML file of settings and models")
    add("-V", "--version", action="version", version=f"inferna {__version__}")
    taken: set[str] = set()
    for title, specs in {
        "server": read_specs(json.loads(_native.server_specs())),
        "loading": TEXT.load,
        "defaults for requests": TEXT.call,
        "loading an image model": IMAGE.load,
    }.items():
        offered = [s for s in specs.values() if not s.per_request and s.name not in taken]
        # With no default, each switch has a `--no-`, to override the file.
        add_options(parser, title, [spec._replace(default=None) for spec in offered])
        taken |= specs.keys()


COMMANDS = [("serve", "serve models over HTTP, with a chat page", _configure)]


def serve(parser: Parser, arguments: Sequence[str]) -> int:
    parser.check_flags(arguments)
    if asked := [word for word in arguments if word in ("-h", "--help", "--help-all")]:
        parser.parse_args(asked)
    settings, flag = _native.parse_server_args(list(arguments))
    if isinstance(settings, str):
        print(settings, end="", file=sys.stderr if flag else sys.stdout)
        return flag
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("inferna").setLevel(logging.DEBUG if flag else logging.INFO)
    logging.getLogger("inferna.llama").disabled = not flag
    running = server._start(settings)

    def drain(*_: object) -> None:
        running.drain()
        for second in (signal.SIGINT, signal.SIGTERM):
            signal.signal(second, signal.default_int_handler)

    for first in (signal.SIGINT, signal.SIGTERM):
        signal.signal(first, drain)
    try:
        print("Listening on", running.url(), flush=True)
        running.wait()
    finally:
        running.close()
    return 0
