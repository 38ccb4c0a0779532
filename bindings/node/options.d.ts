// Written by `make generate` from the declarations in Rust. Do not edit.

export type ErrorCode =
  /** An argument is unknown, or has a value that cannot be honoured. The message names it. */
  | "invalid_argument"
  /** The prompt leaves no room for a reply. */
  | "context_overflow"
  /** No file, folder, repository or short name matches. */
  | "model_not_found"
  /** The model is damaged, or of a kind that cannot do what was asked. */
  | "invalid_model"
  /** The hub could not be reached, or refused. */
  | "download"
  /** A file could not be read or written. */
  | "file"
  /** The chat template is missing or broken, or refuses the conversation. */
  | "template"
  /** A reply does not fit its schema. */
  | "parse"
  /** This CPU lacks instructions that this build needs. */
  | "unsupported_cpu"
  /** There is too little free memory. */
  | "out_of_memory"
  /** The object, or the model that it runs on, was closed. */
  | "closed"
  /** The caller cancelled the work. */
  | "cancelled"
  /** The process was forked after a model was loaded. */
  | "fork"
  /** The engine failed for a reason that the caller did not cause. */
  | "engine";

export interface GenerationOptions {
  /** The most tokens to generate. By default, or at -1, a reply runs to its end. At least 1. */
  maxTokens?: number;
  /** Another name for `maxTokens`. */
  maxCompletionTokens?: number;
  /** Another name for `maxTokens`. */
  nPredict?: number;
  /** Randomness; 0 is greedy decoding, which always takes the likeliest token. From 0 to 100.
   Default 0.8. */
  temperature?: number;
  /** Keeps this many of the likeliest tokens; 0 or -1 keeps all. Default 40. */
  topK?: number;
  /** Nucleus sampling: keeps the likeliest tokens up to this total probability. From 0 to 1.
   Default 0.95. */
  topP?: number;
  /** Drops tokens less likely than this share of the likeliest. From 0 to 1. Default 0.05. */
  minP?: number;
  /** Keeps the most typical tokens up to this total probability; 1 is off. From 0 to 1. Default 1.
   */
  typicalP?: number;
  /** Keeps the tokens within this many standard deviations of the best logit; 0 is off. From 0 to
   100. Default 0. */
  topNSigma?: number;
  /** The chance that XTC drops the likeliest tokens at a step. From 0 to 1. Default 0. */
  xtcProbability?: number;
  /** XTC drops all but the last of the tokens that are at least this likely. From 0 to 1. Default
   0.1. */
  xtcThreshold?: number;
  /** Above 0, DRY penalizes the token that would make a repeat longer. From 0 to 100. Default 0. */
  dryMultiplier?: number;
  /** What each further token of a repeat multiplies DRY's penalty by. From 1 to 100. Default 1.75.
   */
  dryBase?: number;
  /** The length of repeat at which DRY's penalty starts. From 1 to 1024. Default 2. */
  dryAllowedLength?: number;
  /** How many tokens of prompt and reply DRY looks back over. By default, or at -1, all. */
  dryPenaltyLastN?: number;
  /** A token that holds one of these ends a repeat. Default ["\n",":","\"","*"]. */
  drySequenceBreakers?: ReadonlyArray<string>;
  /** Above 1, penalizes the tokens among the last `repeatLastN`. From 0.01 to 100. Default 1. */
  repeatPenalty?: number;
  /** Another name for `repeatPenalty`. */
  repetitionPenalty?: number;
  /** How many tokens of prompt and reply `repeatPenalty` looks back over; -1 is all. Default 64. */
  repeatLastN?: number;
  /** Taken from a token's logit for each time it is in the reply. From -100 to 100. Default 0. */
  frequencyPenalty?: number;
  /** Taken once from the logit of each token that is in the reply. From -100 to 100. Default 0. */
  presencePenalty?: number;
  /** The Mirostat version; 0 is off. It replaces the defaults of `topK`, `topP` and `minP`. From 0
   to 2. Default 0. */
  mirostat?: number;
  /** The surprise that Mirostat aims for, in bits. From 0 to 100. Default 5. */
  mirostatTau?: number;
  /** Mirostat's learning rate. From 0 to 1. Default 0.1. */
  mirostatEta?: number;
  /** Added to the logits of these token ids; negative infinity bans one. At most 1000000. */
  logitBias?: Record<number, number>;
  /** Seeds the sampler. By default, or at -1, the seed is random. The response reports it. */
  seed?: number;
  /** Runs the request alone and from an empty KV cache, so that one seed gives one text. */
  reproducible?: boolean;
  /** Reports each token's log-probability. A number also sets `topLogprobs`. */
  logprobs?: boolean | number;
  /** Also reports this many of the likeliest tokens at each step. From 0 to 100. Default 0. */
  topLogprobs?: number;
  /** Ends the reply before any of these strings. */
  stopSequences?: ReadonlyArray<string> | string;
  /** Another name for `stopSequences`. */
  stop?: ReadonlyArray<string> | string;
  /** Bans the tokens that end a reply. */
  ignoreEos?: boolean;
  /** Shortens a prompt that is too long, where the default is to refuse it. */
  truncate?: boolean;
  /** Continues a text prompt as it is, without the chat template. */
  raw?: boolean;
  /** Fills in the middle: the reply goes between a text prompt and this. */
  suffix?: string;
  /** Goes on with the last message, which is the assistant's. The reply has only the new text. */
  continueFinalMessage?: boolean;
  /** Whether a raw prompt starts with the BOS token. By default the model decides. */
  addBos?: boolean;
  /** Whether a raw prompt may spell out special tokens. Default true. */
  parseSpecial?: boolean;
  /** Structured output: makes the reply JSON that fits this JSON Schema, which may be in OpenAI's
   wrapper. */
  responseFormat?: string | object;
  /** Another name for `responseFormat`. */
  jsonSchema?: string | object;
  /** Makes the reply follow this grammar, in GBNF or Lark. */
  grammar?: string;
  /** Makes the whole reply match this regular expression. */
  regex?: string;
  /** Makes the reply one of these, and reports the probability of each. */
  choices?: ReadonlyArray<string>;
  /** Functions that the model may call, in OpenAI's form. */
  tools?: ReadonlyArray<string | object>;
  /** `auto`, `required`, `none`, or the name of the tool to call. */
  toolChoice?: string | object;
  /** Whether a reply may hold several calls. By default it may, where its format allows. */
  parallelToolCalls?: boolean;
  /** Whether the model reasons before it answers. By default its template decides. */
  reasoning?: boolean;
  /** Another name for `reasoning`. */
  think?: boolean;
  /** Another name for `reasoning`. */
  enableThinking?: boolean;
  /** The most tokens of reasoning, after which the thought is closed and the answer begins. By
   default, or at -1, only `maxTokens` bounds it. */
  reasoningBudget?: number;
  /** Another name for `reasoningBudget`. */
  thinkingBudgetTokens?: number;
  /** The loaded LoRA adapters to apply, by name, with their scales. By default all apply. From -100
   to 100. */
  adapters?: Record<string, number> | string | ReadonlyArray<string>;
  /** More variables for the chat template, such as `reasoningEffort`. */
  chatTemplateKwargs?: Record<string, unknown>;
}

