"""The build backend: maturin, with CMake, Ninja and libclang taken from PyPI.

It first builds the image worker into the package. Run as a script, it runs Cargo or maturin with
those tools, as in `python tools/inferna_build.py cargo test`; `--worker` first builds the worker.
Variables such as `GGML_CUDA=1` become Cargo features.
"""

import filecmp
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import licences
import maturin
from maturin import (
    build_sdist,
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

_ROOT = Path(__file__).resolve().parents[1]
_TARGET = Path(os.environ.get("CARGO_TARGET_DIR") or _ROOT / "target")
_SWITCHES = {"rocm": "GGML_HIP"} | {
    name: f"GGML_{name.upper()}" for name in ("cuda", "metal", "opencl", "sycl", "vulkan")
}
_BACKENDS = [
    name
    for name, switch in _SWITCHES.items()
    if os.environ.get(switch, "").upper() not in ("", "0", "OFF", "FALSE", "NO")
]
_FEATURES = [f"--features={name}" for name in _BACKENDS]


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


def _trim_engines() -> None:
    """CMake records its toolchain file's path, so that is kept with the build, not the checkout."""
    ours = _ROOT / "tools" / "engines.cmake"
    copy = _TARGET.resolve() / "engines.cmake"
    if not (copy.exists() and filecmp.cmp(ours, copy, shallow=False)):
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(ours, copy)
    os.environ.setdefault("CMAKE_TOOLCHAIN_FILE", copy.as_posix())
    os.environ["INFERNA_EMBED_ARRAYS"] = f"{sys.executable};{_ROOT / 'tools' / 'embed_arrays.py'}"
    os.environ.setdefault("WHISPER_DONT_GENERATE_BINDINGS", "1")


def _use_backends() -> None:
    env = os.environ
    env["MATURIN_PEP517_ARGS"] = " ".join([env.get("MATURIN_PEP517_ARGS", ""), *_FEATURES])
    if {"cuda", "rocm"} & {*_BACKENDS}:
        # The module is a shared library, and Cargo's -fPIC reaches only the C and C++ compilers.
        env.setdefault("CMAKE_POSITION_INDEPENDENT_CODE", "ON")
    if "cuda" in _BACKENDS and (nvcc := shutil.which("nvcc")):
        env.setdefault("CUDA_PATH", str(Path(nvcc).resolve().parents[1]))
    if "cuda" in _BACKENDS and "CUDA_PATH" in env:
        # The engines' own build scripts look for the toolkit only in its usual places.
        toolkit = Path(env["CUDA_PATH"])
        env["PATH"] += f"{os.pathsep}{toolkit / 'bin'}"
        env.setdefault("CUDA_LIBRARY_PATH", str(toolkit))
        folders = [*toolkit.glob("targets/*/lib"), *toolkit.glob("targets/*/lib/stubs")]
        folders += map(Path, filter(None, [env.get("LIBRARY_PATH")]))
        env["LIBRARY_PATH"] = os.pathsep.join(map(str, folders))
    if "cuda" in _BACKENDS and env.get("INFERNA_SHARED_CUBLAS"):
        _hide_static_cublas()
    if "sycl" in _BACKENDS:
        env.setdefault("CMAKE_C_COMPILER", "icx")
        env.setdefault("CMAKE_CXX_COMPILER", "icpx")
        env["RUSTFLAGS"] = f"{env.get('RUSTFLAGS', '')} -Clinker=icpx -Clink-arg=-fsycl"


def _hide_static_cublas() -> None:
    """llama.cpp's crate would link 700 MB of cuBLAS into the module. It finds these first."""
    root = _TARGET.resolve() / "no-static-cublas"
    (root / "lib64").mkdir(parents=True, exist_ok=True)
    for name in ("cublas_static", "cublasLt_static", "culibos"):
        (root / "lib64" / f"lib{name}.a").write_bytes(b"!<arch>\n")
    for name, folder in (("CUDA_LIBRARY_PATH", root), ("LIBRARY_PATH", root / "lib64")):
        os.environ[name] = os.pathsep.join(filter(None, [str(folder), os.environ.get(name)]))


def _follow_moved_tools() -> None:
    """CMake records where it and Ninja are, and pip deletes them after each isolated build."""
    for cache in _TARGET.glob("*/build/*-sys-*/out/build/CMakeCache.txt"):
        text = cache.read_text(encoding="utf-8", errors="replace")
        tools = re.findall(r"^CMAKE_(?:COMMAND|MAKE_PROGRAM):\w+=(.+)$", text, re.MULTILINE)
        if not all(map(shutil.which, tools)):
            command = ["cmake", "-UCMAKE_MAKE_PROGRAM", str(cache.parent)]
            subprocess.run(command, stdout=subprocess.DEVNULL, check=False)


def _cargo(arguments: str) -> None:
    command = ["cargo", *arguments.split(), "--release", "--locked", *_FEATURES]
    if status := subprocess.call(command, cwd=_ROOT):
        sys.exit(status)


def _build_worker() -> None:
    """Also gathers the licences, which every package has beside it."""
    if _BACKENDS:
        _cargo("check --package inferna-backends")
    # With the whole workspace's features, the tests find the engine already compiled.
    _cargo("build --workspace --bin inferna-sd-worker")
    licences.write(_ROOT, _ROOT / "python" / "inferna" / "THIRD-PARTY-LICENSES.txt")
    name = "inferna-sd-worker" + (".exe" if os.name == "nt" else "")
    target = _ROOT / "python" / "inferna" / "sd" / "bin" / name
    target.parent.mkdir(exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.copy(_TARGET / "release" / name, target)


def build_wheel(*args: Any, **kwargs: Any) -> str:
    _build_worker()
    return maturin.build_wheel(*args, **kwargs)


def build_editable(*args: Any, **kwargs: Any) -> str:
    _build_worker()
    return maturin.build_editable(*args, **kwargs)


_use_build_tools()
_trim_engines()
_use_backends()
_follow_moved_tools()

if __name__ == "__main__":
    if sys.argv[1] == "--worker":
        del sys.argv[1]
        _build_worker()
    sys.exit(subprocess.call([*sys.argv[1:3], *_FEATURES, *sys.argv[3:]]))
