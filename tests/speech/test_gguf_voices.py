"""Qwen3-TTS and Pocket TTS on seeded weights, which show the plumbing and not the speech."""

import io
import subprocess
import sys
import wave

import inferna
import numpy as np
import pytest
from support import ROOT, cli, companions, output, python, voices
from support.servers import serve

TEXT = "Hello there."
SPEECH = "/v1/audio/speech"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("voices")


@pytest.fixture(scope="module")
def qwen3(folder):
    return voices.qwen3(folder / "qwen3")


@pytest.fixture(scope="module")
def pocket(folder):
    return voices.pocket(folder / "pocket")


@pytest.fixture(scope="module", params=["qwen3", "pocket"])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def speaker(folder):
    return voices.recording(folder / "speaker.wav")


@pytest.fixture(scope="module")
def llama_tts():
    code = "from benches import peer; print(peer.build('llama-tts'))"
    return subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip()


def projector(model):
    return model.with_name(f"mmproj-{model.name}")


def speak(model, text=TEXT, **options):
    return inferna.speak(text, model, **{"seed": 1, "n_threads": 1} | options).samples


def read(file):
    with wave.open(file) as sound:
        assert sound.getframerate() == voices.RATE
        return np.frombuffer(sound.readframes(sound.getnframes()), "<i2") / 32767


def differ(one, other):
    return len(one) != len(other) or np.abs(one - other).max() > 0.01


@pytest.mark.full
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("family", "text", "language", "imitates"),
    [
        ("qwen3", TEXT, None, False),
        ("qwen3", "Grüß dich.", "de", True),
        ("pocket", TEXT, None, True),
        # Pocket TTS starts again at a comma after 50 tokens.
        ("pocket", "the ferry leaves before the sun is up, and comes back after dark", None, True),
    ],
)
def test_the_samples_are_those_of_llama_tts(
    llama_tts, tmp_path, speaker, family, text, language, imitates
):
    # 80 frames are more than the vocoder takes at once.
    model = voices.qwen3(tmp_path, 80) if family == "qwen3" else voices.pocket(tmp_path)
    command = [llama_tts, "-m", model, "-mm", projector(model), "-p", text]
    command += ["-o", tmp_path / "theirs.wav", "-t", 1, "--seed", 1]
    # The tool's defaults are a text model's, and these are Qwen3-TTS's own.
    command += ["--top-k", 50, "--top-p", 1, "--min-p", 0, "--repeat-last-n", 2048]
    command += ["--tts-lang", language] * bool(language)
    command += ["--tts-speaker-file", speaker] * imitates
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    theirs = read(str(tmp_path / "theirs.wav"))
    ours = speak(model, text, language=language, speaker=speaker if imitates else None)
    assert theirs.std() > 0.03 and not differ(ours, theirs)


def test_a_seed_repeats_the_speech(model, speaker):
    with inferna.Voice(model, speaker=speaker, n_threads=1) as voice:
        first, again, other = (voice.speak(TEXT, seed=seed) for seed in (1, 1, 2))
    assert first.sample_rate == voices.RATE and len(first.samples) % voices.FRAME == 0
    assert np.array_equal(first.samples, again.samples) and differ(first.samples, other.samples)


def test_the_recording_and_the_text_change_the_sound(model, speaker, tmp_path):
    usual = speak(model, speaker=speaker)
    assert differ(usual, speak(model, speaker=voices.recording(tmp_path / "a.wav", 3000)))
    assert differ(usual, speak(model, "Bye.", speaker=speaker))


def test_languages(qwen3, pocket, speaker):
    with inferna.Voice(qwen3, n_threads=1) as voice:
        english, code, name = (
            voice.speak("Hi.", language=language, seed=1).samples
            for language in (None, "de", "German")
        )
        for language in ("fr", "", "de\0"):
            with pytest.raises(inferna.InvalidArgumentError, match=r"language: .* english, german"):
                voice.speak(TEXT, language=language)
    assert np.array_equal(code, name) and differ(english, name)
    with pytest.raises(inferna.InvalidArgumentError, match="language: a Pocket TTS model has one"):
        speak(pocket, speaker=speaker, language="de")


def test_a_control_token_in_the_text_is_only_text(qwen3):
    with inferna.Voice(qwen3, n_threads=1) as voice:
        whole, broken = (voice.speak(f"a <{gap}tts_pad>", seed=1).samples for gap in ("", " "))
    assert np.array_equal(whole, broken)


def test_the_penalty_covers_the_whole_sentence(tmp_path):
    assert len(speak(voices.qwen3(tmp_path, 80))) == 80 * voices.FRAME


