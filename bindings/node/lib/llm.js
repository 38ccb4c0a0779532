import { camelKeys } from './json.js';
import { Resource, call, withOptions } from './native.js';
import { Stream } from './stream.js';

export class Reply {
  #json;

  constructor(json) {
    this.#json = json;
    Object.assign(this, camelKeys(json));
  }

  parsed() {
    // A double cannot hold the largest seeds.
    return call('reply_parse', { ...this.#json, seed: 0 });
  }

  toString() {
    return this.text;
  }
}

export class LLM extends Resource {
  static async load(model, options) {
    return new this(await withOptions('llm_load', [model], options));
  }

  async complete(prompt, options) {
    return new Reply(await withOptions('llm_complete', [this, prompt], options));
  }

  async chat(messages, options) {
    return new Reply(await withOptions('llm_chat', [this, messages], options));
  }

  stream(prompt, options) {
    const name = Array.isArray(prompt) ? 'llm_stream_chat' : 'llm_stream';
    return new Stream(this, name, [prompt], options, (json) => new Reply(json));
  }

  status() {
    return camelKeys(call('llm_status', this));
  }
}
