"""The workloads. Each makes its text from a seed, and returns a job to time on any engine."""

import json
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeAlias

import inferna

Messages: TypeAlias = list[dict[str, str]]
Schema: TypeAlias = dict[str, object]

GREEDY: dict[str, Any] = {"temperature": 0}
# Any of the 40 likeliest tokens, about evenly, so that no draft can guess the text.
HOT: dict[str, Any] = {"temperature": 100, "top_k": 40, "top_p": 1, "min_p": 0}


class Ask(Protocol):
    def __call__(
        self, messages: Messages, tokens: int, schema: Schema | None = None, hot: bool = False
    ) -> str:
        """Answers with exactly this many tokens or, given a schema, with at most."""


Job: TypeAlias = Callable[[Ask], object]

_PEOPLE = ("baker", "pilot", "nurse", "farmer", "clerk", "tailor", "miner", "judge", "sailor")
_DEEDS = ("bought", "mended", "lost", "painted", "counted", "carried", "sold", "found", "hid")
_KINDS = ("old", "green", "heavy", "broken", "silver", "narrow", "wet", "rare", "plain")
_THINGS = ("clocks", "boats", "ladders", "letters", "lamps", "barrels", "maps", "coats", "keys")
_PLACES = ("harbour", "market", "station", "orchard", "bridge", "mill", "school", "quarry")


class Writer:
    """Text that no engine has seen, measured by the model's tokenizer."""

    def __init__(self, llm: inferna.LLM, seed: str) -> None:
        self._llm = llm
        self._random = random.Random(seed)

    def name(self) -> str:
        return f"{self._random.choice(_KINDS)}_{self._random.choice(_THINGS)}"

    def sentence(self) -> str:
        pick, count = self._random.choice, self._random.randrange(2, 99)
        return (
            f"{pick(_KINDS).title()} {pick(_THINGS)} were {pick(_DEEDS)} by {count} "
            f"{pick(_PEOPLE)}s near the {pick(_PLACES)}."
        )

    def text(self, tokens: int) -> str:
        words = " ".join(self.sentence() for _ in range(tokens // 8 + 1))
        return self._llm.detokenize(self._llm.tokenize(words)[:tokens])


def ask_with(llm: inferna.LLM) -> Ask:
    def ask(
        messages: Messages, tokens: int, schema: Schema | None = None, hot: bool = False
    ) -> str:
        if schema:
            return llm.chat(messages, max_tokens=tokens, temperature=0, response_format=schema)
        sampling = HOT if hot else GREEDY
        reply: inferna.Response = llm.chat(messages, max_tokens=tokens, ignore_eos=True, **sampling)
        if reply.stats.generated_tokens != tokens:
            raise RuntimeError(f"inferna did not give {tokens} tokens: {reply.stats}")
        return reply

    return ask


def user(text: str) -> Messages:
    return [{"role": "user", "content": text}]


def at_once(prompts: list[str], tokens: int, hot: bool = False) -> Job:
    def job(ask: Ask) -> None:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda prompt: ask(user(prompt), tokens, hot=hot), prompts))

    return job


def single(writer: Writer) -> Job:
    """One short prompt, 128 tokens."""
    return at_once([f"{writer.sentence()} Write a long story about that."], 128)


def unguessable(writer: Writer) -> Job:
    """As `single`, with a reply that speculation gains nothing on."""
    return at_once([f"{writer.sentence()} Write a long story about that."], 128, hot=True)


def prefill(writer: Writer) -> Job:
    """A cold prompt of 1,300 tokens."""
    return at_once([writer.text(1300)], 1)


def prefill256(writer: Writer) -> Job:
    """A cold prompt of 256 tokens, for larger models."""
    return at_once([writer.text(256)], 1)


def crowd(writer: Writer) -> Job:
    """8 unrelated prompts at once, 48 tokens each."""
    return at_once([f"{writer.sentence()} Explain why." for _ in range(8)], 48)


def shared(writer: Writer) -> Job:
    """12 questions on one 1,000-token document, 8 at a time, 12 tokens each."""
    document = writer.text(1000)
    return at_once([f"{document}\n\nIs this true? {writer.sentence()}" for _ in range(12)], 12)


def turns(writer: Writer) -> Job:
    """6 conversations of 350 tokens take 3 turns each, in rotation, 12 tokens a reply."""
    scripts = [[writer.text(350), writer.sentence(), writer.sentence()] for _ in range(6)]

    def job(ask: Ask) -> None:
        histories: list[Messages] = [[] for _ in scripts]
        for turn in range(3):
            for history, script in zip(histories, scripts, strict=True):
                history += user(script[turn])
                history.append({"role": "assistant", "content": ask(history, 12)})

    return job


def extract(writer: Writer) -> Job:
    """4 records to a five-field JSON schema, in turn."""
    fields = {
        "kind_of_thing": {"type": "string", "maxLength": 20},
        "number_of_people": {"type": "integer", "minimum": 0, "maximum": 999},
        "occupation": {"type": "string", "maxLength": 20},
        "place": {"enum": _PLACES},
        "was_sold": {"type": "boolean"},
    }
    schema: Schema = {"type": "object", "properties": fields, "required": list(fields)}
    schema["additionalProperties"] = False
    records = [f"{writer.sentence()} Describe that as JSON." for _ in range(4)]

    def job(ask: Ask) -> None:
        for record in records:
            if json.loads(ask(user(record), 400, schema)).keys() != fields.keys():
                raise RuntimeError("a reply does not fit the schema")

    return job


def edit(writer: Writer) -> Job:
    """Rewrite a function with one name changed, 128 tokens."""
    old, new, function = writer.name(), writer.name(), writer.name()
    code = (
        f"def summarise_{function}({old}, limit):\n"
        f"    total = 0\n    largest = None\n    skipped = []\n"
        f"    for item in {old}:\n"
        f"        if item.weight > limit:\n            skipped.append(item.name)\n"
        f"            continue\n        total += item.weight * item.count\n"
        f"        if largest is None or item.weight > largest.weight:\n"
        f"            largest = item\n"
        f"    average = total / max(len({old}) - len(skipped), 1)\n"
        f"    return total, average, largest, sorted(skipped)\n"
    )
    task = f"Rewrite this function with {old} renamed to {new}. Reply with the code only."
    return at_once([f"{task}\n\n```python\n{code}```"], 128)


WORKLOADS = {
    make.__name__: make
    for make in (single, unguessable, prefill, prefill256, crowd, shared, turns, extract, edit)
}
