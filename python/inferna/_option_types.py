"""Written by `make generate` from the declarations in Rust. Do not edit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Generic, Literal, TypeAlias, TypedDict

from typing_extensions import TypeVar

StrPath: TypeAlias = str | PathLike[str]
T = TypeVar("T", default=Any)
"""The type that `response_format` names."""


class GenerationOptions(TypedDict, Generic[T], total=False):
    """Keyword arguments that say how to generate one reply."""

    max_tokens: int | None
    """The most tokens to generate. By default, or at -1, a reply runs to its end. At least 1."""
    max_completion_tokens: int | None
    """Another name for `max_tokens`."""
    n_predict: int | None
    """Another name for `max_tokens`."""
    temperature: float | None
    """Randomness; 0 is greedy decoding, which always takes the likeliest token. From 0 to 100.
    Default 0.8."""
    top_k: int | None
    """Keeps this many of the likeliest tokens; 0 or -1 keeps all. Default 40."""
    top_p: float | None
    """Nucleus sampling: keeps the likeliest tokens up to this total probability. From 0 to 1.
    Default 0.95."""
    min_p: float | None
    """Drops tokens less likely than this share of the likeliest. From 0 to 1. Default 0.05."""
    typical_p: float | None
    """Keeps the most typical tokens up to this total probability; 1 is off. From 0 to 1. Default
    1."""
    top_n_sigma: float | None
    """Keeps the tokens within this many standard deviations of the best logit; 0 is off. From 0 to
    100. Default 0."""
    xtc_probability: float | None
    """The chance that XTC drops the likeliest tokens at a step. From 0 to 1. Default 0."""
    xtc_threshold: float | None
    """XTC drops all but the last of the tokens that are at least this likely. From 0 to 1. Default
    0.1."""
    dry_multiplier: float | None
    """Above 0, DRY penalizes the token that would make a repeat longer. From 0 to 100. Default
    0."""
    dry_base: float | None
    """What each further token of a repeat multiplies DRY's penalty by. From 1 to 100. Default
    1.75."""
    dry_allowed_length: int | None
    """The length of repeat at which DRY's penalty starts. From 1 to 1024. Default 2."""
    dry_penalty_last_n: int | None
    """How many tokens of prompt and reply DRY looks back over. By default, or at -1, all."""
    dry_sequence_breakers: Sequence[str] | None
    """A token that holds one of these ends a repeat. Default ["\\n",":","\\"","*"]."""
    repeat_penalty: float | None
    """Above 1, penalizes the tokens among the last `repeat_last_n`. From 0.01 to 100. Default 1."""
    repetition_penalty: float | None
    """Another name for `repeat_penalty`."""
    repeat_last_n: int | None
    """How many tokens of prompt and reply `repeat_penalty` looks back over; -1 is all. Default
    64."""
    frequency_penalty: float | None
    """Taken from a token's logit for each time it is in the reply. From -100 to 100. Default 0."""
    presence_penalty: float | None
    """Taken once from the logit of each token that is in the reply. From -100 to 100. Default 0."""
    mirostat: int | None
    """The Mirostat version; 0 is off. It replaces the defaults of `top_k`, `top_p` and `min_p`.
    From 0 to 2. Default 0."""
    mirostat_tau: float | None
    """The surprise that Mirostat aims for, in bits. From 0 to 100. Default 5."""
    mirostat_eta: float | None
    """Mirostat's learning rate. From 0 to 1. Default 0.1."""
    logit_bias: Mapping[int, float] | None
    """Added to the logits of these token ids; negative infinity bans one. At most 1000000."""
    seed: int | None
    """Seeds the sampler. By default, or at -1, the seed is random. The response reports it."""
    reproducible: bool | None
    """Runs the request alone and from an empty KV cache, so that one seed gives one text."""
    logprobs: bool | int | None
    """Reports each token's log-probability. A number also sets `top_logprobs`."""
    top_logprobs: int | None
    """Also reports this many of the likeliest tokens at each step. From 0 to 100. Default 0."""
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
    suffix: str | None
    """Fills in the middle: the reply goes between a text prompt and this."""
    continue_final_message: bool | None
    """Goes on with the last message, which is the assistant's. The reply has only the new text."""
    add_bos: bool | None
    """Whether a raw prompt starts with the BOS token. By default the model decides."""
    parse_special: bool | None
    """Whether a raw prompt may spell out special tokens. Default true."""
    response_format: Mapping[str, object] | type[T] | None
    """Structured output: makes the reply JSON that fits this JSON Schema, which may be in OpenAI's
    wrapper. Python also takes a dataclass, a `TypedDict` or a pydantic model."""
    json_schema: Mapping[str, object] | type[T] | None
    """Another name for `response_format`."""
    grammar: str | None
    """Makes the reply follow this grammar, in GBNF or Lark."""
    regex: str | None
    """Makes the whole reply match this regular expression."""
    choices: Sequence[str] | None
    """Makes the reply one of these, and reports the probability of each."""
    tools: Sequence[Mapping[str, object] | Callable[..., object]] | None
    """Functions that the model may call, in OpenAI's form. Python also takes plain functions."""
    tool_choice: str | Mapping[str, object] | None
    """`auto`, `required`, `none`, or the name of the tool to call."""
    parallel_tool_calls: bool | None
    """Whether a reply may hold several calls. By default it may, where its format allows."""
    reasoning: bool | None
    """Whether the model reasons before it answers. By default its template decides."""
    think: bool | None
    """Another name for `reasoning`."""
    enable_thinking: bool | None
    """Another name for `reasoning`."""
    reasoning_budget: int | None
    """The most tokens of reasoning, after which the thought is closed and the answer begins. By
    default, or at -1, only `max_tokens` bounds it."""
    thinking_budget_tokens: int | None
    """Another name for `reasoning_budget`."""
    adapters: str | Sequence[str] | Mapping[str, float] | None
    """The loaded LoRA adapters to apply, by name, with their scales. By default all apply. From
    -100 to 100."""
    chat_template_kwargs: Mapping[str, object] | None
    """More variables for the chat template, such as `reasoning_effort`."""


