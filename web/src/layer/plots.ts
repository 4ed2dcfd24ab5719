// One tensor's stored plot data, as charts.
import { encodingRange } from "../data/encoding";
import { count, decibels, extent, number, shape } from "../data/format";
import { sliceOf } from "../data/pictures";
import type { Curve, Finding, Histogram, Plots, Scatter, TensorRow } from "../data/result";
import type { Run } from "../data/run";
import type { Mark, Plot } from "../ui/plot";

/** A limit further outside the values than this many times their span is left out: it would squeeze them flat. */
const furthestLimit = 4;
const mostBars = 64;

/** The bins are fixed on the first samples. Later values that lie beyond them are counted in the outermost. */
export function overflowOf({ low, high }: Histogram, row: TensorRow): { below?: number; above?: number } {
  // A mask is left out of the bins, but the target's range may hold it.
  const ranges = [row.reference_range, row.masked ? undefined : row.target_range];
  const [least, most] = extent(ranges.flatMap((range) => [range?.min, range?.max])) ?? [low, high];
  return { below: least < low ? least : undefined, above: most > high ? most : undefined };
}

function histogramPlot(histogram: Histogram, row: TensorRow, finding?: Finding): Plot {
  const { low, high, reference, target } = histogram;
  const { below, above } = overflowOf(histogram, row);
  const step = (high - low) / reference.length;
  const edges = Array.from({ length: reference.length + 1 }, (_, at) => low + at * step);
  // The last edge repeats the last count, which closes its bin.
  const closed = (counts: number[]): number[] => [...counts, counts.at(-1) ?? 0];
  // Where a range is too wide, that squeeze is the picture.
  const reach = finding?.pattern === "wide_range" ? Infinity : (high - low) * furthestLimit;
  const limits = (encodingRange(row.encoding) ?? [])
    .map((at, end): Mark => ({ axis: "x", at, label: end ? "max" : "min" }))
    .filter(({ at }) => at > low - reach && at < high + reach);
  const beyond = (at: number, label: string, end?: number): Mark[] =>
    end === undefined ? [] : [{ axis: "x", at, label: `${label} ${number(end)}`, line: 1 }];
  return {
    x: edges,
    xLabel: "Value (tensor units)",
    yLabel: "Elements (count)",
    logY: true,
    series: [
      { label: "Float", values: closed(reference), colour: 0, style: "area", format: count },
      { label: "Target", values: closed(target), colour: 1, style: "area", format: count },
    ],
    marks: [...limits, ...beyond(low, "and down to", below), ...beyond(high, "and up to", above)],
    nameAt: (index) => {
      const bin = Math.min(index, reference.length - 1);
      const from = bin === 0 ? below : undefined;
      const to = bin === reference.length - 1 ? above : undefined;
      return `${number(from ?? edges[bin])} to ${number(to ?? edges[bin + 1])}`;
    },
  };
}

function scatterPlot({ reference, target }: Scatter, within?: { min: number; max: number } | null): Plot {
  const all = reference.flatMap((x, at) => (x == null ? [] : [{ x, y: target[at] }])).sort((a, b) => a.x - b.x);
  const inside = all.filter(({ x }) => within && x >= within.min && x <= within.max);
  const points = inside.length > 1 ? inside : all;
  return {
    x: points.map(({ x }) => x),
    xLabel: "Float value (tensor units)",
    yLabel: "Target value",
    diagonal: true,
    series: [{ label: "Target", values: points.map(({ y }) => y), colour: 0, style: "points" }],
  };
}

/** A scatter plot's points as their distance from the diagonal, which shows an error too small to leave it. */
export function errorsOf({ x = [], xLabel, series }: Plot): Plot {
  const values = series[0]?.values.map((y, at) => (y == null ? null : y - (x[at] ?? 0))) ?? [];
  return {
    x,
    xLabel,
    yLabel: "Target minus float",
    series: [{ label: "Error", values, colour: 0, style: "points" }],
    marks: [{ axis: "y", at: 0, label: "" }],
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

function curvePlot({ group, sqnr_db }: Curve, noun: string, xLabel: string): Plot {
  const asBars = group === 1 && sqnr_db.length <= mostBars;
  return {
    x: asBars ? undefined : sqnr_db.map((_, at) => at * group),
    xLabel,
    yLabel: "SQNR (dB)",
    series: [{ label: "SQNR", values: sqnr_db, colour: 0, style: asBars ? "bars" : "points", format: decibels }],
    nameAt: (at) => (group === 1 ? `${noun} ${at}` : `${group} ${noun.toLowerCase()}s from ${at * group}`),
  };
}

function channelPlot(run: Run, row: TensorRow, curve: Curve): Plot {
  const axis = row.channel_axis == null ? "index" : `axis ${row.channel_axis} of ${shape(row.shape)}`;
  const plot = curvePlot(curve, "Channel", `Channel (${axis})`);
  const finding = run.findingOf(row);
  const slice = finding && sliceOf(run, finding);
  if (!slice || slice.axis !== row.channel_axis) return plot;
  const label = `from ${run.names.within(finding.slice ?? "", 32)}`;
  return { ...plot, band: { from: slice.first - 0.5, to: slice.first + slice.count - 0.5, label } };
}

/** Undefined where the tensor has no data for it. `within` narrows a scatter plot to these float values. */
export function tensorPlot(
  run: Run,
  row: TensorRow,
  plots: Plots,
  kind: keyof Plots,
  within?: TensorRow["reference_range"],
): Plot | undefined {
  const { histogram, scatter } = plots;
  if (kind === "histogram")
    return histogram?.reference.length ? histogramPlot(histogram, row, run.findingOf(row)) : undefined;
  if (kind === "scatter") return scatter?.reference.length ? scatterPlot(scatter, within) : undefined;
  const curve = plots[kind];
  if (!curve?.sqnr_db.some((value) => value != null)) return undefined;
  if (kind === "by_sample" && run.isWeight(row)) return undefined;
  return kind === "by_channel" ? channelPlot(run, row, curve) : curvePlot(curve, "Sample", "Sample (index)");
}

export const plotTitles: Record<keyof Plots, string> = {
  histogram: "Histograms",
  scatter: "Target against float",
  by_channel: "Error by channel",
  by_sample: "Error by sample",
};
