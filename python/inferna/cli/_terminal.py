"""The interactive chat: line editing, history and slash commands."""

import json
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
/clear           start a new conversation
/retry           answer the last message again
/system TEXT     set the system message; with no text, remove it
/set NAME VALUE  set an option, such as temperature; with no value, unset it; alone, list them
/image FILE      send a picture with the next message; /audio FILE, a recording
/save FILE       write the conversation as JSON; /load FILE goes on with one
/stats           show counts and speed
/exit            leave, as Ctrl-D does
"""              start or end a message of several lines
Ctrl-C stops a reply, and leaves that turn out of the conversation.'''
# A path such as /usr/bin is not one.
_COMMAND = re.compile(r"(/[A-Za-z?]+)(?:\s+(.*))?", re.DOTALL)


def converse(session: Session, model: str) -> None:
    _note(f"Chatting with {model}. /help lists the commands.")
    with _line_editing():
        while True:
            try:
                if not _respond(session, _read_line()):
                    return
            except EOFError:
                _note("")
                return
            except KeyboardInterrupt:
                _note("")
            except ContextOverflowError as error:
                _note(
                    f"This would take {error.prompt_tokens} tokens, and the context holds "
                    f"{error.n_ctx}. Use /clear, or /set truncate true."
                )
            except (InvalidArgumentError, FileError, DownloadError, OSError) as error:
                _note(str(error))


def _respond(session: Session, line: str) -> bool:
    """Returns false when it is time to leave."""
    if command := _COMMAND.fullmatch(line):
        return _obey(session, command[1].lower(), _unquoted(command[2] or ""))
    if text := _unquoted(line):
        session.answer(text)
        _note("")
    return True


def _obey(session: Session, command: str, rest: str) -> bool:
    file = re.sub("^~(?=/)", lambda _: str(Path.home()), rest.strip("'\""))
    match command:
        case "/exit" | "/quit" | "/bye":
            return False
        case "/clear":
            session.turns.clear()
            _note("Cleared.")
        case "/retry":
            session.retry()
            _note("")
        case "/system":
            session.system = rest or None
        case "/set":
            _set(session, rest.removeprefix("parameter "))
        case "/image" | "/audio" if rest:
            session.attach({"type": command[1:], command[1:]: file})
        case "/save" if rest:
            session.save(file)
            _note(f"Saved {len(session.turns)} messages.")
        case "/load" if rest:
            session.load(file)
            _note(f"Loaded {len(session.turns)} messages.")
        case "/stats":
            _note(session.summary())
        case "/help" | "/?" | "/image" | "/audio" | "/save" | "/load":
            _note(_HELP)
        case _:
            _note(f"{command} is not a command, and was not sent. /help lists them.")
    return True


def _set(session: Session, assignment: str) -> None:
    name, _, text = assignment.partition(" ")
    if name:
        value = text.strip() or None
        with suppress(ValueError, RecursionError):
            value = json.loads(text)
        session.set_option(name.replace("-", "_"), value)
    _note(", ".join(f"{name} = {value!r}" for name, value in session.options.items()))


def _read_line() -> str:
    """A line, or all the lines of a text in triple quotes."""
    text = _input(">>> ").strip()
    if re.match(r'(/\w+\s+)?"""', text):
        while not text.partition('"""')[2].rstrip().endswith('"""'):
            text += "\n" + _input("... ")
    return text.rstrip()


def _unquoted(text: str) -> str:
    return text[3:-3].strip("\n") if text.startswith('"""') else text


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
    # Python turns it off, and each line of a paste would be a message.
    if "libedit" not in (readline.__doc__ or "") and os.environ.get("TERM") != "dumb":
        readline.parse_and_bind("set enable-bracketed-paste on")
    with suppress(OSError):
        readline.read_history_file(history)
    try:
        yield
    finally:
        with suppress(OSError):
            history.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            readline.write_history_file(history)
