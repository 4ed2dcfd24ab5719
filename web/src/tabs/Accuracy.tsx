import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { count, fixed, words } from "../data/format";
import { whyNoAccuracy } from "../data/hints";
import {
  clipped,
  cosine,
  flagMeaning,
  impact,
  type Metric,
  maxError,
  metricsOf,
  ownSqnr,
  sqnr,
  top1Metrics,
  vendorCosine,
} from "../data/metrics";
import type { Figure, TensorRow } from "../data/result";
import { isMeasured, type Run } from "../data/run";
import { Details } from "../layer/Details";
import { networkPlot } from "../layer/networkPlot";
import { TensorPlots } from "../layer/TensorPlots";
import { Chart } from "../ui/Chart";
import { filled, metricColumn, nameColumn, positionColumn, StatusBadges } from "../ui/columns";
import { Few, Folded, useChoice } from "../ui/controls";
import { Hint } from "../ui/Prose";
import { Card, type Fact, Facts } from "../ui/parts";
import { type Column, Table } from "../ui/Table";
import { select, useView } from "../view";
import { alongLayers } from "./performancePlots";

const mainMetrics = [sqnr, ownSqnr, impact, cosine, maxError, clipped, ...top1Metrics];

const remarksColumn: Column<TensorRow> = {
  label: "Remarks",
  kind: "remark",
  exportAs: "remarks",
  value: (row) => [row.reason, ...row.inferences].filter(Boolean).join("; "),
};

function tensorColumns(run: Run, rows: TensorRow[], shown: Metric[]): Column<TensorRow>[] {
  const weights = new Set(run.result.weights);
  const inputs = new Set(run.result.inputs);
  const columnsOf = (metrics: Metric[]): Column<TensorRow>[] =>
    metrics.map((metric) => metricColumn(metric, (row) => row));
  const causeOf = (row: TensorRow): string | undefined => run.findingOf(row)?.cause;
  return [
    positionColumn(rows),
    { ...nameColumn("Tensor", (row) => row.name), exportAs: "name" },
    {
      label: "Operator",
      exportAs: "op",
      value: (row) => (weights.has(row) ? "weight" : inputs.has(row) ? "input" : row.op),
    },
    ...columnsOf(shown.filter((metric) => !top1Metrics.includes(metric))),
    {
      label: "Status",
      exportAs: "status",
      value: (row) => [causeOf(row), row.status, ...row.flags].filter(Boolean).join("; "),
      show: (row) => <StatusBadges row={row} cause={causeOf(row)} />,
    },
    // Only outputs have these.
    ...columnsOf(shown.filter((metric) => top1Metrics.includes(metric))),
    ...filled([remarksColumn], rows),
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
          id="unpaired"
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

function VendorCosines(): VNode | null {
  const { run, place } = useView();
  const { layers } = run.result;
  const plot = useMemo(() => {
    const format = (value: Figure): string => fixed(value, 6);
    return alongLayers(layers, "Cosine (1 is equal)", [
      { label: "Cosine", values: layers.map(vendorCosine), colour: 0, style: "line", format },
    ]);
  }, [layers]);
  if (!plot) return null;
  return (
    <Card
      title="The vendor's cosine"
      help="As the vendor's tool states it. It includes the error of all layers before."
    >
      <Chart
        id="vendor"
        plot={plot}
        selected={place.layer && layers.indexOf(place.layer)}
        onPick={(at) => select({ kind: "layer", name: layers[at]?.name ?? "" })}
      />
    </Card>
  );
}

function Glossary({ metrics, rows }: { metrics: Metric[]; rows: TensorRow[] }): VNode {
  const flags = [...new Set(rows.flatMap((row) => row.flags))].map((flag): Fact => [words(flag), flagMeaning(flag)]);
  return (
    <Folded id="glossary" title="What the metrics and flags mean">
      <Facts facts={[...metrics.map(({ label, help }): Fact => [label, help]), ...flags]} />
    </Folded>
  );
}

export function Accuracy(): VNode {
  const { run, place } = useView();
  const { activations } = run;
  const { weights, unpaired_targets, findings } = run.result;
  const everything = useMemo(
    () => [...new Set([...activations, ...weights, ...run.rows.values()])],
    [activations, weights, run],
  );
  const available = useMemo(() => metricsOf(everything), [everything]);
  const [metric, metricChoice] = useChoice(
    "metric",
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
  const [group, groupChoice] = useChoice("show", "Show", groups);
  const [extent, extentChoice] = useChoice("columns", "Columns", [
    { key: "main", label: "Main metrics" },
    { key: "all", label: "All metrics" },
  ]);
  const columns = useMemo(() => {
    const main = [...mainMetrics, metric];
    return tensorColumns(
      run,
      everything,
      available.filter((other) => extent?.key === "all" || available.length <= 4 || main.includes(other)),
    );
  }, [run, everything, available, metric, extent?.key]);
  const plot = useMemo(() => metric && networkPlot(run, metric, findings[0]), [run, findings, metric]);
  const pick = (row?: TensorRow): void => row && select(run.selectionOfRow(row));

  if (everything.length === 0)
    return (
      <>
        <Card title="Accuracy">
          <Hint text={whyNoAccuracy(run.result)} />
        </Card>
        <VendorCosines />
      </>
    );
  const help =
    metric === sqnr
      ? "Higher is better. The accumulated line shows where error has arrived; a low own SQNR shows which layer added it."
      : metric?.help;
  return (
    <>
      <Card title="Along the network" help={help} tools={metricChoice}>
        {plot ? (
          <Chart
            id="along"
            plot={plot}
            height={260}
            selected={place.row && activations.indexOf(place.row)}
            onPick={(at) => pick(activations[at])}
          />
        ) : (
          <Hint text={whyNoAccuracy(run.result)} />
        )}
      </Card>
      {!plot && <VendorCosines />}
      <Card title="Tensors and weights">
        <Table
          id="tensors"
          items={group?.rows ?? []}
          columns={columns}
          isSelected={(row) => row.name === place.row?.name && row.node === place.row.node}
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
        <Glossary metrics={available} rows={everything} />
      </Card>
      {unpaired_targets.length > 0 && <UnpairedTargets names={unpaired_targets} />}
      <TensorPlots />
      <div class="card columned">
        <Details />
      </div>
    </>
  );
}
