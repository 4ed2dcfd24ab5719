import { axisLabel, figureOf, isBroken, type Metric, metricsOf } from "./metrics";
import type { Figure, Layer, TensorRow } from "./result";
import type { Run, Selection } from "./run";
import { type Clock, clocksOf, timeAxisLabel, timeOf, timingOf } from "./timing";

/** One run's figure for one tensor or layer. */
export interface Reading {
  /** NaN where the target alone has NaN or Inf. */
  value: number;
  /** How much it varied between timings. */
  spread?: number;
  /** What one of its units is worth, where that is the run's own. */
  step?: string;
}

/** Something that runs can be compared by: a metric of their tensors, or a clock of their layers. */
export interface Measure {
  key: string;
  label: string;
  unit: string;
  axis: string;
  help: string;
  /** How a gain is stated: as a rise in decibels, as a share of the larger error, or as the time saved. */
  gainIn: "decibels" | "share" | "time";
  /** Less of a change is none: in decibels, or else as a share of the larger value. */
  margin: number;
  higherIsBetter: boolean;
  logarithmic: boolean;
  format: (value: Figure) => string;
  /** By name, in the order of the run's network. */
  read: (run: Run) => Map<string, Reading>;
}

const sameWithinDecibels = 0.5;
const sameWithinShare = 0.05;
/** Two timings of one model differ this much, which is also what the baseline gate allows. */
const sameWithinMeasuredShare = 0.25;
const sameWithinSpreads = 2;
/** The profiler counts whole microseconds. */
const leastMeasuredSpread = 1;

function readingOf(row: TensorRow, metric: Metric): [string, Reading][] {
  const value = isBroken(row) ? Number.NaN : figureOf(row, metric.key);
  const step = metric.unit === "steps" ? row.encoding?.scale?.map((scale) => scale.toPrecision(3)).join() : undefined;
  return value == null ? [] : [[row.name, { value, step }]];
}

export function accuracyMeasures(runs: Run[]): Measure[] {
  return metricsOf(runs.flatMap((run) => run.activations)).map((metric) => ({
    ...metric,
    axis: axisLabel(metric),
    gainIn: metric.unit === "dB" ? "decibels" : "share",
    margin: metric.unit === "dB" ? sameWithinDecibels : sameWithinShare,
    read: (run) => new Map(run.activations.flatMap((row) => readingOf(row, metric))),
  }));
}

function timesOf(layers: Layer[], clock: Clock): Map<string, Reading> {
  const times = new Map<string, Reading>();
  for (const layer of layers) {
    const time = timeOf(layer, clock);
    if (time == null) continue;
    const spread = Math.max(timingOf(layer, clock)?.spread_us ?? 0, clock.onHost ? leastMeasuredSpread : 0);
    // Compilers rename layers from one build to the next, but the tensor that a layer ends in keeps its name.
    const name = layer.tensor ?? layer.name;
    const sum = times.get(name);
    times.set(name, { value: (sum?.value ?? 0) + time, spread: Math.hypot(sum?.spread ?? 0, spread) });
  }
  return times;
}

export function haveOneFloatModel(runs: Run[]): boolean {
  const hashes = runs.flatMap(
    ({ result }) => result.run.models?.find(({ role }) => role === "reference")?.sha256 ?? [],
  );
  return new Set(hashes).size <= 1;
}

/** Those that the most runs have come first. The times of one float model differ only by noise, so they are left out. */
export function timeMeasures(runs: Run[]): Measure[] {
  const users = (clock: Clock): number =>
    runs.filter(({ result }) => result.layers.some((layer) => timeOf(layer, clock) != null)).length;
  return clocksOf(runs.flatMap((run) => run.result.layers))
    .filter(({ side }) => side === "target" || !haveOneFloatModel(runs))
    .sort((a, b) => users(b) - users(a))
    .map((clock) => ({
      key: clock.key,
      label: `Time: ${clock.label}`,
      unit: clock.unit,
      axis: timeAxisLabel(clock),
      help: clock.meaning,
      gainIn: "time",
      margin: clock.source === "measured" ? sameWithinMeasuredShare : sameWithinShare,
      higherIsBetter: false,
      logarithmic: false,
      format: clock.format,
      read: (run) => timesOf(run.result.layers, clock),
    }));
}

export function haveOneDevice(runs: Run[]): boolean {
  return new Set(runs.map(({ result }) => result.device ?? "")).size === 1;
}

/** A run's label, with its device where the runs are for different ones. */
export function labelAmong(run: Run, runs: Run[]): string {
  return run.result.device && !haveOneDevice(runs) ? `${run.label} (${run.result.device})` : run.label;
}

export function selectionNamed(run: Run, name: string): Selection {
  return { kind: run.rows.has(name) || !run.layers.has(name) ? "tensor" : "layer", name };
}

/** Every name of every list; one that only a later list has follows its predecessor there. */
export function mergedOrder(lists: string[][]): string[] {
  const next = new Map<string | undefined, string | undefined>();
  for (const list of lists) {
    let previous: string | undefined;
    for (const name of list) {
      if (!next.has(name)) next.set(name, next.get(previous)).set(previous, name);
      previous = name;
    }
  }
  const names: string[] = [];
  for (let name = next.get(undefined); name !== undefined; name = next.get(name)) names.push(name);
  return names;
}

export interface Difference {
  verdict: "better" | "worse" | "same" | "other step" | "only in one";
  /** Positive is better. */
  gain: Figure;
}

export function difference(measure: Measure, baseline?: Reading, other?: Reading): Difference {
  if (!baseline || !other) return { verdict: "only in one", gain: null };
  const [from, to] = [baseline.value, other.value];
  if (Number.isNaN(to) !== Number.isNaN(from))
    return Number.isNaN(to) ? { verdict: "worse", gain: -Infinity } : { verdict: "better", gain: Infinity };
  // The same error is more steps of a finer encoding.
  if (baseline.step !== other.step) return { verdict: "other step", gain: null };
  if (Object.is(from, to)) return { verdict: "same", gain: 0 };
  // A score such as the cosine crowds towards 1, so what counts is its distance from 1.
  const loss = (value: number): number => (measure.higherIsBetter ? Math.abs(1 - value) : value);
  const share = (loss(from) - loss(to)) / Math.max(loss(from), loss(to));
  const gain = { decibels: to - from, share, time: from - to }[measure.gainIn];
  const isNoise = Math.abs(to - from) <= sameWithinSpreads * Math.hypot(baseline.spread ?? 0, other.spread ?? 0);
  if (isNoise || Math.abs(measure.gainIn === "decibels" ? gain : share) < measure.margin)
    return { verdict: "same", gain };
  return { verdict: gain > 0 ? "better" : "worse", gain };
}

/** Real changes, the largest first. The others keep their order, as ranking them would rank noise. */
export function byChange<T extends Difference>(entries: T[]): T[] {
  const size = ({ verdict, gain }: T): number =>
    verdict === "better" || verdict === "worse"
      ? Math.min(Math.abs(gain ?? 0), Number.MAX_VALUE)
      : gain == null
        ? -2
        : -1;
  return entries.toSorted((a, b) => size(b) - size(a));
}