class AgentGenerationOptions(TypedDict, total=False):
    """Keyword arguments that say how an agent generates."""

    max_tokens: int | None
    """The most tokens to generate. By default, or at -1, a reply runs to its end. At least 1."""
    max_completion_tokens: int | None
    """Another name for `max_tokens`."""
    n_predict: int | None
    """Another name for `max_tokens`."""
    temperature: float | None
    """Randomness; 0 is greedy decoding, which always takes the likeliest token. From 0 to 100.
    Default 0.8."""
    top_k: int | None
    """Keeps this many of the likeliest tokens; 0 or -1 keeps all. Default 40."""
    top_p: float | None
    """Nucleus sampling: keeps the likeliest tokens up to this total probability. From 0 to 1.
    Default 0.95."""
    min_p: float | None
    """Drops tokens less likely than this share of the likeliest. From 0 to 1. Default 0.05."""
    typical_p: float | None
    """Keeps the most typical tokens up to this total probability; 1 is off. From 0 to 1. Default
    1."""
    top_n_sigma: float | None
    """Keeps the tokens within this many standard deviations of the best logit; 0 is off. From 0 to
    100. Default 0."""
    xtc_probability: float | None
    """The chance that XTC drops the likeliest tokens at a step. From 0 to 1. Default 0."""
    xtc_threshold: float | None
    """XTC drops all but the last of the tokens that are at least this likely. From 0 to 1. Default
    0.1."""
    dry_multiplier: float | None
    """Above 0, DRY penalizes the token that would make a repeat longer. From 0 to 100. Default
    0."""
    dry_base: float | None
    """What each further token of a repeat multiplies DRY's penalty by. From 1 to 100. Default
    1.75."""
    dry_allowed_length: int | None
    """The length of repeat at which DRY's penalty starts. From 1 to 1024. Default 2."""
    dry_penalty_last_n: int | None
    """How many tokens of prompt and reply DRY looks back over. By default, or at -1, all."""
    dry_sequence_breakers: Sequence[str] | None
    """A token that holds one of these ends a repeat. Default ["\\n",":","\\"","*"]."""
    repeat_penalty: float | None
    """Above 1, penalizes the tokens among the last `repeat_last_n`. From 0.01 to 100. Default 1."""
    repetition_penalty: float | None
    """Another name for `repeat_penalty`."""
    repeat_last_n: int | None
    """How many tokens of prompt and reply `repeat_penalty` looks back over; -1 is all. Default
    64."""
    frequency_penalty: float | None
    """Taken from a token's logit for each time it is in the reply. From -100 to 100. Default 0."""
    presence_penalty: float | None
    """Taken once from the logit of each token that is in the reply. From -100 to 100. Default 0."""
    mirostat: int | None
    """The Mirostat version; 0 is off. It replaces the defaults of `top_k`, `top_p` and `min_p`.
    From 0 to 2. Default 0."""
    mirostat_tau: float | None
    """The surprise that Mirostat aims for, in bits. From 0 to 100. Default 5."""
    mirostat_eta: float | None
    """Mirostat's learning rate. From 0 to 1. Default 0.1."""
    logit_bias: Mapping[int, float] | None
    """Added to the logits of these token ids; negative infinity bans one. At most 1000000."""
    seed: int | None
    """Seeds the sampler. By default, or at -1, the seed is random. The response reports it."""
    reproducible: bool | None
    """Runs the request alone and from an empty KV cache, so that one seed gives one text."""
    logprobs: bool | int | None
    """Reports each token's log-probability. A number also sets `top_logprobs`."""
    top_logprobs: int | None
    """Also reports this many of the likeliest tokens at each step. From 0 to 100. Default 0."""
    stop_sequences: str | Sequence[str] | None
    """Ends the reply before any of these strings."""
    stop: str | Sequence[str] | None
    """Another name for `stop_sequences`."""
    ignore_eos: bool | None
    """Bans the tokens that end a reply."""
    suffix: str | None
    """Fills in the middle: the reply goes between a text prompt and this."""
    continue_final_message: bool | None
    """Goes on with the last message, which is the assistant's. The reply has only the new text."""
    add_bos: bool | None
    """Whether a raw prompt starts with the BOS token. By default the model decides."""
    parse_special: bool | None
    """Whether a raw prompt may spell out special tokens. Default true."""
    reasoning: bool | None
    """Whether the model reasons before it answers. By default its template decides."""
    think: bool | None
    """Another name for `reasoning`."""
    enable_thinking: bool | None
    """Another name for `reasoning`."""
    reasoning_budget: int | None
    """The most tokens of reasoning, after which the thought is closed and the answer begins. By
    default, or at -1, only `max_tokens` bounds it."""
    thinking_budget_tokens: int | None
    """Another name for `reasoning_budget`."""
    adapters: str | Sequence[str] | Mapping[str, float] | None
    """The loaded LoRA adapters to apply, by name, with their scales. By default all apply. From
    -100 to 100."""
    chat_template_kwargs: Mapping[str, object] | None
    """More variables for the chat template, such as `reasoning_effort`."""


