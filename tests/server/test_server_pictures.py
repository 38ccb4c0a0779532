"""Pictures from the server, as the clients of AUTOMATIC1111's API and of OpenAI's ask for them."""

import base64
import io
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import webuiapi
from inferna import sd
from PIL import Image
from support import diffusion
from support.diffusion import CAT
from support.servers import refusal, serve

SMALL = {"width": 64, "height": 64, "seed": 1}
# The client sends all its defaults, which are for SD 1.5.
QUICK = SMALL | {"prompt": CAT, "cfg_scale": 1, "negative_prompt": "blur"}
GREY = Image.new("RGB", (64, 64), (90, 90, 90))
same = np.array_equal


@pytest.fixture(scope="module")
def http(sdxs, tmp_path_factory):
    loras = diffusion.lora(tmp_path_factory.mktemp("loras") / "ink.safetensors").parent
    models = [
        {"model": sdxs, "name": "painter", "width": 64, "height": 64, "lora_dir": loras},
        {"model": sdxs, "name": "other"},
    ]
    with serve(*models, api_key="secret") as client:
        client.headers["Authorization"] = "Bearer secret"
        yield client


@pytest.fixture
def api(http, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    account = {"username": "anyone", "password": "secret"}
    client = webuiapi.WebUIApi(baseurl=f"{http.url}/sdapi/v1", steps=1, **account)
    with client.session:
        yield client


@pytest.fixture(scope="module")
def gpt(http):
    with openai.OpenAI(base_url=f"{http.url}/v1", api_key="secret", max_retries=0) as client:
        yield client


def opened(text):
    return Image.open(io.BytesIO(base64.b64decode(text)))


def png(image):
    return base64.b64decode(webuiapi.raw_b64_img(image))


def test_txt2img_draws_what_the_library_draws(api, sdxs):
    drawn = api.txt2img(**QUICK, steps=2, sampler_name="DPM++ 2M", n_iter=2)
    options = {"sample_steps": 2, "sample_method": "dpm++2m", "scheduler": "karras"}
    assert same(drawn.images[1], sd.text_to_image(sdxs, CAT, **SMALL | {"seed": 2}, **options))
    assert drawn.info["all_seeds"] == [1, 2]
    assert drawn.info["infotexts"][1] == drawn.images[1].info["parameters"]
    larger = api.txt2img(**QUICK | {"prompt": "<lora:ink:1>"}, enable_hr=True, hr_resize_x=128)
    assert larger.image.size == (128, 128) and "strength: 0.7" in larger.info["infotexts"][0]


def test_img2img_redraws_what_the_mask_marks(api):
    wide = Image.new("RGB", (192, 64))
    wide.paste(GREY, (64, 0))
    plain = api.img2img([GREY], **QUICK).image
    assert same(api.img2img([wide], resize_mode=1, **QUICK).image, plain)
    right = np.zeros((64, 64, 4), np.uint8)
    right[:, 32:, 3] = 255
    for mask, options, kept in [
        (right[..., 3], {}, np.s_[:, :16]),
        (right, {"inpaint_full_res": False, "inpainting_mask_invert": 1}, np.s_[:, 48:]),
    ]:
        painted = api.img2img([GREY], mask_image=Image.fromarray(mask), **options, **QUICK).image
        assert (np.asarray(painted)[kept] == 90).all() and not same(painted, GREY)


def test_models_samplers_and_options(api):
    assert api.util_get_model_names() == ["other", "painter"]
    assert {"Euler a", "DPM++ 2M"} < set(api.util_get_sampler_names())
    assert {"automatic", "karras"} < set(api.util_get_scheduler_names())
    assert api.get_upscalers()[0]["name"] == "Lanczos"
    assert api.get_latent_upscale_modes()[0]["name"] == "Latent"
    before = api.get_options()
    assert api.util_get_current_model() == "painter"
    api.set_options(before | {"sd_model_checkpoint": "other", "CLIP_stop_at_last_layers": 2})
    info = api.txt2img(**QUICK).info
    assert info["sd_model_name"] == "other" and "Clip skip: 2" in info["infotexts"][0]
    assert api.txt2img(**QUICK, override_settings=before).info["sd_model_name"] == "painter"
    assert "none is named" in api.set_options({"sd_model_checkpoint": "third"})["error"]
    assert api.util_get_current_model() == "other"
    api.set_options(before)


def test_a_drawing_is_followed_and_interrupted(api):
    with ThreadPoolExecutor() as pool:
        drawing = pool.submit(api.txt2img, **QUICK, steps=150, batch_size=16)
        while not (progress := api.get_progress())["current_image"]:
            assert not drawing.done(), drawing.result()
            time.sleep(0.05)
        assert 0 < progress["progress"] < 1 and opened(progress["current_image"]).size == (64, 64)
        assert (progress["state"]["job_count"], progress["state"]["sampling_steps"]) == (1, 2400)
        api.interrupt()
        assert drawing.result().images == [] and drawing.result().info["interrupted"]
    assert api.get_progress()["progress"] == 0 and api.txt2img(**QUICK).image.size == (64, 64)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"restore_faces": True}, "400.*restore_faces: is not supported"),
        ({"sampler_name": "UniPC"}, "400.*must be one of euler"),
        ({"enable_hr": True, "hr_upscaler": "/etc/hostname"}, "400.*only the operator"),
        ({"enable_hr": True, "hr_resize_x": 4096}, "413.*--max-pixels"),
        ({"prompt": "<lora:../ink:1>"}, "400.*no LoRA named"),
        ({"override_settings": {"sd_vae": "other.pt"}}, "400.*sd_vae"),
    ],
)
def test_what_cannot_be_honoured_is_refused(api, options, message):
    with pytest.raises(RuntimeError, match=message):
        api.txt2img(**QUICK | options)