def test_pocket_tts_asks_for_a_recording(pocket, tmp_path):
    with pytest.raises(inferna.InvalidArgumentError, match="speaker: is needed"):
        speak(pocket)
    with pytest.raises(inferna.InvalidArgumentError, match=r"speaker: .* 30 seconds"):
        inferna.Voice(pocket, speaker=voices.recording(tmp_path / "long.wav", seconds=31))


def test_a_projector_of_another_model_is_refused(qwen3, pocket, speaker, tmp_path):
    for one, other in [(qwen3, pocket), (pocket, qwen3)]:
        with pytest.raises(inferna.InvalidModelError, match="another family"):
            inferna.Voice(one, projector(other), speaker)
    with pytest.raises(inferna.InvalidModelError, match="makes no sound"):
        inferna.Voice(qwen3, companions.projector(tmp_path / "eyes.gguf", "gemma3"))


def test_speech_that_never_ends_or_never_starts_is_an_error(tmp_path, speaker):
    with pytest.raises(inferna.EngineError, match=r'end of "Hi" in 12 seconds'):
        speak(voices.qwen3(tmp_path / "a", ends=False), "Hi")
    with pytest.raises(inferna.EngineError, match=r'end of "Hi" in 3 seconds'):
        speak(voices.pocket(tmp_path / "b", ends=False), "Hi", speaker=speaker)
    with pytest.raises(inferna.EngineError, match="made no sound"):
        speak(voices.qwen3(tmp_path / "c", frames=0))


def test_what_would_abort_llama_cpp(pocket, speaker, tmp_path):
    code = """
        import sys, inferna
        qwen3, pocket, speaker, blip = sys.argv[1:]
        # One of this seed's first 180 random numbers is the last float before 1.
        print(inferna.speak("Hello there.", qwen3, seed=371965, n_threads=1).duration)
        for model, recording in [(qwen3, blip), (pocket, speaker)]:
            try:
                inferna.speak("Hi, " + "\\u9b31" * 300, model, speaker=recording)
            except inferna.InvalidArgumentError as error:
                print(error)
    """
    blip = voices.recording(tmp_path / "blip.wav", seconds=0.03)
    lines = output(python(code, voices.qwen3(tmp_path, 60), pocket, speaker, blip)).splitlines()
    assert lines[:2] == ["4.8", "speaker: is shorter than half a second"]
    assert lines[2].startswith("text: has a sentence of 90")


def test_an_interrupt_stops_a_sentence_and_spoils_nothing(tmp_path):
    code = """
        import itertools, signal, sys, inferna
        ticks = itertools.count()
        def interrupt(_, frame):
            # A native call that never looked for signals would let only one through.
            if frame.f_code.co_name == "say" and next(ticks) == 3:
                raise KeyboardInterrupt
        voice = inferna.Voice(sys.argv[1], n_threads=1)
        before = voice.speak("Hello.", seed=1).to_pcm()
        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        try:
            voice.speak("Hello there.")
        except KeyboardInterrupt:
            signal.setitimer(signal.ITIMER_REAL, 0)
            print(voice.speak("Hello.", seed=1).to_pcm() == before)
    """
    assert output(python(code, voices.qwen3(tmp_path, 60))) == "True"


def test_the_command(model, speaker, tmp_path):
    flags = ["-m", model, "-mv", projector(model), "--speaker", speaker, "--seed", 1, "-t", 1]
    output(cli("tts", *flags, "-p", TEXT, "-o", tmp_path / "a.wav"))
    assert not differ(read(str(tmp_path / "a.wav")), speak(model, speaker=speaker))


def test_the_server(qwen3, pocket):
    models = [{"model": str(path), "name": path.stem, "n_threads": 1} for path in (qwen3, pocket)]
    request = {"input": "Hello there. Good day.", "response_format": "wav"}
    with serve(*models) as client:
        answer = client.post(SPEECH, json=request | {"model": "qwen3"})
        assert len(read(io.BytesIO(answer.content))) == 2 * 8 * voices.FRAME
        answer = client.post(SPEECH, json=request | {"model": "pocket"})
        assert "speaker: is needed" in answer.json()["error"]["message"]


def test_pocket_tts_gets_its_recording_at_loading(pocket, speaker):
    with pytest.raises(inferna.InvalidArgumentError, match="speaker: is needed"):
        inferna.Voice(pocket)
    with serve({"model": str(pocket), "speaker": str(speaker)}) as client:
        answer = client.post(SPEECH, json={"input": TEXT, "response_format": "wav"})
    assert read(io.BytesIO(answer.content)).std() > 0.03
