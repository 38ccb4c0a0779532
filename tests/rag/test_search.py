"""How meaning and keywords are weighed, and a search from the command line."""

import asyncio
import io
import json

import inferna
import numpy as np
import pytest
from inferna.cli import main
from inferna.rag import RAG, Embedder, HybridStore, VectorStore, create_rag_tool
from inferna.rag._fluency import fluency
from support.sound import SENTENCES

pytestmark = pytest.mark.download

# A question, its answer, and a short question that looks more like it to an English embedder.
LANGUAGES = {
    "zh": (
        "锅炉应该在什么时候检修",
        "锅炉: Bosch 2000, 每年 3 月。",
        "会议应当到哪个房间去举办",
    ),
    "ru": (
        "Когда нужно чинить котёл?",
        "Старый котёл в подвале мастер осматривает каждый год в марте.",
        "Куда можно положить ключ?",
    ),
    "el": (
        "Πότε επισκευάζεται λέβητας;",
        "Λέβητας: Bosch 2000, 15/3.",
        "Πού βρίσκεται σταθμός;",
    ),
    "ar": (
        "متى موعد صيانة السخان؟",
        "يفحص الفني السخان القديم في شهر مارس من كل عام.",
        "أين مكان سيارة السائق؟",
    ),
    "th": ("หม้อต้มซ่อมเมื่อไร", "ช่างจะมาตรวจ หม้อต้ม ของ Bosch ทุกปี ในเดือน 3", "รถไฟไปไหน"),
    "ko": (
        "보일러는 언제 고치나요?",
        "기사가 해마다 삼월에 지하실의 낡은 보일러를 점검합니다.",
        "우체국은 어디 있나요?",
    ),
}


