// The page can be worked with the mouse and with the keyboard.
import assert from "node:assert/strict";
import { card, openTab, plotted } from "./browser.js";
import {
  activationsOf,
  assertPlotted,
  assertSelected,
  assertShows,
  exportedLines,
  resultOf,
  settle,
  testReport,
} from "./reports.js";

async function viewBox(page) {
  await settle(page);
  return (await page.locator(".drawing").getAttribute("viewBox")).split(" ").map(Number);
}

testReport("the selection carries across tabs, reloads and the back button", "quantized", async (page) => {
  const node = resultOf("quantized").graph.nodes.find(({ op }) => op === "MaxPool");
  await page.getByRole("button", { name: "Fit" }).click();
  await page.locator(".box", { hasText: node.name }).first().click();
  await assertSelected(page, "node", node.name);
  await assertShows(page.getByLabel("Details"), node.name, "kernel_shape", node.attributes.kernel_shape);
  await openTab(page, "Accuracy");
  await page.reload();
  await assertShows(page.locator("tr[aria-current=true]"), node.outputs[0]);
  await page.goBack();
  await assertShows(page.locator(".box.selected"), node.name);
});

testReport("the table sorts, filters and exports", "quantized", async (page) => {
  const { inputs, tensors, weights } = resultOf("quantized");
  const rows = [...inputs, ...tensors, ...weights];
  await openTab(page, "Accuracy");
  const table = card(page, "Tensors and weights");
  assert.equal((await exportedLines(page, table)).length, new Set(rows.map(({ name }) => name)).size + 1);
  await table.getByRole("button", { name: "SQNR (dB)", exact: true }).click();
  const [worst] = rows.filter((row) => row.sqnr_db !== null).sort((a, b) => a.sqnr_db - b.sqnr_db);
  await assertShows(table.getByRole("row").nth(1), worst.name, worst.sqnr_db.toFixed(1));
  await table.getByLabel("Filter").fill("maxpool");
  const [header, ...lines] = (await exportedLines(page, table)).map((line) => line.split(","));
  const exported = Object.fromEntries(
    lines.map((cells) => [cells[header.indexOf("name")], Number(cells[header.indexOf("sqnr_db")])]),
  );
  const pools = tensors.filter(({ op }) => op === "MaxPool");
  assert.deepEqual(exported, Object.fromEntries(pools.map((row) => [row.name, row.sqnr_db ?? 0])));
});

testReport("the keyboard reaches tabs, rows and nodes", "quantized", async (page) => {
  const { graph } = resultOf("quantized");
  const rows = activationsOf(resultOf("quantized"));
  await page.getByRole("tab", { name: "Model Summary" }).press("ArrowRight");
  await page.getByRole("tab", { name: "Subgraphs", selected: true }).press("ArrowRight");
  await card(page, "Tensors and weights").getByRole("table").press("Home");
  await assertSelected(page, "tensor", rows[0].name);
  await page.keyboard.press("ArrowDown");
  await assertSelected(page, "tensor", rows[1].name);
  await page.keyboard.press("ArrowUp");
  await openTab(page, "Model Summary");
  await page.getByRole("application").press("j");
  await assertSelected(page, "node", graph.nodes[0].name);
});

testReport("a chart selects, zooms and hides a series", "quantized", async (page) => {
  const rows = activationsOf(resultOf("quantized"));
  await openTab(page, "Accuracy");
  const chart = card(page, "Along the network");
  const state = async () => {
    await settle(page);
    return chart.locator(".plot").evaluate(({ chart }) => ({ max: chart.scales.x.max, shown: chart.series[1].show }));
  };
  await settle(page);
  const { x, y, width } = await chart.locator(".u-over").boundingBox();
  await page.mouse.move(x + width - 4, y + 50, { steps: 2 });
  await settle(page);
  await page.mouse.click(x + width - 4, y + 50);
  await assertSelected(page, "tensor", rows.at(-1).name);
  await page.mouse.move(x + 10, y + 50);
  await page.mouse.down();
  await page.mouse.move(x + width / 2, y + 50, { steps: 3 });
  await page.mouse.up();
  assert.ok((await state()).max < rows.length / 2);
  await page.mouse.dblclick(x + width / 2, y + 50);
  assert.ok((await state()).max > rows.length - 1);
  await chart.getByRole("button", { name: "Accumulated SQNR" }).click();
  assert.equal((await state()).shown, false);
});

testReport("scopes open and close, and the graph pans and zooms", "deep", async (page) => {
  const { graph, tensors } = resultOf("deep");
  const boxes = async () => {
    await page.getByRole("button", { name: "Fit" }).click();
    await settle(page);
    return page.locator(".box").count();
  };
  const ends = 2;
  await page.getByRole("button", { name: "Collapse all" }).click();
  assert.equal(await boxes(), 7 + ends);
  await page.locator(".box", { hasText: "block3" }).click();
  assert.equal(await boxes(), 6 + 10 + ends);
  await page.getByRole("button", { name: "Expand all" }).click();
  assert.equal(await boxes(), graph.nodes.length + ends);
  await page.getByRole("button", { name: "Collapse all" }).click();

  await page.getByLabel("Search the graph").fill("conv400");
  await page.keyboard.press("Enter");
  await assertShows(page.locator(".box.selected"), "conv400");
  const [, top, , height] = await viewBox(page);
  const { x, y } = await page.getByRole("application").boundingBox();
  await page.mouse.move(x + 20, y + 20);
  await page.mouse.down();
  await page.mouse.move(x + 20, y + 120);
  await page.mouse.up();
  assert.ok((await viewBox(page))[1] < top);
  await page.getByRole("button", { name: "Zoom in" }).click();
  assert.ok((await viewBox(page))[3] < height);
  await page.locator(".minimap").click({ position: { x: 30, y: 2 } });
  await assertShows(page.locator(".drawing"), "Input", "1×4×8×8");

  // This result is large enough to be packed, and this tensor's plots are in a later block.
  await openTab(page, "Accuracy");
  await assertShows(page.locator("tr[aria-current=true]"), "conv400");
  assertPlotted((await plotted(page, "Error by channel")).SQNR, tensors[400].by_channel.sqnr_db);
});

testReport("the graph takes each colouring", "simulated", async (page) => {
  const row = resultOf("simulated").tensors.find(({ own_sqnr_db }) => own_sqnr_db !== null);
  await page.getByLabel("Search the graph").fill(row.node);
  await page.keyboard.press("Enter");
  const box = page.locator(".box.selected");
  await assertShows(box, `${row.own_sqnr_db.toFixed(1)} dB`);
  await page.getByLabel("Colour by").selectOption("sqnr_db");
  await assertShows(box, `${row.sqnr_db.toFixed(1)} dB`);
  await page.getByLabel("Colour by").selectOption({ label: "Time: target, roofline" });
  await assertShows(box, "%");
  await page.getByLabel("Colour by").selectOption("placement");
  assert.match(await box.getAttribute("class"), /on-accelerator/);
});

testReport(
  "the theme follows the system until it is switched",
  "quantized",
  async (page) => {
    const red = () => page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]));
    assert.ok((await red()) < 64);
    await page.getByRole("button", { name: "Switch to the light theme" }).click();
    assert.ok((await red()) > 192);
  },
  { colorScheme: "dark" },
);
