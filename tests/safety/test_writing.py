"""Whatever happens while a file is stored, the earlier one survives."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import inferna
import pytest
from inferna._files import unused
from support import ROOT, python
from support.selection import needs
from support.writers import Writers


@pytest.fixture(scope="module")
def writers(tmp_path_factory):
    return Writers(tmp_path_factory.mktemp("inputs"))


@needs("Linux, to preload a library", sys.platform == "linux")
@pytest.mark.slow
def test_each_write_sync_and_rename_may_fail(tmp_path):
    library, inputs, out = tmp_path / "faults.so", tmp_path / "inputs", tmp_path / "out"
    source = ROOT / "tests" / "support" / "faults.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    code = """
        import sys, tempfile
        from support.writers import Writers, fail_each_call
        for name in (*Writers.WHOLE, "index.db", "rows.jsonl"):
            count = fail_each_call(tempfile.mkdtemp(dir=sys.argv[1]), sys.argv[2], name)
            assert count >= 3, (name, count)
    """
    inputs.mkdir()
    out.mkdir()
    env = os.environ | {"LD_PRELOAD": str(library), "PYTHONPATH": str(ROOT / "tests")}
    result = python(code, inputs, out, env=env)
    assert result.returncode == 0, result.stderr[-2000:]


@pytest.mark.parametrize("name", Writers.WHOLE)
def test_a_private_file_stays_private_and_a_link_stays_a_link(writers, tmp_path, name):
    link, real = tmp_path / name, tmp_path / "real"
    real.touch(0o600)
    link.symlink_to("real")
    writers.write(link, 0)
    assert link.is_symlink() and real.stat().st_size and real.stat().st_mode & 0o777 == 0o600
    assert set(tmp_path.iterdir()) == {link, real}


@pytest.mark.parametrize("name", Writers.WHOLE)
def test_writers_of_one_path_leave_one_whole_file(writers, tmp_path, name):
    path, versions = tmp_path / name, []
    for version in (0, 1):
        writers.write(path, version)
        versions.append(writers.read(path))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda version: writers.write(path, version), [0, 1] * 4))
    assert writers.read(path) in versions and list(tmp_path.iterdir()) == [path]


def test_a_name_that_we_choose_is_never_one_that_is_taken(tmp_path):
    for text in "abc":
        with unused(tmp_path / "output.png") as path:
            path.write_text(text)
    with pytest.raises(inferna.InfernaError), unused(tmp_path / "output.png"):
        raise inferna.InfernaError
    found = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert found == {"output.png": "a", "output-2.png": "b", "output-3.png": "c"}
