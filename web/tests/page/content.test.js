// What the page shows is what result.json holds.
import assert from "node:assert/strict";
import { card, openTab, plotted } from "./browser.js";
import { activationsOf, assertPlotted, assertShows, exportedLines, resultOf, testReport } from "./reports.js";

for (const name of ["faulty", "artifacts", "later", "bare", "format-1"]) {
  testReport("every tab opens, fits 1280 pixels, and explains what it lacks", name, async (page) => {
    for (const tab of ["Subgraphs", "Accuracy", "Performance", "Model Summary"]) {
      await openTab(page, tab);
      const text = await page.getByRole("tabpanel").textContent();
      assert.ok(text.length > 100, `${tab} says only: ${text}`);
      assert.doesNotMatch(text, /\bnull\b|\[object|NaN(%| dB| [µm]s)|undefined (dB|[µm]s)/);
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), tab);
    }
  });
}

testReport("every metric can be plotted, however large, small or alike its values", "extreme", async (page) => {
  await openTab(page, "Accuracy");
  const metric = page.getByLabel("Metric", { exact: true });
  for (const label of await metric.getByRole("option").allTextContents()) {
    await metric.selectOption({ label });
    assert.ok((await plotted(page, "Along the network")).x.length > 0, label);
  }
});

testReport("the verdict comes first, and a finding leads to its layer", "faulty", async (page) => {
  const { diagnosis, findings } = resultOf("faulty");
  const [{ cause, tensor, evidence, advice }] = findings;
  await assertShows(page.getByRole("tabpanel").getByRole("region").first(), diagnosis.verdict, cause, evidence, advice);
  await card(page, "Verdict").getByRole("link", { name: tensor, exact: true }).first().click();
  await page.getByRole("tabpanel", { name: "Subgraphs" }).waitFor();
  await assertShows(page.getByLabel("Details"), tensor, evidence);
});

testReport("the plots hold the result's values", "quantized", async (page) => {
  const result = resultOf("quantized");
  const rows = activationsOf(result);
  await openTab(page, "Accuracy");
  const along = await plotted(page, "Along the network");
  assert.deepEqual(
    along["Accumulated SQNR"],
    rows.map((row) => row.sqnr_db),
  );
  assert.deepEqual(
    along["Own SQNR"],
    rows.map((row) => row.own_sqnr_db && Math.min(90, row.own_sqnr_db)),
  );
  await page.getByLabel("Metric", { exact: true }).selectOption("mse");
  assert.deepEqual(
    (await plotted(page, "Along the network")).MSE,
    rows.map((row) => row.mse || null),
  );

  const row = result.tensors.findLast((other) => other.status === "compared" && other.by_channel && other.encoding);
  await card(page, "Tensors and weights").getByRole("cell", { name: row.name, exact: true }).click();
  await openTab(page, "Subgraphs");
  const histograms = await plotted(page, "Histograms");
  assert.deepEqual(
    histograms.Float.slice(0, -1),
    row.histogram.reference.map((count) => count || null),
  );
  assert.deepEqual(
    histograms.Quantized.slice(0, -1),
    row.histogram.target.map((count) => count || null),
  );
  assertPlotted([histograms.x[0], histograms.x.at(-1)], [row.histogram.low, row.histogram.high]);
  const { dtype, scale, zero_point } = row.encoding;
  const highest = ({ uint8: 255, int8: 127 }[dtype] - (zero_point[0] ?? 0)) * scale[0];
  await assertShows(card(page, "Histograms"), `to ${Number(highest.toPrecision(4))}`);
  const scatter = await plotted(page, "Quantized against float");
  const rising = (values) => values.toSorted((a, b) => a - b);
  assertPlotted(scatter.x, rising(row.scatter.reference));
  assertPlotted(rising(scatter.Quantized), rising(row.scatter.target));
  assertPlotted((await plotted(page, "Error by channel")).SQNR, row.by_channel.sqnr_db);
  assertPlotted((await plotted(page, "Error by sample")).SQNR, row.by_sample.sqnr_db);
});

