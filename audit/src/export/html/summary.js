// @ts-check
// The parts of the page that describe the whole session.

/** @param {SessionLink} session */
function sessionLink(session) {
  const link = element("a", "", session.title || session.id);
  // Encoded and relative, so that no id can name another folder, host or scheme.
  link.href = `./${encodeURIComponent(session.id)}.html`;
  return link;
}

/**
 * @param {string} label
 * @param {string} value
 * @param {string} [exact] Shown on hover.
 */
function figure(label, value, exact = "") {
  return element(
    "div",
    "",
    element("dt", "", label),
    Object.assign(element("dd", "", value), { title: exact }),
  );
}

/** @param {SessionReport} report */
function showSummary({ session, events, decisions }) {
  const title = session.title || session.id;
  const [started, ended] = [events[0].time, events[events.length - 1].time];
  document.title = visible(`${title} · sessionlog`);
  setContent(select("h1", HTMLElement), title);
  setContent(
    select("#facts", HTMLElement),
    session.redacted && badge("redacted"),
    session.title && element("code", "", session.id),
    session.workspace && element("code", "", session.workspace),
    session.models.length > 0 && element("span", "", session.models.join(", ")),
    element("span", "", dateAndTime(started)),
    session.parent && element("span", "", "Started by ", sessionLink(session.parent)),
  );

  /** @param {Decision["verdict"]} verdict */
  const decided = (verdict) =>
    exactNumber(decisions.filter((decision) => decision.verdict === verdict).length);
  /** @type {(label: string, count: number) => HTMLElement} */
  const tokens = (label, count) => figure(label, shortNumber(count), `${exactNumber(count)} tokens`);
  setContent(
    select("#figures", HTMLElement),
    figure("Events", exactNumber(events.length)),
    figure("Duration", duration(Date.parse(ended) - Date.parse(started))),
    figure("Tool calls", exactNumber(session.tool_calls)),
    figure("Denied", decided("deny")),
    figure("No decision recorded", decided("not_recorded")),
    tokens("Uncached input", session.tokens.uncached_input_tokens),
    tokens("Output", session.tokens.output_tokens),
    tokens("Cache read", session.tokens.cache_read_tokens),
    session.tokens.cache_write_tokens > 0 && tokens("Cache write", session.tokens.cache_write_tokens),
    typeof session.cost === "number" && figure("Cost", dollars(session.cost)),
  );

  select("#children", HTMLElement).hidden = session.children.length === 0;
  for (const child of session.children) {
    select("#children ul", HTMLElement).append(element("li", "item", sessionLink(child)));
  }
  setContent(select("#digest", HTMLElement), `${events[events.length - 1].sequence}:${session.digest}`);
}
