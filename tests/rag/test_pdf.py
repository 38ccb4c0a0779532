"""PDFs, each made by the test that reads it."""

import itertools
import logging
import random
import re
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import inferna
import pymupdf
import pytest
from inferna.rag import Document, PDFLoader, available_pdf_backends, pdf_backend_info
from inferna.rag._files import UnreadableError
from inferna.rag._library_log import naming
from inferna.rag._pdf import _ocr, _process, _pypdfium2, _reading
from inferna.rag._pdf._content import content
from inferna.rag._pdf._hyphens import mended, vocabulary
from inferna.rag._pdf._layout import blocks
from inferna.rag._pdf._lines import words
from inferna.rag._pdf._page import Box, Field, Page, Span

pytestmark = pytest.mark.filterwarnings("ignore:builtin type")
BACKENDS = ["pypdfium2", "pypdf", "pymupdf", "pdfminer"]
every_backend = pytest.mark.parametrize("backend", BACKENDS)
with_layout = pytest.mark.parametrize("backend", ["pypdfium2", "pymupdf"])
STOCK = [["Item", "Count", "Shelf"], ["Brass nails", "12", "A"], ["Glue", "", "B"]]
LEASE = "The rent is 950 pounds.\nIt is due on the first day.\nPets are not allowed."


def typed(*texts):
    pdf = pymupdf.open()
    for text in texts:
        pdf.new_page().insert_text((72, 72), text)
    return pdf


def read(pdf, backend="pypdfium2", ocr=False):
    """The text of each page that has any, and the omissions."""
    data = pdf if isinstance(pdf, bytes) else pdf.tobytes()
    parts = list(PDFLoader(backend, ocr=ocr)._pages(data))
    pages = [part for part in parts if isinstance(part, Document)]
    omissions = [part.message for part in parts if not isinstance(part, Document)]
    return {page.metadata["page"]: page.text for page in pages if page.text}, omissions


def text_of(pdf, backend="pypdfium2", ocr=False):
    pages, omissions = read(pdf, backend, ocr)
    assert not omissions
    return "\n".join(pages.values())


def grid_in(text):
    rows = [line.strip()[1:-1].split("|") for line in text.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in row] for row in rows[:1] + rows[2:]]


def draw_table(page, rows, ruled, height=30):
    for down, row in enumerate(rows):
        for across, cell in enumerate(row):
            x, y = 72 + 120 * across, 100 + height * down
            page.insert_text((x + 4, y + 12), cell, fontsize=10)
            if ruled:
                page.draw_rect((x, y, x + 120, y + height))


def add_field(page, kind, name, value, box, **settings):
    widget = pymupdf.Widget()
    widget.field_type = getattr(pymupdf, f"PDF_WIDGET_TYPE_{kind}")
    widget.field_name, widget.field_value, widget.rect = name, value, pymupdf.Rect(box)
    for key, setting in settings.items():
        setattr(widget, key, setting)
    return page.add_widget(widget).xref


def picture_of(text):
    return typed(text)[0].get_pixmap(dpi=110, clip=(60, 50, 300, 120), colorspace="gray")


def add_scan(pdf, text=LEASE, turn=0):
    page = pdf.new_page(width=480, height=140 if turn % 180 == 0 else 600)
    page.insert_image(page.rect, pixmap=picture_of(text), rotate=turn, keep_proportion=True)
    return page


def set_content(pdf, index, packed):
    stream = pdf[index].get_contents()[0]
    pdf.update_stream(stream, packed, compress=False)
    pdf.xref_set_key(stream, "Filter", "/FlateDecode")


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


@every_backend
def test_line_end_hyphens(backend):
    pdf = typed("Dense re-\ntrieval is well-\nknown since COVID-\n19, see 10-\n12 on e-\nmail.")
    assert text_of(pdf, backend) == (
        "Dense retrieval is well-known since COVID-19, see 10-12 on e-mail."
    )


