"""Documents as people really save them."""

import json
import os
import random
import zipfile

import docx
import inferna
import pymupdf
import pytest
from inferna.rag import (
    RAG,
    PDFLoader,
    available_pdf_backends,
    load_directory,
    load_document,
    pdf_backend_info,
)

pytestmark = pytest.mark.filterwarnings("ignore:builtin type")
FRENCH = "Le café de la gare est fermé à cause des fêtes, mais la crêperie reste ouverte."


def write_pdf(path, *pages, **settings):
    with pymupdf.open() as pdf:
        for text in pages:
            pdf.new_page().insert_text((72, 72), text)
        pdf.save(path, **settings)
    return path


def texts(path, data):
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return [document.text for document in load_document(path)]


@pytest.mark.download
def test_a_mixed_folder_is_indexed_or_accounted_for(tmp_path):
    encodings = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
    for encoding in encodings:
        (tmp_path / f"{encoding}.txt").write_bytes(FRENCH.encode(encoding))
    write_pdf(tmp_path / "manual.PDF", "The boiler is red.", "", "The fuse is blue.")
    write_pdf(tmp_path / "scan.pdf", "")
    write_pdf(
        tmp_path / "locked.pdf", "Secret", user_pw="x", encryption=pymupdf.PDF_ENCRYPT_RC4_128
    )
    report = docx.Document()
    report.add_heading("Budget", 2)
    report.add_table(1, 2).cell(0, 1).text = "Paint costs 40."
    report.save(tmp_path / "report.docx")
    (tmp_path / "page.html").write_text(
        "<style>p{}</style><h1>Hours</h1><p>Open <a href=x>daily</a> &amp; late"
    )
    (tmp_path / "stock.csv").write_text("item;count\nnails;12\n")
    (tmp_path / "photo.png").write_bytes(b"\x89PNG\0\0")
    (tmp_path / "torn.docx").write_bytes(b"PK")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "dangling").symlink_to("nowhere")
    (tmp_path / os.fsdecode(b"caf\xe9.txt")).write_text("a")
    os.mkfifo(tmp_path / "pipe")
    with RAG(db_path=tmp_path / "index.db") as rag:
        skipped = rag.sync(tmp_path).skipped
        assert rag.sync(tmp_path).skipped == skipped
        found = {
            (os.path.relpath(hit.metadata.pop("source"), tmp_path), hit.text, *hit.metadata.items())
            for hit in rag.retrieve("a", 99)
        }
    assert found == {
        *((f"{encoding}.txt", FRENCH) for encoding in encodings),
        ("manual.PDF", "The boiler is red.", ("page", 1)),
        ("manual.PDF", "The fuse is blue.", ("page", 3)),
        ("report.docx", "## Budget\n\n | Paint costs 40.", ("heading", "Budget")),
        ("page.html", "# Hours\n\nOpen daily & late", ("heading", "Hours")),
        ("stock.csv", "item: nails\ncount: 12", ("row", 1)),
    }
    causes = {
        "scan.pdf": "OCR",
        "locked.pdf": "password",
        "photo.png": "not text",
        "torn.docx": "DOCX",
        "loop": "link",
        "dangling": "No such file",
        "pipe": "ordinary",
        "caf\udce9.txt": "name",
    }
    assert len(skipped) == len(causes)
    assert all(cause in skipped[str(tmp_path / name)] for name, cause in causes.items())


def test_a_folder_leaves_out_what_is_hidden_or_ignored(tmp_path):
    for name in [
        "a.md",
        "sub/B.MD",
        "sub/c.txt",
        ".git/d.md",
        ".cache/e.md",
        "build/f.md",
        "sub/g.log",
    ]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / ".gitignore").write_text("build/\n*.log\n")
    for glob, wanted in [
        ("**/*", ["a.md", "sub/B.MD", "sub/c.txt"]),
        ("**/*.md", ["a.md", "sub/B.MD"]),
        ("*.md", ["a.md"]),
    ]:
        assert [document.text for document in load_directory(tmp_path, glob)] == wanted
    with pytest.raises(inferna.FileError, match="no such folder"):
        load_directory(tmp_path / "absent")


