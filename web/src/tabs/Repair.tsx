import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { countOf, decibels, fixed, number, percent, words } from "../data/format";
import type { Change, Repair as RepairData } from "../data/result";
import { selectionOf } from "../data/run";
import { useView } from "../state";
import { Chart } from "../ui/Chart";
import { numberColumn } from "../ui/columns";
import { Badge, Card, Missing, NameLink, Tile } from "../ui/parts";
import type { Plot } from "../ui/plot";
import { type Column, Table } from "../ui/Table";

function curvePlot({ curve = [], cost_unit, min_sqnr_db, after }: RepairData): Plot {
  const points = curve.toSorted((a, b) => a.cost - b.cost);
  return {
    x: points.map(({ cost }) => cost),
    xLabel: `Cost (${cost_unit})`,
    yLabel: "Worst output's SQNR (dB)",
    series: [
      { label: "SQNR", values: points.map(({ sqnr_db }) => sqnr_db), colour: 0, style: "line", format: decibels },
    ],
    marks: [
      { axis: "x", at: after.cost, label: "chosen" },
      ...(min_sqnr_db == null ? [] : [{ axis: "y" as const, at: min_sqnr_db, label: "goal" }]),
    ],
    nameAt: (at) => `${points[at]?.label}, cost ${number(points[at]?.cost)}`,
  };
}

function ChangeLink({ change }: { change: Change }): VNode | null {
  const target = selectionOf(change);
  return target ? <NameLink to={target} tab="subgraphs" /> : null;
}

const changeColumns: Column<Change>[] = [
  { label: "Kind", width: 130, value: (change) => words(change.kind) },
  {
    label: "Where",
    width: 280,
    value: (change) => change.tensor || change.node,
    show: (change) => <ChangeLink change={change} />,
  },
  { label: "Change", value: (change) => change.description },
  numberColumn("Gain (dB)", (change) => change.gain_db, fixed, "What the worst output gained from it."),
  numberColumn("Cost", (change) => change.cost, number),
];

export function Repair(): VNode | null {
  const { repair } = useView().run.result;
  const plot = useMemo(() => repair && curvePlot(repair), [repair]);
  if (!repair || !plot) return null;
  const { before, after, goal_met, min_sqnr_db, min_agreement, changes = [] } = repair;
  const goals = [
    min_sqnr_db != null && `an SQNR of ${decibels(min_sqnr_db)}`,
    min_agreement != null && `a top-1 agreement of ${percent(min_agreement)}`,
  ];
  return (
    <>
      <section class="card verdict" aria-label="Goal">
        <h2>Goal</h2>
        <p class="lead">
          <Badge tone={goal_met ? "good" : "bad"}>{goal_met ? "met" : "missed"}</Badge> At least{" "}
          {goals.filter(Boolean).join(" and ")}, with {countOf(changes.length, "change")}.
        </p>
        <p class="help">The other tabs describe the repaired model.</p>
      </section>
      <div class="tiles">
        <Tile label="Output SQNR" value={`${decibels(before.sqnr_db)} → ${decibels(after.sqnr_db)}`}>
          Of the worst output, before and after
        </Tile>
        {after.agreement != null && (
          <Tile label="Top-1 agreement" value={`${percent(before.agreement)} → ${percent(after.agreement)}`}>
            How often the float model picks the same class
          </Tile>
        )}
        <Tile label="Cost" value={`${number(before.cost)} → ${number(after.cost)}`}>
          {repair.cost_unit}
        </Tile>
      </div>
      <Card
        title="Accuracy against cost"
        help="Each point is a model that the search tried. Higher and further left is better."
      >
        {plot.x?.length ? <Chart plot={plot} /> : <Missing>The search tried no other model.</Missing>}
      </Card>
      <Card title="Changes">
        {changes.length > 0 ? (
          <Table items={changes} columns={changeColumns} csv="changes.csv" />
        ) : (
          <Missing>Nothing was changed.</Missing>
        )}
      </Card>
    </>
  );
}