class LoadOptions(TypedDict, total=False):
    """Keyword arguments that say how to load a text model."""

    n_threads: int | None
    """The most CPU threads. The default is the least of physical cores, affinity mask and quota.
    From 1 to 512."""
    adaptive_threads: bool | None
    """Whether to use fewer threads while other programs keep the CPU busy. Default true."""
    kernels: bool | None
    """Whether to use inferna's CPU kernels in place of ggml's. By default they are used on every
    x86-64 CPU with AVX2."""
    devices: str | Sequence[str] | None
    """The devices to use, named as `inferna info` lists them, such as `CUDA1` or `CPU`. By default,
    every GPU. A speech model takes the first."""
    n_ctx: int | None
    """Fixes the context size, which all requests share, at this many tokens. By default the KV
    cache starts small and grows up to the model's context length, as `rope_scale` stretches it.
    From 2 to 16777216."""
    n_batch: int | None
    """The most tokens in one forward pass. A model that leaves 8 GiB of a GPU free takes 2048
    unless this or `n_ctx` is set. From 1 to 16384. Default 512."""
    n_parallel: int | None
    """The most requests in one batch. By default 32, or 8 for recurrent and sliding-window models.
    From 1 to 256."""
    max_queue: int | None
    """The most requests that may wait for a place in the batch. From 1 to 16777216. Default
    1024."""
    n_gpu_layers: int | None
    """Layers to offload to the GPU, where there is one; -1 is all. By default, as many as fit. At
    least -1."""
    main_gpu: int | None
    """The GPU that takes the whole model when it is not split. Default 0."""
    split_mode: int | None
    """How GPUs divide the model: 0 not at all, 1 by layers, 2 by rows, 3 by tensors. Default 1."""
    tensor_split: Sequence[float] | None
    """Each GPU's share of the model. At least 0."""
    cpu_moe: bool | None
    """Keeps the expert weights of a mixture of experts (MoE) on the CPU."""
    n_cpu_moe: int | None
    """Keeps the experts of at least this many layers, from the first, on the CPU. Default 0."""
    cache_type: Literal["f32", "f16", "bf16", "q8_0", "q4_0"] | None
    """The number format of the KV cache. A quantized one needs flash attention. One of f32, f16,
    bf16, q8_0, q4_0. Default f16."""
    flash_attn: bool | None
    """Turns flash attention on or off. By default it is on where it is supported."""
    rope_scaling: Literal["none", "linear", "yarn"] | None
    """How RoPE is stretched by `rope_scale`. By default as the model says, or else linear. One of
    none, linear, yarn."""
    rope_scale: float | None
    """Stretches RoPE, and with it the context length, by this factor. It replaces the model's. From
    1 to 1024."""
    rope_freq_scale: float | None
    """The inverse of `rope_scale`, which it may replace. From 0.001 to 1."""
    rope_freq_base: float | None
    """Replaces the model's base of RoPE's frequencies (theta). From 2 to 10000000000."""
    yarn_orig_ctx: int | None
    """The context length that YaRN stretches. By default, the model's own before any scaling. From
    2 to 16777216."""
    yarn_ext_factor: float | None
    """How far YaRN spares the high frequencies, from 0 (linear scaling) to the usual 1. From 0 to
    1."""
    yarn_attn_factor: float | None
    """Multiplies the scale that YaRN gives to queries and keys. Above 0 and at most 16."""
    yarn_beta_fast: float | None
    """YaRN spares a frequency that turns more often than this in the original context. Usually 32.
    Above 0 and at most 1000000."""
    yarn_beta_slow: float | None
    """YaRN divides in full a frequency that turns less often than this. Usually 1. Above 0 and at
    most 1000000."""
    use_mmap: bool | None
    """Whether to map the file or read it. By default it is mapped. Set to true, it also lets a
    model that is larger than memory run from disk."""
    template: str | None
    """Replaces the model's chat template by a built-in one's name or by Jinja source."""
    prefix_cache: bool | None
    """Prefix caching: whether requests reuse the KV cache of each other's prompts. Default true."""
    prefix_cache_mb: int | None
    """Memory for cached prefixes that are swapped out of the KV cache, in MiB. The default is a
    quarter of free memory, up to 2048. From 0 to 16777216."""
    speculate: bool | None
    """Speculative decoding with drafts from n-grams in the text, where that pays. Default true."""
    draft_model: StrPath | None
    """A smaller model with the same vocabulary, for speculative decoding where that pays."""
    lora: StrPath | Sequence[StrPath] | None
    """GGUF files of LoRA adapters to load. Each is named for its file, without the extension."""
    mmproj: StrPath | None
    """The multimodal projector, for images and audio. By default it is found beside the model."""
    image_min_tokens: int | None
    """Enlarges an image to about this many tokens, where the model takes any size. From 1 to
    32768."""
    image_max_tokens: int | None
    """Shrinks an image to about this many tokens, where the model takes any size. From 1 to
    32768."""
    cache_size: int | None
    """How many whole responses to cache, for requests that have a seed or do not sample. Default
    0."""
    cache_file: StrPath | None
    """Caches those responses in this file, with no limit, in place of memory."""
    cache_ttl: float | None
    """Seconds for which a cached response is good. By default it does not expire. Above 0."""


class CpuOptions(TypedDict, total=False):
    """Keyword arguments that say where any model but an image model computes."""

    n_threads: int | None
    """The most CPU threads. The default is the least of physical cores, affinity mask and quota.
    From 1 to 512."""
    adaptive_threads: bool | None
    """Whether to use fewer threads while other programs keep the CPU busy. Default true."""
    kernels: bool | None
    """Whether to use inferna's CPU kernels in place of ggml's. By default they are used on every
    x86-64 CPU with AVX2."""
    devices: str | Sequence[str] | None
    """The devices to use, named as `inferna info` lists them, such as `CUDA1` or `CPU`. By default,
    every GPU. A speech model takes the first."""


class EmbedOptions(TypedDict, total=False):
    """Keyword arguments that say how to embed."""

    pooling: Literal["mean", "cls", "last"] | None
    """How a text's vector comes from those of its tokens. The default is the model's own, or the
    mean if it has none. One of mean, cls, last."""
    normalize: bool | None
    """Scales each vector to length 1. Default true."""
    truncate: bool | None
    """Cuts a text that is past the model's limit, instead of refusing it."""
    kind: Literal["query", "document"] | None
    """Puts the model's prefix for this kind before each text. By default there is none. One of
    query, document."""


