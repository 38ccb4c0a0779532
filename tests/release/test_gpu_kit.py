"""How GPU wheels are named, and how a kit unpacks itself."""

import runpy
import subprocess
import sys
import zipfile

import pytest
from support import ROOT


def test_a_gpu_wheel_has_its_back_end_in_its_version(tmp_path):
    plain = tmp_path / "inferna-0.1.0"
    (plain / "inferna-0.1.0.dist-info").mkdir(parents=True)
    for name, text in {
        "METADATA": "Metadata-Version: 2.4\nName: inferna\nVersion: 0.1.0\n\nVersion: text\n",
        "WHEEL": "Wheel-Version: 1.0\nTag: cp311-abi3-linux_x86_64\n",
    }.items():
        (plain / "inferna-0.1.0.dist-info" / name).write_text(text)
    subprocess.run([sys.executable, "-m", "wheel", "pack", "-d", tmp_path, plain], check=True)
    [wheel] = tmp_path.glob("*.whl")
    runpy.run_path(ROOT / "tools/gpu_wheel.py")["finish"]("rocm", wheel, tmp_path / "rocm")
    with zipfile.ZipFile(tmp_path / "rocm/inferna-0.1.0+rocm-cp311-abi3-linux_x86_64.whl") as made:
        metadata = made.read("inferna-0.1.0+rocm.dist-info/METADATA").decode()
    assert metadata.endswith("\nVersion: 0.1.0+rocm\n\nVersion: text\n")


@pytest.mark.parametrize("harm", [lambda part: part.unlink(), lambda part: part.write_text("x")])
def test_a_missing_or_damaged_part_is_named(tmp_path, monkeypatch, harm):
    monkeypatch.syspath_prepend(ROOT)
    write_parts = runpy.run_path(ROOT / "tools/gpu_kit.py")["write_parts"]
    write_parts(ROOT / "benches/results", tmp_path, part_bytes=200)
    parts = sorted(tmp_path.glob("kit.tar.gz.*"))
    assert len(parts) > 2 and max(part.stat().st_size for part in parts) == 200
    harm(parts[1])
    result = subprocess.run([tmp_path / "run.sh"], capture_output=True, text=True)
    assert result.returncode == 1 and "kit.tar.gz.01: FAILED" in result.stdout
    assert not (tmp_path / "kit").exists()
