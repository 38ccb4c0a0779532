"""Diffusion models of seeded weights, as the tests make them."""

import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parents[1] / "tests"
_MAKE = """
import pathlib, sys
from support import diffusion
getattr(diffusion, sys.argv[1])(pathlib.Path(sys.argv[2]))
"""


def seeded(kind: str, path: Path) -> Path:
    subprocess.run([sys.executable, "-c", _MAKE, kind, path], cwd=TESTS, check=True)
    return path
