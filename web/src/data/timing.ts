import { compact, duration, words } from "./format";
import type { Figure, Layer, Timing } from "./result";

/** One set of comparable times: where they come from, which side they describe, and their unit. */
export interface Clock {
  key: string;
  label: string;
  source: string;
  side: string;
  field: "time_us" | "cycles";
  unit: string;
  format: (value: Figure) => string;
}

const sourceMeanings = new Map([
  ["measured", "Measured: timed while the model ran."],
  ["compiler_estimate", "Compiler estimate: what the vendor's compiler predicts; nothing was timed."],
  ["roofline", "Roofline: a lower bound from the device's peak arithmetic rate and bandwidth; nothing was timed."],
]);

export function sourceMeaning(source: string): string {
  return sourceMeanings.get(source) ?? `Source: ${words(source)}.`;
}

const sideOf = (timing: Timing): string => timing.side ?? "target";

export function clockOf(timing: Timing): Clock {
  const field = timing.time_us == null && timing.cycles != null ? "cycles" : "time_us";
  const side = sideOf(timing);
  return {
    key: `${timing.source} ${side} ${field}`,
    label: `${side === "reference" ? "float model" : side}, ${words(timing.source)}`,
    source: timing.source,
    side,
    field,
    unit: field === "cycles" ? "cycles" : "µs",
    format: field === "cycles" ? (value) => `${compact(value)} cycles` : duration,
  };
}

/** The clocks that any layer has: the target's first, and among those the most trustworthy first. */
export function clocksOf(layers: Layer[]): Clock[] {
  const clocks = new Map<string, Clock>();
  for (const layer of layers) {
    for (const timing of layer.times) {
      const clock = clockOf(timing);
      if (timing[clock.field] != null) clocks.set(clock.key, clock);
    }
  }
  const sources = [...sourceMeanings.keys()];
  const rank = ({ side, source }: Clock): number =>
    (side === "target" ? 0 : sources.length + 1) +
    (sources.includes(source) ? sources.indexOf(source) : sources.length);
  return [...clocks.values()].sort((a, b) => rank(a) - rank(b));
}

export function timingOf(layer: Layer | undefined, clock: Clock): Timing | undefined {
  return layer?.times.find((timing) => timing.source === clock.source && sideOf(timing) === clock.side);
}

export function timeOf(layer: Layer | undefined, clock: Clock): Figure {
  return timingOf(layer, clock)?.[clock.field];
}

export function totalTime(layers: Layer[], clock: Clock): number {
  return layers.reduce((sum, layer) => sum + (timeOf(layer, clock) ?? 0), 0);
}

export function timeAxisLabel(clock: Clock): string {
  return `Time (${clock.unit})`;
}
