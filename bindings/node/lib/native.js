// Calls into the native module, which has the calls of inferna.h without their prefix.

import { createRequire } from 'node:module';
import { types } from 'node:util';
import { InfernaError, camel, camelKeys, encode, refusal, split } from './json.js';

const native = createRequire(import.meta.url)('../inferna.node');

/** The object is closed when this is collected. `parent` lives at least as long. */
export class Handle {
  parent;

  constructor(external) {
    this.external = external;
  }

  async close() {
    await native.close(this.external);
  }
}

/** Each resource's handle, or a promise of it. */
export const handles = new WeakMap();

export class Resource {
  constructor(handle) {
    if (!(handle instanceof Handle || types.isPromise(handle))) {
      throw new TypeError(`use \`await ${new.target.name}.load(...)\``);
    }
    handles.set(this, handle);
  }

  async close() {
    const handle = handles.get(this);
    // One that could not be made has nothing to close.
    await (handle instanceof Handle ? handle.close() : handle.then((it) => it.close(), ignore));
  }

  [Symbol.asyncDispose]() {
    return this.close();
  }
}

export function ignore() {}

function argument(value) {
  const handle = handles.get(value) ?? value;
  if (handle instanceof Handle) return handle.external;
  return types.isUint8Array(value) || types.isFloat32Array(value) ? value : encode(value);
}

function result(answer) {
  if (typeof answer === 'string') return JSON.parse(answer);
  if (types.isFloat32Array(answer)) return answer;
  if (types.isExternal(answer)) return new Handle(answer);
  const names = /^\w+(?=: )|(?<=did you mean )\w+/g;
  const { code, message } = answer;
  const ours = code === 'invalid_argument' ? message.replace(names, camel) : message;
  throw new InfernaError(code, ours);
}

/** Makes a call that waits for nothing. */
export const call = (name, ...values) => result(native.call(name, values.map(argument)));

// The arguments of running calls, which must not be collected.
const running = new Set();

function keeping(values, promise) {
  running.add(values);
  return promise.finally(() => running.delete(values));
}

/** Makes a call on a thread of its own. A fault in its arguments is thrown at once. */
export function start(name, ...values) {
  const answer = native.start(name, values.map(argument));
  return types.isPromise(answer) ? keeping(values, answer).then(result) : result(answer);
}

/** A stream's next part, or null at its end. */
export async function next(stream) {
  let answer;
  while (types.isPromise((answer = native.poll(stream.external)))) await keeping([stream], answer);
  return result(answer);
}

// One listener serves all the calls that share an AbortSignal.
const signals = new WeakMap();

/** The library's signal for an AbortSignal, if there is one. */
export function signalOf(signal) {
  if (signal === undefined || signal === null) return null;
  if (!(signal instanceof AbortSignal)) throw refusal('signal', 'must be an AbortSignal');
  signal.throwIfAborted();
  if (!signals.has(signal)) {
    const handle = call('signal_new');
    signal.addEventListener('abort', () => call('signal_cancel', handle), { once: true });
    signals.set(signal, handle);
  }
  return signals.get(signal);
}

/** What to throw for an error. After an abort it is the signal's reason, as with fetch. */
export const blame = (signal, error) =>
  error?.code === 'cancelled' && signal?.aborted ? signal.reason : error;

/** Makes a call whose last argument is a signal. */
export async function cancellable(signal, name, ...values) {
  try {
    return await start(name, ...values, signalOf(signal));
  } catch (error) {
    throw blame(signal, error);
  }
}

/** Makes a call whose last arguments are options and a signal. */
export async function withOptions(name, values, options) {
  const [named, signal] = split(options, 'signal');
  return cancellable(signal, name, ...values, named);
}

export const systemInfo = async () => camelKeys(await start('system_info'));
