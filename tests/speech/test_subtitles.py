"""Subtitles, and the labels of speakers."""

import json
from dataclasses import replace
from types import SimpleNamespace

import inferna
import numpy as np
import pytest
import webvtt
from inferna.whisper import Segment, Transcript
from support import cli, output
from support.sound import JFK, JFK_TEXT, TINY, call, words

RTTM = """\
SPEAKER jfk 1 0.2 2.1 <NA> <NA> Jack <NA> <NA>
SPEAKER jfk 1 3.2 4.5 <NA> <NA> Bobby <NA> <NA>
SPEAKER jfk 1 8.1 2.8 <NA> <NA> Jack <NA> <NA>
"""
TURNS = [(0.2, 2.3, "Jack"), (3.2, 7.7, "Bobby"), (8.1, 10.9, "Jack")]
LABELLED = [
    ("Jack", words("And so my fellow Americans")),
    ("Bobby", words("ask not what your country can do for you")),
    ("Jack", words("ask what you can do for your country")),
]


@pytest.fixture(scope="module")
def heard(ears):
    return ears.transcribe(JFK)


def seconds(time):
    return sum(part * unit for part, unit in zip(time.to_tuple(), (3600, 60, 1, 1e-3), strict=True))


def cues(vtt):
    return [
        (seconds(cue.start_time), seconds(cue.end_time), cue.lines)
        for cue in webvtt.from_string(vtt)
    ]


def test_a_segment_without_words_is_wrapped_too():
    text = "The ferry was late again. When it came at last, the café on the pier had shut. Oh"
    made = Transcript(
        text=text, language="en", duration=7, segments=[Segment(start=0, end=6.2, text=text)]
    )
    lines = [line for *_, own in cues(made.to_vtt()) for line in own]
    assert " ".join(lines) == text and max(map(len, lines)) <= 42


@pytest.mark.download
def test_cues_follow_the_words_times_without_being_asked(heard):
    assert heard.segments[0].words is None
    for limits in [{}, {"max_line_length": 16, "max_lines": 1}, {"max_duration": 2}]:
        found = cues(heard.to_vtt(**limits))
        assert words(" ".join(" ".join(lines) for *_, lines in found)) == words(JFK_TEXT)
        for start, end, lines in found:
            assert end - start <= limits.get("max_duration", 7) + 1e-6
            assert len(lines) <= limits.get("max_lines", 2)
            assert max(map(len, lines)) <= limits.get("max_line_length", 42)
        # He pauses from 2.2 s to 3.3 s, which is no place for a cue.
        assert not any(start < 2.8 < end for start, end, _ in found)
        assert any(start == pytest.approx(3.3, abs=0.15) for start, *_ in found)


@pytest.mark.download
def test_corrected_text_is_shown_and_limits_are_checked(heard, tmp_path):
    edited = replace(heard, segments=[replace(heard.segments[0], text="Friends!")])
    assert [lines for *_, lines in cues(edited.to_vtt())] == [["Friends!"]]
    for name, limits, cause in [
        ("a.srt", {"max_lines": 0}, "max_lines"),
        ("a.vtt", {"max_line_width": 30}, "max_line_length"),
        ("a.txt", {"max_lines": 1}, "max_lines: is only for"),
    ]:
        with pytest.raises(inferna.InvalidArgumentError, match=cause):
            heard.save(tmp_path / name, **limits)


@pytest.mark.download
def test_turns_in_any_form_label_the_words(ears, heard, tmp_path):
    (tmp_path / "a.rttm").write_text(RTTM.replace(" ", "\t"), encoding="utf-16")
    named = [dict(zip(("start", "end", "speaker"), turn, strict=True)) for turn in TURNS]
    for turns in [
        RTTM,
        tmp_path / "a.rttm",
        str(tmp_path / "a.rttm"),
        named,
        (SimpleNamespace(**turn) for turn in named),
        [(np.float32(start), end, name) for start, end, name in reversed(TURNS)],
    ]:
        labelled = heard.with_speakers(turns)
        assert [(each.speaker, words(each.text)) for each in labelled.segments] == LABELLED
    assert "\nBobby: ask not" in labelled.to_srt() and "<v Bobby>ask not" in labelled.to_vtt()
    assert labelled.to_text().startswith("Jack: And so")
    timed = ears.transcribe(JFK, word_timestamps=True).with_speakers(RTTM)
    assert {word.speaker for word in timed.segments[1].words} == {"Bobby"}
    for turns, cause in [(3, "speakers"), ([(1, 0, "A")], "turn 1"), ("a\nb", "not RTTM")]:
        with pytest.raises(inferna.InvalidArgumentError, match=cause):
            heard.with_speakers(turns)


@pytest.mark.download
def test_a_call_is_transcribed_by_channel_in_order(ears):
    stream = ears.transcribe(call(), by_channel=True, language="en", stream=True)
    found = list(stream)
    assert found == stream.result().segments == sorted(found, key=lambda each: each.start)
    assert [each.speaker for each in found[:3]] == ["Channel 1", "Channel 2", "Channel 1"]
    second = [each for each in found if each.speaker == "Channel 2"]
    assert [each.start for each in second] == pytest.approx([3, 12.4], abs=0.15)
    assert words(second[0].text) == ["good", "morning"]


@pytest.mark.download
def test_the_command_takes_limits_and_turns(tmp_path):
    other = "SPEAKER other 1 0 11 <NA> <NA> Nobody <NA> <NA>\n"
    (rttm := tmp_path / "all.rttm").write_text(other + RTTM)
    command = ["transcribe", JFK, "-m", TINY, "--speakers", rttm, "--format"]
    found = webvtt.from_string(output(cli(*command, "vtt", "--max-line-length", 20)))
    assert {cue.voice for cue in found} == {"Jack", "Bobby"}
    assert max(len(line) for cue in found for line in cue.text.splitlines()) <= 20
    segments = json.loads(output(cli(*command, "json")))["segments"]
    assert [(each["speaker"], words(each["text"])) for each in segments] == LABELLED
    assert "--max-lines: needs --format" in cli(*command, "txt", "--max-lines", 1).stderr
