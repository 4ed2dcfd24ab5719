// Prints, as JSON, how many seconds a report takes to open and to answer. bench/bench_report.py runs it.
import { launch, openReport, openTab } from "./browser.js";

const browser = await launch();
const { page, problems } = await openReport(browser, process.argv[2]);
const painted = () =>
  page.evaluate(
    () => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now() / 1000)))),
  );

async function timed(action) {
  const start = await painted();
  await action();
  return (await painted()) - start;
}

// The page's clock starts with the navigation. It counts as usable once the graph is drawn.
await page.locator(".box").first().waitFor();
const open = await painted();
const tabs = [];
for (const tab of ["Subgraphs", "Accuracy", "Performance", "Model Summary"])
  tabs.push(await timed(() => openTab(page, tab)));
// A model without scopes has no such button.
const expandAll = await timed(() => page.evaluate(() => document.querySelector(".scopes button")?.click()));
await browser.close();
if (problems.length > 0) throw new Error(problems.join("\n"));
console.log(JSON.stringify({ open, slowest_tab: Math.max(...tabs), expand_all: expandAll }));
