// One measure of all runs along the network, and what changed between two of them.
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import {
  byChange,
  type Difference,
  difference,
  labelAmong,
  type Measure,
  mergedOrder,
  type Reading,
  selectionNamed,
} from "../data/comparison";
import { csvFileName } from "../data/csv";
import { count, decibels, none, percent } from "../data/format";
import { decibelCeiling } from "../data/metrics";
import type { Figure } from "../data/result";
import type { Run } from "../data/run";
import { Chart } from "../ui/Chart";
import { nameColumn, numberColumn } from "../ui/columns";
import { useChoice } from "../ui/controls";
import { Hint } from "../ui/Prose";
import { Badge, Card, type Tone } from "../ui/parts";
import type { Plot } from "../ui/plot";
import { type Column, Table } from "../ui/Table";
import { select, useView } from "../view";

/** One tensor or layer: its reading in each run, and how the chosen run differs from the baseline. */
interface Entry extends Difference {
  name: string;
  readings: (Reading | undefined)[];
}

interface Pair {
  baseline: Run;
  other: Run;
}

const tones: Record<Difference["verdict"], Tone> = {
  worse: "bad",
  better: "good",
  same: "plain",
  "other step": "warn",
  "only in one": "warn",
};

function gainText(measure: Measure, gain: Figure): string {
  if (gain == null || !Number.isFinite(gain)) return none;
  const format = { decibels, share: percent, time: measure.format }[measure.gainIn];
  return (gain > 0 ? "+" : "") + format(gain);
}

function entryColumns(runs: Run[], measure: Measure, { baseline, other }: Pair): Column<Entry>[] {
  const gainUnit = measure.gainIn === "share" ? "share of the larger error" : measure.unit;
  return [
    { ...nameColumn("Name", (entry: Entry) => entry.name), exportAs: "name" },
    ...runs.map((run) => {
      const label = labelAmong(run, runs) + (run === baseline ? ", baseline" : "");
      return {
        ...numberColumn(label, (entry: Entry) => entry.readings[run.index]?.value, measure.format),
        exportAs: `${measure.label} (${measure.unit}) in ${label}`,
      };
    }),
    {
      label: "Gain",
      help: "Positive is better: the rise in decibels, the fall in error as a share of the larger error, or the time saved.",
      kind: "number",
      value: (entry) => entry.gain,
      show: (entry) => gainText(measure, entry.gain),
      exportAs: `gain (${gainUnit}) of ${other.label} over ${baseline.label}`,
    },
    {
      label: "Change",
      exportAs: "change",
      value: (entry) => entry.verdict,
      show: ({ verdict }) => <Badge tone={tones[verdict]}>{verdict}</Badge>,
    },
  ];
}

function helpOf({ help, gainIn, margin, unit }: Measure): string {
  const least = gainIn === "decibels" ? `${margin} dB` : `${margin * 100}%`;
  return [
    help,
    `A change under ${least}${gainIn === "time" ? ", or within the spread of the timings," : ""} counts as none.`,
    unit === "steps" ? "Steps of different sizes are not compared." : "",
  ].join(" ");
}

function Changes({ id, measure, ...pair }: Pair & { id: string; measure: Measure }): VNode {
  const { runs, run, place, selection } = useView();
  const { baseline, other } = pair;
  const { names, plot, readings } = useMemo(() => {
    const readings = runs.map(measure.read);
    const names = mergedOrder(readings.map((map) => [...map.keys()]));
    const plot: Plot = {
      series: runs.map((each, at) => ({
        label: labelAmong(each, runs),
        values: names.map((name) => readings[at]?.get(name)?.value),
        colour: at,
        style: at % 2 ? "dashed" : "line",
        format: measure.format,
      })),
      xLabel: "Layer (position in the network)",
      yLabel: measure.axis,
      logY: measure.logarithmic,
      ceiling: measure.gainIn === "decibels" ? decibelCeiling : undefined,
      nameAt: (at) => names[at] ?? "",
    };
    return { names, plot, readings };
  }, [runs, measure]);
  const entries = useMemo(() => {
    const all = names.map((name): Entry => {
      const row = readings.map((map) => map.get(name));
      return { name, readings: row, ...difference(measure, row[baseline.index], row[other.index]) };
    });
    return byChange(all.filter((entry) => entry.readings[baseline.index] ?? entry.readings[other.index]));
  }, [names, readings, measure, baseline, other]);
  const columns = useMemo(() => entryColumns(runs, measure, pair), [runs, measure, baseline, other]);

  const tally = Object.entries(tones).map(([verdict, tone]) => {
    const total = entries.filter((entry) => entry.verdict === verdict).length;
    return total > 0 && <Badge key={verdict} tone={tone}>{`${count(total)} ${verdict}`}</Badge>;
  });
  const selected = selection && (names.includes(selection.name) ? selection.name : place.row?.name);
  const pick = (name = ""): void => select(selectionNamed(run, name));
  return (
    <>
      <Chart id={id} plot={plot} selected={names.indexOf(selected ?? "")} onPick={(at) => pick(names[at])} />
      <Table
        id={id}
        items={entries}
        columns={columns}
        isSelected={({ name }) => name === selected}
        onPick={({ name }) => pick(name)}
        rows={8}
        csv={csvFileName(measure.label, other.label, "against", baseline.label)}
        tools={<span>{tally}</span>}
      />
    </>
  );
}

export function Overlay(props: Pair & { id: string; title: string; measures: Measure[]; whyMissing: string }): VNode {
  const { id, title, measures, whyMissing, ...pair } = props;
  const [measure, choice] = useChoice(`${id}.metric`, "Metric", measures);
  return (
    <Card title={title} help={measure && helpOf(measure)} tools={choice}>
      {measure ? <Changes id={id} measure={measure} {...pair} /> : <Hint text={whyMissing} />}
    </Card>
  );
}
