"""Each family against diffusers, from a folder of seeded weights that diffusers saved.

Run it by name, with torch, diffusers, transformers, accelerate and ftfy. It takes 16 GB of
memory and 20 GB of disk. Where the engine fixes a model's depth, layers of zeros follow the seeded
ones, and pass on what they are given.
"""

import gc
import math
import os
import re
import shutil
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import diffusers as d
import numpy as np
import pytest
import tokenizers
import torch
import transformers as t
from accelerate import init_empty_weights
from inferna import sd
from PIL import Image
from safetensors.numpy import load_file
from support import diffusion
from support.diffusion import CAT, psnr

pytestmark = [pytest.mark.timeout(1800), pytest.mark.filterwarnings("ignore")]
SIZE = {"width": 128, "height": 64}
BETAS = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
# Its squares of two pixels become squares of seven for CLIP, however they are rounded.
START = Image.fromarray((np.indices((64, 128, 3)) // 2 * 2).sum(0).astype(np.uint8))


def seeded(kind, *arguments, **config):
    with init_empty_weights():
        model = kind(*arguments, **config)
    values = {}
    for name, weight in model.named_parameters():
        noise = torch.Generator().manual_seed(zlib.crc32(name.encode()))
        value = torch.empty(weight.shape, dtype=torch.float16).uniform_(-1.7, 1.7, generator=noise)
        if weight.ndim == 1 or name.endswith("gamma"):
            values[name] = value / 10 + (0 if name.endswith("bias") else 1)
        else:
            # T5 does not scale its attention.
            values[name] = value / math.sqrt(weight[0].numel()) / (8 if ".q." in name else 1)
    model.load_state_dict(values, strict=False, assign=True)
    if isinstance(model, t.PreTrainedModel):
        model.tie_weights()
    return model.eval()


def tokenizer(ids, template, **settings):
    """The real tokenizers are not at hand, so these know only the words of the prompts."""
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids))
    if "a" not in ids:
        inner.normalizer = tokenizers.normalizers.Prepend(" ")
    pieces = tokenizers.Regex(r"<[^>]+>| ?\w+|\n+")
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Split(pieces, "isolated")
    special = [(word, ids[word]) for word in template.split() if word in ids]
    inner.post_processor = tokenizers.processors.TemplateProcessing(template, None, special)
    return t.PreTrainedTokenizerFast(tokenizer_object=inner, **settings)


def words(*ids):
    return dict(zip([" a", " photo", " of", " cat"], ids, strict=True))


def clip_words(pad="</s>"):
    ids = words(320, 1125, 539, 2368) | {"<s>": 49406, "</s>": 49407, "!": 0}
    return tokenizer(ids, "<s> $0 </s>", pad_token=pad, model_max_length=77)


def qwen_words():
    ids = words(264, 6548, 315, 8251) | {"a": 64, "user": 872, "assistant": 77091, "\n": 198}
    ids |= {"<pad>": 151643, "<|im_start|>": 151644, "<|im_end|>": 151645}
    ids |= {"<think>": 151667, "</think>": 151668, "\n\n": 271}
    chat = "<|im_start|>user\n{{ messages[0].content }}<|im_end|>\n<|im_start|>assistant\n"
    chat += "{{ '' if enable_thinking else '<think>\n\n</think>\n\n' }}"
    return tokenizer(ids, "$0", pad_token="<pad>", chat_template=chat)


def t5_words():
    return t.AutoTokenizer.from_pretrained("google-t5/t5-small")


def clip(width, layers, kind=t.CLIPTextModel):
    config = t.CLIPTextConfig(
        hidden_size=width,
        projection_dim=width,
        intermediate_size=4 * width,
        num_attention_heads=width // 64,
        num_hidden_layers=layers,
        hidden_act="quick_gelu" if width == 768 else "gelu",
    )
    return seeded(kind, config)


def t5(kind=t.T5EncoderModel, **config):
    sizes = {"d_model": 4096, "d_ff": 10240, "num_heads": 64, "num_layers": 1}
    return seeded(kind, kind.config_class(feed_forward_proj="gated-gelu", **sizes, **config))


