"""Each engine on a GPU build. `make test-gpu` runs this; the usual tests do not."""

import json
import os

import inferna
import numpy as np
import pytest
from inferna import sd
from inferna._internal import build_config
from inferna.rag import Embedder
from support import ANSWER, DATA, MODEL, QUESTION, cli, diffusion, python, sound
from support.servers import EMBEDDER

NO_GPU = dict.fromkeys(["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"], "-1")
NO_GPU["VK_ICD_FILENAMES"] = os.devnull


@pytest.fixture(autouse=True)
def log(caplog):
    in_use = [name for name, found in build_config.backend().items() if found["devices"]]
    assert in_use != ["cpu"], "this build finds no GPU"
    caplog.set_level("DEBUG", "inferna")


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
