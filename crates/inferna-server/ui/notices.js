// What the page tells its user, outside the conversation.

import { byId } from "./dom.js";

/** Shows an error above the message box, or with none clears it. */
export function notify(error) {
  Object.assign(byId("notice"), { textContent: error?.message ?? "", hidden: !error });
}

/** For screen readers only. */
export function announce(text) {
  byId("status").textContent = text;
}
