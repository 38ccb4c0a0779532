"""Our kernels inside real graphs. `crates/inferna-image-kernels` checks each one alone."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from inferna import InfernaError, sd
from support import diffusion
from support.diffusion import CAT, psnr
from support.selection import needs

pytestmark = pytest.mark.usefixtures("needs_avx2")
# Its latents are not square, and are as large as Winograd's kernel needs.
REQUEST = {"width": 128, "height": 64, "seed": 1, "sample_steps": 1, "cfg_scale": 1}
START = np.random.RandomState(0).randint(0, 256, (64, 128, 3), np.uint8)


@pytest.fixture
def under(monkeypatch):
    """Calls a function while new workers get this value of the switch."""

    def call(switch, function, *arguments, **options):
        monkeypatch.setenv("INFERNA_KERNELS", switch)
        return np.asarray(function(*arguments, **options))

    return call


def check_alike(ours, theirs):
    assert 45 < psnr(ours, theirs) < np.inf


def test_the_switch_changes_only_rounding_and_threads_change_nothing(sdxs, under):
    def draw(switch, **options):
        return under(switch, sd.text_to_image, sdxs, CAT, **REQUEST, **options)

    ours = draw("", n_threads=1)
    check_alike(ours, draw("", kernels=False))
    assert psnr(ours, draw("avx2")) > 45
    assert np.array_equal(ours, draw("", n_threads=3))


def test_a_switch_that_means_nothing_is_refused(sdxs, under):
    with pytest.raises(InfernaError, match=r"INFERNA_KERNELS is off, .* only 0 or avx2"):
        under("off", sd.SDContext, sdxs)


def test_an_upscaler_gives_the_same_picture(tmp_path, under):
    model = diffusion.esrgan(tmp_path / "esrgan.safetensors")
    check_alike(*(under(kernels, sd.upscale, model, START[:21, :35]) for kernels in ("", "0")))


@pytest.mark.full
@pytest.mark.parametrize(
    ("load", "request_"),
    [
        ({"flash_attn": True, "conv_direct": True}, {"init_image": START, "sample_steps": 2}),
        ({"use_mmap": True}, {"vae_tiling": True, "width": 320}),
        ({"wtype": "F32"}, {}),
    ],
    ids=["flash", "mapped", "floats"],
)
def test_each_way_to_compute_gives_the_same_picture(sd15, under, load, request_):
    def draw():
        with sd.SDContext(sd15, **load) as context:
            return context.generate(CAT, **REQUEST | request_)[0]

    check_alike(under("", draw), under("0", draw))


@pytest.mark.full
def test_a_controlnet_and_a_lora_give_the_same_picture(sd15, diffusion_folder, under):
    def load(file):
        return sd.SDContext(sd15, control_net_path=file, **REQUEST)

    control = diffusion.grown(load, diffusion_folder / "guide.safetensors", {"x": (1,)})
    shapes = {"down_blocks_0_resnets_0_conv1": [(4, 320, 3, 3), (320, 4, 1, 1)]}
    shapes["down_blocks_1_attentions_0_transformer_blocks_0_attn1_to_v"] = [(4, 640), (640, 4)]
    lora = diffusion.write(
        diffusion_folder / "both.safetensors",
        {
            f"lora_unet_{name}.lora_{side}.weight": shape
            for name, pair in shapes.items()
            for side, shape in zip(("down", "up"), pair, strict=True)
        },
    )

    def draw():
        with load(control) as context:
            # The second step reads the hint that the first has cached.
            return context.generate(CAT, control_image=START, lora=lora, sample_steps=2)[0]

    check_alike(under("", draw), under("0", draw))
    control.unlink()


@pytest.mark.full
@needs("Linux's account of memory", sys.platform == "linux")
def test_they_take_less_memory(sd15, under):
    def peak():
        others = diffusion.workers()
        with sd.SDContext(sd15) as context:
            context.generate(CAT, **REQUEST | {"width": 256, "height": 256})
            [worker] = set(diffusion.workers()) - set(others)
            status = Path(f"/proc/{worker.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0])

    assert under("", peak) < under("0", peak)
