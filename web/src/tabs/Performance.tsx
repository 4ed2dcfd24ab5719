import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { bytes, compact, countOf, duration, number, percent } from "../data/format";
import { whyNoImpact, whyNoTimes } from "../data/hints";
import { sqnr } from "../data/metrics";
import type { Figure, Layer } from "../data/result";
import type { Run } from "../data/run";
import { type Clock, clockOf, clocksOf, timeAxisLabel, timeOf, timingOf, totalTime } from "../data/timing";
import { Details } from "../layer/Details";
import { Speed } from "../summary/Speed";
import { Chart } from "../ui/Chart";
import {
  filled,
  macsColumn,
  metricColumn,
  nameColumn,
  numberColumn,
  PlacementBadge,
  positionColumn,
} from "../ui/columns";
import { useChoice } from "../ui/controls";
import { Hint } from "../ui/Prose";
import { Badge, Card, Meter, Tile } from "../ui/parts";
import { type Column, Table } from "../ui/Table";
import { select, useView } from "../view";
import {
  cyclesPlot,
  impactPlot,
  type LayerPlot,
  memoryLevels,
  memoryPlot,
  snrPlot,
  timePlot,
} from "./performancePlots";

function SourceBadge({ clock }: { clock: Clock }): VNode {
  return (
    <Badge tone={clock.source === "measured" ? "good" : "warn"} title={clock.meaning}>
      {clock.origin}
    </Badge>
  );
}

function Totals(): VNode {
  const { total_times } = useView().run.result;
  return (
    <div class="tiles">
      {total_times.map((timing) => {
        const clock = clockOf(timing);
        return (
          <Tile key={clock.key} label={`One inference: ${clock.label}`} value={clock.format(timing[clock.field])}>
            {timing.spread_us != null &&
              `± ${duration(timing.spread_us)}${timing.runs ? ` over ${countOf(timing.runs, "run")}` : ""}. `}
            {timing.conversion_us ? `${duration(timing.conversion_us)} of it quantizes and dequantizes. ` : ""}
            {clock.meaning}
          </Tile>
        );
      })}
    </div>
  );
}

interface LayerChartProps {
  id: string;
  title: string;
  help: string;
  label: VNode;
  plot?: LayerPlot;
  whyMissing: string;
}

function LayerChart({ id, title, help, label, plot, whyMissing }: LayerChartProps): VNode {
  const { place } = useView();
  if (!plot)
    return (
      <Card title={title}>
        <Hint text={whyMissing} />
      </Card>
    );
  return (
    <Card title={title} help={help} tools={label}>
      <Chart
        id={id}
        plot={plot}
        height={210}
        selected={place.layer && plot.layers.indexOf(place.layer)}
        onPick={(at) => select({ kind: "layer", name: plot.layers[at]?.name ?? "" })}
      />
    </Card>
  );
}

function layerColumns(run: Run, layers: Layer[], clock: Clock): Column<Layer>[] {
  const total = totalTime(run.result.layers, clock) || 1;
  const longest = layers.reduce((most, layer) => Math.max(most, timeOf(layer, clock) ?? 0), 0) || 1;
  const share = (layer: Layer): Figure => timeOf(layer, clock) && (timeOf(layer, clock) ?? 0) / total;
  const columns: Column<Layer>[] = [
    positionColumn(layers),
    nameColumn("Layer", (layer) => layer.name),
    { label: "Type", value: (layer) => layer.type || null },
    {
      label: "Runs on",
      value: (layer) => layer.placement,
      show: (layer) => <PlacementBadge placement={layer.placement} />,
    },
    {
      ...numberColumn(timeAxisLabel(clock), (layer) => timeOf(layer, clock), number),
      exportAs: `${clock.field} (${clock.label})`,
    },
    {
      ...numberColumn("Share", share, percent, "Of the time of all layers."),
      show: (layer) => (
        <span class="share">
          <Meter share={(timeOf(layer, clock) ?? 0) / longest} /> {percent(share(layer))}
        </span>
      ),
    },
    numberColumn(
      "Over roofline",
      (layer) => layer.over_roofline,
      (ratio) => `${number(ratio, 3)}×`,
      "Time over roofline, where that is far above the other layers' ratio.",
    ),
    ...(clock.field === "cycles"
      ? []
      : [numberColumn("Cycles", (layer: Layer) => timingOf(layer, clock)?.cycles, compact)]),
    numberColumn("IO", (layer) => timingOf(layer, clock)?.io_cycles, compact, "Cycles spent moving data."),
    numberColumn("Kernel", (layer) => timingOf(layer, clock)?.kernel_cycles, compact, "Cycles spent computing."),
    ...memoryLevels(layers, clock).map((level) =>
      numberColumn(level, (layer: Layer) => timingOf(layer, clock)?.memory_bytes?.[level], bytes),
    ),
    macsColumn((layer) => layer.macs),
    metricColumn(sqnr, (layer) => run.placeOfLayer(layer).row),
  ];
  return filled(columns, layers);
}

