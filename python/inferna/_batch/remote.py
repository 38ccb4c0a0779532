"""Answers rows on a Ray cluster, and hands their results on in order."""

import asyncio
import logging
import pickle
import socket
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from .. import _cluster, _native
from .._extras import require
from .._rows import Row
from ..errors import EngineError, InfernaError, InvalidArgumentError, InvalidModelError
from ..llm import LLM
from ..models import resolve_model
from .job import Job
from .run import answer_all


class Work(NamedTuple):
    model: str
    fingerprint: str
    load: dict[str, Any]
    job: Job
    has_options: bool


def connect(address: str) -> None:
    ray = require("ray", "ray", "--ray")
    if "://" in address:
        raise InvalidArgumentError("--ray: Ray Data cannot use a client; give HOST:PORT, on a node")
    try:
        # Ray itself would try for minutes.
        host, _, port = address.rpartition(":")
        if address != "auto":
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, OverflowError) as error:
        raise InvalidArgumentError(
            f"--ray: no cluster answers at {address} ({error}); give its HOST:PORT, or auto"
        ) from None
    context = require("ray.data", "ray", "--ray").DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)


class _Actor:
    def __init__(self, work: Work) -> None:
        self._work = work

    @cached_property
    def _llm(self) -> LLM:
        work = self._work
        if _native.fingerprint(resolve_model(work.model)) != work.fingerprint:
            raise InvalidModelError(f"{work.model} has other weights here; pull it on every node")
        llm = LLM(work.model, **work.load)
        work.job.check_model(llm)
        return llm

    def __call__(self, table: Any) -> Any:
        done: list[bytes] = []
        rows = map(pickle.loads, table["row"].to_pylist())

        def keep(row: Row, found: dict[str, Any]) -> None:
            done.append(pickle.dumps((row, found)))

        try:
            asyncio.run(answer_all(self._llm, self._work.job, rows, self._work.has_options, keep))
        except InfernaError as error:
            # Raised here, it would reach the user inside Ray's traceback.
            done = [pickle.dumps(f"on {socket.gethostname()}: {error}")] * len(table)
        return table.set_column(1, "row", [done])


def answer_remotely(
    work: Work, rows: Iterator[Row], on_result: Callable[[Row, dict[str, Any]], None]
) -> None:
    ray, data, arrow = (require(name, "ray", "--ray") for name in ("ray", "ray.data", "pyarrow"))
    numbered = enumerate(map(pickle.dumps, rows))
    blocks = []
    while block := list(islice(numbered, _cluster.BATCH_ROWS)):
        blocks.append(
            ray.put(arrow.table([*map(list, zip(*block, strict=True))], ["index", "row"]))
        )
    if not blocks:
        return
    answers = _cluster.spread(data.from_arrow_refs(blocks), _Actor, (work,))
    early = dict[int, bytes]()
    due = 0
    try:
        for table in answers.iter_batches(batch_size=None, batch_format="pyarrow"):
            early |= zip(*table.to_pydict().values(), strict=True)
            while due in early:
                outcome = pickle.loads(early.pop(due))
                if isinstance(outcome, str):
                    raise EngineError(outcome)
                on_result(*outcome)
                due += 1
    except ray.exceptions.RayError as error:
        raise EngineError(f"Ray failed: {str(error).strip().splitlines()[-1]}") from error
