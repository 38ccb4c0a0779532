"""The options for loading a model and for generating a reply.

An option that is left out, or None, takes the value given to `LLM`, then the value in the model's
own files, then the default named here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypedDict, final

from . import _arguments
from ._arguments import ModelName

__all__ = [
    "CpuOptions",
    "GenerationConfig",
    "GenerationOptions",
    "LoadOptions",
    "Options",
    "SpeechLoadOptions",
]


class GenerationOptions(TypedDict, total=False):
    """Keyword arguments that say how to generate one reply."""

    max_tokens: int | None
    """The most tokens to generate. By default a reply runs to its end."""
    temperature: float | None
    """Randomness; 0 always takes the likeliest token. Default 0.8."""
    top_k: int | None
    """Keeps this many of the likeliest tokens; 0 keeps all. Default 40."""
    top_p: float | None
    """Keeps the likeliest tokens up to this total probability. Default 0.95."""
    min_p: float | None
    """Drops tokens less likely than this share of the likeliest. Default 0.05."""
    typical_p: float | None
    """Keeps the most typical tokens up to this total probability. Default 1, which is off."""
    top_n_sigma: float | None
    """Keeps the tokens within this many standard deviations of the best logit; 0 is off."""
    xtc_probability: float | None
    """The chance that XTC drops the likeliest tokens at a step. Default 0."""
    xtc_threshold: float | None
    """XTC drops all but the last of the tokens that are at least this likely. Default 0.1."""
    dry_multiplier: float | None
    """Above 0, DRY discourages the token that would make a repeat longer. Default 0."""
    dry_base: float | None
    """What each further token of a repeat multiplies DRY's penalty by. Default 1.75."""
    dry_allowed_length: int | None
    """The length of repeat at which DRY's penalty starts. Default 2."""
    dry_penalty_last_n: int | None
    """How many tokens of prompt and reply DRY looks back over. Default all."""
    dry_sequence_breakers: Sequence[str] | None
    """A token that holds one of these ends a repeat. Default newline, colon, quote and star."""
    repeat_penalty: float | None
    """Above 1, discourages the tokens among the last `repeat_last_n`. Default 1."""
    repeat_last_n: int | None
    """How many tokens of prompt and reply `repeat_penalty` looks back over. Default 64."""
    frequency_penalty: float | None
    """Taken from a token's logit for each time it is in the reply. Default 0."""
    presence_penalty: float | None
    """Taken once from the logit of each token that is in the reply. Default 0."""
    mirostat: int | None
    """The Mirostat version, 1 or 2; 0 is off. It replaces the defaults of the four filters."""
    mirostat_tau: float | None
    """The surprise that Mirostat aims for, in bits. Default 5."""
    mirostat_eta: float | None
    """Mirostat's learning rate. Default 0.1."""
    logit_bias: Mapping[int, float] | None
    """Added to the logits of these token ids; negative infinity bans one."""
    seed: int | None
    """Seeds the sampler. The default, or -1, takes fresh entropy; the response reports it."""
    reproducible: bool | None
    """Runs the request alone and from an empty cache, so that one seed gives one text."""
    logprobs: bool | int | None
    """Reports each token's log-probability. A number also sets `top_logprobs`."""
    top_logprobs: int | None
    """Also reports this many of the likeliest tokens at each step, up to 100."""
    stop_sequences: str | Sequence[str] | None
    """Ends the reply before any of these strings."""
    stop: str | Sequence[str] | None
    """Another name for `stop_sequences`."""
    ignore_eos: bool | None
    """Bans the tokens that end a reply."""
    truncate: bool | None
    """Shortens a prompt that is too long, where the default is to refuse it."""
    raw: bool | None
    """Continues a text prompt as it is, without the chat template."""
    add_bos: bool | None
    """Whether a raw prompt starts with the BOS token. By default the model decides."""
    parse_special: bool | None
    """Whether a raw prompt may spell out control tokens. Default true."""
    response_format: Mapping[str, object] | type[object] | None
    """Makes the reply JSON that fits a JSON Schema, dataclass, TypedDict or pydantic model."""
    grammar: str | None
    """Makes the reply follow this grammar, in GBNF or Lark."""
    regex: str | None
    """Makes the whole reply match this regular expression."""
    choices: Sequence[str] | None
    """Makes the reply one of these, and reports the probability of each."""
    tools: Sequence[Mapping[str, object]] | None
    """Functions that the model may call, in OpenAI's form."""
    tool_choice: str | Mapping[str, object] | None
    """`auto`, `required`, `none`, or the name of the tool to call."""
    parallel_tool_calls: bool | None
    """Whether a reply may hold several calls. By default it may, where its format allows."""
    reasoning: bool | None
    """Whether the model reasons before it answers. By default its template decides."""
    adapters: str | Sequence[str] | Mapping[str, float] | None
    """The loaded LoRA adapters to apply, by name and perhaps with scales. By default all apply."""
    chat_template_kwargs: Mapping[str, object] | None
    """More variables for the chat template, such as `reasoning_effort`."""


class CpuOptions(TypedDict, total=False):
    """Keyword arguments that every model but an image model takes when it loads."""

    n_threads: int | None
    """The most CPU threads. Default: the least of physical cores, affinity mask and quota."""
    adaptive_threads: bool | None
    """Whether to use fewer threads while other programs keep the CPU busy. Default true."""
    kernels: bool | None
    """Whether to use inferna's CPU kernels. Default: on every x86-64 CPU with AVX2."""


