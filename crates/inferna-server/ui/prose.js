// What is said when a reply is read aloud.

const hasWords = (text) => /[\p{L}\p{N}]/u.test(text);
// From the best place for a cut to the worst.
const BREAKS = [/\n\n/g, /[.!?]\s|[。！？]/g, /\s/g];

function spoken(node) {
  // The marks that are left were never closed, as in a reply that was cut off.
  if (node.nodeType === Node.TEXT_NODE) return node.data.replace(/\*{2,}|~{2,}|`+/g, "");
  if (node.matches(".code")) return "";
  if (node.matches("code")) return node.textContent;
  if (node.matches("a") && node.textContent === node.getAttribute("href")) return node.hostname || node.pathname;
  const inner = [...node.childNodes].map(spoken).join(node.matches("tr") ? ", " : "");
  return node.matches("p, tr, h1, h2, h3, h4, h5, h6") ? `${inner}\n\n` : inner;
}

/** The words of rendered Markdown, without its code blocks. A blank line is a pause to the voice. */
export const prose = (blocks) => blocks.map(spoken).join("").split("\n\n").map((part) => part.trim()).filter(hasWords).join("\n\n");

/** Pieces of at most `limit` characters. Each has words, since the server refuses one without. */
export function pieces(text, limit) {
  const found = [];
  while (text.length > limit) {
    const head = text.slice(0, limit);
    const ends = BREAKS.map((pattern) => [...head.matchAll(pattern)].at(-1)).map((match) => match && match.index + match[0].length);
    const end = ends.find((end) => end > limit / 2) ?? head.replace(/[\ud800-\udbff]$/, "").length;
    found.push(text.slice(0, end));
    text = text.slice(end);
  }
  return [...found, text].filter(hasWords);
}
