// @ts-check
// What the three lists hold: events, calls and changed files.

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
 * A link to an event in the timeline.
 * @param {number} sequence
 * @param {string} label
 */
const eventLink = (sequence, label) =>
  Object.assign(link(addressOf({ event: String(sequence) }), label), { className: "jump", tabIndex: -1 });

/**
 * @param {string} className
 * @param {number} sequence
 * @param {...Child} body
 */
function rowElement(className, sequence, ...body) {
  const number = Object.assign(eventLink(sequence, String(sequence)), { className: "sequence" });
  return element("li", `row ${className}`, number, element("div", "body", ...body));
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
    const isQuiet = event.group === "other" && !event.failed && !(pattern && part.text.search(pattern) >= 0);
    if (isQuiet) isLong = true;
    if (isQuiet && !unfolded) continue;
    const [shown, isFolded] = partElement(part, pattern, unfolded);
    isLong ||= isFolded;
    body.push(shown);
  }
  const heading = element(
    "div",
    "heading",
    element("b", "title", ...marked(event.title, pattern)),
    event.inherited && badge("inherited"),
    event.rewound && badge("rewound"),
    typeof event.call === "number" && eventLink(event.call, `of #${event.call}`),
    element("span", "note", ...marked(event.note ?? "", pattern)),
    element("span", "type", ...marked(event.type, pattern)),
    isLong && foldButton(unfolded, body.length > 0 ? "Show all" : "Details"),
    element("time", "", dateAndTime(event.time)),
  );
  const marks = [event.group, event.failed && "failed", event.rewound && "rewound", unfolded && "unfolded"];
  return rowElement(marks.filter(Boolean).join(" "), event.sequence, heading, ...body);
}

/**
 * @param {EventRow[]} events
 * @returns {ListSource<EventRow>}
 */
function eventSource(events) {
  return {
    items: events,
    filters: {
      Story: (event) => event.group !== "other" || Boolean(event.failed),
      All: (event) => !event.hidden,
      User: (event) => event.group === "user",
      Assistant: (event) => event.group === "assistant",
      Tools: (event) => event.group === "tool" || (event.parts ?? []).some((part) => part.kind === "call"),
      Permissions: (event) => event.group === "permission",
      Plan: (event) => event.group === "plan",
      Failures: (event) => Boolean(event.failed),
    },
    texts: (event) => [
      event.title,
      event.note,
      event.type,
      ...(event.parts ?? []).flatMap((part) => [part.label, part.text, part.change?.path]),
    ],
    render: eventElement,
  };
}

/**
 * @param {CallRow} call
 * @param {RegExp?} pattern
 * @param {boolean} unfolded
 */
function callElement(call, pattern, unfolded) {
  const [subject, isLong] = partElement({ kind: "call", text: call.subject }, pattern, unfolded);
  const heading = element(
    "div",
    "heading",
    element("b", "title", ...marked(call.tool, pattern)),
    badge(call.outcome),
    ...call.risks.map((risk) => Object.assign(badge(risk), { className: "badge risk" })),
    call.inherited && badge("inherited"),
    element("span", "note", ...marked(call.call_id, pattern)),
    isLong && foldButton(unfolded, "Show all"),
    typeof call.result_sequence === "number" && eventLink(call.result_sequence, "Result"),
  );
  const decisions = call.decisions.map(({ sequence, verdict, reason, actor }) =>
    element(
      "p",
      "grounds",
      badge(verdict),
      element("b", "", ...marked(reason, pattern)),
      element("span", "", ...marked(actor ? `by ${actor}` : "actor not recorded", pattern)),
      eventLink(sequence, `#${sequence}`),
    ),
  );
  return rowElement(
    `decision ${call.warning ? "deny" : call.approval.replace(" ", "_")}`,
    call.sequence,
    heading,
    call.subject && subject,
    ...(decisions.length > 0 ? decisions : [element("p", "grounds", "No decision is recorded.")]),
    call.told && element("p", "grounds", "The model was told:", element("b", "", ...marked(call.told, pattern))),
    call.warning && element("p", "warning", call.warning),
  );
}

/**
 * @param {CallRow[]} calls
 * @returns {ListSource<CallRow>}
 */
function callSource(calls) {
  return {
    items: calls,
    filters: {
      All: () => true,
      Risky: (call) => call.risks.length > 0,
      Warnings: (call) => Boolean(call.warning),
      Approved: (call) => call.approval === "allow" && call.outcome !== "denied",
      Denied: (call) => call.outcome === "denied",
      "No approval": (call) => call.unapproved,
      Failed: (call) => call.outcome === "failed",
    },
    texts: (call) => [
      call.tool,
      call.call_id,
      call.subject,
      call.told,
      ...call.decisions.flatMap((decision) => [decision.reason, decision.actor]),
    ],
    render: callElement,
  };
}

/**
 * A file and its changes. `sequence` is that of the first.
 * @typedef {object} FileRow
 * @property {number} sequence
 * @property {string} path
 * @property {{event: EventRow, part: RowPart}[]} changes
 * @property {number} lines_added
 * @property {number} lines_removed
 */

/** @param {EventRow[]} events */
function changedFiles(events) {
  /** @type {Map<string, FileRow>} */
  const files = new Map();
  for (const event of events) {
    for (const part of event.parts ?? []) {
      if (!part.change?.made) continue;
      const { path } = part.change;
      const file = files.get(path) ?? { sequence: event.sequence, path, changes: [], lines_added: 0, lines_removed: 0 };
      file.changes.push({ event, part });
      file.lines_added += part.change.lines_added;
      file.lines_removed += part.change.lines_removed;
      files.set(path, file);
    }
  }
  return [...files.values()];
}

/**
 * @param {FileRow[]} files
 * @returns {ListSource<FileRow>}
 */
function fileSource(files) {
  return {
    items: files,
    filters: { All: () => true },
    texts: (file) => [file.path],
    render(file, pattern, unfolded) {
      const count = file.changes.length;
      const heading = element(
        "div",
        "heading",
        element("span", "note path", ...marked(file.path, pattern)),
        lineCounts(file),
        foldButton(unfolded, count === 1 ? "Show the change" : `Show ${exactNumber(count)} changes`),
      );
      const diffs = (unfolded ? file.changes : []).flatMap(({ event, part }) => [
        element("p", "grounds", eventLink(event.sequence, `#${event.sequence}`), dateAndTime(event.time)),
        partElement(part, null, true)[0],
      ]);
      return rowElement("tool file", file.sequence, heading, ...diffs);
    },
  };
}
