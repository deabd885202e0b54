// @ts-check
// Tokens, context fill and notable events, drawn over the same axis as the slider.

/** The size of each drawing's own coordinates; the style sheet stretches it to fit. */
const PLOT_WIDTH = 1000;
const PLOT_HEIGHT = 100;

/**
 * Stacked from the bottom up. Cache reads are only listed: they would flatten all the rest.
 * @type {{key: keyof Tokens, label: string, className: string}[]}
 */
const TOKEN_SERIES = [
  { key: "uncached_input_tokens", label: "input", className: "input" },
  { key: "cache_write_tokens", label: "cache write", className: "cache" },
  { key: "output_tokens", label: "output", className: "output" },
];

/** @typedef {(sequence: number) => number} Axis */

/**
 * @param {string} lane
 * @param {string} className
 * @param {string} outline
 */
function draw(lane, className, outline) {
  const drawing = select(`#${lane} svg`, SVGSVGElement);
  const path = document.createElementNS(drawing.namespaceURI, "path");
  path.setAttribute("class", className);
  path.setAttribute("d", outline);
  drawing.append(path);
}

/**
 * An outline that holds each point's value until the next point. Each step comes half an event
 * early, so that the last event's value has some width.
 * @template {{sequence: number}} Point
 * @param {Point[]} points
 * @param {Axis} x
 * @param {(point: Point) => number} share Of the plot's height.
 */
function steps(points, x, share) {
  const corners = points.map((point, index) => {
    const left = Math.max(0, x(point.sequence - 0.5)).toFixed(1);
    const top = (PLOT_HEIGHT * (1 - share(point))).toFixed(1);
    return index === 0 ? `M${left} ${top}` : `H${left}V${top}`;
  });
  return corners.length > 0 ? `${corners.join("")}H${PLOT_WIDTH}` : "";
}

/**
 * Closes an outline along the baseline: it is entered from below its first corner.
 * @param {string} outline
 */
const areaUnder = (outline) => outline && `${outline.replace(" ", ` ${PLOT_HEIGHT}V`)}V${PLOT_HEIGHT}Z`;

/**
 * Labels the top of a lane's scale, and returns that value.
 * @param {string} lane
 * @param {number[]} values
 */
function scale(lane, values) {
  const top = values.reduce((highest, value) => Math.max(highest, value), 1);
  setContent(select(`#${lane} .scale`, HTMLElement), shortNumber(top));
  return top;
}

/**
 * @param {string} className
 * @param {string} value
 * @param {string} label
 */
const reading = (className, value, label) => element("span", className, element("b", "", value), ` ${label}`);

/**
 * Draws the running totals, and returns the function that reads them out at an event.
 * @param {TokenPoint[]} points
 * @param {Axis} x
 */
function tokenLane(points, x) {
  const series = TOKEN_SERIES.filter(({ key }) => points.some((point) => point[key] > 0));
  /** @type {(point: Tokens, count: number) => number} */
  const stacked = (point, count) => series.slice(0, count).reduce((sum, { key }) => sum + point[key], 0);
  const top = scale(
    "tokens",
    points.map((point) => stacked(point, series.length)),
  );
  for (let count = series.length; count > 0; count--) {
    draw(
      "tokens",
      `area ${series[count - 1].className}`,
      areaUnder(steps(points, x, (point) => stacked(point, count) / top)),
    );
  }
  const readout = select("#tokens .readout", HTMLElement);
  return (/** @type {number} */ sequence) => {
    const point = points[indexAt(points, sequence)];
    if (!point) return setContent(readout, "none yet");
    return setContent(
      readout,
      ...series.map(({ key, label, className }) =>
        reading(`key ${className}`, shortNumber(point[key]), label),
      ),
      point.cache_read_tokens > 0 &&
        reading("", shortNumber(point.cache_read_tokens), "cache read"),
      typeof point.cost === "number" && reading("", dollars(point.cost), "cost"),
    );
  };
}

/**
 * Draws the context's fill, and returns the function that reads it out at an event.
 * @param {FillPoint[]} points
 * @param {Axis} x
 */
function fillLane(points, x) {
  const top = scale(
    "fill",
    points.map((point) => Math.max(point.tokens, point.limit ?? 0)),
  );
  const outline = steps(points, x, (point) => point.tokens / top);
  draw("fill", "area used", areaUnder(outline));
  draw("fill", "line used", outline);
  const limited = points.filter((point) => point.limit);
  draw(
    "fill",
    "line limit",
    steps(limited, x, (point) => (point.limit ?? 0) / top),
  );
  const readout = select("#fill .readout", HTMLElement);
  return (/** @type {number} */ sequence) => {
    const point = points[indexAt(points, sequence)];
    if (!point) return setContent(readout, "none yet");
    return setContent(
      readout,
      reading("key used", shortNumber(point.tokens), "tokens"),
      point.limit
        ? reading("", `${Math.round((100 * point.tokens) / point.limit)}%`, `of ${shortNumber(point.limit)}`)
        : element("span", "", "limit not recorded"),
    );
  };
}

/**
 * Draws the chart, and returns the function that moves its cursor to an event.
 * @param {SessionReport} report
 * @param {(sequence: number) => void} onPick Called when the reader points at an event.
 */
function chart(report, onPick) {
  const first = report.events[0].sequence;
  const span = Math.max(1, report.events.length - 1);
  /** @type {Axis} */
  const x = (sequence) => (PLOT_WIDTH * (sequence - first)) / span;

  /** @param {EventRow[]} events */
  const ticks = (events) =>
    events.map((event) => `M${x(event.sequence).toFixed(1)} 0V${PLOT_HEIGHT}`).join("");
  draw("marks", "line failure", ticks(report.events.filter((event) => event.failed)));
  draw("marks", "line prompt", ticks(report.events.filter((event) => event.group === "user")));
  const readouts = [tokenLane(report.tokens, x), fillLane(report.fill, x)];
  select("#tokens", HTMLElement).hidden = report.tokens.length === 0;
  select("#fill", HTMLElement).hidden = report.fill.length === 0;

  const root = select("#chart", HTMLElement);
  for (const plot of root.querySelectorAll("svg")) {
    /** @param {PointerEvent} event */
    const point = (event) => {
      const { left, width } = plot.getBoundingClientRect();
      const share = Math.min(Math.max((event.clientX - left) / width, 0), 1);
      onPick(first + Math.round(share * (report.events.length - 1)));
    };
    plot.addEventListener("pointerdown", (event) => {
      plot.setPointerCapture(event.pointerId);
      point(event);
    });
    plot.addEventListener("pointermove", (event) => plot.hasPointerCapture(event.pointerId) && point(event));
  }

  return (/** @type {number} */ sequence) => {
    root.style.setProperty("--cursor", String(x(sequence) / PLOT_WIDTH));
    for (const readOut of readouts) readOut(sequence);
  };
}
