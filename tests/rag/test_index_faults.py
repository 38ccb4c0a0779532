"""An index keeps what a passing fault hides, and loses what has really been removed."""

import os
import subprocess
import sys

import inferna
import pytest
from inferna.rag import RAG, Embedder, HybridStore, load_document
from support import output, python
from support.selection import skip_for_lack_of

ADD = """
import sys
from inferna.rag import Embedder, HybridStore
with HybridStore(sys.argv[1], Embedder(sys.argv[2], n_threads=1)) as store:
    store.add_texts(sys.argv[3:])
"""


@pytest.fixture(scope="module")
def embedder(tiny_file):
    with Embedder(tiny_file, n_threads=1) as model:
        yield model


@pytest.fixture
def notes(tmp_path):
    folder = tmp_path / "notes"
    folder.mkdir()
    for number in range(5):
        (folder / f"{number}.txt").write_text(f"note {number}")
    return folder


@pytest.fixture
def rag(embedder, tmp_path):
    with RAG(embedder, db_path=tmp_path / "index.db") as pipeline:
        yield pipeline


def texts(rag, **where):
    return sorted(hit.text for hit in rag.store.search("note", 50, where=where or None))


def test_a_sync_without_descriptors_keeps_every_chunk(tiny_file, notes):
    code = """
        import contextlib, os, resource, sys
        from inferna.rag import RAG, Embedder
        rag, held = RAG(Embedder(sys.argv[1], n_threads=1), db_path=sys.argv[2] + ".db"), []
        rag.sync(sys.argv[2])
        for entry in os.scandir(sys.argv[2]):
            os.utime(entry)
        def use_up(*_):
            resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
            with contextlib.suppress(OSError):
                while True:
                    held.append(os.open(os.devnull, os.O_RDONLY))
        report = rag.sync(sys.argv[2], on_progress=use_up)
        for descriptor in held:
            os.close(descriptor)
        print(len(rag.store), len(report.skipped), len(rag.sync(sys.argv[2]).unchanged))
    """
    assert output(python(code, tiny_file, notes)) == "5 5 5"


def test_a_source_with_no_files_is_emptied_only_when_asked(rag, notes):
    rag.sync(notes)
    with pytest.raises(inferna.FileError, match="allow_empty"):
        rag.sync(notes, "*.txtt")
    notes.rename(notes.with_name("elsewhere"))
    notes.mkdir()
    with pytest.raises(inferna.FileError, match="allow_empty"):
        rag.sync(notes)
    assert len(rag.store) == 5
    assert len(rag.sync(notes, allow_empty=True).removed) == 5 and not len(rag.store)


def test_only_the_folders_own_repository_hides_files(rag, notes, tmp_path):
    (tmp_path / ".gitignore").write_text("*.txt\n")
    assert len(rag.sync(notes).added) == 5
    (notes / ".gitignore").write_text("3.txt\n")
    report = rag.sync(notes)
    assert report.ignored == [str(notes / "3.txt")] and str(report).endswith("1 ignored")


@pytest.mark.slow
def test_an_index_inside_its_folder_loses_no_write(embedder, tiny_file, notes):
    path = notes / "index.db"
    with RAG(embedder, db_path=path) as rag:
        rag.add_documents(notes)
        assert not rag.sync(notes).skipped
        output(python(ADD, path, tiny_file, "lift"))
        rag.add_texts(["roof"])
        output(python(ADD, path, tiny_file, "gate"))
    with HybridStore(path, embedder) as store:
        assert len(store) == 8


def test_new_metadata_replaces_the_old_and_a_sync_keeps_it(rag, notes):
    def give_to(owner):
        [document] = load_document(notes / "0.txt")
        document.metadata["owner"] = owner
        rag.add_documents([document])

    give_to("ann")
    give_to("bob")
    assert (texts(rag, owner="ann"), texts(rag, owner="bob")) == ([], ["note 0"])
    (notes / "0.txt").write_text("note changed")
    rag.sync(notes)
    assert texts(rag, owner="bob") == ["note changed"]


@pytest.mark.parametrize("way", ["sync", "delete", "empty", "edit"])
def test_removed_text_leaves_the_files_bytes(rag, notes, tmp_path, way):
    secret = notes / "safe.txt"
    secret.write_text("the safe opens with zq7kxw9vb4")
    rag.sync(notes)
    if way == "delete":
        rag.store.delete(where={"source": str(secret)})
    elif way == "sync":
        secret.unlink()
        rag.sync(notes)
    else:
        secret.write_text("\n" if way == "empty" else "ask at the desk")
        rag.add_documents(notes)
    assert len(rag.store) == 5 + (way == "edit")
    rag.close()
    assert not any(b"q7kxw9vb4" in file.read_bytes() for file in tmp_path.glob("index.db*"))


def test_damage_anywhere_gives_our_own_error(embedder, tmp_path):
    path = tmp_path / "index.db"
    with HybridStore(path, embedder) as store:
        store.add_texts(["a note"])
    whole, refused = path.read_bytes(), 0
    damaged = [whole.replace(b'"probes"', b'"pro\x01es"'), whole[: len(whole) // 2]]
    damaged += [whole[:at] + b"\xff" * 64 + whole[at + 64 :] for at in range(0, len(whole), 2016)]
    for number, data in enumerate(damaged):
        (path := tmp_path / f"{number}.db").write_bytes(data)
        try:
            with HybridStore(path, embedder) as store:
                store.search("note")
        except inferna.InfernaError:
            refused += 1
    assert refused > 2


def test_a_read_only_index_is_searched_and_refuses_a_write(embedder, tiny_file, tmp_path):
    with HybridStore(tmp_path / "index.db", embedder) as store:
        store.add_texts(["a note"])
    script = 'mount --bind "$0" "$0" && mount -o remount,ro,bind "$0" && exec "$@"'
    prefix = ["unshare", "-rm", "sh", "-c", script, tmp_path]
    if sys.platform != "linux" or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        skip_for_lack_of("a way to mount a folder read-only")
    code = """
        import inferna.rag, sys
        store = inferna.rag.HybridStore(sys.argv[1], inferna.rag.Embedder(sys.argv[2]))
        print(store.search("note")[0].text)
        try:
            store.add_texts(["more"])
        except inferna.FileError:
            print("refused")
    """
    result = python(code, tmp_path / "index.db", tiny_file, prefix=prefix)
    assert output(result) == "a note\nrefused"


def test_several_processes_create_one_index(embedder, tiny_file, tmp_path):
    path = tmp_path / "index.db"
    command = [sys.executable, "-c", ADD, os.fspath(path), tiny_file]
    children = [subprocess.Popen([*command, f"note {number}"]) for number in range(4)]
    assert [child.wait() for child in children] == [0] * 4
    with HybridStore(path, embedder) as store:
        assert len(store) == 4
