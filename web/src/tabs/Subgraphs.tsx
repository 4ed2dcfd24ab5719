import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { bytes, count, countOf, percent } from "../data/format";
import type { Figure, Layer, Result, Subgraph } from "../data/result";
import { isMeasured } from "../data/run";
import { sumOf } from "../data/size";
import { clocksOf, timeOf, totalTime } from "../data/timing";
import { GraphView } from "../graph/GraphView";
import { layerNetwork, sourceNetwork } from "../graph/network";
import { Details } from "../layer/Details";
import { TensorPlots } from "../layer/TensorPlots";
import { filled, macsColumn, nameColumn, numberColumn, PlacementBadge } from "../ui/columns";
import { Card, Missing } from "../ui/parts";
import { type Column, Table } from "../ui/Table";
import { select, useView } from "../view";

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
  // What is not offloaded comes first, where no number of subgraphs can push it out of sight.
  const others = rest.length > 0 ? [{ name: parts.size > 0 ? "Not offloaded" : "All layers", members: rest }] : [];
  return [...others, ...parts.values()];
}

function partColumns({ layers }: Result): Column<Part>[] {
  const placement = ({ subgraph, members }: Part): string | undefined =>
    subgraph ? "accelerator" : (members.find((layer) => layer.placement)?.placement ?? undefined);
  const times = clocksOf(layers)
    .slice(0, 1)
    .flatMap((clock) => {
      const total = totalTime(layers, clock) || 1;
      const time = (part: Part): Figure => sumOf(part.members, (layer) => timeOf(layer, clock));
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
    nameColumn("Subgraph", (part) => part.name),
    { label: "Runs on", value: placement, show: (part) => <PlacementBadge placement={placement(part)} /> },
    numberColumn("Bits", (part) => part.subgraph?.bits, count),
    numberColumn("Layers", (part) => part.subgraph?.layers ?? part.members.length, count),
    macsColumn((part) => part.subgraph?.macs ?? sumOf(part.members, (layer) => layer.macs)),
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
  const { run, place } = useView();
  const parts = useMemo(() => partsOf(run.result), [run]);
  const columns = useMemo(() => filled(partColumns(run.result), parts), [run, parts]);
  const part = parts.find(({ members }) => place.layer && members.includes(place.layer)) ?? parts[0];
  const network = useMemo(() => (part ? layerNetwork(run, part.members) : sourceNetwork(run)), [run, part]);
  const searched = useMemo(() => (part ? layerNetwork(run, run.result.layers) : network).vertices, [run]);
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
    if (layer) select({ kind: "layer", name: layer.name });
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
          <Table
            id="subgraphs"
            items={parts}
            columns={columns}
            isSelected={(other) => other === part}
            onPick={open}
            rows={9}
          />
        </Card>
      ) : (
        <Missing>
          The target names no subgraphs, so all its layers are shown. A vendor's build folder or a simulation has them.
        </Missing>
      )}
      <div class={run.result.samples ? "workbench" : "workbench unplotted"}>
        <Card title={part ? `Layer graph: ${part.name}` : "Model graph"}>
          {network.vertices.length > 0 ? (
            <GraphView id={part ? `layers${parts.indexOf(part)}` : "model"} network={network} searched={searched} />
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
