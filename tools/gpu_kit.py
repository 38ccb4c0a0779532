"""Packs a GPU wheel with all that checks it and races it on a machine that has no network.

`python -m tools.gpu_kit BACKEND PYTHON_VERSION...` reads dist/BACKEND and writes dist/kit-BACKEND.
"""

import hashlib
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

from benches import peer_source

_ROOT = Path(__file__).parents[1]
PART_BYTES = 50 << 20
_NO_CACHES = shutil.ignore_patterns("__pycache__")
# What llama-server's build does not read.
_UNUSED = {".git", "docs", "examples", "media", "models", "tests"}
# Every machine has its own of these, which suit its loader.
_SYSTEM_LIBRARY = re.compile(r"/lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")


def _output(*command: str | Path, stdin: str = "") -> str:
    return subprocess.check_output(command, input=stdin, text=True)


def _add_wheels(kit: Path, wheel: Path, pythons: list[str]) -> None:
    """cuBLAS is left out, since it is large and a machine with nvcc has it."""
    needs = tomllib.loads((_ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (kit / "requirements.txt").write_text("\n".join(needs) + "\n")
    machine = wheel.stem.rsplit("-", 1)[1].split(".")[0].split("_", 3)[3]
    platforms = [f"--platform={tag}_{machine}" for tag in ("manylinux_2_28", "manylinux2014")]
    for version in pythons:
        command = ["download", "--quiet", "--only-binary=:all:", f"--python-version={version}"]
        _output(sys.executable, "-m", "pip", *command, *platforms, f"-d{kit}/wheels", "pip", *needs)
    shutil.copy(wheel, kit)


def _add_peer(kit: Path) -> None:
    source = peer_source.source()

    def unused(folder: str, names: list[str]) -> set[str]:
        return _UNUSED.intersection(names) if Path(folder) == source else set()

    shutil.copytree(source, kit / "peer" / source.relative_to(peer_source.CACHE), ignore=unused)


def _add_vulkan_sdk(sdk: Path) -> None:
    """The shader compiler, the headers and the loader, which a driver does not bring."""
    headers = [
        "vulkan/vulkan.h",
        "vk_video/vulkan_video_codecs_common.h",
        "spirv/unified1/spirv.hpp",
    ]
    probe = "".join(f"#include <{header}>\n" for header in headers)
    found = _output("c++", "-M", "-xc++", "-", stdin=probe).split()
    for header in headers:
        top = header.split("/")[0]
        place = next(path.removesuffix(header) for path in found if path.endswith(header))
        shutil.copytree(Path(place, top), sdk / "include" / top)
    for name in ("bin", "lib"):
        (sdk / name).mkdir()
    compiler = shutil.copy(str(shutil.which("glslc")), sdk / "bin")
    for library in re.findall(r"=> (/\S+)", _output("ldd", compiler)):
        if not _SYSTEM_LIBRARY.search(library):
            shutil.copy(library, sdk / "lib")
    shutil.copy(_output("cc", "-print-file-name=libvulkan.so.1").strip(), sdk / "lib")
    (sdk / "lib/libvulkan.so").symlink_to("libvulkan.so.1")
    # llama.cpp asks CMake for this package, and then takes the headers from beside Vulkan's.
    package = sdk / "share/cmake/SPIRV-Headers/SPIRV-HeadersConfig.cmake"
    package.parent.mkdir(parents=True)
    package.write_text("add_library(SPIRV-Headers::SPIRV-Headers INTERFACE IMPORTED)\n")


def write_parts(kit: Path, folder: Path, part_bytes: int = PART_BYTES) -> None:
    """Cuts an archive of `kit` into parts, and writes the script, which holds their checksums."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    sums: list[str] = []
    with TemporaryDirectory() as work:
        with tarfile.open(Path(work, "whole"), "w:gz", compresslevel=6) as archive:
            archive.add(kit, "kit")
        with Path(work, "whole").open("rb") as whole:
            while part := whole.read(part_bytes):
                name = f"kit.tar.gz.{len(sums):02}"
                (folder / name).write_bytes(part)
                sums.append(f"{hashlib.sha256(part).hexdigest()}  {name}")
    script = (_ROOT / "tools/gpu_kit.sh").read_text().replace("@SUMS@", "\n".join(sums))
    (folder / "run.sh").write_text(script)
    (folder / "run.sh").chmod(0o755)


def main(backend: str, *pythons: str) -> None:
    [wheel] = (_ROOT / "dist" / backend).glob("*.whl")
    folder = _ROOT / "dist" / f"kit-{backend}"
    with TemporaryDirectory() as work:
        kit = Path(work)
        _add_wheels(kit, wheel, list(pythons))
        shutil.copytree(_ROOT / "benches", kit / "benches", ignore=_NO_CACHES)
        _add_peer(kit)
        if backend == "vulkan":
            _add_vulkan_sdk(kit / "vulkan")
        write_parts(kit, folder)
    for file in sorted(folder.iterdir()):
        print(f"{file.relative_to(_ROOT)}: {file.stat().st_size / (1 << 20):.1f} MiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
