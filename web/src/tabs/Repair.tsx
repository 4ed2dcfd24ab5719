import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { countOf, decibels, fixed, number, percent, words } from "../data/format";
import { type Step, stepsOf, yardstickOf } from "../data/repair";
import type { Change, Figure, Repair as RepairData, RepairPoint, Result } from "../data/result";
import { selectionOf } from "../data/run";
import { judgedTasks } from "../data/tasks";
import { FindingList } from "../summary/Findings";
import { Notes } from "../summary/Notes";
import { Chart } from "../ui/Chart";
import { numberColumn } from "../ui/columns";
import { NameLink } from "../ui/controls";
import { Prose } from "../ui/Prose";
import { Badge, Card, Missing, Tile } from "../ui/parts";
import type { Plot, Series } from "../ui/plot";
import { type Column, Table } from "../ui/Table";
import { useView } from "../view";

/** With several tasks, each figure is of the one that lost most there. */
function metricOf(result: Result): string {
  const [task, ...others] = judgedTasks(result);
  return task && others.length === 0 ? task.metric : "the worst task's metric";
}

function curvePlot(repair: RepairData, metric: string): Plot & { chosen: number; higherIsBetter: boolean } {
  const yardstick = yardstickOf(repair, metric);
  const { label, goal, format, higherIsBetter } = yardstick;
  const steps = stepsOf(repair, yardstick);
  const where = (test: (step: Step) => boolean): Figure[] => steps.map((step) => (test(step) ? step.value : null));
  const [best, worst] = higherIsBetter ? [Infinity, -Infinity] : [-Infinity, Infinity];
  const series: Series[] = [
    { label: "Step", values: where(() => true), colour: 6, style: "points", format },
    { label: "Best for its cost", values: where(({ isBest }) => isBest), colour: 0, style: "line", format },
    { label: "Identical", values: where(({ value }) => value === best), colour: 2, style: "top" },
    {
      label: "NaN or Inf",
      values: where(({ value }) => value === worst),
      colour: 3,
      style: higherIsBetter ? "bottom" : "top",
    },
  ];
  return {
    x: steps.map(({ point }) => point.cost),
    xLabel: `Cost (${repair.cost_unit})`,
    yLabel: label,
    series: series.filter(({ values }, at) => at === 0 || values.some((value) => value != null)),
    marks: [
      { axis: "x", at: repair.after.cost, label: "chosen" },
      ...(goal == null ? [] : [{ axis: "y" as const, at: goal, label: "goal" }]),
    ],
    nameAt: (at) => `${steps[at]?.point.label}, cost ${number(steps[at]?.point.cost)}`,
    chosen: steps.findIndex(({ isChosen }) => isChosen),
    higherIsBetter,
  };
}

function ChangeLink({ change, text }: { change: Change; text: string }): VNode {
  const target = selectionOf(change);
  const others = change.tensors?.slice(1) ?? [];
  return (
    <>
      {target && <NameLink to={target} tab="subgraphs" text={text} />}
      {others.length > 0 && (
        <span class="help" title={others.join("\n")}>
          {" "}
          and {others.length} more
        </span>
      )}
    </>
  );
}

function changeColumns({ gain_unit = "dB", cost_unit }: RepairData): Column<Change>[] {
  const signed = (value: Figure): string => ((value ?? 0) >= 0.005 ? "+" : "") + fixed(value, 2);
  return [
    {
      label: "Where",
      kind: "name",
      value: (change) => change.tensor || change.node,
      show: (change, text) => <ChangeLink change={change} text={text} />,
      exported: (change) => change.tensors?.join("; ") || change.tensor || change.node,
    },
    { label: "Kind", value: (change) => words(change.kind) },
    { label: "Change", kind: "prose", value: (change) => change.description, show: (_, text) => <Prose text={text} /> },
    numberColumn(
      `Gain (${gain_unit})`,
      (change) => change.gain ?? change.gain_db,
      signed,
      "Changes made in one step share its gain.",
    ),
    {
      ...numberColumn("Added cost", (change: Change) => change.cost, signed, cost_unit),
      exportAs: `Added cost (${cost_unit})`,
    },
  ];
}

