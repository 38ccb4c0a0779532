"""A model that follows a script, for testing the agents' loop."""

import json
from types import SimpleNamespace

from inferna import ToolCall


def calls(name, /, **arguments):
    return [(name, arguments)]


def says(text, finish_reason="stop"):
    return (text, finish_reason)


def _text(content):
    return content if isinstance(content, str) else " ".join(p.get("text", "") for p in content)


class ScriptedModel:
    """A word is a token. It keeps each request, and repeats its last reply for ever."""

    def __init__(self, script, n_ctx=4096):
        self.script, self.n_ctx, self.requests = list(script), n_ctx, []

    def count_tokens(self, messages, **_):
        return sum(len(_text(message["content"]).split()) + 4 for message in messages)

    def chat(self, messages, **options):
        assert self.count_tokens(messages) + options["max_tokens"] <= self.n_ctx
        self.requests.append((json.loads(json.dumps(messages)), options))
        step = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        as_text = "grammar" in options
        may_call = (
            "call:" in options["grammar"] if as_text else options.get("tool_choice") == "auto"
        )
        if isinstance(step, list) and not may_call and len(self.requests) > 1:
            step = says("I gave up.")
        if isinstance(step, tuple):
            return SimpleNamespace(
                text="Answer: " * as_text + step[0], tool_calls=[], finish_reason=step[1]
            )
        thinks = "Thought:" in options.get("grammar", "")
        form = "Call: {} {}" if thinks else "Call: {}(**{})"
        lines = "\n".join(form.format(name, json.dumps(arguments)) for name, arguments in step)
        made = [
            ToolCall(id=f"{len(self.requests)}.{n}", name=name, arguments=arguments)
            for n, (name, arguments) in enumerate(step)
        ]
        return SimpleNamespace(
            text=lines * as_text, tool_calls=[] if as_text else made, finish_reason="stop"
        )

    @property
    def last_seen(self):
        return self.requests[-1][0][-1]["content"]


def script(*steps, answer="Done."):
    return ScriptedModel([*steps, says(answer)], n_ctx=8192)


class Planner:
    """It writes one plan of these lines, if there are any, and then answers."""

    n_ctx = 100_000

    def __init__(self, *lines):
        plans = ["\n".join(f"Call: {line}" for line in lines)] if lines else []
        self.replies = [*plans, "Answer: Done."]

    def count_tokens(self, messages, **_):
        return 1

    def chat(self, messages, **_):
        self.seen = messages[-2:]
        return SimpleNamespace(text=self.replies.pop(0), tool_calls=[], finish_reason="stop")


def shown(result):
    return [message["content"] for message in result.history if message["role"] == "tool"]
