"""Where an MCP server is: a command, a URL, or an entry of `mcpServers` that gives either."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from .. import _native
from ..errors import InfernaError, InvalidArgumentError

Given: TypeAlias = str | Sequence[str | os.PathLike[str]] | Mapping[str, Any]
Transport: TypeAlias = Literal["stdio", "http", "sse"]

_TYPES: Mapping[str, Transport] = {
    "stdio": "stdio",
    "http": "http",
    "streamable-http": "http",
    "streamable_http": "http",
    "streamableHttp": "http",
    "sse": "sse",
}
_KEYS = {"command": ("args", "env", "cwd"), "url": ("headers",)}
_VARIABLE = re.compile(r"\$\{(?:(\w+):(?!-))?([\w./() -]+?)(?::-([^}]*))?\}")
# A shorter value of a variable is more likely a word, such as `true`, than a key.
_SHORTEST_SECRET = 8


@dataclass(frozen=True, kw_only=True, repr=False)
class Server:
    label: str
    """For messages. It has no arguments, query or values of variables, which may hold keys."""
    transports: Sequence[Transport]
    """In the order in which to try them."""
    command: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    auth: Any = None
    expanded: Sequence[str] = ()
    """What variables stood for."""

    def failure(self, what: str, cause: BaseException) -> InfernaError:
        """An error that shows no query of a URL, and no value of a header or a variable."""
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        secrets = [v for v in (*self.env.values(), *self.expanded) if len(v) >= _SHORTEST_SECRET]
        for value in self.headers.values():
            secrets += re.findall(r"[\w.+/=~-]{4,}", value)
        reason = str(cause) or type(cause).__name__
        for secret in sorted(secrets, key=len, reverse=True):
            reason = reason.replace(secret, "***")
        return InfernaError(f"{what}: {_native.without_secrets(reason)}")


def locate(
    given: Given, env: Mapping[str, str] | None, headers: Mapping[str, str] | None, auth: Any
) -> Server:
    """`env` and `headers` are added to those of an entry."""
    if isinstance(given, Mapping):
        server = _from_entry(given)
    elif isinstance(given, str) and _is_url(given):
        server = Server(label=_native.without_secrets(given), transports=("http", "sse"), url=given)
    elif isinstance(given, Sequence) and not isinstance(given, str | bytes) and given:
        server = Server(label=str(given[0]), transports=("stdio",), command=list(map(str, given)))
    else:
        raise InvalidArgumentError(
            "server: must be a URL, a list of a command and its arguments, "
            "or an entry of mcpServers"
        )
    if server.url and env:
        raise InvalidArgumentError("env: is for a command")
    if server.command and (headers or auth is not None):
        raise InvalidArgumentError("headers: are for a URL" if headers else "auth: is for a URL")
    return replace(
        server,
        env={**server.env, **_texts("env", env)},
        headers={**server.headers, **_texts("headers", headers)},
        auth=auth,
    )


def _is_url(text: str) -> bool:
    return text.startswith(("http://", "https://"))


def _text(key: str, value: object) -> str:
    # Files have a port or a flag without its quotes.
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float | os.PathLike):
        raise InvalidArgumentError(f"{key}: must be text, not {type(value).__name__}")
    return str(value)


def _texts(key: str, values: object) -> dict[str, str]:
    if not isinstance(values, Mapping | None):
        raise InvalidArgumentError(f"{key}: must map names to texts")
    return {str(name): _text(f"{key}.{name}", value) for name, value in (values or {}).items()}


def _kind(entry: Mapping[str, Any]) -> str:
    """`command` or `url`, once every key is known to suit it."""
    if whole := entry.keys() & {"mcpServers", "servers"}:
        raise InvalidArgumentError(f"{min(whole)}: give one of its entries to each MCPTools")
    kinds = [kind for kind in _KEYS if kind in entry]
    for key in entry:
        owner = next((kind for kind, keys in _KEYS.items() if key in (kind, *keys)), None)
        if owner is None and key not in ("type", "disabled"):
            raise InvalidArgumentError(
                f"{key}: is not supported; an entry has command, args, env and cwd, "
                "or url and headers, and may have type and disabled"
            )
        if owner and kinds and owner not in kinds and entry[key]:
            raise InvalidArgumentError(f"{key}: is for an entry that has a {owner}")
    if len(kinds) != 1:
        raise InvalidArgumentError("server: an entry needs either command or url")
    if entry.get("disabled", False) is not False:
        raise InvalidArgumentError("disabled: must be false for a server to be used")
    return kinds[0]


def _transports(kind: str, named: object) -> Sequence[Transport]:
    suited: Sequence[Transport] = ("stdio",) if kind == "command" else ("http", "sse")
    if named is None:
        return suited
    if (transport := _TYPES.get(str(named))) is None or transport not in suited:
        raise InvalidArgumentError(f"type: with a {kind} it is {' or '.join(suited)}, not {named}")
    return (transport,)


def _from_entry(entry: Mapping[str, Any]) -> Server:
    kind = _kind(entry)
    transports = _transports(kind, entry.get("type"))
    if not (isinstance(entry[kind], str | os.PathLike) and (target := str(entry[kind]))):
        raise InvalidArgumentError(f"{kind}: must be text, and not empty")
    variables = _Variables()
    env, headers = (
        {name: variables.expand(key, text) for name, text in _texts(key, entry.get(key)).items()}
        for key in ("env", "headers")
    )
    server = Server(
        label=_native.without_secrets(target), transports=transports, expanded=variables.values
    )
    if kind == "url":
        if not _is_url(url := variables.expand("url", target)):
            raise InvalidArgumentError("url: must start with http:// or https://")
        return replace(server, url=url, headers=headers)
    if not isinstance(arguments := entry.get("args") or [], list | tuple):
        raise InvalidArgumentError("args: must be a list")
    command = [
        variables.expand("command", target),
        *(variables.expand("args", _text("args", word), leave=env) for word in arguments),
    ]
    cwd = None
    if entry.get("cwd") is not None:
        cwd = os.path.expanduser(variables.expand("cwd", _text("cwd", entry["cwd"])))  # noqa: PTH111
        if not Path(cwd).is_dir():
            raise InvalidArgumentError(f"cwd: {entry['cwd']} is not a folder")
    return replace(server, command=command, env=env, cwd=cwd)


class _Variables:
    def __init__(self) -> None:
        self.values: list[str] = []

    def expand(self, key: str, text: str, leave: Mapping[str, str] | None = None) -> str:
        """A `${NAME}` in `leave` is for the command to read, which keeps its value out of `ps`."""

        def value(found: re.Match[str]) -> str:
            source, name, default = found.groups()
            if source is None and name in (leave or ()):
                return found[0]
            if source is None and name in ("userHome", "pathSeparator", "/"):
                return str(Path.home()) if name == "userHome" else os.sep
            if source not in (None, "env"):
                raise InvalidArgumentError(
                    f"{key}: {found[0]} is not supported; use ${{env:NAME}} for a variable"
                )
            if default is None and name not in os.environ:
                raise InvalidArgumentError(f"{key}: the variable {name} is not set")
            self.values.append(os.environ.get(name) or default or "")
            return self.values[-1]

        return _VARIABLE.sub(value, text)
