// What the page reads out of results.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import {
  accuracyMeasures,
  byChange,
  difference,
  labelAmong,
  mergedOrder,
  timeMeasures,
} from "../../src/data/comparison.ts";
import { whyNoAccuracy, whyNoDiagnosis, whyNoSampleCurve, whyNoTimes } from "../../src/data/hints.ts";
import { completed } from "../../src/data/load.ts";
import { figureOrNaN, flagMeaning } from "../../src/data/metrics.ts";
import { worstOutput } from "../../src/data/outputs.ts";
import { picturesOf, sliceOf } from "../../src/data/pictures.ts";
import { stepsOf, yardstickOf } from "../../src/data/repair.ts";
import { makeRuns } from "../../src/data/run.ts";
import { accelerationOf, macsText, nodesText } from "../../src/data/size.ts";
import { leadingTask } from "../../src/data/tasks.ts";
import { clocksOf } from "../../src/data/timing.ts";

const runsOf = (...results) => makeRuns(results.map(completed));
const row = (name, more) => ({ name, status: "compared", ...more });

function judged(measures, key, runs, name) {
  const measure = measures.find((each) => each.key === key);
  return difference(measure, ...runs.map((run) => measure.read(run).get(name))).verdict;
}

test("an output's figures reach its row among the tensors", () => {
  const [run] = runsOf({
    tensors: [row("y", { own_sqnr_db: 40 })],
    outputs: [row("y", { own_sqnr_db: null, top1_agreement: 0.5 })],
  });
  assert.deepEqual(
    run.activations.map((each) => [each.own_sqnr_db, each.top1_agreement]),
    [[40, 0.5]],
  );
});

test("each row of a shared weight can be selected", () => {
  const [run] = runsOf({ weights: [row("w", { node: "a" }), row("w", { node: "b" })] });
  for (const weight of run.result.weights) assert.equal(run.placeOf(run.selectionOfRow(weight)).row, weight);
});

test("exact, NaN and missing figures stay apart", () => {
  const rows = [
    row("a", { status: "identical" }),
    row("b", { flags: ["non_finite"] }),
    row("c", { status: "unpaired" }),
  ];
  const { outputs } = completed({ outputs: rows });
  assert.deepEqual(
    outputs.map((each) => figureOrNaN(each, "sqnr_db")),
    [Infinity, Number.NaN, null],
  );
  assert.equal(worstOutput(completed({ outputs })).text, "NaN or Inf");
  assert.equal(worstOutput(completed({ outputs: [rows[0], rows[2]] })).text, "partly compared");
});

test("every flag that the program sets is explained", () => {
  const header = readFileSync(new URL("../../../src/stats/figures.h", import.meta.url), "utf8");
  const flags = /LAYERSCOPE_ENUM\(Flag,([^)]*)\)/.exec(header)[1].match(/\w+/g);
  assert.ok(flags.length >= 10);
  assert.deepEqual(
    flags.filter((flag) => !flagMeaning(flag)),
    [],
  );
});

test("a change is judged in its metric's direction, and steps only against equal steps", () => {
  const tensor = (sqnr_db, cosine, rms_error_steps, step) => ({
    tensors: [row("t", { sqnr_db, cosine, rms_error_steps, encoding: { scale: [step] } })],
  });
  const verdicts = (...results) => {
    const runs = runsOf(...results);
    return ["sqnr_db", "cosine", "rms_error_steps"].map((key) => judged(accuracyMeasures(runs), key, runs, "t"));
  };
  assert.deepEqual(verdicts(tensor(30, 0.999, 1, 0.5), tensor(40, 0.9999, 50, 0.002)), [
    "better",
    "better",
    "other step",
  ]);
  assert.deepEqual(verdicts(tensor(30, 0.999, 1, 0.5), tensor(29.8, 0.99, 2, 0.5)), ["same", "worse", "worse"]);
  const broken = { tensors: [row("t", { target_non_finite: 1 })] };
  assert.deepEqual(verdicts(tensor(30, 0.999, 1, 0.5), broken), ["worse", "worse", "worse"]);
});

test("the noise of timings is neither judged nor ranked", () => {
  const timed = (time_us, spread_us, sha256 = "one") => ({
    run: { models: [{ role: "reference", path: "m", sha256 }] },
    layers: [
      {
        name: "l",
        times: ["target", "reference"].map((side) => ({ source: "measured", side, time_us, spread_us, on_host: true })),
      },
    ],
  });
  const verdict = (...results) => {
    const runs = runsOf(...results);
    const measures = timeMeasures(runs);
    assert.equal(measures.length, 1);
    return judged(measures, measures[0].key, runs, "l");
  };
  assert.equal(verdict(timed(100, 1), timed(115, 1)), "same");
  assert.equal(verdict(timed(100, 30), timed(150, 30)), "same");
  assert.equal(verdict(timed(2, 0), timed(4, 0)), "same");
  assert.equal(verdict(timed(100, 1), timed(150, 1)), "worse");
  assert.equal(timeMeasures(runsOf(timed(1, 0), timed(1, 0, "another"))).length, 2);
  const entries = [
    ["same", 1],
    ["only in one", null],
    ["same", 9],
    ["worse", -2],
    ["better", 3],
  ];
  assert.deepEqual(
    byChange(entries.map(([verdict, gain]) => ({ verdict, gain }))).map(({ gain }) => gain),
    [3, -2, 1, 9, null],
  );
});

