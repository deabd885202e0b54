// @ts-check
// A site's index. A project narrows the whole page, and the search only the sessions.

/** Up to this many days get a bar each. A longer time is shown by month. */
const MAX_DAY_BARS = 92;

/** @param {string} id */
const reportAddress = (id) => `sessions/${encodeURIComponent(id)}.html`;

/** @type {<T>(items: T[], value: (item: T) => number?) => number} */
const sumOf = (items, value) => items.reduce((sum, item) => sum + (value(item) ?? 0), 0);

/** @type {(className: string, ...children: Child[]) => HTMLElement} */
const cell = (className, ...children) => element("td", className, ...children);

/** @param {SessionRow[]} sessions */
const estimateOf = (sessions) =>
  sessions.some((session) => session.estimated_cost !== null)
    ? dollars(sumOf(sessions, (session) => session.estimated_cost))
    : "–";

/** @type {(a: {time: string?}, b: {time: string?}) => number} */
const newestFirst = (a, b) => Date.parse(b.time ?? "1970") - Date.parse(a.time ?? "1970");

/**
 * Fills a table with its first rows, and has its button add more.
 * @template T
 * @param {string} id
 * @param {T[]} items
 * @param {number} limit
 * @param {(item: T) => HTMLElement[]} cells
 */
function showTable(id, items, limit, cells) {
  const rows = items.slice(0, limit).map((item) => element("tr", "", ...cells(item)));
  setContent(select(`#${id} tbody`, HTMLElement), ...rows);
  const more = select(`#${id} > button`, HTMLButtonElement);
  more.hidden = items.length <= limit;
  more.onclick = () => showTable(id, items, limit * 4, cells);
  setContent(more, `Show more (${exactNumber(items.length - limit)} left)`);
}

/** @param {SessionRow[]} sessions */
function showCost(sessions) {
  const entries = sessions.flatMap((session) => Object.entries(session.days));
  const days = entries.map(([day]) => day).sort();
  const [first, last] = [new Date(days[0]), new Date(days[days.length - 1])];
  const isDaily = !(last.getTime() - first.getTime() >= MAX_DAY_BARS * 86_400_000);
  const length = isDaily ? "2026-01-31".length : "2026-01".length;
  /** @type {Map<string, number>} Periods without cost have a bar too, so that time runs evenly. */
  const sums = new Map();
  for (const day = new Date(first); day <= last; day.setUTCDate(day.getUTCDate() + 1)) {
    sums.set(day.toISOString().slice(0, length), 0);
  }
  for (const [day, cost] of entries) sums.set(day.slice(0, length), (sums.get(day.slice(0, length)) ?? 0) + cost);
  const top = Math.max(0, ...sums.values());
  const bars = [...sums].map(([period, cost]) => {
    const label = `${period}: ${dollars(cost)}`;
    const bar = Object.assign(element("li", ""), { title: label, ariaLabel: label });
    bar.style.setProperty("--share", `${cost > 0 ? Math.max(1, (100 * cost) / top) : 0}%`);
    return bar;
  });
  const periods = [...sums.keys()];
  setContent(select("#cost h2", HTMLElement), `Estimated cost by ${isDaily ? "day" : "month"}`);
  setContent(select("#cost small", HTMLElement), top > 0 ? `highest ${dollars(top)}` : "none");
  setContent(select("#cost ol", HTMLElement), ...bars);
  setContent(select("#cost p", HTMLElement), element("span", "", periods[0]), element("span", "", periods.at(-1)));
}

/**
 * @param {SessionRow[]} sessions
 * @param {string} chosen
 */
function showProjects(sessions, chosen) {
  /** @type {Map<string, SessionRow[]>} */
  const projects = new Map(sessions.map((session) => [session.project, []]));
  for (const session of sessions) projects.get(session.project)?.push(session);
  /** @param {SessionRow[]} own */
  const cost = (own) => sumOf(own, (session) => session.estimated_cost);
  const rows = [...projects]
    .sort(([, a], [, b]) => cost(b) - cost(a))
    .map(([project, own]) => {
      const name = cell("main", link(addressOf({ project }), project));
      const row = element("tr", "", name, cell("number", exactNumber(own.length)), cell("number", estimateOf(own)));
      return Object.assign(row, { ariaCurrent: project === chosen ? "true" : null });
    });
  setContent(select("#projects tbody", HTMLElement), ...rows);
}

