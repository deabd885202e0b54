// @ts-check
// What the two lists hold: events, and permission decisions.

/** How many lines of a part are shown until its row is unfolded. */
const FOLDED_LINES = { text: 10, reasoning: 2, call: 4, code: 4 };
const CHARACTERS_PER_LINE = 130;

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
  // A cut must not leave half of a surrogate pair.
  const whole = shown.replace(/^\p{Cs}|\p{Cs}$/gu, "").trimEnd();
  return `${start > 0 ? "… " : ""}${whole}${start + shown.length < text.length ? " …" : ""}`;
}

/**
 * The row's own Enter key does the same, so the button is not a stop for the Tab key.
 * @param {boolean} unfolded
 * @param {string} label
 */
function foldButton(unfolded, label) {
  const button = element("button", "fold", unfolded ? "Fold" : label);
  return Object.assign(button, { tabIndex: -1, ariaExpanded: String(unfolded) });
}

/**
 * @param {RowPart} part
 * @param {string} shown
 * @param {RegExp?} pattern
 */
function partElement(part, shown, pattern) {
  return element(
    "div",
    `part ${part.kind}`,
    part.label && element("b", "label", ...marked(part.label, pattern)),
    element("div", "content", ...marked(shown, pattern)),
    part.omitted_bytes
      ? element("small", "", `${exactNumber(part.omitted_bytes)} more bytes are not in this report`)
      : null,
  );
}

/**
 * @param {EventRow} event
 * @param {RegExp?} pattern
 * @param {boolean} unfolded
 */
function eventElement(event, pattern, unfolded) {
  const body = [];
  let isLong = false;
  for (const part of event.parts ?? []) {
    const text = part.text.trimEnd();
    const isQuiet = event.group === "other" && !event.failed && !(pattern && text.search(pattern) >= 0);
    const folded = isQuiet ? null : excerpt(text, FOLDED_LINES[part.kind], pattern);
    isLong ||= folded !== text;
    const shown = unfolded ? text : folded;
    if (shown !== null) body.push(partElement(part, shown, pattern));
  }
  const heading = element(
    "div",
    "heading",
    element("b", "title", ...marked(event.title, pattern)),
    event.failed && badge("failed"),
    event.inherited && badge("inherited"),
    element("span", "note", ...marked(event.note ?? "", pattern)),
    element("span", "type", ...marked(event.type, pattern)),
    isLong && foldButton(unfolded, body.length > 0 ? "Show all" : "Details"),
    Object.assign(element("time", "", clockTime(event.time)), { title: dateAndTime(event.time) }),
  );
  const className = `row ${event.group}${event.failed ? " failed" : ""}${unfolded ? " unfolded" : ""}`;
  return element(
    "li",
    className,
    element("span", "sequence", String(event.sequence)),
    element("div", "body", heading, ...body),
  );
}

/**
 * @param {EventRow[]} events
 * @returns {ListSource<EventRow>}
 */
function eventSource(events) {
  return {
    items: events,
    filters: {
      Story: (event) => event.group !== "other",
      All: () => true,
      User: (event) => event.group === "user",
      Assistant: (event) => event.group === "assistant",
      Tools: (event) => event.group === "tool" || (event.parts ?? []).some((part) => part.kind === "call"),
      Permissions: (event) => event.group === "permission",
      "Goal and tasks": (event) => event.group === "plan",
      Failures: (event) => Boolean(event.failed),
    },
    texts: (event) => [
      event.title,
      event.note,
      event.type,
      ...(event.parts ?? []).flatMap((part) => [part.label, part.text]),
    ],
    render: eventElement,
  };
}

/**
 * @param {Decision} decision
 * @param {RegExp?} pattern
 * @param {boolean} unfolded
 */
function decisionElement(decision, pattern, unfolded) {
  const folded = excerpt(decision.subject, FOLDED_LINES.call, pattern);
  /** @type {(name: string, value: string | null | undefined) => HTMLElement} */
  const field = (name, value) =>
    element(
      "span",
      "",
      `${name} `,
      value ? element("b", "", ...marked(value, pattern)) : element("i", "", "not recorded"),
    );
  const heading = element(
    "div",
    "heading",
    badge(decision.verdict),
    element("b", "title", ...marked(decision.tool, pattern)),
    element("span", "note"),
    folded !== decision.subject && foldButton(unfolded, "Show all"),
  );
  const body = element(
    "div",
    "body",
    heading,
    decision.subject &&
      partElement({ kind: "code", text: decision.subject }, unfolded ? decision.subject : folded, pattern),
    element("div", "grounds", field("Reason:", decision.reason), field("Decided by:", decision.actor)),
  );
  return element(
    "li",
    `row decision ${decision.verdict}`,
    element("span", "sequence", String(decision.sequence)),
    body,
  );
}

/**
 * @param {Decision[]} decisions
 * @returns {ListSource<Decision>}
 */
function decisionSource(decisions) {
  return {
    items: decisions,
    filters: {
      All: () => true,
      Allowed: (decision) => decision.verdict === "allow",
      Asked: (decision) => decision.verdict === "ask",
      Denied: (decision) => decision.verdict === "deny",
      "Not recorded": (decision) => decision.verdict === "not_recorded",
    },
    texts: (decision) => [decision.tool, decision.subject, decision.reason, decision.actor],
    render: decisionElement,
  };
}
