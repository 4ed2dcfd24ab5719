// What TI's Model Inspector shows of a build.
import assert from "node:assert/strict";
import { card, openTab, plotted } from "./browser.js";
import { assertSelected, assertShows, resultOf, testReport } from "./reports.js";

testReport("the header names the task, the device and the compiler", "artifacts", async (page) => {
  await assertShows(page.getByRole("heading", { level: 1 }), "detection · AM62A · TIDL 10.0.2");
});

testReport("the nodes are listed by where they run", "hostile", async (page) => {
  const options = (label) => page.getByLabel(label, { exact: true }).getByRole("option").allTextContents();
  assert.deepEqual(await options("Other nodes"), ["1", "__proto__ (Softsign)"]);
  assert.equal((await options("Accelerated nodes")).length, 1 + 4);
  await page.getByLabel("Other nodes", { exact: true }).selectOption({ index: 1 });
  await assertSelected(page, "node", "__proto__");
});

testReport("the tree opens scope by scope, down to a node", "deep", async (page) => {
  await page.getByRole("button", { name: "Tree", exact: true }).click();
  const tree = page.getByRole("navigation", { name: "Tree of the network" });
  for (const name of [/block6 /, /unit69 /, /^Conv .*conv419/]) await tree.getByRole("button", { name }).click();
  await assertSelected(page, "node", "/block6/unit69/conv419");
});

testReport("the scatter plot has its R squared, and the median is a metric", "quantized", async (page) => {
  const result = resultOf("quantized");
  const { name, scatter } = result.outputs[0];
  await page.evaluate((tensor) => {
    location.hash = new URLSearchParams({ tab: "subgraphs", tensor }).toString();
  }, name);
  const sum = (values) => values.reduce((a, b) => a + b);
  const mean = sum(scatter.reference) / scatter.reference.length;
  const unexplained = sum(scatter.reference.map((x, at) => (scatter.target[at] - x) ** 2));
  const expected = 1 - unexplained / sum(scatter.reference.map((x) => (x - mean) ** 2));
  await card(page, "Quantized against float").getByText("R²").waitFor();
  await assertShows(card(page, "Quantized against float"), `R² ${expected.toFixed(5)}`);
  await openTab(page, "Accuracy");
  await page.getByLabel("Metric", { exact: true }).selectOption({ label: "Median error" });
  assert.ok((await plotted(page, "Along the network")).x.length > 0);
});
