// JavaScript's values and names, to and from the library's JSON.

import { types } from 'node:util';

export class InfernaError extends Error {
  name = 'InfernaError';

  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

export const refusal = (name, reason) => new InfernaError('invalid_argument', `${name}: ${reason}`);

export const camel = (name) => name.replace(/_([a-z])/g, (_, letter) => letter.toUpperCase());
const snake = (name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

// JSON.stringify would turn each of these into null or {}, or leave it out.
function exact(key, value) {
  const name = camel(key) || 'an argument';
  if (Number.isNaN(value)) throw refusal(name, 'must not be NaN');
  if (typeof value === 'function' || typeof value === 'symbol' || types.isPromise(value)) {
    throw refusal(name, `cannot take a ${value.constructor.name}`);
  }
  // The largest double becomes infinite again as a 32-bit float.
  if (value === Infinity || value === -Infinity) return Math.sign(value) * Number.MAX_VALUE;
  if (types.isMap(value)) return Object.fromEntries(value);
  if (types.isRegExp(value)) throw refusal(name, 'cannot take a RegExp; give its source');
  return types.isSet(value) || ArrayBuffer.isView(value) ? [...value] : value;
}

export const encode = (value) => JSON.stringify(value ?? null, exact);

/** The library's options under its own names, and then the value of each of `own`. */
export function split(options, ...own) {
  options ??= {};
  if (typeof options !== 'object') throw refusal('options', 'must be an object');
  const given = new Map(types.isMap(options) ? options : Object.entries(options));
  const named = new Map();
  for (const [key, value] of given) {
    if (own.includes(key) || value === undefined) continue;
    if (named.has(snake(key))) throw refusal(key, 'is given twice');
    named.set(snake(key), value);
  }
  return [named, ...own.map((key) => given.get(key))];
}

/** A result in camel case. A call's arguments are the tool's own, and a message is OpenAI's. */
export function camelKeys(value) {
  if (value === null || typeof value !== 'object') return value;
  if (Array.isArray(value)) return value.map(camelKeys);
  const kept = (key) => key === 'arguments' || key === 'message';
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [camel(key), kept(key) ? item : camelKeys(item)]),
  );
}
