"""Finishes a GPU wheel: `gpu_wheel.py BACKEND WHEEL FOLDER`.

Its version gets a local label such as `+vulkan`, so that pip tells it from the others. On Linux it
takes the loader of Vulkan or OpenCL with it, and depends on NVIDIA's packages for cuBLAS.
"""

import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

# ROCm's and oneAPI's libraries take gigabytes, and are left to the machine.
_REPAIRED = {"cuda", "opencl", "vulkan"}
_FROM_NVIDIA = ["libcublas*", "libcudart*"]


def _run(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True)


def _use_nvidias_packages(root: Path) -> tuple[str, list[str]]:
    """Returns the label and the requirements. A toolkit on the loader's path also serves."""
    [module] = root.glob("inferna/_native*.so")
    [major] = re.findall(r"libcublas\.so\.(\d+)", _run("patchelf", "--print-needed", module))
    if int(major) < 13:
        suffix, folders = f"-cu{major}", ["cublas", "cuda_runtime"]
    else:
        suffix, folders = f"~={major}.0", [f"cu{major}"]
    for program in (module, *root.glob("inferna/sd/bin/*")):
        up = "../" * len(program.parent.relative_to(root).parts)
        places = ":".join(f"$ORIGIN/{up}nvidia/{folder}/lib" for folder in folders)
        _run("patchelf", "--add-rpath", places, program)
    return f"cuda{major}", [f"nvidia-{name}{suffix}" for name in ("cublas", "cuda-runtime")]


def _label(root: Path, label: str, requirements: list[str]) -> None:
    [folder] = root.glob("*.dist-info")
    added = "".join(f"\nRequires-Dist: {requirement}" for requirement in requirements)
    text = (folder / "METADATA").read_text(encoding="utf-8")
    text = re.sub(r"^Version: .+$", rf"\g<0>+{label}{added}", text, count=1, flags=re.MULTILINE)
    (folder / "METADATA").write_text(text, encoding="utf-8")
    folder.rename(folder.with_name(f"{folder.stem}+{label}.dist-info"))


def finish(backend: str, wheel: Path, folder: Path) -> None:
    with TemporaryDirectory() as work:
        if sys.platform == "linux" and backend in _REPAIRED:
            excluded = [f"--exclude={name}" for name in _FROM_NVIDIA]
            _run(sys.executable, "-m", "auditwheel", "repair", *excluded, "-w", work, wheel)
            [wheel] = Path(work).glob("*.whl")
        _run(sys.executable, "-m", "wheel", "unpack", "--dest", Path(work, "unpacked"), wheel)
        [root] = Path(work, "unpacked").iterdir()
        label, requirements = backend, list[str]()
        if sys.platform == "linux" and backend == "cuda":
            label, requirements = _use_nvidias_packages(root)
        _label(root, label, requirements)
        folder.mkdir(parents=True, exist_ok=True)
        for earlier in folder.glob("inferna-*.whl"):
            earlier.unlink()
        print(_run(sys.executable, "-m", "wheel", "pack", "--dest-dir", folder, root), end="")


if __name__ == "__main__":
    finish(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
