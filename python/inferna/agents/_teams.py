"""Agents as the tools of other agents."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from .._arguments import expect
from .._tools import Tool, tool
from ..errors import InvalidArgumentError
from ..response import T_co
from ._agent import Agent
from ._runner import Events, Opening, Runner
from ._waiting import Waiting
from ._workers import answer_of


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

    worker = agent.supervisor if isinstance(agent, TieredAgentTeam) else agent
    worker = copy.copy(worker)
    worker._setup = replace(worker._setup, name=name)

    def run(task: str) -> Any:
        return answer_of(worker.run(task))

    made = tool(run, name=name, description=description, timeout=timeout, parallel=parallel)
    return replace(made, _worker=worker)


@dataclass(frozen=True)
class AgentRole:
    """A worker, with the name and the description that its supervisor sees."""

    name: str
    agent: "Agent | TieredAgentTeam"
    description: str


class TieredAgentTeam(Runner[T_co]):
    """A supervisor that has each worker as a tool, beside its own. Each may have another model.

    The agents that are given are not changed. The methods are those of `Agent`.
    """

    def __init__(self, supervisor: Agent[T_co], workers: Iterable[AgentRole]) -> None:
        self.workers = [expect("workers", role, AgentRole) for role in workers]
        if not self.workers:
            raise InvalidArgumentError("workers: is empty")
        tools = [agent_as_tool(role.agent, role.name, role.description) for role in self.workers]
        self.supervisor: Agent[T_co] = expect("supervisor", supervisor, Agent).with_tools(tools)

    def _run(self, waiting: Waiting, streamed: bool, context: object, opening: Opening) -> Events:
        return self.supervisor._run(waiting, streamed, context, opening)
