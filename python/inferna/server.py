"""The HTTP server, inside a Python program."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeAlias

from . import _arguments, _native
from ._arguments import ModelName
from ._exit import close_at_exit
from ._progress import ProgressBar
from .errors import ClosedError
from .llm import LLM
from .tts import Voice

__all__ = ["EmbeddedServer", "PythonServer", "ServerConfig"]

_Model: TypeAlias = ModelName | LLM | Mapping[str, Any]


class ServerConfig:
    """What to serve. The names are those of `inferna serve`'s flags, and may be set as attributes.

    Args:
        model_path: A path, hub id, short name or Piper voice; or an `LLM`, whose batch and cache
            the server then shares. With no model, all in the cache are served.
        models: More of those. Each may be a dict of `model`, `name` and that model's options.
        host: The address to listen on.
        port: 0 takes any that is free.
        api_key: The key that every request must carry.
        serve_webui: Serves a chat page at `/`.
        **options: The server's other settings, and options for every model that has them.
    """

    def __init__(
        self,
        model_path: _Model | None = None,
        *,
        models: Sequence[_Model] = (),
        host: str = "127.0.0.1",
        port: int = 8080,
        api_key: str | None = None,
        serve_webui: bool = False,
        **options: Any,
    ) -> None:
        self.model_path, self.models = model_path, models
        self.host, self.port, self.api_key, self.serve_webui = host, port, api_key, serve_webui
        vars(self).update(options)

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value

    def _settings(self) -> _native.ServerSettings:
        given = dict(vars(self))
        first, more = given.pop("model_path"), given.pop("models")
        more = more if isinstance(more, list | tuple) else [more]
        options = {name: value for name, value in given.items() if value is not None}
        models = [_listed(model) for model in (first, *more) if model is not None]
        return _native.ServerSettings(_arguments.plain(options), models)


def _listed(given: _Model) -> tuple[dict[str, Any], _native.Model | None]:
    table: dict[str, Any] = dict(given) if isinstance(given, Mapping) else {"model": given}
    if isinstance(llm := table.get("model"), LLM):
        return table | {"model": llm._name}, llm._model
    return table, None


def _load_voice(name: str, speaker: str | None) -> Callable[[str, float | None], tuple[bytes, int]]:
    voice = Voice(name, speaker=speaker)

    def say(sentence: str, speed: float | None) -> tuple[bytes, int]:
        audio = voice.speak(sentence, speed=speed)
        return audio.samples.tobytes(), audio.sample_rate

    return say


def _start(settings: _native.ServerSettings) -> _native.Server:
    with ProgressBar() as progress:
        return _native.Server(settings, _load_voice, progress)


class EmbeddedServer:
    """The server of `inferna serve`, on a thread of its own. `with` starts and stops it."""

    def __init__(self, config: ServerConfig) -> None:
        self.config = _arguments.expect("config", config, ServerConfig)
        self._server: _native.Server | None = None

    def start(self) -> Self:
        """Checks the models, fetching any that are not cached, and returns once it listens."""
        if self._server is None:
            self._server = _start(self.config._settings())
            close_at_exit(self)
        return self

    @property
    def url(self) -> str:
        """Where it listens, with no path."""
        return self._running().url()

    def wait_for_shutdown(self) -> None:
        """Blocks until another thread stops it, or until Ctrl-C."""
        self._running().wait()

    def stop(self) -> None:
        """Gives requests `drain_timeout` to finish, and frees the models that it loaded."""
        if server := self._server:
            try:
                server.drain()
                server.wait()
            finally:
                self.close()

    def close(self) -> None:
        """As `stop`, but ends the requests in progress."""
        server = self._server
        self._server = None
        if server:
            server.close()

    def _running(self) -> _native.Server:
        if self._server is None:
            raise ClosedError("the server is not running; call start")
        return self._server

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()


PythonServer = EmbeddedServer
