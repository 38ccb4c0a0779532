"""Tiny Qwen3-TTS and Pocket TTS models with seeded weights. What they say is noise."""

import wave

import gguf
import numpy as np

from .tiny import BYTES, finish

RATE = 24_000
# The samples in a frame, of which both families have 12.5 a second.
FRAME = 1920
LANGUAGES = ["english", "german"]
WIDTH = 32


class _Weights(dict):
    """Scaled by their inputs' number, so that no layer drowns or clips the signal."""

    def __init__(self):
        self.random = np.random.RandomState(0)

    def noise(self, name, *shape, scale=1.0):
        self[name] = self.random.normal(0, scale, shape)

    def layer(self, name, *shape, bias=True, gain=1.0):
        self.noise(f"{name}.weight", *shape, scale=gain / np.sqrt(np.prod(shape[1:])))
        if bias:
            self.noise(f"{name}.bias", shape[0], scale=0.02)

    def matrices(self, prefix, names, width=WIDTH):
        for name in names.split():
            self.layer(f"{prefix}.{name}", width, width, bias=False)

    def norms(self, prefix, names, width=WIDTH, bias=False):
        for name in names.split():
            self[f"{prefix}{name}.weight"] = np.ones(width)
            if bias:
                self[f"{prefix}{name}.bias"] = np.zeros(width)

    def snake(self, name, channels):
        self[f"{name}.alpha"], self[f"{name}.beta"] = np.ones(channels), np.full(channels, 0.1)


def _backbone(path, arch, control, plain=()):
    """Its text is read a byte at a time, but for the `plain` tokens."""
    tokens = ["<unk>", "<s>", "</s>", *BYTES, "▁", *plain, *control]
    kinds = [2, 3, 3] + [6] * len(BYTES) + [1] * (1 + len(plain)) + [3] * len(control)
    writer = gguf.GGUFWriter(path, arch)
    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(1)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(1)
    writer.add_layer_norm_eps(1e-5)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types(kinds)
    weights = _Weights()
    weights.noise("token_embd.weight", len(tokens), WIDTH)
    weights.matrices("blk.0", "attn_q attn_k attn_v attn_output ffn_up ffn_down")
    weights.norms("", "output_norm blk.0.attn_norm blk.0.ffn_norm", bias=arch == "pockettts")
    return writer, weights, tokens


def _projector(path, arch, weights, listener_layers, mel_bins):
    writer = gguf.GGUFWriter(path, "clip")
    sides = {"audio": ("spkenc", listener_layers), "gen.audio": ("gen", 1)}
    for side, (kind, layers) in sides.items():
        writer.add_bool(f"clip.has_{side.replace('.', '_')}_encoder", True)
        writer.add_string(f"clip.{side}.projector_type", f"{arch}_{kind}")
        sizes = dict.fromkeys(["embedding_length", "projection_dim", "feed_forward_length"], WIDTH)
        for name, size in (sizes | {"block_count": layers, "attention.head_count": 1}).items():
            writer.add_uint32(f"clip.{side}.{name}", size)
        writer.add_float32(f"clip.{side}.attention.layer_norm_epsilon", 1e-5)
    writer.add_uint32("clip.audio.num_mel_bins", mel_bins)
    writer.add_string("clip.gen.audio.model_variant", "english")
    # ggml convolves only with 16-bit kernels.
    for name in [name for name in weights if weights[name].ndim == 3 and "conv" in name]:
        writer.add_tensor(name, weights.pop(name).astype(np.float16))
    finish(writer, weights)


