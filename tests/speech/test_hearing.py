"""When words are said, how sure the model is of them, and in which language."""

import inferna
import numpy as np
import pytest
from support.sound import JFK_TEXT, RATE, music, said, silence, words

pytestmark = pytest.mark.download


@pytest.fixture(scope="module")
def base():
    with inferna.Transcriber() as transcriber:
        yield transcriber


def test_a_word_after_a_pause_starts_where_it_is_heard(base):
    parts, starts = [silence(0.5)], []
    for text, pause in [("Hello.", 0.4), ("Good morning.", 1.5), ("Close the window.", 0.9)] * 2:
        starts += [sum(map(len, parts)) / RATE] + [None] * text.count(" ")
        parts += [said(text), silence(pause)]
    result = base.transcribe(np.concatenate(parts), language="en", word_timestamps=True)
    found = [word for segment in result.segments for word in segment.words]
    for word, start in zip(found, starts, strict=True):
        assert word.start < word.end and word.start == pytest.approx(start or word.start, abs=0.1)


def test_scores_fall_in_noise(ears, jfk):
    noise = np.random.default_rng(0).normal(0, 1.5 * jfk.std(), len(jfk))
    clean, noisy = (
        ears.transcribe(audio, language="en", word_timestamps=True, skip_silence=False).segments
        for audio in (jfk, jfk + noise)
    )
    assert all(-0.5 < each.avg_logprob < 0 and 0 < each.no_speech_prob < 0.2 for each in clean)
    assert min(each.avg_logprob for each in noisy) < min(each.avg_logprob for each in clean)
    sure, unsure = ([w.probability for s in each for w in s.words] for each in (clean, noisy))
    assert all(0 < p <= 1 for p in sure + unsure) and np.mean(sure) > max(0.8, np.mean(unsure))


@pytest.mark.parametrize("language", [None, "en"])
def test_music_has_no_words_but_thanks_that_are_said_stay(base, jfk, language):
    assert base.transcribe(music(8), language=language).text == ""
    talk = np.concatenate([music(4), jfk, silence(1), said("Thank you."), music(5)])
    result = base.transcribe(talk, language=language)
    assert words(result) == words(f"{JFK_TEXT} Thank you.")
    assert result.segments[0].start == pytest.approx(4.3, abs=0.2)


@pytest.mark.full
def test_what_is_invented_can_be_kept(base):
    assert base.transcribe(music(20), language="en").text == ""
    assert base.transcribe(music(20), language="en", drop_hallucinations=False).text


def test_the_language_may_change(base, jfk):
    german = said(
        "Heute ist das Wetter sehr schön, und wir gehen mit den Kindern in den Park.", "de"
    )
    talk = np.concatenate([jfk, silence(0.4), german])
    for options in [{"multilingual": True}, {"languages": ["de", "English"]}]:
        result = base.transcribe(talk, **options)
        assert [each.language for each in result.segments if each.end < 11][-1] == "en"
        assert result.segments[-1].language == "de" and result.language == "en"
        assert {"country", "kindern"} <= set(words(result))
    assert base.transcribe(jfk[: 3 * RATE], languages=["de", "fr"]).language in ("de", "fr")


def test_keywords_are_spelt_as_given(base):
    audio = said("Please send the report to Kathryn and Jon.")
    assert not {"kathryn", "jon"} <= set(words(base.transcribe(audio)))
    assert {"kathryn", "jon"} <= set(words(base.transcribe(audio, keywords=["Kathryn", "Jon"])))
