"""All that a reader of an Office or OpenDocument file would see."""

import datetime
import io
import random
import zipfile

import docx
import inferna
import openpyxl
import pptx
import pytest
from openpyxl.comments import Comment
from openpyxl.styles import Font
from PIL import Image
from support.documents import loaded, open_document, saved, texts, word, zipped


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(*inside):
    return f"<w:p>{''.join(each if each[0] == '<' else run(each) for each in inside)}</w:p>"


def row(*cells, style=""):
    inside = "".join(f"<w:tc>{paragraph(cell)}</w:tc>" for cell in cells)
    return f"<w:tr><w:trPr>{style}</w:trPr>{inside}</w:tr>"


def field(code, result="", data=""):
    marks = [f'<w:r><w:fldChar w:fldCharType="{kind}">' for kind in ("begin", "separate", "end")]
    end = "</w:fldChar></w:r>"
    instruction = f"<w:r><w:instrText>{code}</w:instrText></w:r>"
    return f"{marks[0]}{data}{end}{instruction}{marks[1]}{end}{run(result)}{marks[2]}{end}"


BOX = f"<w:pict><v:shape><v:textbox><w:txbxContent>{paragraph('Boxed.')}"
BOX += "</w:txbxContent></v:textbox></v:shape></w:pict>"
DELETED = "<w:del><w:r><w:delText>900</w:delText></w:r></w:del>"
CHOICE = '<w:ffData><w:ddList><w:result w:val="1"/><w:listEntry w:val="Red"/>'
CHOICE += '<w:listEntry w:val="Blue"/></w:ddList></w:ffData>'
TICK = "<w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData>"
HALF = "<m:oMath><m:f><m:num><m:r><m:t>a</m:t></m:r></m:num>"
HALF += "<m:den><m:r><m:t>2</m:t></m:r></m:den></m:f></m:oMath>"
AT_MOST = '<w:r><w:sym w:font="Symbol" w:char="F0A3"/></w:r>'
WORD_CASES = {
    "insertion": (
        paragraph("May ", f"<w:ins>{run('not ')}</w:ins>", "pay ", DELETED, "950."),
        "May not pay 950.",
    ),
    "move": (
        paragraph(f"<w:moveFrom>{run('One ')}</w:moveFrom>", "Two ")
        + paragraph(f"<w:moveTo>{run('One')}</w:moveTo>"),
        "Two\n\nOne",
    ),
    "deleted row": (
        f"<w:tbl>{row('a', 'b')}{row('1', '2', style='<w:del/>')}{row('3', '4')}</w:tbl>",
        "| a | b |\n|-|-|\n| 3 | 4 |",
    ),
    "deleted end": (
        paragraph("<w:pPr><w:rPr><w:del/></w:rPr></w:pPr>", "May ") + paragraph("not."),
        "May not.",
    ),
    "row in a content control": (
        f"<w:tbl>{row('a', 'b')}<w:sdt><w:sdtContent>{row('b', 'a')}"
        "</w:sdtContent></w:sdt></w:tbl>",
        "| a | b |\n|-|-|\n| b | a |",
    ),
    "symbol": (
        paragraph("5 ", run("m", '<w:rFonts w:ascii="Symbol"/>'), "g ", AT_MOST),
        "5 μg ≤",
    ),
    "content control": (
        f"<w:sdt><w:sdtContent>{paragraph('Name: ', 'Ann')}</w:sdtContent></w:sdt>",
        "Name: Ann",
    ),
    "fields": (
        paragraph(f'<w:fldSimple w:instr="DATE">{run("1 May")}</w:fldSimple>', ", ")
        + paragraph(field("MERGEFIELD town", "Ayr")),
        "1 May,\n\nAyr",
    ),
    "form": (
        paragraph(field("FORMCHECKBOX", data=TICK), field("FORMDROPDOWN", data=CHOICE)),
        "☒ Blue",
    ),
    "text box": (paragraph("Beside.", f"<w:r>{BOX}</w:r>"), "Beside.\n\nBoxed."),
    "equation": (paragraph("So ", HALF), r"So $\frac{a}{2}$"),
    "power": (paragraph("10", run("6", '<w:vertAlign w:val="superscript"/>')), "10^6"),
    "hyphen": (paragraph("non", "<w:r><w:noBreakHyphen/></w:r>", "stop"), "non-stop"),
    "emphasis": (paragraph(run("W", "<w:b/>"), "ord ", run("no", "<w:strike/>")), "Word ~~no~~"),
    "half struck": (paragraph("un", run("fit", "<w:strike/>")), "un~~fit~~"),
    "markup": (paragraph("# 1 &lt;b&gt; *x*"), r"\# 1 <b> *x*"),
}


