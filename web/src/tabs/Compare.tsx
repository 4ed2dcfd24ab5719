import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import {
  accuracyMeasures,
  type Difference,
  difference,
  type Measure,
  mergedOrder,
  sameWithinDecibels,
  sameWithinShare,
  selectionIn,
  timeMeasures,
} from "../data/comparison";
import { count, decibels, none, number, percent, shortened } from "../data/format";
import { decibelCeiling } from "../data/metrics";
import type { Figure } from "../data/result";
import type { Run } from "../data/run";
import { clockOf } from "../data/timing";
import { useView } from "../state";
import { worstOutput } from "../summary/Tiles";
import { Chart } from "../ui/Chart";
import { nameColumn, numberColumn } from "../ui/columns";
import { Badge, Card, Missing, type Tone, useChoice } from "../ui/parts";
import type { Plot } from "../ui/plot";
import { type Column, Table } from "../ui/Table";

/** One tensor or layer: its figure in each run, and how the chosen run differs from the baseline. */
interface Entry extends Difference {
  name: string;
  figures: Figure[];
}

const tones: Record<Difference["verdict"], Tone> = {
  worse: "bad",
  better: "good",
  same: "plain",
  "only in one": "warn",
};

function totalOf({ result }: Run): string | undefined {
  const total = result.total_times.find((timing) => timing.side !== "reference");
  const clock = total && clockOf(total);
  return clock && `${clock.format(total[clock.field])} (${clock.label})`;
}

const runColumns: Column<Run>[] = [
  nameColumn("Run", (run) => run.label),
  { label: "Model", value: (run) => run.modelName || null },
  numberColumn("Samples", (run) => run.result.samples || null, count),
  {
    label: "Output SQNR",
    width: 120,
    numeric: true,
    value: (run) => worstOutput(run.result).row?.sqnr_db,
    show: (run) => worstOutput(run.result).text,
  },
  numberColumn(
    "Accelerated",
    ({ result: { acceleration } }) =>
      acceleration?.nodes ? acceleration.accelerated_nodes / acceleration.nodes : null,
    percent,
  ),
  { label: "One inference", width: 230, value: totalOf },
  {
    label: "First finding",
    value: ({ result: { findings } }) => findings[0] && `${findings[0].cause} ${findings[0].tensor ?? ""}`,
  },
  {
    label: "Caveat",
    width: 110,
    value: ({ result: { run } }) =>
      [run.simulated && "simulated", run.partial && "partial"].filter(Boolean).join(", ") || null,
  },
];

function gainText(measure: Measure, gain: Figure): string {
  if (gain == null || !Number.isFinite(gain)) return none;
  const format = { decibels, share: percent, time: measure.format }[measure.gainIn];
  return (gain > 0 ? "+" : "") + format(gain);
}

