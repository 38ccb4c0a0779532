// Runs the case in its argument, and prints the result as JSON, or "error CODE MESSAGE".

import { Batch, Context, Embedder, LLM, Model, SamplerChain, Transcriber } from 'inferna';

const { call, model, input, options: named } = JSON.parse(process.argv[2]);
const camel = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const options = Object.fromEntries(Object.entries(named).map(([k, value]) => [camel(k), value]));
const controller = new AbortController();

const calls = {
  complete: async () => (await LLM.load(model)).complete(input, options),
  chat: async () => (await LLM.load(model)).chat(input, options),
  parse: async () => (await calls.complete()).parsed(),
  embed: async () => [...(await (await Embedder.load(model)).embed(input, options))],
  transcribe: async () => (await Transcriber.load(model)).transcribe(input, options),
  async stream() {
    const parts = [];
    for await (const part of (await LLM.load(model)).stream(input, options)) parts.push(part);
    return parts;
  },
  async cancel() {
    const stream = (await LLM.load(model)).stream(input, { ...options, signal: controller.signal });
    for await (const _ of stream) controller.abort();
  },
  async loop() {
    const weights = await Model.builder(model).useMmap(true).build();
    const context = new Context(weights, options);
    const [chain, batch] = [new SamplerChain().addGreedy(), new Batch(16, 1)];
    batch.addSequence(0, await weights.tokenize(input));
    await context.decodeBatch(batch);
    for (let step = 0; step < 3; step++) await context.decode([await context.sample(chain)]);
    return context.tokens();
  },
};

try {
  console.log(JSON.stringify(await calls[call]()));
} catch (error) {
  console.log('error', error === controller.signal.reason ? 'cancelled' : error.code, error.message);
}
