"""Tiny GGUF models that run on the real engine."""

import itertools
import string

import gguf
import numpy as np

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{{ m.content.split('</think>')[-1] }}<|im_end|>{% endfor %}"
    # As in reasoning models, a reply opens with a tag that the next turn's history leaves out.
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>{% endif %}"
)
CONTROL = ["<s>", "</s>", "<|im_start|>", "<|im_end|>"]
ADDED = ["<think>", "</think>", "<tool_call>"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
WORDS = ["▁", "red", "▁green", "▁blue", "END"]
TOKENS = ["<unk>", *CONTROL, *ADDED, *BYTES, *WORDS, *string.ascii_lowercase]
ID = {text: index for index, text in enumerate(TOKENS)}

# The first token of each script is its raw prompt.
SCRIPTS = [
    ["u", *(BYTES[byte] for byte in "鬱🦀한".encode()), "</s>"],
    ["c", "red", "▁green", "▁blue", "</s>"],
    ["e", "END", "</s>"],
    ["m", "x", "<|im_start|>", "y", "</s>"],
    ["<think>", "▁green"],
]


def _start(path, arch, width, layers, kv_heads, window, template, **settings):
    writer = gguf.GGUFWriter(path, arch, **settings)
    writer.add_context_length(window)
    writer.add_embedding_length(width)
    writer.add_block_count(layers)
    writer.add_feed_forward_length(32)
    writer.add_head_count(width // 32)
    writer.add_head_count_kv(kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS)
    writer.add_token_scores([0.0] * len(TOKENS))
    kinds = [2] + [3] * len(CONTROL) + [4] * len(ADDED) + [6] * len(BYTES)
    writer.add_token_types(kinds + [1] * (len(TOKENS) - len(kinds)))
    writer.add_bos_token_id(ID["<s>"])
    writer.add_eos_token_id(ID["</s>"])
    writer.add_add_bos_token(True)
    if template:
        writer.add_chat_template(template)
    return writer


def _finish(writer, tensors):
    for name, values in tensors.items():
        writer.add_tensor(name, np.asarray(values, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _attention(w):
    return {f"attn_{name}.weight": (w, w) for name in ("q", "k", "v", "output")}


def _feed_forward(w):
    matrices = {"ffn_gate.weight": (32, w), "ffn_up.weight": (32, w), "ffn_down.weight": (w, 32)}
    return {"ffn_norm.weight": (w,), **matrices}


def _norms(**sizes):
    return {f"{name}_norm.weight": (size,) for name, size in sizes.items()}


_STATE_SPACE = {
    "ssm_in.weight": (128, 32),
    "ssm_conv1d.weight": (64, 4),
    "ssm_conv1d.bias": (64,),
    "ssm_x.weight": (4 + 2 * 16, 64),
    "ssm_dt.weight": (64, 4),
    "ssm_dt.bias": (64,),
    "ssm_a": (64, 16),
    "ssm_d": (64,),
    "ssm_out.weight": (32, 64),
}
_DENSE = _attention(32) | _feed_forward(32)
_GEMMA = _DENSE | _norms(post_attention=32, post_ffw=32, attn_q=32, attn_k=32)
_LAYERS = {
    "llama": [_DENSE],
    # Five sliding-window layers, then a global one.
    "gemma3": [_GEMMA] * 6,
    "mamba": [_STATE_SPACE] * 2,
    "jamba": [_STATE_SPACE | _norms(ssm_dt=4, ssm_b=16, ssm_c=16) | _feed_forward(32), _DENSE],
}


def random_model(path, arch="llama", window=65536, template=TEMPLATE, edit=None, **settings):
    """Seeded weights. It writes only lower-case letters, and never ends a reply."""
    layers = _LAYERS[arch]
    kv_heads = [int("attn_q.weight" in layer) for layer in layers]
    writer = _start(path, arch, 32, len(layers), kv_heads, window, template, **settings)
    writer.add_array("tokenizer.ggml.suppress_tokens", list(range(ID["a"])))
    if arch == "gemma3":
        writer.add_sliding_window(16)
    if "mba" in arch:
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(64)
        writer.add_ssm_state_size(16)
        writer.add_ssm_time_step_rank(4)
    if edit:
        edit(writer)
    shapes = {"token_embd.weight": (len(TOKENS), 32), "output.weight": (len(TOKENS), 32)}
    shapes |= _norms(output=32)
    for index, layer in enumerate(layers):
        shapes |= {f"blk.{index}.{name}": s for name, s in (_norms(attn=32) | layer).items()}
    random = np.random.RandomState(0)

    def values(name, shape):
        if "norm" in name:
            return np.ones(shape)
        # A slow decay, so that the state remembers far back.
        return np.full(shape, -0.02) if name.endswith("ssm_a") else random.normal(0, 0.3, shape)

    _finish(writer, {name: values(name, shape) for name, shape in shapes.items()})
    return path


def scripted_model(path):
    """Each token of `SCRIPTS` is followed by the next, whatever came before."""
    width = 320
    writer = _start(path, "llama", width, 1, width // 32, 512, TEMPLATE)
    follows = np.zeros((len(TOKENS), width))
    for script in SCRIPTS:
        for before, after in itertools.pairwise(script):
            follows[ID[after], ID[before]] = 5
    layer = _norms(attn=width) | _attention(width) | _feed_forward(width)
    tensors = {f"blk.0.{name}": np.zeros(shape) for name, shape in layer.items()}
    tensors["token_embd.weight"] = np.eye(len(TOKENS), width)
    _finish(writer, tensors | {"output_norm.weight": np.ones(width), "output.weight": follows})
    return path
