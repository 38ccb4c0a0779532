// Pictures and text documents that wait to be sent.

import { byId, h } from "./dom.js";

const MAX_SIDE = 2048;
const MAX_DOCUMENT_MIB = 4;
/** Each is `{ picture }`, with a data URL, or `{ name, text }`. */
const waiting = [];

export const documentChip = ({ name }) => h("span", { className: "document" }, name);

function show() {
  const chip = (item, index) => {
    const label = `Remove ${item.name ?? "this picture"}`;
    const shown = item.picture ? h("img", { src: item.picture, alt: "" }) : documentChip(item);
    return h("button", { type: "button", ariaLabel: label, title: label, onclick: () => (waiting.splice(index, 1), show()) }, shown);
  };
  byId("attached").replaceChildren(...waiting.map(chip));
}

/** Each turn sends the pictures again, so a photo is made smaller first. */
async function readPicture(file) {
  const bitmap = await createImageBitmap(file).catch(() => Promise.reject(new Error(`${file.name} is not a picture that this browser reads.`)));
  const scale = Math.min(1, MAX_SIDE / Math.max(bitmap.width, bitmap.height));
  const canvas = h("canvas", { width: Math.ceil(bitmap.width * scale), height: Math.ceil(bitmap.height * scale) });
  canvas.getContext("2d").drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return { picture: canvas.toDataURL(file.type === "image/jpeg" ? file.type : "image/png", 0.92) };
}

async function readDocument(file) {
  if (file.size > MAX_DOCUMENT_MIB * 2 ** 20) throw new Error(`${file.name} is larger than the limit of ${MAX_DOCUMENT_MIB} MiB.`);
  const text = await file.text();
  if (/[\0\ufffd]/.test(text) || file.type === "application/pdf") throw new Error(`${file.name} is not plain text in UTF-8.`);
  return { name: file.name, text };
}

export async function attach(files, sees) {
  for (const file of files) {
    const isPicture = file.type.startsWith("image/") && file.type !== "image/svg+xml";
    if (isPicture && !sees) throw new Error("This model does not see pictures.");
    waiting.push(await (isPicture ? readPicture(file) : readDocument(file)));
    show();
  }
}

export const hasAttachments = () => waiting.length > 0;

export function takeAttachments() {
  const taken = waiting.splice(0);
  show();
  return { pictures: taken.flatMap(({ picture }) => picture ?? []), documents: taken.filter(({ picture }) => !picture) };
}

/** A message's text after its documents, each in a fence that is longer than any inside it. */
export function withDocuments({ text, documents = [] }) {
  const fenced = ({ name, text }) => {
    const fence = "`".repeat((text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2) + 1);
    return `${name}\n${fence}\n${text.trimEnd()}\n${fence}\n\n`;
  };
  return documents.map(fenced).join("") + text;
}
