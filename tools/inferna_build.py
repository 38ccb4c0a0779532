"""The build backend: maturin, with CMake, Ninja and libclang taken from PyPI.

Run as a script, it runs any command with those tools: `python tools/inferna_build.py cargo test`.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from maturin import (
    build_editable,
    build_sdist,
    build_wheel,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]


def _use_build_tools() -> None:
    env = os.environ
    env["PATH"] = os.pathsep.join([env.get("PATH", ""), str(Path(sys.executable).parent)])
    env["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"
    if os.name != "nt":
        env.setdefault("CMAKE_GENERATOR", "Ninja")
    clang = importlib.util.find_spec("clang")
    if "LIBCLANG_PATH" in env or not (clang and clang.origin):
        return
    env["LIBCLANG_PATH"] = str(Path(clang.origin).parent / "native")
    # That libclang comes without stddef.h and the like, so it borrows the compiler's.
    if compiler := shutil.which("cc"):
        headers = subprocess.check_output([compiler, "-print-file-name=include"], text=True)
        env.setdefault("BINDGEN_EXTRA_CLANG_ARGS", f"-I{headers.strip()}")


def _follow_moved_tools() -> None:
    """CMake records where it and Ninja are, and pip deletes them after each isolated build."""
    target = Path(os.environ.get("CARGO_TARGET_DIR") or Path(__file__).parents[1] / "target")
    for cache in target.glob("*/build/llama-cpp-sys-2-*/out/build/CMakeCache.txt"):
        text = cache.read_text(encoding="utf-8", errors="replace")
        tools = re.findall(r"^CMAKE_(?:COMMAND|MAKE_PROGRAM):\w+=(.+)$", text, re.MULTILINE)
        if not all(map(shutil.which, tools)):
            command = ["cmake", "-UCMAKE_MAKE_PROGRAM", str(cache.parent)]
            subprocess.run(command, stdout=subprocess.DEVNULL, check=False)


_use_build_tools()
_follow_moved_tools()

if __name__ == "__main__":
    sys.exit(subprocess.call(sys.argv[1:]))
