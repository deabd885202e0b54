// @ts-check
// The parts of the page that describe the whole session.

/** @param {SessionLink} session */
function sessionLink({ id, title, exported }) {
  // Encoded and relative, so that no id can name another folder, host or scheme.
  if (exported) return link(`./${encodeURIComponent(id)}.html`, title || id);
  return Object.assign(element("span", "", title || id), { title: visible(`${id} was not exported`) });
}

/** @param {SessionReport} report */
function showSummary({ session, events, calls }) {
  const { started, ended, totals, tokens } = session;
  const title = session.title || session.id;
  const parent = session.relatives.find((relative) => relative.relation === "parent");
  document.title = visible(`${title} · sessionlog`);
  setContent(select("h1", HTMLElement), title);
  setContent(
    select("#facts", HTMLElement),
    session.has_index && link("../index.html", "← All sessions"),
    session.redacted && badge("redacted"),
    Object.assign(element("span", "", session.project), { title: visible(session.workspace ?? "") }),
    element("span", "", started ? `${dateAndTime(started)} UTC` : dateAndTime(null)),
    session.models.length > 0 && element("span", "", session.models.join(", ")),
    parent && element("span", "", "From ", sessionLink(parent)),
    session.title && element("code", "", session.id),
  );

  /** @type {(label: string, count: number, filter: string) => HTMLElement} */
  const callFigure = (label, count, filter) => {
    const shown = figure(label, exactNumber(count));
    if (count > 0) shown.lastElementChild?.replaceChildren(link(addressOf({ view: "calls", filter }), exactNumber(count)));
    return shown;
  };
  /** @type {(label: string, count: number) => HTMLElement} */
  const tokenFigure = (label, count) =>
    Object.assign(figure(label, shortNumber(count), `${exactNumber(count)} tokens`), { className: "minor" });
  setContent(
    select("#figures", HTMLElement),
    started && ended && figure("Duration", duration(Date.parse(ended) - Date.parse(started))),
    callFigure("Tool calls", totals.calls, ""),
    callFigure("Risky", calls.filter((call) => call.risks.length > 0).length, "Risky"),
    callFigure("Denied", totals.denied, "Denied"),
    callFigure("No approval", totals.ran_without_approval, "No approval"),
    tokenFigure("Input", tokens.uncached_input_tokens),
    tokenFigure("Output", tokens.output_tokens),
    tokenFigure("Cache read", tokens.cache_read_tokens),
    tokens.cache_write_tokens > 0 && tokenFigure("Cache write", tokens.cache_write_tokens),
    typeof session.cost === "number" && figure("Recorded cost", dollars(session.cost)),
    typeof session.estimated_cost === "number" && figure("Estimated cost", dollars(session.estimated_cost), "At list prices"),
  );

  const warned = calls.filter((call) => call.warning).length;
  setContent(
    select("#warnings", HTMLElement),
    session.lost_events > 0 &&
      link(addressOf({ search: "Lost to damage" }), `Events lost to damage: ${exactNumber(session.lost_events)}. Calls may be missing.`),
    warned > 0 &&
      link(addressOf({ view: "calls", filter: "Warnings" }), `Calls that went against or outlasted a decision: ${exactNumber(warned)}`),
  );

  const children = session.relatives.filter((relative) => relative !== parent);
  select("#children", HTMLElement).hidden = children.length === 0;
  for (const child of children) {
    select("#children ul", HTMLElement).append(element("li", "item", sessionLink(child), badge(child.relation.replace("_", "-"))));
  }
  setContent(select("#digest", HTMLElement), `${events.length - 1}:${session.digest}`);
}
