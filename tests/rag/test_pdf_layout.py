"""A PDF's words, hyphens, columns and tables."""

import itertools
import random
import re

import pymupdf
import pytest
from inferna.rag import PDFLoader
from inferna.rag._pdf import _pypdfium2
from inferna.rag._pdf._content import content
from inferna.rag._pdf._hyphens import mended, vocabulary
from inferna.rag._pdf._layout import blocks
from inferna.rag._pdf._lines import words
from inferna.rag._pdf._page import Box, Field, Page, Span
from support.pdf import (
    LEASE,
    STOCK,
    add_field,
    draw_table,
    every_backend,
    grid_in,
    own_font,
    read,
    text_of,
    typed,
    with_layout,
)

pytestmark = pytest.mark.filterwarnings("ignore:builtin type")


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