export interface LoadOptions {
  /** The most CPU threads. The default is the least of physical cores, affinity mask and quota.
   From 1 to 512. */
  nThreads?: number;
  /** Whether to use fewer threads while other programs keep the CPU busy. Default true. */
  adaptiveThreads?: boolean;
  /** Whether to use inferna's CPU kernels in place of ggml's. By default they are used on every
   x86-64 CPU with AVX2. */
  kernels?: boolean;
  /** The devices to use, named as `inferna info` lists them, such as `CUDA1` or `CPU`. By default,
   every GPU. A speech model takes the first. */
  devices?: ReadonlyArray<string> | string;
  /** Fixes the context size, which all requests share, at this many tokens. By default the KV cache
   starts small and grows up to the model's context length, as `ropeScale` stretches it. From 2 to
   16777216. */
  nCtx?: number;
  /** The most tokens in one forward pass. A model that leaves 8 GiB of a GPU free takes 2048 unless
   this or `nCtx` is set. From 1 to 16384. Default 512. */
  nBatch?: number;
  /** The most requests in one batch. By default 32, or 8 for recurrent and sliding-window models.
   From 1 to 256. */
  nParallel?: number;
  /** The most requests that may wait for a place in the batch. From 1 to 16777216. Default 1024. */
  maxQueue?: number;
  /** Layers to offload to the GPU, where there is one; -1 is all. By default, as many as fit. At
   least -1. */
  nGpuLayers?: number;
  /** The GPU that takes the whole model when it is not split. Default 0. */
  mainGpu?: number;
  /** How GPUs divide the model: 0 not at all, 1 by layers, 2 by rows, 3 by tensors. Default 1. */
  splitMode?: number;
  /** Each GPU's share of the model. At least 0. */
  tensorSplit?: ReadonlyArray<number>;
  /** Keeps the expert weights of a mixture of experts (MoE) on the CPU. */
  cpuMoe?: boolean;
  /** Keeps the experts of at least this many layers, from the first, on the CPU. Default 0. */
  nCpuMoe?: number;
  /** The number format of the KV cache. A quantized one needs flash attention. One of f32, f16,
   bf16, q8_0, q4_0. Default f16. */
  cacheType?: "f32" | "f16" | "bf16" | "q8_0" | "q4_0";
  /** Turns flash attention on or off. By default it is on where it is supported. */
  flashAttn?: boolean;
  /** How RoPE is stretched by `ropeScale`. By default as the model says, or else linear. One of
   none, linear, yarn. */
  ropeScaling?: "none" | "linear" | "yarn";
  /** Stretches RoPE, and with it the context length, by this factor. It replaces the model's. From
   1 to 1024. */
  ropeScale?: number;
  /** The inverse of `ropeScale`, which it may replace. From 0.001 to 1. */
  ropeFreqScale?: number;
  /** Replaces the model's base of RoPE's frequencies (theta). From 2 to 10000000000. */
  ropeFreqBase?: number;
  /** The context length that YaRN stretches. By default, the model's own before any scaling. From 2
   to 16777216. */
  yarnOrigCtx?: number;
  /** How far YaRN spares the high frequencies, from 0 (linear scaling) to the usual 1. From 0 to 1.
   */
  yarnExtFactor?: number;
  /** Multiplies the scale that YaRN gives to queries and keys. Above 0 and at most 16. */
  yarnAttnFactor?: number;
  /** YaRN spares a frequency that turns more often than this in the original context. Usually 32.
   Above 0 and at most 1000000. */
  yarnBetaFast?: number;
  /** YaRN divides in full a frequency that turns less often than this. Usually 1. Above 0 and at
   most 1000000. */
  yarnBetaSlow?: number;
  /** Whether to map the file or read it. By default it is mapped. Set to true, it also lets a model
   that is larger than memory run from disk. */
  useMmap?: boolean;
  /** Replaces the model's chat template by a built-in one's name or by Jinja source. */
  template?: string;
  /** Prefix caching: whether requests reuse the KV cache of each other's prompts. Default true. */
  prefixCache?: boolean;
  /** Memory for cached prefixes that are swapped out of the KV cache, in MiB. The default is a
   quarter of free memory, up to 2048. From 0 to 16777216. */
  prefixCacheMb?: number;
  /** Speculative decoding with drafts from n-grams in the text, where that pays. Default true. */
  speculate?: boolean;
  /** A smaller model with the same vocabulary, for speculative decoding where that pays. */
  draftModel?: string;
  /** GGUF files of LoRA adapters to load. Each is named for its file, without the extension. */
  lora?: ReadonlyArray<string> | string;
  /** The multimodal projector, for images and audio. By default it is found beside the model. */
  mmproj?: string;
  /** Enlarges an image to about this many tokens, where the model takes any size. From 1 to 32768.
   */
  imageMinTokens?: number;
  /** Shrinks an image to about this many tokens, where the model takes any size. From 1 to 32768.
   */
  imageMaxTokens?: number;
  /** How many whole responses to cache, for requests that have a seed or do not sample. Default 0.
   */
  cacheSize?: number;
  /** Caches those responses in this file, with no limit, in place of memory. */
  cacheFile?: string;
  /** Seconds for which a cached response is good. By default it does not expire. Above 0. */
  cacheTtl?: number;
}

