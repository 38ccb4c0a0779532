import { types } from 'node:util';
import { camelKeys } from './json.js';
import { Resource, withOptions } from './native.js';
import { Stream } from './stream.js';

function source(audio) {
  if (types.isUint8Array(audio)) return ['transcriber_stream_bytes', [audio]];
  if (audio?.samples) return ['transcriber_stream_samples', [audio.samples, audio.sampleRate]];
  return ['transcriber_stream_file', [audio]];
}

export class Transcriber extends Resource {
  static async load(model, options) {
    return new this(await withOptions('transcriber_load', [model], options));
  }

  async transcribe(audio, options) {
    const stream = this.stream(audio, options);
    return stream.result().finally(() => stream.close());
  }

  stream(audio, options) {
    return new Stream(this, ...source(audio), options, camelKeys);
  }
}
