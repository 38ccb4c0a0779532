import logging
import os
import shutil

import inferna
import pytest
from inferna.models import resolve_model
from support import MODEL, diffusion, tiny
from support.hub import Hub, serving
from support.selection import skip_for_lack_of

pytest.register_assert_rewrite("support.documents", "support.pdf", "support.plain")


@pytest.fixture(autouse=True)
def engine_log(monkeypatch):
    """A command that is run in this process turns the log off, and later tests read it."""
    monkeypatch.setattr(logging.getLogger("inferna.llama"), "disabled", False)


@pytest.fixture(scope="session")
def model_file():
    """The real test model at Q8_0, downloaded into the user's own cache."""
    return resolve_model(MODEL)


@pytest.fixture(scope="session")
def llm(model_file):
    with inferna.LLM(model_file) as model:
        yield model


@pytest.fixture(scope="module")
def embedder():
    with inferna.Embedder() as loaded:
        yield loaded


@pytest.fixture(scope="session")
def tiny_file(tmp_path_factory):
    return tiny.random_model(tmp_path_factory.mktemp("tiny") / "llama.gguf")


@pytest.fixture(scope="session")
def needs_avx2(tiny_file):
    try:
        inferna.LLM(tiny_file, kernels=True).close()
    except inferna.InvalidArgumentError:
        skip_for_lack_of("AVX2")


@pytest.fixture
def tiny_llm(tiny_file):
    with inferna.LLM(tiny_file) as model:
        yield model


@pytest.fixture(scope="session")
def scripted(tmp_path_factory):
    with inferna.LLM(tiny.scripted_model(tmp_path_factory.mktemp("tiny") / "s.gguf")) as model:
        yield model


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith("HF_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))
    return tmp_path / "hf"


@pytest.fixture
def hub(empty_cache, monkeypatch):
    stand_in = Hub()
    with serving(stand_in.handler()) as port:
        stand_in.origin = f"http://127.0.0.1:{port}"
        monkeypatch.setenv("HF_ENDPOINT", stand_in.origin)
        monkeypatch.delenv("HF_HUB_OFFLINE")
        yield stand_in
        stand_in.resume.set()


@pytest.fixture(scope="session")
def diffusion_folder(tmp_path_factory):
    """Removed at once, since pytest would keep the gigabytes of its last three runs."""
    folder = tmp_path_factory.mktemp("diffusion")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def sd15(diffusion_folder):
    return diffusion.sd15(diffusion_folder / "模型 sd15")


@pytest.fixture(scope="session")
def sdxs(diffusion_folder):
    return diffusion.sdxs(diffusion_folder / "sdxs.safetensors")