@pytest.mark.parametrize(
    ("broken", "elsewhere", "whole"),
    [
        ("co-\noperate", "", "cooperate"),
        ("co-\noperate", "Co-operate", "co-operate"),
        ("high-\nland", "highland", "highland"),
        ("short-\nest", "", "shortest"),
        ("state-of-\nthe-art", "", "state-of-the-art"),
        ("Anglo-\nSaxon", "", "Anglo-Saxon"),
        ("AGREE-\nMENT", "", "AGREEMENT"),
        ("pre-\nand post-war", "", "pre- and post-war"),
        ("1914\u2013\n1918", "", "1914\u20131918"),
        ("Ver\xad\ntrag", "", "Vertrag"),
        ("in-\nter-\nnal", "", "internal"),
        ("a dash -\nthen", "", "a dash -\nthen"),
        ("end-\n\nNext", "", "end-\n\nNext"),
    ],
)
def test_a_hyphen_stays_where_there_is_reason(broken, elsewhere, whole):
    assert mended(broken, vocabulary([broken, elsewhere])) == whole


def test_mending_takes_only_hyphens_and_breaks():
    rng = random.Random(1)
    for _ in range(2000):
        text = "".join(
            rng.choices(["re", "Well", "7", "é", "-", "-\n", "\n", " ", "and", "_"], k=12)
        )
        result = mended(text, vocabulary([text]))
        assert re.sub(r"[-\s]", "", result) == re.sub(r"[-\s]", "", text)
        assert len(result) <= len(text)
        assert result == text or re.search("- *\n", text)


def test_a_word_that_is_spelled_out_elsewhere_is_mended_to_match():
    rng = random.Random(2)
    for _ in range(500):
        head, tail = ("".join(rng.choices("adnlew", k=rng.randint(1, 5))) for _ in range(2))
        whole, broken = rng.choice(["", "-"]).join([head, tail]), f"{head}-\n{tail}"
        assert mended(broken, vocabulary([broken, whole])) == whole


def test_layout_loses_no_word_and_no_value():
    rng = random.Random(3)

    def box(width, height):
        x, y = 40 * rng.randrange(8), 12 * rng.randrange(8)
        return Box(x, y, x + width, y + height)

    for _ in range(300):
        spans = [
            Span(f"w{n}.", box(rng.choice([0, 20, 90]), 10), rng.choice([0] * 9 + [45, 90]))
            for n in range(rng.randrange(40))
        ]
        if rng.random() < 0.5:
            spans.sort(key=lambda span: (span.box.top, span.box.left))
        spans = [span._replace(box=Box(*(edge + 1 for edge in span.box))) for span in spans]
        rules = [box(*rng.choice([(0, 96), (320, 0)])) for _ in range(rng.randrange(20))]
        fields = [Field("name", f"v{n}.", box(30, 10)) for n in range(rng.randrange(3))]
        found = set(re.findall(r"[vw]\d+\.", str(blocks(spans, rules, fields))))
        assert found == {span.text for span in spans} | {field.value for field in fields}


def test_the_lam_alef_ligature_keeps_its_order():
    def word(*lefts):
        letters = zip("\u0627\u0644", lefts, strict=True)
        glyphs = [Span(letter, Box(left, 0, left + 5, 10)) for letter, left in letters]
        return next(words(glyphs, Box(0, 0, 99, 99))).text

    assert (word(10, 10), word(10, 5)) == ("\u0644\u0627", "\u0627\u0644")


@with_layout
@pytest.mark.parametrize("order", ["by column", "by line", "backwards"])
@pytest.mark.parametrize("count", [2, 3])
def test_columns_are_read_one_after_the_other(backend, order, count):
    places = [(column, line) for column in range(count) for line in range(6)]
    keys = {"by column": None, "by line": lambda at: at[::-1], "backwards": lambda at: -at[0]}
    pdf = typed("A title that runs across the gutter between the first two columns")
    for column, line in sorted(places, key=keys[order]):
        point = 72 + 160 * column, 110 + 14 * line
        pdf[0].insert_text(point, f"column {column} goes on in line {line}")
    text = text_of(pdf, backend)
    assert text.startswith("A title") and "|" not in text
    assert [(int(a), int(b)) for a, b in re.findall(r"(\d) goes on in line (\d)", text)] == places


