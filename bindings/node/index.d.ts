/// <reference lib="esnext.disposable" />

import type {
  EmbedOptions,
  EncoderOptions,
  ErrorCode,
  GenerationOptions,
  LoadOptions,
  ModelParams,
  SpeechLoadOptions,
  TranscribeOptions,
} from './options.js';

export * from './options.js';

export interface Abortable {
  /** Stops the work, and rejects its promise with the signal's reason. */
  signal?: AbortSignal;
}

export class InfernaError extends Error {
  readonly code: ErrorCode;
}

/** It is freed when it is collected, or sooner by `close` or `await using`. */
declare class Resource {
  protected constructor();
  /** Running and later calls get the error `closed`. The promise says when it is freed. */
  close(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

/** A turn of a conversation, in OpenAI's form. */
export interface Message {
  role: 'system' | 'developer' | 'user' | 'assistant' | 'tool';
  content?: string | readonly object[] | null;
  name?: string;
  reasoning_content?: string;
  tool_call_id?: string;
  tool_calls?: readonly object[];
}

export interface ToolCall {
  id: string;
  name: string;
  arguments: Record<string, any>;
  /** How the arguments break the tool's parameters, if they do. */
  error?: string;
}

export interface Logprob {
  id: number;
  token: string;
  /** It is null for an impossible token. */
  logprob: number | null;
}

/** Times are in seconds. */
export interface Stats {
  promptTokens: number;
  cachedTokens: number;
  truncatedTokens: number;
  generatedTokens: number;
  timeToFirstToken: number;
  totalTime: number;
  tokensPerSecond: number;
}

export class Reply {
  private constructor();
  readonly text: string;
  readonly reasoning: string | null;
  readonly toolCalls: ToolCall[];
  readonly finishReason: 'stop' | 'length' | 'tool_calls';
  readonly stopSequence: string | null;
  readonly seed: number;
  readonly stats: Stats;
  readonly logprobs: (Logprob & { topLogprobs: Logprob[] })[] | null;
  /** With `choices`, each one and its probability. */
  readonly choices: [string, number][] | null;
  /** The turn to add to the conversation, with its reasoning and calls. */
  readonly message: Message;
  /** The value of a reply to `responseFormat`. One that was cut short is the error `parse`. */
  parsed<T = unknown>(): T;
  toString(): string;
}

/** The next part of a reply. It has one of these. */
export interface Delta {
  text?: string;
  reasoning?: string;
  toolCall?: ToolCall;
}

/** Work that runs whether or not it is read. Leaving its loop, or closing it, stops the work. */
export class Stream<Part, Whole> extends Resource {
  [Symbol.asyncIterator](): AsyncGenerator<Part, void>;
  /** Waits for all of it, which includes the parts that were read. */
  result(): Promise<Whole>;
}

/** A language model. Calls that overlap share a batch. */
export class LLM extends Resource {
  /** Takes a path, a hub id or a short name. Generation options become the model's defaults. */
  static load(model: string, options?: LoadOptions & GenerationOptions & Abortable): Promise<LLM>;
  complete(prompt: string, options?: GenerationOptions & Abortable): Promise<Reply>;
  chat(messages: readonly Message[], options?: GenerationOptions & Abortable): Promise<Reply>;
  stream(
    prompt: string | readonly Message[],
    options?: GenerationOptions & Abortable,
  ): Stream<Delta, Reply>;
  /** What the engine is doing and has done, such as `running`, `steps` and `largestBatch`. */
  status(): Record<string, number>;
}

export class Embedding extends Float32Array {
  readonly dimension: number;
}

export class Embedder extends Resource {
  static load(model: string, options?: EncoderOptions & Abortable): Promise<Embedder>;
  dimension(): number;
  embed(text: string, options?: EmbedOptions & Abortable): Promise<Embedding>;
  embedBatch(texts: readonly string[], options?: EmbedOptions & Abortable): Promise<Embedding[]>;
}

/** A file's path, a file's contents, or one channel of samples from -1 to 1. */
export type Audio = string | Uint8Array | { samples: Float32Array; sampleRate: number };

/** Times are in seconds. */
export interface Word {
  start: number;
  end: number;
  text: string;
  probability: number | null;
  speaker: string | null;
}

/** About a sentence. */
export interface Segment {
  start: number;
  end: number;
  text: string;
  words: Word[] | null;
  speaker: string | null;
  language: string | null;
  avgLogprob: number | null;
  noSpeechProb: number | null;
  provisional: boolean;
}

export interface Transcript {
  text: string;
  language: string | null;
  duration: number;
  segments: Segment[];
  /** The stretches of a damaged file that could not be read. */
  gaps: { start: number; end: number | null; reason: string }[];
}

/** A Whisper model. */
export class Transcriber extends Resource {
  static load(model: string, options?: SpeechLoadOptions & Abortable): Promise<Transcriber>;
  transcribe(audio: Audio, options?: TranscribeOptions & Abortable): Promise<Transcript>;
  stream(audio: Audio, options?: TranscribeOptions & Abortable): Stream<Segment, Transcript>;
}

/** Weights and a vocabulary, which contexts share and keep after it is closed. */
export class Model extends Resource {
  static load(model: string, params?: ModelParams & Abortable): Promise<Model>;
  static builder(model: string): ModelBuilder;
  vocabSize(): number;
  embeddingDim(): number;
  nCtxTrain(): number;
  isEndToken(token: number): boolean;
  /** By default it adds no BOS token, and the text may spell out control tokens. */
  tokenize(text: string, addBos?: boolean, parseSpecial?: boolean): Promise<number[]>;
  detokenize(tokens: readonly number[]): Promise<string>;
}

export class ModelBuilder {
  constructor(model: string);
  gpuLayers(layers: number): this;
  useMmap(mapped: boolean): this;
  kernels(ours: boolean): this;
  build(params?: ModelParams & Abortable): Promise<Model>;
}

export interface ContextParams {
  /** The most tokens in all sequences together. The default is the model's context length. */
  nCtx?: number;
  /** The most tokens in one step. */
  nBatch?: number;
  /** How many sequences there are. */
  nSeqMax?: number;
  nThreads?: number;
  adaptiveThreads?: boolean;
  /** Makes a context for `getEmbedding`, which has no sequences. */
  embeddings?: boolean;
}

/** A model's working memory. Calls on its sequences run in the order in which they were made. */
export class Context extends Resource {
  /** It is made in the background, so its first call reports a size that cannot be had. */
  constructor(model: Model, params?: ContextParams);
  nCtx(): Promise<number>;
  /** Answers a prompt, as `LLM` does. The numbered sequences are left as they are. */
  generate(
    prompt: string,
    maxTokens?: number,
    options?: GenerationOptions & Abortable & { sampler?: SamplerChain },
  ): Promise<Reply>;
  getEmbedding(text: string): Promise<Embedding>;
  decode(tokens: readonly number[], sequence?: number): Promise<void>;
  /** Await it before the batch is changed. */
  decodeBatch(batch: Batch): Promise<void>;
  tokens(sequence?: number): Promise<number[]>;
  logits(sequence?: number): Promise<Float32Array>;
  /** Chooses a sequence's next token. It is not added until it is decoded. */
  sample(sampler: SamplerChain, sequence?: number): Promise<number>;
  truncate(length: number, sequence?: number): Promise<void>;
  clear(): Promise<void>;
}

/** Penalties and DRY act first, the filters in the order added, and Mirostat last. */
export class SamplerChain extends Resource {
  constructor();
  addGreedy(): this;
  addDist(seed: number): this;
  addTemperature(temperature: number): this;
  addTopK(k: number): this;
  addTopP(p: number, minKeep?: number): this;
  addMinP(p: number, minKeep?: number): this;
  addTypical(p: number, minKeep?: number): this;
  addTopNSigma(n: number): this;
  addXtc(probability: number, threshold?: number): this;
  addPenalties(lastN?: number, repeat?: number, frequency?: number, presence?: number): this;
  addDry(multiplier: number, base?: number, allowedLength?: number): this;
  addMirostat(version?: number, tau?: number, eta?: number): this;
  /** Forgets what it has sampled, and returns to its seed. */
  reset(): void;
}

/** Tokens for several sequences, to be decoded together. */
export class Batch extends Resource {
  constructor(maxTokens?: number, nSequences?: number);
  addSequence(sequence: number, tokens: readonly number[]): void;
  size(): number;
  clear(): void;
}

/** The versions, the CPU's features and the devices. */
export function systemInfo(): Promise<Record<string, unknown>>;

export {};
