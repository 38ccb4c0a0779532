"""Base classes for what a `with` block closes."""

from abc import ABC, abstractmethod
from typing import Self

from ._exit import Closable


class Closing(ABC):
    """Leaving a `with` block calls `close`."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class LoadedModel(Closing):
    """Owns the engine's model."""

    _model: Closable

    def close(self) -> None:
        """Frees the model now. Running and later calls raise `ClosedError`."""
        self._model.close()
