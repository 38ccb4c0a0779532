"""The models that Ollama and LM Studio have downloaded, in folders laid out as theirs are."""

import hashlib
import json

import inferna
import numpy as np
import pytest
from inferna.models import (
    download_model,
    list_cached_models,
    list_external_models,
    remove_model,
    resolve_model,
    short_names,
)
from PIL import Image
from support import cli, companions, output, tiny, user

LIBRARY = "registry.ollama.ai/library"


@pytest.fixture(autouse=True)
def home(hub, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "home" / ".ollama" / "models"))
    return tmp_path / "home"


@pytest.fixture
def weights(tiny_file):
    return tiny_file.read_bytes()


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def ollama(home, name, **layers):
    """Returns the first layer's blob."""
    folder, listed, blobs = home / ".ollama" / "models", [], []
    for kind, data in layers.items():
        digest = hashlib.sha256(data).hexdigest()
        blobs.append(write(folder / "blobs" / f"sha256-{digest}", data))
        media_type = f"application/vnd.ollama.image.{kind}"
        listed.append({"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(data)})
    write(folder / "manifests" / name, json.dumps({"schemaVersion": 2, "layers": listed}).encode())
    return blobs[0]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_every_listed_name_loads_and_nothing_is_written(hub, home, weights):
    ollama(home, f"{LIBRARY}/mine/latest", model=weights, license=b"MIT")
    ollama(home, "registry.ollama.ai/ann/poet/v2", model=weights + b"1")
    ollama(home, "hf.co/acme/tiny-GGUF/Q8_0", model=weights + b"2")
    ollama(home, f"{LIBRARY}/cut/latest", model=weights + b"3").write_bytes(b"GGUF")
    ollama(home, f"{LIBRARY}/cloud/latest", license=b"MIT")
    write(home / ".ollama" / "models" / "manifests" / LIBRARY / "broken" / "latest", b"{")
    for file in ("m-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf", "mtp-m-Q8_0.gguf", "m-F16.gguf.part"):
        write(home / ".lmstudio" / "models" / "acme" / "m-GGUF" / file, weights)
    before, listed = contents(home), list_external_models()
    assert [model["name"] for model in listed] == [
        "ollama:hf.co/acme/tiny-GGUF:Q8_0",
        "ollama:ann/poet:v2",
        "ollama:mine:latest",
        "lmstudio:acme/m-GGUF:Q4_K_M",
        "lmstudio:acme/m-GGUF:UD-Q4_K_M",
    ]
    assert json.loads(output(cli("list", "--json"))) == listed and list_cached_models() == []
    for model in listed:
        assert str(resolve_model(model["name"])) == model["path"]
        assert len(inferna.complete("a", model["name"], max_tokens=2)) == 2
        with pytest.raises(inferna.InvalidArgumentError, match=r"belongs to (Ollama|LM Studio)"):
            remove_model(model["name"])
    assert contents(home) == before and not hub.requests


def test_a_missing_name_says_what_there_is(home, weights):
    ollama(home, f"{LIBRARY}/llama3/8b", model=weights)
    with pytest.raises(inferna.ModelNotFoundError, match="did you mean ollama:llama3:8b"):
        resolve_model("ollama:lama3:8b")
    with pytest.raises(inferna.ModelNotFoundError, match="not among LM Studio's"):
        resolve_model("lmstudio:acme/none")


def test_ollamas_own_names_need_no_prefix(hub, home, weights, monkeypatch):
    mine = ollama(home, f"{LIBRARY}/mine/latest", model=weights)
    pulled = ollama(home, "hf.co/acme/tiny-GGUF/latest", model=weights + b"1")
    poet = ollama(home, "registry.ollama.ai/ann/poet/v2", model=weights + b"2")
    monkeypatch.delenv("OLLAMA_MODELS")
    assert resolve_model("Mine") == resolve_model("mine:latest") == mine
    assert resolve_model("acme/tiny-GGUF") == pulled and not hub.requests
    assert resolve_model("ann/poet:v2") == poet


def test_a_short_name_takes_ollamas_copy_until_it_is_pulled(hub, home, weights):
    theirs = ollama(home, f"{LIBRARY}/qwen3/4b", model=weights)
    hub.add(short_names()["qwen3:4b"], {"m-Q4_K_M.gguf": weights + b"hub"})
    shown = cli("show", "--json", "qwen3:4b")
    assert json.loads(shown.stdout)["path"] == str(theirs) and not hub.requests
    assert "using Ollama's qwen3:4b" in shown.stderr
    assert download_model("qwen3:4b") == resolve_model("qwen3:4b") != theirs


@pytest.mark.parametrize(
    "flaw",
    [
        {"template": None},
        {"edit": lambda writer: writer.add_tensor("v.patch_embd.weight", np.ones(4, "f4"))},
    ],
    ids=["no template", "tensors that llama.cpp does not know"],
)
def test_a_copy_that_only_ollama_can_run_does_not_stand_in(hub, home, weights, tmp_path, flaw):
    theirs = tiny.random_model(tmp_path / "m.gguf", **flaw)
    ollama(home, f"{LIBRARY}/gemma3/4b", model=theirs.read_bytes())
    hub.add(short_names()["gemma3:4b"], {"m-Q4_K_M.gguf": weights})
    assert resolve_model("gemma3:4b").read_bytes() == weights


def test_what_a_modelfile_adds_is_not_dropped_in_silence(home, weights):
    ollama(home, f"{LIBRARY}/tuned/latest", model=weights, adapter=b"GGUF")
    ollama(home, f"{LIBRARY}/pirate/latest", model=weights, system=b"Arr")
    with pytest.raises(inferna.InvalidModelError, match=r"with lora=.*sha256-"):
        inferna.LLM("tuned")
    assert "and inferna does not" in cli("show", "pirate").stderr


def test_their_projectors_are_found(home, tmp_path):
    model = tiny.random_model(tmp_path / "m.gguf", "gemma3").read_bytes()
    projector = companions.projector(tmp_path / "p.gguf", "gemma3").read_bytes()
    ollama(home, f"{LIBRARY}/seer/latest", model=model, projector=projector)
    folder = home / ".lmstudio" / "models" / "acme" / "seer"
    write(folder / "m-Q8_0.gguf", model)
    write(folder / "mmproj-by-another-name-F16.gguf", projector)
    for name in ("ollama:seer", "lmstudio:acme/seer"):
        with inferna.LLM(name, max_tokens=1) as llm:
            llm([user([{"type": "image", "image": Image.new("RGB", (64, 64))}])])
            assert llm.status().media_encoded == 1


@pytest.mark.parametrize("place", [".lmstudio", ".cache/lm-studio", "pointer", "settings"])
def test_a_hub_id_takes_lm_studios_copy_of_its_file(hub, home, weights, place):
    folder = home / place / "models"
    if place == "pointer":
        write(home / ".lmstudio-home-pointer", bytes(folder.parent) + b"\n")
    if place == "settings":
        settings = json.dumps({"downloadsFolder": str(folder)})
        write(home / ".lmstudio" / "settings.json", settings.encode())
    theirs = write(folder / "Qwen" / "Qwen3-4B-GGUF" / "m-Q4_K_M.gguf", weights)
    assert resolve_model("qwen3:4b") == resolve_model("qwen/qwen3-4b-gguf") == theirs
    assert not hub.requests


def test_another_type_or_revision_or_a_damaged_copy_does_not_stand_in(hub, home, weights):
    folder = home / ".lmstudio" / "models" / "acme" / "m"
    other = write(folder / "m-Q8_0.gguf", weights + b"8")
    hub.add("acme/m", {"m-Q4_K_M.gguf": weights})
    hub.add("acme/m", {"m-Q8_0.gguf": weights + b"old"}, "v1")
    hub.down = True
    assert resolve_model("acme/m") == other
    hub.down = False
    write(folder / "m-Q4_K_M.gguf", weights[:5000])
    assert resolve_model("acme/m").read_bytes() == weights
    assert resolve_model("acme/m@v1:Q8_0").read_bytes() == weights + b"old"
