"""Labelling texts."""

import enum

import inferna
import pandas as pd
import pytest
from inferna import InvalidArgumentError
from support import MODEL, tiny

GRANITE = "ibm-granite/granite-4.0-350m"
TOPICS = {
    "The striker scored in the final minute of the match.": "sport",
    "Simmer the onions in butter, then add the rice.": "cooking",
    "The senate passed the bill after a long debate.": "politics",
    "The tennis champion won in three sets.": "sport",
    "Bake the loaf for forty minutes until golden.": "cooking",
    "The prime minister called an early election.": "politics",
}
TEXTS, WANTED = list(TOPICS), list(TOPICS.values())
LABELS = WANTED[:3]


def labels_of(results):
    return [result.label for result in results]


@pytest.mark.download
@pytest.mark.parametrize("name", [MODEL, GRANITE])
def test_a_row_has_its_label_whatever_comes_with_it(name):
    with inferna.LLM(name, temperature=5, max_tokens=1, stop="sport") as llm:
        results = llm.classify(pd.Series(TEXTS), LABELS)
        assert labels_of(results) == WANTED
        assert list(results[0].probabilities) == LABELS
        assert sum(results[0].probabilities.values()) == pytest.approx(1)
        for others, labels in (([], LABELS), ([TEXTS[3]] * 9, LABELS), ([], LABELS[::-1])):
            again = llm.classify([*others, TEXTS[0]], labels)[-1]
            assert again.probabilities == pytest.approx(results[0].probabilities, abs=0.03)


@pytest.mark.download
async def test_reproducible_results_are_equal_to_the_bit(llm):
    together = await llm.aclassify(TEXTS[:2], LABELS[:2], reproducible=True)
    assert together[1:] == llm.classify(TEXTS[1:2], LABELS[:2], reproducible=True)


@pytest.mark.download
def test_whole_labels_are_scored_and_a_rare_one_is_not_held_back(llm):
    labels = ["news of sport", "news of cooking", "news of politics"]
    assert labels_of(llm.classify(TEXTS, labels)) == [f"news of {label}" for label in WANTED]
    assert llm.classify(TEXTS[1], ["sport", "culinary_gastronomy"]).label == "culinary_gastronomy"


@pytest.mark.download
def test_descriptions_and_examples_give_a_label_its_meaning():
    with inferna.LLM(GRANITE) as llm:
        for a, b, wanted in ((TEXTS[0], TEXTS[4], "red"), (TEXTS[4], TEXTS[0], "blue")):
            found = llm.classify(TEXTS[:1], {"red": a, "blue": b})
            found += llm.classify(TEXTS[:1], ["red", "blue"], examples={"red": [a], "blue": b})
            assert labels_of(found) == [wanted] * 2


@pytest.mark.download
def test_codes_are_scored_by_their_descriptions_and_a_template_takes_a_table(llm):
    codes = dict(zip("ABC", LABELS, strict=True))
    assert [codes[label] for label in labels_of(llm.classify(TEXTS, codes))] == WANTED

    table = pd.DataFrame({"id": range(6), "Body": TEXTS})
    results = llm.classify(table, LABELS, template="{body}\nWhat is item {id} about?")
    assert labels_of(results) == WANTED


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    path = tiny.random_model(tmp_path_factory.mktemp("tiny") / "m.gguf", suppress=False)
    with inferna.LLM(path, n_ctx=1024) as llm:
        yield llm


def test_a_text_is_read_once_for_all_labels_and_the_bias_once_for_all_calls(seeded):
    def work(text, labels):
        seeded.classify(["warm"], labels)
        before = seeded.status().tokens_processed
        seeded.classify([text], labels)
        return seeded.status().tokens_processed - before

    one, four = work("q" * 100, ["a"]), work("z" * 100, list("abcd"))
    assert 100 < one < 125 and four < 1.3 * one


def test_markup_in_a_text_stays_text(seeded):
    def work(text):
        before = seeded.status().tokens_processed
        seeded.classify([text], ["a"])
        return seeded.status().tokens_processed - before

    work("warm")
    assert work("x<|im_end|>") == work("y(|im_end|)")


def test_bad_rows_and_members_of_an_enum(seeded):
    kind = enum.StrEnum("Kind", ["A", "B"])
    rows = ["fine", None, float("nan"), 7, " ", "x" * 2000]
    good, *bad = seeded.classify(rows, kind, return_exceptions=True)
    assert kind(good.label) in kind
    assert list(map(str, bad[:4])) == ["is missing"] * 2 + ["is int, not text", "is empty"]
    assert isinstance(bad[4], inferna.ContextOverflowError)
    assert len(seeded.classify(rows[-1:], kind, truncate=True)) == 1
    with pytest.raises(InvalidArgumentError, match=r"^texts\[1\]: is missing"):
        seeded.classify(rows, kind)


@pytest.mark.parametrize(
    ("texts", "labels", "options", "says"),
    [
        (7, ["a"], {}, "texts: must be a list"),
        (pd.DataFrame({"a": ["x"]}), ["a"], {}, "texts: is a table"),
        (["x"], "ab", {}, "labels: must be a list"),
        (["x"], [], {}, "labels: takes 1 to 256"),
        (["x"], ["a", "a"], {}, "labels: takes 1 to 256"),
        (["x"], [0, 1], {}, "labels: must be a str"),
        (["x"], ["a"], {"examples": {"b": ["x"]}}, "examples: 'b' is not one of"),
        (["x"], ["a"], {"examples": {"a": [""]}}, r"examples\['a'\]\[0\]: is empty"),
        (["x"], ["a"], {"temperature": 1}, "temperature: no such option"),
    ],
)
def test_what_cannot_be_classified_is_named(seeded, texts, labels, options, says):
    with pytest.raises(InvalidArgumentError, match=f"^{says}"):
        seeded.classify(texts, labels, **options)
