"""An index outlasts a move of its folder and an upgrade of inferna."""

import random
import shutil
import sqlite3
from contextlib import closing, contextmanager, suppress

import inferna
import pytest
from inferna.rag import (
    RAG,
    Document,
    HybridStore,
    QdrantVectorStore,
    _formats,
    load_directory,
    load_document,
)
from qdrant_client import QdrantClient
from support import DATA
from support.documents import assert_fresh
from support.sound import SENTENCES

pytestmark = pytest.mark.download

# index-v1-synced.db is the first release's index of these, with the owner ann for page.html.
RELEASED = {
    "plain.txt": "The lift is slow.",
    "sub/paper.txt": "A uni\ufb01ed toolkit for re-\ntrieval.",
    "page.html": "<table><tr><th>Item<th>2023<tr><th>Revenue<td>211</table>",
    "letter.eml": "Subject: Boiler\nContent-Transfer-Encoding: base64\n\nSXQgaXMgZHVlLg==\n",
}


@pytest.fixture(params=["sqlite", "qdrant"])
def rag(request, embedder):
    is_file = request.param == "sqlite"
    client = QdrantClient(":memory:")
    with HybridStore(None, embedder) if is_file else QdrantVectorStore(client, embedder) as store:
        yield RAG(store=store)


@contextmanager
def embedded(rag):
    """Collects the texts that are embedded meanwhile."""
    texts, embed = [], rag.store._embed
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rag.store, "_embed", lambda new, *how: texts.extend(new) or embed(new, *how))
        yield texts


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8", newline="")
    return folder


def chunks(rag, **where):
    hits = rag.store.search("a", 999, where=where or None)
    return {hit.id: (hit.metadata["source"], hit.text) for hit in hits}


def test_a_released_index_is_migrated_by_its_first_write(embedder, tmp_path):
    path = tmp_path / "a.db"
    path.write_bytes(released := (DATA / "index-v1-synced.db").read_bytes())
    with RAG(embedder, db_path=path) as rag:
        before = chunks(rag)
        assert rag.store.search("lift", vector_weight=0)[0].text == RELEASED["plain.txt"]
    assert len(before) == 4 and path.read_bytes() == released
    folder = write(tmp_path / "notes", RELEASED)
    with RAG(embedder, db_path=path) as rag:
        rag.add_texts(["Typed."])
        assert len(rag.store.search("unified retrieval", vector_weight=0)) == 1
        with embedded(rag) as texts:
            report = rag.sync(folder)
        assert str(report) == "0 added, 3 updated, 0 removed, 1 unchanged, 0 skipped, 4 moved"
        assert len(texts) == 3 and len(before.keys() & chunks(rag).keys()) == 1
        [(_, text)] = chunks(rag, owner="ann").values()
        assert "Revenue" in text
        assert rag.store.delete(list(chunks(rag))) == 5
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
        db.execute("CREATE VIRTUAL TABLE temp.words USING fts5vocab(main, keywords, row)")
        assert db.execute("SELECT * FROM words").fetchall() == []


def test_a_moved_folder_keeps_its_ids_vectors_and_labels(rag, tmp_path):
    files = {"a.md": "Kept.", "sub/a.md": "Kept.", "b.txt": "Owned.", "c.txt": "Old.", "d": "Gone."}
    old = write(tmp_path / "old", files)
    [document] = load_document(old / "b.txt")
    document.metadata["owner"] = "ann"
    rag.add_documents(document)
    rag.sync(old)
    before = chunks(rag)
    new = write(old.rename(tmp_path / "new"), {"c.txt": "New."})
    (new / "d").unlink()
    with embedded(rag) as texts:
        report = rag.sync(new)
    assert str(report) == "0 added, 1 updated, 1 removed, 3 unchanged, 0 skipped, 4 moved"
    assert texts == ["New."] and report.moved[str(new / "b.txt")] == str(old / "b.txt")
    after = chunks(rag)
    assert len(after.keys() & before.keys()) == 3
    assert sorted(after.values()) == [
        (str(path), path.read_text()) for path in sorted(new.rglob("*.*"))
    ]
    assert [text for _, text in chunks(rag, owner="ann").values()] == ["Owned."]
    # A copy at the former place has chunks of its own.
    rag.sync(shutil.copytree(new, old))
    assert len(chunks(rag)) == 8 and chunks(rag).items() > after.items()


