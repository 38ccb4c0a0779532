// The server's routes, as any client would call them.

import { settings } from "./settings.js";

async function call(path, options) {
  const headers = { "Content-Type": "application/json", ...(settings.key && { Authorization: `Bearer ${settings.key}` }) };
  const response = await fetch(path, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw Object.assign(new Error(body?.error?.message ?? `The server answered ${response.status}.`), { status: response.status });
}

export async function models() {
  const { data } = await (await call("v1/models")).json();
  return data.filter((model) => model.kind === "text");
}

/** Yields each chunk of a streamed chat completion. */
export async function* chunks(request, signal) {
  const body = JSON.stringify({ ...request, stream: true, stream_options: { include_usage: true } });
  const response = await call("v1/chat/completions", { method: "POST", body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = "", read; !(read = await reader.read()).done; ) {
    const lines = (pending + read.value).split("\n");
    pending = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice(6));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
  throw new Error("The connection was lost.");
}
