"""Asks transformers, sentence-transformers and PEFT for the answers that the tests compare with.

With those and PyTorch installed, run `python -m support.references` in `tests`. It rewrites
`data/checkpoints.json` for the seeded models, or given `trained` it rewrites `data/trained.json`.
"""

import json
import sys
import tempfile
from pathlib import Path

import peft
import sentence_transformers
import torch
import transformers
from safetensors import safe_open

from . import DATA, trained
from .architectures import ADAPTERS, EMBEDDERS, TEXT
from .checkpoints import (
    CASES,
    PROMPT,
    REFERENCE,
    STEPS,
    TEXTS,
    adapter_settings,
    write_adapter,
    write_checkpoint,
)
from .vocabularies import vocabulary

VERSIONS = {m.__name__: m.__version__ for m in (transformers, sentence_transformers, peft)}
F32 = {"dtype": torch.float32}


def rounded(values, digits=4):
    return torch.as_tensor(values).double().round(decimals=digits).tolist()


def shapes(file):
    with safe_open(file, "pt") as weights:
        names = [name for name in weights.keys() if ".base_layer." not in name]  # noqa: SIM118
        return {name: weights.get_slice(name).get_shape() for name in names}


def greedy(model, ids, steps):
    """The three likeliest tokens at each step, with their log-probabilities."""
    found = []
    for _ in range(steps):
        tokens = torch.tensor([ids + [step[0][0] for step in found]])
        top = model(input_ids=tokens, use_cache=False).logits[0, -1].log_softmax(-1).topk(3)
        found.append(list(zip(top.indices.tolist(), rounded(top.values), strict=True)))
    return found


def seeded(case, folder):
    kind = getattr(transformers, CASES[case].architecture)
    kind(kind.config_class.from_dict(CASES[case].config())).save_pretrained(folder / "saved")
    found = REFERENCE["cases"][case] = {"shapes": shapes(folder / "saved" / "model.safetensors")}
    found["saved_config"] = json.loads((folder / "saved" / "config.json").read_text())
    folder = write_checkpoint(folder / "model", case)
    if case in TEXT:
        ids = vocabulary(CASES[case].vocabulary).encode(PROMPT).ids
        model = kind.from_pretrained(folder, **F32)
        found["top3"] = greedy(model, ids, STEPS)
        if case in ADAPTERS:
            adapted(case, kind, folder, ids)
        return
    marks = json.loads((folder / "tokenizer_config.json").read_text())
    marks |= {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(marks))
    if case in EMBEDDERS:
        model = sentence_transformers.SentenceTransformer(str(folder), model_kwargs=F32)
        ways = {"none": model.encode, "query": model.encode_query}
        ways["document"] = model.encode_document
        found["vectors"] = {
            name: rounded(way(TEXTS, normalize_embeddings=True, batch_size=1), 3)
            for name, way in ways.items()
        }
    else:
        model = sentence_transformers.CrossEncoder(str(folder), model_kwargs=F32)
        pairs = [(TEXTS[0], text) for text in TEXTS]
        scores = model.predict(pairs, batch_size=1, activation_fn=torch.nn.Identity())
        found["scores"] = rounded(scores)


def adapted(case, kind, folder, ids):
    settings = peft.LoraConfig(**adapter_settings(case))
    peft.get_peft_model(kind.from_pretrained(folder), settings).save_pretrained(folder / "saved")
    found = {"shapes": shapes(folder / "saved" / "adapter_model.safetensors")}
    REFERENCE["adapters"][case] = found
    adapter = write_adapter(folder / "adapter", case)
    model = peft.PeftModel.from_pretrained(kind.from_pretrained(folder, **F32), adapter)
    found["top3"] = greedy(model, ids, STEPS)


def writer(name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, **F32)
    found = {"ids": [tokenizer.encode(text, add_special_tokens=False) for text in trained.TEXTS]}
    prompts = [tokenizer.encode(text) for text in trained.PROMPTS]
    if tokenizer.chat_template:
        chat = {"add_generation_prompt": True, "return_dict": False}
        found["chat_ids"] = tokenizer.apply_chat_template(trained.CHAT, **chat)
        prompts.append(found["chat_ids"])
    return found | {"top3": [greedy(model, ids, trained.STEPS) for ids in prompts]}


def embedder(name):
    model = sentence_transformers.SentenceTransformer(name, model_kwargs=F32)
    model.max_seq_length = 512
    vectors = model.encode(trained.EMBEDDED, normalize_embeddings=True)
    ids = [model.tokenizer.encode(text, add_special_tokens=False) for text in trained.TEXTS]
    return {"ids": ids, "vectors": rounded(vectors)}


def save(file, contents):
    (DATA / file).write_text(json.dumps(contents, separators=(",", ":")) + "\n")


@torch.no_grad()
def main():
    if sys.argv[1:] == ["trained"]:
        found = {name: writer(name) for name in trained.WRITERS}
        found |= {name: embedder(name) for name in trained.EMBEDDERS}
        save("trained.json", {"versions": VERSIONS, "models": found})
        return
    REFERENCE.clear()
    REFERENCE.update(versions=VERSIONS, cases={}, adapters={})
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            seeded(case, Path(folder))
    save("checkpoints.json", REFERENCE)


if __name__ == "__main__":
    main()
