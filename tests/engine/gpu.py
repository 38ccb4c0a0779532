"""Each engine on a GPU build. `make test-gpu` runs this; the usual tests do not."""

import json
import os
import re
import subprocess

import inferna
import numpy as np
import pytest
from inferna import _native, sd
from inferna._internal import build_config
from inferna._seeded import text
from inferna.rag import Embedder
from support import (
    ANSWER,
    DATA,
    MODEL,
    QUESTION,
    cli,
    cli_command,
    companions,
    diffusion,
    python,
    sound,
)
from support.servers import EMBEDDER

NO_GPU = dict.fromkeys(["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"], "-1")
NO_GPU["VK_ICD_FILENAMES"] = os.devnull


@pytest.fixture(autouse=True)
def log(caplog):
    in_use = [name for name, found in build_config.backend().items() if found["devices"]]
    assert in_use != ["cpu"], "this build finds no GPU"
    caplog.set_level("DEBUG", "inferna")


def gpu_name():
    return json.loads(cli("info", "--json").stdout)["devices"][0]["name"]


@pytest.mark.parametrize(("layers", "placed"), [(None, 31), (9, 9)])
def test_layers_go_to_the_gpu(model_file, caplog, layers, placed):
    with inferna.LLM(model_file, n_gpu_layers=layers, temperature=0, max_tokens=9) as llm:
        assert llm.batch([QUESTION] * 2) == [ANSWER] * 2
    assert f"offloaded {placed}/31 layers to GPU" in caplog.text


def test_layers_that_do_not_fit_stay_on_the_cpu_with_a_warning():
    *gpus, cpu = json.loads(cli("info", "--json").stdout)["devices"]
    if gpus[0]["memory"] == cpu["memory"]:
        pytest.skip("this GPU's memory is the host's, so nothing has room for the rest")
    free = sum(gpu["free_memory"] for gpu in gpus)
    # The cache of a token takes 23,040 bytes.
    with pytest.warns(RuntimeWarning, match=r"\d+ of 31 layers fit"):
        inferna.LLM(MODEL, n_ctx=min(free // 20_000, 1 << 24)).close()


@pytest.mark.timeout(3600)
def test_the_check_passes():
    result = subprocess.run(cli_command("check"), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def buffers(log):
    """The names of those that hold weights."""
    return set(re.findall(r"(\S+) model buffer size", log))


@pytest.mark.parametrize("options", [{"n_gpu_layers": 0}, {"devices": "cpu"}])
def test_on_the_cpu_no_gpu_is_touched(tiny_file, tmp_path, caplog, options):
    projector = companions.projector(tmp_path / "mmproj.gguf", "gemma3")
    with inferna.LLM(tiny_file, mmproj=projector, max_tokens=1, **options) as llm:
        llm("abc" * 100)
    assert "CLIP using CPU backend" in caplog.text
    assert gpu_name() not in caplog.text


def test_layers_on_the_cpu_keep_our_kernels(model_file, caplog, needs_avx2):
    inferna.LLM(model_file, n_gpu_layers=9).close()
    assert "CPU_INFERNA" in buffers(caplog.text)


def test_experts_on_the_cpu_leave_attention_on_the_gpu(tmp_path, caplog):
    sizes = text.Sizes(layers=4, kind="Q4_K", experts=8, experts_used=8)
    file = text.qwen3_moe(sizes).write(tmp_path / "experts.gguf")
    with inferna.LLM(file, n_gpu_layers=-1, n_cpu_moe=3, devices=gpu_name().lower()) as llm:
        on_cpu = llm._model.bytes_per_token()["CPU"]
    assert on_cpu == 3 * 8 * 3 * 256 * 144 + 144
    assert "offloaded 5/5 layers" in caplog.text
    # Repacked, they could not be lent to the GPU for a large batch.
    assert "CPU_REPACK" not in buffers(caplog.text)


def test_beside_a_large_projector_a_mixture_gives_up_experts_first(tmp_path, caplog):
    sizes = text.Sizes(layers=8, width=1024, inner=1024, experts=64, kind="Q8_0")
    file = text.qwen3_moe(sizes).write(tmp_path / "experts.gguf")
    free = json.loads(cli("info", "--json").stdout)["devices"][0]["free_memory"]
    # A projector is loaded when it is first used, so this one can be a hole in a file.
    rows = (free - (512 << 20) - file.stat().st_size * 3 // 4) >> 20
    with (tmp_path / "mmproj.gguf").open("wb") as projector:
        projector.write(_native.gguf_header("{}", [("hole", "F32", (rows, 1 << 18))]))
        projector.truncate(projector.tell() + (rows << 20))
    with pytest.warns(RuntimeWarning, match="the experts of [1-7] layers do not fit"):
        inferna.LLM(file, devices=gpu_name()).close()
    assert "offloaded 9/9 layers" in caplog.text


def test_a_draft_model_goes_where_its_model_is(model_file, caplog):
    with inferna.LLM(model_file, draft_model=model_file, temperature=0, max_tokens=9) as llm:
        assert llm(QUESTION) == ANSWER
    assert caplog.text.count("offloaded 31/31 layers to GPU") == 2


def test_embeddings_match_the_cpus():
    texts = ["A cat sat on the mat.", "Prices rose."]
    with Embedder(EMBEDDER) as gpu, Embedder(EMBEDDER, n_gpu_layers=0) as cpu:
        assert np.sum(gpu.embed_batch(texts) * cpu.embed_batch(texts), axis=1).min() > 0.999


@pytest.mark.parametrize("use_gpu", [True, False])
def test_speech(caplog, use_gpu):
    with inferna.Transcriber(sound.TINY, use_gpu=use_gpu) as model:
        heard = model.transcribe(sound.JFK, word_timestamps=True)
        assert sound.words(heard.text) == sound.words(sound.JFK_TEXT)
        assert sound.words(model.transcribe(sound.JFK).text) == sound.words(sound.JFK_TEXT)
    assert ("whisper_backend_init_gpu: using" in caplog.text) == use_gpu


@pytest.mark.timeout(3600)
def test_the_reference_picture(sd15):
    assert len(sd.engine_info()["devices"]) > 1
    image = sd.text_to_image(sd15, diffusion.CAT, **diffusion.REFERENCE)
    expected = sd.SDImage(DATA / "sd15_cat_seed42.png")
    assert diffusion.psnr(image.to_numpy(), expected.to_numpy()) > 40


def test_without_a_driver_each_engine_warns_and_runs(model_file, tmp_path):
    code = """
        import sys, warnings, inferna
        warnings.simplefilter("always")
        print(inferna.complete(sys.argv[1], sys.argv[2], temperature=0, max_tokens=9))
        inferna.Transcriber(sys.argv[3])
        inferna.sd.Upscaler(sys.argv[4])
    """
    upscaler = diffusion.esrgan(tmp_path / "esrgan.safetensors")
    result = python(code, QUESTION, model_file, sound.TINY, upscaler, env=os.environ | NO_GPU)
    assert (result.returncode, result.stdout.strip()) == (0, ANSWER), result.stderr
    assert result.stderr.count("finds no GPU") == 3
