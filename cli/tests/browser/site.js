// @ts-check
// Drives the site that `cli/tests/it/browser.rs` exports, whose sessions are known. Usage: node site.js FOLDER

import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import { pathToFileURL } from "node:url";
import { page, textOf } from "./browser.js";

const site = pathToFileURL(process.argv[2]).href;

/** @param {string} selector */
const textsOf = (selector) => page.locator(selector).allTextContents();

/** @param {string} text */
const rowWith = (text) => page.locator(".row:visible", { hasText: text }).first();

beforeEach(async () => {
  await page.setViewportSize({ width: 1280, height: 800 });
  await page.goto(`${site}/sessions/tour.html`);
});

test("the position and the filters survive a reload and Back", async () => {
  await rowWith("Bash failed").locator(".title").click();
  const position = await textOf("#state-title");
  await page.locator('#timeline [value="Failures"]').check();
  await page.locator("#timeline .search").fill("assert");
  await page.reload();
  assert.equal(await page.locator("#timeline .search").inputValue(), "assert");
  assert.deepEqual(await textsOf("#timeline [aria-current] .title"), ["Bash failed"]);
  assert.equal(await page.locator("#timeline .row").count(), 1);
  await page.goBack();
  await page.locator('#timeline [value="Story"]:checked').waitFor();
  assert.equal(await textOf("#state-title"), position);
  await page.goto(`${site}/sessions/tour.html#event=0`);
  await page.locator('#timeline [data-sequence="0"][aria-current]').waitFor();
});

test("Markdown and colours are rendered, and nothing in them is live", async () => {
  assert.deepEqual(await textsOf(".markdown :is(strong, li)"), ["Two", "rounding", "tax"]);
  assert.match(await textOf(".markdown"), /<img src=x>.*logo \(http:\/\/a\.test\/i\.png\)/s);
  assert.equal(await page.locator(".markdown :is(a, img)").count(), 0);
  assert.deepEqual(await textsOf(".content .ansi-1"), ["assertion failed"]);
});

test("a result names its call, and a long one keeps its end", async () => {
  const result = rowWith("Bash failed");
  assert.match((await result.textContent()) ?? "", /exit 1 · cargo test.*assertion failed/s);
  await result.locator(".fold").click();
  assert.match((await result.textContent()) ?? "", /bytes are not in this report.*assertion failed/s);
  await result.locator(".jump").click();
  await page.locator("#timeline [aria-current] .part.call", { hasText: "cargo test" }).waitFor();
});

test("edits are diffs, and the changed files are listed", async () => {
  assert.deepEqual(await textsOf("#timeline .diff :is(.removed, .added)"), ["-floor", "+round"]);
  await page.locator('#views [value="files"]').check();
  await rowWith("/work/shop/cart.rs").locator(".fold").click();
  assert.deepEqual(await textsOf("#files .diff .added"), ["+round"]);
});

test("rewound prompts are marked, and rows have a date", async () => {
  assert.deepEqual(await textsOf("#timeline .user.rewound .content"), ["Drop the tests"]);
  assert.equal(await rowWith("Drop the tests").locator("time").textContent(), "2026-03-02 09:00:00");
});

test("a denial has the person's reason, and warnings and lost events are at the top", async () => {
  await page.locator('#figures dt:text-is("Denied") + dd a').click();
  await rowWith("the user said: open a pull request").waitFor();
  await page.goto(`${site}/sessions/defiant.html`);
  await page.locator("#warnings a").click();
  await rowWith("it ran despite a recorded deny").waitFor();
  await page.goto(`${site}/sessions/repaired.html`);
  await page.locator("#warnings a", { hasText: "lost to damage" }).click();
  await rowWith("Lost to damage").waitFor();
});

test("relatives are named for what they are, and linked if they were exported", async () => {
  await page.goto(`${site}/sessions/shop.html`);
  assert.deepEqual((await textsOf("#children .badge")).sort(), ["copy", "fork"]);
  await page.locator("#children .item", { hasText: /fork$/ }).locator("a").click();
  assert.equal(await textOf('#figures dt:text-is("Duration") + dd'), "0s");
  await page.goto(`${site}/sessions/tour.html`);
  assert.deepEqual([await textsOf("#children .badge"), await textsOf("#children a")], [["sub-agent"], []]);
});

test("the timeline has most of a laptop's screen, and starts on a phone's first", async () => {
  const box = async () => (await page.locator("#timeline .rows").boundingBox()) ?? { y: NaN, height: NaN };
  assert((await box()).height >= 520, JSON.stringify(await box()));
  await page.setViewportSize({ width: 390, height: 844 });
  assert((await box()).y <= 360, JSON.stringify(await box()));
});

test("the index shows cost, and leads to projects, risky calls and sessions", async () => {
  await page.locator("#facts a").click();
  assert.deepEqual(await page.locator("#cost li").evaluateAll((bars) => bars.map((bar) => bar.ariaLabel)), ["2026-03-02: $3.00"]);
  await page.locator("#projects a", { hasText: "shop" }).click();
  await page.locator("h1", { hasText: "Sessions of shop" }).waitFor();
  await page.locator("#sessions input").fill("TOUR");
  await page.reload();
  assert.deepEqual(await textsOf("#sessions tbody a"), ["Fix the total <b>"]);
  await page.locator("#risky a", { hasText: "+main" }).click();
  await page.locator("#timeline [aria-current]", { hasText: "git push origin +main" }).waitFor();
  await page.goBack();
  await page.setViewportSize({ width: 320, height: 740 });
  assert(await page.evaluate(() => document.documentElement.scrollWidth <= 320));
});
