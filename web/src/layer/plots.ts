// One tensor's stored plot data, as charts.
import { encodingRange } from "../data/encoding";
import { count, decibels, number } from "../data/format";
import type { Curve, Histogram, Scatter, TensorRow } from "../data/result";
import type { Plot } from "../ui/plot";

/** A limit further outside the values than this many times their span is left out: it would squeeze them flat. */
const furthestLimit = 4;

export function histogramPlot({ low, high, reference, target }: Histogram, row: TensorRow): Plot {
  const step = (high - low) / reference.length;
  const edges = Array.from({ length: reference.length + 1 }, (_, at) => low + at * step);
  // The last edge repeats the last count, which closes its bin.
  const closed = (counts: number[]): number[] => [...counts, counts.at(-1) ?? 0];
  const reach = (high - low) * furthestLimit;
  return {
    x: edges,
    xLabel: "Value (tensor units)",
    yLabel: "Elements (count)",
    logY: true,
    series: [
      { label: "Float", values: closed(reference), colour: 0, style: "area", format: count },
      { label: "Quantized", values: closed(target), colour: 1, style: "area", format: count },
    ],
    marks: (encodingRange(row.encoding) ?? [])
      .map((at, end) => ({ axis: "x" as const, at, label: end ? "max" : "min" }))
      .filter(({ at }) => at > low - reach && at < high + reach),
    nameAt: (index) => {
      const bin = Math.min(index, reference.length - 1);
      return `${number(edges[bin])} to ${number(edges[bin + 1])}`;
    },
  };
}

export function scatterPlot({ reference, target }: Scatter): Plot {
  const points = reference.flatMap((x, at) => (x == null ? [] : [{ x, y: target[at] }])).sort((a, b) => a.x - b.x);
  return {
    x: points.map(({ x }) => x),
    xLabel: "Float value (tensor units)",
    yLabel: "Quantized (tensor units)",
    diagonal: true,
    series: [{ label: "Quantized", values: points.map(({ y }) => y), colour: 0, style: "points" }],
  };
}

/** How much of the float values' variance the line y = x explains. Undefined where they do not vary. */
export function rSquared({ reference, target }: Scatter): number | undefined {
  const points = reference.flatMap((x, at) => {
    const y = target[at];
    return x == null || y == null ? [] : [{ x, y }];
  });
  const mean = points.reduce((sum, { x }) => sum + x / points.length, 0);
  const variation = points.reduce((sum, { x }) => sum + (x - mean) ** 2, 0);
  if (points.every(({ x }) => x === points[0]?.x) || !Number.isFinite(variation)) return undefined;
  return 1 - points.reduce((sum, { x, y }) => sum + (y - x) ** 2, 0) / variation;
}

export function curvePlot({ group, sqnr_db }: Curve, noun: string): Plot {
  return {
    x: sqnr_db.map((_, at) => at * group),
    xLabel: `${noun} (index)`,
    yLabel: "SQNR (dB)",
    series: [{ label: "SQNR", values: sqnr_db, colour: 0, style: "points", format: decibels }],
    nameAt: (at) => (group === 1 ? `${noun} ${at}` : `${group} ${noun.toLowerCase()}s from ${at * group}`),
  };
}