@pytest.mark.parametrize("case", WORD_CASES)
def test_word(tmp_path, case):
    body, wanted = WORD_CASES[case]
    assert loaded(tmp_path / "a.docx", word(body)) == ([({}, wanted)], [])


@pytest.mark.parametrize("strict", [False, True])
def test_words_other_parts(tmp_path, strict):
    marks = [
        f'<w:r><w:{kind}Reference w:id="7"/></w:r>' for kind in ("footnote", "endnote", "comment")
    ]
    data = word(
        paragraph("Rent", *marks) + paragraph("End.", run("Secret", "<w:vanish/>")),
        footnotes=f'<w:footnote w:id="7">{paragraph("Monthly.")}</w:footnote>',
        endnotes=f'<w:endnote w:id="7">{paragraph("In euros.")}</w:endnote>',
        comments=f'<w:comment w:id="7" w:author="Ann">{paragraph("Too high.")}</w:comment>',
        header=paragraph("Draft ", DELETED),
        footer=paragraph(field("PAGE", "1")) + paragraph("Acme"),
    )
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    for area in (b"wordprocessingml", b"officeDocument") if strict else ():
        old, new = b"schemas.openxmlformats.org/%b/2006" % area, b"purl.oclc.org/ooxml/" + area
        parts = {name: part.replace(old, new) for name, part in parts.items()}
    [(_, text)], warnings = loaded(tmp_path / "a.docx", zipped(parts))
    assert text.split("\n\n") == [
        "Header: Draft",
        "Footer: Acme",
        "Rent[1][2]",
        "[1] Monthly.",
        "[2] In euros.",
        "Comment by Ann: Too high.",
        "End.",
    ]
    assert warnings == ["its hidden text is left out"]


def test_a_word_table_with_merged_cells_and_a_picture(tmp_path):
    document = docx.Document()
    table = document.add_table(4, 3)
    for first, last, text in [(0, 3, "Year"), (1, 2, "Sales"), (6, 9, "2025")]:
        table._cells[first].merge(table._cells[last]).text = text
    for at, text in {4: "Tea", 5: "Jam", 7: "1", 8: "2", 10: "3", 11: "4"}.items():
        table._cells[at].text = text
    Image.new("L", (9, 9)).save(picture := io.BytesIO(), "png")
    document.add_picture(picture)
    wanted = "| Year | Sales / Tea | Sales / Jam |\n|-|-|-|\n| 2025 | 1 | 2 |\n| 2025 | 3 | 4 |"
    found = loaded(tmp_path / "a.docx", saved(document))
    assert found == ([({}, wanted)], ["1 picture is not read"])


def test_a_damaged_part_is_not_passed_over(tmp_path):
    with pytest.raises(inferna.InvalidArgumentError, match=r"damaged: word/footnotes\.xml"):
        texts(tmp_path / "a.docx", word(paragraph("Text."), footnotes="<w:footnote>"))


def test_powerpoint(tmp_path):
    deck = pptx.Presentation()
    first, _, third = (deck.slides.add_slide(deck.slide_layouts[kind]) for kind in (5, 6, 6))
    first.shapes.title.text = "Plan"
    first.notes_slide.notes_text_frame.text = "Speak slowly."
    third.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text_frame.text = "Grouped."
    table = third.shapes.add_table(2, 2, 0, 0, 9, 9).table
    for cell, text in zip(table.iter_cells(), "ab12", strict=True):
        cell.text = text
    assert loaded(tmp_path / "a.pptx", saved(deck)) == (
        [
            ({"slide": 1}, "## Plan\n\n> Notes: Speak slowly."),
            ({"slide": 3}, "Grouped.\n\n| a | b |\n|-|-|\n| 1 | 2 |"),
        ],
        [],
    )


def workbook(rows, name="Sheet1"):
    book = openpyxl.Workbook()
    book.active.title = name
    for cells in rows:
        book.active.append(cells)
    return book, book.active


def by_row(path, book):
    found, warnings = loaded(path, saved(book))
    return [(place.get("row"), text) for place, text in found], warnings


