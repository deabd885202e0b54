// @ts-check
// Elements and text. Stored text enters the page only as text nodes, and only through `visible`.

/** Characters that would hide or reorder text. Tabs, line ends and the two joiners are harmless. */
const HIDDEN_CHARACTERS = /(?![\t\n\u200c\u200d]|\r\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;
/** Marking every match in a huge output would freeze the page. */
const MAX_MARKS = 500;

/** @param {string} text */
function visible(text) {
  return text.replace(HIDDEN_CHARACTERS, (character) => {
    const code = character.codePointAt(0) ?? 0;
    return `⟨U+${code.toString(16).toUpperCase().padStart(4, "0")}⟩`;
  });
}

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * Replaces the content of `parent`, skipping empty children.
 * @template {Element} E
 * @param {E} parent
 * @param {...Child} children
 */
function setContent(parent, ...children) {
  parent.replaceChildren();
  for (const child of children) {
    if (child) parent.append(typeof child === "string" ? visible(child) : child);
  }
  return parent;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...Child} children
 */
function element(tag, className, ...children) {
  const created = document.createElement(tag);
  if (className) created.className = className;
  return setContent(created, ...children);
}

/**
 * The element of the template that `selector` names.
 * @template {Element} E
 * @param {string} selector
 * @param {new () => E} type
 * @returns {E}
 */
function select(selector, type) {
  const found = document.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page has no ${type.name} at ${selector}`);
  return found;
}

/**
 * A pattern that finds `query` literally, in any letter case; null for an empty query.
 * @param {string} query
 */
function searchPattern(query) {
  return query ? new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "giu") : null;
}

/**
 * `text` with the matches of `pattern` marked.
 * @param {string} text
 * @param {RegExp?} pattern
 * @returns {Child[]}
 */
function marked(text, pattern) {
  /** @type {Child[]} */
  const pieces = [];
  let done = 0;
  for (const match of pattern ? text.matchAll(pattern) : []) {
    if (pieces.length >= 2 * MAX_MARKS) break;
    pieces.push(text.slice(done, match.index), element("mark", "", match[0]));
    done = match.index + match[0].length;
  }
  return [...pieces, text.slice(done)];
}

/**
 * A status, mode or verdict as a label, which the style sheet colours by its value.
 * @param {string} value
 */
function badge(value) {
  const label = element("span", "badge", inWords(value));
  label.dataset.value = value;
  return label;
}

/** @param {string} name */
const inWords = (name) => name.replaceAll("_", " ");

const exactNumber = new Intl.NumberFormat("en").format;
const shortNumber = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

/** @param {number} cost */
const dollars = (cost) =>
  cost > 0 && cost < 0.1 ? `$${cost.toFixed(4)}` : cost.toLocaleString("en", { style: "currency", currency: "USD" });

/** @param {string | null | undefined} time */
const dateAndTime = (time) => (time ? time.slice(0, 19).replace("T", " ") : "time unknown");

/**
 * @param {string} href
 * @param {...Child} children
 */
const link = (href, ...children) => Object.assign(element("a", "", ...children), { href });

/**
 * @param {string} label
 * @param {string} value
 * @param {string} [exact] Shown on hover.
 */
function figure(label, value, exact = "") {
  return element("div", "", element("dt", "", label), Object.assign(element("dd", "", value), { title: exact }));
}

function addThemeSwitch() {
  select("#theme", HTMLButtonElement).addEventListener("click", () => {
    const { style } = document.documentElement;
    const isDark = style.colorScheme
      ? style.colorScheme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = isDark ? "light" : "dark";
  });
}

/** @param {number} milliseconds */
function duration(milliseconds) {
  const seconds = Math.round(Math.max(0, milliseconds) / 1000);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (hours >= 24) return `${Math.floor(hours / 24)}d ${hours % 24}h`;
  if (hours > 0) return `${hours}h ${minutes % 60}m`;
  return minutes > 0 ? `${minutes}m ${seconds % 60}s` : `${seconds}s`;
}

/**
 * The index of the last of `items`, which are in order, at or before `sequence`; -1 if there is none.
 * @param {{sequence: number}[]} items
 * @param {number} sequence
 */
function indexAt(items, sequence) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (items[middle].sequence <= sequence) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}
