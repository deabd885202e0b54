// @ts-check
// The texts inside a row: plain, with terminal colours, as Markdown, or as a diff.

/** How many lines of a part are shown until its row is unfolded. */
const FOLDED_LINES = { text: 10, reasoning: 2, call: 4, code: 6, diff: 14 };
const CHARACTERS_PER_LINE = 130;
/** A terminal's control sequences. Those that end in `m` set colours, and the others are dropped. */
const ESCAPES = /\x1b\[([0-9;:?]*)([A-Za-z])/g;
/** @type {(keyof HTMLElementTagNameMap)[]} */
const MARKUP_TAGS = ["blockquote", "code", "em", "h4", "hr", "li", "ol", "p", "pre", "s", "small", "strong", "table", "td", "tr", "ul"];

/**
 * A cut must not leave half of a surrogate pair, or of a control sequence.
 * @param {string} text
 */
const tidyCut = (text) => text.replace(/^\p{Cs}|\p{Cs}$|\x1b\[?[0-9;]*$/gu, "").trimEnd();

/**
 * A few lines of `text`: the first, or those from the first match if that lies beyond them.
 * @param {string} text
 * @param {number} lines
 * @param {RegExp?} pattern
 */
function excerpt(text, lines, pattern) {
  /** @param {number} start */
  const from = (start) =>
    text
      .slice(start, start + lines * CHARACTERS_PER_LINE)
      .split("\n", lines)
      .join("\n");
  const match = pattern ? text.search(pattern) : -1;
  const start =
    pattern && match > 0 && from(0).search(pattern) < 0
      ? Math.max(text.lastIndexOf("\n", match) + 1, match - CHARACTERS_PER_LINE / 2)
      : 0;
  const shown = from(start);
  if (shown.length === text.length) return text;
  return `${start > 0 ? "… " : ""}${tidyCut(shown)}${start + shown.length < text.length ? " …" : ""}`;
}

/**
 * The first and the last lines of an output, since a failure is usually at its end.
 * @param {string} text
 * @param {number} lines
 */
function bothEnds(text, lines) {
  if (excerpt(text, lines + 1, null) === text) return text;
  const [half, length] = [lines / 2, (lines / 2) * CHARACTERS_PER_LINE];
  const ends = [text.slice(0, length).split("\n", half), ["…"], text.slice(-length).split("\n").slice(-half)];
  return ends.map((end) => tidyCut(end.join("\n"))).join("\n");
}

/**
 * @param {string} text
 * @param {RegExp?} pattern
 * @returns {Child[]}
 */
function coloured(text, pattern) {
  const style = { colour: "", weight: "" };
  /** @type {Child[]} */
  const pieces = [];
  let done = 0;
  /** @param {number} end */
  const addUpTo = (end) => {
    const className = `${style.colour} ${style.weight}`.trim();
    const content = marked(text.slice(done, end), pattern);
    pieces.push(...(className ? [element("span", className, ...content)] : content));
  };
  for (const match of text.matchAll(ESCAPES)) {
    addUpTo(match.index);
    done = match.index + match[0].length;
    const codes = match[2] === "m" ? match[1].split(/[;:]/).map(Number) : [];
    for (let code = codes.shift(); code !== undefined; code = codes.shift()) {
      if (code === 0 || code === 39) style.colour = "";
      if (code === 0 || code === 22) style.weight = "";
      if (code === 1 || code === 2) style.weight = code === 1 ? "bold" : "faint";
      if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) style.colour = `ansi-${code % 10}`;
      if (code !== 38 && code !== 48) continue;
      // Of the larger palettes only the basic colours are shown: the others may vanish against the page.
      const [palette, index] = codes.splice(0, codes[0] === 5 ? 2 : 4);
      if (code === 38) style.colour = palette === 5 && index < 16 ? `ansi-${index % 8}` : "";
    }
  }
  addUpTo(text.length);
  return pieces;
}

/**
 * @param {MarkupNode} node
 * @returns {Child}
 */
function markupElement(node) {
  if (typeof node === "string") return node;
  const created = element(MARKUP_TAGS.find((tag) => tag === node[0]) ?? "span", "");
  // A numbered list's first child says where it starts.
  const [first] = node[1];
  const isNumbered = created instanceof HTMLOListElement && typeof first === "object";
  if (isNumbered) created.start = Number(first[1][0]);
  return setContent(created, ...node[1].slice(isNumbered ? 1 : 0).map(markupElement));
}

/**
 * @param {string} diff
 * @param {RegExp?} pattern
 */
function diffLines(diff, pattern) {
  /** @type {Record<string, string | undefined>} */
  const classes = { "+": "added", "-": "removed", "@": "hunk" };
  const lines = diff.replace(/^@@\n/, "").split(/\r?\n/);
  return lines.map((line) => element("div", classes[line[0]] ?? "", ...marked(line || " ", pattern)));
}

/** @param {{lines_added: number, lines_removed: number}} change */
const lineCounts = (change) =>
  element(
    "span",
    "counts",
    element("span", "ansi-2", `+${exactNumber(change.lines_added)}`),
    element("span", "ansi-1", ` −${exactNumber(change.lines_removed)}`),
  );

/**
 * The part, and whether folding hides any of it.
 * @param {RowPart} part
 * @param {RegExp?} pattern
 * @param {boolean} unfolded
 * @returns {[HTMLElement, boolean]}
 */
function partElement(part, pattern, unfolded) {
  const { change, kind, label, markup } = part;
  const text = part.text.trimEnd();
  const lines = FOLDED_LINES[change ? "diff" : kind];
  // A search looks through the text as it was written, so a match is shown in that.
  const hasMatch = pattern !== null && text.search(pattern) >= 0;
  const folded = kind === "code" && !hasMatch ? bothEnds(text, lines) : excerpt(text, lines, pattern);
  const shown = unfolded ? text : folded;
  const content = element("div", "content");
  if (markup && !hasMatch) {
    setContent(content, ...markup.map(markupElement)).classList.add("markdown");
    content.classList.toggle("clipped", shown !== text);
  } else if (change) {
    setContent(content, ...(shown ? diffLines(shown, pattern) : [])).classList.add("diff");
  } else {
    setContent(content, ...coloured(shown, pattern));
  }
  const heading =
    label &&
    element(
      "div",
      "label",
      element("b", "", ...marked(label, pattern)),
      change && element("span", "path", ...marked(change.path, pattern)),
      change && change.action !== "edited" && badge(change.action),
      change && !change.made && badge("not_made"),
      change && lineCounts(change),
    );
  return [element("div", `part ${kind}`, heading, content), folded !== text];
}
