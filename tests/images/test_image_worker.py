"""The worker program: it is found, cancelled and started again, and never outlives its parent."""

import asyncio
import os
import signal
import subprocess
import sys

import inferna
import psutil
import pytest
from inferna import sd
from support import ANSWER, INTERRUPTIBLE, QUESTION, diffusion, sound, wait_until
from support.diffusion import CAT, psnr

SMALL = {"width": 64, "height": 64, "seed": 1}
ENDLESS = {"sample_steps": 1000, "batch_count": 64}


@pytest.fixture
def context(sdxs):
    with sd.SDContext(sdxs, **SMALL) as loaded:
        yield loaded
    assert diffusion.workers() == []


def test_chat_transcribe_draw_and_chat_again(llm, sd15):
    assert llm(QUESTION, temperature=0) == ANSWER
    assert sound.words(inferna.transcribe(sound.JFK, sound.TINY).text) == sound.words(
        sound.JFK_TEXT
    )
    picture = sd.text_to_image(sd15, CAT, **diffusion.REFERENCE)
    assert psnr(picture, sd.SDImage(diffusion.DATA / "sd15_cat_seed42.png")) >= 40
    assert llm(QUESTION, temperature=0) == ANSWER


def test_a_chat_goes_on_during_a_drawing_and_cancelling_stops_that(llm, context):
    async def both():
        steps = []
        drawing = asyncio.create_task(
            context.agenerate(CAT, on_progress=lambda *a: steps.append(a), **ENDLESS)
        )
        while not steps:
            await asyncio.sleep(0.01)
        assert await llm.acomplete(QUESTION, temperature=0) == ANSWER
        seen = len(steps)
        while len(steps) == seen:
            await asyncio.sleep(0.01)
        drawing.cancel()
        return await context.agenerate(CAT)

    assert asyncio.run(both())[0].width == 64


@pytest.mark.parametrize(
    ("death", "error", "message"),
    [
        (signal.SIGKILL, inferna.OutOfMemoryError, "memory"),
        (signal.SIGABRT, inferna.EngineError, "SIGABRT"),
    ],
)
def test_a_death_is_an_exception_and_the_next_call_works(context, death, error, message):
    [before] = context.generate(CAT)
    [worker] = diffusion.workers()
    with pytest.raises(error, match=message):
        context.generate(CAT, on_progress=lambda *_: os.kill(worker.pid, death), sample_steps=50)
    assert psnr(context.generate(CAT)[0], before) > 99
    [worker] = diffusion.workers()
    worker.kill()
    wait_until(lambda: worker.status() == psutil.STATUS_ZOMBIE and worker.num_threads() == 1)
    assert psnr(context.generate(CAT)[0], before) > 99


def test_an_assertion_in_the_engine_is_an_exception(tmp_path):
    one_layer = {"blocks.0.cross_attn.norm_k.weight": (8,)}
    with pytest.raises(inferna.EngineError, match=r"invalid num_layers\(1\) of wan"):
        sd.SDContext(diffusion.write(tmp_path / "wan.safetensors", one_layer))


def test_closing_ends_a_drawing(context):
    with pytest.raises(inferna.ClosedError):
        context.generate(CAT, on_progress=lambda *_: context.close(), **ENDLESS)
    with pytest.raises(inferna.ClosedError):
        context.generate(CAT)


def drawing_child(sdxs):
    code = f"""
import sys
from inferna import sd
context = sd.SDContext(sys.argv[1], **{SMALL})
try:
    context.generate("a cat", on_progress=lambda phase, *_: print(phase, flush=True), **{ENDLESS})
except KeyboardInterrupt:
    print("interrupted", flush=True)
    print(context.generate("a cat"))
"""
    child = subprocess.Popen(
        [sys.executable, "-c", code, sdxs],
        stdout=subprocess.PIPE,
        text=True,
        process_group=0,
        **INTERRUPTIBLE,
    )
    assert "sampling\n" in iter(child.stdout.readline, "")
    return child


def test_ctrl_c_stops_a_drawing_at_once_and_the_context_still_works(sdxs):
    with drawing_child(sdxs) as child:
        os.killpg(child.pid, signal.SIGINT)
        *steps, interrupted, drawn = child.stdout.read().splitlines()
        assert (interrupted, drawn, child.wait()) == ("interrupted", "[SDImage(64x64)]", 0)
        # A few steps, of its thousand, may have ended while the signal was on its way.
        assert len(steps) < 10


@pytest.mark.parametrize("paused", [False, True])
def test_no_worker_outlives_its_parent(sdxs, paused):
    with drawing_child(sdxs) as child:
        [worker] = diffusion.workers(child.pid)
        if paused:
            worker.suspend()
        child.kill()

    def is_gone():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(is_gone)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "cannot start"),
        ("""echo '{"inferna_sd_worker": "0.0.1"}'""", "is of version 0.0.1"),
        ("echo hello", "is another program"),
    ],
)
def test_a_missing_or_wrong_worker_says_how_to_get_one(tmp_path, monkeypatch, script, message):
    if script:
        (tmp_path / "worker").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "worker").chmod(0o755)
    monkeypatch.setenv("INFERNA_SD_WORKER", str(tmp_path / "worker"))
    with pytest.raises(inferna.EngineError, match=f"{message}.*cargo install"):
        sd.engine_info()
