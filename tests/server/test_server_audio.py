"""The audio routes' scores, labels, provisional text and streams, through OpenAI's SDK."""

import base64
import io
import json
import wave

import inferna
import numpy as np
import openai
import pytest
from inferna.whisper import load_audio
from openai.types.audio import TranscriptionDiarized, TranscriptionVerbose
from support import servers, sound
from support.sound import JFK, RATE, SENTENCES, ffmpeg, words
from websockets.sync.client import connect

pytestmark = pytest.mark.download

HEAR = {"model": "whisper-1", "file": JFK}
SPEAK = {"model": "tts-1", "voice": {"id": "voice_1"}, "input": " ".join(SENTENCES[:2])}
RTTM = b"SPEAKER a 1 0 3 <NA> <NA> A <NA> <NA>\nSPEAKER a 1 3 8 <NA> <NA> B <NA> <NA>\n"


@pytest.fixture(scope="module")
def http():
    with servers.serve(sound.TINY, inferna.tts.DEFAULT_VOICE) as client:
        yield client


@pytest.fixture(scope="module")
def audio(http):
    with openai.OpenAI(base_url=f"{http.url}/v1", api_key="x", max_retries=0) as client:
        yield client.audio


def test_verbose_json_has_every_field_of_openais(audio):
    answer = audio.transcriptions.with_raw_response.create(
        **HEAR,
        response_format="verbose_json",
        timestamp_granularities=["word"],
        languages=["en"],
        keywords=["Americans", "1961"],
    )
    verbose = TranscriptionVerbose.model_validate_json(answer.content)
    first = verbose.segments[0]
    assert -1 < first.avg_logprob < 0 < first.no_speech_prob < 0.2 and first.tokens
    assert 0.5 < first.compression_ratio < 2.4 and first.temperature == 0
    assert np.median([word.probability for word in verbose.words]) > 0.8
    [heard] = audio.transcriptions.create(**HEAR, languages=["fr", "en"]).languages
    assert heard.code == "en"


def test_speakers_come_from_channels_or_from_turns(audio, http):
    with wave.open(file := io.BytesIO(), "wb") as stereo:
        stereo.setparams((2, 2, RATE, 0, "NONE", ""))
        stereo.writeframes((sound.call() * 32767).astype("<i2").tobytes())
    ask = {"model": "x", "file": file.getvalue(), "response_format": "diarized_json"}
    answer = audio.transcriptions.with_raw_response.create(**ask, extra_body={"by_channel": True})
    segments = TranscriptionDiarized.model_validate_json(answer.content).segments
    assert [each.speaker for each in segments[:2]] == ["Channel 1", "Channel 2"]
    *events, _ = audio.transcriptions.create(
        **ask | HEAR, stream=True, extra_body={"speakers": RTTM.decode()}
    )
    assert [(each.speaker, words(each.text)[0]) for each in events[:2]] == [
        ("A", "and"),
        ("B", "ask"),
    ]
    files = {"file": JFK.read_bytes(), "speakers": RTTM}
    form = {"response_format": "srt", "max_line_length": 30, "max_lines": 1}
    srt = http.post("/v1/audio/transcriptions", files=files, data=form).text
    assert all(len(cue.splitlines()) == 3 for cue in srt.strip().split("\n\n"))
    assert "\nB: " in srt and max(map(len, srt.splitlines())) <= 30
    for more, cause in [
        ({"response_format": "diarized_json"}, "by_channel"),
        ({"extra_body": {"speakers": RTTM.decode()}}, "speakers: needs"),
        ({"extra_body": {"max_lines": 1}}, "max_lines: needs"),
    ]:
        with pytest.raises(openai.BadRequestError, match=cause):
            audio.transcriptions.create(**HEAR, **more)


def test_a_gap_is_told_in_every_format(audio):
    file = inferna.Audio(load_audio(JFK), RATE).to_wav()[: 6 * RATE]
    create = audio.transcriptions.with_raw_response.create
    [gap] = json.loads(create(model="x", file=file).content)["gaps"]
    assert gap["start"] == pytest.approx(3, abs=0.1)
    plain = create(model="x", file=file, response_format="text")
    assert gap["reason"] in plain.headers["x-inferna-warning"]


def test_the_socket_marks_provisional_text(http):
    url = http.url.replace("http", "ws") + "/v1/audio/transcriptions/live?provisional=true"
    pcm = inferna.Audio(load_audio(JFK), RATE).to_pcm()
    with connect(url, proxy=None) as socket:
        socket.send(pcm[: 3 * RATE])
        guess = json.loads(socket.recv(60))
        socket.send(pcm[3 * RATE : 5 * RATE])
        socket.send('{"type": "end"}')
        *_, settled, done = map(json.loads, socket)
    assert guess["type"] == "provisional" and words(guess["text"])[:2] == ["and", "so"]
    assert settled["type"] == "segment" and settled["text"] == done["text"]


@pytest.mark.parametrize(
    ("kind", "media_type"),
    [("mp3", "audio/mpeg"), ("opus", "audio/ogg"), ("flac", "audio/flac"), ("wav", "audio/wav")],
)
def test_speech_is_streamed_in_each_format(audio, tmp_path, kind, media_type):
    with audio.speech.with_streaming_response.create(**SPEAK, response_format=kind) as answer:
        assert answer.headers["content-type"] == media_type
        assert "content-length" not in answer.headers
        answer.stream_to_file(tmp_path / "speech")
    decoded = ffmpeg("-i", tmp_path / "speech", "-f", "wav", "-")
    heard = audio.transcriptions.create(model="x", file=decoded).text
    assert sound.error_rate(SPEAK["input"], heard) < 0.5


def test_each_sentence_is_an_event_and_instructions_are_answered(http):
    ask = SPEAK | {"response_format": "pcm", "stream_format": "sse", "instructions": "Whisper."}
    answer = http.post("/v1/audio/speech", json=ask)
    assert answer.headers["x-inferna-warning"].startswith("instructions: not followed")
    lines = [line for line in answer.text.splitlines() if line.startswith("data: ")]
    *deltas, done = (json.loads(line[6:]) for line in lines)
    assert [1 < len(base64.b64decode(each["audio"])) / 48_000 < 8 for each in deltas] == [True] * 2
    assert done["type"] == "speech.audio.done"


def test_a_whole_file_has_its_length(http):
    answer = http.post("/v1/audio/speech", json=SPEAK | {"response_format": "wav", "stream": False})
    with wave.open(io.BytesIO(answer.content)) as file:
        assert 2 * file.getnframes() == int(answer.headers["content-length"]) - 44
    assert "x-inferna-warning" not in answer.headers
    answer = http.post("/v1/audio/speech", json=SPEAK, headers={"accept": "audio/mpeg"})
    assert answer.headers["content-type"] == "audio/mpeg" and "content-length" in answer.headers
