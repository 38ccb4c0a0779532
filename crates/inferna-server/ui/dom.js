// Builds elements. Text only ever goes in as text nodes, never as HTML.

const ICONS = {
  menu: "M4 6h16M4 12h16M4 18h16",
  sliders: "M4 7h9m4 0h3M4 17h3m4 0h9M15 4v6M9 14v6",
  attach: "M12 5v14M5 12h14",
  download: "M12 4v11M7 10l5 5 5-5M5 20h14",
  onward: "M6 6l6 6-6 6M13 6l6 6-6 6",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M7 7h10v10H7z",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  done: "M5 13l4 4L19 7",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  again: "M19 12a7 7 0 1 1-2.5-5.4M17 3v4h-4",
  microphone: "M9 6a3 3 0 0 1 6 0v5a3 3 0 0 1-6 0zM5.5 11a6.5 6.5 0 0 0 13 0M12 17.5V21",
  speaker: "M4 9.5v5h3.5L12 19V5L7.5 9.5zM15.5 9a4 4 0 0 1 0 6M18 6a8 8 0 0 1 0 12",
  remove: "M5 7h14M10 7V4h4v3M7 7l1 13h8l1-13",
};

export const byId = (id) => document.getElementById(id);

export function h(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

export function iconButton(name, label, onclick) {
  return h("button", { type: "button", className: "icon small", ariaLabel: label, title: label, onclick }, icon(name));
}

/** Changes what a button does. It is not replaced, so that it keeps the focus. */
export function relabel(button, name, label) {
  Object.assign(button, { ariaLabel: label, title: label }).replaceChildren(icon(name));
}

export function copyButton(label, text) {
  const button = iconButton("copy", label, async () => {
    // A page that is not on localhost or HTTPS has no clipboard object.
    if (navigator.clipboard) {
      await navigator.clipboard.writeText(text);
    } else {
      const field = document.body.appendChild(h("textarea", { value: text, className: "unseen" }));
      field.select();
      document.execCommand("copy");
      field.remove();
    }
    button.replaceChildren(icon("done"));
    setTimeout(() => button.replaceChildren(icon("copy")), 1500);
  });
  return button;
}