class EncoderOptions(TypedDict, total=False):
    """Keyword arguments that say how to load an embedder or a reranker."""

    n_threads: int | None
    """The most CPU threads. The default is the least of physical cores, affinity mask and quota.
    From 1 to 512."""
    adaptive_threads: bool | None
    """Whether to use fewer threads while other programs keep the CPU busy. Default true."""
    kernels: bool | None
    """Whether to use inferna's CPU kernels in place of ggml's. By default they are used on every
    x86-64 CPU with AVX2."""
    devices: str | Sequence[str] | None
    """The devices to use, named as `inferna info` lists them, such as `CUDA1` or `CPU`. By default,
    every GPU. A speech model takes the first."""
    n_batch: int | None
    """The tokens in one batch. A longer text gets a batch of its own. From 1 to 8192. Default
    512."""
    n_gpu_layers: int | None
    """Layers to offload to the GPU, where there is one; -1, the default, is all."""
    query_prefix: str | None
    """What goes before a query, in place of the model's own prefix."""
    document_prefix: str | None
    """What goes before a document, in place of the model's own prefix."""


class TranscribeOptions(TypedDict, total=False):
    """Keyword arguments that say how to transcribe audio."""

    language: str | None
    """The language that is spoken, as a code such as `de` or a name. By default it is detected from
    the first speech."""
    languages: str | Sequence[str] | None
    """The languages that may be spoken. With several, `multilingual` is on by default."""
    multilingual: bool | None
    """Detects the language again after each pause, for a recording in which it changes."""
    translate: bool | None
    """Writes the text in English, whatever is spoken."""
    initial_prompt: str | None
    """Text in the style that is wanted, with any names that are hard to spell."""
    keywords: str | Sequence[str] | None
    """Names and terms that may be said, spelt as they should be written."""
    beam_size: int | None
    """How many hypotheses beam search keeps; 1 is greedy decoding. From 1 to 8. Default 1."""
    temperature: float | None
    """Randomness. At 0 it is raised only as a fallback, for a window that fails to decode. From 0
    to 1. Default 0."""
    word_timestamps: bool | None
    """Gives each segment's words, with their times and probabilities."""
    by_channel: bool | None
    """Transcribes each channel apart, and labels its segments `Channel 1`, `Channel 2` and so
    on."""
    provisional: bool | None
    """For live audio, also gives a provisional segment about once a second."""
    skip_silence: bool | None
    """Whether to skip audio in which voice activity detection (VAD) finds no speech. Default
    true."""
    drop_hallucinations: bool | None
    """Whether to drop the text that the model seems to have invented for music, laughter or noise.
    Default true."""
    full_window: bool | None
    """Always encodes 30 seconds, as Whisper was trained to, and not just the speech."""
    batch_size: int | None
    """How many windows of a recording are decoded together. More are faster; fewer take less
    memory, and give their text sooner. By default it is up to 12, by the model's size. From 1 to
    16."""


class SubtitleOptions(TypedDict, total=False):
    """Keyword arguments that say how long a subtitle may be."""

    max_line_length: int | None
    """The most characters in a line. By default 42, of which a full-width one takes two. From 4 to
    200."""
    max_lines: int | None
    """The most lines in a cue. From 1 to 10. Default 2."""
    max_duration: float | None
    """The most seconds that a cue is shown for. From 0.5 to 60. Default 7."""


class SpeechLoadOptions(TypedDict, total=False):
    """Keyword arguments that say how to load a Whisper model or a GGUF voice."""

    n_threads: int | None
    """The most CPU threads. The default is the least of physical cores, affinity mask and quota.
    From 1 to 512."""
    adaptive_threads: bool | None
    """Whether to use fewer threads while other programs keep the CPU busy. Default true."""
    kernels: bool | None
    """Whether to use inferna's CPU kernels in place of ggml's. By default they are used on every
    x86-64 CPU with AVX2."""
    devices: str | Sequence[str] | None
    """The devices to use, named as `inferna info` lists them, such as `CUDA1` or `CPU`. By default,
    every GPU. A speech model takes the first."""
    use_gpu: bool | None
    """Whether to run on the GPU, where there is one. Default true."""


