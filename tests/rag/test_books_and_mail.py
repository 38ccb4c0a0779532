"""Books, mail, notebooks, subtitles and recordings."""

import base64
import json
import random
from email.message import EmailMessage

import inferna
import pytest
from inferna.rag import RAG, create_rag_tool
from support import DATA
from support.documents import loaded, texts, word, zipped

LEASE = word("<w:p><w:r><w:t>Rent is 950.</w:t></w:r></w:p>")


def book(**extra):
    page = '<html xmlns="http://www.w3.org/1999/xhtml"><head><title/></head><body>{}</body></html>'
    names = ["two", "one", "more%20of%20one", "lost", "contents"]
    items = "".join(f'<item id="{at}" href="{name}.xhtml"/>' for at, name in enumerate(names))
    items = items.replace('id="4"', 'id="4" properties="nav"')
    spine = "".join(f'<itemref idref="{at}"/>' for at in (1, 2, 0, 3))
    about = "<metadata><title>Tides</title></metadata>"
    contents = '<nav type="toc"><a href="one.xhtml#top">The Ferry</a></nav>'
    return zipped(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": '<container><rootfile full-path="a/b.opf"/></container>',
            "a/b.opf": f"<package>{about}{items}{spine}</package>",
            "a/contents.xhtml": page.format(contents),
            "a/one.xhtml": page.format('<script src="a.js"/><p>It left&nbsp;early.</p>'),
            "a/more of one.xhtml": page.format("<p>It rained.</p>"),
            "a/two.xhtml": page.format("<h1>Home</h1><p>All slept.</p>"),
        }
        | extra
    )


def test_a_book_by_its_chapters(tmp_path):
    assert loaded(tmp_path / "a.epub", book()) == (
        [
            ({}, "Tides"),
            ({"chapter": "The Ferry"}, "It left early."),
            ({"chapter": "The Ferry"}, "It rained."),
            ({"chapter": "Home"}, "# Home\n\nAll slept."),
        ],
        ["its part a/lost.xhtml is missing, or is not text"],
    )
    locks = {"META-INF/encryption.xml": '<a><CipherReference URI="a/one.xhtml"/></a>'}
    with pytest.raises(inferna.InvalidArgumentError, match="DRM"):
        texts(tmp_path / "a.epub", book(**locks))


def letter(subject, body, **how):
    mail = EmailMessage()
    mail["Subject"] = subject
    mail.set_content(body, **how)
    return mail


def test_mail_with_its_attachments(tmp_path):
    mail = letter("Café", "Plain.")
    mail.add_alternative("<p>Rich &amp; full.<img src=cid:a>", subtype="html")
    mail.add_attachment(LEASE, "application", "octet-stream", filename="lease.docx")
    mail.add_attachment("a;b\né;2", filename="t.csv", charset="latin-1")
    mail.add_attachment(b"\xd0\xcf\x11\xe0\0", "application", "msword", filename="old.doc")
    forwarded = letter("Earlier", "# Not a heading")
    forwarded.add_attachment("Inside.", filename="note.txt")
    mail.add_attachment(forwarded, filename="earlier.eml")
    found, [warning] = loaded(tmp_path / "a.eml", mail.as_bytes())
    assert found == [
        ({}, "Subject: Café\n\nRich & full."),
        ({"attachment": "lease.docx"}, "Rent is 950."),
        ({"attachment": "t.csv", "row": 1}, "a: é\nb: 2"),
        ({"attachment": "earlier.eml"}, "Subject: Earlier\n\n\\# Not a heading"),
        ({"attachment": "earlier.eml/note.txt"}, "Inside.\n"),
    ]
    assert warning.startswith("old.doc is left out: is an old Word document")


def test_any_saved_form_of_mail_reads_alike(tmp_path):
    rng, body = random.Random(0), "Le café est fermé à cause des fêtes."
    for _ in range(60):
        charset = rng.choice(["utf-8", "latin-1", "cp1252"])
        mail = letter("Fêtes", body, charset=charset, cte=rng.choice(["base64", "8bit"]))
        if rng.random() < 0.3:
            mail.set_param("charset", rng.choice(["unknown", "us-ascii"]))
        data = rng.choice([b"", b"\n", b"\xef\xbb\xbf"]) + mail.as_bytes()
        data = data.replace(b"\n", rng.choice([b"\n", b"\r\n"]))
        assert texts(tmp_path / "a.eml", data) == [f"Subject: Fêtes\n\n{body}"]


