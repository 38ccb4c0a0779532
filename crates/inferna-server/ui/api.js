// The server's routes, as any client would call them.

import { settings } from "./settings.js";

export const SPEECH_RATE = 24_000;
export const MAX_SPEECH_CHARACTERS = 4096;

async function call(path, options) {
  const headers = { "Content-Type": "application/json", ...(settings.key && { Authorization: `Bearer ${settings.key}` }) };
  const response = await fetch(path, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw Object.assign(new Error(body?.error?.message ?? `The server answered ${response.status}.`), { status: response.status });
}

export const models = async () => (await (await call("v1/models")).json()).data;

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

/** Yields the samples of spoken `input` as they arrive. */
export async function* speech(input, signal) {
  const response = await call("v1/audio/speech", { method: "POST", body: JSON.stringify({ input, response_format: "pcm" }), signal });
  const reader = response.body.getReader();
  const next = () => reader.read().catch(() => Promise.reject(new Error("The connection was lost.")));
  // A sample may be split between two reads.
  for (let odd = [], read; !(read = await next()).done; ) {
    const bytes = new Uint8Array(odd.length + read.value.length);
    bytes.set(odd);
    bytes.set(read.value, odd.length);
    const [view, length] = [new DataView(bytes.buffer), bytes.length >> 1];
    odd = bytes.slice(length * 2);
    if (length) yield new Float32Array(length).map((_, index) => view.getInt16(index * 2, true) / 32768);
  }
}

/** Takes samples by `send` until `end`. `onText` gets provisional and settled events, and `done` resolves to the last one. */
export function liveTranscription(rate, signal, onText) {
  const url = new URL("v1/audio/transcriptions/live", location.href);
  url.protocol = url.protocol.replace("http", "ws");
  // A browser cannot put a header on a WebSocket.
  url.search = new URLSearchParams({ sample_rate: rate, provisional: true, ...(settings.key && { api_key: settings.key }) });
  const socket = new WebSocket(url);
  signal.addEventListener("abort", () => socket.close());
  // The socket opens once the model has loaded, and the user may be speaking by then.
  let early = [];
  const send = (message) => (early ? early.push(message) : socket.readyState === WebSocket.OPEN && socket.send(message));
  socket.onopen = () => (early.forEach((message) => socket.send(message)), (early = null));
  const done = new Promise((resolve, reject) => {
    socket.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      if (event.type === "done") resolve(event);
      else if (event.type === "error") reject(new Error(`Dictation has stopped: ${event.error.message}`));
      else if (["segment", "provisional"].includes(event.type)) onText(event);
    };
    socket.onclose = () => {
      if (!early || signal.aborted) return reject(new Error("Dictation has stopped: the connection was lost."));
      // A browser hides why a handshake failed. A plain request shows a wrong key or an absent server.
      models().then(() => reject(new Error("The server would not take dictation. It may be busy, or unable to load its model.")), reject);
    };
  });
  return { send, end: () => send(JSON.stringify({ type: "end" })), done };
}
