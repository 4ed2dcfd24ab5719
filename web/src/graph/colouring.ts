// The ways of colouring a graph. A closed scope takes the colour of the worst that it holds, or of their sum.
import { decibels, extent, fixed, percent } from "../data/format";
import { figureOf, isBroken, type Metric, ownSqnr, sqnr, vendorCosine } from "../data/metrics";
import type { Place, Run } from "../data/run";
import { type Clock, clocksOf, timeOf, totalTime } from "../data/timing";

export interface Paint {
  /** A class in styles/graph.css. */
  shade: string;
  text: string;
}

export interface Colouring {
  key: string;
  label: string;
  legend: Paint[];
  /** `ofLayers` says that the places are whole layers, and not the nodes in them. */
  paint: (places: Place[], ofLayers: boolean) => Paint | undefined;
}

const decibelSteps = [50, 40, 30, 20, 10];
const cosineSteps = [0.9999, 0.999, 0.99, 0.95, 0.8];
const shareSteps = [0.01, 0.02, 0.05, 0.1, 0.2];
const heat = (level: number, text: string): Paint => ({ shade: `heat-${level}`, text });

function byError(metric: Metric, label: string): Colouring {
  return {
    key: metric.key,
    label,
    legend: [heat(0, `≥ ${decibelSteps[0]} dB`), ...decibelSteps.map((step, at) => heat(at + 1, `< ${step}`))],
    paint: (places) => {
      const rows = places.flatMap(({ row }) => row ?? []);
      if (rows.some(isBroken)) return heat(decibelSteps.length, "NaN/Inf");
      const worst = extent(rows.map((row) => figureOf(row, metric.key)))?.[0];
      if (worst === undefined) return undefined;
      return heat(decibelSteps.filter((step) => worst < step).length, worst === Infinity ? "exact" : decibels(worst));
    },
  };
}

const byVendorCosine: Colouring = {
  key: "vendor_cosine",
  label: "Vendor's cosine",
  legend: [heat(0, `≥ ${cosineSteps[0]}`), ...cosineSteps.map((step, at) => heat(at + 1, `< ${step}`))],
  paint: (places) => {
    const worst = extent(places.map(({ layer }) => vendorCosine(layer)))?.[0];
    return worst === undefined ? undefined : heat(cosineSteps.filter((step) => worst < step).length, fixed(worst, 6));
  },
};

function byTime(run: Run, clock: Clock): Colouring {
  const total = totalTime(run.result.layers, clock) || 1;
  return {
    key: clock.key,
    label: `Time: ${clock.label}`,
    legend: [
      heat(0, `< ${percent(shareSteps[0])} of the time`),
      ...shareSteps.map((step, at) => heat(at + 1, `≥ ${step * 100}%`)),
    ],
    paint: (places, ofLayers) => {
      const layers = [...new Set(places.flatMap(({ layer }) => layer ?? []))].filter(
        (layer) => timeOf(layer, clock) != null,
      );
      if (layers.length === 0) return undefined;
      const share = totalTime(layers, clock) / total;
      // Nodes that are fused have one time between them.
      const isPart =
        !ofLayers &&
        layers.some((layer) => places.filter((place) => place.layer === layer).length < (layer.nodes?.length ?? 0));
      return heat(shareSteps.filter((step) => share >= step).length, `${percent(share)}${isPart ? " shared" : ""}`);
    },
  };
}

const byPlacement: Colouring = {
  key: "placement",
  label: "Placement",
  legend: [
    { shade: "on-accelerator", text: "accelerator" },
    { shade: "on-cpu", text: "CPU" },
  ],
  paint: (places) => {
    const placements = new Set(places.flatMap(({ layer }) => layer?.placement ?? []));
    if (placements.has("cpu")) return { shade: "on-cpu", text: placements.size > 1 ? "part CPU" : "CPU" };
    return placements.has("accelerator") ? { shade: "on-accelerator", text: "" } : undefined;
  },
};

/** Those for which the run has data, the most telling first. */
export function colouringsOf(run: Run): Colouring[] {
  const { tensors, layers } = run.result;
  const placements = new Set(layers.flatMap((layer) => layer.placement ?? []));
  const has = ({ key }: Metric): boolean => tensors.some((row) => figureOf(row, key) != null);
  return [
    ...(has(ownSqnr) ? [byError(ownSqnr, "Own error")] : []),
    ...(has(sqnr) ? [byError(sqnr, "Accumulated error")] : []),
    ...(layers.some((layer) => vendorCosine(layer) != null) ? [byVendorCosine] : []),
    ...(placements.size > 1 ? [byPlacement] : []),
    ...clocksOf(layers).map((clock) => byTime(run, clock)),
    ...(placements.size === 1 ? [byPlacement] : []),
  ];
}
