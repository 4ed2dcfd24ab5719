import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { bytes, compact, count, countOf, duration, number, percent } from "../data/format";
import { sqnr } from "../data/metrics";
import type { Figure, Layer } from "../data/result";
import type { Run } from "../data/run";
import { type Clock, clockOf, clocksOf, timeAxisLabel, timeOf, timingOf, totalTime } from "../data/timing";
import { Details } from "../layer/Details";
import { useView } from "../state";
import { Speed } from "../summary/Speed";
import { Chart } from "../ui/Chart";
import { metricColumn, nameColumn, numberColumn, PlacementBadge } from "../ui/columns";
import { Badge, Card, Meter, Missing, Tile, useChoice } from "../ui/parts";
import { type Column, Table } from "../ui/Table";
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
  title: string;
  help: string;
  label: VNode;
  plot?: LayerPlot;
  whyMissing: string;
}

function LayerChart({ title, help, label, plot, whyMissing }: LayerChartProps): VNode {
  const { place, select } = useView();
  if (!plot)
    return (
      <Card title={title}>
        <Missing>{whyMissing}</Missing>
      </Card>
    );
  return (
    <Card title={title} help={help} tools={label}>
      <Chart
        plot={plot}
        height={210}
        selected={place.layer && plot.layers.indexOf(place.layer)}
        onPick={(at) => select("layer", plot.layers[at]?.name ?? "")}
      />
    </Card>
  );
}

function layerColumns(run: Run, layers: Layer[], clock: Clock): Column<Layer>[] {
  const positions = new Map(layers.map((layer, at) => [layer, at]));
  const total = totalTime(run.result.layers, clock) || 1;
  const longest = layers.reduce((most, layer) => Math.max(most, timeOf(layer, clock) ?? 0), 0) || 1;
  const share = (layer: Layer): Figure => timeOf(layer, clock) && (timeOf(layer, clock) ?? 0) / total;
  const columns: Column<Layer>[] = [
    {
      ...numberColumn("#", (layer) => positions.get(layer), count, "The position in the network."),
      width: 58,
      exportAs: "position",
    },
    nameColumn("Layer", (layer) => layer.name),
    { label: "Type", value: (layer) => layer.type || null },
    {
      label: "Runs on",
      width: 104,
      value: (layer) => layer.placement,
      show: (layer) => <PlacementBadge placement={layer.placement} />,
    },
    {
      ...numberColumn(timeAxisLabel(clock), (layer) => timeOf(layer, clock), number),
      exportAs: `${clock.field} (${clock.label})`,
    },
    {
      ...numberColumn("Share", share, percent, "Of the time of all layers."),
      width: 130,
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
    numberColumn("MACs", (layer) => layer.macs, compact, "Multiply-accumulate operations in one inference."),
    metricColumn(sqnr, (layer) => run.placeOfLayer(layer).row),
  ];
  return columns.filter((column) => layers.some((layer) => column.value(layer) != null));
}

function Times({ layers, clock, beside }: { layers: Layer[]; clock: Clock; beside?: Clock }): VNode {
  const { run, place, location, select } = useView();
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
  const label = <SourceBadge clock={clock} />;
  const accuracyLabel = run.result.run.simulated ? (
    <Badge tone="warn">simulated</Badge>
  ) : (
    <Badge tone="good">measured</Badge>
  );
  const lacks = (what: string): string =>
    `These times (${clock.label}) come with no ${what}. A vendor's compiler report or device profile has them: give its folder as the target.`;
  return (
    <>
      <LayerChart
        title="Time per layer"
        help={clock.meaning}
        label={label}
        plot={plots.time}
        whyMissing={`These layers have no time (${clock.label}).`}
      />
      <div class={plots.cycles || plots.memory ? "stack" : "halves"}>
        <LayerChart
          title="Cycles"
          help="IO and kernel overlap in time, so they do not add up to the total. The taller of the two limits the layer."
          label={label}
          plot={plots.cycles}
          whyMissing={lacks("cycle counts")}
        />
        <LayerChart
          title="Memory by level"
          help="The bytes that each layer reads or writes at each level of the device's memory, in one inference."
          label={label}
          plot={plots.memory}
          whyMissing={lacks("memory figures")}
        />
      </div>
      <div class="halves">
        <LayerChart
          title="SNR"
          help="Signal over quantization error at each layer's output. Higher is better."
          label={accuracyLabel}
          plot={plots.snr}
          whyMissing="No layer's output was compared. Give layerscope inspect the float model, the target and --input."
        />
        <LayerChart
          title="Time against impact"
          help="Bottom left: harmful and cheap, so give it more bits. Top right: slow and harmless."
          label={label}
          plot={plots.impact}
          whyMissing="No timed layer has an impact. It is measured for the likeliest culprits when samples are compared without --no-diagnose."
        />
      </div>
      <Card title="Layers, slowest first" tools={label}>
        <Table
          items={slowestFirst}
          columns={columns}
          selected={location.selection && place.layer}
          onPick={(layer) => select("layer", layer.name)}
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
  const [clock, clockChoice] = useChoice("Times", clocks);
  const others = clocks.filter((other) => other !== clock && other.field === clock?.field);
  const [beside, besideChoice] = useChoice("Beside", [{ key: "", label: "nothing" }, ...others]);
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
  const [scope, scopeChoice] = useChoice("Layers", scopes);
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
          <Missing>
            This result has no times for its layers. Run layerscope inspect without --no-timing, or give it a folder
            that holds the vendor's compiler report or device profile.
          </Missing>
        </Card>
      )}
    </>
  );
}