function Overlay({
  title,
  measures,
  baseline,
  other,
  whyMissing,
}: {
  title: string;
  measures: Measure[];
  baseline: Run;
  other: Run;
  whyMissing: string;
}): VNode {
  const { runs, run, place, location, go } = useView();
  const [measure, measureChoice] = useChoice("Metric", measures);
  const { names, plot, figures } = useMemo(() => {
    const figures = runs.map((each) => measure?.read(each) ?? new Map<string, Figure>());
    const names = mergedOrder(figures.map((map) => [...map.keys()])).filter((name) =>
      figures.some((map) => map.get(name) != null),
    );
    const plot: Plot = {
      series: runs.map(({ label }, at) => ({
        label,
        values: names.map((name) => figures[at]?.get(name)),
        colour: at,
        style: at % 2 ? "dashed" : "line",
        format: measure?.format,
      })),
      xLabel: "Layer (position in the network)",
      yLabel: measure?.axis ?? "",
      logY: measure?.logarithmic,
      ceiling: measure?.gainIn === "decibels" ? decibelCeiling : undefined,
      nameAt: (at) => names[at] ?? "",
    };
    return { names, plot, figures };
  }, [runs, measure]);
  const entries = useMemo(() => {
    if (!measure) return [];
    const all = names.map((name): Entry => {
      const row = figures.map((map) => map.get(name));
      return { name, figures: row, ...difference(measure, row[baseline.index], row[other.index]) };
    });
    const size = ({ gain }: Entry): number => (gain == null ? -1 : Math.min(Math.abs(gain), Number.MAX_VALUE));
    return all
      .filter((entry) => (entry.figures[baseline.index] ?? entry.figures[other.index]) != null)
      .sort((a, b) => size(b) - size(a));
  }, [names, figures, measure, baseline, other]);
  if (!measure)
    return (
      <Card title={title}>
        <Missing>{whyMissing}</Missing>
      </Card>
    );

  const margin = measure.gainIn === "decibels" ? `${sameWithinDecibels} dB` : `${sameWithinShare * 100}%`;
  const columns: Column<Entry>[] = [
    nameColumn("Name", (entry) => entry.name),
    ...runs.map(({ label, index }) => ({
      ...numberColumn(shortened(label, 22), (entry: Entry) => entry.figures[index], measure.format, label),
      exportAs: label,
      width: Math.min(180, Math.max(120, 26 + label.length * 7)),
    })),
    {
      ...numberColumn(
        "Gain",
        (entry) => entry.gain,
        number,
        "Positive is better: the rise in decibels, the fall in error as a share of the larger error, or the time saved.",
      ),
      width: 120,
      show: (entry) => gainText(measure, entry.gain),
    },
    {
      label: "Change",
      width: 110,
      value: (entry) => entry.verdict,
      show: ({ verdict }) => <Badge tone={tones[verdict]}>{verdict}</Badge>,
    },
  ];
  const tally = Object.entries(tones).map(([verdict, tone]) => {
    const total = entries.filter((entry) => entry.verdict === verdict).length;
    return total > 0 && <Badge key={verdict} tone={tone}>{`${count(total)} ${verdict}`}</Badge>;
  });
  const selected = place.row?.name ?? location.selection?.name;
  const pick = (name = ""): void => go({ selection: selectionIn(run, name) });
  return (
    <Card
      title={title}
      help={`${measure.help} Changes under ${margin} count as the same; the largest come first.`}
      tools={measureChoice}
    >
      <Chart plot={plot} selected={names.indexOf(selected ?? "")} onPick={(at) => pick(names[at])} />
      <Table
        items={entries}
        columns={columns}
        selected={entries.find(({ name }) => name === location.selection?.name)}
        onPick={({ name }) => pick(name)}
        rows={8}
        csv="comparison.csv"
        tools={<span>{tally}</span>}
      />
    </Card>
  );
}

export function Compare(): VNode {
  const { runs, run, go } = useView();
  const options = runs.map((each) => ({ key: String(each.index), label: each.label, run: each }));
  const [baseline, baselineChoice] = useChoice("Baseline", options);
  const [other, otherChoice] = useChoice(
    "Compared with",
    options.filter(({ key }) => key !== baseline?.key),
  );
  const pair = { baseline: baseline?.run ?? run, other: other?.run ?? run };
  const hashes = new Set(
    runs.flatMap(({ result }) => result.run.models?.find(({ role }) => role === "reference")?.sha256 ?? []),
  );
  const samples = new Set(runs.map(({ result }) => result.samples).filter(Boolean));
  return (
    <>
      <Card title="Runs" help="The other tabs show the run that is selected here.">
        <Table
          items={runs}
          columns={runColumns.filter((column) => runs.some((each) => column.value(each) != null))}
          selected={run}
          onPick={({ index }) => go({ run: index })}
        />
        {hashes.size > 1 && (
          <p class="doubt">These runs have different float models. Layers are matched by name alone.</p>
        )}
        {samples.size > 1 && (
          <p class="doubt">These runs rest on different numbers of samples, which can itself change the figures.</p>
        )}
      </Card>
      <div class="toolbar">
        {baselineChoice}
        {otherChoice}
      </div>
      <Overlay
        title="Accuracy by layer"
        measures={useMemo(() => accuracyMeasures(runs), [runs])}
        {...pair}
        whyMissing="No run has accuracy figures. Run layerscope inspect with --input to get them."
      />
      <Overlay
        title="Time by layer"
        measures={useMemo(() => timeMeasures(runs), [runs])}
        {...pair}
        whyMissing="No run has times for its layers. Run layerscope inspect without --no-timing to get them."
      />
    </>
  );
}
