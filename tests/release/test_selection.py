"""The test suite cannot pass by not running."""

import os
import subprocess
import sys

import pytest
from support import ROOT

TESTS = """
import pytest
from support.selection import skip_for_lack_of

def test_lack(): skip_for_lack_of("a GPU")
def test_other(): pytest.importorskip("not_installed")
"""


@pytest.mark.parametrize(("ci", "summary"), [("true", "1 failed, 1 skipped"), ("", "2 skipped")])
@pytest.mark.slow
def test_an_unexpected_skip_fails_in_ci(tmp_path, ci, summary):
    (tmp_path / "text").mkdir()
    (tmp_path / "text" / "test_skips.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "-c", ROOT / "pyproject.toml", "text"]
    result = subprocess.run(
        [*command, "-p", "no:cacheprovider"],
        cwd=tmp_path,
        env=os.environ | {"CI": ci},
        capture_output=True,
        text=True,
    )
    assert f"= {summary} in " in result.stdout
