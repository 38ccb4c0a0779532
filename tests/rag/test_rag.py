"""A folder that changes, and answers from it."""

import asyncio
import os
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import inferna
import pexpect
import pytest
from inferna.rag import RAG, Document, load_directory
from support import cli, cli_command, user, wait_until
from support.documents import assert_fresh
from support.sound import SENTENCES

pytestmark = pytest.mark.download

BRIEF = {"temperature": 0, "max_tokens": 40}


@pytest.fixture
def folder(tmp_path):
    for name, text in [
        ("shop/README.md", "# Warranty\n\nThe warranty of the Zephyr kettle lasts 36 months."),
        ("office/README.md", "# Hours\n\nThe office opens at nine."),
        ("misc.txt", " ".join(SENTENCES * 3)),
    ]:
        (tmp_path / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "docs" / name).write_text(text)
    return tmp_path / "docs"


def test_answers_follow_the_documents(embedder, llm, folder):
    question, readme = "How many months does the warranty last?", folder / "shop" / "README.md"
    with RAG(embedder, llm) as rag:
        assert len(rag.sync(folder).added) == 3
        answer = rag.query(question, k=2, **BRIEF)
        assert "36" in answer.text and len(answer.sources) == 2
        assert answer.sources[0].metadata == {"source": str(readme), "heading": "Warranty"}
        readme.write_text(readme.read_text().replace("36", "48"))
        assert rag.sync(folder).updated == [str(readme)]
        with rag.query(question, k=1, stream=True, **BRIEF) as stream:
            assert "48" in stream.sources[0].text and "48" in "".join(stream)
        assert "48" in asyncio.run(rag.aquery(question, k=1, **BRIEF)).text
        assert all(
            len(embedder.tokenize(hit.text)) <= 200 and hit.text.endswith(".")
            for hit in rag.retrieve("a", 99)
        )


def test_a_follow_up_and_a_reranker(embedder, llm):
    with RAG(embedder, llm, reranker=True) as rag:
        rag.add_texts(
            [
                f"The {thing} weighs {n} kilograms."
                for n, thing in enumerate(["sofa", "kettle", "piano", "lamp"])
            ]
        )
        for thing in ("piano", "lamp"):
            history = [
                user(f"Tell me about the {thing}."),
                {"role": "assistant", "content": "It is new."},
            ]
            [source] = rag.query("How heavy is it?", k=1, history=history, max_tokens=1).sources
            assert thing in source.text and source.score == pytest.approx(
                rag.reranker.score(f"How heavy is it? Tell me about the {thing}.", source.text),
                abs=0.1,
            )


def test_the_context_is_fitted_to_the_window(embedder, model_file, folder):
    with inferna.LLM(model_file, n_ctx=256) as small, RAG(embedder, small, chunk_size=40) as rag:
        rag.sync(folder)
        history = [user(SENTENCES[1]), {"role": "assistant", "content": SENTENCES[2]}] * 50
        answer = rag.query(
            "What about the weather?", k=20, history=history, max_tokens=30, ignore_eos=True
        )
        assert 0 < len(answer.sources) < 5 and answer.text.stats.generated_tokens == 30
        with pytest.raises(inferna.InvalidArgumentError, match="n_ctx"):
            rag.query("why " * 300)


def test_an_unchanged_folder_is_not_read(embedder, folder, monkeypatch):
    (folder / "photo.png").write_bytes(b"\0")
    with RAG(embedder) as rag:
        rag.sync(folder)
        (folder / "misc.txt").touch()
        misses = embedder.cache_info().misses
        assert len(rag.sync(folder).unchanged) == 3 and embedder.cache_info().misses == misses
        monkeypatch.setattr(Path, "read_bytes", None)
        assert str(rag.sync(folder)) == "0 added, 0 updated, 0 removed, 3 unchanged, 1 skipped"


def test_a_sync_removes_only_what_came_from_its_folder(embedder, folder):
    (twin := folder.with_name("docs2")).mkdir()
    (twin / "a.txt").write_text("Twin.")
    (folder / ".private").write_text("Private.")
    with RAG(embedder) as rag:
        rag.add_texts(["Typed."], {"source": str(folder / "misc.txt")})
        rag.add_documents([folder / ".private", Document("Made.")])
        rag.sync(twin)
        rag.sync(folder)
        with pytest.raises(inferna.FileError, match="no such folder"):
            rag.sync(folder / "absent")
        for name in ("misc.txt", "shop/README.md", "office/README.md"):
            (folder / name).unlink()
        assert len(rag.sync(folder, allow_empty=True).removed) == 3
        assert {hit.text for hit in rag.retrieve("a", 9)} == {
            "Typed.",
            "Private.",
            "Made.",
            "Twin.",
        }


def test_adding_a_file_again_replaces_it(embedder, tmp_path):
    with RAG(embedder) as rag:
        for rows in ("a,1\nb,2", "a,1\nc,3"):
            (tmp_path / "t.csv").write_text(f"k,v\n{rows}")
            for row in load_directory(tmp_path) * 2:
                rag.add_documents([row])
        assert {hit.text for hit in rag.retrieve("a")} == {"k: a\nv: 1", "k: c\nv: 3"}


@pytest.mark.full
def test_a_kill_during_a_sync_loses_nothing(embedder, tmp_path):
    (folder := tmp_path / "docs").mkdir()
    database, chunks = (
        tmp_path / "a.db",
        "SELECT count(*) FROM chunks WHERE text LIKE '%new%version%'",
    )

    def write(version):
        for n in range(150):
            (folder / f"{n}.md").write_text(
                "\n".join(
                    f"# {version} version {n}.{part}\n{SENTENCES[n % 20]}" for part in range(3)
                )
            )

    with RAG(embedder, db_path=database) as rag, closing(sqlite3.connect(database)) as db:
        write("old")
        rag.sync(folder)
        write("new")
        command = cli_command("rag", "-d", folder, "--db", database)
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
            wait_until(lambda: db.execute(chunks).fetchone()[0] > 10)
            process.kill()
        done = db.execute(chunks).fetchone()[0]
        assert process.returncode == -signal.SIGKILL and done % 3 == 0 and len(rag.store) == 450
        assert len(rag.sync(folder).updated) == 150 - done // 3
        assert_fresh(rag, folder)


def test_the_command(model_file, folder, tmp_path):
    common = [
        "rag",
        "-m",
        model_file,
        "--db",
        tmp_path / "a.db",
        "--temp",
        "0",
        "-n",
        "30",
        "-k",
        "1",
    ]
    assert "no such file" in cli(*common, "-p", "Why?").stderr
    first = cli(*common, "-d", folder, "-p", "How many months does the warranty last?")
    assert "3 added" in first.stderr and "36" in first.stdout
    assert f"[1] {folder / 'shop' / 'README.md'}, Warranty" in first.stdout
    program, *arguments = cli_command(*common, "--sources")
    with pexpect.spawn(
        program,
        arguments,
        encoding="utf-8",
        timeout=120,
        env={**os.environ, "XDG_STATE_HOME": str(tmp_path)},
    ) as terminal:
        for question in ("When does the office open?", "And is that early?"):
            terminal.expect(">>> ")
            terminal.sendline(question)
            terminal.expect(r"Sources:\s+\[1\] \S+office/README.md, Hours \(")
        terminal.sendeof()
        terminal.expect(pexpect.EOF)
