// A user's program. tsc must find a fault after each `@ts-expect-error`, and nowhere else.

import { Context, InfernaError, LLM, Model, SamplerChain, Transcriber } from 'inferna';

await using llm = await LLM.load('a', { nCtx: 512, cacheType: 'q8_0', temperature: 0 });
const signal = AbortSignal.timeout(1000);
const reply = await llm.chat([{ role: 'user', content: 'a' }], { stop: '.', logprobs: 3, signal });
const age: number = reply.parsed<{ age: number }>().age;
for await (const { text, toolCall } of llm.stream([reply.message], { tools: [{ name: 'a' }] })) {
  console.log(text?.length, toolCall?.arguments.city, age);
}
const context = new Context(await Model.builder('a').gpuLayers(1).build(), { embeddings: true });
const vector: Float32Array = await context.getEmbedding('a');
await context.generate('a', 9, { sampler: new SamplerChain().addTopK(4), logitBias: { 7: -1 } });
const transcriber = await Transcriber.load('a');
await transcriber.transcribe({ samples: vector, sampleRate: 8000 }, { wordTimestamps: true });

// @ts-expect-error
await llm.complete('a', { maxTokns: 1 });
// @ts-expect-error
await llm.complete('a', { nCtx: 1 });
// @ts-expect-error
await LLM.load('a', { cacheType: 'q9' });
// @ts-expect-error
await Model.load('a', { nCtx: 1 });
// @ts-expect-error
new LLM();
// @ts-expect-error
export const isLost = (error: InfernaError) => error.code === 'lost';
