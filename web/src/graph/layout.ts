import { layout as dagreLayout, Graph } from "@dagrejs/dagre";
import type { Link } from "./network";
import { type Item, verticesOf } from "./scopes";

export interface Point {
  x: number;
  y: number;
}

/** Its position is its centre. */
export interface Box extends Point {
  item: Item;
}

export interface Edge {
  from: Box;
  to: Box;
  label: string;
  bends: Point[];
}

export interface Layout {
  boxes: Box[];
  edges: Edge[];
  width: number;
  height: number;
}

export const boxWidth = 176;
export const boxHeight = 42;
const gapAcross = 24;
const gapDown = 34;
const margin = 24;
/** dagre's time grows with the boxes and with the ranks that edges cross; beyond this it would stall the page. */
const mostWorkForDagre = 1500;

function edgesBetween(boxes: Box[], links: Link[]): Edge[] {
  const boxOf = new Map(boxes.flatMap((box) => verticesOf(box.item).map(({ id }) => [id, box] as const)));
  const edges = new Map<string, Edge>();
  for (const link of links) {
    const from = boxOf.get(link.from);
    const to = boxOf.get(link.to);
    if (from && to && from !== to)
      edges.set(`${from.item.id}\n${to.item.id}`, { from, to, label: link.label, bends: [] });
  }
  return [...edges.values()];
}

/** Each box goes in the row below its lowest parent, as near under its parents as there is room. Linear in time. */
function placeInRows(boxes: Box[], edges: Edge[]): void {
  const parents = new Map<Box, Box[]>(boxes.map((box) => [box, []]));
  for (const { from, to } of edges) parents.get(to)?.push(from);
  const placed = new Set<Box>();
  const firstFree = new Map<number, number>();
  for (const box of boxes) {
    const above = (parents.get(box) ?? []).filter((parent) => placed.has(parent));
    box.y = above.reduce((y, parent) => Math.max(y, parent.y + boxHeight + gapDown), margin + boxHeight / 2);
    const wanted = above.reduce((x, parent) => Math.min(x, parent.x), above[0]?.x ?? 0);
    box.x = Math.max(wanted, firstFree.get(box.y) ?? margin + boxWidth + gapAcross);
    firstFree.set(box.y, box.x + boxWidth + gapAcross);
    placed.add(box);
  }
}

const rowsCrossed = ({ from, to }: Edge): number => Math.abs(to.y - from.y) / (boxHeight + gapDown);

function bendAroundRows(edge: Edge): void {
  if (rowsCrossed(edge) <= 1) return;
  const x = edge.from.x - (boxWidth + gapAcross) / 2;
  const clearance = (boxHeight + gapDown) / 2;
  edge.bends = [
    edge.from.y + clearance,
    edge.from.y + 2 * clearance,
    edge.to.y - 2 * clearance,
    edge.to.y - clearance,
  ].map((y) => ({ x, y }));
}

function placeWithDagre(boxes: Box[], edges: Edge[]): void {
  const graph = new Graph();
  graph.setGraph({ nodesep: gapAcross, ranksep: gapDown, marginx: margin, marginy: margin });
  // Numbers serve as keys, since a node may be named like a member of every object.
  const keys = new Map(boxes.map((box, index) => [box, String(index)]));
  const key = (box: Box): string => keys.get(box) ?? "";
  for (const box of boxes) graph.setNode(key(box), { width: boxWidth, height: boxHeight });
  for (const { from, to } of edges) graph.setEdge(key(from), key(to), {});
  dagreLayout(graph);
  for (const box of boxes) ({ x: box.x, y: box.y } = graph.node(key(box)));
  for (const edge of edges) edge.bends = graph.edge(key(edge.from), key(edge.to)).points.slice(1, -1);
}

export function layOut(items: Item[], links: Link[]): Layout {
  const boxes = items.map((item) => ({ item, x: 0, y: 0 }));
  const edges = edgesBetween(boxes, links);
  placeInRows(boxes, edges);
  const work = edges.reduce((sum, edge) => sum + rowsCrossed(edge), boxes.length);
  if (work <= mostWorkForDagre) placeWithDagre(boxes, edges);
  else edges.forEach(bendAroundRows);
  const points = [...boxes, ...edges.flatMap((edge) => edge.bends)];
  return {
    boxes,
    edges,
    width: points.reduce((most, { x }) => Math.max(most, x), 0) + boxWidth / 2 + margin,
    height: points.reduce((most, { y }) => Math.max(most, y), 0) + boxHeight / 2 + margin,
  };
}

/** A smooth line from the bottom of one box, past the bends, to the top of the other. */
export function edgePath({ from, to, bends }: Edge): string {
  const reach = (box: Box, towards: Point): number =>
    box.x + Math.max(-1, Math.min(1, (towards.x - box.x) / boxWidth)) * boxWidth * 0.35;
  const end = { x: reach(to, bends.at(-1) ?? from), y: to.y - boxHeight / 2 };
  const curves = bends.map((bend, at) => {
    const next = bends[at + 1] ?? end;
    return `Q${bend.x} ${bend.y} ${(bend.x + next.x) / 2} ${(bend.y + next.y) / 2}`;
  });
  return `M${reach(from, bends[0] ?? to)} ${from.y + boxHeight / 2}${curves.join("")}L${end.x} ${end.y}`;
}
