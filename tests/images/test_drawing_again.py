"""A picture's settings read back, other programs' names, and what a prompt may name."""

import asyncio
import hashlib
import logging

import inferna
import numpy as np
import PIL.Image
import pytest
from inferna import sd
from PIL.PngImagePlugin import PngInfo
from safetensors.numpy import save_file
from support import cli, diffusion, output
from support.diffusion import CAT, psnr

SMALL = {"width": 64, "height": 64, "seed": 1}
VECTORS = diffusion.weights("vectors", (2, 768))
same = np.array_equal


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name in ("styles/Ink Wash", "a/twin", "b/twin"):
        diffusion.lora(folder / "loras" / f"{name}.safetensors")
    diffusion.lora(folder / "outside.safetensors")
    (folder / "words").mkdir()
    for name, tensors in {
        "Art": {"emb_params": VECTORS},
        "learned_embeds": {"<toy>": VECTORS.astype(np.float32)},
        "large": {"clip_l": VECTORS, "clip_g": diffusion.weights("g", (2, 1280))},
    }.items():
        save_file(tensors, folder / "words" / f"{name}.safetensors")
    return folder


@pytest.fixture(scope="module")
def context(sdxs, files):
    folders = {"lora_dir": files / "loras", "textual_inversion": files / "words"}
    with sd.SDContext(sdxs, **folders, **SMALL) as loaded:
        yield loaded


def foreign(path, text):
    chunks = PngInfo()
    chunks.add_text("parameters", text)
    PIL.Image.new("RGB", (8, 8)).save(path, pnginfo=chunks)
    return path


def test_a_picture_is_drawn_again_from_its_png_alone(context, sdxs, files, tmp_path, monkeypatch):
    options = {"sample_method": "heun", "rng": "cpu", "clip_skip": 2, "seed": -1}
    options |= {"negative_prompt": "art", "lora": {files / "outside.safetensors": 0.7}}
    old = context.generate("a cat,\n(red:1.2) <lora:ink wash:2>", batch_count=2, **options)[1]
    with sdxs.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:10]
    assert f"Size: 64x64, Model hash: {digest}, Model: sdxs, " in old.parameters
    assert "/" not in old.parameters
    monkeypatch.chdir(tmp_path)
    old.save("old.png")
    new = sd.SDImage(output(cli("sd", "txt2img", "--like", "old.png")))
    assert same(new, old) and new.parameters == old.parameters
    [changed] = context.generate(like=PIL.Image.open(tmp_path / "old.png").copy(), seed=5)
    assert sd.read_settings(changed) == sd.read_settings(old) | {"seed": 5}
    assert not same(changed, old) and sd.read_settings(old)["scheduler"] == "discrete"
    with pytest.raises(inferna.InvalidArgumentError, match="makes pictures, not video"):
        context.generate_video(like=old)


def test_another_programs_png_is_followed_as_far_as_it_can_be(context, tmp_path, caplog):
    text = (
        "a fox\nNegative prompt: blur\nSteps: 2, Sampler: DPM++ 2M{}, Schedule type: Automatic, "
        "CFG scale: 1, Distilled CFG Scale: 3.5, Seed: 7, Size: 64x64, Model hash: 0123456789, "
        "Model: dreamy, Denoising strength: 0.4, ENSD: 31337, Version: v1.10.1"
    )
    options = {"sample_steps": 2, "seed": 7, "sample_method": "dpm++2m", "scheduler": "karras"}
    with caplog.at_level(logging.WARNING):
        [drawn] = context.generate(like=foreign(tmp_path / "a.png", text.format("")))
    assert same(drawn, context.generate("a fox", **options)[0])
    for warning in ("ENSD", "drawn from init_image", "Model hash is 0123456789"):
        assert warning in caplog.text
    with pytest.raises(inferna.InvalidArgumentError, match=r"model_path: .* dreamy 0123456789"):
        sd.text_to_image(like=tmp_path / "a.png")
    other = foreign(tmp_path / "b.png", text.format(" SDE"))
    with pytest.raises(inferna.InvalidArgumentError, match=r"sample_method: .*2m sde"):
        context.generate(like=other)
    assert same(context.generate(like=other, sample_method="dpmpp_2m")[0], drawn)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ('Lora: "{0}/outside.safetensors:1"', "prompt: lora_dir has no LoRA"),
        ("Hires upscale: 2, Hires upscaler: {0}/outside.safetensors", "hires_upscaler: the pic"),
    ],
)
def test_a_png_cannot_name_a_path(context, files, tmp_path, fields, message):
    picture = foreign(tmp_path / "a.png", f"a\nSteps: 1, Size: 64x64, {fields.format(files)}")
    with pytest.raises(inferna.InvalidArgumentError, match=message):
        context.generate(like=picture)


