"""Threads give way to other programs, come back, and change no result. `benches` has the speeds."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import inferna
import pytest
from inferna.models import convert_model
from inferna.rag import Embedder
from support import QUESTION, letters, sound, tiny, wait_until
from support.selection import skip_for_lack_of

REPRODUCIBLE = {"reproducible": True, "seed": 1, "logprobs": 5, "max_tokens": 12}


@pytest.fixture
def two_cores(caplog):
    """Threads and processes that start from here on share two cores."""
    if not hasattr(os, "sched_getaffinity") or len(allowed := os.sched_getaffinity(0)) < 2:
        skip_for_lack_of("Linux or a second core")
    caplog.set_level("DEBUG", "inferna")
    os.sched_setaffinity(0, sorted(allowed)[:2])
    yield
    os.sched_setaffinity(0, allowed)


@contextmanager
def busy(count=4):
    with ExitStack() as stack:
        for _ in range(count):
            child = stack.enter_context(
                subprocess.Popen([sys.executable, "-c", "while True: pass"])
            )
            stack.callback(child.kill)
        yield


def work_until(caplog, threads, work):
    """Repeats the work until the model settles on this many threads, and returns each result."""
    caplog.clear()
    results = []
    wait_until(lambda: results.append(work()) or f"computing on {threads} of 2" in caplog.text)
    return results


@pytest.mark.usefixtures("two_cores")
@pytest.mark.parametrize("kernels", [None, False])
def test_a_reply_is_the_same_as_threads_give_way_and_come_back(model_file, caplog, kernels):
    with inferna.LLM(model_file, n_threads=2, kernels=kernels, **REPRODUCIBLE) as llm:
        idle = llm(QUESTION).logprobs
        with busy():
            replies = work_until(caplog, 1, lambda: llm(QUESTION).logprobs)
        replies += work_until(caplog, 2, lambda: llm(QUESTION).logprobs)
    assert replies == [idle] * len(replies)


@pytest.mark.usefixtures("two_cores")
@pytest.mark.download
def test_embeddings_and_speech_give_way_too(caplog):
    with Embedder(n_threads=2) as embedder, inferna.Transcriber(sound.TINY, n_threads=2) as whisper:
        vector = embedder.embed(QUESTION)
        with busy():
            vectors = work_until(caplog, 1, lambda: embedder.embed(QUESTION))
            texts = work_until(caplog, 1, lambda: whisper.transcribe(sound.JFK).text)
    assert all(found == pytest.approx(vector, abs=1e-3) for found in vectors)
    assert sound.words(texts[-1]) == sound.words(sound.JFK_TEXT)


@pytest.mark.usefixtures("two_cores")
def test_adapting_can_be_turned_off(tiny_file, caplog):
    with inferna.LLM(tiny_file, n_threads=2, adaptive_threads=False) as llm, busy():
        end = time.monotonic() + 1
        wait_until(lambda: llm("a", max_tokens=1) and time.monotonic() > end)
    assert "computing on" not in caplog.text


@pytest.mark.parametrize("arch", ["llama", "gemma3", "mamba", "jamba", "deepseek2"])
@pytest.mark.parametrize("kind", ["F16", "Q4_0"])
@pytest.mark.slow
def test_ggml_gives_a_reproducible_reply_on_any_number_of_threads(tmp_path, arch, kind):
    source, file = tmp_path / "f32.gguf", tmp_path / "m.gguf"
    tiny.deepseek_model(source) if arch == "deepseek2" else tiny.random_model(source, arch)
    convert_model(source, file, kind)
    options = REPRODUCIBLE | {"kernels": False, "ignore_eos": True, "max_tokens": 3}
    replies = [inferna.complete(letters(600), file, n_threads=n, **options) for n in (1, 2, 3)]
    assert replies[0].logprobs == replies[1].logprobs == replies[2].logprobs
