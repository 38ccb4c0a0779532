// Answers a prompt: node example.js MODEL PROMPT

import { LLM } from 'inferna';

const [model, prompt] = process.argv.slice(2);
const llm = await LLM.load(model);
for await (const { text } of llm.stream(prompt, { maxTokens: 512 })) {
  process.stdout.write(text ?? '');
}
console.log();
