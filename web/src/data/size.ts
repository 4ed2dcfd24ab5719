// How much work the model is, and how much of it is accelerated.
import { compact, count, countOf, percent } from "./format";
import type { Figure, GraphNode, Result } from "./result";

/** Null where no item has the figure: a sum of nothing is not 0. */
export function sumOf<T>(items: T[], read: (item: T) => Figure): Figure {
  const figures = items.flatMap((item) => read(item) ?? []);
  return figures.length > 0 ? figures.reduce((sum, figure) => sum + figure) : null;
}

/** A result has 0 for MACs and parameters that were not counted, so no 0 is shown. */
export const counted = (value: Figure): Figure => value || null;

export function macsText(macs: Figure, nodes: GraphNode[]): string | undefined {
  if (!macs) return undefined;
  return nodes.some((node) => node.macs_unknown) ? `at least ${compact(macs)}` : compact(macs);
}

interface Accelerated {
  label: string;
  value: string;
  share: number;
  rest: string;
}

/** The share of the arithmetic leads, as a few large nodes on the CPU can outweigh all others. */
export function accelerationOf({ acceleration, graph }: Result): Accelerated | undefined {
  if (!acceleration?.nodes) return undefined;
  const { accelerated_nodes, nodes, mac_share } = acceleration;
  const counts = `${count(accelerated_nodes)} of ${count(nodes)}`;
  if (mac_share == null)
    return {
      label: "Accelerated nodes",
      value: counts,
      share: accelerated_nodes / nodes,
      rest: accelerated_nodes < nodes ? "Their share of the MACs is not known" : "None runs on the CPU",
    };
  const doubt = graph.nodes.some((node) => node.macs_unknown) ? "; some MACs are not known" : "";
  return { label: "Accelerated MACs", value: percent(mac_share), share: mac_share, rest: `${counts} nodes${doubt}` };
}

/** Says why the acceleration counts fewer nodes than the graph has. */
export function nodesText({ acceleration, graph }: Result): string {
  const idle = graph.nodes.length - (acceleration?.nodes || graph.nodes.length);
  if (idle <= 0) return countOf(graph.nodes.length, "node");
  return `${countOf(graph.nodes.length - idle, "node")}, and ${count(idle)} that are compiled away`;
}
