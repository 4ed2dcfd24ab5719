import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import {
  accuracyMeasures,
  haveOneDevice,
  haveOneFloatModel,
  labelAmong,
  mergedOrder,
  timeMeasures,
} from "../data/comparison";
import { causeText, count, none, percent } from "../data/format";
import { whyNoAccuracy, whyNoTimes } from "../data/hints";
import { top1Metrics } from "../data/metrics";
import { judgedOutputs, worstOutput } from "../data/outputs";
import type { Run } from "../data/run";
import { accelerationOf } from "../data/size";
import { judgedTasks, metricName, scoreText } from "../data/tasks";
import { clockOf } from "../data/timing";
import { update } from "../store";
import { useChoice } from "../ui/controls";
import { Card } from "../ui/parts";
import { useView } from "../view";
import { Overlay } from "./Overlay";

type Line = [label: string, value: string | undefined | null | false];

function linesOf({ result, modelName }: Run): Line[] {
  const { run, tasks, findings, samples, device, compiler, total_times } = result;
  const [finding] = findings;
  const acceleration = accelerationOf(result);
  const top1 = top1Metrics.map(({ key, label }): Line => {
    const shares = judgedOutputs(result).flatMap((row) => row[key] ?? []);
    return [label, shares.length > 0 && percent(Math.min(...shares))];
  });
  return [
    ["Model", modelName],
    ["Device", [device, compiler, run.simulated && "simulated"].filter(Boolean).join(", ")],
    ["Samples", samples ? count(samples) + (run.partial ? ", of a partial run" : "") : undefined],
    ...judgedTasks(result).map(
      (task): Line => [
        metricName(task) + (tasks.length > 1 ? ` of ${task.outputs[0]}` : ""),
        scoreText(task, task.target),
      ],
    ),
    ["Worst output's SQNR", samples ? worstOutput(result).text : undefined],
    ...top1,
    [acceleration?.label ?? "", acceleration?.value],
    ...total_times
      .filter(({ side }) => side !== "reference")
      .map((total): Line => [`Time: ${clockOf(total).label}`, clockOf(total).format(total[clockOf(total).field])]),
    ["First finding", finding && `${causeText(finding.cause)}${finding.tensor ? ` at ${finding.tensor}` : ""}`],
    ["Failed gates", result.gates.flatMap(({ name, passed }) => (passed ? [] : [name])).join(", ")],
  ];
}

/** A column for each run, and a line for each figure that any of them has. */
function SideBySide(): VNode {
  const { runs, run: shown } = useView();
  const columns = runs.map((run) => new Map(linesOf(run).filter(([, value]) => value)));
  const labels = mergedOrder(columns.map((column) => [...column.keys()]));
  return (
    <div class="table">
      <table class="side-by-side">
        <thead>
          <tr>
            <td />
            {runs.map((run) => (
              <th key={run.index}>
                <button type="button" aria-pressed={run === shown} onClick={() => update({ run: String(run.index) })}>
                  {run.label}
                </button>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {labels.map((label) => (
            <tr key={label}>
              <th scope="row">{label}</th>
              {runs.map(({ index }) => (
                <td key={index}>{columns[index]?.get(label) ?? none}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export function Compare(): VNode {
  const { runs, run } = useView();
  const options = runs.map((each) => ({ key: String(each.index), label: labelAmong(each, runs), run: each }));
  const [baseline, baselineChoice] = useChoice("baseline", "Baseline", options);
  const others = options.filter(({ key }) => key !== baseline?.key);
  const [other, otherChoice] = useChoice("other", "Compared with", others);
  const pair = { baseline: baseline?.run ?? run, other: other?.run ?? run };
  const doubts = [
    !haveOneDevice(runs) &&
      "These runs are not for the same device, so a change in time or placement is not the model's alone.",
    !haveOneFloatModel(runs) && "These runs have different float models. Layers are matched by name alone.",
    new Set(runs.map(({ result }) => result.samples).filter(Boolean)).size > 1 &&
      "These runs rest on different numbers of samples, which can itself change the figures.",
  ];
  return (
    <>
      <Card title="Runs" help="The other tabs show one run: click its name.">
        <SideBySide />
        {doubts.filter(Boolean).map((doubt) => (
          <p key={doubt} class="doubt">
            {doubt}
          </p>
        ))}
      </Card>
      <div class="toolbar">
        {baselineChoice}
        {otherChoice}
      </div>
      <Overlay
        id="errors"
        title="Accuracy by layer"
        measures={useMemo(() => accuracyMeasures(runs), [runs])}
        {...pair}
        whyMissing={whyNoAccuracy(pair.baseline.result)}
      />
      <Overlay
        id="times"
        title="Time by layer"
        measures={useMemo(() => timeMeasures(runs), [runs])}
        {...pair}
        whyMissing={whyNoTimes(pair.baseline.result)}
      />
    </>
  );
}
