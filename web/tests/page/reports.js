// Tests on the reports that tests/web/test_browser.py makes in the folder named by REPORTS.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { launch, openReport } from "./browser.js";

const browser = await launch();
after(() => browser.close());

export function resultOf(name) {
  return JSON.parse(readFileSync(join(process.env.REPORTS, name, "result.json"), "utf8"));
}

/** The rows that lie along the network: all but the constants. */
export function activationsOf({ inputs, tensors, graph }) {
  const computed = new Set(graph.nodes.flatMap(({ outputs }) => outputs));
  return [...inputs, ...tensors.filter(({ name }) => computed.has(name))];
}

/** Besides what `body` checks, the page must make no request and log nothing. */
export function testReport(title, name, body, options) {
  test(`${name}: ${title}`, async () => {
    const { page, problems } = await openReport(browser, join(process.env.REPORTS, name, "report.html"), options);
    try {
      await body(page);
    } finally {
      await page.close();
      assert.deepEqual(problems, []);
    }
  });
}

/** Plots are rounded to a thousandth of their span. */
export function assertPlotted(actual, expected) {
  const numbers = expected.filter((value) => value !== null);
  const tolerance = (Math.max(...numbers) - Math.min(...numbers)) * 1e-3;
  assert.ok(numbers.length > 0);
  assert.equal(actual.length, expected.length);
  for (const [at, value] of expected.entries()) {
    const close = value === null ? actual[at] === null : Math.abs(actual[at] - value) <= tolerance;
    assert.ok(close, `point ${at} is ${actual[at]}, not ${value}`);
  }
}

/** The page answers an event over the next frames: a new fragment, then a render, then the charts' sizes. */
export async function settle(page) {
  for (let frame = 0; frame < 3; frame++) {
    await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
  }
}

/** Asks the page itself, as Playwright learns of a new fragment only later. */
export async function assertSelected(page, kind, name) {
  await settle(page);
  assert.equal(await page.evaluate((key) => new URLSearchParams(location.hash.slice(1)).get(key), kind), name);
}

export async function assertShows(locator, ...texts) {
  await settle(locator.page());
  // Quoted names and commands are shown as links and code.
  const unquoted = (text) => text.replace(/['`]/g, "");
  const shown = unquoted(await locator.textContent());
  for (const text of texts.map(unquoted))
    assert.ok(shown.includes(text), `"${text}" is not in: ${shown.slice(0, 2000)}`);
}

export async function exportedLines(page, region) {
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    region.getByRole("button", { name: "Export CSV" }).click(),
  ]);
  return readFileSync(await download.path(), "utf8")
    .trimEnd()
    .split("\r\n");
}
