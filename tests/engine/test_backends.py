"""What a build says about its back ends. `gpu.py` tests a build that has one."""

import os
import shutil
import subprocess

import inferna
import pytest
from inferna._internal import build_config
from inferna._seeded import speech, text
from inferna.rag import Embedder
from inferna.sd import SDContext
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


def test_every_kind_of_model_refuses_a_device_that_is_not_there(tiny_file, tmp_path):
    whisper = speech.whisper(tmp_path / "whisper.bin", "F16")
    for kind, file in [
        (inferna.LLM, tiny_file),
        (Embedder, tiny_file),
        (inferna.Transcriber, whisper),
    ]:
        kind(file, devices=["cpu"]).close()
        with pytest.raises(inferna.InvalidArgumentError, match=r'devices: "GPU9" is none of .*CPU'):
            kind(file, devices="CPU,GPU9")
    with pytest.raises(inferna.InvalidArgumentError, match="GPU9"):
        SDContext(tiny_file, devices="GPU9")
    assert "GPU9" in cli("serve", "-m", tiny_file, "--device", "GPU9", "--port", 0).stderr


def test_an_estimate_says_which_experts_to_leave_on_the_cpu(tmp_path):
    sizes = text.Sizes(layers=8, inner=1024, experts=16, kind="Q8_0")
    file = text.qwen3_moe(sizes).write(tmp_path / "experts.gguf")
    experts = 16 * 3 * 1024 * 256 * 34 / 32 / (1 << 20)

    def estimate(free):
        return inferna.estimate_gpu_layers(file, 512 + free, n_ctx=256, n_batch=32)

    whole = estimate(1000)
    assert (whole.n_gpu_layers, whole.n_cpu_moe) == (9, None)
    # One more layer's experts go, to make room for those that the GPU borrows.
    tight = estimate(whole.gpu_memory_mb - 2.5 * experts)
    assert (tight.n_gpu_layers, tight.n_cpu_moe) == (6, 4)
