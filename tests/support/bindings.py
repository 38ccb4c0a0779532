"""The public API of the bindings, read from their sources so that it needs none of their tools."""

import re

from . import ROOT

BINDINGS = ROOT / "bindings"


def _code(path):
    """Without comments, and with each list of parameters on one line."""
    text = re.sub(r"/\*.*?\*/|//[^\n]*", "", path.read_text("utf-8"), flags=re.DOTALL)
    text = re.sub(r"\(\n((?:.*,\n)+)\s*", lambda found: f"({' '.join(found[1].split())} ", text)
    return text.replace(", )", ")")


def _members(code, block, member):
    """Each block's first line, and each of its members after its name."""
    for found in re.finditer(rf"^({block})\s*\{{$(.*?)^\}}", code, re.DOTALL | re.MULTILINE):
        yield found[1]
        for line in re.findall(rf"^\s+({member})[;,]?$", found[3], re.MULTILINE):
            yield f"{found[2]}: {line}"


def _c():
    code = _code(BINDINGS / "c" / "inferna.h")
    yield from re.findall(r"^(#define \w+ \d+|\w.*(?=;$))", code, re.MULTILINE)
    yield from _members(code, r"(?:typedef struct|enum) (\w+)", r"\w.*?")


def _node():
    for path in (BINDINGS / "node").glob("*.d.ts"):
        code = _code(path)
        yield from re.findall(r"(?ms)^export ((?:type|function) .*?);$", code)
        yield from _members(code, r"(?:export|declare) (?:class|interface) (\w+)[^\n{]*", r"\S.*?")


def _go():
    for path in (BINDINGS / "go").glob("*.go"):
        code = re.sub("`.*`", "", _code(path))
        yield from re.findall(r"^(func (?:\([^)]*\) )?[A-Z].*?) \{(?: .*)?$", code, re.MULTILINE)
        yield from re.findall(r"^type [A-Z].*[^{\n]$|(?<=^\t)Err\w+ Code = \d+", code, re.MULTILINE)
        yield from _members(code, r"type ([A-Z]\w*)[^\n{]* struct", r"[A-Z].*")


def _php():
    for path in (BINDINGS / "php" / "src").glob("*.php"):
        text = path.read_text("utf-8")
        if "@internal\n */\nfinal" not in text:
            member = r"(?:public(?! function number)|case) [^\n{]*?(?=(?: \{)?[;,]?$)(?: \{)?"
            yield from _members(_code(path), r"(?:\w+ class|enum) (\w+)[^\n{]*", member)


def public_api():
    for language, read in {"c": _c, "node": _node, "go": _go, "php": _php}.items():
        yield from (f"{language} {' '.join(line.removesuffix(' {').split())}" for line in read())
