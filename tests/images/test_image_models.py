"""Finding diffusion models, and saying what is wrong with them."""

import json

import gguf
import inferna
import numpy as np
import pytest
from inferna import sd
from safetensors.numpy import load_file, save_file
from support import diffusion
from support.diffusion import CAT, REFERENCE, psnr

# A few tensors that tell the engine the family, and the options that supply the rest of it.
FAMILIES = {
    "SD3.x": ({"joint_blocks.0.x_block.attn.qkv.weight": (192, 64)}, "clip_g_path.*vae_path"),
    "Flux": ({"double_blocks.0.img_attn.qkv.weight": (9216, 3072)}, "t5xxl_path.*vae_path"),
    "Z-Image": ({"cap_embedder.0.weight": (2560,)}, "llm_path.*vae_path"),
    "Wan 2.x": (
        {f"blocks.{n}.cross_attn.norm_k.weight": (1536,) for n in range(30)},
        "t5xxl_path.*vae_path",
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_a_missing_part_is_named(tmp_path, family):
    tensors, parts = FAMILIES[family]
    with pytest.raises(inferna.InvalidModelError, match=f"is a {family} model.*{parts}"):
        sd.SDContext(diffusion.hollow(tmp_path / "model.safetensors", tensors))


@pytest.mark.full
def test_a_folder_that_lacks_a_part_is_named_as_it_was_given(sd15, tmp_path):
    for part in ("unet", "text_encoder"):
        (tmp_path / part).symlink_to(sd15 / part)
    with pytest.raises(
        inferna.InvalidModelError, match=f"{tmp_path} is a SD 1.x .* from vae_path;"
    ):
        sd.SDContext(tmp_path)
    picture = sd.text_to_image(tmp_path, CAT, vae_path=sd15 / "vae", **REFERENCE)
    assert psnr(picture, sd.SDImage(diffusion.DATA / "sd15_cat_seed42.png")) >= 40


@pytest.mark.full
def test_a_folder_with_variants_and_shards(sd15, tmp_path, empty_cache):
    folder = tmp_path / "model"
    for part in ("unet", "vae", "text_encoder"):
        (folder / part).mkdir(parents=True)
    for part in ("unet", "text_encoder"):
        [file] = (sd15 / part).iterdir()
        (folder / part / file.name).write_text("not the half-precision file")
        (folder / part / f"{file.stem}.fp16.safetensors").symlink_to(file)
    tensors = list(load_file(sd15 / "vae" / "diffusion_pytorch_model.safetensors").items())
    for n in (0, 1):
        save_file(dict(tensors[n::2]), folder / "vae" / f"model-0000{n + 1}-of-00002.safetensors")
    picture = sd.text_to_image(folder, CAT, **REFERENCE)
    assert psnr(picture, sd.SDImage(diffusion.DATA / "sd15_cat_seed42.png")) >= 40


def test_a_rewritten_part_follows_its_folder(tmp_path, empty_cache):
    (tmp_path / "model_index.json").write_text('{"_class_name": "ZImagePipeline"}')
    (tmp_path / "transformer").mkdir()
    for rows in (1, 2):
        tensors = {f"attention.to_{part}.weight": (rows, 8) for part in "qkv"}
        tensors["all_x_embedder.2-1.weight"] = (1,)
        diffusion.write(tmp_path / "transformer" / "model.safetensors", tensors)
        sd.convert_model(tmp_path, tmp_path / "all.gguf")
        shapes = {t.name: t.data.shape for t in gguf.GGUFReader(tmp_path / "all.gguf").tensors}
        assert shapes["model.diffusion_model.attention.to_q.weight"] == (3 * rows, 8)
        assert len(list(empty_cache.rglob("*.safetensors"))) == 1


def test_models_come_from_the_hub_and_then_from_the_cache(hub, tmp_path, monkeypatch):
    model = diffusion.esrgan(tmp_path / "x4.safetensors").read_bytes()
    hub.add("maker/one", {"x4.safetensors": model, "README.md": b""})
    hub.add("maker/two", {"x4.safetensors": model, "old/x4.safetensors": model})
    with pytest.raises(inferna.ModelNotFoundError, match=r"several models.* /old/x4.safetensors"):
        sd.Upscaler("maker/two")
    for offline in ("0", "1"):
        monkeypatch.setenv("HF_HUB_OFFLINE", offline)
        for name in ("maker/one", "maker/two/old/x4.safetensors"):
            assert sd.upscale(name, np.zeros((8, 8), np.uint8)).width == 32


def test_a_pipeline_comes_from_the_hub_without_what_it_does_not_need(hub, empty_cache):
    def index(name):
        return {"model_index.json": json.dumps({"_class_name": name}).encode()}

    empty = b"\x02\0\0\0\0\0\0\0{}"
    needed = ["unet/diffusion_pytorch_model.fp16.safetensors", "text_encoder/model.safetensors"]
    others = [
        "unet/diffusion_pytorch_model.safetensors",
        "safety_checker/model.safetensors",
        "v1.ckpt",
    ]
    hub.add("maker/sd", index("StableDiffusionPipeline") | dict.fromkeys(needed + others, empty))
    hub.add("maker/cog", index("CogVideoXPipeline") | {"transformer/model.safetensors": empty})
    with pytest.raises(inferna.InvalidModelError, match="maker/sd is not"):
        sd.SDContext("maker/sd")
    with pytest.raises(
        inferna.InvalidModelError, match=r"CogVideoXPipeline, which .* does not support"
    ):
        sd.SDContext("maker/cog")
    fetched = {"/".join(path.parts[-2:]) for path in empty_cache.glob("hub/*/snapshots/*/*/*")}
    assert fetched == set(needed)


def test_a_short_name_is_pulled_whole(hub, empty_cache):
    empty = b"\x02\0\0\0\0\0\0\0{}"
    needed = {"unet/diffusion_pytorch_model.safetensors": empty, "vae/model.safetensors": empty}
    hub.add("stabilityai/sd-turbo", {"model_index.json": b"{}", "all.safetensors": empty} | needed)
    folder = inferna.download_model("sd-turbo")
    assert {"/".join(path.parts[-2:]) for path in folder.rglob("*.safetensors")} == set(needed)
    with pytest.raises(inferna.InvalidModelError, match="qwen3:4b is a model for text"):
        sd.SDContext("qwen3:4b")
    assert inferna.models.remove_model("sd-turbo") and not folder.exists()


@pytest.mark.parametrize("start", ["", " \n", "\ufeff"])
@pytest.mark.parametrize("offsets", [[8, 16], [2**63, 2**63 + 8], [4, 12]])
def test_offsets_that_the_engine_would_trust_are_checked(tmp_path, start, offsets):
    spans = {"a": [0, 8], "b": offsets}
    table = {k: {"dtype": "F32", "shape": [2], "data_offsets": v} for k, v in spans.items()}
    header = (start + json.dumps(table)).encode()
    (tmp_path / "bad.sft").write_bytes(len(header).to_bytes(8, "little") + header + bytes(12))
    with pytest.raises(inferna.InvalidModelError, match=r"bad\.sft is truncated"):
        sd.SDContext(tmp_path / "bad.sft")


def test_a_controlnet_that_would_run_wrongly_is_refused(sdxs, tmp_path):
    for name, tensor, message in [
        ("union", "task_embedding", "a union"),
        ("control_v11e_sd15_shuffle", "x", "for shuffling"),
        ("plain", "x", "no ControlNet for SDXS"),
    ]:
        file = diffusion.write(tmp_path / f"{name}.safetensors", {tensor: (1,)})
        with pytest.raises(inferna.InvalidArgumentError, match=f"control_net_path: .*{message}"):
            sd.SDContext(sdxs, control_net_path=file)


def test_a_bad_file_is_called_what_it_is(sdxs, tiny_file, tmp_path):
    with sdxs.open("rb") as whole:
        start = whole.read(1 << 20)
    for content, message in [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (start, "is truncated"),
        (b"<html>Sign in</html>", "is not a readable"),
        (tiny_file.read_bytes(), "is not a diffusion model"),
    ]:
        (tmp_path / "bad.safetensors").write_bytes(content)
        with pytest.raises(inferna.InvalidModelError, match=message):
            sd.SDContext(tmp_path / "bad.safetensors")
    (tmp_path / "bad.safetensors").write_bytes(b"<html>Sign in</html>")
    with pytest.raises(inferna.InvalidModelError, match=r"bad\.safetensors is not a readable"):
        sd.SDContext(sdxs, clip_l_path=tmp_path / "bad.safetensors")
    with pytest.raises(inferna.ModelNotFoundError, match="vae_path: no such file"):
        sd.SDContext(sdxs, vae_path="absent.safetensors")
    with pytest.raises(inferna.InvalidModelError, match="is not an ESRGAN model"):
        sd.Upscaler(sdxs)
    with pytest.raises(inferna.InvalidArgumentError, match="output: must be a file, other than"):
        sd.convert_model(sdxs, sdxs)
