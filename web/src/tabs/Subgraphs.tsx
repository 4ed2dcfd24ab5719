import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { bytes, compact, count, countOf, percent } from "../data/format";
import type { Figure, Layer, Result, Subgraph } from "../data/result";
import { isMeasured } from "../data/run";
import { clocksOf, timeOf, totalTime } from "../data/timing";
import { GraphView } from "../graph/GraphView";
import { layerNetwork, sourceNetwork } from "../graph/network";
import { Details } from "../layer/Details";
import { TensorPlots } from "../layer/TensorPlots";
import { useView } from "../state";
import { numberColumn, PlacementBadge } from "../ui/columns";
import { Card, Missing } from "../ui/parts";
import { type Column, Table } from "../ui/Table";

/** A subgraph, or the layers that belong to none. */
interface Part {
  name: string;
  members: Layer[];
  subgraph?: Subgraph;
}

function partsOf({ subgraphs, layers }: Result): Part[] {
  const parts = new Map<unknown, Part>(
    subgraphs.map((subgraph) => [
      subgraph.id,
      { name: subgraph.name || `Subgraph ${subgraph.id}`, members: [], subgraph },
    ]),
  );
  const rest: Layer[] = [];
  for (const layer of layers) (parts.get(layer.subgraph)?.members ?? rest).push(layer);
  return [
    ...parts.values(),
    ...(rest.length > 0 ? [{ name: parts.size > 0 ? "Not offloaded" : "All layers", members: rest }] : []),
  ];
}

/** Null, not 0, where no layer has the figure. */
function sumOf({ members }: Part, read: (layer: Layer) => Figure): Figure {
  const figures = members.flatMap((layer) => read(layer) ?? []);
  return figures.length > 0 ? figures.reduce((sum, figure) => sum + figure) : null;
}

function partColumns({ layers }: Result): Column<Part>[] {
  const placement = ({ subgraph, members }: Part): string | undefined =>
    subgraph ? "accelerator" : (members.find((layer) => layer.placement)?.placement ?? undefined);
  const times = clocksOf(layers)
    .slice(0, 1)
    .flatMap((clock) => {
      const total = totalTime(layers, clock) || 1;
      const time = (part: Part): Figure => sumOf(part, (layer) => timeOf(layer, clock));
      return [
        numberColumn(`Time: ${clock.label}`, time, clock.format),
        numberColumn(
          "Share",
          (part: Part) => time(part) && (time(part) ?? 0) / total,
          percent,
          "Of the time of all layers.",
        ),
      ];
    });
  return [
    { label: "Subgraph", value: (part) => part.name },
    { label: "Runs on", width: 110, value: placement, show: (part) => <PlacementBadge placement={placement(part)} /> },
    numberColumn("Bits", (part) => part.subgraph?.bits, count),
    numberColumn("Layers", (part) => part.subgraph?.layers ?? part.members.length, count),
    numberColumn(
      "MACs",
      (part) => part.subgraph?.macs ?? sumOf(part, (layer) => layer.macs),
      compact,
      "Multiply-accumulate operations in one inference.",
    ),
    numberColumn("Data in", (part) => part.subgraph?.input_bytes, bytes, "What enters the subgraph in one inference."),
    numberColumn(
      "Data out",
      (part) => part.subgraph?.output_bytes,
      bytes,
      "What leaves the subgraph in one inference.",
    ),
    ...times,
  ];
}

export function Subgraphs(): VNode {
  const { run, place, select } = useView();
  const parts = useMemo(() => partsOf(run.result), [run]);
  const columns = useMemo(() => partColumns(run.result), [run]);
  const part = parts.find(({ members }) => place.layer && members.includes(place.layer)) ?? parts[0];
  const network = useMemo(() => (part ? layerNetwork(run, part.members) : sourceNetwork(run)), [run, part]);
  const details = (
    <div class="card columned">
      <Details layerFirst />
    </div>
  );
  const open = ({ members }: Part): void => {
    const first = members.find((layer) => {
      const { row } = run.placeOfLayer(layer);
      return row && isMeasured(row);
    });
    const layer = first ?? members[0];
    if (layer) select("layer", layer.name);
  };
  return (
    <>
      {run.result.subgraphs.length > 0 ? (
        <Card
          title="Subgraphs"
          tools={
            <span class="help">{countOf(run.result.subgraphs.length, "subgraph")}. Click one to see its layers.</span>
          }
        >
          <Table items={parts} columns={columns} selected={part} onPick={open} rows={4} />
        </Card>
      ) : (
        <Missing>
          This target offloads no subgraphs, so the whole model is shown. For a partition, inspect vendor artifacts, or
          leave the target out to simulate a device.
        </Missing>
      )}
      <div class="workbench">
        <Card title={part ? `Layer graph: ${part.name}` : "Model graph"}>
          {network.vertices.length > 0 ? (
            <GraphView key={part?.subgraph?.id} network={network} />
          ) : (
            <Missing>The result lists no layers here. Select a tensor in the Accuracy tab.</Missing>
          )}
        </Card>
        <div class="stack">
          <TensorPlots />
          {!place.row?.plots_at && details}
        </div>
      </div>
      {place.row?.plots_at && details}
    </>
  );
}
