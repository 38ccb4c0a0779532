// Speech into the message box.

import * as api from "./api.js";
import { byId, relabel } from "./dom.js";
import { capture, mayCapture } from "./microphone.js";
import { announce, notify } from "./notices.js";

const UNSPACED = /[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{scx=Thai}\p{scx=Lao}\p{scx=Khmer}\p{scx=Myanmar}，！？]$/u;
const [button, prompt, hearing, provisional] = ["dictate", "prompt", "hearing", "provisional"].map(byId);
/** The dictation under way: controllers for its `microphone` and `socket`, and whether it `ended` well. */
let current = null;

export const offerDictation = (isServed) => void (button.hidden = !(isServed && mayCapture));
export const isDictating = () => current !== null;

/** Adds to the end of the box. A caret or selection further up stays where it is. */
function append(text) {
  if (!(text = text.trim())) return;
  const { value, selectionStart } = prompt;
  const gap = /\S$/.test(value) && !UNSPACED.test(value) ? " " : "";
  const follows = selectionStart === value.length;
  prompt.setRangeText(gap + text, value.length, value.length, follows ? "end" : "preserve");
  prompt.dispatchEvent(new Event("input"));
  if (follows) prompt.scrollTop = prompt.scrollHeight;
}

function show(stage, label) {
  hearing.hidden = !stage;
  byId("stage").textContent = stage;
  button.classList.toggle("active", Boolean(stage));
  relabel(button, "microphone", label);
  announce(stage || "Dictation has ended");
}

async function transcribe(microphone, socket) {
  let [live, isLost] = [null, false];
  const onLost = () => ((isLost = true), finishDictation());
  const rate = await capture(microphone, (samples) => live.send(samples), onLost);
  live = api.liveTranscription(rate, socket, (event) => {
    if (event.type === "segment") append(event.text);
    provisional.textContent = event.type === "provisional" ? event.text : "";
  });
  current.isListening = true;
  microphone.addEventListener("abort", live.end);
  show("Listening", "Stop dictating");
  const { text } = await live.done;
  provisional.textContent = "";
  if (!microphone.aborted) throw new Error("The server has ended the dictation.");
  if (isLost) throw new Error("The microphone was disconnected.");
  if (!text.trim()) notify(new Error("No speech was heard."));
}

async function run({ microphone, socket }) {
  notify(null);
  show("Waiting for the microphone", "Stop dictating");
  const givenUp = new Promise((resolve) => socket.signal.addEventListener("abort", () => resolve(false)));
  const whole = await Promise.race([transcribe(microphone.signal, socket.signal).then(() => true), givenUp]).catch((error) => (notify(error), false));
  microphone.abort();
  socket.abort();
  // Words that will never be settled are better than none.
  append(provisional.textContent);
  provisional.textContent = "";
  show("", "Dictate");
  current = null;
  return whole;
}

/** Releases the microphone. Resolves to whether all that was said has then reached the box. */
export function finishDictation() {
  if (!current) return true;
  if (!current.isListening) current.socket.abort();
  else if (!current.microphone.signal.aborted) show("Finishing", "Stop waiting for the last words");
  current.microphone.abort();
  return current.ended;
}

export function startDictation() {
  current = { microphone: new AbortController(), socket: new AbortController() };
  current.ended = run(current);
}

/** Finishes, or if that has been asked already, stops waiting for the server. */
export function stopDictation() {
  if (!current) return;
  if (current.microphone.signal.aborted) current.socket.abort();
  finishDictation();
  prompt.focus();
}
