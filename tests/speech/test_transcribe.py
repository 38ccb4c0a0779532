"""Speech to text, on whisper-tiny."""

import asyncio
import io
import json
import signal
import subprocess
import wave
from concurrent.futures import ThreadPoolExecutor

import inferna
import numpy as np
import pytest
from inferna.models import convert_model, resolve_model
from inferna.whisper import load_audio
from support import ANSWER, INTERRUPTIBLE, QUESTION, ROOT, cli, cli_command, output, python, sound
from support.sound import JFK, JFK_TEXT, RATE, TINY, error_rate, ffmpeg, silence, words

pytestmark = pytest.mark.download

SAID = words(JFK_TEXT)


def test_the_reference_recording_word_for_word():
    original = ROOT.parent / "shared" / "reference" / "audio" / "jfk.wav"
    result = inferna.transcribe(original if original.exists() else JFK)
    assert words(result) == SAID and result.language == "en"
    assert result.duration == pytest.approx(11, abs=0.1)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("studio.wav", "-ar 48000 -ac 2 -c:a pcm_s24le"),
        ("phone.wav", "-ar 8000 -c:a pcm_mulaw"),
        ("float.WAV", "-c:a pcm_f32le"),
        ("a.flac", "-ar 44100"),
        ("a.ogg", "-c:a libvorbis"),
        ("a.opus", ""),
        ("a.m4a", "-ar 44100"),
        ("video.mp4", "-f lavfi -i color=s=16x16:r=2:d=11 -c:v mpeg4"),
        ("video.webm", "-f lavfi -i color=s=16x16:r=2:d=11 -c:v libvpx"),
        ("broadcast.ts", "-f lavfi -i color=s=16x16:r=25:d=11 -ar 48000"),
        ("opposite.wav", "-af pan=stereo|c0=c0|c1=-1*c0"),
        ("misnamed.mp3", "-f flac"),
    ],
)
def test_every_format_gives_the_same_words(ears, tmp_path, name, flags):
    ffmpeg("-i", JFK, *flags.split(), tmp_path / name)
    result = ears.transcribe(tmp_path / name)
    assert words(result) == SAID and result.duration == pytest.approx(11, abs=0.2)


def test_what_cannot_be_decoded_is_named(ears, tmp_path):
    ffmpeg("-i", JFK, "-c:a", "ac3", "-ar", "48000", tmp_path / "film.mkv")
    ffmpeg("-i", JFK, "-ar", "24000", "-ac", "1", tmp_path / "plain.m4a")
    # The decoder's configuration starts with the profile: 2 is AAC-LC, and 5 is HE-AAC.
    plain = (tmp_path / "plain.m4a").read_bytes()
    assert plain.count(b"\x13\x08\x56\xe5\x00") == 1
    (tmp_path / "he.m4a").write_bytes(
        plain.replace(b"\x13\x08\x56\xe5\x00", b"\x2b\x09\x88\x00\x00")
    )
    (tmp_path / "notes.wav").write_text("not a sound")
    for name, cause in [
        ("film.mkv", "AC-3"),
        ("he.m4a", "HE-AAC"),
        ("notes.wav", "cannot be read"),
    ]:
        result = cli("transcribe", "-m", TINY, "-f", tmp_path / name)
        assert result.returncode == 1 and cause in result.stderr and name in result.stderr
    with pytest.raises(inferna.FileError, match=r"absent\.wav"):
        ears.transcribe(tmp_path / "absent.wav")


def test_arrays_bytes_and_files(ears, jfk):
    fast = np.frombuffer(
        ffmpeg("-i", JFK, "-ar", "44100", "-ac", "1", "-f", "s16le", "-"), np.int16
    )
    for audio, rate in [
        (JFK.read_bytes(), None),
        (io.BytesIO(JFK.read_bytes()), None),
        (fast, 44100),
        (np.stack([jfk, jfk]).astype(np.float64), None),
        (np.stack([fast, fast], axis=1), 44100),
        (np.stack([jfk, -jfk], axis=1), None),
    ]:
        samples = load_audio(audio, rate)
        assert np.corrcoef(samples[: 10 * RATE], jfk[: 10 * RATE])[0, 1] > 0.99
        assert samples.std() == pytest.approx(jfk.std(), rel=0.02)
    assert words(ears.transcribe(fast, sample_rate=44100)) == SAID


