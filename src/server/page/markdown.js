// The Markdown that models write, as DOM nodes. HTML stays text, and no image is fetched.

import { element } from "./dom.js";

const MAX_DEPTH = 12;
const FENCE = /^(\s*)(`{3,}|~{3,})\s*([^\s`]*)[^`]*$/;
const HEADING = /^(#{1,6})\s+(.*)/;
const RULE = /^\s*([-*_])(?:\s*\1){2,}\s*$/;
const QUOTE = /^\s*> ?/;
const ITEM = /^(\s*)([-*+]|\d{1,9}[.)])\s+/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[\s|:-]+$/;
// A span is at most 1,000 characters, so that a mark that never closes costs little.
const INLINE = new RegExp(
  [
    /\\(?<escaped>[\\`*_~[\]#|])/,
    /(?<ticks>`{1,3})(?<code>[^`].{0,999}?)\k<ticks>/,
    /\*\*(?<strong>\S.{0,999}?)\*\*(?!\*)/,
    /~~(?<del>\S.{0,999}?)~~/,
    /(?<![\w*])(?<mark>[*_])(?<em>[^\s*_].{0,999}?)(?<!\s)\k<mark>(?![\w*])/,
    /!?\[(?<label>[^\]\n]{1,999})\]\((?<url>https?:\/\/[^\s)]{1,999})\)/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

function span({ escaped, code, label, url, ...styled }) {
  if (escaped) return escaped;
  if (code) return element("code", {}, code);
  if (url) return element("a", { href: url, title: url, target: "_blank", rel: "noreferrer" }, label);
  const tag = ["strong", "del", "em"].find((name) => styled[name]);
  return element(tag, {}, inline(styled[tag]));
}

function inline(text) {
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(INLINE)) {
    nodes.push(text.slice(end, match.index), span(match.groups));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

const indentOf = (line) => line.search(/\S|$/);
const dedent = (line, width) => line.slice(Math.min(width, indentOf(line)));

// The lines still to be read.
class Lines {
  at = 0;
  constructor(lines) {
    this.lines = lines;
  }
  peek = (ahead = 0) => this.lines[this.at + ahead];
  take = () => this.lines[this.at++];
  takeWhile(wanted) {
    const start = this.at;
    while (this.at < this.lines.length && wanted(this.peek())) this.at++;
    return this.lines.slice(start, this.at);
  }
}

// One that is still being written has no closing fence yet.
function codeBlock(lines) {
  const [, indent, fence, language] = lines.take().match(FENCE);
  const closes = (line) => line.trim().startsWith(fence) && /^(`+|~+)$/.test(line.trim());
  const code = lines.takeWhile((line) => !closes(line)).map((line) => dedent(line, indent.length)).join("\n");
  lines.take();
  // Browsers offer the clipboard only on localhost and over HTTPS.
  const copy = element("button", { type: "button", hidden: navigator.clipboard ? null : "" }, "Copy");
  copy.onclick = () => navigator.clipboard.writeText(code).then(() => (copy.textContent = "Copied"));
  const caption = element("figcaption", {}, element("span", {}, language), copy);
  return element("figure", {}, caption, element("pre", {}, element("code", {}, code)));
}

function heading(lines) {
  const [, marks, text] = lines.take().match(HEADING);
  return element(`h${Math.min(marks.length + 1, 6)}`, {}, inline(text));
}

function list(lines, depth) {
  const isNumbered = (line) => /\d/.test(line.match(ITEM)[2]);
  const first = lines.peek();
  const node = isNumbered(first) ? element("ol", { start: parseInt(first, 10) }) : element("ul");
  while (ITEM.test(lines.peek() ?? "") && isNumbered(lines.peek()) === isNumbered(first)) {
    const opening = lines.take();
    const width = opening.match(ITEM)[0].length;
    const rest = lines.takeWhile((line) => !line.trim() || indentOf(line) > indentOf(opening));
    node.append(element("li", {}, blocks([opening.slice(width), ...rest.map((l) => dedent(l, width))], depth + 1)));
  }
  return node;
}

function table(lines) {
  const cells = (line) => line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
  const row = (tag, line) => element("tr", {}, cells(line).map((cell) => element(tag, {}, inline(cell.trim()))));
  const head = row("th", lines.take());
  lines.take();
  return element("table", {}, head, lines.takeWhile((line) => line.includes("|")).map((line) => row("td", line)));
}

function quote(lines, depth) {
  const quoted = lines.takeWhile((line) => QUOTE.test(line)).map((line) => line.replace(QUOTE, ""));
  return element("blockquote", {}, blocks(quoted, depth + 1));
}

function rule(lines) {
  lines.take();
  return element("hr");
}

// The reader of the block that starts at the next line, unless that is a paragraph.
function readerAt(lines, depth) {
  const line = lines.peek();
  if (FENCE.test(line)) return codeBlock;
  if (HEADING.test(line)) return heading;
  if (RULE.test(line)) return rule;
  if (depth < MAX_DEPTH && QUOTE.test(line)) return quote;
  if (depth < MAX_DEPTH && ITEM.test(line)) return list;
  if (line.includes("|") && TABLE_RULE.test(lines.peek(1) ?? "")) return table;
}

function paragraph(lines, depth) {
  return element("p", {}, inline(lines.takeWhile((line) => line.trim() && !readerAt(lines, depth)).join("\n")));
}

function blocks(texts, depth) {
  const lines = new Lines(texts);
  const nodes = [];
  while (lines.peek() !== undefined) {
    if (lines.peek().trim()) nodes.push((readerAt(lines, depth) ?? paragraph)(lines, depth));
    else lines.take();
  }
  return nodes;
}

// Leaves the blocks that have not changed alone, so that a selection survives while the reply grows.
export function renderMarkdown(text, container) {
  const nodes = blocks(text.split(/\r?\n/), 0);
  const old = [...container.children];
  nodes.forEach((node, i) => (old[i] ? old[i].isEqualNode(node) || old[i].replaceWith(node) : container.append(node)));
  for (const extra of old.slice(nodes.length)) extra.remove();
}
