// The Repair tab.
import assert from "node:assert/strict";
import { named } from "../browser.js";
import { assertAddress, assertShows, plotted, resultOf, testReport } from "./reports.js";

testReport("a repair shows before, after, its changes and its curve", "repaired", async (_, name) => {
  const { before, after, changes, curve } = resultOf(name).repair;
  await assertShows(named("Output SQNR"), `${before.sqnr_db.toFixed(1)} dB → ${after.sqnr_db.toFixed(1)} dB`);
  await assertShows(named("Changes"), changes[0].description);
  const { x, Step } = await plotted(named("Accuracy against cost"));
  assert.deepEqual(
    new Set(x.map((cost, at) => `${cost} ${Step[at]}`)),
    new Set(curve.map(({ cost, sqnr_db }) => `${cost} ${sqnr_db}`)),
  );
});

testReport("steps that were taken back stay off the curve's line", "taken-back", async () => {
  assert.deepEqual(await plotted(named("Accuracy against cost")), {
    x: [100, 100, 110, 120, 130, 150],
    Step: [32, 30, 31, 45, 44, null],
    "Best for its cost": [32, null, null, 45, null, null],
    Identical: [null, null, null, null, null, 1],
  });
});

testReport(
  "a repair for a task shows its gains and steps in that metric",
  "detector-repaired",
  async (reader, name) => {
    const { changes, curve } = resultOf(name).repair;
    await assertShows(named("Goal"), "a drop in mAP of at most 3");
    await assertShows(named("Changes"), "Gain (mAP)", `+${changes[0].gain.toFixed(2)}`, changes[0].description);
    assert.deepEqual(
      new Set((await plotted(named("Accuracy against cost"))).Step),
      new Set(curve.map(({ drop }) => drop)),
    );
    await reader.click(`${named("Changes")} a`);
    await assertAddress("tensor", changes[0].tensor);
  },
);
