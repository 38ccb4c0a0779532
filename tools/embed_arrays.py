"""Copies a folder of C++ whose headers are byte arrays, leaving the arrays to the assembler.

usage: embed_arrays.py SOURCE TARGET
"""

import re
import shutil
import sys
from pathlib import Path

_ARRAY = re.compile(r"static const unsigned char (\w+)\[\] = \{([^}]*)\};\s*")
_HEADER = """\
asm(".pushsection .rodata\\n{name}: .incbin \\"{name}.bin\\"\\n.popsection");
extern "C" __attribute__((visibility("hidden"))) const unsigned char {name}[{size}];
"""


def embed(source: Path, target: Path) -> None:
    target.mkdir(exist_ok=True)
    for path in source.iterdir():
        if match := _ARRAY.fullmatch(path.read_text(encoding="utf-8")):
            name = match[1]
            data = bytes.fromhex(match[2].replace("0x", "").replace(",", " "))
            (target / f"{name}.bin").write_bytes(data)
            (target / path.name).write_text(_HEADER.format(name=name, size=len(data)))
        else:
            shutil.copyfile(path, target / path.name)


if __name__ == "__main__":
    embed(*map(Path, sys.argv[1:]))