export interface ModelParams {
  /** The devices to use, named as `inferna info` lists them, such as `CUDA1` or `CPU`. By default,
   every GPU. A speech model takes the first. */
  devices?: ReadonlyArray<string> | string;
  /** Layers to offload to the GPU, where there is one; -1 is all. By default, as many as fit. At
   least -1. */
  nGpuLayers?: number;
  /** The GPU that takes the whole model when it is not split. Default 0. */
  mainGpu?: number;
  /** How GPUs divide the model: 0 not at all, 1 by layers, 2 by rows, 3 by tensors. Default 1. */
  splitMode?: number;
  /** Each GPU's share of the model. At least 0. */
  tensorSplit?: ReadonlyArray<number>;
  /** Whether to map the file or read it. By default it is mapped. Set to true, it also lets a model
   that is larger than memory run from disk. */
  useMmap?: boolean;
  /** Whether to use inferna's CPU kernels in place of ggml's. By default they are used on every
   x86-64 CPU with AVX2. */
  kernels?: boolean;
}

export interface EmbedOptions {
  /** How a text's vector comes from those of its tokens. The default is the model's own, or the
   mean if it has none. One of mean, cls, last. */
  pooling?: "mean" | "cls" | "last";
  /** Scales each vector to length 1. Default true. */
  normalize?: boolean;
  /** Cuts a text that is past the model's limit, instead of refusing it. */
  truncate?: boolean;
  /** Puts the model's prefix for this kind before each text. By default there is none. One of
   query, document. */
  kind?: "query" | "document";
}

