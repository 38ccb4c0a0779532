import { Resource, call, withOptions } from './native.js';

export class Embedding extends Float32Array {
  get dimension() {
    return this.length;
  }
}

export class Embedder extends Resource {
  static async load(model, options) {
    return new this(await withOptions('embedder_load', [model], options));
  }

  dimension() {
    return call('embedder_dimension', this);
  }

  async embed(text, options) {
    return new Embedding(await withOptions('embedder_embed', [this, text], options));
  }

  async embedBatch(texts, options) {
    const size = this.dimension();
    const all = await withOptions('embedder_embed_batch', [this, texts], options);
    const vector = (_, index) => new Embedding(all.subarray(index * size, (index + 1) * size));
    return Array.from({ length: all.length / size }, vector);
  }
}
