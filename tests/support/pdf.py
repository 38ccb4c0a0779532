"""Makes PDFs, and reads them back."""

import pymupdf
import pytest
from inferna.rag import Document, PDFLoader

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


def own_font(text):
    page = (pdf := pymupdf.open()).new_page(width=400, height=100)
    font = page.insert_font("own", fontbuffer=pymupdf.Font("tiro").buffer)
    page.insert_text((20, 40), text, fontname="own")
    return pdf, font


def write_pdf(path, *pages, **settings):
    with typed(*pages) as pdf:
        pdf.save(path, **settings)
    return path
