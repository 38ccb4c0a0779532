"""Agents as the tools of other agents."""

from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from .._arguments import expect
from .._tools import Tool, tool
from ..errors import InvalidArgumentError
from ._agent import Agent, Earlier
from ._events import AgentEvent, AgentResult


def _answer(result: AgentResult) -> Any:
    if not result.success:
        guess = "" if result.answer is None else f"; its best answer was: {result.answer}"
        raise RuntimeError(f"{result.error}{guess}")
    return result.answer


def agent_as_tool(
    agent: "Agent | TieredAgentTeam",
    name: str,
    description: str,
    *,
    timeout: float | None = None,
    parallel: bool = False,
) -> Tool:
    """A tool that gives a task to an agent, and returns its answer. It fails if the run does.

    The caller's `approve` and contract policy hold for that agent's calls too.
    """
    if not isinstance(agent, Agent | TieredAgentTeam):
        raise InvalidArgumentError(f"agent: must be an agent or a team, not {type(agent).__name__}")

    def run(task: str) -> Any:
        return _answer(agent.run(task))

    async def arun(task: str) -> Any:
        return _answer(await agent.arun(task))

    return replace(
        tool(run, name=name, description=description, timeout=timeout, parallel=parallel),
        _asynchronous=arun,
    )


@dataclass(frozen=True)
class AgentRole:
    """A worker, with the name and the description that its supervisor sees."""

    name: str
    agent: "Agent | TieredAgentTeam"
    description: str


class TieredAgentTeam:
    """A supervisor that has each worker as a tool, beside its own. Each may have another model.

    The agents that are given are not changed. The methods are those of `Agent`.
    """

    def __init__(self, supervisor: Agent, workers: Iterable[AgentRole]) -> None:
        self.workers = [expect("workers", role, AgentRole) for role in workers]
        if not self.workers:
            raise InvalidArgumentError("workers: is empty")
        tools = [agent_as_tool(role.agent, role.name, role.description) for role in self.workers]
        self.supervisor = expect("supervisor", supervisor, Agent).with_tools(tools)

    def run(self, task: str, history: Earlier = None) -> AgentResult:
        return self.supervisor.run(task, history)

    def stream(self, task: str, history: Earlier = None) -> Iterator[AgentEvent]:
        return self.supervisor.stream(task, history)

    async def arun(self, task: str, history: Earlier = None) -> AgentResult:
        return await self.supervisor.arun(task, history)

    def astream(self, task: str, history: Earlier = None) -> AsyncIterator[AgentEvent]:
        return self.supervisor.astream(task, history)
