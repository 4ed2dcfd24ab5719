import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { number } from "../data/format";
import { useView } from "../state";
import { useSize } from "./parts";
import { colourName, isEdgeMarker, type Plot, plotData, plotOptions, type Series, xRange } from "./plot";

interface ChartProps {
  /** Memoize it: the chart is rebuilt, and its zoom lost, whenever this changes. */
  plot: Plot;
  height?: number;
  selected?: number;
  onPick?: (index: number) => void;
}

interface Hover {
  index: number;
  left: number;
}

function Swatch({ series }: { series: Series }): VNode {
  return <i class={`swatch ${series.style}`} style={{ color: `var(${colourName(series.colour)})` }} />;
}

function Tooltip({ plot, hover, width }: { plot: Plot; hover: Hover; width: number }): VNode {
  const side = hover.left > width / 2 ? { right: `${width - hover.left + 12}px` } : { left: `${hover.left + 12}px` };
  return (
    <div class="tooltip" style={side}>
      <b>{plot.nameAt?.(hover.index) ?? `${plot.xLabel}: ${number(plot.x?.[hover.index] ?? hover.index)}`}</b>
      {plot.series.map((series) => {
        const value = series.values[hover.index];
        if (value == null || !Number.isFinite(value)) return null;
        return (
          <div key={series.label}>
            <Swatch series={series} /> {series.label}
            {!isEdgeMarker(series) && `: ${(series.format ?? number)(value)}`}
          </div>
        );
      })}
    </div>
  );
}

/** The point nearest the pointer among those that have a value. */
function nearestPoint(chart: uPlot, plot: Plot): number | undefined {
  const { left = -1, top = -1 } = chart.cursor;
  if (left < 0) return undefined;
  const scattered = plot.x !== undefined && plot.series[0]?.style === "points";
  let nearest: number | undefined;
  let least = Infinity;
  for (const values of chart.data.slice(1)) {
    for (let at = 0; at < values.length; at++) {
      const value = values[at];
      if (value == null) continue;
      const across = chart.valToPos(chart.data[0][at] ?? 0, "x") - left;
      const distance = Math.hypot(across, scattered ? chart.valToPos(value, "y") - top : 0);
      if (distance < least) [nearest, least] = [at, distance];
    }
  }
  return nearest;
}

/** A click picks a point, a drag zooms in, and a double click zooms out. The legend switches series on and off. */
export function Chart({ plot, height = 240, selected, onPick }: ChartProps): VNode {
  const { theme } = useView();
  const holder = useRef<HTMLDivElement & { chart?: uPlot }>(null);
  const { width } = useSize(holder);
  const [hover, setHover] = useState<Hover>();
  const [hidden, setHidden] = useState<string[]>([]);
  const latest = useRef({ selected, onPick });
  latest.current = { selected, onPick };

  useLayoutEffect(() => {
    const element = holder.current;
    if (!element || width === 0) return;
    const options = plotOptions(plot, () => latest.current.selected);
    const follow = (chart: uPlot): void => {
      const index = nearestPoint(chart, plot);
      setHover(index === undefined ? undefined : { index, left: (chart.cursor.left ?? 0) + chart.over.offsetLeft });
    };
    const chart = new uPlot(
      { ...options, width, height, hooks: { ...options.hooks, setCursor: [follow] } },
      plotData(plot),
      element,
    );
    const [min, max] = xRange(plot);
    chart.setScale("x", { min, max });
    for (const [at, { label }] of plot.series.entries())
      if (hidden.includes(label)) chart.setSeries(at + 1, { show: false });
    chart.over.addEventListener("dblclick", () => chart.setScale("x", { min, max }));
    chart.over.addEventListener("click", () => {
      const index = nearestPoint(chart, plot);
      if (index !== undefined) latest.current.onPick?.(index);
    });
    // The tests read what is plotted from here.
    element.chart = chart;
    return () => chart.destroy();
  }, [plot, width, height, theme, hidden]);

  useLayoutEffect(() => {
    const chart = holder.current?.chart;
    if (chart?.status === 1) chart.redraw(false);
  }, [selected]);

  const toggle = (label: string): void =>
    setHidden(hidden.includes(label) ? hidden.filter((other) => other !== label) : [...hidden, label]);
  return (
    <div class="chart">
      <div class="legend">
        {plot.series.length > 1 &&
          plot.series.map((series) => (
            <button
              type="button"
              key={series.label}
              aria-pressed={!hidden.includes(series.label)}
              onClick={() => toggle(series.label)}
            >
              <Swatch series={series} /> {series.label}
            </button>
          ))}
      </div>
      <div
        class="plot"
        ref={holder}
        role="img"
        aria-label={`${plot.yLabel} by ${plot.xLabel}`}
        style={{ height: `${height}px` }}
      />
      {hover && <Tooltip plot={plot} hover={hover} width={width} />}
    </div>
  );
}
