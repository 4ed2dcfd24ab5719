// The page can be worked with the mouse and with the keyboard.
import assert from "node:assert/strict";
import { named } from "../browser.js";
import {
  activationsOf,
  assertAddress,
  assertPlotted,
  assertShows,
  exported,
  plotted,
  records,
  resultOf,
  selectedRow,
  testReport,
} from "./reports.js";

const search = named("Search the graph");
const viewBox = async (reader) =>
  (await reader.each(".drawing", (svg) => svg.getAttribute("viewBox")))[0].split(" ").map(Number);
const xRange = async (reader) =>
  (await reader.each(".plot", ({ chart }) => [chart.scales.x.min, chart.scales.x.max]))[0];

testReport("the table sorts, filters and exports", "quantized#tab=accuracy", async (reader, name) => {
  const { inputs, tensors, weights } = resultOf(name);
  const rows = [...inputs, ...tensors, ...weights];
  assert.equal((await exported("Tensors and weights")).lines.length, new Set(rows.map((row) => row.name)).size + 1);
  await reader.click("th button", "SQNR (dB)");
  const [worst] = rows.filter((row) => row.sqnr_db !== null).sort((a, b) => a.sqnr_db - b.sqnr_db);
  await assertShows("tbody tr:first-child", worst.name, worst.sqnr_db.toFixed(1));
  await reader.type(named("Filter"), "maxpool");
  const saved = records((await exported("Tensors and weights")).lines).map((row) => [row.name, Number(row.sqnr_db)]);
  const pools = tensors.filter(({ op }) => op === "MaxPool").map((row) => [row.name, row.sqnr_db ?? 0]);
  assert.deepEqual(Object.fromEntries(saved), Object.fromEntries(pools));
});

testReport("the keyboard reaches tabs, rows and nodes", "quantized", async (reader, name) => {
  const rows = activationsOf(resultOf(name));
  await reader.press("[role=tab]", "ArrowRight", "ArrowRight");
  await reader.press("table", "Home", "ArrowDown");
  await assertAddress("tensor", rows[1].name);
  await reader.press("table", "ArrowUp");
  await reader.tab("Model Summary");
  await reader.press(".canvas", "j");
  await assertAddress("node", resultOf(name).graph.nodes[0].name);
  await reader.press(`${named("Inputs and outputs")} table`, "Home", "ArrowDown");
  await assertShows(selectedRow, "output");
  await assertAddress("tensor", resultOf(name).outputs[0].name);
});

testReport("Down passes a weight that two nodes share", "outlier#tab=accuracy&show=weights", async (reader, name) => {
  const { weights } = resultOf(name);
  assert.deepEqual(
    weights.map((row) => row.name),
    ["tied", "tied", "last"],
  );
  await reader.press("table", "Home");
  for (const { node } of weights) {
    await assertShows(`${named("Details")} h2`, node);
    await reader.press("table", "ArrowDown");
  }
});

testReport("a chart selects, zooms and hides a series", "quantized#tab=accuracy", async (reader, name) => {
  const rows = activationsOf(resultOf(name));
  const { x, y, width } = await reader.rectangle(".u-over");
  await reader.page.mouse.move(x + width - 4, y + 50, { steps: 2 });
  await reader.settle();
  await reader.page.mouse.click(x + width - 4, y + 50);
  await assertAddress("tensor", rows.at(-1).name);
  await reader.drag([x + 10, y + 50], [x + width / 2, y + 50]);
  assert.ok((await xRange(reader))[1] < rows.length / 2);
  await assertAddress("tensor", rows.at(-1).name);
  await reader.page.mouse.click(x + width / 2, y + 50, { count: 2 });
  assert.ok((await xRange(reader))[1] > rows.length - 1);
  await reader.click(".legend button", "Accumulated");
  assert.equal((await reader.each(".plot", ({ chart }) => chart.series[1].show))[0], false);
});

testReport("a chart is worked by keyboard", "gcrn#tab=accuracy", async (reader, name) => {
  const rows = activationsOf(resultOf(name));
  await reader.press(".plot", "Home", "ArrowRight");
  await assertAddress("tensor", rows[1].name);
  await assertShows(".tooltip", rows[1].name, rows[1].sqnr_db.toFixed(1));
  await reader.press(".plot", "+", "+", "End");
  const [min, max] = await xRange(reader);
  assert.ok(min > rows.length / 2 && max > rows.length - 1);
  await reader.press(".plot", "0");
  assert.ok((await xRange(reader))[0] < 0);
});