@with_layout
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_what_lies_outside_the_page_is_left_out(backend, rotation):
    page = (pdf := typed("Inside the page")).load_page(0)
    for point in [(72, 20), (72, 500), (400, 72), (-300, 72), (72, 2000)]:
        page.insert_text(point, "Outside")
    add_field(page, "TEXT", "far", "Outside", (72, 600, 200, 620))
    add_field(page, "TEXT", "near", "Alice", (160, 60, 250, 76))
    page.set_cropbox((50, 40, 300, 200))
    page.set_rotation(rotation)
    assert text_of(pdf, backend) == "Inside the page Alice"


@with_layout
@pytest.mark.parametrize("ruled", [True, False])
@pytest.mark.parametrize("turn", [0, 90])
def test_a_table_keeps_its_columns(backend, ruled, turn):
    rows = [*STOCK, ["Tape,\ndouble-sided", "3", "top\nleft"], ["Saw", "1", "C"]]
    pdf = typed("# of items in stock")
    draw_table(pdf[0], rows, ruled)
    pdf[0].insert_text((72, 300), "Counted in May.")
    turned = pymupdf.open()
    turned.new_page().show_pdf_page(pdf[0].rect, pdf, rotate=turn)
    [page] = PDFLoader(backend, ocr=False)._pages(turned.tobytes())
    assert page.markdown and page.text.startswith("\\# of") and page.text.endswith("in May.")
    assert grid_in(page.text) == [[cell.replace("\n", " ") for cell in row] for row in rows]


@with_layout
def test_merged_cells_are_repeated(backend):
    page = (pdf := typed("")).load_page(0)
    for text, left, top, width, height in [
        ("Prices", 0, 0, 4, 1),
        *[("Town", 0, 1, 1, 2), ("Kind", 1, 1, 1, 2), ("Rent", 2, 1, 2, 1)],
        *[("2023", 2, 2, 1, 1), ("2024", 3, 2, 1, 1), ("Leeds", 0, 3, 1, 2)],
        *[("Flat", 1, 3, 1, 1), ("700", 2, 3, 1, 1), ("750", 3, 3, 1, 1)],
        *[("House", 1, 4, 1, 1), ("900", 2, 4, 2, 1)],
    ]:
        x, y = 72 + 80 * left, 100 + 20 * top
        page.draw_rect((x, y, x + 80 * width, y + 20 * height))
        page.insert_text((x + 4, y + 14), text)
    text = text_of(pdf, backend)
    assert text.startswith("Prices\n")
    assert grid_in(text) == [
        ["Town", "Kind", "Rent 2023", "Rent 2024"],
        ["Leeds", "Flat", "700", "750"],
        ["Leeds", "House", "900", "900"],
    ]


@with_layout
def test_a_list_in_a_frame_is_no_table(backend):
    pdf = typed("# Steps")
    draw_table(pdf[0], [["1.", "Open"], ["2.", "Pour"], ["3.", "Shut"]], ruled=False, height=14)
    pdf[0].draw_rect((40, 40, 500, 500))
    [page] = PDFLoader(backend, ocr=False)._pages(pdf.tobytes())
    assert (page.text, page.markdown) == ("# Steps\n\n1. Open\n2. Pour\n3. Shut", False)


def placed(*items):
    """A page of (x, y, text) or (x, y, text, size), drawn in that order."""
    page = (pdf := typed("")).load_page(0)
    for x, y, text, *size in items:
        page.insert_text((x, y), text, fontsize=size[0] if size else 11)
    return pdf


