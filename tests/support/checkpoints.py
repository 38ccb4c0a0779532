"""Tiny Hugging Face folders of seeded weights.

The names and shapes of their tensors are those that transformers and PEFT save. `references.py`
records them, and what those libraries compute from these folders.
"""

import json
import zlib

import numpy as np
from safetensors.numpy import save_file

from . import DATA
from .architectures import ADAPTERS, EMBEDDERS, RERANKERS, TEXT
from .vocabularies import vocabulary

CASES = TEXT | EMBEDDERS | RERANKERS
REFERENCE = json.loads((DATA / "checkpoints.json").read_text())
PROMPT = "the 12345 kittens won't  sit in the tin, Crème 🦀 " * 3 + "then"
TURNS = "<|im_start|>\n the tin \n<|im_end|> it<tool_call> the<|im_start|>then"
TEXTS = ["The kittens sit in it?", "e\u0301te\u0301  ﬁn 北京", "in the tin " * 12]
STEPS = 6
CHATML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"


def _seeded(shapes, seed):
    def tensor(name, shape):
        random = np.random.RandomState([seed, zlib.crc32(name.encode())])
        scales = ("norm" in name.lower() or "ln_" in name) and "bias" not in name
        return random.normal(scales or "scal" in name, 0.2, shape).astype(np.float16)

    return {name: tensor(name, shape) for name, shape in shapes.items()}


def _modules(folder, modules, seed):
    """Writes their weights, and returns their files."""
    kind = "sentence_transformers.models"
    listed, files = [{"idx": 0, "name": "0", "path": "", "type": f"{kind}.Transformer"}], {}
    for index, (name, settings) in enumerate(modules, 1):
        path, shapes = f"{index}_{name}", {}
        if name == "LogitScore":
            kind = "sentence_transformers.cross_encoder.modules"
        listed.append({"idx": index, "name": str(index), "path": path, "type": f"{kind}.{name}"})
        (folder / path).mkdir(exist_ok=True)
        files[f"{path}/config.json"] = settings
        if name == "Dense":
            shapes = {"linear.weight": (settings["out_features"], settings["in_features"])}
            shapes |= {"linear.bias": settings["out_features"]} if settings["bias"] else {}
        elif name == "LayerNorm":
            shapes = dict.fromkeys(["norm.weight", "norm.bias"], settings["dimension"])
        if shapes:
            save_file(_seeded(shapes, seed + index), folder / path / "model.safetensors")
    return files | {"modules.json": listed}


def write_checkpoint(folder, case="qwen2", seed=0, **changes):
    """`llama3` is in two shards."""
    described = CASES[case]
    weights = _seeded(REFERENCE["cases"][case]["shapes"], seed)
    folder.mkdir(parents=True, exist_ok=True)
    marks = {"bos_token": "<s>", "eos_token": {"__type": "AddedToken", "content": "<|im_end|>"}}
    if described.vocabulary == "unigram":
        marks = {"bos_token": "<s>", "eos_token": "</s>"}
    files = {"config.json": described.config() | changes, "tokenizer_config.json": marks}
    files |= {"chat_template.jinja": CHATML} if case in TEXT else described.files or {}
    files |= _modules(folder, described.modules, seed) if described.modules else {}
    places = dict.fromkeys(weights, "model.safetensors")
    if case == "llama3":
        places = {
            name: f"model-0000{1 + i % 2}-of-00002.safetensors" for i, name in enumerate(weights)
        }
        files["model.safetensors.index.json"] = {"metadata": {}, "weight_map": places}
    for file in set(places.values()):
        save_file({k: v for k, v in weights.items() if places[k] == file}, folder / file)
    for file, contents in files.items():
        (folder / file).write_text(contents if file.endswith("jinja") else json.dumps(contents))
    vocabulary(described.vocabulary).save(str(folder / "tokenizer.json"))
    return folder


def adapter_settings(case):
    return {"peft_type": "LORA", "r": 4, "lora_alpha": 2, **ADAPTERS[case]}


def write_adapter(folder, case, **changes):
    """A PEFT folder for the checkpoint of this case."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "adapter_config.json").write_text(json.dumps(adapter_settings(case) | changes))
    weights = _seeded(REFERENCE["adapters"][case]["shapes"], 0)
    save_file(weights, folder / "adapter_model.safetensors")
    return folder
