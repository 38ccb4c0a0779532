"""Runs in a peer's own environment: draws each request on stdin, and prints the seconds it took."""

import json
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

PROMPT = "a photo of a cat"
# What CLIP's tokenizer makes of it. The seeded model has no tokenizer's files.
_TOKENS = [320, 1125, 539, 320, 2368]
GUIDANCE = 7

# A PIL image, from its side, the steps and the seed.
Draw = Callable[[int, int, int], Any]


def options(side: int, steps: int, seed: int) -> dict[str, Any]:
    """A request, as inferna and stable-diffusion-cpp-python both spell it."""
    sampling = {"sample_method": "euler", "scheduler": "discrete", "cfg_scale": GUIDANCE}
    return {"width": side, "height": side, "sample_steps": steps, "seed": seed} | sampling


def _stable_diffusion_cpp(file: str, threads: int, **settings: bool) -> Draw:
    model = import_module("stable_diffusion_cpp").StableDiffusion(
        file, n_threads=threads, rng_type="cpu", vae_decode_only=True, verbose=False, **settings
    )
    return lambda side, steps, seed: model.generate_image(
        PROMPT, **options(side, steps, seed), progress_callback=lambda *_: None
    )[0]


def _diffusers(folder: str, threads: int, dtype: str, channels_last: bool) -> Draw:
    torch, diffusers, transformers = map(import_module, ["torch", "diffusers", "transformers"])
    torch.set_num_threads(threads)
    transformers.logging.set_verbosity_error()

    def loaded(file: str, kind: Any, *arguments: Any, **config: Any) -> Any:
        with import_module("accelerate").init_empty_weights():
            model = kind(*arguments, **config)
        weights, wanted = {}, model.state_dict()
        path = f"{folder}/{file}.safetensors"
        with import_module("safetensors").safe_open(path, "pt") as tensors:
            for name in tensors.keys():  # noqa: SIM118
                known = name if name in wanted else name.removeprefix("text_model.")
                weights[known] = tensors.get_tensor(name).to(getattr(torch, dtype))
        model.load_state_dict(weights, assign=True)
        del weights
        return (model.to(memory_format=torch.channels_last) if channels_last else model).eval()

    sizes = {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12}
    clip = transformers.CLIPTextConfig(**sizes)
    encoder = loaded("text_encoder/model", transformers.CLIPTextModel, clip)
    pipeline = diffusers.StableDiffusionPipeline(
        unet=loaded(
            "unet/diffusion_pytorch_model",
            diffusers.UNet2DConditionModel,
            sample_size=64,
            cross_attention_dim=768,
        ),
        vae=loaded(
            "vae/diffusion_pytorch_model",
            diffusers.AutoencoderKL,
            down_block_types=["DownEncoderBlock2D"] * 4,
            up_block_types=["UpDecoderBlock2D"] * 4,
            block_out_channels=[128, 256, 512, 512],
            layers_per_block=2,
        ),
        scheduler=diffusers.EulerDiscreteScheduler(
            beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear", steps_offset=1
        ),
        text_encoder=encoder,
        tokenizer=None,
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )
    pipeline.set_progress_bar_config(disable=True)
    ids = torch.tensor(
        [[49406, *tokens, *[49407] * (76 - len(tokens))] for tokens in (_TOKENS, [])]
    )

    def draw(side: int, steps: int, seed: int) -> Any:
        # Drawn in bfloat16, the noise would be another seed's.
        noise = torch.randn(1, 4, side // 8, side // 8, generator=torch.manual_seed(seed))
        with torch.inference_mode():
            wanted, unwanted = encoder(ids)[0].chunk(2)
            return pipeline(
                prompt_embeds=wanted,
                negative_prompt_embeds=unwanted,
                latents=noise.to(wanted.dtype),
                width=side,
                height=side,
                num_inference_steps=steps,
                guidance_scale=GUIDANCE,
            ).images[0]

    return draw


def main() -> None:
    engine, model, threads, settings = sys.argv[1:]
    load: Callable[..., Draw] = _diffusers if engine == "diffusers" else _stable_diffusion_cpp
    draw = load(model, int(threads), **json.loads(settings))
    for line in sys.stdin:
        path, *request = json.loads(line)
        began = time.perf_counter()
        picture = draw(*request)
        seconds = time.perf_counter() - began
        picture.save(path)
        print(f"\nseconds {seconds}", flush=True)


if __name__ == "__main__":
    main()