@with_layout
@pytest.mark.parametrize("order", ["by line", "backwards"])
@pytest.mark.parametrize(
    "columns",
    [
        ["The tenant shall pay the rent on\nthe first day.", "The owner shall keep\nthe roof dry."],
        [
            "Rent is due on the\nfirst day of each month,\nin full.",
            "No pets are to be\nkept in the\nflat.",
        ],
        ["\n".join(f"{side} column line {n}" for n in range(4)) for side in ("Left", "Right")],
    ],
)
def test_short_and_ragged_columns(backend, order, columns):
    items = [
        (72 + 250 * across, 100 + 14 * down, line)
        for across, column in enumerate(columns)
        for down, line in enumerate(column.splitlines())
    ]
    items.sort(key=lambda item: item[1] if order == "by line" else -item[0])
    assert text_of(placed(*items), backend) == "\n".join(columns)


@with_layout
def test_labels_stay_beside_their_text(backend):
    rows = [(f"What part {n} is for:", f"it holds the lid of box {n} " * 3) for n in range(3)]
    cells = [(x, n, row[x > 72]) for n, row in enumerate(rows) for x in (72, 190)]
    text = text_of(placed(*((x, 100 + 14 * n, cell) for x, n, cell in cells)), backend)
    assert re.findall(r"(\d) is for: it holds the lid of box (\d)", text) == [(n, n) for n in "012"]


@with_layout
def test_where_words_start_and_end(backend):
    def marked(y, word):
        return (72, y, word), (72 + pymupdf.get_text_length(word), y - 4, "2", 7)

    pdf = placed(
        *[(72, 100, "4"), (72, 116, "5"), (72, 132, "6")],
        *[(72 + shift, 160, "Bold") for shift in (0, 0.3, 0.6)],
        *[*marked(190, "950"), *marked(220, "2000."), *marked(250, "month"), *marked(280, "km")],
        (72, 310, "Rent" + " ." * 40 + " 7"),
    )
    assert " ".join(text_of(pdf, backend).split()) == (
        "4 5 6 Bold 950 2 2000. 2 month 2 km2 Rent ... 7"
    )


@with_layout
def test_an_accent_that_is_drawn_apart_joins_its_letter(backend):
    x = 72 + pymupdf.get_text_length("Einf")
    pdf = placed((72, 72, "Einf"), (x + 1.2, 72, "\xa8"), (x, 72, "uhrung of `code`"))
    assert text_of(pdf, backend) == "Einführung of `code`"


def test_a_word_ends_where_its_direction_changes():
    glyphs = [Span(letter, Box(5 * n, 0, 5 * n + 5, 10)) for n, letter in enumerate("\u0645SQL")]
    assert [word.text for word in words(glyphs, Box(0, 0, 99, 99))] == ["\u0645", "SQL"]


def test_a_turned_word_that_runs_right_to_left_stays_whole():
    glyphs = [Span("\u0645", Box(0, 5 * n, 10, 5 * n + 5), -90) for n in range(3)]
    assert [word.text for word in words(glyphs, Box(0, 0, 99, 99))] == ["\u0645" * 3]


def own_font(text):
    page = (pdf := pymupdf.open()).new_page(width=400, height=100)
    font = page.insert_font("own", fontbuffer=pymupdf.Font("tiro").buffer)
    page.insert_text((20, 40), text, fontname="own")
    return pdf, font


def remapped(text, changes):
    """The font's map gives other text for some of its glyphs."""
    pdf, font = own_font(text)
    glyph = pymupdf.Font("tiro").has_glyph
    pairs = [
        f"<{glyph(ord(char)):04x}> <{changes.get(char, char).encode('utf-16-be').hex()}>"
        for char in sorted(set(text))
    ]
    pdf.update_stream(
        int(pdf.xref_get_key(font, "ToUnicode")[1].split()[0]),
        "begincmap 1 begincodespacerange <0000> <ffff> endcodespacerange "
        f"{len(pairs)} beginbfchar {' '.join(pairs)} endbfchar endcmap".encode(),
    )
    return pdf


