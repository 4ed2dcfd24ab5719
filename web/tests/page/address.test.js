// The whole view is kept in the address: through another tab, Back and a reload.
import assert from "node:assert/strict";
import { named } from "../browser.js";
import { assertAddress, assertShows, eventually, panel, resultOf, selectedRow, testReport } from "./reports.js";

/** All that the reader sees of the view: its text, its controls, its charts' ranges and the graph's window. */
function snapshot(reader) {
  const read = (element) => [
    element.matches("[role=tabpanel]") && element.textContent,
    element.value,
    element.open,
    element.getAttribute("aria-sort"),
    element
      .getAttribute("viewBox")
      ?.split(" ")
      .map((figure) => Math.round(figure / 8)),
    element.chart && [
      element.chart.scales.x.min,
      element.chart.scales.x.max,
      element.chart.series.map(({ show }) => show),
    ],
  ];
  return reader.each(`${panel}, ${panel} :is(input, select, th, details, .drawing, .plot)`, read);
}

async function assertKept(reader, tab) {
  const view = await snapshot(reader);
  const isKept = () => eventually(async () => assert.deepEqual(await snapshot(reader), view));
  await reader.tab("Performance");
  await reader.page.evaluate(() => history.back());
  await isKept();
  await reader.tab("Performance");
  await reader.tab(tab);
  await isKept();
  await reader.page.reload();
  await isKept();
}

testReport("a table's filter and order, and a chart's zoom and series", "quantized#tab=accuracy", async (reader) => {
  await reader.choose(named("Show"), "Compared");
  await reader.choose(named("Columns"), "All");
  await reader.click("th button", "Cosine");
  await reader.click("summary");
  await reader.click(".legend button", "Own SQNR");
  await reader.press(".plot", "+");
  await reader.type(named("Filter"), "pool");
  await assertShows(".legend", "Zoom out");
  await assertShows("th[aria-sort=ascending]", "Cosine");
  await assertKept(reader, "Accuracy");
});

testReport("a graph's colouring, scopes, search and camera", "gcrn", async (reader) => {
  await reader.choose(named("Colour by"), "Placement");
  await reader.type(named("Search the graph"), "enc2.1");
  await reader.press(named("Search the graph"), "Enter");
  await reader.click(".scopes button", "Collapse all");
  await reader.press(".canvas", "-", "ArrowDown", "ArrowLeft");
  await assertShows(".box.selected", "▸ enc2");
  await reader.find(".finding canvas");
  await assertKept(reader, "Model Summary");
});

testReport("the baseline and the metric of a comparison", "comparison", async (reader) => {
  await reader.choose(named("Baseline"), "simulated");
  await reader.choose(`${named("Accuracy by layer")} select`, "Cosine");
  await assertShows("th", "simulated (generic), baseline");
  await assertKept(reader, "Compare");
});

testReport(
  "the selection carries across tabs, and Back returns to the same place",
  "quantized",
  async (reader, name) => {
    const node = resultOf(name).graph.nodes.find(({ op }) => op === "MaxPool");
    await reader.click("button", "Fit");
    await reader.click(".drawing .box", node.name);
    await assertAddress("node", node.name);
    await assertShows(named("Details"), node.name, "kernel_shape", node.attributes.kernel_shape);
    const scrolled = () => reader.page.evaluate(() => Math.round(scrollY));
    await reader.rectangle(`${named("Details")} a`, "Histograms");
    const before = await scrolled();
    await reader.click(`${named("Details")} a`, "Histograms");
    assert.ok(before > 100 && (await scrolled()) === 0);
    await reader.page.evaluate(() => history.back());
    await assertShows(".box.selected", node.name);
    await eventually(async () => assert.equal(await scrolled(), before));
    await reader.tab("Accuracy");
    await assertShows(selectedRow, node.outputs[0]);
  },
);

const nonsense = "tensor=gone&run=7&model.view=1_x&model.scopes=zz&colour=gone&along.zoom=9_1_0_0&tensors.sort=gone";
testReport("an address that fits no view still opens one", `quantized#${nonsense}`, async (reader) => {
  await assertShows(named("Details"), "no tensor named gone");
  await reader.find(".drawing .box");
  await reader.tab("Accuracy");
  await reader.find(".plot canvas");
});