@pytest.mark.parametrize("skip_silence", [True, False])
def test_no_speech_gives_no_text(ears, skip_silence):
    hiss = np.random.default_rng(0).normal(0, 0.002, 30 * RATE)
    empty = inferna.Audio(silence(0), RATE).to_wav()
    for audio in (silence(30), hiss, empty, silence(0), silence(0.01)):
        result = ears.transcribe(audio, skip_silence=skip_silence)
        assert (result.text, result.segments, result.to_srt()) == ("", [], "")


def test_times_refer_to_the_file(ears, jfk, tmp_path):
    result = ears.transcribe(np.concatenate([silence(20), jfk]), word_timestamps=True)
    assert 19.5 < result.segments[0].start < 20.6
    assert 30 < result.segments[-1].end <= result.duration
    for segment in result.segments:
        times = [t for word in segment.words for t in (word.start, word.end)]
        assert sorted(times) == times and segment.start <= times[0] and times[-1] <= segment.end
        assert " ".join(word.text for word in segment.words) == segment.text
    # He pauses from 2.2 s to 3.3 s, and from 7.6 s to 8.2 s.
    asks = [w.start for s in result.segments for w in s.words if words(w.text) == ["ask"]]
    assert asks == pytest.approx([23.3, 28.2], abs=0.35)
    for kind in ("srt", "vtt"):
        result.save(tmp_path / f"cues.{kind}")
        read = ffmpeg("-i", tmp_path / f"cues.{kind}", "-f", "srt", "-").decode()
        assert read.split() == result.to_srt().split()
    assert json.loads(result.to_json())["segments"][0]["words"][0]["text"] == "And"


@pytest.mark.full
def test_speech_after_minutes_of_music(ears, jfk):
    result = ears.transcribe(np.concatenate([jfk, sound.music(120), jfk]))
    assert words(result)[: len(SAID)] == SAID and len(words(result)) < 2 * len(SAID) + 8
    after = [segment.text for segment in result.segments if segment.end > 132]
    assert error_rate(JFK_TEXT, " ".join(after)) < 0.1


def test_another_language_is_found_and_translated(ears, tmp_path):
    text = (
        "Guten Morgen. Heute ist das Wetter sehr schön, und wir gehen mit den Kindern in den Park."
    )
    sound.run("espeak-ng", "-v", "de", "-s", "140", "-w", tmp_path / "de.wav", text)
    with inferna.Transcriber() as base:
        german = base.transcribe(tmp_path / "de.wav")
        assert german.language == "de" and {"morgen", "kindern"} <= set(words(german))
        english = base.transcribe(tmp_path / "de.wav", translate=True, language="German")
        assert english.language == "de" and {"morning", "weather"} <= set(words(english))
    sound.run("espeak-ng", "-v", "cmn", "-w", tmp_path / "zh.wav", "你好。明天北京下雨。")
    # espeak-ng's Mandarin is so poor that it takes a prompt to get it written in characters.
    chinese = ears.transcribe(
        tmp_path / "zh.wav", language="zh-CN", word_timestamps=True, keywords="明天北京下雨"
    )
    assert not chinese.text.isascii() and "\ufffd" not in chinese.to_json() + chinese.to_srt()


def test_options_are_honoured(ears, jfk):
    for options in [{"beam_size": 5}, {"full_window": True}, {"temperature": 0.1}]:
        assert words(ears.transcribe(jfk, **options)) == SAID
    casual = ears.transcribe(jfk, initial_prompt="good evening my friends we are here to talk")
    assert casual.text.startswith("and so") and "." not in casual.text
    with inferna.Transcriber(f"{TINY}:F16", kernels=False, n_threads=1) as plain:
        assert words(plain.transcribe(jfk)) == SAID


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"langauge": "en"}, "langauge.*language"),
        ({"language": "Klingon"}, "language"),
        ({"beam_size": 0}, "beam_size"),
        ({"beam_size": 2, "temperature": 0.5}, "beam_size"),
        ({"initial_prompt": "x " * 900}, "initial_prompt"),
        ({"keywords": ["x"] * 300}, "keywords"),
        ({"languages": ["en", "Klingon"]}, "languages"),
        ({"language": "en", "multilingual": True}, "multilingual"),
        ({"batch_size": 4, "beam_size": 5}, "batch_size: times beam_size"),
        ({"provisional": True}, "provisional: is only for live"),
        ({"n_threads": 1}, "n_threads"),
        ({"sample_rate": 0}, "rate"),
        ({"on_progress": 1}, "on_progress"),
    ],
)
def test_options_are_refused_by_name(ears, jfk, options, cause):
    with pytest.raises(inferna.InvalidArgumentError, match=cause):
        ears.transcribe(jfk, **options)


