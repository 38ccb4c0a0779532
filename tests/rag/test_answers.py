"""Answers that cite their sources."""

import asyncio
import json
import re

import inferna
import pytest
from inferna.cli import main
from inferna.rag import RAG, Hit, _citations
from support import tiny, user

pytestmark = pytest.mark.download

QUESTION = "How many months does the warranty last?"
WARRANTY = "The warranty of the Zephyr kettle lasts 36 months."
TEXTS = [WARRANTY, "The office opens at nine.", "锅炉每年三月检修。", "We provide the information."]
CITING = {"cite": True, "temperature": 0, "max_tokens": 40, "k": 2}


@pytest.fixture(scope="module")
def rag(embedder, llm):
    with RAG(embedder, llm) as opened:
        opened.add_texts(TEXTS, {"source": "notes"})
        yield opened


def test_an_answer_cites_its_source_however_it_is_read(rag):
    answer = rag.query(QUESTION, **CITING)
    assert "36" in answer.text and "[1]" in answer.text and answer.text.stats.generated_tokens
    assert answer.cited == {1: answer.sources[0]} and answer.cited[1].text == WARRANTY
    with rag.query(QUESTION, stream=True, **CITING) as stream:
        assert next(stream) + "".join(stream) == stream.response().text == answer.text
        assert list(stream) == [] and stream.response().cited == answer.cited

    async def read():
        async with await rag.astream(QUESTION, **CITING) as pieces:
            return "".join([piece async for piece in pieces]), (await pieces.response()).cited

    assert asyncio.run(read()) == (answer.text, answer.cited)
    with rag.query(QUESTION, stream=True, **CITING) as stream:
        next(piece for piece in stream if "6" in piece)
    assert list(stream) == []


def test_only_a_source_that_was_shown_can_be_cited(rag, llm):
    # It draws evenly from the four likeliest tokens that are allowed.
    pushed = {"logit_bias": {llm.tokenize(text)[0]: 100 for text in "[72]"}, "temperature": 100}
    pushed |= {"top_k": 4, "min_p": 0, "top_p": 1, "ignore_eos": True, "max_tokens": 200, "seed": 1}

    def numbers(**options):
        answer = rag.query("Why zq?", **pushed, **options)
        return set(map(int, re.findall(r"\[([0-9\uff10-\uff19]+)", answer.text))), set(answer.cited)

    written, cited = numbers(k=2)
    assert 7 in written and not cited
    written, cited = numbers(k=2, cite=True)
    assert 2 in cited and cited <= written <= {1, 2}
    assert numbers(vector_weight=0, cite=True) == (set(), set())


def test_the_rule_allows_other_brackets():
    allowed = ["", "No.", "a [link](b) [ 0 ]\n[x]", "a[[1]] [12] [2, 10][3,4]\n\n"]
    assert all(re.fullmatch(_citations.rule(12), text) for text in allowed)
    banned = ["a[0]", "a[01]", "a[13]", "a[[13]]", "a[1, 13]", "a[1-13]", "[1] a", "a\n[1]"]
    assert not any(re.fullmatch(_citations.rule(12), text) for text in banned)


def test_other_numbers_do_not_pass_for_those_of_sources(embedder, llm):
    history = [user("Who makes it?"), {"role": "assistant", "content": "Zephyr does [2]."}]
    with RAG(embedder, llm) as rag:
        rag.add_texts([f"{WARRANTY[:-1]}[2].[12]", "The office opens at nine.\n\n[1] On Mondays."])
        messages = rag._prepare(QUESTION, {**CITING, "history": history}).messages
        assert messages[2]["content"] == "Zephyr does."
        assert re.findall(r"\[\d+\]", messages[3]["content"]) == ["[1]", "[2]"]
        answer = rag.query(QUESTION, history=history, **CITING)
        assert list(answer.cited) == [1] and "months[2].[12]" in answer.cited[1].text


@pytest.mark.parametrize(
    ("reply", "ending"),
    [
        ("It opens at nine.", " [2]"),
        ("It opens at nine. The warranty lasts 36 months.", " [2] [1]"),
        ("Based on the sources, the warranty lasts 36", " [1]"),
        ("每年三月。", " [3]"),
        ("It opens at nine [1].", ""),
        ("It opens at nine [", ""),
        ("It opens at nine [2", ""),
        ("The sources do not provide information about the warranty.", ""),
        ("That is not specified for the Zephyr kettle.", ""),
        ("Probably two years.", ""),
        ("", ""),
    ],
)
def test_a_reply_that_cites_nothing_gets_the_source_of_its_words(reply, ending):
    sources = [Hit(id="", text=text, score=0, metadata={}) for text in TEXTS]
    assert _citations.missing(reply, QUESTION, sources) == ending


def test_a_thought_is_free_and_cites_nothing(embedder, tmp_path):
    model = tiny.scripted_model(tmp_path / "m.gguf")
    # It follows "q" with "<think>rs</think>k".
    template = "{{ messages[-1].content }}q{# </think> #}"
    with inferna.LLM(model, template=template) as thinker, RAG(embedder, thinker) as rag:
        rag.add_texts(["Why rs", "k"])
        answer = rag.query("Why?", **CITING)
        assert answer.text.reasoning == "rs" and answer.text == "k [2]"
        assert rag.query("Why?", **CITING | {"max_tokens": 2}).cited == {}


def test_another_rule_is_refused(rag, embedder, tiny_file):
    for name, value in [
        ("response_format", list[int]),
        ("grammar", 'root ::= "a"'),
        ("regex", "a"),
        ("choices", ["a"]),
        ("continue_final_message", True),
    ]:
        with pytest.raises(inferna.InvalidArgumentError, match=f"cite: cannot be used with {name}"):
            rag.query(QUESTION, cite=True, **{name: value})
    with (
        inferna.LLM(tiny_file, regex="a") as held,
        RAG(embedder, held) as other,
        pytest.raises(inferna.InvalidArgumentError, match="cite: cannot be used with regex"),
    ):
        other.query(QUESTION, cite=True)


def test_the_command_cites(model_file, tmp_path, capsys):
    (tmp_path / "kettle.txt").write_text(WARRANTY)
    (tmp_path / "office.txt").write_text(TEXTS[1])
    flags = ["rag", "-m", str(model_file), "-d", str(tmp_path), "--temp", "0", "-n", "30", "--cite"]
    assert main([*flags, "-p", QUESTION]) == 0
    assert capsys.readouterr().out.endswith(f"\nCited:\n[1] {tmp_path / 'kettle.txt'}\n")
    assert main([*flags, "-p", QUESTION, "--json"]) == 0
    line = json.loads(capsys.readouterr().out)
    assert "36" in line["answer"] and "[1]" in line["answer"] and line["cited"] == [1]
    assert [hit["text"] for hit in line["hits"]] == TEXTS[:2]
