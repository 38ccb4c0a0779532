"""Measures transcription on real voices beside faster-whisper and pywhispercpp.

  clip        The time for 11 seconds
  talk        The time and word errors for five minutes, clean and in noise
  clips       Word errors on separate utterances in five languages, clean and in noise
  times       The share of rightly heard words that start within 0.2 s of the truth
  inventions  The words written for sounds that have none
  live        How far provisional text trails sound that is played in real time
  memory      The peak for 5 and for 50 minutes

It exits with 1 if a target is missed. speech_corpus.py credits the recordings.
"""

import argparse
import itertools
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from . import speech_live
from .speech_corpus import decode, kennedy
from .speech_engines import BATCHED, CPP, FASTER, FULL_WINDOW, OURS, VAD, Engines
from .speech_scores import Errors, lateness, margin, rate, word_errors
from .speech_sets import Recording, read_wav, recordings, write_wav
from .speech_worker import Worker, tools

_MORE_ERRORS, _SPEEDUP = 0.005, 2
_ON_TIME_SECONDS, _ON_TIME_SHARE = 0.2, 0.95
_LAG_SECONDS = 2


@dataclass
class _Run:
    engines: Engines
    tools: Worker
    folder: Path
    rounds: int
    verbose: bool
    targets: list[tuple[bool, str]] = field(default_factory=list)

    def kennedy(self) -> Recording:
        """As a WAV file, so that no engine's time has an MP3 decoder's in it."""
        write_wav(path := self.folder / "jfk.wav", decode(kennedy().path))
        return Recording(path, kennedy().text, "en", [])

    def compare_errors(self, what: str, ours: float, theirs: float, peer: str) -> None:
        text = f"{what}: {ours:.1%} word errors, within half a point of {theirs:.1%} ({peer})"
        self.targets.append((ours <= theirs + _MORE_ERRORS, text))


def _race(
    run: _Run, recording: Recording, names: list[str], rounds: int
) -> tuple[dict[str, float], dict[str, Errors]]:
    """Each engine's median time and its errors. They take turns to go first."""
    seconds, texts, order, warm_up = defaultdict(list), {}, list(names), run.kennedy()
    for name in names:
        run.engines.run(name, warm_up)
    for _ in range(rounds):
        for name in order:
            # The last engine's threads spin for a while.
            time.sleep(0.3)
            began = time.perf_counter()
            texts[name] = run.engines.run(name, recording).text
            seconds[name].append(time.perf_counter() - began)
        order.append(order.pop(0))
    medians = {name: statistics.median(seconds[name]) for name in names}
    errors = {name: word_errors(recording, texts[name], run.tools) for name in names}
    for name, median in medians.items():
        print(
            f"{recording.name:7}{name:25}{median:7.2f} s {median / medians[OURS]:5.2f}x  "
            f"word errors {rate([errors[name]]):.1%} of {errors[name].words}"
        )
        if run.verbose:
            print(f"  {texts[name]}")
    return medians, errors


def _clip(run: _Run) -> None:
    _race(run, run.kennedy(), run.engines.chosen(OURS, FULL_WINDOW, FASTER, CPP), run.rounds)


