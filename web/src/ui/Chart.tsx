import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { isSwitchedOn, packNumbers, packSwitches, unpackNumbers } from "../data/address";
import { number } from "../data/format";
import { useField } from "../store";
import { useView } from "../view";
import { handling } from "./keys";
import { colourName, isEdgeMarker, type Plot, plotData, plotOptions, type Series, xRange } from "./plot";
import { useSize } from "./size";

interface ChartProps {
  /** Names its zoom and its hidden series in the address. */
  id: string;
  /** Memoize it: the chart is rebuilt whenever this changes. */
  plot: Plot;
  height?: number;
  selected?: number;
  onPick?: (index: number) => void;
}

type Range = [number, number];

const zoomStep = 1.6;
/** Of the whole width. Closer, the ticks could not be told apart. */
const narrowestZoom = 1e-4;

function Swatch({ series }: { series: Series }): VNode {
  return <i class={`swatch ${series.style}`} style={{ color: `var(${colourName(series.colour)})` }} />;
}

function Tooltip({ plot, index, left, width }: { plot: Plot; index: number; left: number; width: number }): VNode {
  const side = left > width / 2 ? { right: `${width - left + 12}px` } : { left: `${left + 12}px` };
  return (
    <div class="tooltip" role="status" style={side}>
      <b>{plot.nameAt?.(index) ?? `${plot.xLabel}: ${number(plot.x?.[index] ?? index)}`}</b>
      {plot.series.map((series) => {
        const value = series.values[index];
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

/** The stretch of x that is shown. It is stored with the whole that it is part of, and holds for no other. */
function useZoom(id: string, whole: Range): [Range, (range: Range) => void] {
  const [stored, store] = useField(`${id}.zoom`);
  const [min = 0, max = 0, ...of] = unpackNumbers(stored, 4) ?? [];
  const [low, high] = whole;
  const zoom = ([from, to]: Range): void => {
    const width = Math.max(to - from, (high - low) * narrowestZoom);
    const start = Math.max(low, Math.min(high - width, from));
    store(width < high - low ? packNumbers([start, start + width, ...whole]) : "");
  };
  return [min < max && packNumbers(of) === packNumbers(whole) ? [min, max] : whole, zoom];
}

/** A click picks a point, a drag zooms in, and a double click zooms out. The legend switches series on and off. */
export function Chart({ id, plot, height = 240, selected, onPick }: ChartProps): VNode {
  const { theme } = useView();
  const holder = useRef<HTMLDivElement & { chart?: uPlot }>(null);
  const { width } = useSize(holder);
  const [pointed, setPointed] = useState<number>();
  const [switches, setSwitches] = useField(`${id}.hidden`);
  const hidden = plot.series.map((_, at) => plot.series.length > 1 && isSwitchedOn(switches, at));
  const whole = xRange(plot);
  const [[min, max], zoom] = useZoom(id, whole);
  const latest = useRef({ selected, onPick, zoom });
  latest.current = { selected, onPick, zoom };

  useLayoutEffect(() => {
    const element = holder.current;
    if (!element || width === 0) return;
    const options = plotOptions(plot, [min, max], hidden, () => latest.current.selected);
    const dragged = (chart: uPlot): void => {
      const { left, width: across } = chart.select;
      if (across > 0) latest.current.zoom([chart.posToVal(left, "x"), chart.posToVal(left + across, "x")]);
    };
    const hooks = { ...options.hooks, setSelect: [dragged] };
    const chart = new uPlot({ ...options, width, height, hooks }, plotData(plot), element);
    chart.over.addEventListener("mousemove", () => setPointed(nearestPoint(chart, plot)));
    chart.over.addEventListener("mouseleave", () => setPointed(undefined));
    chart.over.addEventListener("dblclick", () => latest.current.zoom([-Infinity, Infinity]));
    chart.over.addEventListener("click", () => {
      const index = nearestPoint(chart, plot);
      if (index !== undefined) latest.current.onPick?.(index);
    });
    // The tests read what is plotted from here.
    element.chart = chart;
    return () => chart.destroy();
  }, [plot, width, height, theme, switches, min, max]);

  useLayoutEffect(() => {
    const chart = holder.current?.chart;
    if (chart?.status === 1) chart.redraw(false);
  }, [selected]);

  const xOf = (index: number): number => plot.x?.[index] ?? index;
  const current = pointed ?? selected ?? -1;
  const moveTo = (find: (stops: number[]) => number | undefined): void => {
    const hasValue = (at: number): boolean => plot.series.some(({ values }, of) => !hidden[of] && values[at] != null);
    const index = find([...(plot.series[0]?.values.keys() ?? [])].filter(hasValue));
    if (index === undefined) return;
    if (xOf(index) < min || xOf(index) > max) zoom([xOf(index) - (max - min) / 2, xOf(index) + (max - min) / 2]);
    setPointed(index);
    onPick?.(index);
  };
  const zoomBy = (factor: number): void => {
    const middle = current < 0 ? (min + max) / 2 : xOf(current);
    zoom([middle - (max - min) / factor / 2, middle + (max - min) / factor / 2]);
  };
  const keys: Record<string, () => void> = {
    ArrowRight: () => moveTo((stops) => stops.find((at) => at > current)),
    ArrowLeft: () => moveTo((stops) => stops.findLast((at) => at < current)),
    Home: () => moveTo((stops) => stops[0]),
    End: () => moveTo((stops) => stops.at(-1)),
    "+": () => zoomBy(zoomStep),
    "=": () => zoomBy(zoomStep),
    "-": () => zoomBy(1 / zoomStep),
    "0": () => zoom(whole),
  };

  const toggle = (series: number): void =>
    setSwitches(packSwitches(hidden.map((is, at) => is !== (at === series))).replace(/0+$/, ""));
  const over = holder.current?.chart?.over;
  const across = (index: number): number =>
    (over?.offsetLeft ?? 0) + ((xOf(index) - min) / (max - min)) * (over?.clientWidth ?? 0);
  return (
    <div class="chart">
      <div class="legend">
        {(min !== whole[0] || max !== whole[1]) && (
          <button type="button" class="more" onClick={keys["0"]}>
            Zoom out
          </button>
        )}
        {plot.series.length > 1 &&
          plot.series.map((series, at) => (
            <button type="button" key={series.label} aria-pressed={!hidden[at]} onClick={() => toggle(at)}>
              <Swatch series={series} /> {series.label}
            </button>
          ))}
      </div>
      <div
        class="plot"
        ref={holder}
        role="application"
        aria-label={`${plot.yLabel} by ${plot.xLabel}. Left and Right go from point to point, + and - zoom, 0 shows all.`}
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the chart is steered with the keyboard
        tabIndex={0}
        style={{ height: `${height}px` }}
        onKeyDown={handling(keys)}
        onBlur={() => setPointed(undefined)}
      />
      {pointed !== undefined && <Tooltip plot={plot} index={pointed} left={across(pointed)} width={width} />}
    </div>
  );
}
