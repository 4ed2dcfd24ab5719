// Turns a plain description of a chart into uPlot's options.
import uPlot from "uplot";
import { compact, extent, number } from "../data/format";
import type { Figure } from "../data/result";

export interface Series {
  label: string;
  values: Figure[];
  /** An index into the theme's colour-blind-safe palette. */
  colour: number;
  /** "top" and "bottom" put a marker on that edge wherever there is a value, for what no axis can hold. */
  style: "line" | "dashed" | "points" | "bars" | "area" | "top" | "bottom";
  format?: (value: Figure) => string;
}

export interface Mark {
  axis: "x" | "y";
  at: number;
  label: string;
  /** The line of text that the label stands on, to keep it off another. */
  line?: number;
}

export interface Plot {
  /** Rising. Without it, the points are numbered from 0. */
  x?: number[];
  series: Series[];
  xLabel: string;
  yLabel: string;
  logY?: boolean;
  /** Higher values are drawn at this height, unless all are higher. Tooltips still give them in full. */
  ceiling?: number;
  /** Draws y = x, and gives both axes one range. */
  diagonal?: boolean;
  /** Labelled lines across the plot. */
  marks?: Mark[];
  /** A labelled stretch of x, shaded. */
  band?: { from: number; to: number; label: string };
  /** The tooltip's heading. */
  nameAt?: (index: number) => string;
}

const paletteSize = 7;
const mostPointsOnALine = 150;
const mostDecadeTicks = 7;
const font = "12px Inter, system-ui, sans-serif";

export const colourName = (index: number): string => `--series-${index % paletteSize}`;
export const isEdgeMarker = (series: Series): boolean => series.style === "top" || series.style === "bottom";

function themeColour(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(name).trim();
}

function drawnValues({ series }: Plot): Figure[] {
  return series.flatMap((each) => (isEdgeMarker(each) ? [] : each.values.filter(Number.isFinite)));
}

function ceilingOf(plot: Plot): number | undefined {
  const { ceiling } = plot;
  const [low, high] = extent(drawnValues(plot)) ?? [0, 0];
  return ceiling !== undefined && low < ceiling && ceiling < high ? ceiling : undefined;
}

export function plotData(plot: Plot): uPlot.AlignedData {
  const ceiling = ceilingOf(plot) ?? Infinity;
  const drawable = (value: Figure): number | null =>
    value != null && Number.isFinite(value) && (!plot.logY || value > 0) ? Math.min(value, ceiling) : null;
  const x = plot.x ?? (plot.series[0]?.values ?? []).map((_, at) => at);
  // The edges' scales hold only the value 1.
  const marker = (value: Figure): number | null => (value == null ? null : 1);
  return [x, ...plot.series.map((series) => series.values.map(isEdgeMarker(series) ? marker : drawable))];
}

function barPaths(slot: number, slots: number): uPlot.Series.PathBuilder {
  return (chart, index, first, last) => {
    const [x0 = 0, x1 = x0 + 1] = chart.data[0];
    const pitch = Math.min(chart.valToPos(x1, "x", true) - chart.valToPos(x0, "x", true), 60 * slots * uPlot.pxRatio);
    const width = (pitch * 0.8) / slots;
    const floor = chart.valToPos(0, "y", true);
    const fill = new Path2D();
    for (let at = first; at <= last; at++) {
      const value = chart.data[index]?.[at];
      if (value == null) continue;
      const left = chart.valToPos(chart.data[0][at] ?? 0, "x", true) + (slot - slots / 2) * width;
      const top = chart.valToPos(value, "y", true);
      // A bar of 0 is a figure too, and for an SQNR the worst.
      const height = Math.abs(floor - top) < 2 ? 2 : floor - top;
      fill.rect(left, floor - height, Math.max(1, width), height);
    }
    return { fill, stroke: null };
  };
}

/** Each value spans from its x to the next; an empty bin lies on the floor. */
const binPaths: uPlot.Series.PathBuilder = (chart, index) => {
  const floor = chart.bbox.top + chart.bbox.height;
  const edges = Array.from(chart.data[0], (x) => chart.valToPos(x, "x", true));
  const steps = edges.slice(1).map((right, at) => {
    const value = chart.data[index]?.[at];
    return `V${value == null ? floor : chart.valToPos(value, "y", true)}H${right}`;
  });
  const outline = new Path2D(`M${edges[0]} ${floor}${steps.join("")}V${floor}`);
  return { fill: outline, stroke: outline };
};