/** @param {SiteIndex} index */
function showIndex(index) {
  const search = select("#sessions input", HTMLInputElement);
  const category = select("#risky select", HTMLSelectElement);
  let project = "";
  index.sessions.sort(newestFirst);
  index.risky.sort(newestFirst);
  for (const [value, title] of [["", "All categories"], ...Object.entries(index.risk_titles)]) {
    category.append(Object.assign(element("option", "", title), { value }));
  }

  function show() {
    const sessions = index.sessions.filter((session) => !project || session.project === project);
    const ids = new Set(sessions.map((session) => session.session_id));
    const risky = index.risky.filter((call) => ids.has(call.session_id));
    const recorded = sumOf(sessions, (session) => session.cost);
    setContent(select("h1", HTMLElement), project ? `Sessions of ${project}` : "Sessions");
    setContent(select("#facts", HTMLElement), project ? link("#", "← All projects") : "Each session counts whole, whatever dates it was chosen by.");
    setContent(
      select("#figures", HTMLElement),
      figure("Sessions", exactNumber(sessions.length)),
      figure("Unfinished", exactNumber(sessions.filter((session) => session.unfinished).length)),
      figure("Tool calls", exactNumber(sumOf(sessions, (session) => session.tool_calls))),
      figure("Risky calls", exactNumber(risky.length)),
      figure("Estimated cost", estimateOf(sessions)),
      recorded > 0 && figure("Recorded cost", dollars(recorded)),
    );
    showCost(sessions);
    showProjects(index.sessions, project);
    const chosen = risky.filter((call) => !category.value || call.risks.includes(category.value));
    showTable("risky", chosen, 8, (call) => [
      cell("time", dateAndTime(call.time).slice(0, 16)),
      cell("", ...call.risks.map((risk) => Object.assign(badge(risk), { className: "badge risk" }))),
      cell(
        "main",
        Object.assign(
          link(reportAddress(call.session_id) + addressOf({ event: String(call.sequence) }), `${call.tool}: ${call.subject}`),
          { title: visible(call.subject) },
        ),
      ),
      cell("", badge(call.outcome)),
      cell("minor", call.approval),
    ]);

    const pattern = searchPattern(search.value.trim());
    /** @param {SessionRow} it */
    const texts = (it) => [it.title, it.session_id, it.project, it.model, it.time, it.unfinished && "unfinished"];
    const found = sessions.filter((it) => !pattern || texts(it).some((text) => text && text.search(pattern) >= 0));
    showTable("sessions", found, 100, (session) => [
      cell("time", dateAndTime(session.time).slice(0, 16)),
      cell(
        "main",
        session.relation && badge(session.relation.replace("_", "-")),
        session.unfinished && Object.assign(badge("unfinished"), { title: session.unfinished }),
        Object.assign(link(reportAddress(session.session_id), ...marked(session.title, pattern)), {
          title: session.session_id,
        }),
      ),
      cell("", ...marked(session.project, pattern)),
      cell("minor", ...marked(session.model, pattern)),
      cell("number", exactNumber(session.tool_calls)),
      cell("number", estimateOf([session])),
    ]);
  }

  function followAddress() {
    const address = readAddress();
    [project, category.value, search.value] = ["project", "risk", "search"].map((key) => address.get(key) ?? "");
    show();
  }

  for (const control of [search, category]) {
    control.addEventListener("input", () => {
      writeAddress({ project, risk: category.value, search: search.value }, control === category);
      show();
    });
  }
  addEventListener("hashchange", followAddress);
  setContent(
    select("#warnings", HTMLElement),
    index.left_out > 0 && `Sessions left out, as unreadable or superseded: ${exactNumber(index.left_out)}`,
  );
  const unpriced = index.unpriced_models.map((model) => model || "(not recorded)").join(", ");
  setContent(
    select("footer", HTMLElement),
    `Times are in UTC. Estimates are at the list prices of ${index.prices_date}, whatever was billed.`,
    unpriced && ` They leave out the models that have no price: ${unpriced}.`,
  );
  followAddress();
}

addThemeSwitch();
showIndex(JSON.parse(select("#data", HTMLScriptElement).text));
