// The parts of a model, for programs that run their own loop.

import { Embedding } from './embedding.js';
import { refusal, split } from './json.js';
import { Reply } from './llm.js';
import { Resource, call, cancellable, handles, ignore, start, withOptions } from './native.js';

export class Model extends Resource {
  static async load(model, params) {
    return new this(await withOptions('model_load', [model], params));
  }

  static builder(model) {
    return new ModelBuilder(model);
  }

  vocabSize() {
    return call('model_vocab_size', this);
  }

  embeddingDim() {
    return call('model_embedding_dim', this);
  }

  nCtxTrain() {
    return call('model_n_ctx_train', this);
  }

  isEndToken(token) {
    return call('model_is_end_token', this, token);
  }

  async tokenize(text, addBos = false, parseSpecial = true) {
    return start('model_tokenize', this, text, addBos, parseSpecial);
  }

  async detokenize(tokens) {
    return start('model_detokenize', this, tokens);
  }
}

export class ModelBuilder {
  #model;
  #params = {};

  constructor(model) {
    this.#model = model;
  }

  gpuLayers(layers) {
    this.#params.nGpuLayers = layers;
    return this;
  }

  useMmap(mapped) {
    this.#params.useMmap = mapped;
    return this;
  }

  kernels(ours) {
    this.#params.kernels = ours;
    return this;
  }

  build(params) {
    return Model.load(this.#model, { ...this.#params, ...params });
  }
}

export class Context extends Resource {
  #last;

  constructor(model, params) {
    super(start('context_new', model, ...split(params)));
    // Its first call gets the error.
    this.#last = handles.get(this).catch(ignore);
  }

  /** Each call has a thread, so they would otherwise run in any order. */
  #inTurn(name, ...values) {
    const done = this.#last.then(async () => start(name, await handles.get(this), ...values));
    this.#last = done.then(ignore, ignore);
    return done;
  }

  nCtx() {
    return this.#inTurn('context_n_ctx');
  }

  async generate(prompt, maxTokens, options) {
    const [named, sampler, signal] = split(options, 'sampler', 'signal');
    if (maxTokens !== undefined && maxTokens !== null) {
      if (named.has('max_tokens')) throw refusal('maxTokens', 'is given twice');
      named.set('max_tokens', maxTokens);
    }
    const handle = await handles.get(this);
    return new Reply(await cancellable(signal, 'context_generate', handle, prompt, named, sampler));
  }

  async getEmbedding(text) {
    return new Embedding(await this.#inTurn('context_get_embedding', text));
  }

  async decode(tokens, sequence = 0) {
    await this.#inTurn('context_decode', sequence, tokens);
  }

  async decodeBatch(batch) {
    await this.#inTurn('context_decode_batch', batch);
  }

  tokens(sequence = 0) {
    return this.#inTurn('context_tokens', sequence);
  }

  logits(sequence = 0) {
    return this.#inTurn('context_logits', sequence);
  }

  sample(sampler, sequence = 0) {
    return this.#inTurn('context_sample', sequence, sampler);
  }

  async truncate(length, sequence = 0) {
    await this.#inTurn('context_truncate', sequence, length);
  }

  async clear() {
    await this.#inTurn('context_clear');
  }
}

export class SamplerChain extends Resource {
  constructor() {
    super(call('chain_new'));
  }

  #add(kind, given) {
    call('chain_add', this, kind, ...split(given));
    return this;
  }

  addGreedy() {
    return this.#add('greedy');
  }

  addDist(seed) {
    return this.#add('dist', { seed });
  }

  addTemperature(temperature) {
    return this.#add('temperature', { temperature });
  }

  addTopK(k) {
    return this.#add('top_k', { k });
  }

  addTopP(p, minKeep) {
    return this.#add('top_p', { p, minKeep });
  }

  addMinP(p, minKeep) {
    return this.#add('min_p', { p, minKeep });
  }

  addTypical(p, minKeep) {
    return this.#add('typical', { p, minKeep });
  }

  addTopNSigma(n) {
    return this.#add('top_n_sigma', { n });
  }

  addXtc(probability, threshold) {
    return this.#add('xtc', { probability, threshold });
  }

  addPenalties(lastN, repeat, frequency, presence) {
    return this.#add('penalties', { lastN, repeat, frequency, presence });
  }

  addDry(multiplier, base, allowedLength) {
    return this.#add('dry', { multiplier, base, allowedLength });
  }

  addMirostat(version, tau, eta) {
    return this.#add('mirostat', { version, tau, eta });
  }

  reset() {
    call('chain_reset', this);
  }
}

export class Batch extends Resource {
  constructor(maxTokens = 512, nSequences = 1) {
    super(call('batch_new', maxTokens, nSequences));
  }

  addSequence(sequence, tokens) {
    call('batch_add_sequence', this, sequence, tokens);
  }

  size() {
    return call('batch_size', this);
  }

  clear() {
    call('batch_clear', this);
  }
}
