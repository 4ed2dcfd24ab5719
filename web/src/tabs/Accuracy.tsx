import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { count, words } from "../data/format";
import {
  axisLabel,
  clipped,
  cosine,
  decibelCeiling,
  impact,
  type Metric,
  maxError,
  metricsOf,
  ownSqnr,
  sqnr,
} from "../data/metrics";
import type { TensorRow } from "../data/result";
import { isMeasured, type Run } from "../data/run";
import { Details } from "../layer/Details";
import { NoSamples, TensorPlots } from "../layer/TensorPlots";
import { useView } from "../state";
import { Chart } from "../ui/Chart";
import { metricColumn, nameColumn, numberColumn, StatusBadges } from "../ui/columns";
import { Badge, Card, Facts, Few, Missing, useChoice } from "../ui/parts";
import type { Plot, Series } from "../ui/plot";
import { type Column, Table } from "../ui/Table";

const sqnrFamily = [sqnr, ownSqnr, impact];

function accuracyPlot(run: Run, rows: TensorRow[], metric: Metric): Plot {
  const line = ({ key, label, format }: Metric, colour: number, style: Series["style"]): Series => ({
    label: key === "sqnr_db" ? "Accumulated SQNR" : label,
    values: rows.map((row) => row[key]),
    colour,
    style,
    format,
  });
  const markers = (
    label: string,
    colour: number,
    style: Series["style"],
    test: (row: TensorRow) => boolean,
  ): Series => ({
    label,
    values: rows.map((row) => (test(row) ? 1 : null)),
    colour,
    style,
  });
  const series = [
    line(metric, 0, "line"),
    ...(metric === sqnr ? [line(ownSqnr, 1, "points"), line(impact, 3, "points")] : []),
    markers("Identical", 2, "top", (row) => row.status === "identical"),
    markers(
      "Undefined, as with NaN",
      5,
      "bottom",
      (row) => row.status === "compared" && metric === sqnr && row.sqnr_db == null,
    ),
    markers("Not compared", 6, "bottom", (row) => !isMeasured(row) && row.status !== "fused"),
  ];
  return {
    series: series.filter(({ values }, at) => at === 0 || values.some((value) => value != null)),
    xLabel: "Tensor (position in the network)",
    yLabel: axisLabel(metric),
    logY: metric.logarithmic,
    ceiling: metric.unit === "dB" ? decibelCeiling : undefined,
    marks: run.result.findings.slice(0, 1).flatMap(({ tensor, cause }) => {
      const at = rows.findIndex((row) => row.name === tensor);
      return at < 0 ? [] : [{ axis: "x" as const, at, label: `finding 1: ${words(cause)}` }];
    }),
    nameAt: (at) => [rows[at]?.op, rows[at]?.name].filter(Boolean).join(" "),
  };
}

function tensorColumns(run: Run, rows: TensorRow[], shown: Metric[]): Column<TensorRow>[] {
  const positions = new Map(rows.map((row, at) => [row, at]));
  const weights = new Set(run.result.weights);
  const inputs = new Set(run.result.inputs);
  const remarks = (row: TensorRow): string =>
    [run.findingOf(row)?.cause, row.status, ...row.flags, row.reason, ...row.inferences].filter(Boolean).join("; ");
  return [
    {
      ...numberColumn("#", (row) => positions.get(row), count, "The position in the network."),
      width: 58,
      exportAs: "position",
    },
    { ...nameColumn("Tensor", (row) => row.name), exportAs: "name" },
    {
      label: "Operator",
      width: 104,
      exportAs: "op",
      value: (row) => (weights.has(row) ? "weight" : inputs.has(row) ? "input" : row.op),
    },
    ...shown.map((metric) => metricColumn(metric, (row: TensorRow) => row)),
    {
      label: "Status",
      width: 170,
      exportAs: "status",
      value: remarks,
      show: (row) => (
        <>
          {run.findingOf(row) && <Badge tone="bad">{words(run.findingOf(row)?.cause ?? "")}</Badge>}
          <StatusBadges row={row} />{" "}
          <span class="help">{[row.reason, ...row.inferences].filter(Boolean).join(" ")}</span>
        </>
      ),
    },
  ];
}

