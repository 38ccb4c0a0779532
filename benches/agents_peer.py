"""Runs in the agent peers' own environment: solves each task on stdin, and prints its answer.

Each line is JSON. A tool's call is printed too, and the next line on stdin has its result.
"""

import asyncio
import json
import sys
import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any

Json = dict[str, Any]

_STEPS = 6
_SETTINGS = {"temperature": 0, "max_tokens": 200}
_CHANNEL, _TURN = sys.stdout, threading.Lock()


def _forwarded(name: str, failure: type[Exception]) -> Callable[..., Any]:
    def call(**arguments: Any) -> Any:
        with _TURN:
            print(json.dumps({"name": name, "arguments": arguments}), file=_CHANNEL, flush=True)
            result = json.loads(sys.stdin.readline())
        if "error" in result:
            raise failure(result["error"])
        return result["value"]

    return call


def _is_the_models_fault(error: BaseException | None) -> bool:
    """Whether the server, at the root of it, says that the prompt or the reply was of no use."""
    while error and not hasattr(error, "request"):
        error = error.__cause__
    return getattr(error, "code", None) in ("context_length_exceeded", "invalid_output")


def _pydantic_history(ai: Any, earlier: list[Json]) -> list[Any]:
    history = []
    names: dict[str, str] = {}
    for message in earlier:
        text = message.get("content")
        if message["role"] == "user":
            history.append(ai.ModelRequest([ai.UserPromptPart(text)]))
        elif message["role"] == "tool":
            key = message["tool_call_id"]
            history.append(ai.ModelRequest([ai.ToolReturnPart(names[key], text, key)]))
        else:
            parts = [ai.TextPart(text)] if text else []
            for call in message.get("tool_calls") or ():
                name = names[call["id"]] = call["function"]["name"]
                parts.append(ai.ToolCallPart(name, call["function"]["arguments"], call["id"]))
            history.append(ai.ModelResponse(parts))
    return history


async def _pydantic_ai(task: Json) -> str:
    ai = import_module("pydantic_ai")
    tools = [
        ai.Tool.from_schema(
            _forwarded(tool["name"], ai.ModelRetry),
            tool["name"],
            tool["description"],
            tool["parameters"],
        )
        for tool in task["tools"]
    ]
    async with import_module("openai").AsyncOpenAI(base_url=task["url"], api_key="none") as client:
        provider = import_module("pydantic_ai.providers.openai").OpenAIProvider
        chat = import_module("pydantic_ai.models.openai").OpenAIChatModel
        model = chat(task["model"], provider=provider(openai_client=client))
        # By default a tool's second error would end the run before its steps do.
        agent = ai.Agent(model, tools=tools, model_settings=_SETTINGS, retries=_STEPS)
        try:
            result = await agent.run(
                task["text"],
                message_history=_pydantic_history(ai, task["earlier"]),
                usage_limits=ai.UsageLimits(request_limit=_STEPS),
            )
        except (ai.UnexpectedModelBehavior, ai.UsageLimitExceeded):
            return ""
    return str(result.output)


def _smol_tool(smol: Any, tool: Json) -> Any:
    """A subclass, since `@tool` refuses a docstring that does not describe each argument."""
    inputs = {}
    for name, schema in tool["parameters"].get("properties", {}).items():
        inputs[name] = {"type": "any", "description": name.replace("_", " ")} | schema
        if name not in tool["parameters"].get("required", ()):
            inputs[name]["nullable"] = True
    fields = {
        "name": tool["name"],
        "description": tool["description"],
        "inputs": inputs,
        "output_type": "any",
        "skip_forward_signature_validation": True,
        "forward": staticmethod(_forwarded(tool["name"], ValueError)),
    }
    return type(tool["name"], (smol.Tool,), fields)()


def _smol_memory(earlier: list[Json]) -> list[Any]:
    """The steps that its own runs would have left, in which an answer is a call too."""
    memory, timing = import_module("smolagents.memory"), import_module("smolagents").Timing(0, 0)
    steps: list[Any] = []
    for message in earlier:
        text = message.get("content")
        if message["role"] == "user":
            steps.append(memory.TaskStep(text))
        elif message["role"] == "tool":
            steps[-1].observations = "\n".join(filter(None, [steps[-1].observations, text]))
        else:
            step = memory.ActionStep(len(steps), timing, tool_calls=[])
            for call in message.get("tool_calls") or ():
                name, arguments = call["function"]["name"], call["function"]["arguments"]
                step.tool_calls.append(memory.ToolCall(name, json.loads(arguments), call["id"]))
            if step.tool_calls:
                step.model_output = text or None
            else:
                key = f"call_{len(steps)}"
                step.tool_calls.append(memory.ToolCall("final_answer", {"answer": text}, key))
                step.observations, step.is_final_answer = text, True
            steps.append(step)
    return steps


def _smolagents(task: Json) -> str:
    smol = import_module("smolagents")
    model = smol.OpenAIModel(task["model"], api_base=task["url"], api_key="none", **_SETTINGS)
    agent = smol.ToolCallingAgent(
        [_smol_tool(smol, tool) for tool in task["tools"]],
        model,
        max_steps=_STEPS,
        max_tool_threads=1,
        verbosity_level=smol.LogLevel.OFF,
    )
    agent.memory.steps += _smol_memory(task["earlier"])
    with model.client:
        answer = agent.run(task["text"], reset=False)
    # It returns a failure of its last request as the answer, in parts.
    return "" if answer is None or isinstance(answer, list) else str(answer)


def main() -> None:
    sys.stdout = sys.stderr
    while line := sys.stdin.readline():
        task = json.loads(line)
        try:
            is_smol = task["peer"] == "smolagents"
            answer = _smolagents(task) if is_smol else asyncio.run(_pydantic_ai(task))
        except Exception as error:
            if not _is_the_models_fault(error):
                raise
            answer = ""
        print(json.dumps({"answer": answer}), file=_CHANNEL, flush=True)


if __name__ == "__main__":
    main()