def test_excel_shows_values_as_its_cells_do(tmp_path):
    rows = [["Due", "Rate", "Fee", "Code"], [datetime.date(2025, 3, 1), 0.15, 1200.5, 7]]
    book, sheet = workbook(rows, "Loans")
    for cell, form in {"B2": "0%", "C2": '"$"#,##0.00', "D2": "000"}.items():
        sheet[cell].number_format = form
    sheet["B2"].comment = Comment("Fixed.", "Ann")
    book.create_sheet("Empty")
    book.create_sheet("Sheet3")["C9"] = "Alone."
    assert loaded(tmp_path / "a.xlsx", saved(book))[0] == [
        (
            {"sheet": "Loans", "row": 2},
            "sheet: Loans\nDue: 2025-03-01\nRate: 15%\nFee: $1,200.50\nCode: 007",
        ),
        ({"sheet": "Loans", "row": 2}, "sheet: Loans\nB2: Comment: Fixed."),
        ({"sheet": "Sheet3", "row": 9}, "Alone."),
    ]


def test_a_sheet_with_a_title_merged_cells_and_two_tables(tmp_path):
    rows = [[], ["Rain"], [], ["Town", "mm"], [None, "May", "June"], ["Ayr", 1, 2], [None, 3, 4]]
    book, sheet = workbook([*rows, [], ["Ely", 5, 6], [], ["Item", "Cost"], ["Tea", 9]])
    for cells in ("A2:C2", "A4:A5", "B4:C4", "A6:A7"):
        sheet.merge_cells(cells)
    assert by_row(tmp_path / "a.xlsx", book)[0] == [
        (2, "Rain"),
        (6, "Town: Ayr\nmm / May: 1\nmm / June: 2"),
        (7, "Town: Ayr\nmm / May: 3\nmm / June: 4"),
        (9, "Town: Ely\nmm / May: 5\nmm / June: 6"),
        (12, "Item: Tea\nCost: 9"),
    ]


@pytest.mark.parametrize(
    ("rows", "wanted"),
    [
        ("a,b;;x,1;;y,2", ["a: x, b: 1", "a: y, b: 2"]),
        ("By,Ann;a,b,c;x,y,z;u,v,w", ["By | Ann", "a: x, b: y, c: z", "a: u, b: v, c: w"]),
        ("a,b;x,1;;c,2023;y,2", ["a: x, b: 1", "c: y, 2023: 2"]),
        ("a,b;x,1;;y,absent;z,2", ["a: x, b: 1", "y | absent", "y | absent, z | 2"]),
        ("*a,b;x,1;;y,absent;z,2", ["a: x, b: 1", "a: y, b: absent", "a: z, b: 2"]),
        ("a,b;x,y;;*c,d;u,v", ["a: x, b: y", "c: u, d: v"]),
        ("*Size,10;Bolt,5", ["Size: Bolt, 10: 5"]),
        ("Name,Ann;Age,30;Town,Ayr", ["Name | Ann", "Age | 30", "Town | Ayr"]),
        ("apples;pears", ["apples", "pears"]),
    ],
)
def test_names_are_given_only_on_evidence(tmp_path, rows, wanted):
    """A row that starts with a star is bold."""
    book, sheet = workbook([])
    for number, line in enumerate(rows.split(";"), 1):
        for column, text in enumerate(filter(None, line.lstrip("*").split(",")), 1):
            cell = sheet.cell(number, column, int(text) if text.isdigit() else text)
            cell.font = Font(bold=line.startswith("*"))
    found, warnings = by_row(tmp_path / "a.xlsx", book)
    assert [text.replace("\n", ", ") for _, text in found] == wanted and not warnings


def test_a_gap_that_may_start_a_table_is_reported(tmp_path):
    found, [warning] = by_row(
        tmp_path / "a.xlsx", workbook(map(list, ["ab", "cd", "", "ef", "gh"]))[0]
    )
    assert found[1] == (4, "a: e\nb: f") and "row 4 is read as more of the table" in warning


def test_what_a_sheet_hides_or_lacks_is_reported(tmp_path):
    book, sheet = workbook([["a", "pay", "b"], ["x", 1, 2], ["y", 3, 4], ["z", 5, "=C3*2"]])
    sheet.row_dimensions[2].hidden = sheet.column_dimensions["B"].hidden = True
    book.create_sheet("Secret").sheet_state = "hidden"
    assert by_row(tmp_path / "a.xlsx", book) == (
        [(3, "a: y\nb: 4"), (4, "a: z")],
        [
            "sheet Sheet1: 1 hidden row is not read",
            "sheet Sheet1: 1 hidden column is not read",
            "its hidden sheets are not read: Secret",
            "1 of its formulas have no stored result; open and save it",
        ],
    )


def test_cells_far_apart_and_a_long_text_in_many_cells(tmp_path):
    book, sheet = workbook([["a"]])
    sheet["XFD1048576"] = "b"
    assert by_row(tmp_path / "a.xlsx", book)[0] == [(1, "a"), (1048576, "b")]
    with pytest.raises(inferna.InvalidArgumentError, match="characters for each byte"):
        texts(tmp_path / "a.xlsx", saved(workbook([["long " * 6000]] * 999)[0]))


