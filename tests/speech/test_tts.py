"""Text to speech with Piper, and what is refused as a GGUF voice."""

import wave

import inferna
import numpy as np
import pytest
from inferna.whisper import load_audio
from support import cli, companions, output, python, tiny
from support.sound import JFK, RATE, SENTENCES, TINY, error_rate, ffmpeg

pytestmark = pytest.mark.download


@pytest.fixture(scope="module")
def voice():
    with inferna.Voice() as loaded:
        yield loaded


@pytest.mark.full
def test_twenty_sentences_come_back_through_whisper(voice):
    spoken = list(voice.speak(" ".join(SENTENCES), stream=True))
    assert len(spoken) == 20
    with inferna.Transcriber() as ears:
        heard = [ears.transcribe(audio).text for audio in spoken]
    assert error_rate(" ".join(SENTENCES), " ".join(heard)) < 0.1


@pytest.mark.full
def test_a_long_text_is_saved_whole(tmp_path):
    text = "\r\n".join(SENTENCES[:12])
    (tmp_path / "text.txt").write_text(text, encoding="utf-16")
    output(cli("tts", "-f", tmp_path / "text.txt", "-o", tmp_path / "talk.wav"))
    result = inferna.transcribe(tmp_path / "talk.wav", TINY)
    assert result.duration > 30 and error_rate(text, result) < 0.15


def test_speed_and_saving(voice, tmp_path):
    slow, fast = (voice.speak(SENTENCES[0], speed=speed) for speed in (0.5, 2))
    assert slow.duration > 2 * fast.duration
    fast.save(tmp_path / "a.wav")
    with wave.open(str(tmp_path / "a.wav")) as file:
        assert (file.getnframes(), file.getframerate()) == (len(fast.samples), fast.sample_rate)
    with pytest.raises(inferna.InvalidArgumentError, match=r"\.wav"):
        fast.save(tmp_path / "a.aac")


@pytest.mark.parametrize("name", ["a.mp3", "a.opus", "a.ogg", "a.FLAC"])
def test_compressed_files_hold_the_same_sound(tmp_path, name):
    audio = inferna.Audio(load_audio(JFK)[: 3 * RATE], RATE)
    audio.save(tmp_path / name)
    read = np.frombuffer(ffmpeg("-i", tmp_path / name, "-ar", RATE, "-f", "f32le", "-"), "f4")
    assert len(read) == 3 * RATE and np.corrcoef(read, audio.samples)[0, 1] > 0.95
    assert (tmp_path / name).stat().st_size < 0.8 * len(audio.to_wav())


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (" ...\n", {}, "text: has no words"),
        (None, {}, "text"),
        ("a" * (9 << 20), {}, "8 MiB"),
        ("Hello", {"speed": 0}, "speed"),
        ("Hello", {"language": "de"}, "language"),
        ("Hello", {"seed": 1}, "seed"),
        ("Hello", {"speaker": "nobody"}, "speaker"),
        ("Hello", {"vocoder": "a.gguf"}, "vocoder"),
    ],
    ids=range(8),
)
def test_refusals(voice, text, options, cause):
    with pytest.raises(inferna.InvalidArgumentError, match=cause):
        inferna.speak(text, **options)


def test_a_cached_voice_needs_no_hub_and_a_missing_extra_is_named(voice, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert inferna.speak("Hello.").duration > 0.3
    result = python("import sys, inferna; sys.modules['piper'] = None; inferna.speak('Hello')")
    assert "MissingExtraError" in result.stderr and ".[tts]" in result.stderr


def described(path, arch):
    tiny.finish(tiny.start(path, arch, 32, 1, 1, 256, None), {"token_embd.weight": [[0] * 32]})
    return path


def test_the_gguf_route_says_what_it_needs(tmp_path, tiny_file):
    retired = described(tmp_path / "vocoder.gguf", "wavtokenizer-dec")
    result = cli(
        "tts", "-m", tiny_file, "-mv", retired, "-p", "Hello world", "-o", tmp_path / "a.wav"
    )
    assert result.returncode == 1 and "OuteTTS" in result.stderr and "Qwen3-TTS" in result.stderr
    assert not (tmp_path / "a.wav").exists()
    with pytest.raises(inferna.InvalidModelError, match="not a model that speaks"):
        inferna.Voice(tiny_file)
    hollow = described(tmp_path / "tts.gguf", "qwen3tts")
    with pytest.raises(inferna.InvalidArgumentError, match="vocoder: is needed"):
        inferna.Voice(hollow)
    companions.projector(tmp_path / "eyes.gguf", "gemma3")
    with pytest.raises(inferna.InvalidModelError, match=r"tts\.gguf"):
        inferna.Voice(hollow, tmp_path / "eyes.gguf")