def qwen(kind):
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 36}
    rope = {"rope_type": "default", "rope_theta": 1e6}
    return seeded(kind, t.Qwen3Config(num_key_value_heads=8, rope_parameters=rope, **sizes))


def autoencoder(**config):
    return seeded(
        d.AutoencoderKL,
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
        block_out_channels=[128, 256, 512, 512],
        layers_per_block=2,
        sample_size=512,
        **config,
    )


def flow_autoencoder(scale=0.3611, shift=0.1159):
    plain = {"use_quant_conv": False, "use_post_quant_conv": False}
    return autoencoder(latent_channels=16, scaling_factor=scale, shift_factor=shift, **plain)


def statistics(header):
    """The mean and deviation of a trained autoencoder's latents, which the engine has built in."""
    cargo = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    source = max(cargo.glob(f"registry/src/*/diffusion-rs-sys-*/**/{header}")).read_text()
    lists = re.findall(r"from_vector\(\{(.*?)\}", source, re.DOTALL)[-2:]
    return [[float(number.strip(" \nf")) for number in text.split(",")] for text in lists]


class Even(d.FlowMatchEulerDiscreteScheduler):
    """Wan's pipeline takes no sigmas."""

    def set_timesteps(self, steps, device):
        super().set_timesteps(sigmas=np.linspace(1, 1 / steps, steps), device=device)


@dataclass
class Case:
    pipeline: d.DiffusionPipeline
    theirs: dict = field(default_factory=dict)
    ours: dict = field(default_factory=dict)
    # The number of blocks that the engine wants in a component.
    depths: dict = field(default_factory=dict)


def sd2_turbo():
    heads = {"attention_head_dim": [5, 10, 20, 20], "cross_attention_dim": 1024}
    pipeline = d.StableDiffusionPipeline(
        unet=seeded(d.UNet2DConditionModel, use_linear_projection=True, sample_size=64, **heads),
        vae=autoencoder(),
        text_encoder=clip(1024, 23),
        tokenizer=clip_words("!"),
        scheduler=d.EulerDiscreteScheduler(
            timestep_spacing="trailing", prediction_type="v_prediction", steps_offset=1, **BETAS
        ),
        safety_checker=None,
        feature_extractor=None,
    )
    return Case(pipeline, {"guidance_scale": 3}, {"cfg_scale": 3})


def sdxl_turbo():
    unet = seeded(
        d.UNet2DConditionModel,
        down_block_types=["DownBlock2D", *["CrossAttnDownBlock2D"] * 2],
        up_block_types=[*["CrossAttnUpBlock2D"] * 2, "UpBlock2D"],
        block_out_channels=[320, 640, 1280],
        transformer_layers_per_block=[1, 2, 10],
        attention_head_dim=[5, 10, 20],
        cross_attention_dim=2048,
        use_linear_projection=True,
        addition_embed_type="text_time",
        addition_time_embed_dim=256,
        projection_class_embeddings_input_dim=2816,
    )
    pipeline = d.StableDiffusionXLPipeline(
        unet=unet,
        vae=autoencoder(scaling_factor=0.13025),
        text_encoder=clip(768, 12),
        text_encoder_2=clip(1280, 32, t.CLIPTextModelWithProjection),
        tokenizer=clip_words(),
        tokenizer_2=clip_words("!"),
        scheduler=d.EulerDiscreteScheduler(
            timestep_spacing="trailing", prediction_type="v_prediction", **BETAS
        ),
    )
    # For an empty one diffusers zeroes the pooled vector too, and the engine does not.
    negative = {"negative_prompt": "a photo"}
    return Case(pipeline, {"guidance_scale": 3} | negative, {"cfg_scale": 3} | negative)


