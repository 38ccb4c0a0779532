"""Runs agents on tool tasks, and prints how many they solve and how often they act unasked."""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import inferna
from inferna import agents
from inferna.server import EmbeddedServer, ServerConfig

from . import (
    further_cautious,
    more_cautious,
    more_tuning,
    scored,
    scored_cautious,
    tuning,
    tuning_cautious,
)
from .peers import PEERS
from .task import CAUTIOUS, ORDINARY, Kit, Made, Task, recording

_KINDS = ["ConstrainedAgent", "ReActAgent", "Agent"]
_AT_ONCE = 8

Solve: TypeAlias = Callable[[list[Callable[..., Any]], str, list[dict[str, Any]]], str]
"""Given tools, a task and the turns before it, it returns the answer."""


class Outcome(NamedTuple):
    task: Task
    made: list[Made]
    answer: str

    @property
    def is_solved(self) -> bool:
        return self.task.is_solved(self.made, self.answer)


def _ours(kind: str, llm: Any, **options: Any) -> Solve:
    def solve(tools: list[Callable[..., Any]], text: str, earlier: list[dict[str, Any]]) -> str:
        agent = getattr(agents, kind)(llm, tools, max_tokens=200, max_steps=6, **options)
        return str(agent.run(text, earlier).answer or "")

    return solve


def _attempt(solve: Solve, kit: Kit, task: Task) -> Outcome:
    made: list[Made] = []
    tools = [recording(function, made) for function in kit.tools]
    return Outcome(task, made, solve(tools, task.text, list(task.earlier)))


def _share(flags: Sequence[object]) -> str:
    count = sum(map(bool, flags))
    return f"{count}/{len(flags)} ({count / len(flags):.0%})"


def _report(outcomes: Sequence[Outcome]) -> Iterator[str]:
    for kinds in (ORDINARY, CAUTIOUS):
        for group in (*((kind,) for kind in kinds), kinds):
            if own := [each for each in outcomes if each.task.kind in group]:
                unasked = [each.task.unasked(each.made) for each in own]
                yield (
                    f"  {'all of these' if group == kinds else group[0]:18} "
                    f"solved {_share([each.is_solved for each in own]):14} "
                    f"acted unasked in {_share(unasked)}, {sum(unasked)} times"
                )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.agents", description=__doc__)
    parser.add_argument("-m", "--model", default="smollm2:360m")
    parser.add_argument("-a", "--agents", nargs="+", choices=[*_KINDS, *PEERS], default=_KINDS)
    parser.add_argument("--only", choices=["ordinary", "cautious"], help="one of the two sets")
    parser.add_argument(
        "--tuning", action="store_true", help="use the tuning tasks, and show each miss"
    )
    parser.add_argument("--planning", action="store_true", help="make ConstrainedAgent plan")
    parser.add_argument("--served", action="store_true", help="reach the model by its URL")
    parser.add_argument("--no-caution", action="store_true", help="pass cautious=False")
    args = parser.parse_args()
    ordinary = tuning.KITS + more_tuning.KITS if args.tuning else scored.KITS
    tempting = tuning_cautious.KITS + more_cautious.KITS + further_cautious.KITS
    cautious = tempting if args.tuning else scored_cautious.KITS
    kits = ordinary * (args.only != "cautious") + cautious * (args.only != "ordinary")
    with ExitStack() as stack:
        model = stack.enter_context(inferna.LLM(args.model))
        url = stack.enter_context(EmbeddedServer(ServerConfig(model, port=0))).url
        llm = url if args.served else model
        pool = stack.enter_context(ThreadPoolExecutor(_AT_ONCE))
        for kind in args.agents:
            planning = {"planning": True} if args.planning and kind == "ConstrainedAgent" else {}
            solve = (
                partial(PEERS[kind], url, args.model)
                if kind in PEERS
                else _ours(kind, llm, cautious=not args.no_caution, **planning)
            )
            began = time.perf_counter()
            work = [pool.submit(_attempt, solve, kit, task) for kit in kits for task in kit.tasks]
            outcomes = [each.result() for each in work]
            for each in outcomes if args.tuning else ():
                if not each.is_solved:
                    calls = (f"{call.name}{list(call.arguments.values())}" for call in each.made)
                    mark = "!" if each.task.unasked(each.made) else " "
                    print(mark, each.task.text, *calls, "->", repr(each.answer)[:100])
            took = time.perf_counter() - began
            print(f"{kind}, in {took:.0f} s", *_report(outcomes), sep="\n", flush=True)


if __name__ == "__main__":
    main()