def test_no_cell_of_any_sheet_is_lost(tmp_path):
    rng = random.Random(0)
    for _ in range(100):
        book, sheet = workbook([])
        values = set()
        for number in range(100, 100 + rng.randint(1, 30)):
            cell = sheet.cell(rng.randint(1, 9), rng.randint(1, 7))
            if cell.value is None:
                cell.value = rng.choice([number, f"v{number}"])
                values.add(str(cell.value))
        text = "\n".join(texts(tmp_path / "a.xlsx", saved(book)))
        assert not [value for value in values if value not in text]


NOTE = "<office:annotation><dc:creator>Ann</dc:creator><text:p>Why?</text:p></office:annotation>"


def test_open_document_text(tmp_path):
    body = (
        "<text:tracked-changes><text:changed-region><text:deletion><text:p>Old.</text:p>"
        "</text:deletion></text:changed-region></text:tracked-changes>"
        f'<text:h text:outline-level="1">Lease</text:h><text:p>Pay {NOTE}now<text:note text:id="n">'
        "<text:note-citation>1</text:note-citation><text:note-body><text:p>Cash.</text:p>"
        "</text:note-body></text:note></text:p>"
    )
    data = open_document("text", body, master="<style:header><text:p>Draft</text:p></style:header>")
    assert texts(tmp_path / "a.odt", data) == [
        "Header: Draft\n\n# Lease\n\nPay now[1]\n\n[1] Cash.\n\nComment by Ann: Why?"
    ]


def test_open_document_slides(tmp_path):
    frame = "<draw:frame {}><draw:text-box><text:p>{}</text:p></draw:text-box></draw:frame>".format
    notes = f"<presentation:notes>{frame('', 'Smile.')}</presentation:notes>"
    pages = [frame("", "Body.") + frame('presentation:class="title"', "Plan"), "", notes + NOTE]
    body = "".join(f"<draw:page>{page}</draw:page>" for page in pages)
    assert loaded(tmp_path / "a.odp", open_document("presentation", body))[0] == [
        ({"slide": 1}, "## Plan\n\nBody."),
        ({"slide": 3}, "> Notes: Smile.\n\nComment by Ann: Why?"),
    ]


def test_open_document_sheets(tmp_path):
    def line(*cells, how=""):
        inside = "".join(f"<table:table-cell>{cell}</table:table-cell>" for cell in cells)
        return f"<table:table-row {how}>{inside}</table:table-row>"

    a, b, one = (f"<text:p>{text}</text:p>" for text in "ab1")
    rows = line("", how='table:number-rows-repeated="3"') + line(a, b)
    rows += line(one, a, how='table:visibility="collapse"') + line(one, NOTE + one)
    rows += line("", how='table:number-rows-repeated="1048000"')
    body = f'<table:table table:name="Sheet1">{rows}</table:table><table:table table:name="B"/>'
    place = {"sheet": "Sheet1", "row": 6}
    assert loaded(tmp_path / "a.ods", open_document("spreadsheet", body)) == (
        [(place, "a: 1\nb: 1"), (place, "Comment by Ann: Why?")],
        ["sheet Sheet1: 1 hidden row is not read"],
    )


def test_repeats_cannot_multiply_a_file(tmp_path):
    cell = '<table:table-cell table:number-columns-repeated="999">'
    cell += "<text:p>a</text:p></table:table-cell>"
    rows = f'<table:table-row table:number-rows-repeated="999">{cell}</table:table-row>'
    with pytest.raises(inferna.InvalidArgumentError, match="repeats its cells"):
        texts(tmp_path / "a.odt", open_document("text", f"<table:table>{rows}</table:table>"))


def test_rich_text(tmp_path):
    source = (
        r"{\rtf1\ansi\ansicpg1252{\fonttbl{\f0 Arial;}}{\header\pard Draft\par}"
        r"\pard Caf\'e9 {\i costs} {\deleted 9}{\v hidden}10{\super 2} \u8364?"
        r"{\*\atnauthor Ann}{\*\annotation Dear.}\par"
        r"\trowd\cellx1\cellx2\intbl a\cell b\cell\row\trowd\cellx1\cellx2\intbl 1\cell 2\cell\row}"
    )
    assert texts(tmp_path / "a.rtf", source) == [
        "Header: Draft\n\nCafé costs 10^2 €[1]\n\n[1] Comment: Dear.\n\n| a | b |\n|-|-|\n| 1 | 2 |"
    ]
