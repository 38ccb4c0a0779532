"""The interactive chat: line editing, history and slash commands."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

from ..errors import ContextOverflowError, DownloadError, FileError, InvalidArgumentError
from ._session import Session

_HELP = '''\
/clear        start a new conversation
/system TEXT  set the system message; with no text, remove it
/image FILE   send a picture with the next message; /audio FILE, a recording
/stats        show counts and speed
/exit         leave, as Ctrl-D does
"""           start or end a message of several lines
Ctrl-C stops a reply, and leaves that turn out of the conversation.'''


def converse(session: Session, model: str) -> None:
    _note(f"Chatting with {model}. /help lists the commands.")
    with _line_editing():
        while True:
            try:
                if not _respond(session, _read_message()):
                    return
            except EOFError:
                _note("")
                return
            except KeyboardInterrupt:
                _note("")
            except ContextOverflowError as error:
                _note(
                    f"This would take {error.prompt_tokens} tokens, and the context holds "
                    f"{error.n_ctx}. Use /clear, or start again with --truncate."
                )
            except (InvalidArgumentError, FileError, DownloadError) as error:
                _note(str(error))


def _respond(session: Session, text: str) -> bool:
    """Returns false when it is time to leave."""
    command, _, rest = text.partition(" ")
    match command:
        case "/exit" | "/quit" | "/bye":
            return False
        case "/clear":
            session.turns.clear()
            _note("Cleared.")
        case "/system":
            session.system = rest.strip() or None
        case "/image" | "/audio" if rest:
            session.attach({"type": command[1:], command[1:]: rest.strip().strip("'\"")})
        case "/stats":
            _note(session.summary())
        case _ if re.fullmatch(r"/[a-z?]+", text):
            _note(_HELP)
        case _ if text:
            session.answer(text)
            _note("")
    return True


def _read_message() -> str:
    text = _input(">>> ").strip()
    if not text.startswith('"""'):
        return text
    text = text[3:]
    while not text.rstrip().endswith('"""'):
        text += "\n" + _input("... ")
    return text.rstrip()[:-3].strip("\n")


def _input(prompt: str) -> str:
    if sys.stdout.isatty():
        return input(prompt)
    # `input` would write its prompt among the redirected replies.
    print(prompt, end="", file=sys.stderr, flush=True)
    return input()


def _note(text: str) -> None:
    print(text, file=sys.stderr)


@contextmanager
def _line_editing() -> Iterator[None]:
    try:
        readline = import_module("readline")
    except ImportError:
        yield
        return
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    history = Path(state, "inferna", "history")
    readline.set_history_length(1000)
    with suppress(OSError):
        readline.read_history_file(history)
    try:
        yield
    finally:
        with suppress(OSError):
            history.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            readline.write_history_file(history)