def _talk(run: _Run) -> None:
    """We meet the faster of faster-whisper's pipelines for time, and the better one for errors."""
    names, pipelines = run.engines.chosen(OURS, FASTER, BATCHED, CPP), [FASTER, BATCHED]
    counts = defaultdict(list)
    for talk in recordings("talks"):
        seconds, errors = _race(run, talk, names, 1 + run.rounds // 4)
        for name in names:
            counts[name].append(errors[name])
        if FASTER in names:
            fastest = min(pipelines, key=seconds.__getitem__)
            ratio = seconds[fastest] / seconds[OURS]
            text = f"{talk.name} talk: {ratio:.2f}x as fast as {fastest}, of at least {_SPEEDUP}x"
            run.targets.append((ratio >= _SPEEDUP, text))
    if FASTER in names:
        best = min(pipelines, key=lambda name: rate(counts[name]))
        run.compare_errors("talks", rate(counts[OURS]), rate(counts[best]), best)


def _clips(run: _Run) -> None:
    names = run.engines.chosen(OURS, FASTER)
    rows: dict[str, dict[str, list[Errors]]] = defaultdict(lambda: defaultdict(list))
    for clip in recordings("clips"):
        language, condition, _ = clip.name.split("-")
        texts = {name: run.engines.recall(name, clip).text for name in names}
        errors = {name: word_errors(clip, text, run.tools) for name, text in texts.items()}
        for row, name in itertools.product([f"{language} {condition}", condition, "all"], names):
            rows[row][name].append(errors[name])
        if run.verbose and errors[OURS].errors > (errors[FASTER].errors if FASTER in names else 0):
            print(f"{clip.name:22}{clip.text}")
            for name in names:
                print(f"  {name:16}{errors[name].errors:3} {texts[name]}")
    for row in sorted(rows, key=lambda row: (row == "all", " " not in row, row)):
        counts = rows[row]
        line = f"{row:9}{sum(it.words for it in counts[OURS]):5} words"
        line += "".join(f"  {name} {rate(counts[name]):5.1%}" for name in names)
        if FASTER in names:
            excess = rate(counts[OURS]) - rate(counts[FASTER])
            line += f"  {100 * excess:+5.1f} ± {100 * margin(counts[OURS], counts[FASTER]):.1f}"
        print(line)
    if FASTER in names:
        run.compare_errors("clips", rate(rows["all"][OURS]), rate(rows["all"][FASTER]), FASTER)


def _times(run: _Run) -> None:
    for recording, name in itertools.product(recordings("times"), run.engines.chosen(OURS, FASTER)):
        heard = run.engines.recall(name, recording, timed=True)
        words = lateness(recording.words, heard.words, run.tools)
        late = [(word, seconds) for word, seconds in words if seconds is not None]
        misses = [(word, seconds) for word, seconds in late if abs(seconds) > _ON_TIME_SECONDS]
        share = (len(late) - len(misses)) / max(len(late), 1)
        low, median, high = np.percentile([it for _, it in late] or [np.nan], [5, 50, 95])
        print(
            f"{recording.name:17}{name:16}{share:6.1%} of {len(late)} heard, of {len(words)}; "
            f"late by {median:+.2f} s, 90% from {low:+.2f} to {high:+.2f}"
        )
        if name == OURS:
            if run.verbose:
                print("  " + ", ".join(f"{it.text} at {it.start} {by:+.2f}" for it, by in misses))
            text = f"{recording.name}: {share:.1%} of words start within {_ON_TIME_SECONDS} s"
            run.targets.append((share >= _ON_TIME_SHARE, f"{text}, of {_ON_TIME_SHARE:.0%}"))


def _inventions(run: _Run) -> None:
    sounds = recordings("wordless")
    for name in run.engines.chosen(OURS, FASTER, VAD):
        texts = {sound.name: run.engines.recall(name, sound).text for sound in sounds}
        counts = [len(re.findall(r"\w[\w']*", text)) for text in texts.values()]
        print(f"{name:22}{sum(counts):4} words, in {np.count_nonzero(counts)} of {len(sounds)}")
        for sound, text in texts.items():
            if run.verbose and name == OURS and text:
                print(f"  {sound}: {text[:100]}")


def _live(run: _Run) -> None:
    [talk] = recordings("live")
    run.engines.run(OURS, run.kennedy())
    updates = speech_live.play(run.engines.transcriber, talk)
    if len(updates) < 2:
        run.targets.append((False, f"live: the text changed only {len(updates)} times"))
        return
    lags = speech_live.lags(talk, updates, run.tools)
    # Interpolating would make NaN of a word that never showed.
    median, high, most = np.percentile(lags, [50, 95, 100], method="higher")
    gaps = np.diff([update.at for update in updates])
    errors = rate([word_errors(talk, updates[-1].text, run.tools)])
    for update in updates if run.verbose else []:
        print(f"  {update.at:6.2f} {update.text[-90:]}")
    print(f"first text {updates[0].at - (talk.words[0].start or 0):.2f} s after speech begins")
    print(f"{len(updates)} updates: median {np.median(gaps):.2f} s apart, at most {max(gaps):.2f}")
    print(f"lag: median {median:.2f} s, 95th percentile {high:.2f}, at most {most:.2f}")
    print(f"word errors in the settled text {errors:.1%}")
    text = f"live: 95% of words show within {high:.2f} s, of under {_LAG_SECONDS} s"
    run.targets.append((high < _LAG_SECONDS, text))


def _memory(run: _Run) -> None:
    # A child's `ru_maxrss` would start from this process's.
    code = "import sys, inferna; inferna.transcribe(*sys.argv[1:3], n_threads=int(sys.argv[3])); "
    code += "print(open('/proc/self/status').read())"
    talk, path = read_wav(recordings("talks")[0].path), run.folder / "long.wav"
    for repeats in (1, 10):
        write_wav(path, np.tile(talk, repeats))
        arguments = [str(path), run.engines.model, str(run.engines.threads)]
        status = subprocess.check_output([sys.executable, "-c", code, *arguments], text=True)
        peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
        print(f"{peak:.0f} MB for {5 * repeats} minutes")


_WORKLOADS: dict[str, Callable[[_Run], None]] = {
    "clip": _clip,
    "talk": _talk,
    "clips": _clips,
    "times": _times,
    "inventions": _inventions,
    "live": _live,
    "memory": _memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benches.speech",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("-m", "--model", default="openai/whisper-base", help="a hub id or a Hugging Face folder")
    add("-t", "--threads", type=int, default=os.cpu_count())
    add("-r", "--rounds", type=int, default=5, help="of the clip; a talk gets 1 + ROUNDS // 4")
    add("-w", "--workloads", nargs="+", choices=_WORKLOADS, default=list(_WORKLOADS))
    add("--without", nargs="+", choices=[FASTER, CPP], default=[], help="leave out these peers")
    add("-v", "--verbose", action="store_true", help="show what inferna got wrong")
    args = parser.parse_args()
    if min(args.rounds, args.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")

    with (
        Engines(args.model, args.threads, args.without) as engines,
        tools() as worker,
        tempfile.TemporaryDirectory() as folder,
    ):
        run = _Run(engines, worker, Path(folder), args.rounds, args.verbose)
        for name in args.workloads:
            print(f"\n{name}", flush=True)
            _WORKLOADS[name](run)
    print()
    for is_met, text in run.targets:
        print(f"{'met' if is_met else 'MISSED':8}{text}")
    sys.exit(0 if all(is_met for is_met, _ in run.targets) else 1)


if __name__ == "__main__":
    main()