async function boxesInAll(reader) {
  await reader.click("button", "Fit");
  return (await reader.texts(".box")).length;
}
const ends = 2;

testReport("scopes open and close, and the graph pans and zooms", "deep", async (reader, name) => {
  const { graph, tensors } = resultOf(name);
  await reader.click("button", "Collapse all");
  assert.equal(await boxesInAll(reader), 7 + ends);
  await reader.click(".box", "block3");
  await reader.find(".close", "Close /block3");
  await reader.click(".close circle");
  assert.equal(await boxesInAll(reader), 7 + ends);
  await reader.click("button", "Expand all");
  assert.equal(await boxesInAll(reader), graph.nodes.length + ends);
  await reader.click("button", "Collapse all");

  await reader.type(search, "conv400");
  await reader.press(search, "Enter");
  await assertShows(".box.selected", "conv400");
  const [, top, , height] = await viewBox(reader);
  const { x, y } = await reader.rectangle(".canvas");
  await reader.drag([x + 20, y + 20], [x + 20, y + 120]);
  assert.ok((await viewBox(reader))[1] < top);
  await reader.click(named("Zoom in"));
  assert.ok((await viewBox(reader))[3] < height);
  const map = await reader.rectangle(".minimap");
  await reader.page.mouse.click(map.x + 30, map.y + 2);
  await assertShows(".drawing", "Input", "1×4×8×8");
  assert.deepEqual(await reader.texts(".box.selected"), []);
  await reader.press(search, "Enter");
  await assertShows(".box.selected", "conv400");

  // This result is large enough to be packed, and this tensor's plots are in a later block.
  await reader.tab("Accuracy");
  await assertShows(selectedRow, "conv400");
  assertPlotted((await plotted(named("Error by channel"))).SQNR, tensors[400].by_channel.sqnr_db);
});

testReport("scopes are worked by keyboard, and in the tree", "deep#tensor=x", async (reader) => {
  await reader.click("button", "Collapse all");
  await reader.press(".canvas", "j", "j", "Enter");
  assert.equal(await boxesInAll(reader), 6 + 10 + ends);
  await reader.press(".canvas", "j", "Enter", "j");
  await assertAddress("node", "/block1/unit11/conv67");
  await reader.press(".canvas", "Backspace", "Backspace");
  assert.equal(await boxesInAll(reader), 7 + ends);
  await reader.click("button", "Tree");
  for (const text of ["block6 ", "unit69 ", "conv419"]) await reader.click(".outline button", text);
  await assertAddress("node", "/block6/unit69/conv419");
});

testReport("the search passes the model's output", "quantized", async (reader, name) => {
  await reader.type(search, "plus");
  const [found] = (await reader.texts(".graph output"))[0].split(" ");
  assert.ok(resultOf(name).outputs[0].name.startsWith("Plus") && found > 2);
  const positions = [];
  for (let turn = 0; turn <= found; turn++) {
    await reader.press(search, "Enter");
    positions.push(...(await reader.texts(".graph output")));
  }
  assert.equal(new Set(positions).size, Number(found));
  assert.equal(positions[0], positions.at(-1));
});

testReport("the search covers every subgraph", "gcrn#tab=subgraphs", async (reader, name) => {
  const layers = resultOf(name).layers.filter(({ type }) => type === "Split");
  assert.ok(new Set(layers.map(({ subgraph }) => subgraph)).size > 2);
  await reader.type(search, "split");
  for (const layer of layers) {
    await reader.page.keyboard.press("Enter");
    await assertShows(".box.selected", layer.name);
  }
});

testReport("the graph takes each colouring", "simulated", async (reader, name) => {
  const row = resultOf(name).tensors.find(({ own_sqnr_db }) => own_sqnr_db !== null);
  await reader.type(search, row.node);
  await reader.press(search, "Enter");
  await assertShows(".box.selected", `${row.own_sqnr_db.toFixed(1)} dB`);
  await reader.choose(named("Colour by"), "Accumulated error");
  await assertShows(".box.selected", `${row.sqnr_db.toFixed(1)} dB`);
  await reader.choose(named("Colour by"), "Time: target, roofline");
  await assertShows(".box.selected", "%");
  await reader.choose(named("Colour by"), "Placement");
  await reader.find(".box.selected.on-accelerator");
});

testReport("the theme follows the system until it is switched", "bare", async (reader) => {
  const red = async () =>
    (await reader.each("body", (body) => Number(getComputedStyle(body).backgroundColor.match(/\d+/)[0])))[0];
  assert.ok((await red()) < 64);
  await reader.click(named("Switch to the light theme"));
  assert.ok((await red()) > 192);
});
