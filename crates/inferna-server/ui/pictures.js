// Pictures that wait to be sent.

import { byId, h } from "./dom.js";

const MAX_SIDE = 2048;
const waiting = [];

function show() {
  const remove = (index) => () => (waiting.splice(index, 1), show());
  const label = "Remove this picture";
  byId("attached").replaceChildren(
    ...waiting.map((src, index) => h("button", { type: "button", ariaLabel: label, title: label, onclick: remove(index) }, h("img", { src, alt: "" }))),
  );
}

/** Each turn sends the pictures again, so a photo is made smaller first. */
export async function attach(files) {
  for (const file of files) {
    const bitmap = await createImageBitmap(file).catch(() => Promise.reject(new Error(`${file.name} is not a picture that this browser reads.`)));
    const scale = Math.min(1, MAX_SIDE / Math.max(bitmap.width, bitmap.height));
    const canvas = h("canvas", { width: Math.ceil(bitmap.width * scale), height: Math.ceil(bitmap.height * scale) });
    canvas.getContext("2d").drawImage(bitmap, 0, 0, canvas.width, canvas.height);
    waiting.push(canvas.toDataURL(file.type === "image/jpeg" ? file.type : "image/png", 0.92));
    show();
  }
}

export const hasPictures = () => waiting.length > 0;

export function takePictures() {
  const taken = waiting.splice(0);
  show();
  return taken;
}
