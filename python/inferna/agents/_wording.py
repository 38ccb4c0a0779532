"""What a model is told about tools. `python -m benches.agents --tuning` measures a change."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._tools import Tool
from ..response import ToolCall
from ._model import Message
from ._plans import Call
from ._words import words

_MOST_ABILITIES = 16

LAST_TURN = "No more calls are possible. Answer with what you have found."
PICTURES = "These are the pictures in those results."
UNSEEN = "[The pictures are not shown: {}.]"
RETRY = "If an argument was wrong, put the call that finds the right one in its place."

_CALL = "You complete tasks by calling tools. Never guess what a tool can tell you."
THINK = (
    f"{_CALL} Think, make a call, and read its result. Once every part of the task is done, answer."
)
PLAN = (
    f"{_CALL} Write the calls that the task needs, and no others. If you do not know an argument, "
    "put the call that finds it in its place. Then answer from the results."
)


def _type(schema: Mapping[str, Any]) -> str:
    rest = {key: value for key, value in schema.items() if key not in ("description", "title")}
    if list(rest) == ["type"] and isinstance(rest["type"], str):
        return rest["type"]
    return " | ".join(map(json.dumps, rest["enum"])) if "enum" in rest else json.dumps(rest)


def entry(tool: Tool) -> str:
    fields = {
        name: field if isinstance(field, Mapping) else {}
        for name, field in tool.parameters.get("properties", {}).items()
    }
    required = tool.parameters.get("required", ())
    signature = ", ".join(
        f"{name}{'' if name in required else '?'}: {_type(field)}" for name, field in fields.items()
    )
    notes = [
        f" {name}: {field['description']}"
        for name, field in fields.items()
        if "description" in field
    ]
    if definitions := tool.parameters.get("$defs"):
        notes.append(f" $defs: {json.dumps(definitions)}")
    line = f"- {tool.name}({signature}): {tool.description}{''.join(notes)}"
    return " ".join(line.splitlines()) + "\n"


def listing(tools: Sequence[Tool], answer: Mapping[str, Any] | None) -> str:
    form = f"The answer is JSON with this schema: {json.dumps(answer)}\n\n" if answer else ""
    return (f"Tools:\n{''.join(map(entry, tools))}\n" if tools else "") + form


def abilities(tools: Sequence[Tool]) -> str:
    names = ", ".join(" ".join(words(tool.name)) for tool in tools[:_MOST_ABILITIES])
    return (
        f"You are a helpful assistant. If asked, you can use these tools: {names}. Reply briefly."
    )


def found(results: Sequence[tuple[ToolCall, str]]) -> str:
    lines = (f"Result of {Call(call.name, call.arguments)}: {text}" for call, text in results)
    return "".join("\n> ".join(line.splitlines()) + "\n\n" for line in lines)


class _Step(NamedTuple):
    thought: str
    name: str
    arguments: dict[str, object]
    result: str


class _Task:
    def __init__(self, text: str, *steps: _Step, answer: str) -> None:
        self._text, self._steps, self._answer = text, steps, answer

    def written(self, planned: bool) -> Iterator[Message]:
        yield {"role": "user", "content": self._text}
        for index, (thought, name, arguments, result) in enumerate(self._steps):
            call = {"id": "", "function": {"name": name, "arguments": json.dumps(arguments)}}
            text = self._plan(index) if planned else thought
            yield {"role": "assistant", "content": text, "tool_calls": [call]}
            yield {"role": "tool", "tool_call_id": "", "content": result}
        thought = "That is all that was asked."
        yield {"role": "assistant", "content": self._answer, "reasoning_content": thought}

    def _plan(self, first: int) -> str:
        """A plan starts the task or follows an error. An earlier result becomes its call."""
        if first and not self._steps[first - 1].result.startswith("Error"):
            return ""
        calls: dict[str, Call] = {}
        for step in self._steps[first:]:
            nested = {key: calls.pop(str(value), value) for key, value in step.arguments.items()}
            calls[step.result] = Call(step.name, nested)
            if step.result.startswith("Error"):
                break
        return "\n".join(map(str, calls.values()))


def examples(planned: bool) -> list[tuple[str, list[Message]]]:
    """Lists of tools, each with a conversation that uses them."""
    return [
        (tools, [message for task in tasks for message in task.written(planned)])
        for tools, tasks in _EXAMPLES
    ]


def _step(thought: str, name: str, result: object, **arguments: object) -> _Step:
    return _Step(thought, name, arguments, str(result))


_SHIPS = [
    _Task(
        "Send the Petrel to pier 6.",
        _step("I need to dock the Petrel.", "dock_ship", "Docked at 6", ship="Petrel", pier=6),
        answer="The Petrel is docked at pier 6.",
    ),
    _Task(
        "How old is the Tern's captain?",
        _step("I need the captain first, then the age.", "ship_captain", "Karl Moen", ship="Tern"),
        _step("I still need his age.", "sailor_age", 58, sailor="Karl Moen"),
        answer="The Tern's captain, Karl Moen, is 58 years old.",
    ),
    _Task(
        "Who is in command of the Skua?",
        _step("I need only the captain of the Skua.", "ship_captain", "Ida Voss", ship="Skua"),
        answer="Ida Voss is the captain of the Skua.",
    ),
    _Task(
        "Bring Eva Holm's ship to pier 2.",
        _step(
            "I need her ship first, then I can dock it.", "sailor_ship", "Gull", sailor="Eva Holm"
        ),
        _step("I still need to dock the Gull.", "dock_ship", "Docked at 2", ship="Gull", pier=2),
        answer="Eva Holm's ship, the Gull, is docked at pier 2.",
    ),
    _Task(
        "Who commands Leo Park?",
        _step("I need a captain.", "ship_captain", "Error: no such ship", ship="Leo Park"),
        _step("Leo Park is a sailor. I need his ship.", "sailor_ship", "Swift", sailor="Leo Park"),
        _step("I still need the captain of the Swift.", "ship_captain", "Una Bly", ship="Swift"),
        answer="Una Bly commands Leo Park, on the Swift.",
    ),
]
_SONGS = [
    _Task(
        "When did Red Kite and Low Tide come out?",
        _step("I need the years of two songs.", "song_year", 2004, song="Red Kite"),
        _step("I still need the year of Low Tide.", "song_year", 1996, song="Low Tide"),
        answer="Red Kite came out in 2004, and Low Tide in 1996.",
    ),
    _Task(
        "Play the most popular song of Ana Bell.",
        _step("I need the song first, to play it.", "top_song", "Small Hours", singer="Ana Bell"),
        _step("I still need to play it.", "play_song", "Playing", song="Small Hours"),
        answer="I am playing Small Hours.",
    ),
    _Task(
        "What is Tom Ash best known for?",
        _step("I need only the name of the song.", "top_song", "Open Road", singer="Tom Ash"),
        answer="Tom Ash is best known for Open Road.",
    ),
    _Task(
        "Play Low Tide, then tell me how loud the speaker is.",
        _step("I need to play it, and then the volume.", "play_song", "Playing", song="Low Tide"),
        _step("I still need the volume.", "get_volume", 35),
        answer="I am playing Low Tide, and the volume is 35.",
    ),
    _Task(
        "From which year is the song that Max Orr is known for?",
        _step("I need the song first, then its year.", "top_song", "Far North", singer="Max Orr"),
        _step("I still need its year.", "song_year", 1988, song="Far North"),
        answer="Max Orr is known for Far North, which came out in 1988.",
    ),
    _Task(
        "How old is the song Glass Rain?",
        _step("I need only the year of Glass Rain.", "song_year", 2011, song="Glass Rain"),
        answer="Glass Rain came out in 2011.",
    ),
]
_EXAMPLES = [
    (
        "Tools:\n"
        "- sailor_age(sailor: string): A sailor's age in years.\n"
        "- ship_captain(ship: string): The captain of a ship.\n"
        "- sailor_ship(sailor: string): The ship that a sailor works on.\n"
        "- dock_ship(ship: string, pier: integer): Sends a ship to a pier.\n\n",
        _SHIPS,
    ),
    (
        "Tools:\n"
        "- play_song(song: string): Plays a song.\n"
        "- get_volume(): The volume of the speaker.\n"
        "- top_song(singer: string): A singer's most popular song.\n"
        "- song_year(song: string): The year when a song came out.\n\n",
        _SONGS,
    ),
]
