import { camelKeys, split } from './json.js';
import { Resource, blame, cancellable, handles, ignore, next, start } from './native.js';

export class Stream extends Resource {
  #signal;
  #finish;
  // These outlive the handle.
  #whole;
  #error;

  /** Makes the call `name` on `parent`. `finish` turns the library's result into ours. */
  constructor(parent, name, values, options, finish) {
    const open = async () => {
      const [named, signal] = split(options, 'signal');
      return Object.assign(await cancellable(signal, name, parent, ...values, named), { parent });
    };
    super(open());
    // Its reader gets the error.
    handles.get(this).catch(ignore);
    this.#signal = options?.signal;
    this.#finish = finish;
  }

  async #read(read) {
    try {
      return await read(await handles.get(this));
    } catch (error) {
      throw (this.#error ??= blame(this.#signal, error));
    }
  }

  async *[Symbol.asyncIterator]() {
    try {
      for (let part; (part = await this.#read(next)); ) yield camelKeys(part);
      await this.result();
    } finally {
      await this.close();
    }
  }

  async result() {
    this.#whole ??= this.#read((handle) => start('stream_result', handle)).then(this.#finish);
    return this.#whole;
  }
}