def test_diffusers_names_give_what_ours_give(context):
    start = np.full((64, 64, 3), 90, np.uint8)
    ours = {"sample_steps": 2, "cfg_scale": 1, "init_image": start, "sample_method": "euler_a"}
    theirs = {"num_inference_steps": 2, "guidance_scale": 0, "image": start}
    theirs |= {"num_images_per_prompt": 1, "sample_method": "euler_ancestral"}
    assert same(context.generate(CAT, **ours), context.generate(CAT, **theirs))


def test_a_tag_loads_a_lora_from_the_folder(context, files):
    by_option = context.generate(CAT, lora={files / "outside.safetensors": 4})
    assert same(context.generate(f"{CAT}<lora:a/TWIN:3><lora:a/twin>"), by_option)
    assert not same(context.generate(CAT), by_option)


def test_an_inversion_is_a_word_in_any_precision(context):
    half, full, inside = context.generate(["an ART cat", "an <toy> cat", "an artful cat"])
    assert same(half, full) and not same(half, inside)
    assert "TI: Art" in half.parameters and "TI:" not in inside.parameters


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ("<lora:../outside:1>", {}, "prompt: lora_dir has no LoRA named"),
        ("<lora:ink wesh:1>", {}, "prompt: .* did you mean ink wash"),
        ("<lora:twin:1>", {}, r"prompt: .* may be ./twin\.safetensors or ./twin"),
        ("<hypernet:a:1>", {}, "prompt: names a hypernetwork"),
        ([CAT, "a large cat"], {}, r"textual_inversion: .*large.* another family"),
        ([], {}, "prompt: a list must have"),
        (CAT, {"like": np.zeros((8, 8), np.uint8)}, "like: has no settings"),
        (CAT, {"sample_method": "DPM++ 2M Karras", "scheduler": "ays"}, "sample_method: also"),
        (CAT, {"guidance_scale": 2, "cfg_scale": 3}, "guidance_scale: also sets cfg_scale"),
        (CAT, {"hires_steps": 2}, "hires_steps: needs hires_scale"),
        (CAT, {"hires_scale": 2, "hires_upscaler": "lancos"}, "hires_upscaler: is not latent"),
        (CAT, {"hires_scale": 2, "init_image": [[0]]}, "hires_scale: is only for"),
        (CAT, {"step_cache": "easycache"}, "step_cache: .* use ucache"),
        (CAT, {"step_cache_threshold": 1}, "step_cache_threshold: needs"),
        (CAT, {"high_noise_lora": "a.safetensors"}, "high_noise_lora: needs"),
        (CAT, {"mask_blur": 4}, "mask_blur: needs mask_image"),
    ],
)
def test_a_mistake_is_refused_before_any_work(context, prompt, options, message):
    with pytest.raises(inferna.InvalidArgumentError, match=f"^{message}"):
        context.generate(prompt, **options)


