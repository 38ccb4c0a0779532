"""The contract that every store keeps, and what is particular to the SQLite file."""

import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from importlib.resources import files

import inferna
import pytest
from inferna.models import remove_model
from inferna.rag import (
    DEFAULT_MODEL,
    RAG,
    Embedder,
    HybridStore,
    QdrantVectorStore,
    VectorStore,
    load_document,
)
from qdrant_client import QdrantClient, models
from safetensors.numpy import load_file, save_file
from support import DATA
from support.checkpoints import write_checkpoint
from support.selection import skip_for_lack_of
from support.sound import SENTENCES

pytestmark = pytest.mark.download

FIELDS = [
    {"n": n, "even": n % 2 == 0, "tags": ["all", f"t{n % 3}"], "a.b": str(n)} for n in range(20)
]


@pytest.fixture(params=["vector", "hybrid", "qdrant"])
def reopen(request, embedder, tmp_path):
    client, opened = QdrantClient(":memory:"), []

    def open_store(model=embedder):
        if request.param == "qdrant":
            return QdrantVectorStore(client, model)
        opened.append(
            (HybridStore if request.param == "hybrid" else VectorStore)(tmp_path / "a.db", model)
        )
        return opened[-1]

    yield open_store
    for store in opened:
        store.close()


def numbers(store, **where):
    return sorted(hit.metadata["n"] for hit in store.search("boats", 30, where=where))


def test_the_contract(reopen):
    store = reopen()
    assert store.search("anything") == [] and len(store) == 0
    ids = store.add_texts(SENTENCES, FIELDS)
    other = reopen()
    assert store.add_texts(SENTENCES, FIELDS) == ids and len(other) == 20
    best, second = other.search("When does the boat sail?", 2)
    assert (best.id, best.text) == (ids[0], SENTENCES[0]) and best.score > second.score
    assert best.metadata.items() > FIELDS[0].items() and best.metadata["source"]

    assert [hit.text for hit in store.search("When does the boat sail?", 1, where={"n": 7})] == [
        SENTENCES[7]
    ]
    assert numbers(store, tags="t1", even=True) == [4, 10, 16]
    assert numbers(store, n={"gt": 2, "lte": 4}) == numbers(store, n=[3, 4, 99]) == [3, 4]
    assert numbers(store, **{"a.b": "5"}) == [5]
    assert numbers(store, n=[]) == numbers(store, n="3") == numbers(store, absent=1) == []
    assert numbers(store, tags="x' OR 1=1 --") == []

    assert store.delete([ids[0], "unknown"]) == 1 and store.delete([]) == 0
    assert store.delete(where={"n": {"gte": 3}}) == 17
    store.add_texts(["A new one."], {"n": 50})
    assert numbers(other) == [1, 2, 50]
    for call in [
        store.delete,
        lambda: store.delete(where={}),
        lambda: store.search("a", 0),
        lambda: store.search("a", where={"n": {"near": 1}}),
        lambda: store.add_texts("one text"),
        lambda: store.add_texts(["a"], [{}, {}]),
        lambda: store.add_texts(["a"], {"when": object()}),
        lambda: store.add_texts(["fine", "word " * 600]),
        lambda: store.add_texts(["a"], vectors=[[1.0, 2.0]]),
    ]:
        with pytest.raises(inferna.InvalidArgumentError):
            call()
    assert len(store) == 3


def test_every_store_follows_a_folder(reopen, tmp_path):
    (folder := tmp_path / "notes").mkdir()
    for name in "abc":
        (folder / name).write_text(f"First {name}.")
    rag = RAG(store=reopen())
    assert len(rag.sync(folder).added) == 3
    (folder / "a").write_text("Second a.")
    (folder / "b").unlink()
    assert str(rag.sync(folder)) == "0 added, 1 updated, 1 removed, 1 unchanged, 0 skipped"
    assert rag.store.delete(where={"source": str(folder / "c")}) == 1
    rag.sync(folder)
    assert {hit.text for hit in rag.retrieve("a")} == {"Second a.", "First c."}