@pytest.mark.parametrize("audio", [None, 3, [np.nan], [30000.0], np.zeros((20, 20)), io.StringIO()])
def test_what_is_not_sound_is_refused(ears, audio):
    with pytest.raises(inferna.InvalidArgumentError, match="audio"):
        ears.transcribe(audio)


def test_what_is_not_a_whisper_model_is_refused(tmp_path, model_file):
    convert_model(TINY, whole := tmp_path / "ggml-tiny.bin")
    (tmp_path / "cut.bin").write_bytes(whole.read_bytes()[:-100])
    for model, cause in [(tmp_path / "cut.bin", "truncated"), (model_file, "not a Whisper")]:
        with pytest.raises(inferna.InvalidModelError, match=cause):
            inferna.Transcriber(model)
    with pytest.raises(inferna.InvalidModelError, match=r"(?i)whisper"):
        inferna.LLM(whole)


def test_the_shape_of_large_v3_turbo(tmp_path, jfk):
    with inferna.Transcriber(sound.turbo_shaped(tmp_path / "turbo")) as turbo:
        result = turbo.transcribe(jfk[: 3 * RATE], language="yue", word_timestamps=True)
        assert (result.language, result.duration) == ("yue", 3)
        with pytest.raises(inferna.InvalidArgumentError, match="translate"):
            turbo.transcribe(jfk, translate=True)


def test_a_stream_reports_progress_and_can_be_cancelled(ears, jfk):
    seen, talk = [], np.tile(np.concatenate([jfk, silence(4)]), 3)
    stream = ears.transcribe(talk, stream=True, batch_size=1, on_progress=lambda *d: seen.append(d))
    assert list(stream) == stream.result().segments and words(stream.result()) == 3 * SAID
    assert sorted(seen) == seen and len(seen) > 3 and seen[-1] == (45, 45)
    with ears.transcribe(np.tile(talk, 100), stream=True) as endless:
        assert next(endless).start < 1
    with pytest.raises(inferna.CancelledError):
        endless.result()


def test_threads_tasks_and_a_language_model_share_the_machine(ears, jfk, llm):
    async def together():
        doomed = asyncio.create_task(ears.atranscribe(np.tile(jfk, 300)))
        whole = asyncio.create_task(ears.atranscribe(JFK))
        streamed = " ".join([segment.text async for segment in ears.astream(jfk)])
        doomed.cancel()
        return [streamed, await whole]

    with ThreadPoolExecutor() as pool:
        heard = pool.map(ears.transcribe, [jfk, JFK])
        answer = pool.submit(llm, QUESTION, temperature=0)
        assert [words(text) for text in [*asyncio.run(together()), *heard]] == 4 * [SAID]
        assert answer.result() == ANSWER


def test_live_input_settles_at_pauses(ears, jfk):
    live, settled = ears.live(), []
    for piece in np.array_split(np.concatenate([jfk, silence(2)]), 130):
        settled += live.push(piece)
    assert error_rate(JFK_TEXT, " ".join(segment.text for segment in settled)) < 0.15
    settled += live.push(jfk[: int(2.5 * RATE)]) + live.finish()
    assert settled == live.transcript.segments and words(settled[-1].text)[-1] == "americans"
    with pytest.raises(inferna.InvalidArgumentError, match="finished"):
        live.push(jfk)


def test_closing_or_exiting_in_the_middle(jfk):
    transcriber = inferna.Transcriber(TINY)
    stream = transcriber.transcribe(np.tile(jfk, 100), stream=True)
    transcriber.close()
    for call in (stream.result, lambda: transcriber.transcribe(jfk)):
        with pytest.raises(inferna.ClosedError):
            call()
    code = """
        import sys, inferna, numpy
        talk = numpy.tile(inferna.whisper.load_audio(sys.argv[1]), 100)
        stream = inferna.transcribe(talk, sys.argv[2], stream=True)
        print(next(stream).start < 1)
    """
    assert output(python(code, JFK, TINY)) == "True"