testReport("times, cycles and memory are plotted and labelled", "artifacts", async (page) => {
  const { layers } = resultOf("artifacts");
  const times = layers.map((layer) => layer.times.find(({ source }) => source === "compiler_estimate"));
  const column = (read) => times.map((timing) => (timing && read(timing)) ?? null);
  await openTab(page, "Performance");
  assert.deepEqual(
    (await plotted(page, "Time per layer"))["target, compiler estimate"],
    column((timing) => timing.time_us),
  );
  const cycles = await plotted(page, "Cycles");
  assert.deepEqual(
    cycles.Total,
    column((timing) => timing.cycles),
  );
  assert.deepEqual(
    cycles.IO,
    column((timing) => timing.io_cycles),
  );
  assert.deepEqual(
    cycles.Kernel,
    column((timing) => timing.kernel_cycles),
  );
  const kibibytes = column(({ memory_bytes }) => (memory_bytes.DDR === undefined ? null : memory_bytes.DDR / 1024));
  assert.deepEqual((await plotted(page, "Memory by level")).DDR, kibibytes);
  for (const name of ["Time per layer", "Cycles", "Memory by level"])
    await assertShows(card(page, name).locator(".badge"), "compiler estimate");
  await openTab(page, "Accuracy");
  await assertShows(page.getByRole("tabpanel"), "No samples were compared", "--input");
});

testReport("a simulation says so, and lists its fallbacks and subgraphs", "hostile", async (page) => {
  const { layers, subgraphs, acceleration } = resultOf("hostile");
  const refused = layers.find(({ placement }) => placement === "cpu");
  await assertShows(page.getByRole("note"), "Simulated");
  await assertShows(card(page, "Accelerated"), `${acceleration.accelerated_nodes} of ${acceleration.nodes} nodes`);
  await assertShows(card(page, "Fallbacks to the CPU"), refused.name, refused.reason);
  await openTab(page, "Subgraphs");
  assert.equal(subgraphs.length, 2);
  await card(page, "Subgraphs").getByRole("row").nth(2).click();
  const members = layers.filter(({ subgraph }) => subgraph === subgraphs[1].id).map(({ name }) => name);
  assert.deepEqual(await page.locator(".box .subtitle").allTextContents(), members);
});

testReport("names show as text everywhere", "hostile", async (page) => {
  const name = "</script><img src=x onerror=alert(1)>";
  for (const tab of ["Model Summary", "Subgraphs", "Performance", "Accuracy"]) {
    await openTab(page, tab);
    await assertShows(page.getByRole("tabpanel"), name);
    assert.equal(await page.locator("img").count(), 0);
  }
  const lines = await exportedLines(page, card(page, "Tensors and weights"));
  assert.ok(
    lines.some((line) => line.includes(`,"'=1+1,""a""",`)),
    "a formula is defused and quoted",
  );
});

testReport("values that this version does not know are shown", "later", async (page) => {
  await assertShows(page.getByRole("alert"), "Partial run", "the device went away");
  await assertShows(card(page, "Verdict"), "novel cause", "Some evidence.");
  await openTab(page, "Accuracy");
  await assertShows(card(page, "Tensors and weights"), "approximated", "novel flag");
});

testReport("runs are overlaid, and each change is judged", "comparison", async (page) => {
  const [baseline, other] = ["quantized", "simulated"].map((name) => activationsOf(resultOf(name)));
  const figures = (rows) => rows.map((row) => row.sqnr_db).filter((value) => value !== null);
  const overlay = await plotted(page, "Accuracy by layer");
  assert.deepEqual(
    overlay.quantized.filter((value) => value !== null),
    figures(baseline),
  );
  assert.deepEqual(
    overlay.simulated.filter((value) => value !== null),
    figures(other),
  );
  assert.ok((await plotted(page, "Time by layer")).quantized.some((time) => time > 0));

  const lines = await exportedLines(page, card(page, "Accuracy by layer"));
  const both = [...baseline.keys()].filter((at) => baseline[at].sqnr_db !== null && other[at].sqnr_db !== null);
  assert.ok(both.length > 0);
  for (const at of both) {
    const gain = other[at].sqnr_db - baseline[at].sqnr_db;
    const verdict = Math.abs(gain) < 0.5 ? "same" : gain > 0 ? "better" : "worse";
    assert.ok(
      lines.includes([baseline[at].name, baseline[at].sqnr_db, other[at].sqnr_db, gain, verdict].join(",")),
      baseline[at].name,
    );
  }
  await page.getByLabel("Run", { exact: true }).selectOption({ label: "simulated" });
  await openTab(page, "Model Summary");
  await assertShows(card(page, "Verdict"), resultOf("simulated").diagnosis.verdict);
});