def test_any_saved_form_of_a_table_reads_alike(tmp_path):
    rng = random.Random(0)
    for _ in range(200):
        rows = [["name", "town", "note"]] + [
            [rng.choice(["Zoé Müller", "a, b; c", 'say "hi"', "two\nlines", "7"]) for _ in range(3)]
            for _ in range(rng.randint(1, 4))
        ]
        separator, end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
        lines = [
            separator.join('"' + cell.replace('"', '""') + '"' for cell in row) for row in rows
        ]
        lines.insert(rng.randint(0, len(lines)), rng.choice(["", separator * 2]))
        title = rng.choice(
            ["", f"Customers{end}{end}", f"Customers{separator * 2}{end}", f"sep={separator}{end}"]
        )
        found = texts(
            tmp_path / "a.csv",
            (title + end.join(lines)).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])),
        )
        assert found == [
            "\n".join(f"{k}: {v}" for k, v in zip(rows[0], row, strict=True)) for row in rows[1:]
        ]


def test_any_saved_form_of_json_reads_alike(tmp_path):
    records = [
        {"name": "Zoé", "tags": ["a", "b"], "home": {"floor": 2, "lift": None}},
        {"name": "Li"},
    ]
    wanted = ["name: Zoé\ntags: a\ntags: b\nhome.floor: 2", "name: Li"]
    lines = "\r\n\r\n".join(map(json.dumps, records))
    for name, text in [
        ("a.json", json.dumps(records, indent=2)),
        ("a.JSONL", lines),
        ("b.json", lines),
        ("b.jsonl", json.dumps(records, indent=2)),
    ]:
        assert texts(tmp_path / name, text.encode("utf-16")) == wanted
    with pytest.raises(inferna.InvalidArgumentError, match=r"a\.jsonl: line 2 is not JSON"):
        texts(tmp_path / "a.jsonl", '{"a": 1}\n{"a": \n')


def test_the_limits(tmp_path):
    with (tmp_path / "huge.txt").open("wb") as file:
        file.truncate(65 << 20)
    with (
        zipfile.ZipFile(
            tmp_path / "bomb.docx", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive,
        archive.open("word/document.xml", "w") as part,
    ):
        for _ in range(257):
            part.write(bytes(1 << 20))
    (tmp_path / "deep.html").write_text("<div>" * 300_000)
    (tmp_path / "closed.html").write_text("<b>" * 600 + "</b>" * 600 + "<p>a")
    (tmp_path / "deep.json").write_text("[" * 300_000)
    (tmp_path / "nested.json").write_text("[" * 70 + "1" + "]" * 70)
    for path in tmp_path.iterdir():
        with pytest.raises(
            inferna.InvalidArgumentError, match=rf"{path.name}.*(limit of|nested more)"
        ):
            load_document(path)
    assert texts(tmp_path / "fine.html", "<blockquote>" * 500 + "a")[0].endswith("> a")


@pytest.mark.parametrize("backend", ["pypdf", "pymupdf", "pdfminer"])
def test_each_pdf_back_end(tmp_path, backend):
    pages = PDFLoader(backend).load(write_pdf(tmp_path / "a.pdf", "One", "Two"))
    assert [(page.text.strip(), page.metadata["page"]) for page in pages] == [
        ("One", 1),
        ("Two", 2),
    ]
    (tmp_path / "a.pdf").write_bytes(b"%PDF-1.4 torn")
    with pytest.raises(inferna.InvalidArgumentError, match=r"a\.pdf"):
        PDFLoader(backend).load(tmp_path / "a.pdf")


def test_choosing_a_pdf_back_end():
    assert available_pdf_backends() == ["pypdf", "pymupdf", "pdfminer"]
    assert [
        PDFLoader(require=need).backend for need in (None, {"tables"}, {"layout"})
    ] == available_pdf_backends()
    assert not pdf_backend_info("docling")["available"]
    with pytest.raises(inferna.MissingExtraError, match="docling"):
        PDFLoader(require={"ocr"})
    with pytest.raises(inferna.InvalidArgumentError, match=r"pypdf lacks.*ocr"):
        PDFLoader("pypdf", require={"ocr"})
