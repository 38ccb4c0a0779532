"""Hires fix, textual inversion, ControlNets and Wan's two models against diffusers.

Run it by name, as `pipelines.py` is run. SDXL with its ControlNet takes 20 GB of memory.
"""

import gc
import logging
import math

import diffusers as d
import numpy as np
import pipelines
import pytest
import torch
from inferna import InvalidArgumentError, sd
from pipelines import BETAS, START, by_diffusers, by_us, pytestmark, room, seeded  # noqa: F401
from safetensors.torch import save_file
from support import diffusion
from support.diffusion import CAT, psnr


def sd1():
    pipeline = d.StableDiffusionPipeline(
        unet=seeded(d.UNet2DConditionModel, cross_attention_dim=768, sample_size=64),
        vae=pipelines.autoencoder(),
        text_encoder=pipelines.clip(768, 12),
        tokenizer=pipelines.clip_words(),
        scheduler=d.EulerDiscreteScheduler(**BETAS),
        safety_checker=None,
        feature_extractor=None,
    )
    return pipelines.Case(pipeline, {"guidance_scale": 3}, {"guidance_scale": 3})


def saved(family, parent):
    case, folder = family(), parent / family.__name__
    case.pipeline.save_pretrained(folder)
    case.pipeline.to(torch.float32).set_progress_bar_config(disable=True)
    return case, folder


def compare(name, drawn, expected, other):
    """`other` lacks the feature."""
    match, other = psnr(drawn, expected), psnr(other, expected)
    print(f"\n{name}: {match:.1f} dB, and {other:.1f} without")
    assert match >= max(40, other + 6)


@pytest.mark.parametrize(
    ("upscaler", "mode"), [("latent", "bilinear"), ("latent_bicubic", "bicubic")]
)
def test_hires_fix_is_a_second_pass_over_larger_latents(room, upscaler, mode):  # noqa: F811
    case, folder = saved(sd1, room)

    def run(pipeline, **options):
        noise = torch.Generator().manual_seed(42)
        return pipeline(prompt=CAT, generator=noise, **case.theirs, **options)[0]

    first = run(case.pipeline, num_inference_steps=2, output_type="latent", width=64, height=64)
    larger = torch.nn.functional.interpolate(first, (8, 16), mode=mode)
    second = d.StableDiffusionImg2ImgPipeline(**case.pipeline.components)
    expected, other = (
        np.round(
            255 * run(second, image=larger, strength=s, num_inference_steps=5, output_type="np")
        )
        for s in (0.4, 0.6)
    )
    options = {"width": 64, "hires_width": 128, "hires_height": 64, "hires_strength": 0.4}
    compare(
        upscaler, by_us(folder, case.ours | options | {"hires_upscaler": upscaler}), expected, other
    )


@pytest.mark.parametrize("family", [sd1, pipelines.sd2_turbo])
def test_textual_inversion_in_each_form_of_file(room, family):  # noqa: F811
    case, folder = saved(family, room)
    width = case.pipeline.text_encoder.config.hidden_size
    vectors = torch.from_numpy(diffusion.weights("toy", (3, width))) * 4
    save_file({"emb_params": vectors}, room / "half.safetensors")
    torch.save({"<toy>": vectors}, room / "learned_embeds.bin")
    trained = {"*": vectors.float().requires_grad_()}
    notes = {"string_to_token": {"*": 265}, "name": "webui", "step": 500, "sd_checkpoint": None}
    torch.save({"string_to_param": trained} | notes, room / "webui.pt")
    other = by_diffusers(case, CAT)
    # The stand-in tokenizer has few words, and a new one would get the next of its ids.
    inner = case.pipeline.tokenizer.backend_tokenizer
    taken = set(inner.get_vocab().values())
    vocabulary = inner.get_vocab() | {f"#{n}": n for n in range(49408) if n not in taken}
    inner.model = type(inner.model)(vocabulary | {" ": vocabulary.pop("#1")}, "!")
    case.pipeline.load_textual_inversion(str(room / "learned_embeds.bin"))
    ids = case.pipeline.tokenizer.convert_tokens_to_ids(["<toy>", "<toy>_1", "<toy>_2"])
    tokens = [49406, 320, *ids, 2368, 49407]
    tokens += [case.pipeline.tokenizer.pad_token_id] * (77 - len(tokens))
    case.theirs["prompt_embeds"] = case.pipeline.text_encoder(torch.tensor([tokens]))[0]
    expected = by_diffusers(case, None)
    files = [room / name for name in ("half.safetensors", "learned_embeds.bin", "webui.pt")]
    prompts = [f"a {word} cat" for word in ("half", "<toy>", "webui")]
    for drawn in by_us(folder, case.ours, prompts, textual_inversion=files):
        compare(family.__name__, drawn, expected, other)