def test_the_command_with_many_files(tmp_path):
    (tmp_path / "broken.wav").write_bytes(b"RIFF")
    ffmpeg("-i", JFK, tmp_path / "other.flac")
    files = [tmp_path / "broken.wav", JFK, tmp_path / "other.flac"]
    result = cli("transcribe", "-m", TINY, "-f", *files, "--format", "srt", "-o", tmp_path / "out")
    assert result.returncode == 1 and "broken.wav" in result.stderr and "1 of 3" in result.stderr
    written = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert written.keys() == {"jfk.srt", "other.srt"}
    assert all(text.startswith("1\n00:00:00,") for text in written.values())
    output(cli("transcribe", JFK, "-m", TINY, "-o", tmp_path / "a.json", "--word-timestamps"))
    assert words(json.loads((tmp_path / "a.json").read_text())["text"]) == SAID
    assert "recording itself" in cli("transcribe", files[2], "-o", files[2]).stderr


@pytest.mark.parametrize("header", [True, False])
def test_the_command_follows_stdin_until_ctrl_c(jfk, header):
    audio = inferna.Audio(np.concatenate([jfk[: int(2.5 * RATE)], silence(4)]), RATE)
    # A recorder does not know how long the sound will be.
    start = audio.to_wav()[:44].replace(
        b"data" + (2 * len(audio.samples)).to_bytes(4, "little"), b"data\xff\xff\xff\xff"
    )
    start = start[:4] + b"\xff\xff\xff\xff" + start[8:]
    flags = [] if header else ["--sample-rate", RATE]
    command = cli_command("transcribe", "-m", resolve_model(TINY), "-f", "-", *flags)
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **INTERRUPTIBLE
    ) as process:
        process.stdin.write(header * start + audio.to_pcm())
        process.stdin.flush()
        assert words(process.stdout.readline().decode()) == SAID[:5]
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


def test_a_recording_that_was_cut_off_is_read_to_its_end(ears, jfk):
    file = inferna.Audio(jfk, RATE).to_wav()[: 44 + 5 * RATE]
    with wave.open(io.BytesIO(file)) as header:
        assert header.getnframes() > 10 * RATE
    assert words(ears.transcribe(file)) == SAID[:5]


def test_joined_files_are_read_whole(ears):
    parts = [ffmpeg("-i", JFK, "-ar", rate, "-f", "mp3", "-") for rate in (44100, 48000)]
    result = ears.transcribe(JFK.read_bytes().join(parts))
    assert error_rate(3 * f"{JFK_TEXT} ", result) < 0.1 and result.gaps == []


def test_a_wav_file_whose_size_was_never_written(ears, jfk):
    file = inferna.Audio(jfk, RATE).to_wav()
    assert words(ears.transcribe(file[:4] + bytes(4) + file[8:40] + bytes(4) + file[44:])) == SAID


def test_damage_is_reported_and_later_times_hold(ears, jfk, tmp_path, caplog):
    inferna.Audio(np.concatenate([silence(8), jfk]), RATE).save(tmp_path / "whole.wav")
    flags = ["-c:a", "libopus", "-vbr", "off", "-cluster_time_limit", "1000", "-f", "webm", "-"]
    file = bytearray(ffmpeg("-i", tmp_path / "whole.wav", *flags))
    file[len(file) // 8 : len(file) // 4] = bytes(len(file) // 4 - len(file) // 8)
    result = ears.transcribe(file)
    [gap] = result.gaps
    assert 1.5 < gap.start < 3 and 4.5 < gap.end < 6 and "skipped" in caplog.text
    assert words(result) == SAID and result.segments[0].start == pytest.approx(8.3, abs=0.2)


def test_a_batch_gives_what_its_windows_give_alone(ears, jfk):
    talk = np.concatenate([jfk, silence(4), jfk[: 8 * RATE], silence(4), jfk[8 * RATE :]])
    for beams in (1, 3):
        alone, together = (
            ears.transcribe(talk, language="en", beam_size=beams, batch_size=size)
            for size in (1, 3)
        )
        assert words(together) == words(alone) == 2 * SAID
        starts = [[each.start for each in result.segments] for result in (alone, together)]
        assert starts[0] == pytest.approx(starts[1], abs=0.05)


def test_the_only_ggml_is_that_of_llama_cpp():
    # whisper-rs-sys builds a ggml 0.9 under the same names, which must not be linked.
    info = json.loads(output(cli("info", "--json")))
    assert info["ggml"].startswith("0.26.") and info["whisper_cpp"]
