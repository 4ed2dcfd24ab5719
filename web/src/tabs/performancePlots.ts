// The Performance tab's charts. Each is undefined where the result has no data for it.
import { count, decibels, number } from "../data/format";
import { decibelCeiling } from "../data/metrics";
import type { Figure, Layer, Timing } from "../data/result";
import type { Run } from "../data/run";
import { type Clock, timeAxisLabel, timeOf, timingOf } from "../data/timing";
import type { Plot, Series } from "../ui/plot";

/** A plot whose points are layers. */
export interface LayerPlot extends Plot {
  layers: Layer[];
}

export const layerTitle = (layer?: Layer): string => [layer?.type, layer?.name].filter(Boolean).join(" ");

export function alongLayers(layers: Layer[], yLabel: string, candidates: Series[]): LayerPlot | undefined {
  const series = candidates.filter(({ values }) => values.some((value) => value != null));
  if (series.length === 0) return undefined;
  return { layers, series, yLabel, xLabel: "Layer (position in the network)", nameAt: (at) => layerTitle(layers[at]) };
}

/** `beside` is another clock in the same unit, drawn next to the first. */
export function timePlot(layers: Layer[], clock: Clock, beside?: Clock): LayerPlot | undefined {
  const bars = (of: Clock, colour: number): Series => ({
    label: of.label,
    values: layers.map((layer) => timeOf(layer, of)),
    colour,
    style: "bars",
    format: of.format,
  });
  const mixed = new Set(layers.flatMap((layer) => layer.placement ?? [])).size > 1;
  const onCpu: Series = {
    label: "falls back to the CPU",
    values: layers.map((layer) => (mixed && layer.placement === "cpu" ? 1 : null)),
    colour: 1,
    style: "top",
  };
  const slow: Series = {
    label: "far over its roofline",
    values: layers.map((layer) => layer.over_roofline),
    colour: 3,
    style: "top",
  };
  return alongLayers(layers, timeAxisLabel(clock), [bars(clock, 0), ...(beside ? [bars(beside, 6)] : []), onCpu, slow]);
}

export function cyclesPlot(layers: Layer[], clock: Clock): LayerPlot | undefined {
  const fields = [
    ["Total", "cycles"],
    ["IO", "io_cycles"],
    ["Kernel", "kernel_cycles"],
  ] as const;
  return alongLayers(
    layers,
    "Cycles (count)",
    fields.map(([label, field], colour) => ({
      label,
      values: layers.map((layer) => timingOf(layer, clock)?.[field]),
      colour,
      style: "bars",
      format: count,
    })),
  );
}

export function memoryLevels(layers: Layer[], clock: Clock): string[] {
  return [...new Set(layers.flatMap((layer) => Object.keys(timingOf(layer, clock)?.memory_bytes ?? {})))];
}

export function memoryPlot(layers: Layer[], clock: Clock): LayerPlot | undefined {
  const kibibytes = (timing: Timing | undefined, level: string): Figure => {
    const size = timing?.memory_bytes?.[level];
    return size == null ? null : size / 1024;
  };
  return alongLayers(
    layers,
    "Memory (KiB)",
    memoryLevels(layers, clock).map((label, colour) => ({
      label,
      values: layers.map((layer) => kibibytes(timingOf(layer, clock), label)),
      colour,
      style: "bars",
      format: (value) => `${number(value)} KiB`,
    })),
  );
}

export function snrPlot(run: Run, layers: Layer[]): LayerPlot | undefined {
  const rows = layers.map((layer) => run.placeOfLayer(layer).row);
  const plot = alongLayers(layers, "SQNR (dB)", [
    { label: "Accumulated", values: rows.map((row) => row?.sqnr_db), colour: 0, style: "line", format: decibels },
    { label: "Own", values: rows.map((row) => row?.own_sqnr_db), colour: 1, style: "points", format: decibels },
  ]);
  return plot && { ...plot, ceiling: decibelCeiling };
}

export function impactPlot(run: Run, layers: Layer[], clock: Clock): LayerPlot | undefined {
  const points = layers
    .flatMap((layer) => {
      const time = timeOf(layer, clock);
      const impact = run.placeOfLayer(layer).row?.impact_db;
      return time == null || impact == null ? [] : [{ layer, time, impact }];
    })
    .sort((a, b) => a.time - b.time);
  if (points.length === 0) return undefined;
  return {
    layers: points.map(({ layer }) => layer),
    x: points.map(({ time }) => time),
    xLabel: timeAxisLabel(clock),
    yLabel: "Impact (dB)",
    series: [
      { label: "Impact", values: points.map(({ impact }) => impact), colour: 0, style: "points", format: decibels },
    ],
    nameAt: (at) => `${layerTitle(points[at]?.layer)}, ${clock.format(points[at]?.time)}`,
  };
}
