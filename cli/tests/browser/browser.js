// @ts-check
// One page in headless Chromium. A test fails if the page logs, throws, or asks for anything but a file.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import path from "node:path";
import { after, afterEach } from "node:test";
import { chromium } from "playwright-core";

const executablePath = (process.env.PATH ?? "")
  .split(path.delimiter)
  .flatMap((folder) => ["chromium", "chromium-browser"].map((name) => path.join(folder, name)))
  .find(existsSync);
assert(executablePath, "chromium is not on PATH");
const browser = await chromium.launch({
  executablePath,
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
});
export const page = await browser.newPage({ colorScheme: "light" });

/** @type {string[]} */
const faults = [];
page.on("console", (message) => faults.push(`console ${message.type()}: ${message.text()}`));
page.on("pageerror", (error) => faults.push(`exception: ${error.message}`));
page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
page.on("request", (request) =>
  (request.isNavigationRequest() && request.url().startsWith("file:")) || faults.push(`request: ${request.url()}`));

afterEach(() => assert.deepEqual(faults.splice(0), []));
after(() => browser.close());

/** @param {string} selector */
export const textOf = async (selector) => (await page.locator(selector).textContent()) ?? "";
