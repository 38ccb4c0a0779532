"""A Word document as Markdown, with its tracked changes accepted."""

from collections.abc import Iterator

from .._documents import Document, Omission, Part
from . import blocks, leftovers
from .file import File
from .package import Element, Package, attribute, every, local, made, remove
from .text import counted


def read(file: File) -> Iterator[Part]:
    package = Package(file)
    main = package.main("word/document.xml")
    body = package.xml(main)
    comments = {
        attribute(each, "id"): leftovers.comment(attribute(each, "author"), leftovers.lines(each))
        for name in package.related(main, "comments")
        for each in every(package.xml(name), "comment")
    }
    stories = [body, *map(package.xml, package.related(main, "footnotes", "endnotes"))]
    margins = [
        (kind.title(), package.xml(name))
        for kind in ("header", "footer")
        for name in package.related(main, kind)
    ]
    hidden = symbols = 0
    for root in stories + [root for _, root in margins]:
        _accept_changes(root)
        hidden += _remove_hidden(root)
        symbols += len(every(root, "sym"))
        _spell_out(root)
    for root in stories:
        _place_comments(root, comments)
    document = blocks.parse(package.saved(), "docx")
    writer = blocks.Writer(document)
    shown = [line for root in stories for line in leftovers.lines(root)]
    shown += [*comments.values(), *leftovers.drawn(package, main)]
    texts = [
        leftovers.margins(margins),
        leftovers.completed(writer.markdown(document.blocks), shown),
    ]
    for name in package.related(main, "aFChunk"):
        for part in file.inner(name, package.read(name)):
            if isinstance(part, Omission):
                yield part
            else:
                texts.append(part.text)
    yield Document("\n\n".join(filter(None, texts)), markdown=True)
    yield from writer.omissions()
    yield from counted(len(every(body, "OLEObject", "objectEmbed")), "embedded object")
    yield from counted(symbols, "symbol")
    if hidden:
        yield Omission("its hidden text is left out")


def _is_on(flag: Element) -> bool:
    return flag is not None and attribute(flag, "val") not in ("0", "false", "off")


def _accept_changes(root: Element) -> None:
    for change in every(root, "del", "moveFrom", "cellDel"):
        holder = change.getparent()
        remove(
            holder.getparent()
            if holder is not None and local(holder) in ("trPr", "tcPr")
            else change
        )
    for former in every(root, "rPrChange", "pPrChange"):
        remove(former)


def _remove_hidden(root: Element) -> int:
    runs = [flag.getparent().getparent() for flag in every(root, "vanish") if _is_on(flag)]
    runs = [run for run in runs if run is not None and local(run) == "r" and every(run, "t")]
    for run in runs:
        remove(run)
    return len(runs)


def _spell_out(root: Element) -> None:
    """Writes as text what Word draws from other markup."""
    for hyphen in every(root, "noBreakHyphen"):
        hyphen.getparent().replace(hyphen, made(hyphen, "t", text="-"))
    raised = (each for each in every(root, "vertAlign") if attribute(each, "val") == "superscript")
    blocks.raise_numbers((each.getparent().getparent() for each in raised), "{*}t")
    for field in every(root, "ffData"):
        if (box := field.find("{*}checkBox")) is not None:
            state = [*box.findall("{*}checked"), box.find("{*}default")][0]
            value = "☒ " if _is_on(state) else "☐ "
        elif entries := every(field, "listEntry"):
            chosen = [*every(field, "result"), *every(field, "default")]
            at = int(attribute(chosen[0], "val", "0")) if chosen else 0
            value = attribute(entries[min(at, len(entries) - 1)], "val")
        else:
            continue
        field.getparent().getparent().addprevious(made(field, "r", "t", text=value))


def _place_comments(root: Element, comments: dict[str, str]) -> None:
    """Each goes after the paragraph that it is about."""
    for mark in reversed(every(root, "commentReference")):
        paragraph = next(mark.iterancestors("{*}p"), None)
        if paragraph is not None and (text := comments.pop(attribute(mark, "id"), "")):
            paragraph.addnext(made(mark, "p", "r", "t", text=text))
