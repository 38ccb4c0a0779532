"""What the model is given, for words by position and for `-f`."""

import io
import random
import shlex
import sys
from contextlib import nullcontext
from pathlib import Path

import docx
import inferna
import numpy as np
import pytest
from inferna import DEFAULT_MODEL, _media
from inferna.cli import _generate, main
from PIL import Image
from support import cli
from support.pdf import write_pdf

pytestmark = pytest.mark.filterwarnings("ignore:builtin type")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pdf("report.pdf", "The boiler is red.", "", "The fuse is blue.", "")
    write_pdf("scan.pdf", "")
    letter = docx.Document()
    letter.add_paragraph("Dear Ada")
    letter.save("letter.docx")
    Image.new("RGB", (8, 8)).save("photo.png")
    inferna.Audio(np.zeros(160, np.float32), 16000).save("talk.wav")
    for name, data in {
        "rows.csv": b"a,b\n1,2\n",
        "page.html": b"<b>BM</b>",
        "mail.eml": b"Subject: Hi\nContent-Transfer-Encoding: base64\n\nVGVhPw==",
        "empty.txt": b"",
        "broken.pdf": b"%PDF-1.7",
        "data.zip": b"PK\3\4\0\0",
        "noise": random.Random(0).randbytes(999).replace(b"\0", b""),
    }.items():
        Path(name).write_bytes(data)


@pytest.fixture
def ask(monkeypatch, capsys):
    """The model's name and what it is sent, or else the error."""

    def ask(line, stdin=b""):
        sent = []
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        monkeypatch.setattr(_generate, "LLM", lambda name: nullcontext(sent.append(name)))
        monkeypatch.setattr(_generate.Session, "_answer", lambda _, prompt: sent.append(prompt))
        return capsys.readouterr().err if main(shlex.split(line)) else tuple(sent)

    return ask


@pytest.mark.parametrize(
    ("line", "model", "prompt"),
    [
        ("gen hello", DEFAULT_MODEL, "hello"),
        ("gen why --stream is it", DEFAULT_MODEL, "why is it"),
        ("gen --stream -- --why", DEFAULT_MODEL, "--why"),
        ("gen 'qwen3: good?'", DEFAULT_MODEL, "qwen3: good?"),
        ("gen " + "a" * 5000, DEFAULT_MODEL, "a" * 5000),
        ("gen -p qwen3:4b", DEFAULT_MODEL, "qwen3:4b"),
        ("chat qwen3:4b", "qwen3:4b", "piped"),
        ("chat qwen3:4b -p hello", "qwen3:4b", "hello"),
        ("chat -m qwen3:4b hello", "qwen3:4b", "hello"),
        ("run qwen3:4b --stream mistral or not", "qwen3:4b", "mistral or not"),
    ],
    ids=lambda text: text[:30],
)
def test_words_by_position(ask, line, model, prompt):
    assert ask(line, b"piped") == (model, prompt)


@pytest.mark.parametrize(
    ("flags", "prompt"),
    [
        ("-f report.pdf", "The boiler is red.\n\nThe fuse is blue."),
        ("Reply -f letter.docx", "Reply\n\nDear Ada"),
        ("-f mail.eml", "Subject: Hi\n\nTea?"),
        ("-f rows.csv", "a,b\n1,2"),
        ("-f rows.csv -f page.html", "rows.csv:\na,b\n1,2\n\npage.html:\n<b>BM</b>"),
    ],
)
def test_a_document_gives_its_text_and_text_stays_as_it_is(ask, flags, prompt):
    assert ask(f"gen {flags}") == (DEFAULT_MODEL, prompt)


def test_a_piped_document_is_read_and_its_losses_are_named(ask, caplog):
    assert ask("gen", Path("report.pdf").read_bytes())[1].startswith("The boiler")
    letter = docx.Document("letter.docx")
    letter.add_picture("photo.png")
    letter.save("letter.docx")
    assert ask("gen", Path("letter.docx").read_bytes())[1] == "Dear Ada"
    assert "stdin: 1 picture is not read" in caplog.text


@pytest.mark.parametrize("suffix", ["png", "jpg", "gif", "webp", "bmp", "wav"])
def test_a_picture_or_recording_goes_as_one(ask, suffix):
    kind, file = ("audio", "talk.wav") if suffix == "wav" else ("image", f"photo.{suffix}")
    Image.new("RGB", (8, 8)).save(file if kind == "image" else "other.png")
    part = {"type": kind, kind: _media.data_url(kind, file)}
    wanted = [{"role": "user", "content": [part, {"type": "text", "text": "What?"}]}]
    assert ask(f"gen What? -f {file}")[1] == wanted
    assert ask("gen What? -f -", Path(file).read_bytes())[1] == wanted


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("gen qwen3:4b hello", "qwen3:4b: looks like a model"),
        ("gen acme/model", "looks like a model"),
        ("chat qwen3 -m gemma3", "looks like a model"),
        ("chat 'hello there'", "give the model before the prompt"),
        ("gen Summarise report.pdf", "report.pdf: is a file; read it with -f"),
        ("gen hello -p there", "give only one"),
        ("gen -f scan.pdf", "scan.pdf: has no text; if it is a scan"),
        ("gen -f broken.pdf", "broken.pdf: cannot be read as a PDF"),
        ("gen -f data.zip", "data.zip: is an archive"),
        ("gen -f noise", "noise: is a binary file"),
        ("gen Summarise -f empty.txt", "empty.txt: is empty"),
        ("gen -f photo.png", "prompt: is empty"),
        ("gen a --raw -f photo.png", "--raw: cannot be used with a picture"),
        ("gen -f - -f -", "only once"),
        ("tts -f photo.png", "photo.png: is a picture, not text"),
        ("embed -f talk.wav", "talk.wav: is a recording, not text"),
    ],
)
def test_what_is_unclear_or_unreadable_is_refused(ask, line, says):
    assert says in ask(line)


def test_a_model_that_cannot_see_says_so(tiny_file):
    result = cli("gen", "-m", tiny_file, "What is this?", "-f", "photo.png")
    assert result.returncode == 1 and "takes only text" in result.stderr
