// The conversation that is open, and the controls around it.

import * as api from "./api.js";
import { attach, hasAttachments, takeAttachments, withDocuments } from "./attachments.js";
import { finishDictation, isDictating, offerDictation, startDictation, stopDictation } from "./dictation.js";
import { byId, h, icon, iconButton } from "./dom.js";
import { announce, notify } from "./notices.js";
import { offerReading, stopReading } from "./reading.js";
import { openSettings, remember, sampling, settings } from "./settings.js";
import * as store from "./store.js";
import { assistantTurn, isSend, userTurn } from "./turns.js";

const [prompt, scroller, picker] = ["prompt", "scroller", "model"].map(byId);
const blank = () => ({ id: `${Date.now().toString(36)}${Math.random().toString(36).slice(2, 8)}`, messages: [] });
let chat = blank();
let models = [];
/** The reply that is being written: its `controller`, and a promise that it has `ended`. */
let writing = null;

async function stop() {
  writing?.controller.abort();
  await writing?.ended;
}

function showTurns() {
  const turn = (message, index) =>
    message.role === "user"
      ? userTurn(message, (text) => continueFrom(index, { ...message, text }))
      : assistantTurn(message, () => continueFrom(index), index === chat.messages.length - 1 && (() => continueFrom(index + 1)));
  // Its button is about to go.
  stopReading();
  byId("export").hidden = !chat.messages.length;
  byId("turns").replaceChildren(...chat.messages.map(turn));
  scroller.scrollTop = scroller.scrollHeight;
  document.title = chat.title ?? "inferna";
}

async function showChats() {
  const row = ({ id, title }) => {
    const remove = async () => {
      if (!confirm(`Delete “${title}”?`)) return;
      if (id === chat.id) await open("");
      await store.remove(id);
      await showChats();
    };
    return h("li", {}, h("a", { href: `#${id}`, title, ariaCurrent: id === chat.id ? "page" : null }, title), iconButton("remove", `Delete ${title}`, remove));
  };
  byId("chats").replaceChildren(...(await store.all()).map(row));
}

async function open(id) {
  await stop();
  chat = (id && (await store.all()).find((saved) => saved.id === id)) || blank();
  history.replaceState(null, "", chat.title ? `#${chat.id}` : location.pathname);
  if (models.some(({ id }) => id === chat.model)) choose(chat.model);
  setMenu(false);
  showTurns();
  prompt.focus();
  await showChats();
}

async function save() {
  const [{ text, documents }] = chat.messages;
  Object.assign(chat, { title: text.trim().slice(0, 80) || documents?.[0]?.name || "A picture", updated: Date.now(), model: picker.value });
  history.replaceState(null, "", `#${chat.id}`);
  await store.save(chat).then(showChats).catch((error) => notify(new Error(`This conversation is not saved: ${error.message}`)));
}

function request() {
  const content = (text, pictures) => (pictures?.length ? [...pictures.map((url) => ({ type: "image_url", image_url: { url } })), { type: "text", text }] : text);
  const said = chat.messages.filter(({ role, text }) => role === "user" || text).map((message) => ({ role: message.role, content: content(withDocuments(message), message.pictures) }));
  const system = settings.system?.trim() ? [{ role: "system", content: settings.system }] : [];
  return { model: picker.value, messages: [...system, ...said], ...sampling() };
}

/** Drops the messages from `index` on, adds any `message`, and asks for a reply. A reply that is then last goes on. */
async function continueFrom(index, message) {
  await stop();
  chat.messages.splice(index, Infinity, ...(message ? [message] : []));
  const controller = new AbortController();
  writing = { controller, ended: reply(controller.signal) };
}

function setBusy(busy) {
  [byId("send").hidden, byId("stop").hidden] = [busy, !busy];
  announce(busy ? "Writing a reply" : "The reply has ended");
  if (!busy) writing = null;
}

async function reply(signal) {
  const asked = request();
  if (chat.messages.at(-1).role === "assistant") asked.continue_final_message = true;
  else chat.messages.push({ role: "assistant", text: "", reasoning: "" });
  const message = Object.assign(chat.messages.at(-1), { ending: null, error: null });
  const earlier = message.tokens ?? 0;
  notify(null);
  showTurns();
  setBusy(true);
  prompt.focus();
  const turn = byId("turns").lastElementChild;
  let [first, count, frame] = [null, 0, null];
  const draw = (busy) => {
    const follows = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
    turn.update(busy);
    if (follows) scroller.scrollTop = scroller.scrollHeight;
    frame = null;
  };
  draw(true);
  await save();
  try {
    for await (const { choices: [choice], usage } of api.chunks(asked, signal)) {
      const { content = "", reasoning_content: reasoning = "" } = choice?.delta ?? {};
      message.text += content;
      message.reasoning += reasoning;
      message.ending ??= choice?.finish_reason;
      if (content || reasoning) [first, count] = [first ?? performance.now(), count + 1];
      // Until the count comes at the end, a chunk stands for a token.
      if (usage) message.tokens = earlier + (count = usage.completion_tokens);
      const seconds = (performance.now() - (first ?? Infinity)) / 1000;
      if (count > 1 && seconds > 0.02) message.speed = (count - 1) / seconds;
      frame ??= setTimeout(draw, 50, true);
    }
  } catch (error) {
    Object.assign(message, signal.aborted ? { ending: "stopped" } : { error: error.message });
    if (error.status === 401) openSettings("key");
  }
  clearTimeout(frame);
  draw(false);
  await save();
  setBusy(false);
}

