"""The fields that the chat model and the text model share."""

import hashlib
import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

from langchain_core.caches import BaseCache
from langchain_core.globals import get_llm_cache
from langchain_core.runnables import RunnableSerializable
from langchain_core.runnables.utils import AnyConfigurableField
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, SecretStr

from ... import _arguments
from ..._specs import TEXT
from ...errors import CancelledError, InvalidArgumentError
from ...llm import LLM
from ...models import DEFAULT_MODEL
from ...streams import AsyncStream, Stream
from . import _models
from ._configurable import Configurable
from ._errors import langchain_errors

_S = TypeVar("_S", Stream, AsyncStream)

_NAMED = ("temperature", "max_tokens", "stop")
_OWN_NAMES = {"model": "model_path"} | {
    alias: spec.name for spec in TEXT.specs.values() for alias in spec.aliases
}


def _own_name(name: str) -> str:
    return _OWN_NAMES.get(name, name)


def _replaced_by(given: Mapping[str, Any]) -> set[str]:
    """The options that these replace. One constraint replaces any other, as for an `LLM`."""
    constrains = any(
        _own_name(name) in _arguments.CONSTRAINTS and value is not None
        for name, value in given.items()
    )
    return set(map(_own_name, given)) | (_arguments.CONSTRAINTS if constrains else set())


class InfernaBase(BaseModel):
    """Any option of `LLM` may be given beside these fields."""

    model_config = ConfigDict(
        arbitrary_types_allowed=True, extra="allow", populate_by_name=True, protected_namespaces=()
    )

    model_path: str | Path | LLM = Field(DEFAULT_MODEL, alias="model")
    """A model's name, or an `LLM` to share."""
    temperature: float | None = None
    max_tokens: int | None = None
    stop: list[str] | str | None = None
    streaming: bool = False
    """Whether `invoke` also reports each token to the callbacks."""
    timeout: float | None = Field(None, gt=0)
    """Seconds after which a reply that has not been read to its end raises `TimeoutError`."""
    max_retries: int | None = None
    """There is no network, so there is never a fault to retry."""
    api_key: SecretStr | None = None
    """LangChain may pass one to any model. There is nobody to show it to."""
    _llm: LLM = PrivateAttr()
    _loader: _models.Loader = PrivateAttr(default_factory=_models.Loader)
    _last_configured: LLM | None = PrivateAttr(None)

    def model_post_init(self, context: Any, /) -> None:
        super().model_post_init(context)
        self._settle()

    def _settle(self) -> None:
        """Checks the fields, and brings what follows from them up to date."""
        load, _ = _arguments.split(self._given())
        _arguments.check(self._given())
        if not isinstance(self.model_path, LLM):
            self._llm = self._loader.load(self.model_path, load)
        elif load:
            raise InvalidArgumentError(
                f"{min(load)}: is fixed when the model loads; give it to LLM"
            )
        else:
            self._llm = self.model_path
        _models.files_of(self._llm)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """The update is checked. The loaded model is shared, unless it or a load option changes."""
        copied = super().model_copy(deep=deep)
        copied._last_configured = None
        if update:
            copied._update(update)
        return copied

    def _update(self, update: Mapping[str, Any]) -> None:
        replaced = _replaced_by(update)
        # LangChain keeps here the description that it gives to callbacks.
        vars(self).pop("_serialized", None)
        self.__pydantic_extra__ = {
            name: value
            for name, value in (self.model_extra or {}).items()
            if _own_name(name) not in replaced
        }
        cleared = {name: None for name in _NAMED if _own_name(name) in replaced}
        for name, value in (cleared | dict(update)).items():
            field = "model_path" if name == "model" else name
            self.__pydantic_validator__.validate_assignment(self, field, value)
        self._settle()

    def __setattr__(self, name: str, value: Any) -> None:
        if _own_name(name) in ("model_path", "allow_media", *TEXT.load):
            # On a copy first, so that a refusal changes nothing. The copy holds what it loaded.
            checked = self.model_copy(update={name: value})
            self._update({name: value})
            del checked
        else:
            super().__setattr__(name, value)

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        shared = {id(value): value for value in (self.__pydantic_private__ or {}).values()}
        memo = {} if memo is None else memo
        memo.update(shared)
        return super().__deepcopy__(memo)

    def configurable_fields(self, **kwargs: AnyConfigurableField) -> RunnableSerializable[Any, Any]:
        """Any option of `LLM` may be named, as well as the fields."""
        declared = type(self).model_fields
        fields = {k if k in declared else _own_name(k): field for k, field in kwargs.items()}
        _arguments.check(dict.fromkeys(fields.keys() - declared))
        default: Any = self
        return Configurable(default=default, fields=fields)

    def _configured(self, update: Mapping[str, Any]) -> Self:
        copied = self.model_copy(update=update)
        if copied._llm is not self._llm:
            # The copy lasts for one call, and the next is likely to want the same model.
            self._last_configured = copied._llm
        return copied

    @property
    def llm(self) -> LLM:
        """The model itself."""
        return self._llm

    @property
    def model_name(self) -> str:
        """The name that it was loaded by."""
        return os.fspath(self._llm._name)

    def _given(self) -> dict[str, Any]:
        named = {name: getattr(self, name) for name in _NAMED} | {"stop": self.stop or None}
        return _arguments.normalize(named | (self.model_extra or {}))

    def _options(self, stop: list[str] | None, more: dict[str, Any]) -> dict[str, Any]:
        # LangChain passes on its own switch, on which it has already acted.
        given = {name: value for name, value in more.items() if name != "stream"}
        call = _arguments.normalize(given | {"stop": stop or None})
        replaced = _replaced_by(call)
        defaults = _arguments.split(self._given())[1]
        return {name: value for name, value in defaults.items() if name not in replaced} | call

    @staticmethod
    def _uses(cache: BaseCache | bool | None) -> bool:
        return isinstance(cache, BaseCache) or (cache is not False and get_llm_cache() is not None)

    def _cache_key(self, stop: list[str] | None, more: dict[str, Any]) -> str:
        """A digest of all but the prompt that decides a reply."""
        parts = [_models.identity(self._llm), _models.canonical(self._options(stop, more))]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    @contextmanager
    def _reply(self, start: Callable[[], _S]) -> Iterator[_S]:
        """Once the block ends without an error, what it has read is the whole reply."""
        with langchain_errors(), closing(start()) as stream:
            expired = threading.Event()

            def expire() -> None:
                expired.set()
                stream.close()

            timer = threading.Timer(min(self.timeout or 0, threading.TIMEOUT_MAX), expire)
            # A stream that was abandoned must not keep the interpreter from exiting.
            timer.daemon = True
            if self.timeout:
                timer.start()
            try:
                yield stream
            except CancelledError:
                if not expired.is_set():
                    raise
            finally:
                timer.cancel()
            # A closed stream just ends, and has no error if the engine was ahead of the reader.
            if expired.is_set():
                raise TimeoutError(f"the reply took more than {self.timeout} seconds")

    def get_token_ids(self, text: str) -> list[int]:
        """By the model's own tokenizer."""
        return self._llm.tokenize(text)
