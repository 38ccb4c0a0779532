"""Every type of weight that llama.cpp loads, with default settings, against gguf's own decoding."""

import gguf
import inferna
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from inferna.models import convert_model
from support import tiny

NAMES = """F16 BF16 Q8_0 Q5_1 Q5_0 Q4_1 Q4_0 Q6_K Q5_K Q4_K Q3_K Q2_K IQ4_XS IQ4_NL IQ3_S IQ3_XXS
IQ2_S IQ2_XS IQ2_XXS IQ1_M IQ1_S TQ2_0 TQ1_0 MXFP4 NVFP4"""
WIDTH = 256
MATRICES = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
PROMPTS = ["abcdefgh" * 9, "xyz"]


def blocks(kind, random):
    """Blocks of bytes, chosen among random ones for having weights of a usual size."""
    values, size = gguf.GGML_QUANT_SIZES[kind]
    found = random.randint(0, 256, (max(4000, 400_000 // size), size), np.uint8)
    if kind == Type.NVFP4:
        # It has four scales, which would hardly ever all be small.
        found[:, :4] %= 8
    with np.errstate(all="ignore"):
        largest = abs(gguf.dequantize(found, kind).reshape(-1, values)).max(axis=1)
    return found[(largest > 0.02) & (largest < 0.15)]


def write(path, kind, decoded):
    random = np.random.RandomState(0)
    pool, per_row = blocks(kind, random), WIDTH // gguf.GGML_QUANT_SIZES[kind][0]
    writer = tiny.start(path, "llama", WIDTH, 1, WIDTH // 32, 1024, tiny.TEMPLATE, inner=WIDTH)
    rows = {f"blk.0.{name}": WIDTH for name in MATRICES}
    for name, count in (rows | dict.fromkeys(["token_embd", "output"], len(tiny.TOKENS))).items():
        data = pool[random.randint(len(pool), size=count * per_row)].reshape(count, -1)
        if decoded:
            writer.add_tensor(f"{name}.weight", gguf.dequantize(data, kind))
        else:
            writer.add_tensor(f"{name}.weight", data, raw_dtype=kind)
    norms = ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"]
    tiny.finish(writer, {f"{name}.weight": np.ones(WIDTH) for name in norms})
    return path


def logits(path):
    """After a prompt, and after one token more."""
    model = inferna.Model(path)
    with inferna.Context(model) as context:
        found = []
        for prompt in PROMPTS:
            context.clear()
            for tokens in (model.tokenize(prompt), [tiny.ID["q"]]):
                context.decode(tokens, 0)
                found.append(context.logits(0))
        return np.array(found)


def check_alike(path, reference):
    ours, exact = logits(path), logits(reference)
    assert np.linalg.norm(ours - exact) < 0.05 * np.linalg.norm(exact - exact.mean())


@pytest.mark.parametrize("name", NAMES.split())
@pytest.mark.slow
def test_a_type_computes_what_its_weights_decode_to(tmp_path, name):
    check_alike(*(write(tmp_path / f"{plain}.gguf", Type[name], plain) for plain in (False, True)))


def test_deepseek_runs_at_q8_0(tmp_path):
    original = tiny.deepseek_model(tmp_path / "f32.gguf")
    convert_model(original, tmp_path / "q8.gguf", "Q8_0")
    check_alike(tmp_path / "q8.gguf", original)