@pytest.fixture
def command(tmp_path, capsys, monkeypatch):
    (tmp_path / "ferry.md").write_text("# Ferry\nThe ferry leaves at eight.")
    (tmp_path / "ticket.txt").write_text("Ticket AB-12 is closed. 已关闭", "utf-8")

    def run(*flags, stdin=""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        code = main(["rag", "-d", str(tmp_path), *map(str, flags)])
        return code, *capsys.readouterr()

    return run


@pytest.mark.parametrize("others", [[], SENTENCES], ids=["tiny", "mixed"])
@pytest.mark.parametrize("language", LANGUAGES)
def test_noise_does_not_outvote_keywords(embedder, language, others):
    question, answer, decoy = LANGUAGES[language]
    with HybridStore(None, embedder) as store:
        store.add_texts([answer, decoy, *others])
        assert store.search(question, 1, 1, 0)[0].text == decoy
        assert store.search(question, 1, 0, 1)[0].text == answer
        hits = store.search(question)
        assert hits[0].text == answer and 0 < hits[0].score <= 1 and hits == store.search(question)


def test_meaning_leads_in_a_language_that_the_embedder_knows(embedder):
    texts = ["The ferry leaves at eight.", "The sail of the windmill is torn.", "It is raining."]
    with HybridStore(None, embedder) as store:
        store.add_texts(texts)
        question = "What time does the passenger boat depart from the harbour and sail?"
        assert store.search(question, 1, 0, 1)[0].text == texts[1]
        assert store.search(question, 1)[0].text == texts[0]
    assert fluency(embedder, question) == fluency(embedder, "1999?") == 1
    assert 0.2 < fluency(embedder, "Otobüs bugün nereden geçecek?") < 0.7


def test_keywords_do_not_outvote_an_embedder_whose_cosines_lie_close():
    texts = [
        "The ferry leaves the harbour at eight.",
        "The clock in the kitchen shows the wrong time.",
    ]
    question = "What time does the passenger boat depart?"
    with HybridStore(None, "intfloat/e5-small-v2") as store:
        store.add_texts(texts)
        assert store.search(question, 1, 0, 1)[0].text == texts[1]
        assert store.search(question, 1)[0].text == texts[0]


@pytest.mark.full
def test_a_multilingual_embedder_finds_another_language_by_meaning():
    answer = "The boiler is serviced every March."
    with HybridStore(None, "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2") as store:
        store.add_texts([answer, "The ferry leaves at eight.", "Кошка спит.", "明天北京下雨。"])
        for language in ("zh", "ru", "el"):
            question = LANGUAGES[language][0]
            assert store.search(question, 1)[0].text == answer
            assert fluency(store.embedder, question) > 0.6


def test_common_words_count(embedder):
    texts = [f"{'котёл' if n % 2 else 'мастер'} {n}" for n in range(2400)] + ["котёл и мастер"]
    vectors = np.random.default_rng(0).standard_normal((len(texts), embedder.dimension))
    with HybridStore(None, embedder) as store:
        store.add_texts(texts, vectors=vectors)
        assert store.search("мастер котёл", 1)[0].text == texts[-1]


def test_every_search_takes_the_weights(embedder, llm):
    with RAG(embedder, llm) as rag:
        rag.add_texts(["The ferry leaves at eight.", "Ticket AB-12 is closed."])
        [ticket] = rag.retrieve("boat AB-12", vector_weight=0)
        assert ticket.text == "Ticket AB-12 is closed."
        assert asyncio.run(rag.aretrieve("boat AB-12", vector_weight=0)) == [ticket]
        assert rag.retrieve("boat", fts_weight=0) == rag.store.search("boat", 5, 1, 0)
        assert rag.query("boat AB-12", vector_weight=0, max_tokens=1).sources == [ticket]
        history = [{"role": "user", "content": "AB-12"}, {"role": "assistant", "content": "Yes?"}]
        follow_up = rag.aquery("Since?", history=history, vector_weight=0, max_tokens=1)
        assert [hit.id for hit in asyncio.run(follow_up).sources] == [ticket.id]
        assert create_rag_tool(rag, vector_weight=0)(query="boat") == "Nothing was found."
        with pytest.raises(inferna.InvalidArgumentError, match="fts_weight: must be"):
            create_rag_tool(rag, fts_weight=-1)


def test_a_store_without_keywords_refuses_the_weights(embedder):
    with VectorStore(None, embedder) as store, RAG(store=store) as rag:
        for call in [
            lambda: rag.retrieve("a", fts_weight=1),
            lambda: rag.query("a", fts_weight=1),
            lambda: create_rag_tool(rag, fts_weight=1),
        ]:
            with pytest.raises(inferna.InvalidArgumentError, match="fts_weight: a VectorStore"):
                call()


def test_the_command_searches_without_a_language_model(command, tmp_path, monkeypatch):
    monkeypatch.setattr(inferna.LLM, "__init__", None)
    code, out, _ = command("--search", "-k", 1, "-p", "When does the boat go?")
    assert code == 0 and out.startswith(f"[1] {tmp_path / 'ferry.md'}, Ferry (0.")
    assert out.endswith("leaves at eight.\n")

    _, out, _ = command("--search", "--json", "--vector-weight", 0, stdin="关闭\n\nboat\n")
    found, nothing = map(json.loads, out.splitlines())
    [hit] = found["hits"]
    assert nothing == {"question": "boat", "hits": []} and found["question"] == "关闭"
    assert hit.pop("id") and hit == {
        "text": "Ticket AB-12 is closed. 已关闭",
        "score": 1,
        "metadata": {"source": str(tmp_path / "ticket.txt")},
    }
    _, out, _ = command("--search", "--json", "--where", '{"heading": "Ferry"}', "-p", "AB-12")
    assert [hit["metadata"]["heading"] for hit in json.loads(out)["hits"]] == ["Ferry"]


def test_the_command_takes_the_embedders_options(command):
    flags = ["--pooling", "cls", "--query-prefix", "Q: ", "--document-prefix", "D: "]
    flags += ["--embedding-n-batch", 64, "--embedding-devices", "CPU", "--fts-weight", 0]
    _, out, _ = command("--search", "--json", "-p", "boat", *flags)
    hit = json.loads(out)["hits"][0]
    with Embedder(pooling="cls") as same:
        cosine = same.embed("Q: boat") @ same.embed(f"D: {hit['text']}")
    assert hit["score"] == pytest.approx(cosine, abs=1e-3)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--search --cite", "--cite: is for answers"),
        ("--search -m a", "--model: is for answers"),
        ("--search --temp 0", "--temperature: is for answers"),
        ("--search -ngl 0", "the embedder's is --embedding-n-gpu-layers"),
        ("--search --mcp", "--search: cannot"),
        ("--json --mcp", "--json: cannot"),
        ("--json --stream", "--stream: cannot"),
        ("--vector-weight nan", "vector_weight: must be"),
        ("--vector-weight 0 --fts-weight 0", "vector_weight: cannot be 0"),
        ("--where [1]", "where: must be"),
        ("--pooling max", "pooling"),
    ],
)
def test_the_command_refuses_before_it_syncs(command, flags, message):
    code, out, err = command(*flags.split())
    assert (code, out) == (1, "") and message in err and "added" not in err