def test_a_drive_that_is_not_mounted_is_not_taken_for_a_move(rag, tmp_path, caplog):
    drive = write(tmp_path / "drive", {"LICENSE": "MIT", "a.md": "One.", "b.md": "Two."})
    rag.sync(drive)
    shutil.rmtree(drive)
    other = write(tmp_path / "other", {"LICENSE": "MIT", "a.md": "Three."})
    assert not rag.sync(other).moved and len(rag.store) == 5 and "moved_from" in caplog.text
    with pytest.raises(inferna.InvalidArgumentError, match="no file from"):
        rag.sync(write(tmp_path / "third", {"a": "a"}), moved_from=tmp_path / "typo")
    assert len(rag.sync(other, moved_from=drive).moved) == 2
    assert {text for _, text in chunks(rag).values()} == {"MIT", "Three."}


def test_an_edit_embeds_only_what_is_new_and_warnings_last(rag, tmp_path):
    rows = "Stock\n\nitem,count\n" + "".join(f"n{n},{n}\n" for n in range(20))
    rag.sync(write(tmp_path, {"a.csv": rows}))
    with embedded(rag) as texts:
        rag.sync(write(tmp_path, {"a.csv": rows.replace("n0,0\n", "x,7\ny,8\n")}))
        report = rag.sync(tmp_path)
    assert texts == ["item: x\ncount: 7", "item: y\ncount: 8"]
    assert str(report).endswith("1 unchanged, 0 skipped, 1 with warnings")
    assert "Stock" in report.warnings[str(tmp_path / "a.csv")][0]


def test_a_new_loader_reads_only_its_own_files_again(rag, tmp_path):
    write(tmp_path, {"a.md": "One.", "b.txt": "Two.", "c.eml": "Subject: Three"})
    with older_loader():
        rag.sync(tmp_path)
    with pytest.MonkeyPatch.context() as patch:
        read, parts = [], _formats.parts
        patch.setattr(_formats, "parts", lambda file: read.append(file.name) or parts(file))
        assert rag.sync(tmp_path).updated == [str(tmp_path / "a.md")] and read == ["a.md"]


@contextmanager
def older_loader():
    """Markdown's, which loses the first letter."""
    now = _formats.by_name("a.md")
    older = now._replace(version=0, read=lambda file: [Document(file.text()[1:])])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_formats, "LOADERS", [older if x is now else x for x in _formats.LOADERS])
        patch.setitem(_formats._BY_SUFFIX, ".md", older)
        yield


def make_format_1(path):
    with closing(sqlite3.connect(path)) as db, db:
        for column in ("loaders", "warnings") * (
            db.execute("PRAGMA user_version").fetchone()[0] > 1
        ):
            db.execute(f"ALTER TABLE files DROP COLUMN {column}")
        db.execute("PRAGMA user_version = 1")


@pytest.mark.parametrize("seed", range(8))
def test_any_history_ends_in_a_fresh_index(embedder, tmp_path, seed):
    rng, folder = random.Random(seed), tmp_path / "docs"
    (folder / "sub").mkdir(parents=True)
    actions = ["write"] * 4 + ["interrupt", "move", "sync"] * 2
    actions += ["spoil", "delete", "rename", "add", "older loader", "older format"]
    with RAG(embedder, db_path=tmp_path / "a.db") as rag:
        for step in range(30):
            names = rng.sample(["a.md", "b.txt", "c.json", "sub/a.md"], 2)
            path, other = (folder / name for name in names)
            match rng.choice(actions):
                case "write":
                    sentences = rng.choices(SENTENCES[:5], k=rng.randint(0, 3))
                    path.write_text("\n\n# Next\n".join(sentences))
                case "spoil":
                    path.write_bytes(b"\0")
                case "delete":
                    path.unlink(missing_ok=True)
                case "rename" if path.exists():
                    path.replace(other)
                case "add":
                    rag.add_documents(load_directory(folder)[:1])
                case "sync":
                    rag.sync(rng.choice([folder, folder / "sub"]), allow_empty=True)
                    rag.retrieve("a")
                case "move":
                    # It is found by itself only if most of its files are as the index knows them.
                    if is_found := rng.random() < 0.5:
                        rag.sync(folder, allow_empty=True)
                    old, folder = folder, folder.rename(tmp_path / f"docs{step}")
                    stated = None if is_found or not rag.store._records(str(old)) else old
                    rag.sync(folder, allow_empty=True, moved_from=stated)
                case "older loader":
                    with older_loader():
                        rag.sync(folder, allow_empty=True)
                case "older format":
                    make_format_1(tmp_path / "a.db")
                case "interrupt":
                    # It fails at some point inside some transaction.
                    steps = iter(range(rng.randint(0, 400), -1, -1))
                    writer = rag.store._db._connections[1]
                    writer.set_progress_handler(lambda steps=steps: next(steps, 1) == 0, 1)
                    with suppress(inferna.FileError):
                        rag.sync(folder, allow_empty=True)
                    writer.set_progress_handler(None, 1)
        rag.sync(folder, allow_empty=True)
        assert_fresh(rag, folder)
