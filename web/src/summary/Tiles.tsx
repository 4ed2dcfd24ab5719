import type { VNode } from "preact";
import { compact, count, countOf, decibels, percent, words } from "../data/format";
import { figureOf } from "../data/metrics";
import type { Result, TensorRow } from "../data/result";
import { isMeasured } from "../data/run";
import { isIgnored } from "../data/tasks";
import { clockOf } from "../data/timing";
import { useView } from "../state";
import { Meter, Tile } from "../ui/parts";
import { TaskTile } from "./Tasks";

const judgedOutputs = (result: Result): TensorRow[] => result.outputs.filter(({ name }) => !isIgnored(result, name));

/** The lowest SQNR among the outputs, in words where it has no number. */
export function worstOutput(result: Result): { row?: TensorRow; text: string } {
  const outputs = judgedOutputs(result);
  const compared = outputs.filter(isMeasured);
  const broken = compared.find(
    (row) => row.status !== "identical" && row.flags.includes("non_finite") && row.sqnr_db == null,
  );
  if (broken) return { row: broken, text: "NaN or Inf" };
  const key = (row: TensorRow): number => figureOf(row, "sqnr_db") ?? Number.MAX_VALUE;
  const row = compared.reduce<TensorRow | undefined>(
    (worst, other) => (worst && key(worst) <= key(other) ? worst : other),
    undefined,
  );
  if (!row) return { text: "not compared" };
  if (row.status === "identical")
    return { row, text: compared.length === outputs.length ? "identical" : "partly compared" };
  return { row, text: row.sqnr_db == null ? "undefined" : decibels(row.sqnr_db) };
}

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

function AccelerationTile({ result: { acceleration, device } }: { result: Result }): VNode {
  if (!acceleration?.nodes) {
    return (
      <Tile label="Accelerated" value="unknown">
        The target does not say where its layers run. Vendor artifacts and the built-in quantizer do.
      </Tile>
    );
  }
  const { accelerated_nodes, nodes, mac_share } = acceleration;
  return (
    <Tile label="Accelerated" value={percent(accelerated_nodes / nodes)}>
      <Meter share={accelerated_nodes / nodes} />
      {count(accelerated_nodes)} of {countOf(nodes, "node")}
      {mac_share != null && `, ${percent(mac_share)} of the MACs`}
      {device && `, on ${device}`}
    </Tile>
  );
}

export function Tiles(): VNode {
  const { result } = useView().run;
  const { graph, total_times, float_mac_share } = result;
  const macs = graph.macs || result.layers.reduce((sum, layer) => sum + (layer.macs ?? 0), 0);
  const total = total_times.find((timing) => timing.side !== "reference");
  const clock = total && clockOf(total);
  return (
    <div class="tiles">
      <TaskTile />
      <OutputTile result={result} />
      <CoverageTile result={result} />
      <AccelerationTile result={result} />
      {clock && (
        <Tile label="One inference" value={clock.format(total[clock.field])}>
          {clock.label}
        </Tile>
      )}
      {graph.nodes.length > 0 && (
        <Tile label="Model" value={macs ? `${compact(macs)} MACs` : countOf(graph.nodes.length, "node")}>
          {graph.parameters ? `${compact(graph.parameters)} parameters, ` : ""}
          {countOf(graph.nodes.length, "node")}
          {float_mac_share ? `; ${percent(float_mac_share)} of the MACs stay in float` : ""}
        </Tile>
      )}
    </div>
  );
}
