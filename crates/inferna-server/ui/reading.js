// Reads a reply aloud, one at a time.

import * as api from "./api.js";
import { finishDictation } from "./dictation.js";
import { iconButton, relabel } from "./dom.js";
import { notify } from "./notices.js";
import { pieces } from "./prose.js";

// A start that has passed by the time the audio thread sees it would overlap the next buffer.
const LEAD_SECONDS = 0.1;
/** The reading under way: its `button` and `controller`. */
let current = null;

export const offerReading = (isServed) => void document.body.classList.toggle("speaks", isServed);
export const stopReading = () => current?.controller.abort();

async function play(text, signal) {
  // At another rate each buffer would be resampled alone, and click where it meets the next.
  const context = new AudioContext({ sampleRate: api.SPEECH_RATE });
  const stopped = new Promise((resolve) => signal.addEventListener("abort", () => resolve(context.close())));
  let nextFrame = 0;
  const queue = (samples) => {
    const buffer = context.createBuffer(1, samples.length, api.SPEECH_RATE);
    buffer.copyToChannel(samples, 0);
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(context.destination);
    const start = Math.max(nextFrame, Math.ceil((context.currentTime + LEAD_SECONDS) * api.SPEECH_RATE));
    source.start(start / api.SPEECH_RATE);
    nextFrame = start + samples.length;
    return new Promise((resolve) => (source.onended = resolve));
  };
  let [earlier, latest] = [];
  for (const piece of pieces(text, api.MAX_SPEECH_CHARACTERS)) {
    // The server works only one piece ahead of the one that is heard.
    await Promise.race([earlier, stopped]);
    earlier = latest;
    for await (const samples of api.speech(piece, signal)) latest = queue(samples);
  }
  await Promise.race([latest, stopped]);
}

async function read(button, text) {
  stopReading();
  // The microphone would take the voice for the user's.
  finishDictation();
  notify(null);
  const controller = new AbortController();
  current = { button, controller };
  relabel(button, "stop", "Stop reading");
  button.classList.add("active");
  controller.signal.addEventListener("abort", () => {
    relabel(button, "speaker", "Read aloud");
    button.classList.remove("active");
    current = null;
  });
  await play(text, controller.signal).catch((error) => controller.signal.aborted || notify(new Error(`This reply cannot be read aloud: ${error.message}`)));
  controller.abort();
}

export function readButton(text) {
  const button = iconButton("speaker", "Read aloud", () => (current?.button === button ? stopReading() : read(button, text)));
  button.classList.add("read");
  return button;
}