class DrawOptions(TypedDict, total=False):
    """Keyword arguments that say how to generate an image or a video."""

    negative_prompt: str | None
    """What the image should not show. It needs a `cfg_scale` other than 1."""
    width: int | None
    """Pixels across. From 1 to 8192."""
    height: int | None
    """Pixels down. From 1 to 8192."""
    sample_steps: int | None
    """Denoising steps. From 1 to 1000."""
    num_inference_steps: int | None
    """Another name for `sample_steps`."""
    cfg_scale: float | None
    """Classifier-free guidance: how closely to follow the prompt. At 1 a step takes half the time.
    From 0 to 100."""
    true_cfg_scale: float | None
    """Another name for `cfg_scale`."""
    guidance: float | None
    """The distilled guidance of a model that has it built in, such as FLUX dev. From 0 to 100."""
    guidance_scale: float | None
    """As in diffusers: `guidance` for a model that has that, and otherwise `cfg_scale`, with 0 for
    none. From 0 to 99."""
    image_cfg_scale: float | None
    """How closely a model that edits or inpaints follows its image. From 0 to 100."""
    image_guidance_scale: float | None
    """Another name for `image_cfg_scale`."""
    flow_shift: float | None
    """Shifts the schedule of a flow model, such as SD3 or Wan. FLUX takes the logarithm. From 0 to
    100."""
    seed: int | None
    """Seeds the noise. Each further image of a batch adds one. By default, or at -1, the seed is
    random. At least -1."""
    batch_count: int | None
    """How many images to generate. From 1 to 64."""
    num_images_per_prompt: int | None
    """Another name for `batch_count`."""
    sample_method: str | None
    """The sampler, also by AUTOMATIC1111's or ComfyUI's name for it. One of euler, euler_a, heun,
    dpm2, dpm++2s_a, dpm++2m, dpm++2mv2, ipndm, ipndm_v, lcm, ddim_trailing, tcd, res_multistep,
    res_2s, er_sde, euler_cfg_pp, euler_a_cfg_pp, euler_ge."""
    scheduler: str | None
    """The noise schedule, also by those programs' names. One of discrete, karras, exponential, ays,
    gits, sgm_uniform, simple, smoothstep, kl_optimal, lcm, bong_tangent, ltx2."""
    rng: str | None
    """Whose noise a seed gives. The default, `cuda`, is PyTorch's on a GPU. One of cuda, cpu,
    std_default."""
    eta: float | None
    """How much noise a sampler adds at each step, for those that add any. From 0 to 100."""
    clip_skip: int | None
    """Takes the prompt from this layer of CLIP, counted from the last, which is 1. From 1 to 12."""
    strength: float | None
    """Denoising strength: how far to go from `init_image`. At 1 nothing of it is left. Above 0 and
    at most 1."""
    padding_mask_crop: int | None
    """Shows the model only the mask's area and this many pixels around it, at its full size. From 0
    to 8192."""
    mask_blur: int | None
    """Softens the mask's edge, by a Gaussian blur of this many pixels. From 0 to 256."""
    mask_fill: bool | None
    """Starts the mask's area from the colours around it, which helps to remove what is there."""
    control_strength: float | None
    """How closely to follow `control_image`. From 0 to 100."""
    controlnet_conditioning_scale: float | None
    """Another name for `control_strength`."""
    lora: StrPath | Sequence[StrPath] | Mapping[Any, float] | None
    """LoRA files, each with its scale."""
    high_noise_lora: StrPath | Sequence[StrPath] | Mapping[Any, float] | None
    """LoRA files for Wan 2.2's model for the first steps. `lora` is for the other."""
    hires_scale: float | None
    """Hires fix: enlarges the image by about this factor, and redraws it at that size. From 1 to
    8."""
    hires_width: int | None
    """The width of that second pass, in place of a factor. From 1 to 8192."""
    hires_height: int | None
    """Its height. From 1 to 8192."""
    hires_steps: int | None
    """Its steps. The default is `sample_steps`. From 1 to 1000."""
    hires_strength: float | None
    """Its denoising strength. The default is 0.7. From 0.01 to 1."""
    hires_upscaler: str | None
    """What enlarges the image for it: `latent`, the default, `latent_nearest`, `latent_bicubic`,
    `lanczos`, `nearest`, another of AUTOMATIC1111's latent modes, or an ESRGAN model's file."""
    step_cache: str | None
    """Skips steps by reusing or predicting their results, at some cost in detail. `ucache` is for
    UNets, `easycache` for transformers, and `spectrum` for both. One of ucache, easycache,
    spectrum."""
    step_cache_threshold: float | None
    """A higher one skips more. The default is 1 for `ucache`, and 0.2 for `easycache`. From 0 to
    100."""
    vae_tiling: bool | None
    """Runs the VAE in tiles, which needs less memory."""
    video_frames: int | None
    """The frames of a video. From 1 to 1025."""
    num_frames: int | None
    """Another name for `video_frames`."""
    fps: int | None
    """A video's frames per second. From 1 to 100."""


class ImageLoadOptions(TypedDict, total=False):
    """Keyword arguments that say how to load an image or video model."""

    diffusion_model_path: StrPath | None
    """The diffusion model, where it is a file of its own."""
    high_noise_diffusion_model_path: StrPath | None
    """Wan 2.2's model for the first steps."""
    vae_path: StrPath | None
    """The autoencoder (VAE)."""
    taesd_path: StrPath | None
    """A tiny autoencoder, which is quicker and rougher, to use in its place."""
    clip_l_path: StrPath | None
    """The CLIP-L text encoder."""
    clip_g_path: StrPath | None
    """The CLIP-G text encoder."""
    clip_vision_path: StrPath | None
    """The image encoder of Wan 2.1's image-to-video models."""
    t5xxl_path: StrPath | None
    """The T5 or UMT5 text encoder."""
    llm_path: StrPath | None
    """The language model that encodes text for FLUX2, Z-Image and Qwen Image."""
    llm_vision_path: StrPath | None
    """That language model's projector."""
    control_net_path: StrPath | None
    """A ControlNet."""
    lora_dir: StrPath | None
    """The folder in which a prompt's `<lora:name:0.7>` finds its file."""
    textual_inversion: StrPath | Sequence[StrPath] | None
    """Textual inversions for SD 1 or SD 2, as files or folders. Each one's name becomes a word for
    prompts."""
    n_threads: int | None
    """CPU threads. The default is the least of physical cores, affinity mask and quota. From 1 to
    512."""
    kernels: bool | None
    """Whether to use inferna's CPU kernels in place of ggml's. By default they are used on every
    x86-64 CPU with AVX2."""
    devices: str | Sequence[str] | None
    """The devices to use, named as `inferna info` lists them, such as `CUDA1` or `CPU`. It takes
    the first GPU among them."""
    wtype: str | None
    """Quantizes the weights to this type as they load. One of f32, f16, bf16, q8_0, q5_1, q5_0,
    q4_1, q4_0, q6_k, q5_k, q4_k, q3_k, q2_k."""
    prediction: str | None
    """What the model predicts, where its file does not tell. One of eps, v."""
    zero_cond_t: bool | None
    """Gives reference images a timestep of zero, as Qwen Image Edit 2511 needs. By default its file
    or its name tells."""
    max_vram: float | None
    """Keeps the weights in RAM, and streams layers to the GPU within this many GiB. Above 0 and at
    most 1024."""
    offload_to_cpu: bool | None
    """Keeps the weights in RAM, and moves each part to the GPU only while it runs."""
    clip_on_cpu: bool | None
    """Runs the text encoders on the CPU."""
    vae_on_cpu: bool | None
    """Runs the autoencoder on the CPU."""
    flash_attn: bool | None
    """Uses flash attention, which needs less memory."""
    conv_direct: bool | None
    """Computes convolutions directly, which needs less memory."""
    use_mmap: bool | None
    """Maps the files instead of reading them."""


