"""Recordings for the speech tests, and a Whisper checkpoint of any shape."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import jiwer
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from inferna.whisper import load_audio
from safetensors.numpy import load_file, save_file

from . import DATA

TINY = "openai/whisper-tiny"
RATE = 16_000
# From John F. Kennedy's inaugural address, which is in the public domain, as whisper.cpp cut it.
JFK = DATA / "jfk.mp3"
JFK_TEXT = (
    "And so my fellow Americans, ask not what your country can do for you, "
    "ask what you can do for your country."
)
SENTENCES = (DATA / "sentences.txt").read_text().splitlines()


def words(text):
    return re.findall(r"[\w']+", str(text).lower())


def error_rate(wanted, found):
    return jiwer.wer(" ".join(words(wanted)), " ".join(words(found)))


def run(program, *args):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    return subprocess.run([program, *map(str, args)], check=True, capture_output=True).stdout


def ffmpeg(*args):
    return run("ffmpeg", "-v", "error", "-y", *args)


def silence(seconds):
    return np.zeros(int(seconds * RATE), np.float32)


def music(seconds):
    """Plucked chords under a melody with vibrato, which a detector of voices takes for one."""
    rng, time, bars = np.random.default_rng(0), np.arange(RATE // 2) / RATE, []
    for _ in range(2 * seconds):
        root = 110 * 2 ** (rng.choice([0, 2, 4, 5, 7, 9]) / 12)
        phase = 2 * np.pi * root * (time + 0.0004 * np.sin(2 * np.pi * 6 * time))
        notes = [np.sin(phase * k * ratio) / k for k in range(1, 9) for ratio in (1, 1.5, 2.5)]
        bars.append(sum(notes) * np.exp(-3 * time) * 0.08)
    return np.concatenate(bars).astype(np.float32)


def turbo_shaped(folder):
    """whisper-tiny with large-v3's 128 mel bands and extra language, and turbo's short decoder."""
    source = Path(hf_hub_download(TINY, "model.safetensors"))
    tensors = {
        k: v for k, v in load_file(source).items() if not re.search(r"decoder.layers.[23]", k)
    }
    conv, tokens = "model.encoder.conv1.weight", "model.decoder.embed_tokens.weight"
    tensors[conv] = np.ascontiguousarray(tensors[conv][:, np.arange(128) * 80 // 128] * 80 / 128)
    tensors[tokens] = np.insert(tensors[tokens], 50358, 0, axis=0)
    tensors.pop("proj_out.weight", None)
    folder.mkdir()
    save_file(tensors, folder / "model.safetensors")
    shutil.copy(hf_hub_download(TINY, "tokenizer.json"), folder)
    config = json.loads(Path(hf_hub_download(TINY, "config.json")).read_text())
    config |= {"num_mel_bins": 128, "vocab_size": 51866, "decoder_layers": 2}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def said(text, voice="en-us"):
    """By espeak-ng, from its first sound to its last."""
    samples = load_audio(run("espeak-ng", "-v", voice, "-s", "140", "--stdout", text))
    first, last = np.flatnonzero(np.abs(samples) > 0.01)[[0, -1]]
    return samples[first:last]


def call():
    """Two channels. The second speaks in a pause of the first, at 3 s, and again at 12.4 s."""
    jfk, left, right = load_audio(JFK), silence(15), silence(15)
    for channel, start, samples in [
        (left, 0, jfk[: int(2.5 * RATE)]),
        (right, 3, said("Good morning.")),
        (left, 4.5, jfk[3 * RATE : int(10.6 * RATE)]),
        (right, 12.4, said("Thank you very much.")),
    ]:
        channel[int(start * RATE) :][: len(samples)] = samples
    return np.stack([left, right], axis=1)