def test_mail_that_breaks_the_rules(tmp_path):
    inner = base64.encodebytes(b"Subject: Inner\n\nForwarded.").decode()
    parts = [
        "Content-Type: text/plain; charset=iso-8859-1\n\n€5",
        f"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n{inner}",
    ]
    mail = (
        "Subject: Grüße aus Köln\nTo: Ann Lee; Bo Li\nContent-Type: multipart/mixed; boundary=b\n"
    )
    mail += "".join(f"\n--b\n{part}" for part in parts)
    assert loaded(tmp_path / "a.eml", mail.encode("cp1252")) == (
        [
            ({}, "Subject: Grüße aus Köln\nTo: Ann Lee; Bo Li\n\n€5"),
            ({"attachment": "unnamed.eml"}, "Subject: Inner\n\nForwarded."),
        ],
        ["it is cut off or damaged, so parts of it may be missing"],
    )


def test_a_mailbox_and_the_limit_on_nesting(tmp_path):
    start = b"From ann@example.org Sat Jan  3 01:05:34 2026\n"
    data = b"".join(start + letter(name, ">From here.").as_bytes() for name in "AB")
    assert loaded(tmp_path / "a.mbox", data)[0] == [
        ({"message": 1}, "Subject: A\n\nFrom here."),
        ({"message": 2}, "Subject: B\n\nFrom here."),
    ]
    with pytest.raises(inferna.InvalidArgumentError, match="nested more than"):
        texts(tmp_path / "a.eml", "Subject: a\nContent-Type: message/rfc822\n\n" * 50)


def test_a_notebook(tmp_path):
    outputs = [
        {"text": ["10%\r\x1b[1mDone\x1b[0m\n"]},
        {"data": {"image/png": "QUJD" * 99, "text/plain": "<Figure>"}},
        {"data": {"text/html": ["<table><tr><th>a<th>b", "<tr><td>1<td>2"], "text/plain": "a b"}},
        {"ename": "KeyError", "evalue": "'x'", "traceback": ["long"]},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Sales\n", "By year."]},
        {"cell_type": "code", "source": "# plot\nplot()", "outputs": outputs},
    ]
    [(_, text)], warnings = loaded(tmp_path / "a.ipynb", json.dumps({"cells": cells}))
    assert text.split("\n\n") == [
        "# Sales\nBy year.",
        "```\n# plot\nplot()\n```",
        "```\nDone\n```",
        "```\n<Figure>\n```",
        "| a | b |\n|-|-|\n| 1 | 2 |",
        "```\nKeyError: 'x'\n```",
    ]
    assert warnings == ["1 picture is not read"]


def test_subtitles_by_their_times(tmp_path):
    cues = "1\n00:00:01,500 --> 00:00:03,000\n<i>It is\nlate.</i>\n\n"
    cues += "2\n01:10:00,000 --> 01:10:02,000\n{\\an8}If 1 < 2, go.\n\n3\n9 --> x\nBroken.\n"
    assert loaded(tmp_path / "a.srt", cues) == (
        [
            ({"start": 1.5, "end": 3}, "It is late."),
            ({"start": 4200, "end": 4202}, "If 1 < 2, go."),
        ],
        ["1 of its cues are not valid, and are left out"],
    )
    cues = "WEBVTT\n\nNOTE aside\n\nintro\n00:01.000 --> 00:02.000\n<v Ann>Tea &amp;\n\n"
    cues += "00:02.000 --> 00:03.000\n \n<v Ann>Tea &amp;\n<v Bo><00:02.500>jam?\n"
    assert texts(tmp_path / "a.vtt", cues) == ["Ann: Tea &\nBo: jam?"]


@pytest.mark.download
def test_a_recording_is_read_on_request_and_cited_by_time(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "talk.mp3").write_bytes((DATA / "jfk.mp3").read_bytes())
    (folder / "film.srt").write_text("1\n01:02:03,000 --> 01:02:05,000\nThe boiler leaks.\n")
    database = tmp_path / "a.db"
    with RAG(db_path=database) as deaf, RAG(db_path=database, transcriber="whisper:tiny") as rag:
        assert "is a recording" in deaf.sync(folder).skipped[str(folder / "talk.mp3")]
        assert rag.sync(folder).added == [str(folder / "talk.mp3")]
        assert len(deaf.sync(folder).unchanged) == 2
        search = create_rag_tool(deaf, k=1)
        cited, text = search(query="What can you do for your country?").split("\n")
        assert cited == "[talk.mp3, at 0:00]" and "fellow Americans" in text
        assert search(query="boiler").startswith("[film.srt, at 1:02:03]")