@dataclass(kw_only=True)
class TextFields:
    max_tokens: int | None = None
    """The most tokens to generate. By default, or at -1, a reply runs to its end. At least 1."""
    max_completion_tokens: int | None = None
    """Another name for `max_tokens`."""
    n_predict: int | None = None
    """Another name for `max_tokens`."""
    temperature: float | None = None
    """Randomness; 0 is greedy decoding, which always takes the likeliest token. From 0 to 100.
    Default 0.8."""
    top_k: int | None = None
    """Keeps this many of the likeliest tokens; 0 or -1 keeps all. Default 40."""
    top_p: float | None = None
    """Nucleus sampling: keeps the likeliest tokens up to this total probability. From 0 to 1.
    Default 0.95."""
    min_p: float | None = None
    """Drops tokens less likely than this share of the likeliest. From 0 to 1. Default 0.05."""
    typical_p: float | None = None
    """Keeps the most typical tokens up to this total probability; 1 is off. From 0 to 1. Default
    1."""
    top_n_sigma: float | None = None
    """Keeps the tokens within this many standard deviations of the best logit; 0 is off. From 0 to
    100. Default 0."""
    xtc_probability: float | None = None
    """The chance that XTC drops the likeliest tokens at a step. From 0 to 1. Default 0."""
    xtc_threshold: float | None = None
    """XTC drops all but the last of the tokens that are at least this likely. From 0 to 1. Default
    0.1."""
    dry_multiplier: float | None = None
    """Above 0, DRY penalizes the token that would make a repeat longer. From 0 to 100. Default
    0."""
    dry_base: float | None = None
    """What each further token of a repeat multiplies DRY's penalty by. From 1 to 100. Default
    1.75."""
    dry_allowed_length: int | None = None
    """The length of repeat at which DRY's penalty starts. From 1 to 1024. Default 2."""
    dry_penalty_last_n: int | None = None
    """How many tokens of prompt and reply DRY looks back over. By default, or at -1, all."""
    dry_sequence_breakers: Sequence[str] | None = None
    """A token that holds one of these ends a repeat. Default ["\\n",":","\\"","*"]."""
    repeat_penalty: float | None = None
    """Above 1, penalizes the tokens among the last `repeat_last_n`. From 0.01 to 100. Default 1."""
    repetition_penalty: float | None = None
    """Another name for `repeat_penalty`."""
    repeat_last_n: int | None = None
    """How many tokens of prompt and reply `repeat_penalty` looks back over; -1 is all. Default
    64."""
    frequency_penalty: float | None = None
    """Taken from a token's logit for each time it is in the reply. From -100 to 100. Default 0."""
    presence_penalty: float | None = None
    """Taken once from the logit of each token that is in the reply. From -100 to 100. Default 0."""
    mirostat: int | None = None
    """The Mirostat version; 0 is off. It replaces the defaults of `top_k`, `top_p` and `min_p`.
    From 0 to 2. Default 0."""
    mirostat_tau: float | None = None
    """The surprise that Mirostat aims for, in bits. From 0 to 100. Default 5."""
    mirostat_eta: float | None = None
    """Mirostat's learning rate. From 0 to 1. Default 0.1."""
    logit_bias: Mapping[int, float] | None = None
    """Added to the logits of these token ids; negative infinity bans one. At most 1000000."""
    seed: int | None = None
    """Seeds the sampler. By default, or at -1, the seed is random. The response reports it."""
    reproducible: bool | None = None
    """Runs the request alone and from an empty KV cache, so that one seed gives one text."""
    logprobs: bool | int | None = None
    """Reports each token's log-probability. A number also sets `top_logprobs`."""
    top_logprobs: int | None = None
    """Also reports this many of the likeliest tokens at each step. From 0 to 100. Default 0."""
    stop_sequences: str | Sequence[str] | None = None
    """Ends the reply before any of these strings."""
    stop: str | Sequence[str] | None = None
    """Another name for `stop_sequences`."""
    ignore_eos: bool | None = None
    """Bans the tokens that end a reply."""
    truncate: bool | None = None
    """Shortens a prompt that is too long, where the default is to refuse it."""
    raw: bool | None = None
    """Continues a text prompt as it is, without the chat template."""
    suffix: str | None = None
    """Fills in the middle: the reply goes between a text prompt and this."""
    continue_final_message: bool | None = None
    """Goes on with the last message, which is the assistant's. The reply has only the new text."""
    add_bos: bool | None = None
    """Whether a raw prompt starts with the BOS token. By default the model decides."""
    parse_special: bool | None = None
    """Whether a raw prompt may spell out special tokens. Default true."""
    response_format: Mapping[str, object] | type[object] | None = None
    """Structured output: makes the reply JSON that fits this JSON Schema, which may be in OpenAI's
    wrapper. Python also takes a dataclass, a `TypedDict` or a pydantic model."""
    json_schema: Mapping[str, object] | type[object] | None = None
    """Another name for `response_format`."""
    grammar: str | None = None
    """Makes the reply follow this grammar, in GBNF or Lark."""
    regex: str | None = None
    """Makes the whole reply match this regular expression."""
    choices: Sequence[str] | None = None
    """Makes the reply one of these, and reports the probability of each."""
    tools: Sequence[Mapping[str, object] | Callable[..., object]] | None = None
    """Functions that the model may call, in OpenAI's form. Python also takes plain functions."""
    tool_choice: str | Mapping[str, object] | None = None
    """`auto`, `required`, `none`, or the name of the tool to call."""
    parallel_tool_calls: bool | None = None
    """Whether a reply may hold several calls. By default it may, where its format allows."""
    reasoning: bool | None = None
    """Whether the model reasons before it answers. By default its template decides."""
    think: bool | None = None
    """Another name for `reasoning`."""
    enable_thinking: bool | None = None
    """Another name for `reasoning`."""
    reasoning_budget: int | None = None
    """The most tokens of reasoning, after which the thought is closed and the answer begins. By
    default, or at -1, only `max_tokens` bounds it."""
    thinking_budget_tokens: int | None = None
    """Another name for `reasoning_budget`."""
    adapters: str | Sequence[str] | Mapping[str, float] | None = None
    """The loaded LoRA adapters to apply, by name, with their scales. By default all apply. From
    -100 to 100."""
    chat_template_kwargs: Mapping[str, object] | None = None
    """More variables for the chat template, such as `reasoning_effort`."""
    n_threads: int | None = None
    """The most CPU threads. The default is the least of physical cores, affinity mask and quota.
    From 1 to 512."""
    adaptive_threads: bool | None = None
    """Whether to use fewer threads while other programs keep the CPU busy. Default true."""
    kernels: bool | None = None
    """Whether to use inferna's CPU kernels in place of ggml's. By default they are used on every
    x86-64 CPU with AVX2."""
    devices: str | Sequence[str] | None = None
    """The devices to use, named as `inferna info` lists them, such as `CUDA1` or `CPU`. By default,
    every GPU. A speech model takes the first."""
    n_ctx: int | None = None
    """Fixes the context size, which all requests share, at this many tokens. By default the KV
    cache starts small and grows up to the model's context length, as `rope_scale` stretches it.
    From 2 to 16777216."""
    n_batch: int | None = None
    """The most tokens in one forward pass. A model that leaves 8 GiB of a GPU free takes 2048
    unless this or `n_ctx` is set. From 1 to 16384. Default 512."""
    n_parallel: int | None = None
    """The most requests in one batch. By default 32, or 8 for recurrent and sliding-window models.
    From 1 to 256."""
    max_queue: int | None = None
    """The most requests that may wait for a place in the batch. From 1 to 16777216. Default
    1024."""
    n_gpu_layers: int | None = None
    """Layers to offload to the GPU, where there is one; -1 is all. By default, as many as fit. At
    least -1."""
    main_gpu: int | None = None
    """The GPU that takes the whole model when it is not split. Default 0."""
    split_mode: int | None = None
    """How GPUs divide the model: 0 not at all, 1 by layers, 2 by rows, 3 by tensors. Default 1."""
    tensor_split: Sequence[float] | None = None
    """Each GPU's share of the model. At least 0."""
    cpu_moe: bool | None = None
    """Keeps the expert weights of a mixture of experts (MoE) on the CPU."""
    n_cpu_moe: int | None = None
    """Keeps the experts of at least this many layers, from the first, on the CPU. Default 0."""
    cache_type: Literal["f32", "f16", "bf16", "q8_0", "q4_0"] | None = None
    """The number format of the KV cache. A quantized one needs flash attention. One of f32, f16,
    bf16, q8_0, q4_0. Default f16."""
    flash_attn: bool | None = None
    """Turns flash attention on or off. By default it is on where it is supported."""
    rope_scaling: Literal["none", "linear", "yarn"] | None = None
    """How RoPE is stretched by `rope_scale`. By default as the model says, or else linear. One of
    none, linear, yarn."""
    rope_scale: float | None = None
    """Stretches RoPE, and with it the context length, by this factor. It replaces the model's. From
    1 to 1024."""
    rope_freq_scale: float | None = None
    """The inverse of `rope_scale`, which it may replace. From 0.001 to 1."""
    rope_freq_base: float | None = None
    """Replaces the model's base of RoPE's frequencies (theta). From 2 to 10000000000."""
    yarn_orig_ctx: int | None = None
    """The context length that YaRN stretches. By default, the model's own before any scaling. From
    2 to 16777216."""
    yarn_ext_factor: float | None = None
    """How far YaRN spares the high frequencies, from 0 (linear scaling) to the usual 1. From 0 to
    1."""
    yarn_attn_factor: float | None = None
    """Multiplies the scale that YaRN gives to queries and keys. Above 0 and at most 16."""
    yarn_beta_fast: float | None = None
    """YaRN spares a frequency that turns more often than this in the original context. Usually 32.
    Above 0 and at most 1000000."""
    yarn_beta_slow: float | None = None
    """YaRN divides in full a frequency that turns less often than this. Usually 1. Above 0 and at
    most 1000000."""
    use_mmap: bool | None = None
    """Whether to map the file or read it. By default it is mapped. Set to true, it also lets a
    model that is larger than memory run from disk."""
    template: str | None = None
    """Replaces the model's chat template by a built-in one's name or by Jinja source."""
    prefix_cache: bool | None = None
    """Prefix caching: whether requests reuse the KV cache of each other's prompts. Default true."""
    prefix_cache_mb: int | None = None
    """Memory for cached prefixes that are swapped out of the KV cache, in MiB. The default is a
    quarter of free memory, up to 2048. From 0 to 16777216."""
    speculate: bool | None = None
    """Speculative decoding with drafts from n-grams in the text, where that pays. Default true."""
    draft_model: StrPath | None = None
    """A smaller model with the same vocabulary, for speculative decoding where that pays."""
    lora: StrPath | Sequence[StrPath] | None = None
    """GGUF files of LoRA adapters to load. Each is named for its file, without the extension."""
    mmproj: StrPath | None = None
    """The multimodal projector, for images and audio. By default it is found beside the model."""
    image_min_tokens: int | None = None
    """Enlarges an image to about this many tokens, where the model takes any size. From 1 to
    32768."""
    image_max_tokens: int | None = None
    """Shrinks an image to about this many tokens, where the model takes any size. From 1 to
    32768."""
    cache_size: int | None = None
    """How many whole responses to cache, for requests that have a seed or do not sample. Default
    0."""
    cache_file: StrPath | None = None
    """Caches those responses in this file, with no limit, in place of memory."""
    cache_ttl: float | None = None
    """Seconds for which a cached response is good. By default it does not expire. Above 0."""


