"""Documents as people really save them."""

import json
import os
import random
import sys
import zipfile

import docx
import inferna
import pymupdf
import pytest
from inferna.rag import (
    RAG,
    load_directory,
    load_document,
)
from support.documents import loaded, texts, word
from support.pdf import write_pdf

pytestmark = pytest.mark.filterwarnings("ignore:builtin type")
FRENCH = "Le café de la gare est fermé à cause des fêtes, mais la crêperie reste ouverte."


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
    cells = report.add_table(1, 2).rows[0].cells
    cells[0].text, cells[1].text = "Paint", "costs 40."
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
        ("report.docx", "## Budget\n\n| Paint | costs 40. |\n|-|-|", ("heading", "Budget")),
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
    (tmp_path / "empty.docx").write_bytes(word("<w:p/>" * 2_100_000))
    (tmp_path / "deep.html").write_text("<div>" * 300_000)
    (tmp_path / "closed.html").write_text("<q>" * 600 + "</q>" * 600 + "<p>a")
    (tmp_path / "deep.json").write_text("[" * 300_000)
    (tmp_path / "nested.json").write_text("[" * 70 + "1" + "]" * 70)
    for path in tmp_path.iterdir():
        with pytest.raises(
            inferna.InvalidArgumentError, match=rf"{path.name}.*(limit of|nested more)"
        ):
            load_document(path)
    assert texts(tmp_path / "fine.html", "<blockquote>" * 500 + "a")[0].endswith("> a")


def test_output_stays_in_proportion(tmp_path):
    long = "word " * 8000
    for name, data in {
        "padded.html": f"<table><tr><th>a<th>b<tr><td>{long}<td>x" + "<tr><td>one<td>two" * 2000,
        "wide.html": "<table><tr>" + "<th>a" * 3000 + "<tr><td>x<td>y" * 3000,
        "merged.html": f"<table><tr><td>a<td>b<tr><td rowspan=0>{long}" + "<tr><td>x" * 2000,
        "quoted.html": "<blockquote>" * 400 + "a<br>" * 9000,
    }.items():
        assert len("".join(texts(tmp_path / name, data))) < 5 * len(data)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.doc", b"\xd0\xcf\x11\xe0\0", r"old Word document \(\.doc\).*save it as DOCX"),
        ("a.XLS", b"\xd0\xcf\x11\xe0\0", "old Excel workbook"),
        ("a.docx", b"\xd0\xcf\x11\xe0" + "WordDocument".encode("utf-16-le"), "old Word"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "password"),
        ("a.msg", b"\xd0\xcf\x11\xe0\0", "Outlook message"),
        ("a.zip", b"PK\5\6" + bytes(18), "an archive"),
        ("a.xyz", b"\0\1", r"binary file \(\.xyz\)"),
        ("a.csv", b"a,b\n1,\0", "NUL character"),
        ("a.mp3", b"ID3\0", "is a recording.*--transcribe"),
        ("a.eml", b"Just a note.", "is not e-mail"),
        ("a.ipynb", b'{"worksheets": []}', "format 4"),
    ],
)
def test_a_refusal_names_the_format(tmp_path, name, data, cause):
    with pytest.raises(inferna.InvalidArgumentError, match=cause):
        texts(tmp_path / name, data)


def test_a_misnamed_file_is_known_by_its_contents(tmp_path):
    assert texts(tmp_path / "a.doc", r"{\rtf1 Rich.}") == ["Rich."]
    assert texts(tmp_path / "b.doc", word("<w:p><w:r><w:t>New.</w:t></w:r></w:p>")) == ["New."]
    assert texts(tmp_path / "c.doc", "Plain.") == ["Plain."]


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "anydoc", None)
    with pytest.raises(inferna.MissingExtraError, match="RTF needs the extra `documents`"):
        texts(tmp_path / "a.rtf", r"{\rtf1 Rich.}")


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Town,Rain,,Sun,\n,May,June,May,June", "Town;Rain / May;Rain / June;Sun / May;Sun / June"),
        (",A,A,B,B\nTown,2023,2024,x,y", "Town;A / 2023;A / 2024;B / x;B / y"),
        ("Town,a,b,c,d\n,mm,mm,h,h", "Town;a / mm;b / mm;c / h;d / h"),
        ("Town,a,b,c,d\n,,$,,", "Town;a;b / $;c;d"),
        ("Place,,,,Sum\nTown,a,b,c,d", "Place / Town;Place / a;Place / b;Place / c;Sum / d"),
        ("Town,a,Sum,,d\n,,x,y,", "Town;a;Sum / x;Sum / y;d"),
    ],
)
def test_a_header_of_two_rows(tmp_path, header, names):
    found, warnings = loaded(tmp_path / "a.csv", f"{header}\nAyr,1,2,3,4\nEly,5,6,7,8")
    pairs = zip(names.split(";"), ["Ayr", *"1234"], strict=True)
    assert found[0] == ({"row": 1}, "\n".join(f"{name}: {value}" for name, value in pairs))
    assert len(found) == 2 and not warnings


def test_a_row_that_may_be_data_is_kept_as_data(tmp_path):
    found, [warning] = loaded(tmp_path / "a.csv", "Pupil,a,b\nAnn,absent,absent\nBo,1,2")
    assert len(found) == 2 and "second row of the header" in warning
    for rows in (
        "a,b,c\nAnn,n/a,n/a\nBo,1,2",
        "a,b,c\n,x,y\nBo,p,q",
        "a,b,,d\nw,x,y,z\np,q,,r",
        ",a,b\n0,x,y\n1,p,q",
    ):
        found, warnings = loaded(tmp_path / "a.csv", rows)
        assert len(found) == 2 and not warnings
    found, [warning] = loaded(tmp_path / "a.csv", "Stock in May\n\na,b\n1,2")
    assert found == [({"row": 1}, "a: 1\nb: 2")] and "Stock in May" in warning


def test_typography_and_embedded_files_are_not_indexed(tmp_path):
    text = f"E\ufb03cient re\xadtrieval e\u0301 ![plot](data:image/png;base64,{'QUJD' * 50})"
    found, warnings = loaded(tmp_path / "a.md", text)
    assert found == [({}, "Efficient retrieval \xe9 ![plot]()")]
    assert warnings == ["1 embedded file is not read"]


@pytest.mark.download
def test_each_chunk_of_a_long_table_has_its_header(tmp_path):
    rows = "".join(f"<tr><th>{year}<td>{year * 37},120" for year in range(1950, 2024))
    (tmp_path / "a.html").write_text(f"<h1>Results</h1><table><tr><th>Year<th>Revenue{rows}")
    with RAG() as rag:
        rag.sync(tmp_path)
        chunks = [hit for hit in rag.retrieve("revenue", 99) if ",120" in hit.text]
    assert len(chunks) > 2 and sum(hit.text.count(",120") for hit in chunks) == 74
    assert all(hit.text.startswith("| Year | Revenue |\n") for hit in chunks)
    assert {hit.metadata["heading"] for hit in chunks} == {"Results"}
