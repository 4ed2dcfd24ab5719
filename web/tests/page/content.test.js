// What the page shows is what result.json holds.
import assert from "node:assert/strict";
import { named } from "../browser.js";
import {
  activationsOf,
  assertAddress,
  assertPlotted,
  assertShows,
  exported,
  panel,
  plotted,
  records,
  resultOf,
  testReport,
} from "./reports.js";

testReport(
  "every metric can be plotted, however large, small or alike its values",
  "extreme#tab=accuracy",
  async (reader) => {
    const labels = await reader.texts(`${named("Metric")} option`);
    assert.ok(labels.includes("Median error"));
    for (const label of labels) {
      await reader.choose(named("Metric"), label);
      assert.ok((await plotted(named("Along the network"))).x.length > 0, label);
    }
  },
);

testReport("a finding leads to its layer", "faulty", async (reader, name) => {
  const { diagnosis, findings } = resultOf(name);
  const [{ cause, tensor, evidence, advice }] = findings;
  await assertShows(named("Verdict"), diagnosis.verdict, cause, evidence, advice);
  await reader.click(".finding h3 a", tensor);
  await assertAddress("tab", "subgraphs");
  await assertShows(named("Details"), tensor, evidence);
});

testReport("the plots hold the result's values", "quantized#tab=accuracy", async (reader, name) => {
  const result = resultOf(name);
  const rows = activationsOf(result);
  const along = await plotted(named("Along the network"));
  assert.deepEqual(
    along.Accumulated,
    rows.map((row) => row.sqnr_db),
  );
  assert.deepEqual(
    along["Own SQNR"],
    rows.map((row) => row.own_sqnr_db && Math.min(90, row.own_sqnr_db)),
  );
  await reader.choose(named("Metric"), "MSE");
  assert.deepEqual(
    (await plotted(named("Along the network"))).MSE,
    rows.map((row) => row.mse || null),
  );

  const row = result.tensors.findLast((other) => other.status === "compared" && other.by_channel && other.encoding);
  await reader.click(`tbody td[title=${JSON.stringify(row.name)}]`);
  await reader.tab("Subgraphs");
  const histograms = await plotted(named("Histograms"));
  const counts = (side) => row.histogram[side].map((count) => count || null);
  assert.deepEqual(histograms.Float.slice(0, -1), counts("reference"));
  assert.deepEqual(histograms.Target.slice(0, -1), counts("target"));
  assertPlotted([histograms.x[0], histograms.x.at(-1)], [row.histogram.low, row.histogram.high]);
  const { dtype, scale, zero_point } = row.encoding;
  const highest = ({ uint8: 255, int8: 127 }[dtype] - (zero_point[0] ?? 0)) * scale[0];
  await assertShows(named("Histograms"), `to ${Number(highest.toPrecision(4)).toLocaleString("en-US")}`);
  const scatter = await plotted(named("Target against float"));
  const rising = (values) => values.toSorted((a, b) => a - b);
  assertPlotted(scatter.x, rising(row.scatter.reference));
  assertPlotted(rising(scatter.Target), rising(row.scatter.target));
  const sum = (values) => values.reduce((a, b) => a + b);
  const mean = sum(scatter.x) / scatter.x.length;
  const unexplained =
    sum(scatter.x.map((x, at) => (scatter.Target[at] - x) ** 2)) / sum(scatter.x.map((x) => (x - mean) ** 2));
  await assertShows(named("Target against float"), `R² ${(1 - unexplained).toFixed(5)}`);
  assertPlotted((await plotted(named("Error by channel"))).SQNR, row.by_channel.sqnr_db);
  assertPlotted((await plotted(named("Error by sample"))).SQNR, row.by_sample.sqnr_db);
});

testReport(
  "the header names the build, and times, cycles and memory are plotted and labelled",
  "artifacts#tab=performance",
  async (reader, name) => {
    const { layers, speed_findings } = resultOf(name);
    await assertShows("h1", "detection · AM62A · TIDL 10.0.2");
    const [{ evidence, advice }] = speed_findings;
    await assertShows(named("Where the time goes"), "memory", "% of the time", evidence, advice);
    const times = layers.map((layer) => layer.times.find(({ source }) => source === "compiler_estimate"));
    const column = (read) => times.map((timing) => (timing && read(timing)) ?? null);
    const perLayer = await plotted(named("Time per layer"));
    assert.deepEqual(
      perLayer["target, compiler estimate"],
      column((timing) => timing.time_us),
    );
    const cycles = await plotted(named("Cycles"));
    for (const [label, field] of Object.entries({ Total: "cycles", IO: "io_cycles", Kernel: "kernel_cycles" }))
      assert.deepEqual(
        cycles[label],
        column((timing) => timing[field]),
      );
    const kibibytes = column(({ memory_bytes }) => (memory_bytes.DDR === undefined ? null : memory_bytes.DDR / 1024));
    assert.deepEqual((await plotted(named("Memory by level"))).DDR, kibibytes);
    for (const card of ["Time per layer", "Cycles", "Memory by level"])
      await assertShows(`${named(card)} .badge`, "compiler estimate");
    const [{ min, max }] = await reader.each(`${named("Time per layer")} .plot`, ({ chart }) => ({
      min: chart.scales.top.min,
      max: chart.scales.top.max,
    }));
    assert.deepEqual(
      perLayer["far over its roofline"].map((mark) => mark !== null && mark > min && mark < max),
      layers.map((layer) => layer.over_roofline !== null),
    );
  },
);

