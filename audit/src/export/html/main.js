// @ts-check
// Ties the parts together around one position: the event that the slider is on.

/** @type {StateSection[]} */
const SECTIONS = ["mode", "goal", "pending", "tasks", "grants"];

/** @param {SessionReport} report */
function showReport(report) {
  const { events } = report;
  const slider = select("#slider", HTMLInputElement);
  const lists = {
    timeline: new RowList("timeline", eventSource(events), moveTo),
    decisions: new RowList("decisions", decisionSource(report.decisions), moveTo),
  };
  let openList = /** @type {RowList<EventRow> | RowList<Decision>} */ (lists.timeline);
  const followers = [
    chart(report, moveTo),
    ...SECTIONS.map((section) => stateSection(section, report.changes)),
  ];

  /** @param {number} sequence */
  function showStateAt(sequence) {
    const event = events[indexAt(events, sequence)];
    slider.value = String(sequence);
    slider.ariaValueText = visible(`Event ${sequence}: ${event.title}`);
    setContent(
      select("#position", HTMLElement),
      element("b", "", `Event ${sequence}`),
      dateAndTime(event.time),
    );
    setContent(select("#state-title", HTMLElement), `State after event ${sequence}`);
    for (const follow of followers) follow(sequence);
  }

  /** @param {number} sequence */
  function moveTo(sequence) {
    showStateAt(sequence);
    openList.reveal(sequence);
  }

  for (const [id, list] of Object.entries(lists)) {
    select(`#views [value=${id}]`, HTMLInputElement).addEventListener("change", () => {
      for (const other of Object.keys(lists)) select(`#${other}`, HTMLElement).hidden = other !== id;
      openList = list;
      if (slider.value !== slider.max) list.reveal(slider.valueAsNumber);
    });
  }
  slider.addEventListener("input", () => moveTo(slider.valueAsNumber));
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof HTMLInputElement && event.target.type === "search";
    if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    openList.focusSearch();
  });

  showSummary(report);
  // The page opens on the final state, with the timeline at its beginning.
  slider.min = String(events[0].sequence);
  slider.max = String(events[events.length - 1].sequence);
  showStateAt(Number(slider.max));
}

select("#theme", HTMLButtonElement).addEventListener("click", () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
});

showReport(JSON.parse(select("#data", HTMLScriptElement).text));