def test_a_second_pass_enlarges_and_is_counted(context):
    seen = []
    options = {"hires_width": 128, "hires_height": 64, "hires_steps": 2, "hires_strength": 0.5}
    pictures = context.generate(
        CAT, batch_count=2, on_progress=lambda *a: seen.append(a), **options
    )
    steps = [(done, total) for phase, done, total in seen if phase == "sampling"]
    assert steps == sorted(steps) and set(steps) == {(done, 6) for done in range(7)}
    assert pictures[1].width == 128 and same(context.generate(like=pictures[1]), pictures[1:])


@pytest.mark.full
def test_each_upscaler_gives_its_own_second_pass(context, tmp_path):
    model = str(diffusion.esrgan(tmp_path / "x4.safetensors"))
    names = ["latent", "Latent (bicubic)", "latent_nearest", "Lanczos", "nearest", model]
    options = {"hires_scale": 2, "hires_strength": 0.1}
    drawn = [context.generate(CAT, hires_upscaler=name, **options)[0] for name in names]
    assert len({picture.to_numpy().tobytes() for picture in drawn}) == len(names)
    assert same(context.generate(like=drawn[-1])[0], drawn[-1])
    with pytest.raises(inferna.InvalidArgumentError, match="hires_upscaler: is not an ESRGAN"):
        context.generate(CAT, hires_upscaler=diffusion.lora(tmp_path / "a.sft"), **options)


@pytest.mark.full
@pytest.mark.parametrize("cache", ["ucache", "spectrum"])
def test_a_step_cache_skips_steps(context, cache, caplog):
    options = {"sample_steps": 16, "sample_method": "euler"}
    with caplog.at_level(logging.DEBUG, "inferna.sd"):
        [cached] = context.generate(CAT, step_cache=cache, **options)
    assert diffusion.skipped_steps(caplog.text) >= 2
    assert 20 < psnr(cached, context.generate(CAT, **options)[0]) < 100


def test_a_masks_edge_is_softened_and_its_area_filled(context):
    source, mask = np.full((64, 64, 3), 200, np.uint8), np.zeros((64, 64), bool)
    mask[:, 32:] = True
    marked = np.where(mask[..., None], 0, source).astype(np.uint8)

    def draw(start, **options):
        return context.generate(CAT, init_image=start, mask_image=mask, **options)[0].to_numpy()

    soft = draw(source, mask_blur=4)
    assert same(soft[:, :20], source[:, :20]) and not same(soft[:, 31], source[:, 31])
    assert same(draw(marked, mask_fill=True), draw(source))


def test_prompts_are_drawn_in_turn_and_laid_out(context, sdxs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prompts.txt").write_text("a dog\r\n\r\n  a 猫\r\n", encoding="utf-16")
    flags = ["-p", CAT, "--prompts", "prompts.txt", "--contact-sheet", "all.png"]
    done = cli("sd", "txt2img", "-m", sdxs, *flags, "-W", 64, "-H", 64, "-s", 1)
    assert output(done).split() == ["output-1.png", "output-2.png", "output-3.png", "all.png"]
    sheet, last = sd.SDImage("all.png").to_numpy(), sd.SDImage("output-3.png")
    assert sheet.shape == (136, 136, 3) and same(sheet[72:, :64], last)
    assert (sheet[72:, 64:] == 255).all()
    assert psnr(asyncio.run(context.agenerate(["a dog", "a 猫"]))[1], last) > 40


def test_a_file_of_prompts_is_not_cut_short(tmp_path):
    (tmp_path / "long.txt").write_text(("a" * 9999 + "\n") * 300)
    result = cli("sd", "txt2img", "-m", "unused", "--prompts", tmp_path / "long.txt")
    assert result.returncode and "limit of 1 MiB" in result.stderr


def test_a_tag_needs_a_folder(sdxs):
    with pytest.raises(inferna.InvalidArgumentError, match=r"prompt: names the LoRA a; .*lora_dir"):
        sd.text_to_image(sdxs, "<lora:a:1>")