@pytest.mark.parametrize("family", [sd1, pipelines.sd2_turbo, pipelines.sdxl_turbo])
def test_a_controlnet_with_diffusers_names(room, family):  # noqa: F811
    case, folder = saved(family, room)
    net = seeded(d.ControlNetModel.from_unet, case.pipeline.unet, load_weights_from_unet=False)
    # Through eight layers of such small weights, little of the hint would be left.
    for name, weight in net.controlnet_cond_embedding.named_parameters():
        weight.data *= 2 if name.endswith("weight") else 1
    net.save_pretrained(room / "control")
    is_xl = family is pipelines.sdxl_turbo
    kind = d.StableDiffusionXLControlNetPipeline if is_xl else d.StableDiffusionControlNetPipeline
    case.pipeline = kind(**case.pipeline.components, controlnet=net.float())
    guided = {"image": START, "controlnet_conditioning_scale": 0.8}
    case.theirs |= guided
    expected = by_diffusers(case, CAT)
    case.theirs["image"] = START.rotate(180)
    other = by_diffusers(case, CAT)
    del case.pipeline, net
    gc.collect()
    drawn = by_us(folder, case.ours | guided, control_net_path=room / "control")
    compare(family.__name__, drawn, expected, other)
    if is_xl:
        save_file({"a": torch.zeros(768)}, room / "word.safetensors")
        with pytest.raises(InvalidArgumentError, match=r"textual_inversion: .* with SDXL"):
            sd.SDContext(folder, textual_inversion=room / "word.safetensors")


@pytest.mark.parametrize(
    ("cache", "options"), [("easycache", {"step_cache_threshold": 1}), ("spectrum", {})]
)
def test_a_transformers_steps_are_skipped(room, caplog, cache, options):  # noqa: F811
    case, folder = pipelines.flux2_klein(), room / "flux2_klein"
    case.pipeline.save_pretrained(folder)
    with caplog.at_level(logging.DEBUG, "inferna.sd"):
        cached = by_us(folder, {"sample_steps": 20, "step_cache": cache} | options)
    match = psnr(cached, by_us(folder, {"sample_steps": 20}))
    print(f"\n{cache}: {diffusion.skipped_steps(caplog.text)} of 20 skipped, at {match:.1f} dB")
    assert diffusion.skipped_steps(caplog.text) >= 2 and 20 < match < math.inf


def test_each_of_wans_two_models_takes_its_own_lora(room):  # noqa: F811
    sizes = {"num_attention_heads": 12, "ffn_dim": 8960, "num_layers": 1}
    second = seeded(d.WanTransformer3DModel, **sizes)
    case, folder = pipelines.wan(transformer_2=second, boundary_ratio=0.875), room / "wan"
    case.pipeline.save_pretrained(folder)
    for component, depth in (case.depths | {"transformer_2": 30}).items():
        pipelines.deepen(folder / component, depth)
    case.pipeline.to(torch.float32).set_progress_bar_config(disable=True)
    results = []
    for option, model in [("lora", second), ("high_noise_lora", case.pipeline.transformer)]:
        shapes = {"lora_down": (4, 1536), "lora_up": (1536, 4)}
        down, up = (torch.from_numpy(diffusion.weights(option + k, v)) for k, v in shapes.items())
        name = "diffusion_model.blocks.0.self_attn.v.lora_"
        save_file({f"{name}down.weight": down, f"{name}up.weight": up}, room / f"{option}.sft")
        model.blocks[0].attn1.to_v.weight.data += 2 * up.float() @ down.float()
        case.ours[option] = {room / f"{option}.sft": 2}
        results.append(by_diffusers(case, CAT))
    del case.pipeline, second, model
    gc.collect()
    compare("high_noise_lora", by_us(folder, case.ours), *reversed(results))