class LoadOptions(CpuOptions, total=False):
    """Keyword arguments that say how to load a model."""

    n_ctx: int | None
    """Fixes the context that all requests share. By default it grows up to the model's window."""
    n_batch: int | None
    """The most tokens in one step. Default 512."""
    n_parallel: int | None
    """The most requests in one batch. Default 32; 8 for recurrent and sliding-window models."""
    max_queue: int | None
    """The most requests that may wait for a place in the batch. Default 1024."""
    n_gpu_layers: int | None
    """Layers to put on the GPU, where there is one; -1 is all. By default, as many as fit."""
    main_gpu: int | None
    """The GPU that takes the whole model when `split_mode` is 0."""
    split_mode: int | None
    """How GPUs divide the model: 0 not at all, 1 by layers (default), 2 rows, 3 tensors."""
    tensor_split: Sequence[float] | None
    """Each GPU's share of the model."""
    cpu_moe: bool | None
    """Keeps a mixture of experts' expert weights on the CPU."""
    cache_type: Literal["f32", "f16", "bf16", "q8_0", "q4_0"] | None
    """The number format of the attention cache. Default f16."""
    flash_attn: bool | None
    """Turns flash attention on or off. By default it is on where it is supported."""
    use_mmap: bool | None
    """Whether to map the file or read it. True also lets a model larger than memory run."""
    template: str | None
    """Replaces the model's chat template by a built-in one's name or by Jinja source."""
    prefix_cache: bool | None
    """Whether requests reuse each other's prompts. Default true."""
    prefix_cache_mb: int | None
    """MiB for prompts kept outside the context. Default: a quarter of free memory, up to 2048."""
    speculate: bool | None
    """Whether to draft tokens from repeats in the text, where that pays. Default true."""
    draft_model: ModelName | None
    """A smaller model with the same vocabulary, to draft tokens where that pays."""
    lora: ModelName | Sequence[ModelName] | None
    """GGUF files of LoRA adapters to load. Each is named for its file, without the extension."""
    mmproj: ModelName | None
    """The projector of a model that sees or hears. By default it is found beside the model."""
    image_min_tokens: int | None
    """Enlarges a picture to about this many tokens, where the model takes any size."""
    image_max_tokens: int | None
    """Shrinks a picture to about this many tokens, where the model takes any size."""
    cache_size: int | None
    """How many whole replies to remember, for requests with a seed. Default 0."""
    cache_ttl: float | None
    """Seconds for which a remembered reply is good. By default it does not expire."""


class SpeechLoadOptions(CpuOptions, total=False):
    """Keyword arguments that say how to load a Whisper model or a GGUF voice."""

    use_gpu: bool | None
    """Whether to run on the GPU, where there is one. Default true."""


class Options(GenerationOptions, LoadOptions, total=False):
    """Keyword arguments of the calls that load a model."""


@final
@dataclass(kw_only=True)
class GenerationConfig:
    """Options as an object, to pass as `config=`. Keyword arguments beside it win.

    `GenerationOptions` and `LoadOptions` say what each field means.
    """

    max_tokens: int | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    typical_p: float | None = None
    top_n_sigma: float | None = None
    xtc_probability: float | None = None
    xtc_threshold: float | None = None
    dry_multiplier: float | None = None
    dry_base: float | None = None
    dry_allowed_length: int | None = None
    dry_penalty_last_n: int | None = None
    dry_sequence_breakers: Sequence[str] | None = None
    repeat_penalty: float | None = None
    repeat_last_n: int | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    mirostat: int | None = None
    mirostat_tau: float | None = None
    mirostat_eta: float | None = None
    logit_bias: Mapping[int, float] | None = None
    seed: int | None = None
    reproducible: bool | None = None
    logprobs: bool | int | None = None
    top_logprobs: int | None = None
    stop_sequences: str | Sequence[str] | None = None
    stop: str | Sequence[str] | None = None
    ignore_eos: bool | None = None
    truncate: bool | None = None
    raw: bool | None = None
    add_bos: bool | None = None
    parse_special: bool | None = None
    response_format: Mapping[str, object] | type[object] | None = None
    grammar: str | None = None
    regex: str | None = None
    choices: Sequence[str] | None = None
    tools: Sequence[Mapping[str, object]] | None = None
    tool_choice: str | Mapping[str, object] | None = None
    parallel_tool_calls: bool | None = None
    reasoning: bool | None = None
    adapters: str | Sequence[str] | Mapping[str, float] | None = None
    chat_template_kwargs: Mapping[str, object] | None = None
    n_ctx: int | None = None
    n_batch: int | None = None
    n_threads: int | None = None
    adaptive_threads: bool | None = None
    n_parallel: int | None = None
    max_queue: int | None = None
    n_gpu_layers: int | None = None
    main_gpu: int | None = None
    split_mode: int | None = None
    tensor_split: Sequence[float] | None = None
    cpu_moe: bool | None = None
    cache_type: Literal["f32", "f16", "bf16", "q8_0", "q4_0"] | None = None
    flash_attn: bool | None = None
    kernels: bool | None = None
    use_mmap: bool | None = None
    template: str | None = None
    prefix_cache: bool | None = None
    prefix_cache_mb: int | None = None
    speculate: bool | None = None
    draft_model: ModelName | None = None
    lora: ModelName | Sequence[ModelName] | None = None
    mmproj: ModelName | None = None
    image_min_tokens: int | None = None
    image_max_tokens: int | None = None
    cache_size: int | None = None
    cache_ttl: float | None = None

    def __new__(cls, **options: object) -> Self:
        # Here, and not after `__init__`, so that an unknown name gets our error too.
        _arguments.check(_arguments.merge(None, options))
        return super().__new__(cls)

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in vars(self).items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"
