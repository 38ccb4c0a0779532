// One message on the page.

import { documentChip } from "./attachments.js";
import { copyButton, h, iconButton } from "./dom.js";
import { markdown } from "./markdown.js";
import { prose } from "./prose.js";
import { readButton } from "./reading.js";

export function userTurn(message, onEdit) {
  const turn = h("article", { className: "turn user", ariaLabel: "You" });
  function show() {
    const pictures = message.pictures.map((src) => h("img", { src, alt: "Your picture" }));
    const actions = h("div", { className: "actions" }, copyButton("Copy message", message.text), iconButton("edit", "Edit", edit));
    turn.replaceChildren(h("div", { className: "pictures" }, pictures, message.documents?.map(documentChip)), h("div", { className: "text", hidden: !message.text }, message.text), actions);
  }
  function edit() {
    const field = h("textarea", { value: message.text, ariaLabel: "Edit message" });
    const save = () => field.value.trim() && onEdit(field.value);
    const cancel = () => (show(), turn.querySelector("[title=Edit]").focus());
    field.onkeydown = (event) => {
      if (event.key === "Escape") event.stopPropagation(), cancel();
      else if (isSend(event)) event.preventDefault(), save();
    };
    const buttons = [h("button", { className: "outlined", onclick: cancel }, "Cancel"), h("button", { className: "primary", onclick: save }, "Save and send")];
    turn.replaceChildren(h("div", { className: "editor" }, field, buttons));
    field.focus();
  }
  show();
  return turn;
}

/** On a phone, Enter is the only way to start a new line. */
export const isSend = (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && !matchMedia("(pointer: coarse)").matches;

function figures({ tokens, speed, ending }) {
  const ended = { length: "cut off", stopped: "stopped" }[ending];
  return [tokens && `${tokens} tokens`, speed && `${speed.toFixed(1)} tokens/s`, ended].filter(Boolean).join(" · ");
}

/** The element has `update`, which shows the message as it now is. Only the last has `onContinue`. */
export function assistantTurn(message, onRegenerate, onContinue) {
  const [summary, thought] = [h("summary", {}), h("div", {})];
  const reasoning = h("details", {}, summary, thought);
  const [text, error, actions] = ["text", "error", "actions"].map((className) => h("div", { className }));
  const turn = h("article", { className: "turn assistant", ariaLabel: "Assistant" }, reasoning, text, error, actions);
  turn.update = (busy) => {
    turn.ariaBusy = busy;
    reasoning.hidden = !message.reasoning;
    summary.textContent = busy && !message.text ? "Thinking…" : "Reasoning";
    thought.textContent = message.reasoning;
    // Blocks that have not changed are kept, so that a selection in them lasts.
    const blocks = markdown(message.text);
    const changed = blocks.findIndex((block, index) => !block.isEqualNode(text.children[index]));
    const kept = changed < 0 ? blocks.length : changed;
    [...text.children].slice(kept).forEach((block) => block.remove());
    text.append(...blocks.slice(kept));
    Object.assign(error, { textContent: message.error ?? "", hidden: !message.error, role: "alert" });
    const buttons = busy ? [] : [copyButton("Copy reply", message.text), iconButton("again", "Regenerate", onRegenerate)];
    const words = !busy && prose(blocks);
    if (words) buttons.splice(1, 0, readButton(words));
    const isUnfinished = message.text && (message.error || ["length", "stopped"].includes(message.ending));
    if (!busy && isUnfinished && onContinue) buttons.push(iconButton("onward", "Continue", onContinue));
    actions.replaceChildren(...buttons, h("span", { className: "stats" }, figures(message)));
  };
  turn.update(false);
  return turn;
}