def sd3():
    sizes = {"num_layers": 24, "num_attention_heads": 24, "attention_head_dim": 8}
    sizes["caption_projection_dim"] = 192
    newer = {"qk_norm": "rms_norm", "dual_attention_layers": [0]}
    small = clip(768, 12, t.CLIPTextModelWithProjection)
    # The engine leaves this out.
    small.text_projection.weight.data = torch.eye(768).half()
    pipeline = d.StableDiffusion3Pipeline(
        transformer=seeded(d.SD3Transformer2DModel, **sizes, **newer),
        vae=flow_autoencoder(1.5305, 0.0609),
        text_encoder=small,
        text_encoder_2=clip(1280, 32, t.CLIPTextModelWithProjection),
        text_encoder_3=t5(),
        tokenizer=clip_words(),
        tokenizer_2=clip_words("!"),
        tokenizer_3=t5_words(),
        scheduler=d.FlowMatchEulerDiscreteScheduler(shift=3),
    )
    theirs = {"guidance_scale": 1, "sigmas": [1, 0.5], "max_sequence_length": 77}
    return Case(pipeline, theirs, {"cfg_scale": 1, "scheduler": "simple"}, {"text_encoder_3": 24})


def flux_schnell():
    sizes = {"num_layers": 2, "num_single_layers": 2, "num_attention_heads": 2}
    pipeline = d.FluxPipeline(
        transformer=seeded(d.FluxTransformer2DModel, **sizes),
        vae=flow_autoencoder(),
        text_encoder=clip(768, 12),
        text_encoder_2=t5(),
        tokenizer=clip_words(),
        tokenizer_2=t5_words(),
        scheduler=d.FlowMatchEulerDiscreteScheduler(),
    )
    return Case(pipeline, {"max_sequence_length": 256}, depths={"text_encoder_2": 24})


def flux2_klein():
    vae = seeded(d.AutoencoderKLFlux2)
    mean, deviation = map(torch.tensor, statistics("auto_encoder_kl.hpp"))
    vae.bn.running_mean, vae.bn.running_var = mean, deviation**2
    sizes = {"num_layers": 2, "num_single_layers": 2, "num_attention_heads": 2}
    pipeline = d.Flux2KleinPipeline(
        transformer=seeded(
            d.Flux2Transformer2DModel, joint_attention_dim=768, guidance_embeds=False, **sizes
        ),
        vae=vae,
        text_encoder=qwen(t.Qwen3ForCausalLM),
        tokenizer=qwen_words(),
        scheduler=d.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True),
        is_distilled=True,
    )
    return Case(pipeline)


def z_image_turbo():
    sizes = {"n_layers": 2, "dim": 3840, "cap_feat_dim": 256, "n_refiner_layers": 1}
    pipeline = d.ZImagePipeline(
        transformer=seeded(d.ZImageTransformer2DModel, **sizes),
        vae=flow_autoencoder(),
        text_encoder=qwen(t.Qwen3Model),
        tokenizer=qwen_words(),
        scheduler=d.FlowMatchEulerDiscreteScheduler(shift=3),
    )
    return Case(pipeline, {"guidance_scale": 0})


def wan(kind=d.WanPipeline, vae=None, sizes=None, **parts):
    ids = words(289, 7821, 329, 6283) | {"</s>": 1, "<pad>": 0}
    sizes = {"num_attention_heads": 12, "ffn_dim": 8960} | (sizes or {})
    pipeline = kind(
        transformer=seeded(d.WanTransformer3DModel, num_layers=1, **sizes),
        vae=vae or seeded(d.AutoencoderKLWan),
        text_encoder=t5(t.UMT5EncoderModel, vocab_size=256384),
        tokenizer=tokenizer(ids, "$0 </s>", pad_token="<pad>"),
        scheduler=Even(shift=5),
        **parts,
    )
    return Case(
        pipeline,
        {"guidance_scale": 1, "num_frames": 5, "max_sequence_length": 512},
        {"cfg_scale": 1, "video_frames": 5, "scheduler": "simple"},
        {"transformer": 30, "text_encoder": 24},
    )


def wan_from_a_picture():
    sizes = {"hidden_size": 1280, "intermediate_size": 5120, "num_attention_heads": 16}
    sizes |= {"num_hidden_layers": 32, "patch_size": 14, "projection_dim": 1024}
    case = wan(
        d.WanImageToVideoPipeline,
        sizes={"in_channels": 36, "image_dim": 1280, "added_kv_proj_dim": 1536},
        image_encoder=seeded(
            t.CLIPVisionModelWithProjection, t.CLIPVisionConfig(hidden_act="gelu", **sizes)
        ),
        image_processor=t.CLIPImageProcessorPil(resample=Image.Resampling.NEAREST),
    )
    case.theirs["image"] = case.ours["init_image"] = START
    return case


