"""`inferna serve`. Rust reads its flags, as it does for the program that needs no Python."""

import logging
import signal
import sys
from collections.abc import Sequence

from .. import _native, server

NAMES = ("serve", "server")
COMMANDS = [("serve", "serve models over HTTP, with a chat page", lambda _: None)]


def serve(arguments: Sequence[str]) -> int:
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
