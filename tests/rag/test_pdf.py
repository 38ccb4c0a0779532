"""What is read of a PDF and what is reported: forms, notes, scans, damage and limits."""

import logging
import re
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import inferna
import pymupdf
import pytest
from inferna.rag import PDFLoader, available_pdf_backends, pdf_backend_info
from inferna.rag._files import UnreadableError
from inferna.rag._library_log import naming
from inferna.rag._pdf import _ocr, _process, _reading
from inferna.rag._pdf._page import Box, Span
from support.pdf import (
    BACKENDS,
    LEASE,
    STOCK,
    add_field,
    add_scan,
    draw_table,
    every_backend,
    grid_in,
    own_font,
    picture_of,
    read,
    set_content,
    text_of,
    typed,
    with_layout,
)

pytestmark = pytest.mark.filterwarnings("ignore:builtin type")


def test_choosing_a_back_end(monkeypatch):
    assert available_pdf_backends() == BACKENDS
    assert PDFLoader().backend == PDFLoader(require={"tables", "ocr"}).backend == "pypdfium2"
    assert not pdf_backend_info("docling")["available"]
    with pytest.raises(inferna.MissingExtraError, match="docling"):
        PDFLoader(require={"markdown"})
    with pytest.raises(inferna.InvalidArgumentError, match=r"pypdf lacks.*tables"):
        PDFLoader("pypdf", require={"tables"})
    for wrong in ({"ocr": "yes"}, {"ocr": False, "require": {"ocr"}}):
        with pytest.raises(inferna.InvalidArgumentError, match="ocr: "):
            PDFLoader(**wrong)
    signatures = {PDFLoader()._signature, PDFLoader("pypdf")._signature}
    assert "ocr" in pdf_backend_info("pypdf")["capabilities"]
    monkeypatch.setattr(_ocr, "is_installed", lambda: False)
    assert len(signatures | {PDFLoader()._signature}) == 3
    assert pdf_backend_info("pypdf")["capabilities"] == {"per_page"}
    for demand in ({"ocr": True}, {"require": {"ocr"}}):
        with pytest.raises(inferna.MissingExtraError, match="extra `ocr`"):
            PDFLoader(**demand)
    add_scan(pdf := pymupdf.open())
    assert "extra `ocr`" in read(pdf, ocr=None)[1][0]


@every_backend
def test_pages_are_numbered_and_a_blank_one_is_no_loss(tmp_path, backend):
    pdf = typed("One", "", "Three")
    assert read(pdf, backend) == ({1: "One", 3: "Three"}, [])
    pdf.save(file := tmp_path / "a.pdf")
    assert [page.metadata["page"] for page in PDFLoader(backend).load(file)] == [1, 3]
    file.write_bytes(b"%PDF-1.4 torn")
    with pytest.raises(inferna.InvalidArgumentError, match=r"a\.pdf"):
        PDFLoader(backend).load(file)


@every_backend
def test_only_a_password_to_open_it_keeps_a_file_shut(backend):
    lock = {"encryption": pymupdf.PDF_ENCRYPT_AES_128, "owner_pw": "owner", "permissions": 0}
    assert text_of(typed("Secret").tobytes(**lock), backend) == "Secret"
    with pytest.raises(UnreadableError, match="password"):
        read(typed("Secret").tobytes(**lock, user_pw="user"), backend)


