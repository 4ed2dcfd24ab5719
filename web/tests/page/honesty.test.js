// The page does not mislead: pictures show the fault, counts agree, and hints fit the run.
import assert from "node:assert/strict";
import { named } from "../browser.js";
import { assertShows, eventually, panel, plotted, resultOf, testReport } from "./reports.js";

testReport("the scores that share a scale with boxes show by channel, on a named axis", "detector", async (reader) => {
  const { SQNR } = await plotted(".finding");
  assert.equal(SQNR.length, 14);
  assert.ok(SQNR.slice(0, 4).every((db) => db > 30) && SQNR.slice(4).every((db) => db > 5 && db < 15), `${SQNR}`);
  const [label] = await reader.each(".finding .plot", (plot) => plot.ariaLabel);
  assert.match(label, /axis 1 of 1×14×180/);
  const [verdict] = await reader.texts(named("Verdict"));
  assert.match(verdict, /99% of its values are 0/);
  assert.doesNotMatch(verdict, /largest part|No single layer/);
});

for (const [name, first] of Object.entries({
  faulty: /^SQNR \(dB\) by Tensor/,
  detector: /^SQNR \(dB\) by Channel.*\nShare/,
  proved: /^SQNR \(dB\) by Tensor/,
})) {
  testReport("every finding has a picture", `${name}#findings.all=1`, async (reader) => {
    const { findings } = resultOf(name);
    for (const at of findings.keys()) await reader.find(`.verdict article:nth-of-type(${at + 1}) canvas`);
    assert.match((await reader.each(".verdict .plot", (plot) => plot.ariaLabel)).join("\n"), first);
  });
}

testReport("acceleration leads with the MACs, and the node counts agree", "gcrn", async (reader, name) => {
  const { acceleration, graph } = resultOf(name);
  const { nodes, accelerated_nodes, mac_share } = acceleration;
  assert.ok(mac_share < 0.2 && accelerated_nodes / nodes > 0.8 && nodes < graph.nodes.length);
  assert.deepEqual(await reader.texts(`${named("Accelerated MACs")} strong`), [`${(100 * mac_share).toFixed(1)}%`]);
  await assertShows(named("Accelerated MACs"), `${accelerated_nodes} of ${nodes} nodes`);
  await assertShows(named("Model"), `${nodes} nodes, and ${graph.nodes.length - nodes} that`);
  assert.deepEqual(
    await reader.texts(".graph option[value='']"),
    [accelerated_nodes, nodes - accelerated_nodes].map(String),
  );
});

testReport("what nothing timed or counted is not 0", "uncounted", async (reader) => {
  await assertShows(named("Model"), "at least");
  await assertShows(`${named("Operators")} tbody tr`, "unknown");
  await reader.tab("Subgraphs");
  const cells = await reader.texts(`${named("Subgraphs")} tbody tr:first-child td`);
  assert.deepEqual(cells, ["Not offloaded", "CPU", "–", "1", "–", "–", "–", "–", "–"]);
});

testReport("runs for different devices each keep their device's name", "devices", async (reader) => {
  for (const part of ["h1", ".side-by-side", `${named("Time by layer")} .legend`, `${named("Time by layer")} thead`])
    await assertShows(part, "AM62A", "RDK-X5");
  await assertShows(".doubt", "not for the same device");
  assert.deepEqual(await reader.texts("[role=note]"), []);
  const clocks = await reader.texts(`${named("Time by layer")} option`);
  assert.ok(clocks.length > 0 && !clocks.some((label) => label.includes("float model")), `${clocks}`);
});

testReport("a finer step does not make a layer worse", "finer#errors.metric=rms_error_steps", async (reader) => {
  const tally = await reader.texts(`${named("Accuracy by layer")} .toolbar .badge`);
  assert.ok(
    tally.some((text) => text.endsWith("other step")) && !tally.some((text) => text.endsWith("worse")),
    `${tally}`,
  );
});

const hints = [
  ["artifacts", "accuracy", /--input DATA/, /--no-/],
  ["unused-samples", "accuracy", /holds no tensor values/, /--input/],
  ["deep", "summary", /made with --no-diagnose/, /--input/],
  ["detector", "performance", /made with --no-timing/, /--input/],
  ["outlier", "accuracy&tensor=last", /same for every sample/, /--input/],
  ["repaired", "performance", /Layers, slowest first/, /--no-timing|not timed/],
  ["repaired", "accuracy", /Own SQNR/, /--no-diagnose/],
];
for (const [name, tab, right, wrong] of hints) {
  testReport("hints fit how the run was made", `${name}#tab=${tab}`, async (reader) => {
    await eventually(async () => assert.match((await reader.texts(panel))[0], right));
    assert.doesNotMatch((await reader.texts(panel))[0], wrong);
  });
}

testReport("the histogram says what its last bin holds", "outlier#tab=subgraphs&tensor=y", async (reader, name) => {
  const [{ histogram, reference_range, target_range }] = resultOf(name).outputs;
  const highest = Math.max(reference_range.max, target_range.max);
  assert.ok(highest > 5 * histogram.high);
  const text = `to ${Number(highest.toPrecision(4))}`;
  await assertShows(named("Histograms"), `The last bin holds all values up ${text}`);
  await reader.press(`${named("Histograms")} .plot`, "End");
  await assertShows(".tooltip", text);
});