function Times({ layers, clock, beside }: { layers: Layer[]; clock: Clock; beside?: Clock }): VNode {
  const { run, place, selection } = useView();
  const plots = useMemo(
    () => ({
      time: timePlot(layers, clock, beside),
      cycles: cyclesPlot(layers, clock),
      memory: memoryPlot(layers, clock),
      snr: snrPlot(run, layers),
      impact: impactPlot(run, layers, clock),
    }),
    [run, layers, clock, beside],
  );
  const columns = useMemo(() => layerColumns(run, layers, clock), [run, layers, clock]);
  const slowestFirst = useMemo(
    () => layers.toSorted((a, b) => (timeOf(b, clock) ?? -1) - (timeOf(a, clock) ?? -1)),
    [layers, clock],
  );
  const splitsCycles = (plots.cycles?.series.length ?? 0) > 1;
  const repeatsTime = clock.field === "cycles" && !splitsCycles;
  const label = <SourceBadge clock={clock} />;
  const accuracyLabel = run.result.run.simulated ? (
    <Badge tone="warn">simulated</Badge>
  ) : (
    <Badge tone="good">measured</Badge>
  );
  const lacks = (what: string): string =>
    `These times (${clock.label}) come with no ${what}. Only some vendors' compilers and profilers state them.`;
  return (
    <>
      <LayerChart
        id="time"
        title="Time per layer"
        help={
          clock.meaning +
          (clock.onHost ? " Profiling slows the layers, so they add up to more than one inference." : "")
        }
        label={label}
        plot={plots.time}
        whyMissing={`These layers have no time (${clock.label}).`}
      />
      <div class={plots.cycles || plots.memory ? "stack" : "halves"}>
        {!repeatsTime && (
          <LayerChart
            id="cycles"
            title="Cycles"
            help={
              splitsCycles
                ? "IO and kernel overlap in time, so they do not add up to the total. The taller of the two limits the layer."
                : ""
            }
            label={label}
            plot={plots.cycles}
            whyMissing={lacks("cycle counts")}
          />
        )}
        <LayerChart
          id="memory"
          title="Memory by level"
          help="The bytes that each layer reads or writes at each level of the device's memory, in one inference."
          label={label}
          plot={plots.memory}
          whyMissing={lacks("memory figures")}
        />
      </div>
      {run.result.samples ? (
        <div class="halves">
          <LayerChart
            id="snr"
            title="SQNR"
            help="Signal over quantization error at each layer's output. Higher is better."
            label={accuracyLabel}
            plot={plots.snr}
            whyMissing="None of these layers ends in a tensor that was compared."
          />
          <LayerChart
            id="impact"
            title="Time against impact"
            help="Bottom left: harmful and cheap, so give it more bits. Top right: slow and harmless."
            label={label}
            plot={plots.impact}
            whyMissing={whyNoImpact(run.result)}
          />
        </div>
      ) : null}
      <Card title="Layers, slowest first" tools={label}>
        <Table
          id="layers"
          items={slowestFirst}
          columns={columns}
          isSelected={(layer) => selection !== undefined && layer === place.layer}
          onPick={(layer) => select({ kind: "layer", name: layer.name })}
          rows={12}
          csv="layer-times.csv"
        />
      </Card>
      <div class="card columned">
        <Details layerFirst />
      </div>
    </>
  );
}

export function Performance(): VNode {
  const { run } = useView();
  const { layers, subgraphs } = run.result;
  const clocks = useMemo(() => clocksOf(layers), [layers]);
  const [clock, clockChoice] = useChoice("clock", "Times", clocks);
  const others = clocks.filter((other) => other !== clock && other.field === clock?.field);
  const [beside, besideChoice] = useChoice("beside", "Beside", [{ key: "", label: "nothing" }, ...others]);
  const scopes = useMemo(
    () => [
      { key: "", label: "all", layers },
      ...subgraphs.map(({ id, name }) => ({
        key: String(id),
        label: name || `Subgraph ${id}`,
        layers: layers.filter((layer) => layer.subgraph === id),
      })),
    ],
    [layers, subgraphs],
  );
  const [scope, scopeChoice] = useChoice("part", "Layers", scopes);
  return (
    <>
      <Totals />
      <Speed />
      {clock ? (
        <>
          <div class="toolbar">
            {clockChoice}
            {others.length > 0 && besideChoice}
            {subgraphs.length > 0 && scopeChoice}
          </div>
          <Times
            layers={scope?.layers ?? layers}
            clock={clock}
            beside={others.find(({ key }) => key === beside?.key)}
          />
        </>
      ) : (
        <Card title="Time per layer">
          <Hint text={whyNoTimes(run.result)} />
        </Card>
      )}
    </>
  );
}
