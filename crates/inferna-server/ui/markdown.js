// The Markdown that models write, as elements. HTML stays text, and a picture becomes a link.

import { copyButton, h } from "./dom.js";
import { highlight } from "./highlight.js";

const MAX_DEPTH = 12;
const FENCE = /^(\s*)(`{3,}|~{3,})([^`]*)$/;
const HEADING = /^ {0,3}(#{1,6})\s+(.*)$/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^(\s*)([-*+]|\d{1,9}[.)]) +/;
// The spans are bounded, so that unclosed marks cannot make the search quadratic.
const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`{1,4})(?<code>[^`].{0,2000}?)\k<ticks>/,
    /!?\[(?<label>[^[\]]{0,500})\]\((?<url>(?:https?:\/\/|mailto:)(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})\)/,
    /(?<bare>https?:\/\/[^\s<>()"*]{0,2000}[^\s<>()"*.,;:!?'])/,
    /\*\*(?<strong>\S.{0,2000}?)\*\*(?!\*)/,
    /~~(?<del>\S.{0,2000}?)~~/,
    /(?<![\w*])(?<mark>[*_])(?<em>[^\s*_](?:.{0,500}?\S)??)\k<mark>(?![\w*])/,
  ].map((pattern) => pattern.source).join("|"),
  "gs",
);

const indentOf = (line) => line.search(/\S|$/);
const isBlank = (line) => !line.trim();
const cells = (line) => line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/).map((cell) => cell.trim());
const isTable = (line, next) => line.includes("|") && next?.includes("|") && cells(next).every((cell) => /^:?-+:?$/.test(cell));
const link = (href, ...children) => h("a", { href, target: "_blank", rel: "noopener noreferrer" }, ...children);

function inline(text, depth) {
  const nodes = [];
  let end = 0;
  for (const match of depth < MAX_DEPTH ? text.matchAll(INLINE) : []) {
    const { escaped, code, label, url, bare, strong, del, em } = match.groups;
    nodes.push(text.slice(end, match.index));
    if (escaped) nodes.push(escaped);
    else if (code) nodes.push(h("code", {}, code));
    else if (url || bare) nodes.push(link(url ?? bare, label ? inline(label, depth + 1) : url ?? bare));
    else nodes.push(h(strong ? "strong" : del ? "del" : "em", {}, inline(strong ?? del ?? em, depth + 1)));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

function blocks(lines, depth) {
  if (depth >= MAX_DEPTH) return [h("p", {}, lines.join("\n"))];
  const nodes = [];
  let at = 0;
  const takeWhile = (test) => {
    const start = at;
    while (at < lines.length && test(lines[at])) at++;
    return lines.slice(start, at);
  };

  function code([, indent, fence, info]) {
    at++;
    const isClose = (line) => line.trim().startsWith(fence) && !line.replaceAll(fence[0], "").trim();
    const body = takeWhile((line) => !isClose(line)).map((line) => line.slice(Math.min(indent.length, indentOf(line))));
    at++;
    const header = h("header", {}, h("span", {}, info.trim()), copyButton("Copy code", body.join("\n")));
    return h("div", { className: "code" }, header, h("pre", { tabIndex: 0 }, h("code", {}, highlight(body.join("\n"), info.trim()))));
  }

  function list([, indent, first]) {
    const ordered = /\d/.test(first);
    const element = ordered ? h("ol", { start: parseInt(first) }) : h("ul", {});
    for (let item; (item = ITEM.exec(lines[at] ?? "")) && /\d/.test(item[2]) === ordered; ) {
      const head = lines[at++].slice(item[0].length);
      const rest = takeWhile((line) => isBlank(line) || indentOf(line) > indent.length + 1);
      const inner = rest.map((line) => line.slice(Math.min(item[0].length, indentOf(line))));
      element.append(h("li", {}, blocks([head, ...inner], depth + 1)));
    }
    return element;
  }

  function table() {
    const row = (tag, line) => h("tr", {}, cells(line).map((cell) => h(tag, {}, inline(cell, depth))));
    const head = row("th", lines[at]);
    at += 2;
    const body = takeWhile((line) => line.includes("|")).map((line) => row("td", line));
    return h("div", { className: "table" }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
  }

  function paragraph() {
    const goesOn = (line) => !isBlank(line) && !isTable(line, lines[at + 1]) && ![FENCE, HEADING, RULE, QUOTE, ITEM].some((start) => start.test(line));
    return h("p", {}, inline([lines[at++], ...takeWhile(goesOn)].join("\n"), depth));
  }

  while (at < lines.length) {
    const line = lines[at];
    const heading = HEADING.exec(line);
    if (isBlank(line)) at++;
    else if (FENCE.test(line)) nodes.push(code(FENCE.exec(line)));
    else if (heading) at++, nodes.push(h(`h${heading[1].length}`, {}, inline(heading[2], depth)));
    else if (RULE.test(line)) at++, nodes.push(h("hr", {}));
    else if (QUOTE.test(line)) nodes.push(h("blockquote", {}, blocks(takeWhile((l) => QUOTE.test(l)).map((l) => l.replace(QUOTE, "")), depth + 1)));
    else if (ITEM.test(line)) nodes.push(list(ITEM.exec(line)));
    else nodes.push(isTable(line, lines[at + 1]) ? table() : paragraph());
  }
  return nodes;
}

export const markdown = (text) => blocks(text.split(/\r?\n/), 0);