const sqnrText = (point: RepairPoint): string => (point.identical ? "identical" : decibels(point.sqnr_db));

function BeforeAndAfter({ repair: { before, after, default_run, cost_unit } }: { repair: RepairData }): VNode {
  const { result } = useView().run;
  const { outputs, repair } = result;
  const hasClasses = repair?.min_agreement != null || outputs.some((row) => row.top1_agreement != null);
  const both = (show: (point: RepairPoint) => string): string => `${show(before)} → ${show(after)}`;
  return (
    <div class="tiles">
      {after.drop != null && (
        <Tile label={`Drop in ${metricOf(result)}`} value={both((point) => number(point.drop, 3))}>
          On held-out samples
        </Tile>
      )}
      <Tile label="Output SQNR" value={both(sqnrText)}>
        Of the worst output, on held-out samples
        {default_run && `; ${sqnrText(default_run)} with this CPU's fused kernels`}
      </Tile>
      {after.agreement != null && hasClasses && (
        <Tile label="Top-1 agreement" value={both((point) => percent(point.agreement))}>
          With the float model, on held-out samples
        </Tile>
      )}
      <Tile label="Cost" value={both((point) => number(point.cost))}>
        In {cost_unit}
        {default_run?.measured_cost != null && `; ${fixed(default_run.measured_cost, 0)}% as measured on the host`}
      </Tile>
      {after.int8_mac_share != null && (
        <Tile label="MACs in 8 bits" value={both((point) => percent(point.int8_mac_share))}>
          Those whose operands both have 8 bits or fewer
        </Tile>
      )}
    </div>
  );
}

export function Repair(): VNode | null {
  const { result } = useView().run;
  const { repair } = result;
  const plot = useMemo(() => repair && curvePlot(repair, metricOf(result)), [result]);
  if (!repair || !plot) return null;
  const { goal_met, min_sqnr_db, min_agreement, max_drop, changes = [], findings = [] } = repair;
  const goals = [
    max_drop != null && `a drop in ${metricOf(result)} of at most ${number(max_drop)}`,
    min_sqnr_db != null && `an SQNR of ${decibels(min_sqnr_db)}`,
    min_agreement != null && `a top-1 agreement of ${percent(min_agreement)}`,
  ];
  return (
    <>
      <section class="card verdict" aria-label="Goal">
        <h2>
          Goal: {goals.filter(Boolean).join(" and ")}{" "}
          <Badge tone={goal_met ? "good" : "bad"}>{goal_met ? "met" : "missed"}</Badge>
        </h2>
        <p class="lead">
          <Prose text={repair.verdict} />
        </p>
        <p class="help">
          The search tried {countOf(repair.evaluations ?? 0, "model")}
          {repair.budget_spent && " and spent its budget"}. The other tabs describe the repaired model.
          {repair.files?.length ? ` Written beside this report: ${repair.files.join(", ")}.` : ""}
        </p>
      </section>
      <BeforeAndAfter repair={repair} />
      <Card
        title="Accuracy against cost"
        help={`Each point is a step of the search, kept or taken back; the ring marks the chosen model. ${plot.higherIsBetter ? "Higher" : "Lower"} and further left is better. The points rest on the search samples, while the goal is judged on all.`}
      >
        {(plot.x?.length ?? 0) > 1 ? (
          <Chart id="steps" plot={plot} selected={plot.chosen} />
        ) : (
          <Missing>No step changed the model.</Missing>
        )}
      </Card>
      <Card title="Changes">
        {changes.length > 0 ? (
          <Table id="changes" items={changes} columns={changeColumns(repair)} csv="changes.csv" />
        ) : (
          <Missing>Nothing was changed.</Missing>
        )}
      </Card>
      <Notes />
      {findings.length > 0 && (
        <Card title="Findings before the repair">
          <FindingList findings={findings} />
        </Card>
      )}
    </>
  );
}
