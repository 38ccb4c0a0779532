"""Rewrites a part of a Word file as what it shows, where anydoc would read it otherwise."""

from copy import deepcopy

from . import blocks
from .package import Element, attribute, every, local, made, remove

# The font Symbol has Greek letters and signs in the places of Latin ones.
_SYMBOL = str.maketrans(
    "abcdefghijklmnopqrstuvwxyzDFGLPQSWXY\xa3\xb3\xb4\xb8\xb9\xbb\xa5\xae\xac\xb7\xd6\xe5",
    "αβχδεφγηιϕκλμνοπθρστυϖωξψζΔΦΓΛΠΘΣΩΞΨ≤≥×÷≠≈∞→←•√∑",  # noqa: RUF001
) | {0xF000 + code: code for code in range(0x20, 0x100)}
_BOXES = {"F0A8": "☐", "F06F": "☐", "F0FE": "☒", "F0FD": "☒", "F078": "☒", "F0FC": "✓"}


def _is_on(flag: Element) -> bool:
    return flag is not None and attribute(flag, "val") not in ("0", "false", "off")


def _unwrap(wrapper: Element, inside: Element) -> None:
    for child in list(inside if inside is not None else ()):
        wrapper.addprevious(child)
    remove(wrapper)


def apply_styles(root: Element, styles: Element) -> None:
    """Copies what a style says of numbering, hiding and raising to each place that uses it."""
    wanted = ("{*}pPr/{*}numPr[{*}ilvl]", "{*}rPr/{*}vanish", "{*}rPr/{*}vertAlign")
    settings = {
        attribute(style, "styleId"): [each for path in wanted for each in style.findall(path)[:1]]
        for style in every(styles, "style")
    }
    for use in every(root, "pStyle", "rStyle"):
        holder = use.getparent()
        for setting in settings.get(attribute(use, "val"), ()):
            is_complete = local(setting) != "numPr" or setting.find("{*}numId") is not None
            is_its_kind = setting.getparent().tag == holder.tag and len(setting) < 3
            if is_complete and is_its_kind and holder.find(setting.tag) is None:
                holder.append(deepcopy(setting))


def accept_changes(root: Element) -> None:
    for former in every(root, "rPrChange", "pPrChange"):
        remove(former)
    # A paragraph runs on into the next if its end was deleted, or if it is only a drop capital.
    ends = [
        *root.iterfind(".//{*}pPr/{*}rPr/{*}del"),
        *root.iterfind(".//{*}pPr/{*}rPr/{*}moveFrom"),
    ]
    ends += [
        each for each in every(root, "framePr") if attribute(each, "dropCap", "none") != "none"
    ]
    unended = {next(each.iterancestors("{*}p"), None) for each in ends}
    for change in every(root, "del", "moveFrom", "cellDel"):
        holder = change.getparent()
        is_whole = holder is not None and local(holder) in ("trPr", "tcPr")
        remove(holder.getparent() if is_whole else change)
    for paragraph in reversed(every(root, "p") if unended else []):
        following = paragraph.getnext() if paragraph in unended else None
        if following is not None and local(following) == "p":
            at = following.find("{*}pPr") is not None
            following[at:at] = [child for child in paragraph if local(child) != "pPr"]
            remove(paragraph)


def remove_hidden(root: Element) -> int:
    runs = [flag.getparent().getparent() for flag in every(root, "vanish") if _is_on(flag)]
    runs = [run for run in runs if run is not None and local(run) == "r" and every(run, "t")]
    for run in runs:
        remove(run)
    return len(runs)


def unwrap_rows(root: Element) -> None:
    for wrapper in every(root, "sdt", "customXml"):
        if (table := wrapper.getparent()) is not None and local(table) == "tbl":
            _unwrap(wrapper, wrapper.find("{*}sdtContent") if local(wrapper) == "sdt" else wrapper)


def spell_out(root: Element) -> int:
    """Writes as text what Word draws from other markup. Returns how many symbols it could not."""
    for font in every(root, "rFonts"):
        if attribute(font, "ascii") == "Symbol":
            for text in font.getparent().getparent().findall("{*}t"):
                text.text = _from_symbol(text.text or "")
    for mark in every(root, "noBreakHyphen", "sym", "ruby"):
        if text := _shown_as(mark):
            mark.getparent().replace(mark, made(mark, "t", text=text))
    raised = (each for each in every(root, "vertAlign") if attribute(each, "val") == "superscript")
    blocks.raise_numbers((each.getparent().getparent() for each in raised), "{*}t")
    for field in every(root, "ffData"):
        if value := _chosen(field):
            field.getparent().getparent().addprevious(made(field, "r", "t", text=value))
    return len(every(root, "sym"))


def _from_symbol(text: str) -> str:
    # Its letters may be stored in the private area, and then take two steps.
    return text.translate(_SYMBOL).translate(_SYMBOL)


def _shown_as(mark: Element) -> str:
    if local(mark) == "sym":
        font, code = attribute(mark, "font"), attribute(mark, "char", "20").upper()
        if font == "Symbol":
            return _from_symbol(chr(int(code, 16)))
        return _BOXES.get(code, "") if font == "Wingdings" else ""
    if local(mark) == "ruby":
        base, gloss = (every(mark.find(f"{{*}}{name}"), "t") for name in ("rubyBase", "rt"))
        return "{}({})".format(*("".join(t.text or "" for t in each) for each in (base, gloss)))
    return "-"


def _chosen(field: Element) -> str:
    if (box := field.find("{*}checkBox")) is not None:
        return "☒ " if _is_on([*box.findall("{*}checked"), box.find("{*}default")][0]) else "☐ "
    if entries := every(field, "listEntry"):
        chosen = [*every(field, "result"), *every(field, "default")]
        at = int(attribute(chosen[0], "val", "0")) if chosen else 0
        return attribute(entries[min(at, len(entries) - 1)], "val")
    return ""
