"""An agent that does not trust itself with arithmetic."""

from inferna import LLM
from inferna.agents import ConstrainedAgent, ToolReturned, tool


@tool
def multiply(a: int, b: int) -> int:
    """Multiplies two numbers."""
    return a * b


@tool
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


result = ConstrainedAgent(LLM(), [multiply, add]).run("What is 237 times 41?")
for step in result.steps:
    if isinstance(step, ToolReturned):
        print(step.call.name, step.call.arguments, "=", step.value)
print(result)
