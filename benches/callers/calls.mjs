// For each job on its input, makes the calls at once and prints the seconds and steps they took.

import { createInterface } from 'node:readline';
import { LLM } from '../../bindings/node/index.js';

const llm = await LLM.load(process.argv[2]);
for await (const line of createInterface({ input: process.stdin })) {
  const { prompts, options, stream } = JSON.parse(line);
  const ask = async (prompt) => {
    if (!stream) return llm.complete(prompt, options);
    for await (const _ of llm.stream(prompt, options));
  };
  const [before, began] = [llm.status().steps, performance.now()];
  await Promise.all(prompts.map(ask));
  console.log((performance.now() - began) / 1000, llm.status().steps - before);
}
