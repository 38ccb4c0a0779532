"""Drawing: each mode and option has its effect, and pictures come and go in every form."""

import asyncio
import io

import inferna
import numpy as np
import PIL.Image
import pytest
from inferna import sd
from inferna._specs import IMAGE
from support import DATA, cli, diffusion, output
from support.diffusion import CAT, REFERENCE, psnr

SMALL = {"width": 64, "height": 64, "seed": 1}
# Four squares of colour.
SQUARES = np.kron(
    np.uint8([[[200, 40, 40], [40, 200, 40]], [[40, 40, 200], [200, 200, 40]]]),
    np.ones((32, 32, 1), np.uint8),
)


@pytest.fixture(scope="module")
def context(sdxs):
    with sd.SDContext(sdxs, **SMALL) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def usual(context):
    return context.generate(CAT, sample_steps=3)[0]


def opened(path):
    return PIL.Image.open(io.BytesIO(path.read_bytes()))


def same(one, other):
    return np.array_equal(one, other)


def test_the_reference_picture(sd15):
    assert (
        psnr(sd.text_to_image(sd15, CAT, **REFERENCE), sd.SDImage(DATA / "sd15_cat_seed42.png"))
        >= 40
    )


@pytest.mark.full
def test_the_reference_picture_from_our_conversion(sd15, diffusion_folder):
    expected, converted = sd.SDImage(DATA / "sd15_cat_seed42.png"), diffusion_folder / "sd15.gguf"
    assert output(cli("sd", "convert", "-m", sd15, "-o", converted)) == str(converted)
    with sd.SDContext(converted, **REFERENCE) as context:
        assert context.family == "SD 1.x"
        assert psnr(context.generate(CAT)[0], expected) >= 40
        assert psnr(context.generate("a photo of a dog")[0], expected) < 30
    converted.unlink()


def test_a_picture_one_pixel_high_is_redrawn_or_refused(context):
    [picture] = context.generate(CAT, init_image=PIL.Image.new("L", (65_535, 1)))
    assert (picture.width, picture.height) == (64, 64)
    with pytest.raises(inferna.InvalidArgumentError, match=r"init_image: .* limit for a side"):
        context.generate(CAT, init_image=PIL.Image.new("L", (40_000_000, 1)))


def test_one_seed_gives_one_picture_and_a_batch_counts_up(context, usual):
    first, second = context.generate(CAT, sample_steps=3, batch_count=2)
    assert same(first, usual) and (first.seed, second.seed) == (1, 2)
    assert same(second, context.generate(CAT, sample_steps=3, seed=2)[0])
    [fresh], [other] = context.generate(CAT, seed=-1), context.generate(CAT, seed=-1)
    assert fresh.seed != other.seed and same(fresh, context.generate(CAT, seed=fresh.seed)[0])


@pytest.mark.parametrize(
    "option",
    [
        {"negative_prompt": "a dog"},
        {"sample_steps": 2},
        {"cfg_scale": 3},
        {"sample_method": "DPM++2M"},
        {"scheduler": "karras"},
        {"rng": "cpu"},
        {"eta": 0.5},
        {"clip_skip": 2},
    ],
    ids=lambda option: next(iter(option)),
)
def test_an_option_changes_the_picture(context, usual, option):
    assert psnr(context.generate(CAT, **{"sample_steps": 3} | option)[0], usual) < 45


@pytest.mark.parametrize(
    "option",
    [
        {"wtype": "Q8_0"},
        {"flash_attn": True},
        {"conv_direct": True},
        {
            "use_mmap": True,
            "offload_to_cpu": True,
            "vae_on_cpu": True,
            "clip_on_cpu": True,
            "n_threads": 1,
        },
    ],
    ids=lambda option: next(iter(option)),
)
@pytest.mark.full
def test_another_way_to_compute_gives_nearly_the_picture(sdxs, usual, option):
    picture = sd.text_to_image(sdxs, CAT, sample_steps=3, **SMALL, **option)
    assert psnr(picture, usual) > 25
    assert "wtype" not in option or not same(picture, usual)


