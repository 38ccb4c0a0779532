"""Provisional text, and the microphone, which is a virtual device of ALSA's."""

import os
import select
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from inferna.models import resolve_model
from support import INTERRUPTIBLE, ROOT, cli, cli_command, python
from support.sound import JFK, JFK_TEXT, TINY, error_rate, ffmpeg, silence, words

pytestmark = pytest.mark.download
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the virtual device is ALSA's")

OPENING = words("And so my fellow Americans")


def test_provisional_text_comes_early_and_changes_nothing_that_is_settled(ears, jfk):
    talk, given = np.concatenate([jfk, silence(1)]), {}
    for provisional in (False, True):
        live, pieces = ears.live(provisional=provisional), np.array_split(talk, 120)
        found = [(at / 10, each) for at, piece in enumerate(pieces) for each in live.push(piece)]
        given[provisional] = found + [(12, each) for each in live.finish()]
    settled = [pair for pair in given[True] if not pair[1].provisional]
    assert settled == given[False] and [each for _, each in settled] == live.transcript.segments
    (at, first), (_, last) = given[True][0], given[True][-1]
    assert first.provisional and at < 1.5 and words(first.text)[0] == "and"
    assert not last.provisional
    assert error_rate(JFK_TEXT, live.transcript) < 0.15


def alsa(folder, monkeypatch, devices):
    (folder / "alsa.conf").write_text(devices)
    monkeypatch.setenv("ALSA_CONFIG_PATH", str(folder / "alsa.conf"))
    # No real sound server may answer in its place.
    monkeypatch.setenv("PULSE_SERVER", f"unix:{folder}/none")
    monkeypatch.setenv("JACK_DEFAULT_SERVER", "none")
    monkeypatch.setenv("JACK_NO_START_SERVER", "1")


@pytest.fixture
def speak(tmp_path, monkeypatch):
    """The default input hears silence, and a part of the speech each time that this is called."""
    os.mkfifo(pipe := tmp_path / "sound")
    # It takes any format. ALSA's converter would scramble what it reads from a file.
    device = f'type file slave.pcm {{ type null }} file "/dev/null" infile "{pipe}"'
    alsa(tmp_path, monkeypatch, f"pcm.default {{ {device} }}")
    import fcntl

    done, file = threading.Event(), os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
    # A read that finds too little leaves a click, so the speech must fit in the pipe whole.
    fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, 1 << 20)

    def hush():
        while not done.wait(0.1):
            if not select.select([file], [], [], 0)[0]:
                os.write(file, bytes(38_400))

    (player := threading.Thread(target=hush)).start()

    def say(start=0, seconds=2.5, channels=1):
        sound = ["-ac", channels, "-ar", 48_000, "-f", "f32le", "-"]
        os.write(file, ffmpeg("-ss", start, "-t", seconds, "-i", JFK, *sound))

    yield say
    done.set()
    player.join()
    os.close(file)


def started(command):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    return subprocess.Popen(command, **pipes, **INTERRUPTIBLE)


def next_words(child, start):
    """Of the next line that starts like this. The sound library may write others."""
    return words(next(line for line in child.stdout if line.startswith(start)))


@on_linux
def test_the_command_listens_until_ctrl_c(speak):
    command = cli_command("transcribe", "-m", resolve_model(TINY), "--mic", "--provisional")
    with started(command) as child:
        try:
            next_words(child, "Listening")
            speak()
            assert next_words(child, "And") == OPENING
            # It is stopped before a pause has settled the phrase, which is still written.
            speak(5, 5)
            next_words(child, "…")
            child.send_signal(signal.SIGINT)
            assert child.wait(60) == 0
            assert any(line[0].isalpha() for line in child.stdout)
        finally:
            child.kill()


@on_linux
def test_no_microphone_is_an_error_and_not_silence(tmp_path, monkeypatch):
    alsa(tmp_path, monkeypatch, "")
    for flags, cause in [([], "no microphone"), (["Yeti"], "no input has 'Yeti'")]:
        result = cli("transcribe", "-m", TINY, "--mic", *flags)
        assert result.returncode != 0 and cause in result.stderr
    code = "import sys, inferna; sys.modules['miniaudio'] = None; inferna.whisper.Microphone()"
    assert ".[mic]" in python(code).stderr


@on_linux
@pytest.mark.full
def test_the_cargo_feature_listens(speak):
    """It needs ALSA's headers."""
    cargo = [sys.executable, ROOT / "tools" / "inferna_build.py", "cargo"]
    flags = ["--release", "--workspace", "--locked", "--features", "inferna/streaming-audio"]
    for step, *rest in [["clippy", "--examples", "--", "-Dwarnings"], ["build", "--examples"]]:
        subprocess.run([*cargo, step, *flags, *rest], cwd=ROOT, check=True)
    target = os.environ.get("CARGO_TARGET_DIR", ROOT / "target")
    with started([f"{target}/release/examples/listen", resolve_model(TINY)]) as child:
        try:
            speak(channels=2)
            assert next_words(child, "And") == OPENING
        finally:
            child.kill()
