"""What a build says about its back ends. `gpu.py` tests a build that has one."""

import os
import shutil
import subprocess

import inferna
import pytest
from inferna._internal import build_config
from support import ROOT, cli, output
from support.selection import skip_for_lack_of


def test_the_build_is_described_alike_everywhere():
    found = build_config.backend()
    assert found["cpu"]["enabled"] and found["cpu"]["devices"]
    built = {name for name in found if build_config.backend_enabled(name.upper())}
    [line] = [line for line in output(cli("info")).splitlines() if line.startswith("back ends")]
    assert {name for name in found if name in line} == built
    assert build_config.backend_enabled("hip") == found["rocm"]["enabled"]
    with pytest.raises(inferna.InvalidArgumentError, match="none of cpu, cuda"):
        build_config.backend_enabled("cudda")


@pytest.mark.parametrize(
    ("flags", "env", "program", "advice"),
    [
        (["--features=cuda"], {}, "nvcc", "CUDA toolkit, and nvcc was not found"),
        (["--features=sycl"], {}, "icpx", "setvars.sh"),
        ([], {"GGML_VULKAN": "1"}, "", "turn on the Cargo feature `vulkan`"),
    ],
)
@pytest.mark.slow
def test_a_missing_toolkit_is_named(tmp_path_factory, flags, env, program, advice):
    if shutil.which(program) or "CUDA_PATH" in os.environ:
        skip_for_lack_of("a back end whose toolkit is absent")
    target = tmp_path_factory.getbasetemp() / "target"
    command = ["cargo", "check", "-p", "inferna-backends", "--target-dir", target, *flags]
    result = subprocess.run(command, cwd=ROOT, env=os.environ | env, capture_output=True, text=True)
    assert result.returncode and advice in result.stderr
