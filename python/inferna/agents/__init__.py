"""Agents: a model that calls your functions until it can answer."""

from .._bounds import Ge, Le, MaxLen, MinLen, MultipleOf, Pattern
from .._tools import Tool, ToolContext, tool
from ..response import ToolCall
from ._agent import Agent, ConstrainedAgent, ContractAgent, ReActAgent
from ._contracts import post, pre
from ._events import (
    AgentEvent,
    AgentMetrics,
    AgentResult,
    AnswerDelta,
    Answered,
    ContractViolated,
    HistoryTrimmed,
    Stopped,
    Thought,
    ToolCalled,
    ToolFailed,
    ToolRejected,
    ToolReturned,
    ToolsChosen,
    WorkerEvent,
)
from ._mcp import MCPTools
from ._model import ChatModel
from ._oversight import ContractPolicy
from ._pauses import PAUSE
from ._pictures import Picture
from ._remote import RemoteModel
from ._teams import AgentRole, TieredAgentTeam, agent_as_tool

__all__ = [
    "PAUSE",
    "Agent",
    "AgentEvent",
    "AgentMetrics",
    "AgentResult",
    "AgentRole",
    "AnswerDelta",
    "Answered",
    "ChatModel",
    "ConstrainedAgent",
    "ContractAgent",
    "ContractPolicy",
    "ContractViolated",
    "Ge",
    "HistoryTrimmed",
    "Le",
    "MCPTools",
    "MaxLen",
    "MinLen",
    "MultipleOf",
    "Pattern",
    "Picture",
    "ReActAgent",
    "RemoteModel",
    "Stopped",
    "Thought",
    "TieredAgentTeam",
    "Tool",
    "ToolCall",
    "ToolCalled",
    "ToolContext",
    "ToolFailed",
    "ToolRejected",
    "ToolReturned",
    "ToolsChosen",
    "WorkerEvent",
    "agent_as_tool",
    "post",
    "pre",
    "tool",
]