function seriesOptions(series: Series, plot: Plot): uPlot.Series {
  const colour = themeColour(colourName(series.colour));
  const dots = (size: number, fill = colour): uPlot.Series.Points => ({ show: true, size, width: 0, fill });
  const bars = plot.series.filter((other) => other.style === "bars");
  const base = { label: series.label, stroke: colour, points: { show: false } };
  switch (series.style) {
    case "bars":
      return { ...base, fill: colour, width: 0, paths: barPaths(bars.indexOf(series), bars.length) };
    case "area":
      return { ...base, fill: `${colour}40`, width: 1.25, paths: binPaths };
    case "points":
      return {
        ...base,
        paths: () => null,
        points: plot.diagonal
          ? dots(5, `${colour}a0`)
          : dots(series.values.length > 1000 ? 3 : series.values.length > mostPointsOnALine ? 5 : 7),
      };
    case "top":
    case "bottom":
      return { ...base, scale: series.style, paths: () => null, points: dots(6) };
    default: {
      const few = series.values.filter((value) => value != null).length <= mostPointsOnALine;
      const dash = series.style === "dashed" ? [6, 4] : [];
      return { ...base, width: few ? 2 : 1.25, dash, spanGaps: true, points: { ...dots(6), show: few } };
    }
  }
}

function padded(span: [number, number] | undefined, share: number): [number, number] {
  const [low, high] = span ?? [0, 1];
  // Values that differ only in their last digits, as cosines near 1 do, leave no room for ticks between them.
  const margin = Math.max((high - low) * share, Math.abs(low) * 1e-6) || 1;
  return [low - margin, high + margin];
}

const marksOn = (plot: Plot, axis: string): number[] =>
  (plot.marks ?? []).filter((mark) => mark.axis === axis).map((mark) => mark.at);

export function xRange(plot: Plot): [number, number] {
  if (!plot.x) return [-0.6, (plot.series[0]?.values.length ?? 1) - 0.4];
  const others = plot.diagonal ? plot.series.flatMap((series) => series.values) : marksOn(plot, "x");
  return padded(extent([...plot.x, ...others, plot.band?.from, plot.band?.to]), 0.03);
}

function yScale(plot: Plot, shown: [number, number]): uPlot.Scale {
  const fromZero = plot.series.some((series) => series.style === "bars" || series.style === "area");
  if (plot.logY)
    return { distr: 3, range: (_, low, high) => [(fromZero ? 1 : (low ?? 1)) / 2, (high ?? 1) * (fromZero ? 4 : 2)] };
  if (plot.diagonal) return { range: () => shown };
  return {
    range: (_, low, high) => {
      const [bottom, top] = padded(extent([low, high, ...marksOn(plot, "y")]), 0.12);
      return fromZero ? [low < 0 ? bottom : 0, Math.max(top, (high ?? 1) * 1.05)] : [bottom, top];
    },
  };
}

function tickLabels(ticks: (number | null)[], logarithmic: boolean): string[] {
  const [low, high] = extent(ticks) ?? [1, 1];

  const large = Math.max(-low, high) >= 1e6 && high < 1e15 && (logarithmic || high - low > high / 10);
  return ticks.map((tick) => {
    if (tick == null) return "";
    return large && Math.abs(tick) >= 1 ? compact(tick) : number(tick, 8).replace(/\.?0+e/, "e");
  });
}

/** At most a few powers of ten. uPlot's own ticks hang the page on extreme values. */
function logarithmicTicks(low: number, high: number): number[] {
  const first = Math.floor(Math.log10(low));
  const decades = Math.ceil(Math.log10(high)) - first;
  const step = Math.ceil(decades / mostDecadeTicks);
  const powers = Array.from({ length: Math.ceil(decades / step) + 1 }, (_, at) => first + at * step);
  const digits = decades > 2 ? [1] : [1, 2, 5];
  return powers
    .flatMap((power) => digits.map((digit) => Number(`${digit}e${power}`)))
    .filter((tick) => tick >= low && tick <= high);
}

function axisOptions(label: string, logarithmic: boolean): uPlot.Axis {
  return {
    label,
    font,
    labelFont: font,
    labelSize: 18,
    stroke: themeColour("--muted"),
    ticks: { show: false },
    grid: { stroke: themeColour("--grid"), width: 1 },
    ...(logarithmic && { splits: (_, __, low, high) => logarithmicTicks(low, high), filter: (_, ticks) => ticks }),
    values: (_, ticks) => tickLabels(ticks, logarithmic),
  };
}