def test_a_wrong_password_is_refused(api):
    api.set_auth("secret", "wrong")
    with pytest.raises(RuntimeError, match="401"):
        api.txt2img(**QUICK)


def test_openais_hints_pass_and_its_compression_is_honoured(gpt):
    ask = {"model": "painter", "prompt": CAT, "output_format": "jpeg", "extra_body": {"seed": 1}}
    raw = gpt.images.with_raw_response.generate(**ask, quality="hd", style="vivid")
    assert raw.headers["x-inferna-warning"] == "these had no effect: quality, style"
    rough = gpt.images.with_raw_response.generate(**ask, quality="auto", output_compression=10)
    assert "x-inferna-warning" not in rough.headers
    assert len(rough.parse().data[0].b64_json) < len(raw.parse().data[0].b64_json) / 2


def test_partial_images_come_before_the_picture(gpt):
    ask = {"model": "painter", "prompt": CAT, "extra_body": {"seed": 1, "num_inference_steps": 3}}
    *partial, last = gpt.images.generate(**ask, stream=True, partial_images=2)
    assert [(e.type, e.partial_image_index, opened(e.b64_json).size) for e in partial] == [
        ("image_generation.partial_image", index, (64, 64)) for index in (0, 1)
    ]
    assert last.type == "image_generation.completed"
    assert last.b64_json == gpt.images.generate(**ask).data[0].b64_json


def test_an_edit_may_be_json_or_a_form(gpt, http):
    mask = Image.new("RGBA", (64, 64))
    mask.paste((0, 0, 0, 255), (0, 0, 32, 64))
    ask = {"model": "painter", "prompt": CAT, "input_fidelity": "high"}
    files = {"image": png(GREY), "mask": png(mask)}
    [event] = gpt.images.edit(**ask, **files, stream=True, extra_body={"seed": 1})
    assert event.type == "image_edit.completed"
    urls = {"images": [{"image_url": webuiapi.b64_img(GREY)}]}
    urls["mask"] = {"image_url": webuiapi.b64_img(mask)}
    [edited] = gpt.images.edit(**ask, images=urls.pop("images"), extra_body=urls | {"seed": 1}).data
    assert edited.b64_json == event.b64_json
    assert (np.asarray(opened(event.b64_json))[:, :32] == 90).all()
    for image, message in [({"file_id": "a"}, "stores no files"), ({"image_url": "a"}, "allow")]:
        assert message in refusal(http.post("/v1/images/edits", json=ask | {"images": [image]}))
