// @ts-check
// Ties the parts together around one position, the event that the slider is on, and keeps that in the address.

/** @type {StateSection[]} */
const SECTIONS = ["mode", "goal", "pending", "tasks", "grants"];

/** @param {SessionReport} report */
function showReport(report) {
  const { events } = report;
  const last = events.length - 1;
  const files = changedFiles(events);
  const slider = select("#slider", HTMLInputElement);
  /** @type {Record<string, RowList<EventRow> | RowList<CallRow> | RowList<FileRow>>} */
  const lists = {
    timeline: new RowList("timeline", eventSource(events), moveTo, remember),
    calls: new RowList("calls", callSource(report.calls), moveTo, remember),
    files: new RowList("files", fileSource(files), moveTo, remember),
  };
  const followers = [chart(report, moveTo), ...SECTIONS.map((section) => stateSection(section, report.changes))];
  let view = "timeline";
  /** @type {number?} Until the reader picks an event, the state is the final one and the list at its start. */
  let picked = null;

  /** @param {number} sequence */
  function showStateAt(sequence) {
    const event = events[sequence];
    slider.value = String(sequence);
    slider.ariaValueText = visible(`Event ${sequence}: ${event.title}`);
    setContent(select("#position", HTMLElement), element("b", "", `Event ${sequence}`), dateAndTime(event.time));
    setContent(select("#state-title", HTMLElement), `State after event ${sequence}`);
    for (const follow of followers) follow(sequence);
  }

  /** @param {string} id */
  function showView(id) {
    view = id;
    select(`#views [value=${id}]`, HTMLInputElement).checked = true;
    for (const other of Object.keys(lists)) select(`#${other}`, HTMLElement).hidden = other !== id;
  }

  /** @param {boolean} isStep */
  function remember(isStep) {
    const event = picked === null ? "" : String(picked);
    writeAddress({ event, view: view === "timeline" ? "" : view, ...lists[view].narrowing }, isStep);
  }

  /** @param {number} sequence */
  function moveTo(sequence, isStep = false) {
    picked = sequence;
    showStateAt(sequence);
    lists[view].reveal(sequence);
    remember(isStep);
  }

  function followAddress() {
    const address = readAddress();
    const [event, filter, search] = ["event", "filter", "search"].map((key) => address.get(key) ?? "");
    showView(Object.keys(lists).find((id) => id === address.get("view")) ?? "timeline");
    picked = /^\d+$/.test(event) ? Math.min(Number(event), last) : null;
    const list = lists[view];
    list.narrowing = { filter, search };
    // A link to an event shows it, also if it is bookkeeping.
    if (picked !== null && !filter && !search && !list.shows(picked)) list.narrowing = { filter: "All", search };
    showStateAt(picked ?? last);
    list.reveal(picked ?? -1);
  }

  for (const id of Object.keys(lists)) {
    select(`#views [value=${id}]`, HTMLInputElement).addEventListener("change", () => {
      showView(id);
      if (picked !== null) lists[id].reveal(picked);
      remember(true);
    });
  }
  slider.addEventListener("input", () => moveTo(slider.valueAsNumber));
  addEventListener("hashchange", followAddress);
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof HTMLInputElement && event.target.type === "search";
    if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    lists[view].focusSearch();
  });

  showSummary(report);
  setContent(select("#call-count", HTMLElement), exactNumber(report.calls.length));
  setContent(select("#file-count", HTMLElement), exactNumber(files.length));
  slider.max = String(last);
  followAddress();
}

addThemeSwitch();
showReport(JSON.parse(select("#data", HTMLScriptElement).text));