@pytest.mark.full
def test_tiles_are_decoded_one_by_one(context):
    seen = []
    size = {"width": 320, "height": 64}
    [tiled] = context.generate(CAT, vae_tiling=True, on_progress=lambda *a: seen.append(a), **size)
    assert max(total for phase, _, total in seen if phase == "decoding") > 1
    assert psnr(tiled, context.generate(CAT, **size)[0]) > 25


@pytest.mark.full
def test_low_strength_stays_closer_to_the_source(sd15, tmp_path):
    plain = diffusion.plain_autoencoder(tmp_path / "plain.safetensors", sd15)
    with sd.SDContext(sd15, taesd_path=plain, sample_steps=8, cfg_scale=1, seed=1) as context:
        low, high = (context.generate(CAT, init_image=SQUARES, strength=s)[0] for s in (0.1, 0.6))
    assert psnr(low, SQUARES) > 20 and psnr(high, SQUARES) < psnr(low, SQUARES) - 6


def test_inpainting_keeps_what_is_not_masked(context):
    mask = np.zeros((64, 64), bool)
    mask[:, 32:] = True
    request = {"init_image": SQUARES, "sample_steps": 3}
    painted = context.generate(CAT, mask_image=mask, **request)[0].to_numpy()
    assert same(painted[:, :32], SQUARES[:, :32]) and psnr(painted[:, 32:], SQUARES[:, 32:]) < 20
    # The model too sees what is kept.
    assert not same(painted[:, 32:], context.generate(CAT, **request)[0].to_numpy()[:, 32:])


@pytest.mark.full
def test_a_lora_acts_by_its_scale_and_leaves_no_trace(context, usual, tmp_path):
    file = diffusion.lora(tmp_path / "style.safetensors")

    def draw(lora):
        return context.generate(CAT, sample_steps=3, lora=lora)[0]

    assert same(draw({file: 0}), usual)
    assert psnr(draw({file: 4}), usual) < psnr(draw(file), usual) < 50
    assert same(draw(None), usual)
    foreign = diffusion.lora(tmp_path / "foreign.safetensors", "down_blocks_9_attentions_9")
    with pytest.raises(
        inferna.InvalidArgumentError, match=r"lora: .*foreign.* no weights that fit"
    ):
        draw(foreign)


@pytest.mark.full
def test_a_controlnet_follows_its_hint(sd15, diffusion_folder):
    def load(file):
        return sd.SDContext(sd15, control_net_path=file, sample_steps=1, cfg_scale=1, **SMALL)

    with load(
        diffusion.grown(load, diffusion_folder / "control.safetensors", {"x": (1,)})
    ) as context:
        free, ignored, guided, again, turned = (
            context.generate(CAT, **request)[0]
            for request in (
                {},
                {"control_image": SQUARES, "control_strength": 0},
                {"control_image": SQUARES},
                {"control_image": SQUARES},
                {"control_image": SQUARES[::-1]},
            )
        )
    assert same(ignored, free) and same(again, guided)
    assert psnr(guided, free) < 40 and not same(turned, guided)


@pytest.mark.full
def test_an_editing_model_works_from_its_reference(sd15, diffusion_folder):
    folder, unet = diffusion_folder / "pix2pix", "unet/diffusion_pytorch_model.safetensors"
    diffusion.write(folder / unet, diffusion.SHAPES[unet] | {"conv_in.weight": (320, 8, 3, 3)})
    for part in ("vae", "text_encoder"):
        (folder / part).symlink_to(sd15 / part)
    with sd.SDContext(folder, sample_steps=1, cfg_scale=1, seed=1) as context:
        [one], [other] = (context.generate(CAT, ref_images=[r]) for r in (SQUARES, SQUARES[::-1]))
        assert (context.family, one.width) == ("Instruct-Pix2Pix", 64) and psnr(one, other) < 45
        with pytest.raises(inferna.InvalidArgumentError, match=r"ref_images: .* needs a picture"):
            context.generate(CAT)
    (folder / unet).unlink()