testReport("a simulation says so, and lists its fallbacks and subgraphs", "hostile", async (reader, name) => {
  const { layers, subgraphs } = resultOf(name);
  const refused = layers.find(({ placement }) => placement === "cpu");
  await assertShows("[role=note]", "Simulated");
  await assertShows(named("Where the time goes"), refused.name, refused.reason);
  assert.deepEqual(await reader.texts(`${named("Other nodes")} option`), ["1", "__proto__ (Softsign)"]);
  assert.equal((await reader.texts(`${named("Accelerated nodes")} option`)).length, 1 + 4);
  await reader.choose(named("Other nodes"), "__proto__");
  await assertAddress("node", "__proto__");
  await reader.tab("Subgraphs");
  await reader.click("tbody tr", subgraphs[1].name);
  const members = layers.filter(({ subgraph }) => subgraph === subgraphs[1].id).map((layer) => layer.name);
  assert.deepEqual(await reader.texts(".box .subtitle"), members);
});

testReport("names show as text everywhere", "hostile", async (reader) => {
  for (const tab of ["Model Summary", "Subgraphs", "Performance", "Accuracy"]) {
    await reader.tab(tab);
    await assertShows(panel, "onerror=alert(1)>");
    assert.deepEqual(await reader.texts("img"), []);
  }
  const { lines } = await exported("Tensors and weights");
  assert.ok(
    lines.some((line) => line.includes(`,"'=1+1,""a""",`)),
    "a formula is defused and quoted",
  );
});

testReport("values that this version does not know are shown", "later", async (reader) => {
  await assertShows("[role=alert]", "Partial run", "the device went away");
  await assertShows(named("Verdict"), "novel cause", "Some evidence.");
  await assertShows(named("Output SQNR"), "Only 1 of 2 outputs compared");
  await reader.tab("Accuracy");
  await assertShows(named("Tensors and weights"), "approximated", "novel flag");
});

testReport(
  "runs are overlaid, and each change is judged and exported with its meaning",
  "comparison",
  async (reader) => {
    const [baseline, other] = ["quantized", "simulated"].map((name) => activationsOf(resultOf(name)));
    const given = (values) => values.filter((value) => value !== null);
    const overlay = await plotted(named("Accuracy by layer"));
    assert.deepEqual(given(overlay.quantized), given(baseline.map((row) => row.sqnr_db)));
    assert.deepEqual(given(overlay["simulated (generic)"]), given(other.map((row) => row.sqnr_db)));
    assert.ok((await plotted(named("Time by layer"))).quantized.some((time) => time > 0));

    const { name, lines } = await exported("Accuracy by layer");
    assert.equal(name, "SQNR-simulated-against-quantized.csv");
    assert.equal(
      lines[0],
      'name,"SQNR (dB) in quantized, baseline",SQNR (dB) in simulated (generic),gain (dB) of simulated over quantized,change',
    );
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
    await reader.click(".side-by-side button", "simulated");
    await reader.tab("Model Summary");
    await assertShows(named("Verdict"), resultOf("simulated").diagnosis.verdict);
  },
);

for (const [name, tensor, text] of [
  ["quantized", "Input3", "exact"],
  ["faulty", "square", "NaN"],
]) {
  testReport(`an export says ${text}`, `${name}#tab=accuracy&tensors.filter=${tensor}`, async () => {
    assert.equal(records((await exported("Tensors and weights")).lines)[0].sqnr_db, text);
  });
}

testReport("top-1 is in Compare, Accuracy and Details", "comparison", async (reader) => {
  const [{ name, top1_agreement }] = resultOf("quantized").outputs;
  const text = `${(100 * top1_agreement).toFixed(1)}%`;
  await assertShows(".side-by-side tr", `Top-1 agreement${text}`);
  await reader.choose(`${named("Accuracy by layer")} select`, "Top-1 agreement");
  await reader.click(`${named("Accuracy by layer")} tbody tr`, name);
  await reader.tab("Accuracy");
  await assertShows("th", "Top-1 agreement");
  await assertShows(named("Details"), `Top-1 agreement${text}`);
});

testReport("the samples that changed most show both sides' boxes on the picture", "detector", async (reader, name) => {
  const [{ changed, target }] = resultOf(name).tasks;
  await assertShows(named("Task: detect"), target.toFixed(1), changed[0].name, changed[0].description);
  const read = (side) => [side.querySelectorAll(".box").length, side.querySelector("img").naturalWidth];
  const { reference: before, target: after } = changed[0].preview;
  assert.deepEqual(await reader.each(".sample:first-child .picture", read), [
    [before.boxes.length, 96],
    [after.boxes.length, 96],
  ]);
});

testReport("a proof, a rewrite and each flag are explained", "proved", async (reader, name) => {
  const { rewrites } = resultOf(name);
  await assertShows(named("Verdict"), "proved: 19.1 dB → 48.9 dB", rewrites[0].evidence);
  await reader.tab("Accuracy");
  await assertShows("details", "not dequantizedThe dump holds integer codes", "missing samplesThe target has no value");
});
