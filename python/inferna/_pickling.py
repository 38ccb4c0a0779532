"""Pickles a model as the settings that load it, for joblib and multiprocessing."""

import os
import secrets
import threading
from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ._closing import LoadedModel


class _Recipe(NamedTuple):
    process: int
    original: str
    """The same in every pickle of one object."""
    settings: Any


# A pool unpickles each task's arguments anew, so a worker keeps the last model of each class.
_kept: dict[type, tuple[_Recipe, LoadedModel]] = {}
_loading = threading.RLock()


class PicklableModel(LoadedModel):
    """A copy loads when it is first used: a pool hangs if its worker fails while it unpickles."""

    @abstractmethod
    def _settings(self) -> Any:
        """What `_from_settings` takes."""

    @classmethod
    @abstractmethod
    def _from_settings(cls, settings: Any) -> Self: ...

    @cached_property
    def _identity(self) -> str:
        return secrets.token_hex(8)

    def __getstate__(self) -> dict[str, _Recipe]:
        unloaded = vars(self).get("_recipe")
        return {"_recipe": unloaded or _Recipe(os.getpid(), self._identity, self._settings())}

    def _load(self) -> None:
        with _loading:
            if (recipe := vars(self).get("_recipe")) is None:
                return
            earlier, loaded = _kept.pop(type(self), (None, self))
            if earlier != recipe:
                del loaded
                loaded = self._from_settings(recipe.settings)
            if recipe.process != os.getpid():
                _kept[type(self)] = recipe, loaded
            # It is the one that is closed at exit, if it is still alive.
            vars(self).update(vars(loaded), _loaded_copy=loaded)
            del vars(self)["_recipe"]

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if not name.startswith("__"):
                self._load()
            return object.__getattribute__(self, name)

    def close(self) -> None:
        """Frees the model now. Running and later calls raise `ClosedError`."""
        super().close()
        with _loading:
            if (kept := _kept.get(type(self))) and kept[1]._model is self._model:
                del _kept[type(self)]
