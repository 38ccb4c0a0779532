"""Runs agents on tool tasks, and prints how many they solve."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import inferna
from inferna import agents
from inferna.agents._calls import _SKIPPED

from . import more_tuning, scored, tuning
from .task import Task

_KINDS = ["ConstrainedAgent", "ReActAgent", "Agent"]


def _share(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)}/{len(outcomes)} ({sum(outcomes) / max(len(outcomes), 1):.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.agents", description=__doc__)
    parser.add_argument("-m", "--model", default="smollm2:360m")
    parser.add_argument("-a", "--agents", nargs="+", choices=_KINDS, default=_KINDS)
    parser.add_argument(
        "--tuning", action="store_true", help="use the tuning tasks, and show each miss"
    )
    parser.add_argument("--planning", action="store_true", help="make ConstrainedAgent plan")
    args = parser.parse_args()
    with inferna.LLM(args.model) as llm:
        for kind in args.agents:
            options = {"planning": True} if args.planning and kind == "ConstrainedAgent" else {}
            began = time.perf_counter()
            runs: list[tuple[Task, agents.AgentResult]] = []
            for tools, tasks in tuning.KITS + more_tuning.KITS if args.tuning else scored.KITS:
                agent = getattr(agents, kind)(llm, tools, max_tokens=200, max_steps=6, **options)
                with ThreadPoolExecutor(len(tasks)) as pool:
                    runs += zip(
                        tasks, pool.map(agent.run, [task.text for task in tasks]), strict=True
                    )
            solved: dict[bool, list[bool]] = {False: [], True: []}
            valid = []
            for task, result in runs:
                solved[len(task.results) > 1].append(task.is_solved(result))
                # A call that follows a failed one is not made, however well formed it is.
                rejected = [
                    step.call
                    for step in result.steps
                    if isinstance(step, agents.ToolRejected) and step.reason != _SKIPPED
                ]
                calls = [step.call for step in result.steps if isinstance(step, agents.ToolCalled)]
                # A call that was cut short leaves no answer.
                valid += [call not in rejected for call in calls] + [False] * (
                    result.stop_reason == "length" and not result.answer
                )
                if args.tuning and not task.is_solved(result):
                    print(
                        " ",
                        task.text,
                        *(f"{call.name}{list(call.arguments.values())}" for call in calls),
                        "->",
                        repr(result.answer)[:100],
                    )
            print(
                f"{kind}: one call {_share(solved[False])}, more {_share(solved[True])}, "
                f"all {_share(solved[False] + solved[True])}; "
                f"valid calls {_share(valid)}; {time.perf_counter() - began:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
