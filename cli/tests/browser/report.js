// @ts-check
// Drives an exported report in headless Chromium, and compares what it shows with the data embedded
// in it. Usage: node report.js REPORT.html
//
// Any report will do. Checks of what a report lacks (a long output, say) are reported as skipped.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { beforeEach, test } from "node:test";
import { pathToFileURL } from "node:url";
import { page, textOf } from "./browser.js";

const file = process.argv[2];
assert(file, "usage: node report.js REPORT.html");
const url = pathToFileURL(file).href;
const embedded = /<script id="data" type="application\/json">([^<]*)<\/script>/.exec(
  readFileSync(file, "utf8"),
);
assert(embedded, "the report has no data, or its data holds an unescaped `<`");
/** @type {SessionReport} */
const report = JSON.parse(embedded[1]);
const { session, events } = report;
const last = events.length - 1;

beforeEach(async () => {
  await page.setViewportSize({ width: 1280, height: 900 });
  await page.goto(url);
  await page.locator('#timeline [value="All"]').evaluate((radio) => radio instanceof HTMLElement && radio.click());
});

const HIDDEN = /(?![\t\n\u200c\u200d]|\r\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/u;

/** @param {number} sequence */
const row = (sequence) => `#timeline .row[data-sequence="${sequence}"]`;

/** @param {number} sequence */
const slideTo = (sequence) => page.locator("#slider").fill(String(sequence));

/** @param {number} count */
const grouped = (count) => count.toLocaleString("en");

/**
 * Asserts that `shown` has all of `stored`, with no hidden character left as it was.
 * @param {string} shown
 * @param {string} stored
 */
function assertShows(shown, stored) {
  assert.doesNotMatch(shown, HIDDEN);
  for (const piece of stored.trimEnd().split(HIDDEN)) {
    assert(
      shown.includes(piece),
      `${JSON.stringify(shown.slice(0, 200))} lacks ${JSON.stringify(piece.slice(0, 200))}`,
    );
  }
}

/** @param {string} list */
const sequencesIn = (list) =>
  page
    .locator(`#${list} .row`)
    .evaluateAll((rows) => rows.map((row) => Number(row.getAttribute("data-sequence"))));

/**
 * Asserts that a list counts `expected`, and begins with them.
 * @param {string} list
 * @param {{sequence: number}[]} expected
 */
async function assertLists(list, expected) {
  assert.equal((await textOf(`#${list} .count`)).split(" of ")[0], grouped(expected.length));
  const shown = await sequencesIn(list);
  const wanted = expected.slice(0, Math.max(shown.length, 10)).map((item) => item.sequence);
  assert.deepEqual(shown, wanted);
}

/** @param {number} sequence */
async function assertStateAt(sequence) {
  assert.equal(await textOf("#state-title"), `State after event ${sequence}`);
  for (const section of ["mode", "goal", "pending", "tasks", "grants"]) {
    const past = report.changes.filter((change) => change.section === section && change.sequence <= sequence);
    const expected = [...new Map(past.map((change) => [change.id, change.item])).values()].flatMap(
      (item) => item ?? [],
    );
    const more = page.locator(`#${section} .more`);
    while (await more.isVisible()) await more.click();
    const shown = await page
      .locator(`#${section} .item`)
      .evaluateAll((items) =>
        items.map((item) =>
          [".text", ":scope > .badge"].map((part) => item.querySelector(part)?.textContent ?? "").join(" "),
        ),
      );
    const wanted = expected.map((item) => `${item.text} ${item.status ?? ""}`);
    // Stand-ins for hidden characters, and the spaces that replace `_` in a status, are not compared.
    /** @param {string[]} texts */
    const letters = (texts) => texts.map((text) => text.replace(/⟨U\+\w+⟩|[^\p{L}\p{N}]/gu, "")).sort();
    assert.deepEqual(letters(shown), letters(wanted), `${section} after event ${sequence}`);
  }
}

test("the summary shows the session, its digest, and a cost only if recorded", async () => {
  assertShows(await textOf("h1"), session.title || session.id);
  assert.equal(await textOf("#digest"), `${last}:${session.digest}`);
  /** @param {string} label */
  const figure = (label) => page.locator(`#figures dt:text-is("${label}") + dd`);
  assert.equal(await figure("No approval").textContent(), grouped(session.totals.ran_without_approval));
  assert.equal(await figure("Tool calls").textContent(), grouped(session.totals.calls));
  assert.equal(
    await figure("Output").getAttribute("title"),
    `${grouped(session.tokens.output_tokens)} tokens`,
  );
  assert.equal(await figure("Recorded cost").count(), typeof session.cost === "number" ? 1 : 0);
  assert.equal(await page.locator('a:not([href^="#"])').count(), 0, "nothing else was exported");
});

test("the slider shows the state as it stood, and brings its event into view", async () => {
  await assertStateAt(last);
  const changed = [...new Set(report.changes.map((change) => change.sequence))];
  const sample = changed.filter((_, index) => index % Math.ceil(changed.length / 8) === 0);
  for (const sequence of [...sample.flatMap((at) => [at, Math.max(0, at - 1)]), last, 0]) {
    await slideTo(sequence);
    const isInView = await page.locator(`${row(sequence)}[aria-current]`).evaluate((shown) => {
      const [inner, outer] = [shown, shown.parentElement ?? shown].map((box) => box.getBoundingClientRect());
      return inner.top >= outer.top - 1 && inner.top < outer.bottom;
    });
    assert(isInView, `event ${sequence} is out of view`);
    await assertStateAt(sequence);
  }
});

test("the chart draws what was recorded, reads it out, and moves the slider", async () => {
  assert.equal(await page.locator("#tokens").isVisible(), report.tokens.length > 0);
  assert.equal(await page.locator("#fill").isVisible(), report.fill.length > 0);
  const fill = report.fill.at(-1);
  if (fill) {
    const short = fill.tokens.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
    assertShows(await textOf("#fill .readout"), `${short} tokens`);
    assert.equal((await textOf("#fill .readout")).includes("limit not recorded"), !fill.limit);
  }
  await page.locator("#marks svg").click();
  const picked = Number(await page.locator("#slider").inputValue());
  assert(Math.abs(picked - last / 2) <= 1 + last / 200, `the middle of the chart gave event ${picked}`);
});

test("the timeline opens without the bookkeeping", async () => {
  await page.goto(url);
  const story = events.filter((event) => event.group !== "other" || event.failed);
  await assertLists("timeline", story.length > 0 ? story : events);
});

test("filters and search narrow the timeline", async () => {
  await assertLists("timeline", events);
  for (const [label, group] of [
    ["User", "user"],
    ["Permissions", "permission"],
  ]) {
    const expected = events.filter((event) => event.group === group);
    const filter = page.locator(`#timeline [value="${label}"]`);
    assert.equal(await filter.count(), Math.min(expected.length, 1));
    if (expected.length === 0) continue;
    await filter.check();
    await assertLists("timeline", expected);
  }
  await page.locator('#timeline [value="All"]').check();

  /** @param {EventRow} event */
  const texts = (event) => [
    event.title,
    event.note,
    event.type,
    ...(event.parts ?? []).flatMap((part) => [part.label, part.text, part.change?.path]),
  ];
  const word = events
    .flatMap(texts)
    .findLast((text) => /[a-z]{5}/.test(text ?? ""))
    ?.match(/[a-z]{5}/g)
    ?.at(-1);
  assert(word);
  for (const query of [word.toUpperCase(), "(.*[\\", "no event says this"]) {
    await page.locator("#timeline .search").fill(query);
    const expected = events.filter((event) =>
      texts(event).some((text) => text?.toLowerCase().includes(query.toLowerCase())),
    );
    await assertLists("timeline", expected);
    assert.equal(
      await page.locator("#timeline .row:not(:has(mark))").count(),
      0,
      "a row does not show its match",
    );
  }
});

test("the keyboard reaches the slider, the search and the rows", async () => {
  /** @type {(key: string, sequence: number) => Promise<void>} */
  const press = async (key, sequence) => {
    await page.keyboard.press(key);
    assert.equal(
      await textOf("#state-title"),
      `State after event ${Math.min(Math.max(sequence, 0), last)}`,
      key,
    );
  };
  /** @param {string} selector */
  const tabTo = async (selector) => {
    for (let presses = 0; (await page.locator(`${selector}:focus`).count()) === 0; presses++) {
      assert(presses < 20, `the Tab key does not reach ${selector}`);
      await page.keyboard.press("Tab");
    }
  };
  await tabTo("#slider");
  await press("ArrowLeft", last - 1);
  await press("Home", 0);
  await page.keyboard.press("/");
  assert.equal(await page.locator("#timeline .search:focus").inputValue(), "");
  await tabTo("#timeline .row");
  await press("ArrowDown", 1);
  await press("PageDown", 11);
  await press("End", last);
  await press("k", last - 1);
  assert.equal(await page.locator(".row:focus").getAttribute("data-sequence"), String(Math.max(0, last - 1)));
  await tabTo("#state .scroller");
});

test("scrolling goes on without a gap, and keeps few rows in the document", async () => {
  const goal = Math.min(last, 400);
  while (!(await sequencesIn("timeline")).includes(goal)) {
    const before = (await sequencesIn("timeline")).at(-1) ?? 0;
    await page.locator("#timeline .rows").evaluate((rows) => rows.scrollTo(0, rows.scrollHeight));
    await page.locator(row(before + 1)).waitFor();
  }
  const shown = await sequencesIn("timeline");
  assert(shown.length <= 200, `${shown.length} rows are in the document`);
  assert.deepEqual(
    shown,
    shown.map((_, index) => shown[0] + index),
  );
  await page.locator("#timeline .rows").evaluate((rows) => rows.scrollTo(0, 0));
  await page.locator(row(Math.max(0, shown[0] - 1))).waitFor();
});

/** @param {EventRow} event */
const isPlain = (event) => event.parts?.every((part) => !part.markup && !part.change && !part.text.includes("\x1b["));
const long = events.filter(isPlain).find((event) => event.parts?.some((part) => part.text.trimEnd().split("\n").length > 20));
test("a long text is folded, and unfolds whole", { skip: !long }, async () => {
  assert(long?.parts);
  await slideTo(long.sequence);
  const folded = await textOf(row(long.sequence));
  await page.locator(row(long.sequence)).press("Enter");
  const unfolded = await textOf(row(long.sequence));
  assert(folded.split("\n").length < unfolded.split("\n").length);
  for (const part of long.parts) assertShows(unfolded, part.text);
  await page.locator(`${row(long.sequence)} .fold`).click();
  assert.equal(await textOf(row(long.sequence)), folded);
});

const odd = events.filter(isPlain).filter((event) =>
  event.parts?.some((part) => HIDDEN.test(part.text) || /<\/?[a-z!]/i.test(part.text)),
);
test("markup stays text, and hidden characters are made visible", { skip: odd.length === 0 }, async () => {
  for (const event of odd.slice(0, 10)) {
    await slideTo(event.sequence);
    await page.locator(row(event.sequence)).press("Enter");
    for (const part of event.parts ?? []) assertShows(await textOf(row(event.sequence)), part.text);
    assert.equal(await page.locator(`${row(event.sequence)} .content *`).count(), 0);
  }
  assert.doesNotMatch(await textOf("main"), HIDDEN);
});

test("each call shows its outcome, and its decisions or that none is recorded", async () => {
  await page.locator('#views [value="calls"]').check();
  await assertLists("calls", report.calls);
  const rows = page.locator("#calls .row");
  for (const [index, call] of report.calls.slice(0, 20).entries()) {
    const shown = (await rows.nth(index).textContent()) ?? "";
    assertShows(shown, call.tool + call.outcome.replaceAll("_", " "));
    assert.equal(shown.includes("No decision is recorded"), call.decisions.length === 0);
    for (const { verdict, reason, actor } of call.decisions) {
      assertShows(shown, verdict + reason + (actor ? `by ${actor}` : "actor not recorded"));
    }
  }
  const denied = report.calls.filter((call) => call.outcome === "denied");
  if (denied.length === 0) return;
  await page.locator('#calls [value="Denied"]').check();
  await assertLists("calls", denied);
  await rows.first().locator(".title").click();
  await assertStateAt(denied[0].sequence);
});

test("the page has a dark theme, and fits a narrow window", async () => {
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await page.locator("#theme").click();
  assert.equal(await background(), light);
  await page.setViewportSize({ width: 320, height: 740 });
  const overflowing = await page
    .locator("html, .card, .rows")
    .evaluateAll((boxes) =>
      boxes.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.id || box.className),
    );
  assert.deepEqual(overflowing, []);
});