function drawGuides(chart: uPlot, plot: Plot, selected: number | undefined): void {
  const { ctx, bbox } = chart;
  const pixels = uPlot.pxRatio;
  const x = (value: number): number => chart.valToPos(value, "x", true);
  const y = (value: number): number => chart.valToPos(value, "y", true);
  const line = (x0: number, y0: number, x1: number, y1: number): void =>
    ctx.stroke(new Path2D(`M${x0} ${y0}L${x1} ${y1}`));
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  ctx.strokeStyle = ctx.fillStyle = themeColour("--text");
  ctx.lineWidth = pixels;
  ctx.font = `${11 * pixels}px Inter, system-ui, sans-serif`;
  ctx.textBaseline = "top";
  if (plot.band) {
    const { from, to, label } = plot.band;
    ctx.textAlign = "center";
    ctx.fillText(label, (x(from) + x(to)) / 2, bbox.top + 4 * pixels, x(to) - x(from));
    ctx.save();
    ctx.globalAlpha = 0.12;
    ctx.fillStyle = themeColour("--bad");
    ctx.fillRect(x(from), bbox.top, x(to) - x(from), bbox.height);
    ctx.restore();
  }
  ctx.setLineDash([4 * pixels, 4 * pixels]);
  const [low, high] = xRange(plot);
  if (plot.diagonal) line(x(low), y(low), x(high), y(high));
  const ceiling = ceilingOf(plot);
  const ceilingMark: Mark[] = ceiling === undefined ? [] : [{ axis: "y", at: ceiling, label: `${ceiling} or more` }];
  for (const { axis, at, label, line: row = 0 } of [...(plot.marks ?? []), ...ceilingMark]) {
    const [left, top] = axis === "x" ? [x(at), bbox.top] : [bbox.left, y(at)];
    line(left, top, axis === "x" ? left : left + bbox.width, axis === "x" ? top + bbox.height : top);
    // Two marks can lie close together, so the lower one's label goes to its left where there is room.
    const room = ctx.measureText(label).width + 8 * pixels;
    const isLower = axis === "x" && marksOn(plot, "x").some((other) => other > at);
    const toLeft = isLower ? left - room > bbox.left : left + room > bbox.left + bbox.width;
    ctx.textAlign = toLeft ? "right" : "left";
    ctx.fillText(label, left + (toLeft ? -4 : 4) * pixels, top + (3 + 14 * row) * pixels);
  }
  const at = chart.data[0][selected ?? -1];
  const height = chart.data[1]?.[selected ?? -1];
  if (at !== undefined && plot.x && height != null) {
    ctx.setLineDash([]);
    ctx.beginPath();
    ctx.arc(x(at), y(height), 7 * pixels, 0, 2 * Math.PI);
    ctx.stroke();
  } else if (at !== undefined) {
    ctx.globalAlpha = 0.14;
    ctx.fillRect(x(at) - 5 * pixels, bbox.top, 10 * pixels, bbox.height);
  }
  ctx.restore();
}

const wholeSteps = [0, 1, 2, 3, 4, 5, 6].flatMap((power) => [1, 2, 5].map((digit) => digit * 10 ** power));

export function plotOptions(
  plot: Plot,
  shown: [number, number],
  hidden: boolean[],
  selected: () => number | undefined,
): Omit<uPlot.Options, "width" | "height"> {
  const whole = !plot.x || (plot.x.every(Number.isInteger) && !plot.diagonal);
  return {
    legend: { show: false },
    padding: [8, 14, 0, 0],
    cursor: {
      y: false,
      points: { show: false },
      drag: { x: true, y: false, dist: 6, setScale: false },
      bind: { dblclick: () => null },
    },
    series: [{}, ...plot.series.map((series, at) => ({ ...seriesOptions(series, plot), show: !hidden[at] }))],
    scales: {
      x: { time: false, range: () => shown },
      y: yScale(plot, shown),
      top: { range: [-32, 2] },
      bottom: { range: [0, 34] },
    },
    axes: [
      { ...axisOptions(plot.xLabel, false), size: 26, space: 64, ...(whole && { incrs: wholeSteps }) },
      {
        ...axisOptions(plot.yLabel, plot.logY ?? false),
        // With only markers on its edges, the axis would give them figures that they do not have.
        ...(drawnValues(plot).length === 0 && { splits: () => [] }),
        size: (_, labels) => 14 + 7 * Math.max(3, ...(labels ?? []).map((text) => text.length)),
      },
    ],
    hooks: { draw: [(chart) => drawGuides(chart, plot, selected())] },
  };
}