def qwen3(folder, frames=8, ends=True):
    """Writes the model and, beside it, its projector. Each sentence has `frames` frames.

    That many codes are a little likelier than the end of speech, until the repetition penalty
    has been through them all. Their logits are far apart, so any sampler draws the same ones.
    """
    folder.mkdir(parents=True, exist_ok=True)
    marks = ["pad", "bos", "eos_token", "think", "think_bos", "think_eos"]
    marks += [f"language_{name}" for name in LANGUAGES]
    codec = [f"<|codec_{name}|>" for name in [*range(3072 - len(marks)), *marks]]
    control = ["<|im_start|>", "<|im_end|>", "<tts_pad>", "<tts_text_bos>", "<tts_text_eod>"]
    # llama.cpp counts on three tokens for the opening of a turn.
    role = ["assistant"[:end] for end in range(2, 10)]
    writer, weights, tokens = _backbone(folder / "qwen3.gguf", "qwen3tts", control + codec, role)
    writer.add_add_space_prefix(False)
    writer.add_rope_dimension_sections([4, 6, 6, 0])
    writer.add_eos_token_id(tokens.index("<|codec_eos_token|>"))
    writer.add_array("tokenizer.ggml.suppress_tokens", [tokens.index("<|codec_pad|>")])
    weights.matrices("blk.0", "ffn_gate")
    weights.norms("blk.0.", "attn_q_norm attn_k_norm")
    # The first feature stays large and positive, and serves the head as a bias.
    weights["token_embd.weight"][:, 0] = 4
    weights["blk.0.attn_output.weight"][0] = weights["blk.0.ffn_down.weight"][0] = 0
    # So that one row of the prompt is enough to change the codes.
    weights["blk.0.attn_output.weight"] *= 4
    head = weights["output.weight"] = np.zeros((len(codec), WIDTH))
    head[:frames] = weights.random.normal(0, 3e4, (frames, WIDTH))
    head[:frames, 0] = 1e8
    head[codec.index("<|codec_eos_token|>"), 0] = 0.975e8 * ends
    head[codec.index("<|codec_pad|>"), 0] = 2e8
    finish(writer, weights)

    weights = _Weights()
    _ecapa(weights)
    _code_predictor(weights, frames + 1)
    _code_to_wave(weights, frames + 1)
    _projector(folder / "mmproj-qwen3.gguf", "qwen3tts", weights, listener_layers=3, mel_bins=16)
    return folder / "qwen3.gguf"


def _ecapa(weights):
    weights.layer("a.conv1d.0", 8, 16, 5)
    # Without their means, the filters hear a spectrum's shape and not its level.
    weights["a.conv1d.0.weight"] -= weights["a.conv1d.0.weight"].mean((1, 2), keepdims=True)
    for block in (1, 2, 3):
        for name in ("conv_pw1", "conv_pw2", "se_conv1", "se_conv2"):
            weights.layer(f"a.blk.{block}.{name}", 8, 8, 1)
        for branch in range(7):
            weights.layer(f"a.blk.{block}.res2.{branch}", 1, 1, 3)
    weights.layer("a.conv_out", 8, 24, 1)
    weights.layer("a.asp_tdnn", 8, 24, 1)
    weights.layer("a.asp_attn", 8, 8, 1)
    weights.layer("mm.a.fc", WIDTH, 16, 1, gain=3)


_BOOKS, _ENTRIES = 3, 8


def _code_predictor(weights, codes):
    block = "a.gen.code.blk.0"
    weights.matrices(block, "attn_q attn_k attn_v attn_out ffn_gate ffn_up ffn_down")
    weights.norms(f"{block}.", "ln1 ln2 attn_q_norm attn_k_norm")
    weights.norms("a.gen.code.", "output_norm")
    weights.noise("a.gen.code.head.weight", _BOOKS, _ENTRIES, WIDTH, scale=0.2)
    weights.noise("a.gen.code.embd.weight", _BOOKS, _ENTRIES, WIDTH, scale=0.3)
    weights.noise("a.gen.code.out_embd.weight", codes, WIDTH, scale=0.3)


def _code_to_wave(weights, codes):
    wav, channels = "a.gen.wav", 4
    weights.noise(f"{wav}.quant.first.codebook.weight", codes, WIDTH)
    weights.noise(f"{wav}.quant.rest.codebook.weight", _BOOKS, _ENTRIES, WIDTH)
    weights.matrices(f"{wav}.quant", "first.in_proj first.out_proj rest.in_proj rest.out_proj")
    weights.layer(f"{wav}.pre_conv", WIDTH, WIDTH, 3)
    weights.layer(f"{wav}.tfm.in_proj", WIDTH, WIDTH)
    for index in range(8):
        block = f"{wav}.tfm.blk.{index}"
        weights.matrices(block, "attn_q attn_k attn_v attn_out ffn_gate ffn_up ffn_down")
        weights.norms(f"{block}.", "ln1 ln2")
        for name in ("ls1", "ls2"):
            weights[f"{block}.{name}.weight"] = np.full(WIDTH, 0.1)
    weights.norms(f"{wav}.tfm.", "output_norm")
    weights.layer(f"{wav}.tfm.out_proj", channels, WIDTH)
    for index in range(2):
        block = f"{wav}.up.blk.{index}"
        weights.layer(f"{block}.conv", channels, channels, 2)
        weights.layer(f"{block}.dwconv", channels, 1, 7)
        weights.norms(f"{block}.", "norm", channels, bias=True)
        weights.layer(f"{block}.pw1", channels, channels)
        weights.layer(f"{block}.pw2", channels, channels)
        weights[f"{block}.gamma"] = np.full(channels, 0.1)
    weights.layer(f"{wav}.dac.entry", channels, channels, 7)
    for index, stride in enumerate([8, 5, 4, 3]):
        block = f"{wav}.dac.blk.{index}"
        weights.snake(f"{block}.snake", channels)
        weights.layer(f"{block}.conv", channels, channels, 2 * stride, gain=np.sqrt(stride))
        for unit in range(3):
            for step, size in [(1, 3), (2, 1)]:
                weights.snake(f"{block}.res.{unit}.act{step}", channels)
                weights.layer(f"{block}.res.{unit}.conv{step}", channels, channels, size, gain=0.3)
    weights.snake(f"{wav}.dac.post_snake", channels)
    weights.layer(f"{wav}.dac.post_conv", 1, channels, 7, gain=0.3)