def test_a_font_with_no_height_keeps_its_lines_height():
    pdf, _ = own_font("7,1 a . . . 5")
    data = re.sub(rb"/(As|Des)cent -?\d+", lambda m: m[0][:-3] + b"000", pdf.tobytes())
    page = _pypdfium2.Reader(data).page(0)
    assert min(glyph.box.height for glyph in page.glyphs if glyph.text != " ") > 8


def test_mupdf_puts_no_space_after_a_decimal_point():
    assert text_of(remapped("1,540.5 tons", {".": ". "}), "pymupdf") == "1,540.5 tons"


@with_layout
def test_a_wrong_character_map_is_reported(backend):
    pdf = remapped("sooo maaany looong wooords heeere", dict.fromkeys("aeo", "\u0648"))
    pages, [omission] = read(pdf, backend)
    assert pages and "wrong letters" in omission


def test_a_word_that_lacks_a_character_is_reported_but_not_a_bullet():
    def faults(text):
        return content(Page(Box(0, 0, 99, 99), text=f"{text} {LEASE}")).faults

    assert faults("The \x1crst") == {"some characters cannot be decoded"}
    assert not faults("\ufffd First")


@with_layout
def test_a_banded_table_keeps_its_columns(backend):
    rows = [STOCK[0], ["Saw", "1", ""], STOCK[1], STOCK[2], ["Tape", "3", "C"]]
    draw_table((pdf := typed("")).load_page(0), rows, ruled=False)
    for down, across in itertools.product((0, 2, 4), range(3)):
        x, y = 72 + 120 * across, 100 + 30 * down
        pdf[0].draw_rect((x, y, x + 120, y + 30))
    pdf[0].draw_rect((72, 100, 432, 250))
    assert grid_in(text_of(pdf, backend)) == rows


@with_layout
def test_a_table_with_few_rules_and_a_subheading(backend):
    rows = [["Crop", "North", "South"], *([f"Oats {n}", f"{n}1", f"{n}2"] for n in range(1, 6))]
    rows.insert(3, ["Winter", "", ""])
    draw_table((pdf := typed("")).load_page(0), rows, ruled=False, height=16)
    for box in [(72, 100, 432, 116), (72, 100, 432, 216), (72, 100, 192, 216)]:
        pdf[0].draw_rect(box)
    assert grid_in(text_of(pdf, backend)) == rows


def test_a_table_that_is_still_to_be_filled_in():
    draw_table((pdf := typed("")).load_page(0), rows := [STOCK[0], ["Saw", "", ""]], ruled=True)
    assert grid_in(text_of(pdf)) == rows


@with_layout
def test_a_table_that_runs_on_keeps_its_header(backend):
    pdf, more = typed("", "", ""), [["Saw", "1", "C"], ["Tape", "3", "D"]]
    for page, rows in zip(pdf, [STOCK, more, STOCK], strict=True):
        draw_table(page, rows, ruled=True)
    assert list(map(grid_in, read(pdf, backend)[0].values())) == [STOCK, STOCK[:1] + more, STOCK]


@with_layout
def test_a_slide_and_a_listing_are_no_tables(backend):
    slide = placed((80, 120, "Aims\nSell more"), (310, 315, "Slide 5"))
    for box in [(72, 100, 500, 300), (72, 300, 300, 320), (300, 300, 500, 320)]:
        slide[0].draw_rect(box)
    code = [["a = 1", "# one"], ["b = 2", "# two"], ["total = add(a, b, carry=True)"], ["end"]]
    listing = placed(
        *(
            (x, 100 + 14 * n, cell)
            for n, line in enumerate(code)
            for x, cell in zip((72, 100, 180), [str(n + 10), *line], strict=False)
        )
    )
    assert "|" not in text_of(slide, backend) + text_of(listing, backend)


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