def test_upscaling_multiplies_the_size(tmp_path, usual):
    model = diffusion.esrgan(tmp_path / "esrgan.safetensors")
    with sd.Upscaler(model) as upscaler:
        larger = asyncio.run(upscaler.aupscale(usual))
        assert (upscaler.factor, larger.width, larger.parameters) == (4, 256, usual.parameters)
    sd.SDImage(np.tile(SQUARES[:21], (1, 3, 1))[:, :139]).save(tmp_path / "wide.png")
    output(cli("sd", "upscale", "-m", model, "-i", tmp_path / "wide.png", "-o", tmp_path / "o.jpg"))
    assert opened(tmp_path / "o.jpg").size == (556, 84)


def test_progress_and_previews_count_the_steps_of_a_batch(context):
    phases, previews = [], []
    callbacks = {
        "on_progress": lambda *a: phases.append(a),
        "on_preview": lambda *a: previews.append(a),
    }
    asyncio.run(context.agenerate(CAT, sample_steps=2, batch_count=2, **callbacks))
    assert sorted({(d, t) for phase, d, t in phases if phase == "sampling"}) == [
        (n, 4) for n in range(5)
    ]
    assert phases[-1][0] == "decoding"
    assert [(step, image.width) for step, image in previews] == [(n, 8) for n in (1, 2, 3, 4)]


