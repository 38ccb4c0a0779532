"""Which tools a task is likely to need, by the rare words that they share with it."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from .._tools import Tool
from ._history import calls_of
from ._model import Message
from ._pictures import text_of
from ._wording import entry

_MOST_SORTED = 16
_EMPTY_WORDS = {"and", "how", "that", "the", "what"}


def _stems(text: str, length: int) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    words = set(re.findall(r"[^\W\d_]{3,}", spaced)) - _EMPTY_WORDS
    return {word[:length] for word in words}


def _scores(tools: Sequence[Tool], text: str, length: int) -> Counter[Tool]:
    stems = {tool: _stems(entry(tool), length) for tool in tools}
    counts = Counter(stem for own in stems.values() for stem in own)
    wanted = _stems(text, length)
    return Counter(
        {
            tool: round(1000 * math.fsum(math.log(len(tools) / counts[s]) for s in own & wanted))
            for tool, own in stems.items()
        }
    )


def likeliest_first(tools: Sequence[Tool], task: str) -> Sequence[Tool]:
    """A small model favours the first tool. A long list keeps its order, and so stays cached."""
    if len(tools) > _MOST_SORTED:
        return tools
    return sorted(tools, key=_scores(tools, task, 4).__getitem__, reverse=True)


def ranked(tools: Sequence[Tool], turns: Sequence[Message]) -> list[Tool]:
    """The last task counts most, then the calls and the tasks before it."""
    *before, task = (text_of(each["content"]) for each in turns if each["role"] == "user")
    called = " ".join(call.name for each in turns for call in calls_of(each))
    earlier = _scores(tools, " ".join([*before, called]), 8)
    # Among many tools, four letters match by chance.
    now = _scores(tools, task, 4) + _scores(tools, task, 8)
    return sorted(tools, key=lambda tool: now[tool] + earlier[tool] // 2, reverse=True)