def test_another_embedder_is_refused(reopen):
    reopen().add_texts(SENTENCES)
    with (
        Embedder("intfloat/e5-small-v2") as e5,
        pytest.raises(
            inferna.InvalidArgumentError, match=r"all-MiniLM-L6-v2.*e5-small-v2.*use that one"
        ),
    ):
        reopen(e5)
    with (
        Embedder(pooling="cls") as other,
        pytest.raises(inferna.InvalidArgumentError, match="pooling"),
    ):
        reopen(other)
    with Embedder(f"{DEFAULT_MODEL}:F16") as same:
        assert len(reopen(same)) == 20


@pytest.mark.parametrize("width", [48, 16])
def test_an_embedder_that_now_gives_other_vectors_embeds_again(reopen, tmp_path, caplog, width):
    folder = write_checkpoint(tmp_path / "model", "bert-unigram")
    with Embedder(folder) as before:
        reopen(before).add_texts(SENTENCES, FIELDS)
    write_checkpoint(folder, "bert-unigram", seed=1)
    weights = folder / "2_Dense" / "model.safetensors"
    save_file({name: rows[:width] for name, rows in load_file(weights).items()}, weights)
    (folder / "2_Dense" / "config.json").write_text(f'{{"in_features":64,"out_features":{width}}}')
    with Embedder(folder) as after:
        store = reopen(after)
        (hit,) = store.search(SENTENCES[3], 1, where={"n": 3})
        assert (len(store), hit.text, after.dimension) == (20, SENTENCES[3], width)
        assert store.search(SENTENCES[3], 1)[0].id == hit.id
        reopen(after)
    assert caplog.text.count("being embedded again") == 1
    remove_model(folder)


def test_embedding_a_file_again(embedder, tmp_path):
    with VectorStore(tmp_path / "a.db", embedder) as old:
        old.add_texts(SENTENCES)
        with VectorStore(tmp_path / "a.db", "intfloat/e5-small-v2", reembed=True) as new:
            assert new.search("When does the ferry go?")[0].text == SENTENCES[0]
        with pytest.raises(inferna.InvalidArgumentError, match="reembed=True"):
            old.search("boat")


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("where's ticket AB-12, v2.1?", "Closed as AB-12."),
        ("NOT", "It is not here."),
        ('" creme*', "Crème fraîche"),
        ("北京", "明天北京下雨"),
        ("雨", "明天北京下雨"),
        ("terms:walking (", "He walks."),
    ],
)
def test_a_query_is_only_words(embedder, query, text):
    with HybridStore(None, embedder) as store:
        store.add_texts(["Closed as 12 or AB.", "京都在北方", text])
        assert [hit.text for hit in store.search(query, vector_weight=0)] == [text]
        assert store.search(query)[0].text == text
        assert all(len(store.search(odd)) == 3 for odd in ['"', "", "\0", "* ^", "a " * 9000])


def test_a_rare_word_lifts_its_chunk(embedder):
    with HybridStore(None, embedder) as store:
        texts = [f"Invoice number {n}{n} was paid on time." for n in range(1100, 1200)]
        store.add_texts(texts)
        assert "11421142" in store.search("was invoice 11421142 paid", 1)[0].text
        [hit] = store.search("paid", 1, 1, 0)
        cosines = embedder.embed_batch(texts) @ embedder.embed("paid")
        assert hit.score == pytest.approx(cosines[texts.index(hit.text)], abs=1e-3)


def test_readers_work_during_a_write(embedder, tmp_path):
    with HybridStore(tmp_path / "a.db", embedder) as store, ThreadPoolExecutor(4) as pool:
        store.add_texts(SENTENCES)
        with closing(sqlite3.connect(tmp_path / "a.db")) as writer:
            writer.execute("DELETE FROM chunks")
            with HybridStore(tmp_path / "a.db", embedder) as late:
                assert len(store.search("boat")) == len(late.search("boat")) == 5

        def churn(n):
            [key] = store.add_texts([f"Code word zq{n}."])
            assert store.search(f"zq{n}", 1)[0].id == key and store.delete([key]) == 1

        list(pool.map(churn, range(40)))
        assert len(store) == 20


