"""Builds the C library into a prefix, or the native module into the Node.js package.

python tools/build_bindings.py c PREFIX
python tools/build_bindings.py node
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BINDINGS = ROOT / "bindings"
HEADER = BINDINGS / "c" / "inferna.h"
_SUFFIX = "dylib" if sys.platform == "darwin" else "so"


def compiled(example: str, *flags: str) -> Path:
    """With the whole workspace's features, so that the engines are not compiled again."""
    cargo = ["cargo", "build", "--release", "--workspace", "--locked", "--example", example, *flags]
    subprocess.run([sys.executable, ROOT / "tools/inferna_build.py", *cargo], cwd=ROOT, check=True)
    target = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
    return target / "release" / "examples" / f"lib{example}.{_SUFFIX}"


def _replace(source: Path, target: Path) -> None:
    """Writing into a library would crash the programs that have it loaded."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.copy(source, target)


def install_c(prefix: Path) -> Path:
    """Returns the library's path."""
    prefix = prefix.resolve()
    [abi] = re.findall(r"#define INFERNA_ABI_VERSION (\d+)", HEADER.read_text("utf-8"))
    name = f"libinferna.{abi}.dylib" if _SUFFIX == "dylib" else f"libinferna.so.{abi}"
    _replace(compiled("inferna_shared"), library := prefix / "lib" / name)
    link = library.with_name(f"libinferna.{_SUFFIX}")
    link.unlink(missing_ok=True)
    link.symlink_to(name)
    _replace(HEADER, prefix / "include" / HEADER.name)
    workspace = tomllib.loads((ROOT / "Cargo.toml").read_text("utf-8"))["workspace"]
    text = (BINDINGS / "c" / "inferna.pc.in").read_text("utf-8")
    text = text.replace("@VERSION@", workspace["package"]["version"])
    text = text.replace("@PREFIX@", str(prefix).replace(" ", "\\ "))
    (prefix / "lib" / "pkgconfig").mkdir(exist_ok=True)
    (prefix / "lib" / "pkgconfig" / "inferna.pc").write_text(text, "utf-8")
    return library


def build_node() -> None:
    module = compiled("inferna_node", "--features=inferna-node/addon")
    _replace(module, BINDINGS / "node" / "inferna.node")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["c", prefix]:
            install_c(Path(prefix))
        case ["node"]:
            build_node()
        case _:
            sys.exit(__doc__)
