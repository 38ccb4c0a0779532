// Colours the comments, strings, numbers and common keywords of code. It knows no grammar.

import { h } from "./dom.js";

const MAX_LENGTH = 50_000;
const KEYWORDS = `and as async await break case catch class const continue def default defer do done elif else enum except export extends
  false False fi finally fn for from func function if impl import in interface lambda let match mut new nil None not null or package pass
  private pub public raise return self static struct switch then this throw trait true True try type use var void while with yield`.split(/\s+/);
// What starts a comment, and the languages in which it does.
const COMMENTS = [
  [/(?<!\S)#.*/, "bash dockerfile julia make perl py python r rb ruby sh shell toml yaml yml zsh"],
  [/\/\/.*|\/\*[^]*?(?:\*\/|$)/, "c c# c++ cpp cs csharp css go java javascript js json jsx kotlin php rs rust scala swift ts tsx typescript zig"],
  [/--.*/, "haskell lua sql"],
];
const STRING = /"""[^]*?(?:"""|$)|"(?:\\.|[^"\\\n]){0,2000}"|(?<![&<])'(?:\\.|[^'\\\n]){0,2000}'/;

/** Text and elements whose text is `code`. */
export function highlight(code, language) {
  const [comment] = COMMENTS.find(([, names]) => names.split(" ").includes(language.toLowerCase())) ?? [];
  if (!comment || code.length > MAX_LENGTH) return [code];
  const kinds = { comment: comment.source, string: STRING.source, number: "\\b\\d[\\w.]*", keyword: `\\b(?:${KEYWORDS.join("|")})\\b` };
  const tokens = new RegExp(Object.entries(kinds).map(([kind, source]) => `(?<${kind}>${source})`).join("|"), "g");
  const nodes = [];
  let end = 0;
  for (const match of code.matchAll(tokens)) {
    const className = Object.keys(kinds).find((kind) => match.groups[kind]);
    nodes.push(code.slice(end, match.index), h("span", { className }, match[0]));
    end = match.index + match[0].length;
  }
  return [...nodes, code.slice(end)];
}
