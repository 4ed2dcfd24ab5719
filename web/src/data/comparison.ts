import { axisLabel, figureOf, metricsOf } from "./metrics";
import type { Figure } from "./result";
import type { Run, Selection } from "./run";
import { clocksOf, sourceMeaning, timeAxisLabel, timeOf } from "./timing";

/** Something that runs can be compared by: a metric of their tensors, or a clock of their layers. */
export interface Measure {
  key: string;
  label: string;
  axis: string;
  help: string;
  /** Decibels are compared by their difference, the others by their ratio. */
  inDecibels: boolean;
  higherIsBetter: boolean;
  logarithmic: boolean;
  format: (value: Figure) => string;
  /** One run's figures by name, in the order of its network. */
  read: (run: Run) => Map<string, Figure>;
}

export function accuracyMeasures(runs: Run[]): Measure[] {
  return metricsOf(runs.flatMap((run) => run.activations)).map((metric) => ({
    ...metric,
    axis: axisLabel(metric),
    inDecibels: metric.unit === "dB",
    read: (run) => new Map(run.activations.map((row) => [row.name, figureOf(row, metric.key)])),
  }));
}

export function timeMeasures(runs: Run[]): Measure[] {
  return clocksOf(runs.flatMap((run) => run.result.layers)).map((clock) => ({
    key: clock.key,
    label: `${clock.label} (${clock.unit})`,
    axis: timeAxisLabel(clock),
    help: sourceMeaning(clock.source),
    inDecibels: false,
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
  /** In decibels or as a share of the baseline; positive is better. */
  gain: Figure;
}

export function difference(measure: Measure, baseline: Figure, other: Figure): Difference {
  if (baseline == null || other == null) return { verdict: "only in one", gain: null };
  if (baseline === other) return { verdict: "same", gain: 0 };
  // A score such as the cosine crowds towards 1, so what counts is its distance from 1.
  const loss = (value: number): number => (measure.higherIsBetter ? Math.abs(1 - value) : value);
  const gain = measure.inDecibels ? other - baseline : (loss(baseline) - loss(other)) / loss(baseline);
  if (Math.abs(gain) < (measure.inDecibels ? sameWithinDecibels : sameWithinShare)) return { verdict: "same", gain };
  return { verdict: gain > 0 ? "better" : "worse", gain };
}
