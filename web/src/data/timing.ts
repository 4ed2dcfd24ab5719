import { compact, duration, words } from "./format";
import type { Figure, Layer, Timing } from "./result";

/** One set of comparable times: where they come from, which side they describe, and their unit. */
export interface Clock {
  key: string;
  label: string;
  /** The source, as the reader sees it. */
  origin: string;
  meaning: string;
  onHost: boolean;
  source: string;
  side: string;
  field: "time_us" | "cycles";
  unit: string;
  format: (value: Figure) => string;
}

const sourceMeanings = new Map([
  ["measured", "Measured: timed while the model ran."],
  ["compiler_estimate", "Compiler estimate: what the vendor's compiler predicts; nothing was timed."],
  ["roofline", "Roofline: a rough estimate from the device's arithmetic rate and bandwidth; nothing was timed."],
]);

function meaningOf({ source, on_host }: Timing): string {
  if (on_host) return "Measured in ONNX Runtime on the computer that ran layerscope.";
  return sourceMeanings.get(source) ?? `Source: ${words(source)}.`;
}

const sideOf = (timing: Timing): string => timing.side ?? "target";

export function clockOf(timing: Timing): Clock {
  const field = timing.time_us == null && timing.cycles != null ? "cycles" : "time_us";
  const side = sideOf(timing);
  const onHost = timing.on_host ?? false;
  const origin = onHost ? "measured on the host" : words(timing.source);
  return {
    key: `${origin} ${side} ${field}`,
    label: `${side === "reference" ? "float model" : side}, ${origin}`,
    origin,
    meaning: meaningOf(timing),
    onHost,
    source: timing.source,
    side,
    field,
    unit: field === "cycles" ? "cycles" : "µs",
    format: field === "cycles" ? (value) => `${compact(value)} cycles` : duration,
  };
}

/** The clocks that any layer has: the target's first, and among those the one that says most about the device. */
export function clocksOf(layers: Layer[]): Clock[] {
  const clocks = new Map<string, Clock>();
  for (const layer of layers) {
    for (const timing of layer.times) {
      const clock = clockOf(timing);
      if (timing[clock.field] != null) clocks.set(clock.key, clock);
    }
  }
  const sources = [...sourceMeanings.keys()];
  const rank = ({ side, source, onHost }: Clock): number =>
    (side === "target" ? 0 : sources.length + 1) +
    (sources.includes(source) && !onHost ? sources.indexOf(source) : sources.length);
  return [...clocks.values()].sort((a, b) => rank(a) - rank(b));
}

export function timingOf(layer: Layer | undefined, clock: Clock): Timing | undefined {
  return layer?.times.find(
    (timing) => timing.source === clock.source && sideOf(timing) === clock.side && timing.on_host === clock.onHost,
  );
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