def pocket(folder, ends=True):
    """Writes the model and, beside it, its projector."""
    folder.mkdir(parents=True, exist_ok=True)
    control = ["<|bos_before_voice|>", "<|audio_bos|>"]
    writer, weights, _ = _backbone(folder / "pocket.gguf", "pockettts", control)
    finish(writer, weights)

    weights, latent = _Weights(), 8
    _mimi(weights, "a", "a.blk.0", [4, 5, 6], 1, WIDTH, gain=5)
    weights.layer("a.downsample.conv", latent, WIDTH, 32, bias=False)
    weights.layer("a.speaker_proj", WIDTH, latent, bias=False)
    _flow(weights, latent)
    weights.layer("a.gen.out_eos", 1, WIDTH)
    # Speech ends a few frames after this score has passed -4.
    weights["a.gen.out_eos.bias"][:] = -5.3 if ends else -100
    weights.layer("a.gen.input_linear", WIDTH, latent, bias=False)
    weights["a.gen.emb_mean"], weights["a.gen.emb_std"] = np.zeros(latent), np.ones(latent)
    weights.layer("a.gen.wav.quant_out", WIDTH, latent, bias=False)
    weights.noise("a.gen.wav.upsample.weight", WIDTH, 1, 32, scale=0.7)
    _mimi(weights, "a.gen.wav", "a.gen.wav.tfm.blk.0", [6, 5, 4], WIDTH, 1, gain=1)
    _projector(folder / "mmproj-pocket.gguf", "pockettts", weights, listener_layers=1, mel_bins=1)
    return folder / "pocket.gguf"


def _mimi(weights, prefix, block, strides, inputs, outputs, gain):
    """Half of the codec: a SEANet and a transformer's block."""
    net, channels = f"{prefix}.seanet", 4
    weights.layer(f"{net}.conv_in", channels, inputs, 7, gain=gain)
    for index, stride in enumerate(strides):
        weights.layer(f"{net}.blk.{index}.res_conv1", channels, channels, 3)
        weights.layer(f"{net}.blk.{index}.res_conv2", channels, channels, 1)
        weights.layer(f"{net}.blk.{index}.scale_conv", channels, channels, 2 * stride)
    weights.layer(f"{net}.conv_out", outputs, channels, 3, gain=gain)
    weights.matrices(block, "attn_q attn_k attn_v attn_out ffn_up ffn_down")
    weights.norms(f"{block}.", "ln1 ln2", bias=True)
    for name in ("ls1", "ls2"):
        weights[f"{block}.{name}.weight"] = np.full(WIDTH, 0.3)


def _flow(weights, latent):
    flow = "a.gen.flow"
    weights.layer(f"{flow}.input_proj", WIDTH, latent)
    for index in range(2):
        weights.noise(f"{flow}.time.{index}.freqs", WIDTH // 2)
        weights[f"{flow}.time.{index}.norm"] = np.ones(WIDTH)
    for name in ["cond_embd", "blk.0", "time.0", "time.1"]:
        for part in [".up", ".down"] if "." in name else [""]:
            weights.layer(f"{flow}.{name}{part}", WIDTH, WIDTH)
    weights.norms(f"{flow}.blk.0.", "norm", bias=True)
    weights.layer(f"{flow}.blk.0.ada", 3 * WIDTH, WIDTH)
    weights.layer(f"{flow}.final.ada", 2 * WIDTH, WIDTH)
    weights.layer(f"{flow}.final.proj", latent, WIDTH, gain=0.5)


def recording(path, pitch=220, seconds=1.0):
    """A buzz at the models' own rate, so that no resampler comes between."""
    time = np.arange(round(seconds * RATE)) / RATE
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(((time * pitch % 1 - 0.5) * 20_000).astype("<i2").tobytes())
    return path
