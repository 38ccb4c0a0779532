export { Embedder, Embedding } from './lib/embedding.js';
export { InfernaError } from './lib/json.js';
export { LLM, Reply } from './lib/llm.js';
export { Batch, Context, Model, ModelBuilder, SamplerChain } from './lib/low.js';
export { systemInfo } from './lib/native.js';
export { Transcriber } from './lib/speech.js';
export { Stream } from './lib/stream.js';