@dataclass(kw_only=True, slots=True)
class TranscribeFields:
    language: str | None = None
    """The language that is spoken, as a code such as `de` or a name. By default it is detected from
    the first speech."""
    languages: str | Sequence[str] | None = None
    """The languages that may be spoken. With several, `multilingual` is on by default."""
    multilingual: bool | None = None
    """Detects the language again after each pause, for a recording in which it changes."""
    translate: bool | None = None
    """Writes the text in English, whatever is spoken."""
    initial_prompt: str | None = None
    """Text in the style that is wanted, with any names that are hard to spell."""
    keywords: str | Sequence[str] | None = None
    """Names and terms that may be said, spelt as they should be written."""
    beam_size: int | None = None
    """How many hypotheses beam search keeps; 1 is greedy decoding. From 1 to 8. Default 1."""
    temperature: float | None = None
    """Randomness. At 0 it is raised only as a fallback, for a window that fails to decode. From 0
    to 1. Default 0."""
    word_timestamps: bool | None = None
    """Gives each segment's words, with their times and probabilities."""
    by_channel: bool | None = None
    """Transcribes each channel apart, and labels its segments `Channel 1`, `Channel 2` and so
    on."""
    provisional: bool | None = None
    """For live audio, also gives a provisional segment about once a second."""
    skip_silence: bool | None = None
    """Whether to skip audio in which voice activity detection (VAD) finds no speech. Default
    true."""
    drop_hallucinations: bool | None = None
    """Whether to drop the text that the model seems to have invented for music, laughter or noise.
    Default true."""
    full_window: bool | None = None
    """Always encodes 30 seconds, as Whisper was trained to, and not just the speech."""
    batch_size: int | None = None
    """How many windows of a recording are decoded together. More are faster; fewer take less
    memory, and give their text sooner. By default it is up to 12, by the model's size. From 1 to
    16."""