def filled_form():
    page = (pdf := typed("Tenant:")).load_page(0)
    for text, x, y in [
        *[("Town:", 72, 102), ("Pets", 90, 132), ("Smoker", 190, 132), ("PIN:", 72, 162)],
        *[("Monthly", 90, 192), ("Yearly", 190, 192), ("Remarks", 72, 222)],
    ]:
        page.insert_text((x, y), text)
    add_field(page, "TEXT", "tenant", "Zoë Hart", (150, 60, 300, 76))
    towns = [("LDS", "Leeds"), ("YRK", "York")]
    add_field(page, "COMBOBOX", "town", "YRK", (150, 90, 300, 106), choice_values=towns)
    add_field(page, "CHECKBOX", "pets", True, (72, 122, 84, 134))
    add_field(page, "CHECKBOX", "smoker", False, (172, 122, 184, 134))
    add_field(page, "TEXT", "pin", "4711", (150, 150, 300, 166), field_flags=1 << 13)
    hidden = add_field(page, "TEXT", "hidden", "Unseen", (350, 150, 400, 166))
    pdf.xref_set_key(hidden, "F", "2")
    add_field(page, "TEXT", "remarks", "Top floor", (72, 226, 300, 260))
    group, look = pdf.get_new_xref(), pdf.get_new_xref()
    pdf.update_object(look, "<</Subtype/Form/BBox[0 0 12 12]>>")
    pdf.update_stream(look, b" ")
    buttons = []
    for x, name, state in [(72, "Monthly", "Off"), (172, "Yearly", "Yearly")]:
        buttons.append(f"{(button := pdf.get_new_xref())} 0 R")
        pdf.update_object(
            button,
            f"<</Subtype/Widget/Parent {group} 0 R/Rect[{x} 648 {x + 12} 660]/AS/{state}"
            f"/AP<</N<</{name} {look} 0 R/Off {look} 0 R>>>>>>",
        )
    kids = " ".join(buttons)
    pdf.update_object(group, f"<</FT/Btn/Ff 32768/T(pays)/V/Yearly/Kids[{kids}]>>")
    for xref, key, more in [
        (page.xref, "Annots", kids),
        (pdf.pdf_catalog(), "AcroForm/Fields", f"{group} 0 R"),
    ]:
        pdf.xref_set_key(xref, key, f"{pdf.xref_get_key(xref, key)[1][:-1]} {more}]")
    return pdf


@with_layout
def test_a_forms_values_stand_beside_their_labels(backend):
    assert [line for line in text_of(filled_form(), backend).splitlines() if line] == [
        *["Tenant: Zoë Hart", "Town: York", "[x] Pets [ ] Smoker", "PIN:"],
        *["[ ] Monthly [x] Yearly", "Remarks Top floor"],
    ]


@pytest.mark.parametrize("backend", ["pypdf", "pdfminer"])
def test_a_forms_values_are_listed_by_name(backend):
    assert text_of(filled_form(), backend).endswith(
        "\n\ntenant: Zoë Hart\ntown: York\npets: Yes\nremarks: Top floor\npays: Yearly"
    )


@every_backend
def test_widgets_that_have_lost_their_form(backend):
    pdf = filled_form()
    pdf.xref_set_key(pdf.pdf_catalog(), "AcroForm", "null")
    assert "Zoë Hart" in (text := text_of(pdf, backend)) and "4711" not in text


@with_layout
def test_a_field_in_a_table_fills_its_cell(backend):
    draw_table((pdf := typed("")).load_page(0), STOCK, ruled=True)
    add_field(pdf[0], "TEXT", "glue", "7", (194, 162, 310, 188))
    assert grid_in(text_of(pdf, backend))[2] == ["Glue", "7", "B"]


@every_backend
def test_notes_are_read_and_attachments_reported(backend):
    page = (pdf := typed("Lease")).load_page(0)
    page.add_freetext_annot((72, 100, 300, 130), "Rent is now 990")
    page.add_text_annot((72, 200), "Ask the owner")
    page.add_text_annot((72, 300), "Unseen").set_flags(pymupdf.PDF_ANNOT_IS_HIDDEN)
    page.add_file_annot((72, 400), b"a", "plan.txt")
    pdf.embfile_add("terms.txt", b"b")
    pdf.xref_set_key(pdf.pdf_catalog(), "AcroForm", "<</Fields[]/XFA[(template)(x)]>>")
    pages, (attached, xfa) = read(pdf, backend)
    assert pages == {1: "Lease\n\nRent is now 990\n\nNote: Ask the owner"}
    assert attached.endswith("terms.txt, plan.txt") and "XFA" in xfa


@every_backend
def test_without_ocr_each_skipped_page_is_named(backend):
    pdf = typed("Typed")
    add_scan(pdf)
    pdf.new_page()
    add_scan(pdf).insert_text((200, 130), "4")
    add_scan(pdf).set_rotation(90)
    outlined = pdf.new_page()
    for x in range(20):
        outlined.draw_circle((72 + 10 * x, 72), 4)
    figure = pdf.new_page()
    figure.insert_text((72, 72), "See below.")
    figure.insert_image((72, 100, 552, 240), pixmap=picture_of(LEASE))
    logo = pdf.new_page()
    logo.insert_text((72, 72), "A letter")
    logo.insert_image((400, 20, 520, 55), pixmap=picture_of("Logo"))
    pages, omissions = read(pdf, backend)
    assert pages == {1: "Typed", 4: "4", 7: "See below.", 8: "A letter"}
    assert [omission.partition(", and")[0] for omission in omissions] == [
        "pages 2, 4-6: scanned",
        "page 7: a large picture",
    ]