testReport("a repair shows before, after, its changes and its curve", "repaired", async (page) => {
  const { before, after, changes, curve } = resultOf("repaired").repair;
  await assertShows(card(page, "Output SQNR"), `${before.sqnr_db.toFixed(1)} dB → ${after.sqnr_db.toFixed(1)} dB`);
  await assertShows(card(page, "Changes"), changes[0].description);
  const { x, Step } = await plotted(page, "Accuracy against cost");
  assert.deepEqual(
    new Set(x.map((cost, at) => `${cost} ${Step[at]}`)),
    new Set(curve.map(({ cost, sqnr_db }) => `${cost} ${sqnr_db}`)),
  );
});

testReport("steps that were taken back stay off the curve's line", "taken-back", async (page) => {
  assert.deepEqual(await plotted(page, "Accuracy against cost"), {
    x: [100, 100, 110, 120, 130, 150],
    Step: [32, 30, 31, 45, 44, null],
    "Best for its cost": [32, null, null, 45, null, null],
    Identical: [null, null, null, null, null, 1],
  });
});

testReport("the outputs' tile says that some were not compared", "later", async (page) => {
  await assertShows(card(page, "Output SQNR"), "Only 1 of 2 outputs compared");
});

testReport("layers far over their roofline are marked inside the chart", "artifacts", async (page) => {
  await openTab(page, "Performance");
  const marks = (await plotted(page, "Time per layer"))["far over its roofline"];
  const [low, high] = await card(page, "Time per layer")
    .locator(".plot")
    .evaluate(({ chart }) => [chart.scales.top.min, chart.scales.top.max]);
  assert.deepEqual(
    marks.map((mark) => mark !== null && mark > low && mark < high),
    resultOf("artifacts").layers.map((layer) => layer.over_roofline !== null),
  );
});

testReport("layers that nothing timed or counted do not add up to zero", "untimed", async (page) => {
  await openTab(page, "Subgraphs");
  const cells = await page
    .getByRole("row", { name: /Not offloaded/ })
    .locator("td")
    .allTextContents();
  assert.deepEqual(cells.slice(3), ["1", "–", "–", "–", "–", "–"]);
});

testReport("the samples that changed most show both sides' boxes on the picture", "detector", async (page) => {
  const [{ changed, target }] = resultOf("detector").tasks;
  const task = card(page, "Task: detect");
  await assertShows(task, target.toFixed(1), changed[0].name, changed[0].description);
  const sides = task.locator(".sample").first().locator(".picture");
  for (const [at, { boxes }] of [changed[0].preview.reference, changed[0].preview.target].entries()) {
    assert.equal(await sides.nth(at).locator(".box").count(), boxes.length);
    assert.equal(
      await sides
        .nth(at)
        .locator("img")
        .evaluate((image) => image.naturalWidth),
      96,
    );
  }
});

testReport("a speed finding shows its share, its change and its layers", "artifacts", async (page) => {
  const [{ evidence, advice, layers }] = resultOf("artifacts").speed_findings;
  await assertShows(card(page, "Where the time goes"), "memory", "% of the time", evidence, advice, layers[0]);
});

testReport("a proof and a rewrite are shown", "proved", async (page) => {
  const { findings, rewrites } = resultOf("proved");
  await assertShows(
    card(page, "Verdict"),
    `Proof: ${findings[0].proof.edit}`,
    "19.1 dB",
    "48.9 dB",
    rewrites[0].evidence,
  );
});
