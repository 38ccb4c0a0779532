"""Form fields, notes and attachments, from the dictionaries that a back end has parsed."""

from collections.abc import Callable
from typing import Any

from ._page import Box, Field, Outline, Page

Plain = Callable[[Any], Any]
"""Makes a back end's object a dict, list, str, number or None. What it holds stays as it was."""

HIDDEN = 2 | 32
PASSWORD = 1 << 13
_PUSH_BUTTON = 1 << 16
_MAX_DEPTH = 32
_MAX_NAMES = 100


def add_note(page: Page, kind: str, contents: str, name: str) -> None:
    """`name` is that of the annotation's icon, which for a stamp is what it says."""
    if kind == "Stamp":
        contents = contents or name
    # A pop-up repeats its parent, and a link's contents are never shown.
    if contents.strip() and kind not in ("Popup", "Link"):
        page.notes.append(contents if kind == "FreeText" else f"Note: {contents}")


class Objects:
    def __init__(self, plain: Plain) -> None:
        self._plain = plain

    def get(self, node: Any, *keys: str) -> Any:
        node = self._plain(node)
        for key in keys:
            node = self._plain(node.get(key)) if isinstance(node, dict) else None
        return node

    def items(self, node: Any, *keys: str) -> list[Any]:
        found = self.get(node, *keys)
        return [self._plain(item) for item in found] if isinstance(found, list) else []

    def text(self, node: Any, *keys: str) -> str:
        found = self.get(node, *keys)
        return str(found) if isinstance(found, str | int | float) else ""

    def outline(self, pages: int, catalog: Any) -> Outline:
        names: list[str] = []
        nodes = [self.get(catalog, "Names", "EmbeddedFiles")]
        for _ in range(_MAX_NAMES):
            if nodes:
                names += map(str, self.items(node := nodes.pop(), "Names")[::2])
                nodes += self.items(node, "Kids")
        return Outline(pages, names, bool(self.get(catalog, "AcroForm", "XFA")))

    def annotate(self, page: Page, node: Any, place: Callable[[list[float]], Box]) -> None:
        annotations = self.get(node, "Annots")
        for annotation in annotations if isinstance(annotations, list) else ():
            try:
                self._add(page, self.get(annotation), place)
            except Exception:  # Whatever the library raises, the page's text is still good.
                page.faults.add("a field or a note is damaged")

    def _add(self, page: Page, annotation: Any, place: Callable[[list[float]], Box]) -> None:
        corners = self.items(annotation, "Rect")
        if len(corners) != 4 or int(self.get(annotation, "F") or 0) & HIDDEN:
            return
        box, kind = place(corners), self.text(annotation, "Subtype")
        if min(box.overlap_x(page.box), box.overlap_y(page.box)) < 0:
            return
        if kind == "Widget":
            page.fields += self._fields(annotation, box)
        elif kind == "FileAttachment":
            page.attachments.append(self.text(annotation, "FS", "F"))
        else:
            add_note(page, kind, *(self.text(annotation, key) for key in ("Contents", "Name")))

    def _fields(self, widget: dict[str, Any], box: Box) -> list[Field]:
        field, node = widget, widget
        for _ in range(_MAX_DEPTH):
            if isinstance(node := self.get(node, "Parent"), dict):
                field = node | field
        kind, flags = self.text(field, "FT"), int(self.get(field, "Ff") or 0)
        name, value = self.text(field, "TU") or self.text(field, "T"), self.text(field, "V")
        if kind == "Btn" and not flags & _PUSH_BUTTON:
            state = self.text(widget, "AS") or value
            looks = self.get(widget, "AP", "N")
            is_own = not isinstance(looks, dict) or "BBox" in looks or state in looks
            return [Field(name, state, box, is_own and state not in ("", "Off"))]
        if kind == "Ch":
            pairs = (self.items(option) for option in self.items(field, "Opt"))
            shown = {str(pair[0]): str(pair[1]) for pair in pairs if len(pair) == 2}
            chosen = map(str, self.items(field, "V") or [value])
            return [Field(name, ", ".join(shown.get(one, one) for one in chosen), box)]
        return [Field(name, value, box)] if kind == "Tx" and not flags & PASSWORD else []