export interface EncoderOptions {
  /** The most CPU threads. The default is the least of physical cores, affinity mask and quota.
   From 1 to 512. */
  nThreads?: number;
  /** Whether to use fewer threads while other programs keep the CPU busy. Default true. */
  adaptiveThreads?: boolean;
  /** Whether to use inferna's CPU kernels in place of ggml's. By default they are used on every
   x86-64 CPU with AVX2. */
  kernels?: boolean;
  /** The devices to use, named as `inferna info` lists them, such as `CUDA1` or `CPU`. By default,
   every GPU. A speech model takes the first. */
  devices?: ReadonlyArray<string> | string;
  /** The tokens in one batch. A longer text gets a batch of its own. From 1 to 8192. Default 512.
   */
  nBatch?: number;
  /** Layers to offload to the GPU, where there is one; -1, the default, is all. */
  nGpuLayers?: number;
  /** What goes before a query, in place of the model's own prefix. */
  queryPrefix?: string;
  /** What goes before a document, in place of the model's own prefix. */
  documentPrefix?: string;
}

export interface TranscribeOptions {
  /** The language that is spoken, as a code such as `de` or a name. By default it is detected from
   the first speech. */
  language?: string;
  /** The languages that may be spoken. With several, `multilingual` is on by default. */
  languages?: ReadonlyArray<string> | string;
  /** Detects the language again after each pause, for a recording in which it changes. */
  multilingual?: boolean;
  /** Writes the text in English, whatever is spoken. */
  translate?: boolean;
  /** Text in the style that is wanted, with any names that are hard to spell. */
  initialPrompt?: string;
  /** Names and terms that may be said, spelt as they should be written. */
  keywords?: ReadonlyArray<string> | string;
  /** How many hypotheses beam search keeps; 1 is greedy decoding. From 1 to 8. Default 1. */
  beamSize?: number;
  /** Randomness. At 0 it is raised only as a fallback, for a window that fails to decode. From 0 to
   1. Default 0. */
  temperature?: number;
  /** Gives each segment's words, with their times and probabilities. */
  wordTimestamps?: boolean;
  /** Transcribes each channel apart, and labels its segments `Channel 1`, `Channel 2` and so on. */
  byChannel?: boolean;
  /** For live audio, also gives a provisional segment about once a second. */
  provisional?: boolean;
  /** Whether to skip audio in which voice activity detection (VAD) finds no speech. Default true.
   */
  skipSilence?: boolean;
  /** Whether to drop the text that the model seems to have invented for music, laughter or noise.
   Default true. */
  dropHallucinations?: boolean;
  /** Always encodes 30 seconds, as Whisper was trained to, and not just the speech. */
  fullWindow?: boolean;
  /** How many windows of a recording are decoded together. More are faster; fewer take less memory,
   and give their text sooner. By default it is up to 12, by the model's size. From 1 to 16. */
  batchSize?: number;
}

export interface SpeechLoadOptions {
  /** The most CPU threads. The default is the least of physical cores, affinity mask and quota.
   From 1 to 512. */
  nThreads?: number;
  /** Whether to use fewer threads while other programs keep the CPU busy. Default true. */
  adaptiveThreads?: boolean;
  /** Whether to use inferna's CPU kernels in place of ggml's. By default they are used on every
   x86-64 CPU with AVX2. */
  kernels?: boolean;
  /** The devices to use, named as `inferna info` lists them, such as `CUDA1` or `CPU`. By default,
   every GPU. A speech model takes the first. */
  devices?: ReadonlyArray<string> | string;
  /** Whether to run on the GPU, where there is one. Default true. */
  useGpu?: boolean;
}
