// Tests on the reports that tests/web/test_browser.py makes in the folder named by REPORTS. All share one browser.
import assert from "node:assert/strict";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { launch, named, Reader } from "../browser.js";

const downloads = mkdtempSync(join(process.env.REPORTS, "downloads-"));
const browser = await launch(downloads);
const reader = new Reader(await browser.newPage());
after(() => browser.close());

export const panel = "[role=tabpanel]";
export const selectedRow = "tr[aria-current=true]";

export function resultOf(name) {
  return JSON.parse(readFileSync(join(process.env.REPORTS, name, "result.json"), "utf8"));
}

/** The rows that lie along the network: all but the constants. */
export function activationsOf({ inputs, tensors, graph }) {
  const computed = new Set(graph.nodes.flatMap(({ outputs }) => outputs));
  return [...inputs, ...tensors.filter(({ name }) => computed.has(name))];
}

/** `where` is a report's name, and after it the fields of its address. Besides what `body` checks, the page must log nothing. */
export function testReport(title, where, body, width) {
  const [name, fields] = where.split("#");
  test(`${name}: ${title}`, async () => {
    await reader.open(join(process.env.REPORTS, name, "report.html"), fields, width);
    try {
      await body(reader, name);
    } finally {
      assert.deepEqual(reader.problems.splice(0), []);
    }
  });
}

/** For what the page does a little later, such as unpacking a plot or writing the address. */
export async function eventually(check) {
  for (const deadline = Date.now() + 10_000; ; await setTimeout(30)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** What the chart in a part of the page plots: `x`, and each series by its label. */
export async function plotted(part) {
  await reader.find(`${part} canvas`);
  const read = ({ chart }) =>
    Object.fromEntries(chart.series.map(({ label }, at) => [at ? label : "x", chart.data[at]]));
  return (await reader.each(`${part} .plot`, read))[0];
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

export function assertAddress(field, value) {
  const read = (key) => new URLSearchParams(location.hash.slice(1)).get(key);
  return eventually(async () => assert.equal(await reader.page.evaluate(read, field), value));
}

export function assertShows(selector, ...texts) {
  // Quoted names and commands are shown as links and code.
  const plain = (text) => text.replace(/['`]/g, "").replaceAll(" µs", " us");
  return eventually(async () => {
    const shown = plain((await reader.texts(selector)).join("\n"));
    for (const text of texts.map(plain))
      assert.ok(shown.includes(text), `"${text}" is not in: ${shown.slice(0, 2000)}`);
  });
}

/** The file that a card's table saves: its name, and its lines. */
export async function exported(card) {
  await reader.click(`${named(card)} button`, "Export CSV");
  return eventually(() => {
    const [name, ...unfinished] = readdirSync(downloads);
    const text = readFileSync(join(downloads, name), "utf8");
    assert.ok(name.endsWith(".csv") && unfinished.length === 0 && text.endsWith("\r\n"));
    rmSync(join(downloads, name));
    return { name, lines: text.trimEnd().split("\r\n") };
  });
}

/** For lines in which no cell is quoted. */
export function records([header, ...lines]) {
  const keys = header.split(",");
  return lines.map((line) => Object.fromEntries(line.split(",").map((cell, at) => [keys[at], cell])));
}
