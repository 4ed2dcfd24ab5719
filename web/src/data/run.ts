import { Shortener } from "./names";
import type { Finding, GraphNode, Layer, Result, TensorRow } from "./result";

import { clocksOf, timeOf } from "./timing";

export const selectionKinds = ["tensor", "node", "layer"] as const;

export interface Selection {
  kind: (typeof selectionKinds)[number];
  name: string;
  /** For a weight that several nodes read, each with a row of its own: the node. */
  reader?: string;
}

/** One place in the network, as each part of the result knows it. */
export interface Place {
  row?: TensorRow;
  node?: GraphNode;
  layer?: Layer;
}

export function fileName(path: string): string {
  return path.split(/[\\/]/).findLast((part) => part !== "") ?? path;
}

export function isMeasured(row: TensorRow): boolean {
  return row.status === "compared" || row.status === "identical";
}

/** Where a finding or a change points. */
export function selectionOf(item: Pick<Finding, "tensor" | "node">): Selection | undefined {
  if (item.tensor) return { kind: "tensor", name: item.tensor };
  return item.node ? { kind: "node", name: item.node } : undefined;
}

function indexBy<T>(items: T[], keysOf: (item: T) => (string | null | undefined)[]): Map<string, T> {
  const index = new Map<string, T>();
  for (const item of items) for (const key of keysOf(item)) if (key && !index.has(key)) index.set(key, item);
  return index;
}

/** A result, with the links between its tensors, nodes and layers. */
export class Run {
  readonly rows: Map<string, TensorRow>;
  readonly nodes: Map<string, GraphNode>;
  readonly producers: Map<string, GraphNode>;
  readonly layers: Map<string, Layer>;
  readonly constants: Map<string, number[]>;
  /** The inputs and the computed tensors, in the order of the network. */
  readonly activations: TensorRow[];
  private shortener?: Shortener;
  private readonly readers: Map<string, GraphNode>;
  private readonly layerOfNode: Map<string, Layer>;
  private readonly layerOfTensor: Map<string, Layer>;
  private readonly findingOfTensor: Map<string, Finding>;

  constructor(
    readonly result: Result,
    readonly index: number,
    readonly label: string,
  ) {
    const { tensors, inputs, outputs, weights, graph, layers, findings } = result;
    this.rows = indexBy([weights, tensors, inputs, outputs].flat(), (row) => [row.name]);
    this.nodes = indexBy(graph.nodes, (node) => [node.name]);
    this.producers = indexBy(graph.nodes, (node) => node.outputs);
    this.constants = new Map(Object.entries(graph.constants ?? {}));
    this.readers = indexBy(graph.nodes, (node) => node.inputs);
    this.layers = indexBy(layers, (layer) => [layer.name]);
    // A node may have conversion layers around it; the layer with the most arithmetic is the one that stands for it.
    const heaviestFirst = layers.toSorted((a, b) => (b.macs ?? 0) - (a.macs ?? 0));
    this.layerOfNode = indexBy(heaviestFirst, (layer) => layer.nodes);
    this.layerOfTensor = indexBy(heaviestFirst, (layer) => [layer.tensor]);
    this.findingOfTensor = indexBy(findings, (finding) => [finding.tensor]);
    // The graph leaves out the nodes that only make constants.
    const computed = tensors.filter((row) => this.nodes.size === 0 || this.producers.has(row.name) || isMeasured(row));
    this.activations = [...new Set([inputs, computed, outputs].flat())].filter(
      (row) => this.rows.get(row.name) === row,
    );
  }

  get modelName(): string {
    const { run, stages } = this.result;
    const model = run.models?.find((file) => file.role === "reference") ?? run.models?.[0];
    return fileName(model?.path ?? stages[0]?.name ?? "");
  }

  /** For the names of nodes and layers, and of the model's inputs and outputs. */
  get names(): Shortener {
    const ends = [...this.result.inputs, ...this.result.outputs].map(({ name }) => name);
    this.shortener ??= new Shortener([...this.nodes.keys(), ...this.layers.keys(), ...ends]);
    return this.shortener;
  }

  /** What is shown before the reader has chosen anything: the culprit, the most harmful tensor or the slowest layer. */
  get firstSelection(): Selection | undefined {
    const found = this.result.findings.map(selectionOf).find((selection) => selection);
    if (found) return found;
    const harm = (row: TensorRow): number => row.impact_db ?? Number.MAX_VALUE;
    const [row] = this.activations.filter(isMeasured).sort((a, b) => harm(a) - harm(b));
    if (row) return { kind: "tensor", name: row.name };
    const [clock] = clocksOf(this.result.layers);
    const time = (layer: Layer): number => (clock ? timeOf(layer, clock) : layer.macs) ?? 0;
    const [layer] = this.result.layers.toSorted((a, b) => time(b) - time(a));
    return layer && { kind: "layer", name: layer.name };
  }

  isWeight(row: TensorRow): boolean {
    return this.result.weights.includes(row);
  }

  findingOf(row: TensorRow | undefined): Finding | undefined {
    return row && this.findingOfTensor.get(row.name);
  }

  placeOf(selection: Selection | undefined): Place {
    if (!selection) return {};
    const layer = this.layers.get(selection.name);
    if (selection.kind === "layer") return layer ? this.placeOfLayer(layer) : {};
    const node = this.nodes.get(selection.name);
    if (selection.kind === "node") return node ? this.placeOfNode(node) : {};
    const { name, reader } = selection;
    const read = reader
      ? this.result.weights.find((weight) => weight.name === name && weight.node === reader)
      : undefined;
    const row = read ?? this.rows.get(name);
    return row ? this.placeOfRow(row) : { node: this.producers.get(selection.name) };
  }

  selectionOfRow(row: TensorRow): Selection {
    const reader = this.rows.get(row.name) === row ? undefined : (row.node ?? undefined);
    return { kind: "tensor", name: row.name, reader };
  }

  placeOfRow(row: TensorRow): Place {
    const owner =
      this.nodes.get(row.node ?? "") ?? (this.constants.has(row.name) ? this.readers.get(row.name) : undefined);
    const node = this.producers.get(row.name) ?? owner;
    const layer = this.layerOfTensor.get(row.name) ?? this.layerOfNode.get(node?.name ?? row.node ?? "");
    return { row, node, layer: layer ?? (node ? undefined : this.layers.get(row.name)) };
  }

  placeOfNode(node: GraphNode): Place {
    const rows = node.outputs.flatMap((name) => this.rows.get(name) ?? []);
    const row = rows.find(isMeasured) ?? rows[0];
    return { row, node, layer: this.layerOfNode.get(node.name) ?? this.layerOfTensor.get(row?.name ?? "") };
  }

  placeOfLayer(layer: Layer): Place {
    const node = this.producers.get(layer.tensor ?? "") ?? this.nodes.get(layer.nodes.at(-1) ?? "");
    const row = this.rows.get(layer.tensor ?? "") ?? (node ? this.placeOfNode(node).row : this.rows.get(layer.name));
    return { row, node, layer };
  }
}

export function makeRuns(results: Result[]): Run[] {
  const names = results.map((result) => result.label ?? fileName(result.stages.at(-1)?.name ?? ""));
  const distinct = new Set(names).size === names.length && !names.includes("");
  return results.map(
    (result, at) => new Run(result, at, distinct ? (names[at] ?? "") : `Run ${at + 1} ${names[at]}`.trim()),
  );
}
