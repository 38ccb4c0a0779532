"""What a draft model does for a larger one, on text that it can predict and text that it cannot."""

import statistics
from pathlib import Path

import inferna

_PROMPTS = {
    "code": "Write a Python function that returns the {}th Fibonacci number, with a docstring.",
    "prose": "Write a story about {} travellers who are lost in a desert.",
}


def draft_model(file: Path, draft: str, threads: int, rounds: int) -> str:
    results = []
    with (
        inferna.LLM(file, n_threads=threads) as alone,
        inferna.LLM(file, n_threads=threads, draft_model=draft) as helped,
    ):
        for name, prompt in _PROMPTS.items():
            seconds: dict[inferna.LLM, list[float]] = {alone: [], helped: []}
            before = helped.status()
            for index in range(rounds):
                for llm in (alone, helped) if index % 2 else (helped, alone):
                    reply = llm(
                        prompt.format(10 + index), temperature=0, max_tokens=96, ignore_eos=True
                    )
                    seconds[llm].append(reply.stats.total_time)
            without, using = (statistics.median(times) for times in seconds.values())
            after = helped.status()
            results.append(
                f"{name} {using:.2f} s with the draft and {without:.2f} s without "
                f"({without / using:.2f}x), "
                f"{after.accepted_tokens - before.accepted_tokens} of "
                f"{after.drafted_tokens - before.drafted_tokens} tokens accepted"
            )
    return "; ".join(results)