@pytest.mark.full
def test_a_starting_picture_of_any_size_is_resized(sdxs):
    picture = sd.image_to_image(sdxs, np.zeros((217, 333, 3), np.uint8), CAT)
    assert (picture.width, picture.height) == (320, 192)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"width": 500, "height": 300}, "width: .* nearest size to 500×300 is 512×320"),  # noqa: RUF001
        ({"sample_method": "eular"}, "sample_method: must be one of euler, "),
        ({"sample_step": 3}, "sample_step: .* did you mean sample_steps"),
        ({"sample_steps": 0}, "sample_steps: must be from 1"),
        ({"negative_prompt": "a dog", "cfg_scale": 1}, "negative_prompt: has no effect"),
        ({"negative_prompt": "<lora:style:1>"}, "negative_prompt: .* use the lora option"),
        ({"eta": 1, "sample_method": "euler"}, "eta: is not used by euler"),
        ({"strength": 0.5}, "strength: is only for"),
        ({"mask_image": SQUARES}, "mask_image: needs init_image"),
        ({"control_image": SQUARES}, "control_image: needs a ControlNet"),
        ({"ref_images": [SQUARES]}, "ref_images: .* does not edit"),
        ({"guidance": 2}, "guidance: is not used by SDXS"),
        ({"video_frames": 5}, "video_frames: is only for video"),
        ({"init_image": b"text"}, "init_image: is not a PNG"),
        (
            {"init_image": SQUARES.astype(float)},
            "init_image: an array of float64 must be from 0 to 1",
        ),
        ({"wtype": "q8_0"}, "wtype: is fixed"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(context, request_, message):
    with pytest.raises(inferna.InvalidArgumentError, match=f"^{message}"):
        context.generate(CAT, **request_)


@pytest.mark.parametrize("prompt", ["a cat, (fluffy:1.2)", "一只猫"])
def test_a_png_carries_its_parameters(context, tmp_path, prompt):
    [picture] = context.generate(prompt, negative_prompt="a dog", cfg_scale=2.5)
    picture.save(tmp_path / "cat.PNG")
    text = opened(tmp_path / "cat.PNG").text["parameters"]
    assert text == picture.parameters == sd.SDImage(tmp_path / "cat.PNG").parameters
    assert text.startswith(
        f"{prompt}\nNegative prompt: a dog\nSteps: 1, Sampler: Euler a, Schedule type: Uniform, "
        "CFG scale: 2.5, Seed: 1, Size: 64x64, Model hash: "
    )


def test_pictures_are_read_upright_and_in_rgb(tmp_path):
    def saved(image, format, **settings):
        file = io.BytesIO()
        image.save(file, format, **settings)
        return file.getvalue()

    upright, exif = PIL.Image.fromarray(SQUARES[:48]), PIL.Image.Exif()
    exif[0x0112] = 6
    turned = saved(upright.rotate(90, expand=True), "JPEG", exif=exif, quality=100, subsampling=0)
    (tmp_path / "猫.webp").write_bytes(saved(upright, "WEBP", lossless=True))
    sources = [
        turned,
        PIL.Image.open(io.BytesIO(turned)),
        tmp_path / "猫.webp",
        upright,
        SQUARES[:48] / 255,
    ]
    for source in [*sources, io.BytesIO(saved(upright.convert("RGBA"), "PNG"))]:
        assert psnr(sd.SDImage(source), SQUARES[:48]) > 40
    grey = upright.convert("L")
    assert same(sd.SDImage(saved(grey, "PNG")), grey.convert("RGB"))
    assert same(sd.SDImage(np.zeros((2, 2, 4), np.uint8)), np.full((2, 2, 3), 255))


def test_pictures_are_written_in_each_form(tmp_path):
    picture = sd.SDImage(SQUARES)
    assert same(picture.to_pil(), SQUARES) and same(sd.SDImage(picture._repr_png_()), SQUARES)
    for name in ("a.jpg", "a.webp", "a.bmp", "new/a.gif"):
        picture.save(tmp_path / name)
        assert psnr(opened(tmp_path / name).convert("RGB"), SQUARES) > 35
    with pytest.raises(inferna.InvalidArgumentError, match="format: must be png"):
        picture.save(tmp_path / "a.tiff")


def test_a_video_saves_as_an_animation_or_as_frames(tmp_path):
    video = sd.SDVideo([SQUARES, SQUARES[::-1], SQUARES[:, ::-1]], fps=10)
    for name in ("v.gif", "v.png"):
        video.save(tmp_path / name)
        with PIL.Image.open(tmp_path / name) as file:
            file.seek(1)
            assert (file.n_frames, file.info["duration"]) == (3, 100)
            assert same(file.convert("RGB"), video[1])
    video.save(tmp_path / "frames")
    assert same(sd.SDImage(tmp_path / "frames" / "frame-0002.png"), video[2])
    assert "image/gif" in video._repr_html_()
    with pytest.raises(inferna.InvalidArgumentError, match="format: must be gif"):
        video.save(tmp_path / "v.mp4")


def test_the_command_line(sdxs, usual, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    common = ["-m", sdxs, "-p", CAT, "--seed", 1]
    assert output(
        cli("sd", "txt2img", *common, "-W", 64, "-H", 64, "--steps", 3, "-b", 2)
    ).split() == ["output-1.png", "output-2.png"]
    assert same(sd.SDImage("output-1.png"), usual)
    sd.SDImage(np.zeros((64, 64), bool)).save("mask.png")
    style = diffusion.lora(tmp_path / "style.safetensors")
    output(
        cli(
            "sd",
            "inpaint",
            *common,
            "-i",
            "output-1.png",
            "--mask",
            "mask.png",
            "--lora",
            f"{style}:0.5",
        )
    )
    assert (
        same(sd.SDImage("output.png"), usual)
        and 'Lora: "style:0.5"' in sd.SDImage("output.png").parameters
    )
    assert output(cli("sd", "txt2img", *common, "-W", 64, "-H", 64)) == "output-3.png"
    assert "euler_a" in output(cli("sd", "info")) and "SDXS" in output(
        cli("sd", "info", "-m", sdxs)
    )
    for arguments, message in [
        (["video", *common], "makes pictures, not video"),
        (["txt2img", *common, "-o", "a.txt"], "--output: must end in"),
    ]:
        result = cli("sd", *arguments)
        assert result.returncode == 1 and message in result.stderr


def test_every_option_has_a_flag():
    modes = ("txt2img", "inpaint", "video")
    flags = "".join(output(cli("sd", mode, "--help-all")) for mode in modes)
    assert [name for name in IMAGE.names if "--" + name.replace("_", "-") not in flags] == []