@pytest.mark.parametrize("backend", ["pypdfium2", "pypdf", "pymupdf"])
def test_a_scan_that_has_been_through_ocr_is_complete(backend):
    add_scan(pdf := pymupdf.open()).insert_text((20, 40), "The rent", render_mode=3)
    assert text_of(pdf, backend) == "The rent"


def undecodable(text):
    pdf, font = own_font(text)
    pdf.xref_set_key(font, "ToUnicode", "null")
    return pdf


@every_backend
def test_text_that_cannot_be_decoded_is_reported(backend):
    pages, [omission] = read(undecodable("The rent is due on the first day."), backend)
    assert not pages and omission.startswith("page 1: text in a font that cannot be decoded")


def test_ocr_reads_a_scan_under_its_stamp():
    add_scan(pdf := typed("Typed")).insert_text((60, 60), "COPY", fontsize=40)
    assert read(pdf, ocr=True) == ({1: "Typed", 2: f"COPY\n\n{LEASE}"}, [])


@pytest.mark.full
@pytest.mark.parametrize("turn", [90, 180, 270])
def test_ocr_reads_a_turned_scan(turn):
    add_scan(pdf := pymupdf.open(), turn=turn)
    assert text_of(pdf, ocr=True).replace(".", "") == LEASE.replace(".", "")


@pytest.mark.full
@every_backend
def test_ocr_reads_a_picture_on_a_typed_page(backend):
    pdf = typed("See below.")
    pdf[0].insert_image((72, 100, 552, 240), pixmap=picture_of(LEASE))
    assert text_of(pdf, backend, ocr=True) == f"See below.\n\n{LEASE}"


@pytest.mark.full
def test_ocr_reads_what_cannot_be_decoded_and_a_table():
    assert text_of(undecodable("The rent is due today."), ocr=True) == "The rent is due today."
    draw_table((table := typed("")).load_page(0), STOCK, ruled=True)
    page = (pdf := pymupdf.open()).new_page()
    page.insert_image(page.rect, pixmap=table[0].get_pixmap(dpi=150))
    assert grid_in(text_of(pdf, ocr=True)) == STOCK


@pytest.mark.full
def test_ocr_keeps_close_columns_apart():
    page = pymupdf.open().new_page(width=340, height=140)
    line = "column {} goes on in line {}"
    for column in range(2):
        x = 20 + column * (pymupdf.get_text_length(line.format(0, 0)) + 20)
        page.insert_text((x, 30), "\n".join(line.format(column, n) for n in range(5)))
    scan = (pdf := pymupdf.open()).new_page()
    scan.insert_image(scan.rect, pixmap=page.get_pixmap(matrix=pymupdf.Matrix(3, 3).prerotate(1)))
    assert re.findall(r"column (\d)", text_of(pdf, ocr=True)) == ["0"] * 5 + ["1"] * 5


def test_a_scanned_line_that_crosses_a_gutter_is_cut():
    halves = [Box(x, y, x + 98, y + 10) for x in (0, 100) for y in (20, 40)]
    gutters = _ocr._gutters(halves)

    def cut(y):
        spans = [Span(word, Box(x, y, x + 9, y + 10)) for word, x in [("a", 80), ("a", 102)]]
        return [
            part.text for part in _ocr._cut(Span("a a", Box(0, y, 198, y + 10)), spans, gutters)
        ]

    assert (cut(30), cut(-20)) == (["a", "a"], ["a a"])


def test_a_huge_scan_is_rendered_small_and_finding_nothing_is_reported(monkeypatch):
    shapes = []
    monkeypatch.setattr(_ocr, "_lines", lambda pixels: shapes.append(pixels.shape) or [])
    page = (pdf := pymupdf.open()).new_page(width=200_000, height=100_000)
    page.insert_image(page.rect, pixmap=picture_of(LEASE))
    assert read(pdf, ocr=True) == ({}, ["page 1: scanned, and OCR found no text"])
    assert max(*shapes[0]) < 2100


def test_ocr_that_does_not_load_says_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    with pytest.raises(inferna.MissingExtraError, match="opencv-python-headless"):
        _ocr._engine.__wrapped__()


@every_backend
def test_a_damaged_page_is_reported_and_the_rest_is_read(backend):
    pdf = typed("One", "Two", "Three")
    set_content(pdf, 1, b"x\x9c" + b"\xff" * 40)
    pages, [omission] = read(pdf, backend)
    assert pages == {1: "One", 3: "Three"} and omission.startswith("page 2: cannot be read")


