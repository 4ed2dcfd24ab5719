import { axisLabel, figureOf, isBroken, metricsOf } from "./metrics";
import type { Figure } from "./result";
import type { Run, Selection } from "./run";
import { type Clock, clocksOf, timeAxisLabel, timeOf } from "./timing";

/** Something that runs can be compared by: a metric of their tensors, or a clock of their layers. */
export interface Measure {
  key: string;
  label: string;
  axis: string;
  help: string;
  /** How a gain is stated: as a rise in decibels, as a share of the larger error, or as the time saved. */
  gainIn: "decibels" | "share" | "time";
  higherIsBetter: boolean;
  logarithmic: boolean;
  format: (value: Figure) => string;
  /** One run's figures by name, in the order of its network. NaN where the target alone has NaN or Inf. */
  read: (run: Run) => Map<string, Figure>;
}

export function accuracyMeasures(runs: Run[]): Measure[] {
  return metricsOf(runs.flatMap((run) => run.activations)).map((metric) => ({
    ...metric,
    axis: axisLabel(metric),
    gainIn: metric.unit === "dB" ? "decibels" : "share",
    read: (run) => new Map(run.activations.map((row) => [row.name, isBroken(row) ? NaN : figureOf(row, metric.key)])),
  }));
}

/** Those that the most runs have come first. */
export function timeMeasures(runs: Run[]): Measure[] {
  const users = (clock: Clock): number =>
    runs.filter(({ result }) => result.layers.some((layer) => timeOf(layer, clock) != null)).length;
  const clocks = clocksOf(runs.flatMap((run) => run.result.layers)).sort((a, b) => users(b) - users(a));
  return clocks.map((clock) => ({
    key: clock.key,
    label: `${clock.label} (${clock.unit})`,
    axis: timeAxisLabel(clock),
    help: clock.meaning,
    gainIn: "time",
    higherIsBetter: false,
    logarithmic: false,
    format: clock.format,
    read: (run) => {
      // Compilers rename layers from one build to the next, but the tensor that a layer ends in keeps its name.
      const times = new Map<string, Figure>();
      for (const layer of run.result.layers) {
        const time = timeOf(layer, clock);
        const name = layer.tensor ?? layer.name;
        if (time != null) times.set(name, (times.get(name) ?? 0) + time);
      }
      return times;
    },
  }));
}

export function selectionIn(run: Run, name: string): Selection {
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

export const sameWithinDecibels = 0.5;
export const sameWithinShare = 0.05;

export interface Difference {
  verdict: "better" | "worse" | "same" | "only in one";
  /** Positive is better. */
  gain: Figure;
}

export function difference(measure: Measure, baseline: Figure, other: Figure): Difference {
  if (baseline == null || other == null) return { verdict: "only in one", gain: null };
  if (Object.is(baseline, other)) return { verdict: "same", gain: 0 };
  if (Number.isNaN(other)) return { verdict: "worse", gain: -Infinity };
  if (Number.isNaN(baseline)) return { verdict: "better", gain: Infinity };
  // A score such as the cosine crowds towards 1, so what counts is its distance from 1.
  const loss = (value: number): number => (measure.higherIsBetter ? Math.abs(1 - value) : value);
  const share = (loss(baseline) - loss(other)) / Math.max(loss(baseline), loss(other));
  const gain = { decibels: other - baseline, share, time: baseline - other }[measure.gainIn];
  const slight =
    measure.gainIn === "decibels" ? Math.abs(gain) < sameWithinDecibels : Math.abs(share) < sameWithinShare;
  if (slight) return { verdict: "same", gain };
  return { verdict: gain > 0 ? "better" : "worse", gain };
}
