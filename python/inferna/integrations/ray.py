"""Generation, embedding and transcription over a Ray `Dataset`, with one engine in each actor.

Each function returns the dataset with two more columns: the result, and `error`, which says why a
row has none. Every node needs inferna, and must find the model under the same name or path.
"""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from .. import _arguments, _cluster, models
from .._arguments import ModelName, anchored
from .._batch.run import attempt
from .._extras import require
from ..errors import InvalidArgumentError
from ..llm import LLM
from ..rag import Embedder
from ..rag._embedder import DEFAULT_MODEL as DEFAULT_EMBEDDER
from ..whisper import Transcriber
from ..whisper._transcriber import DEFAULT_MODEL as DEFAULT_TRANSCRIBER

if TYPE_CHECKING:
    from ray.data import Dataset

__all__ = ["Placement", "embed", "generate", "transcribe"]


class Placement(TypedDict, total=False):
    """Keyword arguments that say where the work runs, and what the new columns are called."""

    actors: int | None
    """How many engines to run. The default is one for each GPU, or else for each node."""
    num_cpus: int | None
    """CPUs to reserve for an actor, and so its threads. By default it takes its node's cores."""
    num_gpus: float | None
    """GPUs to reserve for an actor. By default the stages of a pipeline share each GPU."""
    batch_size: int
    """Rows that an actor works on at once, and that are run again if it dies."""
    output: str
    """The column for the results."""
    error_column: str
    """The column for the errors. Default `error`."""


def generate(
    dataset: Dataset,
    model: ModelName = models.DEFAULT_MODEL,
    *,
    column: str = "prompt",
    options: Mapping[str, Any] | None = None,
    **placement: Unpack[Placement],
) -> Dataset:
    """Adds `reply` for each prompt or list of messages in `column`. `options` are as for `LLM`."""
    _arguments.check(options or {})
    return _add(dataset, _Writer, model, column, options, {"output": "reply", **placement})


def embed(
    dataset: Dataset,
    model: ModelName = DEFAULT_EMBEDDER,
    *,
    column: str = "text",
    options: Mapping[str, Any] | None = None,
    **placement: Unpack[Placement],
) -> Dataset:
    """Adds `embedding` for each text in `column`. `options` are those of `Embedder`."""
    return _add(dataset, _Reader, model, column, options, {"output": "embedding", **placement})


def transcribe(
    dataset: Dataset,
    model: ModelName = DEFAULT_TRANSCRIBER,
    *,
    column: str = "bytes",
    options: Mapping[str, Any] | None = None,
    **placement: Unpack[Placement],
) -> Dataset:
    """Adds `text` for each file's bytes or path in `column`. `options` are as for `Transcriber`."""
    defaults: Placement = {"output": "text", "batch_size": 2}
    return _add(dataset, _Listener, model, column, options, defaults | placement)


def _add(
    dataset: Dataset,
    actor: type[_Actor],
    model: ModelName,
    column: str,
    options: Mapping[str, Any] | None,
    placement: Placement,
) -> Dataset:
    if unknown := placement.keys() - Placement.__optional_keys__:
        raise InvalidArgumentError(f"{min(unknown)}: no such argument; a model's go in options")
    names = (column, placement["output"], placement.get("error_column", "error"))
    if len(set(names)) < len(names):
        raise InvalidArgumentError("output: column, output and error_column must differ")
    threads = {"n_threads": placement.get("num_cpus")}
    extended: Dataset = _cluster.spread(
        dataset,
        actor,
        (anchored(model), threads | dict(options or {}), names),
        placement.get("batch_size", _cluster.BATCH_ROWS),
        placement.get("actors"),
        placement.get("num_cpus"),
        placement.get("num_gpus"),
    )
    return extended


class _Actor:
    engine_class: Any

    def __init__(self, model: str, options: dict[str, Any], names: tuple[str, str, str]) -> None:
        self._engine = self.engine_class(model, **options)
        self._names = names
        self._arrow = require("pyarrow", "ray", "Ray")

    async def _one(self, value: Any) -> Any:
        raise NotImplementedError

    def _result_type(self) -> Any:
        return self._arrow.string()

    async def _all(self, values: list[Any]) -> list[tuple[Any, str | None]]:
        return await asyncio.gather(*(attempt(self._checked, value) for value in values))

    async def _checked(self, value: Any) -> Any:
        if value is None:
            raise InvalidArgumentError(f"{self._names[0]}: is missing from this row")
        return await self._one(value)

    def __call__(self, table: Any) -> Any:
        column, output, error = self._names
        if column not in table.column_names:
            raise InvalidArgumentError(f"column: {column} is none of {table.column_names}")
        for argument, name in (("output", output), ("error_column", error)):
            if name in table.column_names:
                raise InvalidArgumentError(f"{argument}: the dataset already has {name}")
        outcomes = asyncio.run(self._all(table[column].to_pylist()))
        results = self._arrow.array([found for found, _ in outcomes], self._result_type())
        errors = self._arrow.array([fault for _, fault in outcomes], self._arrow.string())
        return table.append_column(output, results).append_column(error, errors)


class _Writer(_Actor):
    engine_class = LLM

    async def _one(self, value: Any) -> str:
        if isinstance(value, list) and all(isinstance(turn, dict) for turn in value):
            # Arrow gives each message every field that any has.
            value = [{k: v for k, v in turn.items() if v is not None} for turn in value]
        return str((await self._engine.acomplete(value)).text)


class _Reader(_Actor):
    engine_class = Embedder

    async def _one(self, value: Any) -> Any:
        return await self._engine.aembed(value)

    def _result_type(self) -> Any:
        return self._arrow.list_(self._arrow.float32())


class _Listener(_Actor):
    engine_class = Transcriber

    async def _one(self, value: Any) -> str:
        return str((await self._engine.atranscribe(value)).text)
