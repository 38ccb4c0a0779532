"""The large families, at full width, from files of zeros. Run it by name: it takes minutes.

It shows that each loads and computes, not that it computes the right thing.
"""

import pytest
from inferna import InvalidArgumentError, sd
from support import diffusion

MODEL = "model.diffusion_model."
PARTS = {
    "diffusion_model_path": MODEL,
    "vae_path": "first_stage_model.",
    "clip_l_path": "text_encoders.clip_l.transformer.",
    "clip_g_path": "text_encoders.clip_g.transformer.",
    "t5xxl_path": "text_encoders.t5xxl.transformer.",
    "llm_path": "text_encoders.llm.",
}
CLIP = "text_model.embeddings.token_embedding.weight"
T5 = {f"{PARTS['t5xxl_path']}shared.weight": (32128, 4096)}
CLIP_L = {PARTS["clip_l_path"] + CLIP: (49408, 768)}
VAE = {"first_stage_model.decoder.conv_in.bias": (512,)}
QWEN3 = {
    f"{PARTS['llm_path']}model.embed_tokens.weight": (151936, 2560),
    **{
        f"{PARTS['llm_path']}model.layers.{n}.mlp.gate_proj.weight": (9728, 2560) for n in range(36)
    },
}
FLUX = {
    f"{MODEL}double_blocks.0.img_attn.qkv.weight": (9216, 3072),
    f"{MODEL}double_blocks.0.txt_attn.norm.key_norm.scale": (128,),
    f"{MODEL}single_blocks.0.norm.key_norm.scale": (128,),
}
# The tensors by which the engine knows each family, and its depth.
STARTS = {
    "SD 2.x": {
        f"cond_stage_model.transformer.{CLIP}": (49408, 1024),
        f"{MODEL}input_blocks.0.0.weight": (320, 4, 3, 3),
        f"{MODEL}middle_block.1.norm.weight": (1280,),
        **VAE,
    },
    "SDXL": {
        f"cond_stage_model.transformer.{CLIP}": (49408, 768),
        f"cond_stage_model.1.transformer.{CLIP}": (49408, 1280),
        f"{MODEL}input_blocks.0.0.weight": (320, 4, 3, 3),
        f"{MODEL}middle_block.1.norm.weight": (1280,),
        **VAE,
    },
    "SD3.x": {
        **{f"{MODEL}joint_blocks.{n}.x_block.attn.qkv.bias": (4608,) for n in range(24)},
        PARTS["clip_g_path"] + CLIP: (49408, 1280),
        **CLIP_L,
        **VAE,
    },
    "Flux": {f"{MODEL}txt_in.weight": (3072, 4096), **FLUX, **T5, **CLIP_L, **VAE},
    "Flux.2 klein": {
        f"{MODEL}double_stream_modulation_img.lin.weight": (18432, 3072),
        f"{MODEL}txt_in.weight": (3072, 7680),
        **FLUX,
        **QWEN3,
        **VAE,
    },
    "Z-Image": {
        f"{MODEL}cap_embedder.0.weight": (2560,),
        f"{MODEL}layers.0.attention.q_norm.weight": (128,),
        **QWEN3,
        **VAE,
    },
    "Wan2.1-T2V-1.3B": {
        **{f"{MODEL}blocks.{n}.cross_attn.norm_k.weight": (1536,) for n in range(30)},
        f"{PARTS['t5xxl_path']}shared.weight": (256384, 4096),
        "first_stage_model.decoder.conv1.bias": (384,),
    },
}


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("family", STARTS)
def test_it_loads_and_draws(tmp_path, family):
    whole = tmp_path / "whole.safetensors"
    shapes = diffusion.shapes_wanted(sd.SDContext, whole, STARTS[family])
    # The engine takes any shape for the scales of Wan's autoencoder, and one number fits them all.
    shapes |= {name: (1,) for name in shapes if name.endswith(".gamma")}
    files = {}
    for option, prefix in PARTS.items():
        if part := {k.removeprefix(prefix): v for k, v in shapes.items() if k.startswith(prefix)}:
            files[option] = diffusion.hollow(tmp_path / f"{option}.safetensors", part)
    files = {"model_path": whole} if family in ("SD 2.x", "SDXL") else files
    if "model_path" not in files:
        with pytest.raises(InvalidArgumentError, match="prediction: is not used"):
            sd.SDContext(**files, use_mmap=True, prediction="v")
    small = {"width": 64, "height": 64, "sample_steps": 1, "cfg_scale": 1}
    with sd.SDContext(**files, use_mmap=True) as context:
        assert context.family == family
        if family.startswith("Wan"):
            pictures = context.generate_video("a cat", video_frames=5, **small).frames
        else:
            pictures = context.generate("a cat", **small)
    count = 5 if family.startswith("Wan") else 1
    assert [picture.to_numpy().shape for picture in pictures] == [(64, 64, 3)] * count