@pytest.mark.parametrize("backend", ["pypdf", "pdfminer"])
def test_a_damaged_note_or_size_does_not_cost_the_page(backend):
    pdf = typed("One")
    pdf.xref_set_key(pdf[0].xref, "Annots", "[<</Subtype/Text/Rect[0 0 /a /b]>>]")
    data = pdf.tobytes().replace(b"MediaBox", b"MediaBux")
    assert read(data, backend) == ({1: "One"}, ["page 1: a field or a note is damaged"])


def endless(pdf, index):
    """Each of twenty forms draws the next ten times."""
    inner = ""
    for _ in range(20):
        pdf.update_object(form := pdf.get_new_xref(), f"<</Subtype/Form/BBox[0 0 9 9]{inner}>>")
        pdf.update_stream(form, b"/X Do " * 10 if inner else b"0 0 5 5 re f")
        inner = f"/Resources<</XObject<</X {form} 0 R>>>>"
    pdf.update_stream(pdf[index].get_contents()[0], b"/X Do")
    pdf.xref_set_key(pdf[index].xref, "Resources", inner.removeprefix("/Resources"))


def test_a_page_that_never_ends_is_given_up(monkeypatch):
    endless(pdf := typed("One", "Two", "Three"), 1)
    read(typed("This loads the back end."), "pdfminer")
    monkeypatch.setattr(_process, "_PAGE_SECONDS", 1.0)
    assert read(pdf, "pdfminer") == (
        {1: "One", 3: "Three"},
        ["page 2: cannot be read: it takes too long"],
    )


@pytest.mark.full
@every_backend
@pytest.mark.parametrize("bomb", ["packed", "nested"])
def test_a_bomb_costs_only_its_page(backend, bomb):
    pdf = typed("One", "Two", "Three")
    if bomb == "nested":
        endless(pdf, 1)
    else:
        set_content(pdf, 1, zlib.compress(b"BT/helv 9 Tf 9 9 Td(bomb)Tj ET " * 5_000_000))
    pages, omissions = read(pdf, backend)
    assert pages == {1: "One", 3: "Three"}
    assert bomb == "nested" or omissions[0].startswith("page 2: ")


def test_a_file_that_takes_too_much_names_the_pages_left(monkeypatch):
    pdf = typed(*["Twenty letters each."] * 5)
    with monkeypatch.context() as patch:
        patch.setattr(_reading, "_FREE_CHARS", 50)
        patch.setattr(_reading, "_CHARS_PER_BYTE", 0)
        pages, omissions = read(pdf)
    assert list(pages) == [1, 2]
    assert [omission.partition(":")[0] for omission in omissions] == ["page 3", "pages 4-5"]
    monkeypatch.setattr(_process, "_FILE_SECONDS", -99.0)
    assert read(pdf)[1][0].startswith("pages 1-5: not read")


def test_threads_read_at_once_and_a_reader_that_died_is_replaced():
    files = [typed(f"File {number}").tobytes() for number in range(8)]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(text_of, files)) == [f"File {number}" for number in range(8)]
    for worker in list(_process._idle):
        worker.stop()
    assert text_of(files[0]) == "File 0"


@pytest.mark.parametrize("backend", ["pypdf", "pymupdf"])
def test_a_back_ends_warnings_name_the_file(backend, caplog, capfd):
    data = re.sub(rb"startxref\s+\d+", b"startxref\n7", typed("One").tobytes())
    with naming("torn.pdf"):
        assert text_of(data, backend) == "One"
    assert caplog.messages and {record.name for record in caplog.records} == {"inferna"}
    assert all(message.startswith(f"torn.pdf: {backend}: ") for message in caplog.messages)
    assert capfd.readouterr() == ("", "")


def test_a_flood_is_cut_short_and_other_threads_log_as_usual(caplog):
    library = logging.getLogger("docling.pipeline")
    with naming("a.pdf"):
        for number in range(100):
            library.warning("fault %d", number // 2)
        (other := threading.Thread(target=library.warning, args=["elsewhere"])).start()
        other.join()
    library.warning("afterwards")
    assert caplog.messages == [
        *(f"a.pdf: docling: fault {number}" for number in range(10)),
        *["a.pdf: docling: further messages are left out", "elsewhere", "afterwards"],
    ]