def test_files_that_are_not_ours_are_left_alone(embedder, tmp_path):
    (tmp_path / "notes.txt").write_text("not a database, but long enough to look at" * 9)
    VectorStore(tmp_path / "newer.db", embedder).close()
    for name, statement in [
        ("other.db", "CREATE TABLE t (x)"),
        ("newer.db", "PRAGMA user_version = 99"),
    ]:
        with closing(sqlite3.connect(tmp_path / name)) as db:
            db.execute(statement)
    for name, cause in [
        ("notes.txt", "not a database"),
        ("other.db", "another program"),
        ("newer.db", "newer inferna"),
    ]:
        before = (tmp_path / name).read_bytes()
        with pytest.raises(inferna.FileError, match=cause):
            VectorStore(tmp_path / name, embedder)
        assert (tmp_path / name).read_bytes() == before


def test_a_file_of_format_1_opens_whole(embedder, tmp_path):
    with HybridStore(shutil.copy(DATA / "index-v1.db", tmp_path), embedder) as store:
        assert store.search("When does the boat sail?")[0].metadata["n"] == 0
        [hit] = store.search("北京", vector_weight=0)
        assert store.delete([hit.id]) == 1 and store.search("北京", vector_weight=0) == []
        assert len(store) == 3


_SCAN = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.enable_load_extension(True)
db.load_extension(sys.argv[2])
layout = "type=FLOAT32,dimension=384,distance=COSINE"
db.execute("SELECT vector_init('vectors', 'embedding', ?)", [layout])
scan = "vector_full_scan('vectors', 'embedding', ?, 3) AS v JOIN chunks ON chunks.id = v.rowid"
query = bytes.fromhex(sys.argv[3])
for [text] in db.execute(f"SELECT text FROM {scan} ORDER BY distance", [query]):
    print(text)
"""


def test_sqlite_vector_can_query_our_file(embedder, tmp_path):
    probe = "import sqlite3; sqlite3.Connection.enable_load_extension"
    pythons = filter(shutil.which, [sys.executable, "/usr/bin/python3"])
    able = [
        p for p in pythons if not subprocess.run([p, "-c", probe], capture_output=True).returncode
    ]
    if not able:
        skip_for_lack_of("a Python that loads SQLite extensions")
    with VectorStore(tmp_path / "a.db", embedder) as store:
        store.add_texts(SENTENCES)
        wanted = [hit.text for hit in store.search("bad weather", 3)]
    arguments = [
        tmp_path / "a.db",
        str(files("sqlite_vector.binaries") / "vector"),
        embedder.embed("bad weather").tobytes().hex(),
    ]
    assert (
        subprocess.check_output([able[0], "-c", _SCAN, *arguments], text=True).splitlines()
        == wanted
    )


class StrictClient(QdrantClient):
    """Like a server in strict mode, it refuses a filter that has no index of the right type."""

    def __init__(self):
        super().__init__(":memory:")
        self.indexes = {}
        for name in ("scroll", "count", "delete", "query_points", "set_payload"):
            setattr(self, name, partial(self._checked, getattr(self, name)))

    def create_payload_index(self, collection, key, field_schema):
        self.indexes[key] = field_schema

    def _checked(self, call, *arguments, **options):
        waiting = [*arguments, *options.values()]
        for each in waiting:
            if isinstance(each, models.Filter):
                waiting += [*(each.must or ()), *(each.should or ())]
            elif isinstance(each, models.FieldCondition):
                is_flag = each.match and isinstance(each.match.value, bool)
                wanted = "float" if each.range else "bool" if is_flag else "keyword"
                assert self.indexes.get(each.key) == wanted
        return call(*arguments, **options)


def test_qdrant_indexes_each_field_that_it_filters_on(embedder, tmp_path):
    rag = RAG(store=QdrantVectorStore(StrictClient(), embedder))
    rag.store.add_texts(SENTENCES, FIELDS)
    assert numbers(rag.store, tags="t1", even=True, n={"lt": 12}) == [4, 10]
    (folder := tmp_path / "old").mkdir()
    (folder / "a.csv").write_text("a,b\n1,2\n3,4")
    rag.sync(folder)
    rag.add_documents(load_document(folder / "a.csv")[:1])
    assert rag.sync(folder.rename(tmp_path / "new")).moved
    assert rag.store.delete(where={"row": [1, 2]}) == 2 and len(rag.store) == 20