test("runs are merged in order, and named with their devices where those differ", () => {
  assert.deepEqual(
    mergedOrder([
      ["a", "c"],
      ["a", "b", "c", "d"],
    ]),
    ["a", "b", "c", "d"],
  );
  const labels = (...devices) =>
    runsOf(...devices.map((device, at) => ({ label: `r${at}`, device }))).map((run, _, runs) => labelAmong(run, runs));
  assert.deepEqual(labels("A", "B"), ["r0 (A)", "r1 (B)"]);
  assert.deepEqual(labels("A", "A"), ["r0", "r1"]);
});

test("the clock that says most about the device comes first", () => {
  const times = [{ source: "measured", on_host: true }, { source: "roofline" }, { source: "compiler_estimate" }];
  const { layers } = completed({ layers: [{ name: "l", times: times.map((timing) => ({ ...timing, time_us: 1 })) }] });
  assert.deepEqual(
    clocksOf(layers).map(({ origin }) => origin),
    ["compiler estimate", "roofline", "measured on the host"],
  );
});

test("the leading task lost most, and a guess does not count beside the user's metric", () => {
  const guess = { kind: "classify", inferred: true, drop: 9 };
  assert.equal(leadingTask({ tasks: [{ kind: "detect", drop: 1 }, guess] }), guess);
  assert.equal(leadingTask({ tasks: [guess, { kind: "custom", drop: 1 }] }).kind, "custom");
});

test("a hint names no flag that the run had, and blames none that it lacked", () => {
  const made = (options, more) => completed({ run: { options }, ...more });
  assert.match(whyNoAccuracy(made({})), /--input/);
  assert.doesNotMatch(whyNoAccuracy(made({ "samples.inputs": "x" })), /--input/);
  assert.match(whyNoTimes(made({ timing: "false" })), /--no-timing/);
  assert.doesNotMatch(whyNoTimes(made({})), /--no-timing/);
  assert.match(whyNoDiagnosis(made({ diagnose: "false" }, { samples: 1 })), /--no-diagnose/);
  assert.doesNotMatch(whyNoDiagnosis(completed({ run: { command: "fix" }, samples: 1 })), /--no-diagnose/);
});

test("a tensor that has a worst sample is not said to have no sample's SQNR", () => {
  assert.match(whyNoSampleCurve({ worst_sample: { index: 3, sqnr_db: -4.5 } }, false), /worst sample/);
  assert.match(whyNoSampleCurve({}, false), /No single sample/);
});

test("sizes say what was not counted", () => {
  const graph = { nodes: [{}, {}, { macs_unknown: true }] };
  assert.deepEqual(
    [macsText(0, []), macsText(2000, []), macsText(2000, graph.nodes)],
    [undefined, "2 k", "at least 2 k"],
  );
  const acceleration = { nodes: 2, accelerated_nodes: 1 };
  assert.equal(accelerationOf({ graph, acceleration }).value, "1 of 2");
  assert.equal(accelerationOf({ graph, acceleration: { ...acceleration, mac_share: 0.16 } }).value, "16.0%");
  assert.match(nodesText({ graph, acceleration }), /^2 nodes, and 1 that/);
});

test("each finding gets the picture that shows it", () => {
  const joined = (channel_axis) =>
    runsOf({
      graph: { nodes: [{ name: "join", inputs: ["boxes", "scores"], outputs: ["y"], attributes: { axis: "-2" } }] },
      tensors: [
        row("boxes", { shape: [1, 4, 9] }),
        row("scores", { shape: [1, 10, 9] }),
        row("y", { shape: [1, 14, 9], channel_axis, plots_at: [0, 0] }),
      ],
      weights: [
        ["w", 3],
        ["even", 19],
      ].map(([name, worst]) => row(name, { sqnr_db: 20, worst_channel: { sqnr_db: worst }, plots_at: [0, 1] })),
    })[0];
  const first = (finding, axis = 1) =>
    picturesOf(joined(axis), { tensor: "y", ...finding }).map(({ row, plot }) => `${row.name} ${plot}`)[0];
  assert.deepEqual(sliceOf(joined(1), { tensor: "y", slice: "scores" }), { axis: 1, first: 4, count: 10 });
  assert.equal(first({ cause: "resolution", slice: "scores" }), "y by_channel");
  assert.equal(first({ cause: "resolution", slice: "scores" }, 2), "y scatter");
  assert.equal(first({ cause: "clipping" }), "y histogram");
  assert.equal(first({ cause: "weights", weight: "w" }), "w by_channel");
  assert.equal(first({ cause: "weights", weight: "even" }), "even scatter");
  assert.equal(first({ cause: "mismatch" }), "y scatter");
  assert.equal(first({ cause: "runtime" }), undefined);
});

test("a repair's steps are judged by its goal's own figure", () => {
  const curve = [
    { cost: 100, sqnr_db: 36, drop: 16 },
    { cost: 105, sqnr_db: 45, drop: 15.9 },
    { cost: 102, sqnr_db: 35, drop: 1 },
  ];
  const best = (goal) =>
    stepsOf({ curve }, yardstickOf({ curve, ...goal })).flatMap((step) => (step.isBest ? [step.value] : []));
  assert.deepEqual(best({ max_drop: 2 }), [16, 1]);
  assert.deepEqual(best({ min_sqnr_db: 40 }), [36, 45]);
});
