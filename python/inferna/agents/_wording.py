"""What a model is told about tools. `python -m benches.agents --tuning` measures a change."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._tools import Tool
from ._model import Message

LAST_TURN = "No more calls are possible. Answer with what you have found."


_CALL = "You complete tasks by calling tools. Never guess what a tool can tell you."
THINK = (
    f"{_CALL} Think, make a call, and read its result. Once every part of the task is done, answer."
)
PLAN = (
    f"{_CALL} First plan the calls that the task needs, in order, and no others. "
    "Make them one by one. Then answer, or plan again if the results call for it."
)


def _type(schema: Mapping[str, Any]) -> str:
    rest = {key: value for key, value in schema.items() if key not in ("description", "title")}
    if list(rest) == ["type"] and isinstance(rest["type"], str):
        return rest["type"]
    return " | ".join(map(json.dumps, rest["enum"])) if "enum" in rest else json.dumps(rest)


def _entry(tool: Tool) -> str:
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
    return f"- {tool.name}({signature}): {tool.description}{''.join(notes)}\n"


def listing(tools: Sequence[Tool], answer: Mapping[str, Any] | None) -> str:
    form = f"The answer is JSON with this schema: {json.dumps(answer)}\n\n" if answer else ""
    return (f"Tools:\n{''.join(map(_entry, tools))}\n" if tools else "") + form


def _task(
    task: str, *steps: tuple[str, str, dict[str, object], str], thought: str, answer: str
) -> Callable[[str], list[Message]]:
    def written(label: str) -> list[Message]:
        messages: list[Message] = [{"role": "user", "content": task}]
        plan = ", ".join(name for _, name, _, _ in steps)
        for why, name, arguments, result in steps:
            call = {"function": {"name": name, "arguments": json.dumps(arguments)}}
            messages.append(
                {
                    "role": "assistant",
                    "content": plan if label == "Plan" else why,
                    "tool_calls": [call],
                }
            )
            messages.append({"role": "tool", "content": result})
            plan = ""
        return [*messages, {"role": "assistant", "content": answer, "reasoning_content": thought}]

    return written


def examples(label: str) -> list[tuple[str, list[Message]]]:
    """Lists of tools, each with a conversation that uses them."""
    return [
        (tools, [message for task in tasks for message in task(label)])
        for tools, tasks in _EXAMPLES
    ]


_EXAMPLES = [
    (
        "Tools:\n"
        "- ship_captain(ship: string): The captain of a ship.\n"
        "- sailor_age(name: string): A sailor's age in years.\n"
        "- dock_ship(ship: string, pier: integer): Sends a ship to a pier.\n\n",
        [
            _task(
                "Who is the captain of the Skua?",
                (
                    "I need only the captain of the Skua.",
                    "ship_captain",
                    {"ship": "Skua"},
                    "Ida Voss",
                ),
                thought="That is all that was asked.",
                answer="The captain of the Skua is Ida Voss.",
            ),
            _task(
                "Send the Petrel to pier 6.",
                (
                    "I need to dock the Petrel.",
                    "dock_ship",
                    {"ship": "Petrel", "pier": 6},
                    "Docked at 6",
                ),
                thought="That is all that was asked.",
                answer="The Petrel is docked at pier 6.",
            ),
            _task(
                "How old is the captain of the Tern?",
                (
                    "I need the name of the captain first, and then the age.",
                    "ship_captain",
                    {"ship": "Tern"},
                    "Karl Moen",
                ),
                (
                    "The captain is Karl Moen. I still need his age.",
                    "sailor_age",
                    {"name": "Karl Moen"},
                    "58",
                ),
                thought="I have the age.",
                answer="The captain of the Tern, Karl Moen, is 58 years old.",
            ),
        ],
    ),
    (
        "Tools:\n"
        "- play_song(song: string): Plays a song.\n"
        "- song_year(song: string): The year when a song came out.\n"
        "- top_song(singer: string): A singer's most popular song.\n"
        "- get_volume(): The volume of the speaker.\n\n",
        [
            _task(
                "When did Red Kite and Low Tide come out?",
                (
                    "I need the year of Red Kite, and then the year of Low Tide.",
                    "song_year",
                    {"song": "Red Kite"},
                    "2004",
                ),
                ("I still need the year of Low Tide.", "song_year", {"song": "Low Tide"}, "1996"),
                thought="I have both years.",
                answer="Red Kite came out in 2004, and Low Tide in 1996.",
            ),
            _task(
                "How loud is the speaker?",
                ("I need the volume.", "get_volume", {}, "35"),
                thought="That is all that was asked.",
                answer="The volume is 35.",
            ),
            _task(
                "What is the best known song by Tom Ash?",
                (
                    "I need only the name of the song.",
                    "top_song",
                    {"singer": "Tom Ash"},
                    "Open Road",
                ),
                thought="That is all that was asked.",
                answer="The best known song by Tom Ash is Open Road.",
            ),
            _task(
                "Play the most popular song of Ana Bell.",
                (
                    "I need the name of the song first, and then I can play it.",
                    "top_song",
                    {"singer": "Ana Bell"},
                    "Small Hours",
                ),
                (
                    "The song is Small Hours. I still need to play it.",
                    "play_song",
                    {"song": "Small Hours"},
                    "Playing",
                ),
                thought="The song is playing.",
                answer="I am playing Small Hours.",
            ),
            _task(
                "How old is the song Glass Rain?",
                (
                    "I need only the year of Glass Rain.",
                    "song_year",
                    {"song": "Glass Rain"},
                    "2011",
                ),
                thought="That is all that was asked.",
                answer="Glass Rain came out in 2011.",
            ),
        ],
    ),
]