function choose(id) {
  picker.value = id;
  remember({ model: id });
}

async function loadModels() {
  const served = await api.models().catch((error) => {
    if (error.status === 401 && !settings.key) openSettings("key");
    throw error.status === 401 ? new Error("This server needs its API key. Enter it in Settings.") : error;
  });
  models = served.filter(({ kind }) => kind === "text");
  offerDictation(served.some(({ kind }) => kind === "transcription"));
  offerReading(served.some(({ kind }) => kind === "voice"));
  if (!models.length) throw new Error("This server has no model that chats.");
  picker.replaceChildren(...models.map(({ id }) => h("option", { value: id }, id.split(/[/\\]/).pop())));
  choose((models.find(({ id }) => id === settings.model) ?? models[0]).id);
  notify(null);
}

function setMenu(shown) {
  document.body.classList.toggle("menu", shown);
  byId("menu").ariaExpanded = shown;
  if (shown) byId("new").focus();
}

function fitPrompt() {
  prompt.style.height = "auto";
  prompt.style.height = `${prompt.scrollHeight + 2}px`;
}

function addFiles(event, files) {
  if (!files.length) return;
  event.preventDefault();
  attach([...files], models.find(({ id }) => id === picker.value)?.vision).catch(notify);
}

function exportChat() {
  const pictures = (message) => (message.pictures ?? []).map((url) => `![](${url})\n\n`).join("");
  const turn = (message) => `## ${message.role === "user" ? "You" : "Assistant"}\n\n${pictures(message)}${withDocuments(message)}\n`;
  const href = URL.createObjectURL(new Blob([chat.messages.map(turn).join("\n")], { type: "text/markdown" }));
  h("a", { href, download: `${chat.title}.md` }).click();
  setTimeout(URL.revokeObjectURL, 60_000, href);
}

for (const button of document.querySelectorAll("[data-icon]")) button.append(icon(button.dataset.icon));
byId("composer").onsubmit = async (event) => {
  event.preventDefault();
  if (writing) return;
  // The message includes the last words that were dictated, or is not sent.
  const meant = chat;
  if (isDictating() && !((await finishDictation()) && chat === meant && !writing)) return;
  if (!(prompt.value.trim() || hasAttachments())) return;
  continueFrom(chat.messages.length, { role: "user", text: prompt.value, ...takeAttachments() });
  prompt.value = "";
  fitPrompt();
};
prompt.oninput = fitPrompt;
prompt.onkeydown = (event) => void (isSend(event) && (event.preventDefault(), byId("composer").requestSubmit()));
prompt.onpaste = (event) => event.clipboardData.types.includes("text/plain") || addFiles(event, event.clipboardData.files);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => addFiles(event, event.dataTransfer.files);
byId("files").onchange = (event) => void (addFiles(event, event.target.files), (event.target.value = ""));
byId("attach").onclick = () => byId("files").click();
byId("dictate").onclick = () => (isDictating() ? stopDictation() : (stopReading(), startDictation()));
byId("export").onclick = exportChat;
byId("stop").onclick = () => (prompt.focus(), stop());
byId("new").onclick = () => open("").catch(notify);
byId("menu").onclick = () => setMenu(true);
byId("scrim").onclick = () => setMenu(false);
byId("chats").onclick = ({ target }) => void (target.href && setMenu(false));
byId("open-settings").onclick = () => openSettings();
byId("settings").onclose = () => models.length || loadModels().catch(notify);
picker.onchange = () => choose(picker.value);
window.onhashchange = () => open(location.hash.slice(1)).catch(notify);
document.onkeydown = (event) => {
  if (event.key === "Escape" && !byId("settings").open) setMenu(false), stop(), stopReading(), stopDictation();
  if (event.key?.toLowerCase() === "o" && event.shiftKey && (event.ctrlKey || event.metaKey)) event.preventDefault(), byId("new").click();
};

await loadModels().catch(notify);
await open(location.hash.slice(1)).catch(notify);
