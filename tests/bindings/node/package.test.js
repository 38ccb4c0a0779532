import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { getEventListeners, once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { after, test } from 'node:test';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { Worker } from 'node:worker_threads';
import * as inferna from 'inferna';

const { Batch, Context, Embedder, LLM, Model, SamplerChain, Transcriber } = inferna;
const { MODEL, OTHER_MODEL, EMBEDDER, WHISPER, RECORDING } = process.env;
const ENDLESS = { ignoreEos: true };
const closed = { code: 'closed' };
const refused = (message) => ({ name: 'InfernaError', code: 'invalid_argument', message });

setFlagsFromString('--expose-gc');
const gc = runInNewContext('gc');
const llm = await LLM.load(MODEL);
after(() => llm.close());

async function until(holds) {
  while (!(await holds())) await setTimeout(2);
}

const idle = () => until(() => llm.status().running + llm.status().waiting === 0);
const isMapped = async (file) => (await readFile('/proc/self/maps', 'utf8')).includes(file);

test('eight calls share a batch, leave the pool of libuv free, and are aborted', async () => {
  const controller = new AbortController();
  const options = { ...ENDLESS, signal: controller.signal };
  const calls = Array.from({ length: 8 }, (_, index) => llm.complete(`${index}`, options));
  await until(() => llm.status().largestBatch === 8);
  assert.ok((await readFile(RECORDING)).length);
  assert.equal(getEventListeners(controller.signal, 'abort').length, 1);
  controller.abort('enough');
  for (const { reason } of await Promise.allSettled(calls)) assert.equal(reason, 'enough');
  await idle();
  await assert.rejects(LLM.load(MODEL, { signal: AbortSignal.abort() }), { name: 'AbortError' });
});

test('a stream stops when it is left, closed or aborted unread', async () => {
  const left = llm.stream('a', ENDLESS);
  for await (const _ of left) break;
  await assert.rejects(left.result(), closed);
  await idle();

  const read = llm.stream('a', ENDLESS);
  const waiting = assert.rejects(read.result(), closed);
  await until(() => llm.status().running);
  await read.close();
  await waiting;
  await idle();

  const controller = new AbortController();
  const unread = llm.stream('a', { ...ENDLESS, signal: controller.signal });
  await until(() => llm.status().running);
  controller.abort();
  await idle();
  await assert.rejects(unread.result(), { name: 'AbortError' });

  const shared = llm.stream('a', { ...ENDLESS, maxTokens: 9 });
  const drain = async () => {
    for await (const _ of shared);
  };
  await Promise.allSettled([drain(), shared.result(), drain()]);
  assert.equal((await shared.result()).stats.generatedTokens, 9);
  llm.stream('a', { unknown: 'and never read' });
});

test('a stream has its result, and a call goes back into the conversation', async () => {
  const messages = [{ role: 'user', content: 'What time is it?' }];
  const tools = [{ name: 'get_time', parameters: { type: 'object', properties: {} } }];
  const options = { tools, toolChoice: 'required', parallelToolCalls: false, temperature: 0 };
  const stream = llm.stream(messages, options);
  const parts = [];
  for await (const part of stream) parts.push(part);
  const { toolCalls, message } = await stream.result();
  assert.deepEqual(parts, [{ toolCall: toolCalls[0] }]);
  messages.push(message, { role: 'tool', tool_call_id: toolCalls[0].id, content: 'noon' });
  assert.equal((await llm.chat(messages, { tools, maxTokens: 1 })).stats.generatedTokens, 1);
  const reply = await llm.complete('a', { responseFormat: { const: 5 }, seed: -2 });
  assert.deepEqual([reply.parsed(), `${reply}`], [5, '5']);
});

test('what JSON would drop or change is refused by name', async () => {
  for (const [options, message] of [
    [{ maxTokns: 1 }, 'maxTokns: no such option; did you mean maxTokens?'],
    [{ maxTokens: 1, max_tokens: 2 }, /given twice/],
    [{ topP: NaN }, 'topP: must not be NaN'],
    [{ tools: [() => {}] }, /cannot take a Function/],
    [{ regex: /a/ }, /regex: cannot take a RegExp/],
    [{ signal: true }, 'signal: must be an AbortSignal'],
    [100, 'options: must be an object'],
  ]) {
    await assert.rejects(llm.complete('a', options), refused(message));
  }
  for (const prompt of ['\ud800', undefined, 5, llm, new Uint8Array(1)]) {
    await assert.rejects(llm.complete(prompt), refused(/^prompt: /));
  }
  assert.throws(() => new LLM(MODEL), /await LLM.load/);
  assert.throws(() => new Context(llm), refused('model: is another kind of object'));
  assert.throws(() => new Context(), refused(/^model: /));
  assert.throws(() => new Batch().addSequence(0, [1.5]), refused(/^tokens: /));
  const options = { temperature: 0, maxTokens: 1, logprobs: true };
  const [{ id }] = (await llm.complete('a\0b', options)).logprobs;
  const logitBias = new Map([[id, -Infinity]]);
  assert.notEqual((await llm.complete('a\0b', { ...options, logitBias })).logprobs[0].id, id);
});

test('a context outlives its model, keeps its calls in order and blocks nothing', async () => {
  const model = await Model.builder(MODEL).gpuLayers(0).kernels(false).build();
  const tokens = await model.tokenize('Monday, Tuesday, '.repeat(20));
  assert.equal(await model.detokenize(tokens.slice(0, 2)), 'Monday,');
  assert.deepEqual([model.nCtxTrain(), model.isEndToken(2)], [8192, true]);
  assert.throws(() => new Context(model, { nCtxx: 1 }), refused(/^nCtxx: no such/));
  await assert.rejects(new Context(model, { nCtx: 1 }).nCtx(), refused(/^nCtx: must be/));
  const [context, size] = [new Context(model, { nCtx: 256 }), model.vocabSize()];
  await Promise.all([model.close(), model.close()]);
  assert.throws(() => model.vocabSize(), closed);

  await context.nCtx();
  let [turns, done] = [0, false];
  const calls = [context.decode(tokens), context.truncate(2), context.decode([9])];
  Promise.all(calls).then(() => (done = true));
  for (; !done; turns++) await setImmediate();
  assert.ok(turns > 10);
  assert.deepEqual(await context.tokens(), [...tokens.slice(0, 2), 9]);
  assert.equal((await context.logits()).length, size);
  await context.clear();

  const sampler = new SamplerChain().addPenalties().addDry(0.5).addTopK(40).addTopP(0.9);
  sampler.addMinP(0.01).addTypical(0.9).addTopNSigma(3).addXtc(0.1).addTemperature(0.7);
  sampler.addMirostat().addDist(3).reset();
  assert.equal((await context.generate('a', 2, { sampler, ...ENDLESS })).seed, 3);
  const running = assert.rejects(context.generate('a', undefined, ENDLESS), closed);
  await context[Symbol.asyncDispose]();
  await running;
  await assert.rejects(context.tokens(), closed);
});

test('vectors come in a batch, and audio from memory', async () => {
  const embedder = await Embedder.load(EMBEDDER);
  const [[first, second], alone] = [await embedder.embedBatch(['a', 'b']), await embedder.embed('b')];
  const cosine = (other) => other.reduce((sum, x, index) => sum + x * alone[index], 0);
  assert.ok(cosine(second) > 0.999 && cosine(first) < 0.9 && first.dimension === 384);
  assert.deepEqual(await embedder.embedBatch([]), []);

  const transcriber = await Transcriber.load(WHISPER);
  const stream = transcriber.stream(await readFile(RECORDING), { wordTimestamps: true });
  const segments = [];
  for await (const segment of stream) segments.push(segment);
  assert.deepEqual(segments, (await stream.result()).segments);
  assert.equal(segments[0].words[0].text.trim(), 'And');
  const silence = { samples: new Float32Array(8000), sampleRate: 8000 };
  assert.equal((await transcriber.transcribe(silence)).duration, 1);
  await assert.rejects(transcriber.transcribe('missing.wav'), { code: 'file' });
  assert.ok((await inferna.systemInfo()).threads > 0);
});

test('the collector frees a model, but not while it is in use', async () => {
  await (async () => {
    const collecting = setInterval(gc, 5);
    const options = { ...ENDLESS, maxTokens: 20 };
    const called = await (await LLM.load(OTHER_MODEL)).complete('a', options);
    const streamed = await (await LLM.load(OTHER_MODEL)).stream('a', options).result();
    assert.deepEqual([called.finishReason, streamed.finishReason], ['length', 'length']);
    clearInterval(collecting);
    const kept = await LLM.load(OTHER_MODEL);
    assert.ok((await isMapped(OTHER_MODEL)) && kept.status());
  })();
  await until(async () => gc() ?? !(await isMapped(OTHER_MODEL)));
});

const BUSY = `
  const { LLM } = await import('inferna');
  const llm = await LLM.load(process.env.OTHER_MODEL);
  llm.complete('a', { ignoreEos: true });
  for await (const part of llm.stream('a', { ignoreEos: true })) ACT;
`;
const busy = (act) => `(async () => { ${BUSY.replace('ACT', act)} })()`;
const inWorker = busy('require("worker_threads").parentPort.postMessage(part)');

test('a worker that is ended frees its model', async () => {
  const worker = new Worker(inWorker, { eval: true });
  await once(worker, 'message');
  assert.ok(await isMapped(OTHER_MODEL));
  await worker.terminate();
  await until(async () => !(await isMapped(OTHER_MODEL)));
});

test('a process ends well with a model that is idle, loading, busy or in a worker', () => {
  const loading = (kind, model, delay) =>
    `import('inferna').then(({ ${kind} }) => {
      ${kind}.load('${model}');
      setTimeout(process.exit, ${delay});
    })`;
  const worker = `new (require('worker_threads').Worker)(${JSON.stringify(inWorker)}, { eval: true })`;
  for (const script of [
    "import('inferna').then(async ({ LLM }) => (globalThis.kept = await LLM.load(process.env.MODEL)))",
    ...[0, 25, 50, 100, 200].flatMap((delay) => [
      loading('LLM', MODEL, delay),
      loading('Transcriber', WHISPER, delay),
    ]),
    busy('process.exit()'),
    `const worker = ${worker}.once('message', () => worker.terminate())`,
    `${worker}.once('message', () => process.exit())`,
  ]) {
    assert.equal(execFileSync(process.execPath, ['-e', script], { encoding: 'utf8' }), '');
  }
});

test('the types declare the methods that there are', async () => {
  const types = await readFile('node_modules/inferna/index.d.ts', 'utf8');
  const exported = [...types.matchAll(/^export (?:class|function) (\w+)/gm)].map(([, name]) => name);
  assert.deepEqual(exported.sort(), Object.keys(inferna));
  for (const [, name, body] of types.matchAll(/^export class (\w+)[^\n]*\n(.*?)^}/gms)) {
    const declared = [...body.matchAll(/^ {2}(?:static )?(\w+)[(<]/gm)].map(([, method]) => method);
    const methods = [inferna[name], inferna[name].prototype].flatMap((owner) =>
      Object.entries(Object.getOwnPropertyDescriptors(owner))
        .filter(([, { value }]) => typeof value === 'function')
        .map(([method]) => method),
    );
    const own = (names) => names.filter((it) => it !== 'constructor' && it !== 'close').sort();
    assert.deepEqual(own(declared), own(methods), name);
  }
});
