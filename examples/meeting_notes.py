"""A recording of any length as typed notes: meeting_notes.py RECORDING."""

import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Annotated

import inferna
from inferna.agents import MaxLen, MinLen

Line = Annotated[str, MinLen(1), MaxLen(100)]
ASK = "Take notes of this meeting: a summary, what was decided, and what is to be done.\n\n"


@dataclass
class Notes:
    summary: Annotated[str, MinLen(1), MaxLen(240)]
    decisions: Annotated[list[Line], MaxLen(3)]
    actions: Annotated[list[Line], MaxLen(3)]


def parts(llm: inferna.LLM, lines: Iterable[str]) -> Iterator[str]:
    """Each leaves half of the context to the notes."""
    part = ""
    for line in lines:
        if part and llm.count_tokens(ASK + part + line) > min(llm.n_ctx // 2, 2000):
            yield part
            part = ""
        part += line + "\n"
    yield part


def take_notes(llm: inferna.LLM, lines: Iterable[str]) -> Notes:
    prompts = [ASK + part for part in parts(llm, lines)]
    each: list[Notes] = [
        reply.parsed for reply in llm.batch(prompts, response_format=Notes, temperature=0)
    ]
    if len(each) == 1:
        return each[0]
    # The summaries are summarised in turn, and every decision and action is kept.
    return Notes(
        take_notes(llm, [notes.summary for notes in each]).summary,
        list(dict.fromkeys(line for notes in each for line in notes.decisions)),
        list(dict.fromkeys(line for notes in each for line in notes.actions)),
    )


if __name__ == "__main__":
    said = [segment.text for segment in inferna.transcribe(sys.argv[1]).segments]
    if not said:
        sys.exit("Nothing is said in that recording.")
    print(json.dumps(asdict(take_notes(inferna.LLM(), said)), indent=2, ensure_ascii=False))
