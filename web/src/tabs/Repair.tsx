import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { countOf, decibels, fixed, number, percent, words } from "../data/format";
import type { Change, Repair as RepairData, RepairPoint } from "../data/result";
import { selectionOf } from "../data/run";
import { FindingList } from "../summary/Findings";
import { Chart } from "../ui/Chart";
import { numberColumn } from "../ui/columns";
import { NameLink } from "../ui/controls";
import { Prose } from "../ui/Prose";
import { Badge, Card, Missing, Tile } from "../ui/parts";
import type { Plot, Series } from "../ui/plot";
import { type Column, Table } from "../ui/Table";
import { useView } from "../view";

const height = (point: RepairPoint): number => point.sqnr_db ?? (point.identical ? Infinity : -Infinity);
const isSame = (a: RepairPoint, b?: RepairPoint): boolean => a.cost === b?.cost && height(a) === height(b);

/** The search also takes steps back, so only those that no other beats are joined. It ends on the chosen one. */
function curvePlot({ curve = [], cost_unit, min_sqnr_db, after }: RepairData): Plot & { chosen: number } {
  const points = curve
    .toSorted((a, b) => a.cost - b.cost || height(b) - height(a) || 0)
    .filter((point, at, sorted) => !isSame(point, sorted[at - 1]));
  const isBest = (point: RepairPoint, at: number): boolean =>
    points.slice(0, at).every((cheaper) => height(cheaper) < height(point));
  const series: Series[] = [
    { label: "Step", values: points.map(({ sqnr_db }) => sqnr_db), colour: 6, style: "points", format: decibels },
    {
      label: "Best for its cost",
      values: points.map((point, at) => (isBest(point, at) ? point.sqnr_db : null)),
      colour: 0,
      style: "line",
      format: decibels,
    },
    { label: "Identical", values: points.map(({ identical }) => (identical ? 1 : null)), colour: 2, style: "top" },
    {
      label: "NaN or Inf",
      values: points.map((point) => (height(point) === -Infinity ? 1 : null)),
      colour: 3,
      style: "bottom",
    },
  ];
  return {
    x: points.map(({ cost }) => cost),
    xLabel: `Cost (${cost_unit})`,
    yLabel: "Worst output's SQNR (dB)",
    series: series.filter(({ values }, at) => at === 0 || values.some((value) => value != null)),
    marks: [
      { axis: "x", at: after.cost, label: "chosen" },
      ...(min_sqnr_db == null ? [] : [{ axis: "y" as const, at: min_sqnr_db, label: "goal" }]),
    ],
    nameAt: (at) => `${points[at]?.label}, cost ${number(points[at]?.cost)}`,
    chosen: points.findIndex((point) => isSame(point, curve.at(-1))),
  };
}

function ChangeLink({ change }: { change: Change }): VNode | null {
  const target = selectionOf(change);
  return target ? <NameLink to={target} tab="subgraphs" /> : null;
}

const changeColumns: Column<Change>[] = [
  { label: "Kind", value: (change) => words(change.kind) },
  {
    label: "Where",
    value: (change) => change.tensor || change.node,
    show: (change) => <ChangeLink change={change} />,
  },
  { label: "Change", kind: "prose", value: (change) => change.description },
  numberColumn(
    "Gain (dB)",
    (change) => change.gain_db,
    fixed,
    "What the worst output gained on the search samples. Changes made in one step share its gain.",
  ),
  numberColumn("Added cost", (change) => change.cost, number),
];

const sqnrText = (point: RepairPoint): string => (point.identical ? "identical" : decibels(point.sqnr_db));

function BeforeAndAfter({ repair: { before, after, default_run, cost_unit } }: { repair: RepairData }): VNode {
  const { outputs, repair } = useView().run.result;
  const hasClasses = repair?.min_agreement != null || outputs.some((row) => row.top1_agreement != null);
  const both = (show: (point: RepairPoint) => string): string => `${show(before)} → ${show(after)}`;
  return (
    <div class="tiles">
      {after.drop != null && (
        <Tile label="Drop of the metric" value={both((point) => number(point.drop, 3))}>
          Of the task that lost most, on held-out samples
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
        {cost_unit}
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
  const { repair } = useView().run.result;
  const plot = useMemo(() => repair && curvePlot(repair), [repair]);
  if (!repair || !plot) return null;
  const { goal_met, min_sqnr_db, min_agreement, max_drop, changes = [], findings = [] } = repair;
  const goals = [
    max_drop != null && `a drop of at most ${number(max_drop)}`,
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
        help="Each point is a step of the search, kept or taken back; the ring marks the chosen model. Higher and further left is better. The points rest on the search samples, while the goal is judged on all."
      >
        {(plot.x?.length ?? 0) > 1 ? (
          <Chart id="steps" plot={plot} selected={plot.chosen} />
        ) : (
          <Missing>No step changed the model.</Missing>
        )}
      </Card>
      <Card title="Changes">
        {changes.length > 0 ? (
          <Table id="changes" items={changes} columns={changeColumns} csv="changes.csv" />
        ) : (
          <Missing>Nothing was changed.</Missing>
        )}
      </Card>
      {findings.length > 0 && (
        <Card title="Findings before the repair">
          <FindingList findings={findings} />
        </Card>
      )}
    </>
  );
}
