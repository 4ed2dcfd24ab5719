// The source model and the target's layers, as one kind of graph that the viewer draws.
import { shape } from "../data/format";
import type { Layer } from "../data/result";
import type { Place, Run, Selection } from "../data/run";

export interface Vertex {
  id: string;
  title: string;
  selection: Selection;
  place: Place;
  /** An input or output of the model. */
  terminal?: boolean;
}

export interface Link {
  from: string;
  to: string;
  label: string;
}

export interface Network {
  vertices: Vertex[];
  links: Link[];
}

export function sourceNetwork(run: Run): Network {
  const { graph, inputs, outputs } = run.result;
  const terminal = (title: string, name: string): Vertex => {
    const selection: Selection = { kind: "tensor", name };
    return { id: `${title} ${name}`, title, selection, place: { row: run.rows.get(name) }, terminal: true };
  };
  const layerShapes = new Map(run.result.layers.map((layer) => [layer.tensor, layer.shape]));
  const link = (tensor: string, to: string): Link => {
    const producer = run.producers.get(tensor);
    return {
      from: producer ? `node ${producer.name}` : `Input ${tensor}`,
      to,
      label: shape(run.rows.get(tensor)?.shape ?? layerShapes.get(tensor)),
    };
  };
  const nodes = graph.nodes.map((node): Vertex => {
    return {
      id: `node ${node.name}`,
      title: node.op,
      selection: { kind: "node", name: node.name },
      place: run.placeOfNode(node),
    };
  });
  return {
    vertices: [
      ...inputs.map((row) => terminal("Input", row.name)),
      ...nodes,
      ...outputs.map((row) => terminal("Output", row.name)),
    ],
    links: [
      ...graph.nodes.flatMap((node) => node.inputs.map((tensor) => link(tensor, `node ${node.name}`))),
      ...outputs.map((row) => link(row.name, `Output ${row.name}`)),
    ],
  };
}

/** The layers that a layer reads: as the target says, or else as its source nodes imply. */
export function layerInputs(run: Run, layer: Layer): Layer[] {
  if (layer.inputs.length > 0) return layer.inputs.flatMap((name) => run.layers.get(name) ?? []);
  const tensors = layer.nodes.flatMap((name) => run.nodes.get(name)?.inputs ?? []);
  const producers = tensors.flatMap((tensor) => run.producers.get(tensor) ?? []);
  return [...new Set(producers.flatMap((node) => run.placeOfNode(node).layer ?? []))].filter(
    (other) => other !== layer,
  );
}

/** Capitals before a word, with which a compiler starts all its types. */
const makersPrefix = /^[A-Z]+_(?=[A-Z][a-z])/;

export function layerNetwork(run: Run, layers: Layer[]): Network {
  return {
    vertices: layers.map((layer) => ({
      id: layer.name,
      title: `${layer.id == null ? "" : `${layer.id} · `}${layer.type?.replace(makersPrefix, "") || "Layer"}`,
      selection: { kind: "layer", name: layer.name },
      place: run.placeOfLayer(layer),
    })),
    links: layers.flatMap((layer) =>
      layerInputs(run, layer).map((input) => ({
        from: input.name,
        to: layer.name,
        label: shape(input.shape ?? run.placeOfLayer(input).row?.shape),
      })),
    ),
  };
}

export function isLinked({ vertices, links }: Network): boolean {
  return links.length > 0 || vertices.length < 2;
}

export function standsFor({ selection, place: { row, node, layer } }: Vertex, place: Place): boolean {
  if (selection.kind === "layer") return layer === place.layer;
  return selection.kind === "node" ? node === place.node : !place.node && row === place.row;
}

export function vertexAt({ vertices }: Network, place: Place): Vertex | undefined {
  return vertices.find((vertex) => standsFor(vertex, place));
}