@dataclass(kw_only=True, slots=True)
class ImageLoadFields:
    diffusion_model_path: StrPath | None = None
    """The diffusion model, where it is a file of its own."""
    high_noise_diffusion_model_path: StrPath | None = None
    """Wan 2.2's model for the first steps."""
    vae_path: StrPath | None = None
    """The autoencoder (VAE)."""
    taesd_path: StrPath | None = None
    """A tiny autoencoder, which is quicker and rougher, to use in its place."""
    clip_l_path: StrPath | None = None
    """The CLIP-L text encoder."""
    clip_g_path: StrPath | None = None
    """The CLIP-G text encoder."""
    clip_vision_path: StrPath | None = None
    """The image encoder of Wan 2.1's image-to-video models."""
    t5xxl_path: StrPath | None = None
    """The T5 or UMT5 text encoder."""
    llm_path: StrPath | None = None
    """The language model that encodes text for FLUX2, Z-Image and Qwen Image."""
    llm_vision_path: StrPath | None = None
    """That language model's projector."""
    control_net_path: StrPath | None = None
    """A ControlNet."""
    lora_dir: StrPath | None = None
    """The folder in which a prompt's `<lora:name:0.7>` finds its file."""
    textual_inversion: StrPath | Sequence[StrPath] | None = None
    """Textual inversions for SD 1 or SD 2, as files or folders. Each one's name becomes a word for
    prompts."""
    n_threads: int | None = None
    """CPU threads. The default is the least of physical cores, affinity mask and quota. From 1 to
    512."""
    kernels: bool | None = None
    """Whether to use inferna's CPU kernels in place of ggml's. By default they are used on every
    x86-64 CPU with AVX2."""
    devices: str | Sequence[str] | None = None
    """The devices to use, named as `inferna info` lists them, such as `CUDA1` or `CPU`. It takes
    the first GPU among them."""
    wtype: str | None = None
    """Quantizes the weights to this type as they load. One of f32, f16, bf16, q8_0, q5_1, q5_0,
    q4_1, q4_0, q6_k, q5_k, q4_k, q3_k, q2_k."""
    prediction: str | None = None
    """What the model predicts, where its file does not tell. One of eps, v."""
    zero_cond_t: bool | None = None
    """Gives reference images a timestep of zero, as Qwen Image Edit 2511 needs. By default its file
    or its name tells."""
    max_vram: float | None = None
    """Keeps the weights in RAM, and streams layers to the GPU within this many GiB. Above 0 and at
    most 1024."""
    offload_to_cpu: bool | None = None
    """Keeps the weights in RAM, and moves each part to the GPU only while it runs."""
    clip_on_cpu: bool | None = None
    """Runs the text encoders on the CPU."""
    vae_on_cpu: bool | None = None
    """Runs the autoencoder on the CPU."""
    flash_attn: bool | None = None
    """Uses flash attention, which needs less memory."""
    conv_direct: bool | None = None
    """Computes convolutions directly, which needs less memory."""
    use_mmap: bool | None = None
    """Maps the files instead of reading them."""