def wan22():
    mean, deviation = statistics("wan_vae.hpp")
    config = {"base_dim": 160, "decoder_base_dim": 256, "z_dim": 48, "is_residual": True}
    config |= {"in_channels": 12, "out_channels": 12, "patch_size": 2, "scale_factor_spatial": 16}
    vae = seeded(d.AutoencoderKLWan, latents_mean=mean, latents_std=deviation, **config)
    sizes = {"num_attention_heads": 24, "ffn_dim": 14336, "in_channels": 48, "out_channels": 48}
    case = wan(d.WanImageToVideoPipeline, vae, sizes, expand_timesteps=True)
    case.theirs["image"] = case.ours["init_image"] = START
    return case


def deepen(folder, depth):
    [path] = folder.glob("*.safetensors")
    filled = load_file(path)
    first = re.compile(r"(?<=block\.)0|(?<=blocks\.)0")
    zeros = {
        first.sub(str(layer), name): tensor.shape
        for name, tensor in filled.items()
        for layer in range(depth)
    }
    diffusion.hollow(path, zeros, filled)


def by_diffusers(case, prompt):
    result = case.pipeline(
        prompt=prompt,
        num_inference_steps=2,
        generator=torch.Generator().manual_seed(42),
        output_type="np",
        **SIZE,
        **case.theirs,
    )
    return np.round(255 * result[0]).reshape(-1, 64, 128, 3)


def by_us(model, options, prompt=CAT, **loading):
    options = (
        {"sample_steps": 2, "sample_method": "euler", "rng": "cpu", "seed": 42} | SIZE | options
    )
    with sd.SDContext(model, use_mmap=True, **loading) as context:
        if "video_frames" in options:
            pictures = context.generate_video(prompt, **options).frames
        else:
            pictures = context.generate(prompt, **options)
    return np.stack([picture.to_numpy() for picture in pictures])


@pytest.fixture
def room(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))
    yield tmp_path
    shutil.rmtree(tmp_path)


FAMILIES = [sd2_turbo, sdxl_turbo, sd3, flux_schnell, flux2_klein, z_image_turbo]
FAMILIES += [wan, wan_from_a_picture, wan22]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_folder_draws_what_diffusers_draws(room, family):
    case, folder = family(), room / family.__name__
    case.pipeline.save_pretrained(folder)
    for component, depth in case.depths.items():
        deepen(folder / component, depth)
    case.pipeline.to(torch.float32).set_progress_bar_config(disable=True)
    expected, other = by_diffusers(case, CAT), by_diffusers(case, "a cat")
    del case.pipeline
    gc.collect()
    drawn = by_us(folder, case.ours)
    match, other = psnr(drawn, expected), psnr(other, expected)
    print(f"\n{family.__name__}: {match:.1f} dB, where another prompt has {other:.1f}")
    assert match >= max(40, other + 6)
    if family in (sdxl_turbo, flux2_klein):
        converted = folder.with_suffix(".gguf")
        sd.convert_model(folder, converted, wtype="f16")
        assert psnr(by_us(converted, case.ours), expected) >= 40


@pytest.mark.parametrize("legacy", [False, True])
def test_pytorch_files_give_what_safetensors_give(room, legacy):
    def as_pytorch(path, key, suffix):
        tensors = {name: torch.from_numpy(tensor) for name, tensor in load_file(path).items()}
        path = path.with_suffix(suffix)
        torch.save({key: tensors}, path, _use_new_zipfile_serialization=not legacy)
        return path

    upscaler = diffusion.esrgan(room / "x4.safetensors")
    files = upscaler, as_pytorch(upscaler, "params_ema", ".pth")
    assert psnr(*(sd.upscale(file, START) for file in files)) == math.inf
    model = diffusion.sdxs(room / "sdxs.safetensors")
    files = model, as_pytorch(model, "state_dict", ".ckpt")
    assert psnr(*(by_us(file, {}) for file in files)) == math.inf
