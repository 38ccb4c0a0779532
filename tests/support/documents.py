"""Makes documents, and reads them back."""

import io
import logging
import zipfile

import docx
import pytest
from inferna.rag import RAG, load_document

WORD = " ".join(
    f'xmlns:{prefix}="{name}"'
    for prefix, name in {
        "w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
        "m": "http://schemas.openxmlformats.org/officeDocument/2006/math",
        "mc": "http://schemas.openxmlformats.org/markup-compatibility/2006",
        "r": "http://schemas.openxmlformats.org/officeDocument/2006/relationships",
        "v": "urn:schemas-microsoft-com:vml",
    }.items()
)
_OPEN = " ".join(
    f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for prefix, name in {
        **{name: name for name in ("office", "text", "table", "style", "presentation")},
        "draw": "drawing",
    }.items()
)


def loaded(path, data=None, **options):
    """Each document's place and text, and the warnings."""
    if data is not None:
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
    warnings, handler = [], logging.Handler()
    handler.emit = lambda record: warnings.append(record.getMessage().removeprefix(f"{path}: "))
    logging.getLogger("inferna").addHandler(handler)
    try:
        documents = load_document(path, **options)
    finally:
        logging.getLogger("inferna").removeHandler(handler)
    assert all(document.metadata.pop("source") == str(path) for document in documents)
    return [(document.metadata, document.text) for document in documents], warnings


def texts(path, data=None):
    return [text for _, text in loaded(path, data)[0]]


def _contents(rag):
    """Every chunk, with its scores by meaning and by keywords."""
    query = "the door and the river"
    hits = rag.store.search(query, 9999, 1, 0)
    by_words = {hit.id: round(hit.score, 4) for hit in rag.store.search(query, 9999, 0)}
    found = {(hit.text, *hit.metadata.items()): (hit.score, by_words.get(hit.id)) for hit in hits}
    assert len(found) == len({hit.id for hit in hits}) == len(rag.store)
    return found


def assert_fresh(rag, folder):
    with RAG(rag.store.embedder) as fresh:
        fresh.sync(folder)
        wanted = _contents(fresh).items()
    assert _contents(rag) == {
        key: (pytest.approx(score, abs=2e-3), words) for key, (score, words) in wanted
    }


def zipped(parts):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text, zipfile.ZIP_STORED if name == "mimetype" else None)
    return data.getvalue()


def saved(document):
    document.save(data := io.BytesIO())
    return data.getvalue()


def word(body, **related):
    """A DOCX file. Each keyword is a kind of part, such as `footnotes`, with the XML inside it."""
    with zipfile.ZipFile(io.BytesIO(saved(docx.Document()))) as blank:
        parts = {name: blank.read(name) for name in blank.namelist()}
    parts["word/document.xml"] = f"<w:document {WORD}><w:body>{body}</w:body></w:document>"
    for kind, inside in related.items():
        root = {"header": "hdr", "footer": "ftr"}.get(kind, kind)
        parts[f"word/{kind}.xml"] = f"<w:{root} {WORD}>{inside}</w:{root}>"
        kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
        relation = f'<Relationship Id="{kind}" Type="{kinds}/{kind}" Target="{kind}.xml"/>'
        listing, end = "word/_rels/document.xml.rels", b"</Relationships>"
        parts[listing] = parts[listing].replace(end, relation.encode() + end)
    return zipped(parts)


def open_document(kind, body, styles="", master=""):
    """`kind` is `text`, `spreadsheet` or `presentation`."""
    names = f'{_OPEN} xmlns:dc="http://purl.org/dc/elements/1.1/"'
    return zipped(
        {
            "mimetype": f"application/vnd.oasis.opendocument.{kind}",
            "content.xml": f"<office:document-content {names}><office:automatic-styles>{styles}"
            f"</office:automatic-styles><office:body><office:{kind}>{body}</office:{kind}>"
            "</office:body></office:document-content>",
            "styles.xml": f"<office:document-styles {names}><office:master-styles>"
            f"<style:master-page>{master}</style:master-page></office:master-styles>"
            "</office:document-styles>",
        }
    )
