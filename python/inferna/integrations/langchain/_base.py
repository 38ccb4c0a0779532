"""The fields that the chat model and the text model share."""

import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, SecretStr

from ... import _arguments
from ...errors import CancelledError, InvalidArgumentError
from ...llm import LLM
from ...models import DEFAULT_MODEL
from ...streams import AsyncStream, Stream

_S = TypeVar("_S", Stream, AsyncStream)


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
    """Seconds after which a reply is stopped, with `TimeoutError`."""
    max_retries: int | None = None
    """There is no network, so there is never a fault to retry."""
    api_key: SecretStr | None = None
    """LangChain may pass one to any model. There is nobody to show it to."""
    _llm: LLM = PrivateAttr()

    def model_post_init(self, context: Any, /) -> None:
        super().model_post_init(context)
        load, _ = _arguments.split(self._given())
        _arguments.check(self._given())
        if isinstance(self.model_path, LLM) and load:
            raise InvalidArgumentError(
                f"{min(load)}: is fixed when the model loads; give it to LLM"
            )
        self._llm = (
            self.model_path if isinstance(self.model_path, LLM) else LLM(self.model_path, **load)
        )

    @property
    def llm(self) -> LLM:
        """The model itself."""
        return self._llm

    @property
    def model_name(self) -> str:
        """The name that it was loaded by."""
        return os.fspath(self._llm._name)

    def _given(self) -> dict[str, Any]:
        named = {
            "temperature": self.temperature,
            "max_tokens": self.max_tokens,
            "stop": self.stop or None,
        }
        return _arguments.normalize(named | (self.model_extra or {}))

    def _options(self, stop: list[str] | None, more: dict[str, Any]) -> dict[str, Any]:
        # LangChain passes on its own switch, on which it has already acted.
        given = {name: value for name, value in more.items() if name != "stream"}
        return _arguments.split(self._given())[1] | _arguments.normalize(
            given | {"stop": stop or None}
        )

    @contextmanager
    def _timed(self, stream: _S) -> Iterator[_S]:
        timer = threading.Timer(self.timeout or 0, stream.close)
        if self.timeout:
            timer.start()
        try:
            with closing(stream):
                yield stream
        except CancelledError:
            if self.timeout:
                raise TimeoutError(f"the reply took more than {self.timeout} seconds") from None
            raise
        finally:
            timer.cancel()

    def get_token_ids(self, text: str) -> list[int]:
        """By the model's own tokenizer."""
        return self._llm.tokenize(text)
