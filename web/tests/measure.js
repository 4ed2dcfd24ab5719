// Prints, as JSON, how many seconds a report takes to open and to answer. bench/bench_report.py runs it.
import { launch, Reader } from "./browser.js";

const browser = await launch();
const reader = new Reader(await browser.newPage());
await reader.open(process.argv[2]);
const painted = () =>
  reader.page.evaluate(
    () => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now() / 1000)))),
  );

/** A model without scopes has no button for them. */
async function timedClick(selector) {
  const start = await painted();
  await reader.page.evaluate((wanted) => document.querySelector(wanted)?.click(), selector);
  return (await painted()) - start;
}

// The page's clock starts with the navigation. It counts as usable once the graph is drawn.
await reader.find(".drawing .box");
const open = await painted();
const tabs = [];
for (const tab of ["subgraphs", "accuracy", "performance", "summary"]) tabs.push(await timedClick(`#tab-${tab}`));
const expandAll = await timedClick(".scopes button");
await browser.close();
if (reader.problems.length > 0) throw new Error(reader.problems.join("\n"));
console.log(JSON.stringify({ open, slowest_tab: Math.max(...tabs), expand_all: expandAll }));
