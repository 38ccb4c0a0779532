// The settings dialog, and what it remembers.

import { byId } from "./dom.js";

const STORE = "inferna.settings.1";
const dialog = byId("settings");
const fields = [...dialog.querySelectorAll("[name]")];

export const settings = JSON.parse(localStorage.getItem(STORE)) ?? {};

export function remember(changes) {
  localStorage.setItem(STORE, JSON.stringify(Object.assign(settings, changes)));
  document.documentElement.dataset.theme = settings.theme ?? "";
}

/** The request's fields for what the user has set. */
export function sampling() {
  const numbers = fields.filter(({ type, name }) => type === "number" && settings[name]);
  return { ...Object.fromEntries(numbers.map(({ name }) => [name, Number(settings[name])])), reasoning_effort: settings.reasoning_effort || undefined };
}

export function openSettings(focus = "system") {
  for (const field of fields) field.value = settings[field.name] ?? "";
  dialog.showModal();
  fields.find(({ name }) => name === focus).focus();
}

dialog.oninput = ({ target }) => target.validity.valid && remember({ [target.name]: target.value });
remember({});
