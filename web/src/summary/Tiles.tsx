import type { VNode } from "preact";
import { compact, count, countOf, decibels, percent, words } from "../data/format";
import { judgedOutputs, worstOutput } from "../data/outputs";
import type { Result } from "../data/result";
import { isMeasured } from "../data/run";
import { accelerationOf, macsText, nodesText, sumOf } from "../data/size";
import { clockOf } from "../data/timing";
import { Meter, Tile } from "../ui/parts";
import { useView } from "../view";
import { TaskTile } from "./Tasks";

function OutputTile({ result }: { result: Result }): VNode {
  const { row, text } = worstOutput(result);
  const agreement = row?.top1_agreement == null ? "" : `; top-1 agreement ${percent(row.top1_agreement)}`;
  const [compared, all] = [judgedOutputs(result).filter(isMeasured).length, judgedOutputs(result).length];
  const worst =
    compared < all ? `Only ${compared} of ${all} outputs compared; the worst` : `The worst of ${all} outputs`;
  const unpadded = row?.unpadded_sqnr_db == null ? "" : `; ${decibels(row.unpadded_sqnr_db)} without padding`;
  const which = all > 1 ? worst : "Signal over error";
  return (
    <Tile label="Output SQNR" value={text}>
      {row
        ? `${which}, over ${countOf(result.samples ?? 0, "sample")}${agreement}${unpadded}`
        : "No output was compared with the float model's."}
    </Tile>
  );
}

function CoverageTile({ result: { coverage } }: { result: Result }): VNode | null {
  if (coverage?.share == null) return null;
  const parts = (["compared", "fused", "unpaired", "not_comparable"] as const)
    .filter((key) => coverage[key])
    .map((key) => `${count(coverage[key])} ${words(key)}`);
  if (coverage.unexamined_nodes)
    parts.push(`${countOf(coverage.unexamined_nodes, "node")} in control flow not examined`);
  return (
    <Tile label="Tensor coverage" value={percent(coverage.share)}>
      <Meter share={coverage.share} />
      {parts.join(", ")}
    </Tile>
  );
}

function AccelerationTile({ result }: { result: Result }): VNode | null {
  const acceleration = accelerationOf(result);
  if (!acceleration) return null;
  return (
    <Tile label={acceleration.label} value={acceleration.value}>
      <Meter share={acceleration.share} />
      {acceleration.rest}
    </Tile>
  );
}

function ModelTile({ result }: { result: Result }): VNode | null {
  const { graph, layers, float_mac_share } = result;
  const size = graph.nodes.length > 0 ? nodesText(result) : countOf(layers.length, "layer");
  const macs = macsText(graph.macs || sumOf(layers, (layer) => layer.macs), graph.macs ? graph.nodes : []);
  const parts = [
    macs
      ? size
      : (graph.nodes.length === 0 || graph.nodes.some((node) => node.macs_unknown)) && "The MACs are not known",
    graph.parameters && `${compact(graph.parameters)} parameters`,
    float_mac_share && `${percent(float_mac_share)} of the MACs stay in float`,
  ];
  if (graph.nodes.length + layers.length === 0) return null;
  return (
    <Tile label="Model" value={macs ? `${macs} MACs` : size}>
      {parts.filter(Boolean).join("; ")}
    </Tile>
  );
}

export function Tiles(): VNode {
  const { result } = useView().run;
  const total = result.total_times.find((timing) => timing.side !== "reference");
  const clock = total && clockOf(total);
  return (
    <div class="tiles">
      <TaskTile />
      {result.samples ? <OutputTile result={result} /> : null}
      {result.samples ? <CoverageTile result={result} /> : null}
      <AccelerationTile result={result} />
      {clock && (
        <Tile label="One inference" value={clock.format(total[clock.field])}>
          {clock.source === "measured" ? clock.origin : `${clock.origin}; nothing was timed`}
        </Tile>
      )}
      <ModelTile result={result} />
    </div>
  );
}