function UnpairedTargets({ names }: { names: string[] }): VNode {
  return (
    <Card
      title="Unpaired tensors of the target"
      help="No tensor of the float model was matched with these. Pair them yourself with --map."
    >
      <p class="spaced">
        <Few
          most={12}
          items={names.map((name) => (
            <span key={name} class="name">
              {name}
            </span>
          ))}
        />
      </p>
    </Card>
  );
}

export function Accuracy(): VNode {
  const { run, place, select } = useView();
  const { weights, unpaired_targets, samples } = run.result;
  const activations = useMemo(() => run.activations, [run]);
  const everything = useMemo(
    () => [...new Set([...activations, ...weights, ...run.rows.values()])],
    [activations, weights, run],
  );
  const available = useMemo(() => metricsOf(everything), [everything]);
  const [metric, metricChoice] = useChoice(
    "Metric",
    useMemo(() => metricsOf(activations), [activations]),
  );
  const groups = useMemo(
    () =>
      [
        { key: "all", label: "Tensors and weights", rows: everything },
        { key: "tensors", label: "Tensors", rows: activations },
        { key: "weights", label: "Weights", rows: weights },
        { key: "compared", label: "Compared", rows: everything.filter(isMeasured) },
        { key: "uncompared", label: "Not compared", rows: everything.filter((row) => !isMeasured(row)) },
        {
          key: "flagged",
          label: "Flagged or inferred",
          rows: everything.filter((row) => row.flags.length + row.inferences.length > 0),
        },
      ].map((group) => ({ ...group, label: `${group.label} (${count(group.rows.length)})` })),
    [everything, activations, weights],
  );
  const [group, groupChoice] = useChoice("Show", groups);
  const [extent, extentChoice] = useChoice("Columns", [
    { key: "main", label: "Main metrics" },
    { key: "all", label: "All metrics" },
  ]);
  const columns = useMemo(() => {
    const main = [...sqnrFamily, cosine, maxError, clipped, metric];
    return tensorColumns(
      run,
      everything,
      available.filter((other) => extent?.key === "all" || available.length <= 4 || main.includes(other)),
    );
  }, [run, everything, available, metric, extent?.key]);
  const plot = useMemo(() => metric && accuracyPlot(run, activations, metric), [run, activations, metric]);
  const pick = (row?: TensorRow): void => row && select("tensor", row.name);

  if (everything.length === 0)
    return (
      <Card title="Accuracy">
        <NoSamples />
      </Card>
    );
  const help =
    metric === sqnr
      ? "Higher is better. The accumulated line shows where error has arrived; a low own SQNR shows which layer added it."
      : metric?.help;
  return (
    <>
      <Card title="Along the network" help={help} tools={metricChoice}>
        {plot && (
          <Chart
            plot={plot}
            height={260}
            selected={place.row && activations.indexOf(place.row)}
            onPick={(at) => pick(activations[at])}
          />
        )}
        {!plot &&
          (samples ? (
            <Missing>No tensor has a figure. The table says why for each; pair tensors yourself with --map.</Missing>
          ) : (
            <NoSamples />
          ))}
      </Card>
      <Card title="Tensors and weights">
        <Table
          items={group?.rows ?? []}
          columns={columns}
          selected={place.row}
          onPick={pick}
          rows={12}
          csv="tensors.csv"
          tools={
            <>
              {groupChoice}
              {extentChoice}
            </>
          }
        />
        <details>
          <summary>What the metrics mean</summary>
          <Facts facts={available.map(({ label, help }) => [label, help])} />
        </details>
      </Card>
      {unpaired_targets.length > 0 && <UnpairedTargets names={unpaired_targets} />}
      <TensorPlots />
      <div class="card columned">
        <Details />
      </div>
    </>
  );
}
