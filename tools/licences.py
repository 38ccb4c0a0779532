"""Gathers the licences of the engines, and of the crates that are built into our programs."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

_PROGRAMS = {"inferna-py", "inferna-server", "inferna-sd-worker"}
_NOTICE = re.compile(r"licen[sc]e|copying|copyright|notice|unlicense", re.IGNORECASE)
# Libraries of one file, inside the engines, which carry their notice in a comment.
_HEADERS = {"json.hpp", "miniaudio.h", "miniz.h", "stb_image.h", "zip.h", "sgemm.cpp"}
_COMMENT = re.compile(r"/\*.*?\*/|(?:^//[^\n]*\n)+", re.DOTALL | re.MULTILINE)
_TERMS = re.compile(r"Permission is hereby granted|SPDX-FileCopyrightText|PROVIDED \"AS IS\"")


def _linked(root: Path) -> list[dict[str, Any]]:
    command = "cargo metadata --locked --format-version 1 --filter-platform host-tuple"
    metadata = json.loads(subprocess.check_output(command.split(), cwd=root))
    packages = {package["id"]: package for package in metadata["packages"]}
    nodes = {node["id"]: node["deps"] for node in metadata["resolve"]["nodes"]}
    found = [key for key, package in packages.items() if package["name"] in _PROGRAMS]
    for key in found:
        for needed in nodes[key]:
            if needed["pkg"] not in found and any(not k["kind"] for k in needed["dep_kinds"]):
                found.append(needed["pkg"])
    return [packages[key] for key in sorted(found) if packages[key]["source"]]


def _notice(path: Path) -> str:
    is_whole = _NOTICE.match(path.name) and path.suffix not in (".rs", ".cmake")
    if not path.is_file() or not (is_whole or path.name in _HEADERS):
        return ""
    text = path.read_text(encoding="utf-8", errors="replace")
    return (text if is_whole else "".join(filter(_TERMS.search, _COMMENT.findall(text)))).strip()


def write(root: Path, target: Path) -> None:
    crates = []
    holders = defaultdict(list)
    for package in _linked(root):
        name = package["name"]
        folder = Path(package["manifest_path"]).parent
        source = f"https://crates.io/crates/{name}/{package['version']}"
        crates.append(f"{name} ({package['license']}): {source}")
        for path in sorted(folder.rglob("*")):
            if text := _notice(path):
                holders[text].append(f"{name}/{path.relative_to(folder).as_posix()}")
    parts = ["inferna is built from these crates, whose source is at these addresses.", *crates]
    parts += [f"\n{'=' * 80}\n{', '.join(files)}\n\n{text}" for text, files in holders.items()]
    target.write_text("\n".join(parts) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write(Path(__file__).resolve().parents[1], Path(sys.argv[1]))
