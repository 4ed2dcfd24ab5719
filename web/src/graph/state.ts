// A graph's open scopes, cursor and camera, kept in the store.
import { useMemo } from "preact/hooks";
import { isSwitchedOn, packNumbers, packSwitches, selecting, unpackNumbers } from "../data/address";
import { update, useField } from "../store";
import type { Size } from "../ui/size";
import { select, useView } from "../view";
import { type Camera, readingZoom, revealing } from "./camera";
import { type Box, type Layout, layOut } from "./layout";
import { type Network, type Vertex, vertexAt } from "./network";
import {
  allScopes,
  type Item,
  type Scope,
  scopesAround,
  scopesOpenAtFirst,
  scopeTree,
  verticesOf,
  visibleItems,
} from "./scopes";

export interface GraphState {
  tree: Item[];
  open: ReadonlySet<string>;
  layout: Layout;
  camera: Camera;
  selected?: Vertex;
  /** Where the keys act: the selected vertex, or the first one in a scope. */
  cursor?: Vertex;
  boxOf: (vertex?: Vertex) => Box | undefined;
  look: (camera: Camera) => void;
  /** Moves the cursor, and brings it into sight. */
  point: (vertex: Vertex) => void;
  /** Also selects it, and opens the scopes around it. It may lie in another network. */
  reveal: (vertex: Vertex) => void;
  setOpen: (scopes: Scope[], open: boolean, cursor?: Vertex) => void;
}

/** A camera that sees nothing, so that whatever it must reveal comes to lie in the middle. */
const lookingAway = ({ zoom }: Pick<Camera, "zoom">): Camera => ({ x: -1e6, y: -1e6, zoom });

/**
 * The stored view names the selection that it was arranged for. Under another one, which any tab can make, the scopes
 * around that are open too and the camera follows it.
 */
export function useGraphState(id: string, network: Network, size: Size): GraphState {
  const { run, place } = useView();
  const { vertices } = network;
  const [scopesField, viewField] = [`${id}.scopes`, `${id}.view`];
  const [switches] = useField(scopesField);
  const [x = 0, y = 0, zoom = 0, follows = 1, cursorAt = -1, arrangedFor] =
    unpackNumbers(useField(viewField)[0], 6) ?? [];

  const tree = useMemo(() => scopeTree(vertices), [vertices]);
  const scopes = useMemo(() => allScopes(tree), [tree]);
  const selected = useMemo(() => vertexAt(network, place), [network, place]);
  const indexOf = (vertex?: Vertex): number => (vertex ? vertices.indexOf(vertex) : -1);
  const isArranged = arrangedFor === indexOf(selected);
  const atFirst = useMemo(() => scopesOpenAtFirst(tree), [tree]);
  const wasOpen = (scope: Scope, at: number): boolean =>
    switches ? isSwitchedOn(switches, at) : atFirst.has(scope.id);
  const around = isArranged ? [] : scopesAround(tree, selected);
  const packed = packSwitches(scopes.map((scope, at) => wasOpen(scope, at) || around.includes(scope)));
  const open = useMemo(
    () => new Set(scopes.filter((_, at) => isSwitchedOn(packed, at)).map((scope) => scope.id)),
    [scopes, packed],
  );
  const layout = useMemo(() => layOut(visibleItems(tree, open), network.links), [tree, open, network]);
  const boxes = useMemo(
    () => new Map(layout.boxes.flatMap((box) => verticesOf(box.item).map((vertex) => [vertex, box]))),
    [layout],
  );
  const boxOf = (vertex?: Vertex): Box | undefined => vertex && boxes.get(vertex);

  const cursor = isArranged ? vertices[cursorAt] : selected;
  const stored = zoom > 0 ? { x, y, zoom } : lookingAway({ zoom: readingZoom });
  const target = boxOf(cursor) ?? layout.boxes[0];
  const camera = target && (follows || !isArranged) ? revealing(stored, target, layout, size) : stored;

  const fields = (next: { camera: Camera; follows: boolean; cursor?: Vertex; selected?: Vertex; scopes: string }) => ({
    [scopesField]: next.scopes,
    [viewField]: packNumbers([
      Math.round(next.camera.x),
      Math.round(next.camera.y),
      next.camera.zoom,
      Number(next.follows),
      indexOf(next.cursor),
      indexOf(next.selected),
    ]),
  });
  const now = { camera, follows: true, cursor, selected, scopes: packed };
  const switched = (changed: Scope[], on: boolean): string => {
    const set = new Set(changed);
    return packSwitches(scopes.map((scope) => (set.has(scope) ? on : open.has(scope.id))));
  };
  return {
    tree,
    open,
    layout,
    camera,
    selected,
    cursor,
    boxOf,
    look: (next) => update(fields({ ...now, camera: next, follows: false })),
    point: (vertex) => update(fields({ ...now, cursor: vertex })),
    reveal: (asked) => {
      const vertex = vertices.find((own) => own.id === asked.id);
      if (!vertex) return select(asked.selection);
      const next = {
        ...now,
        cursor: vertex,
        selected: vertexAt(network, run.placeOf(vertex.selection)),
        scopes: switched(scopesAround(tree, vertex), true),
      };
      update({ ...fields(next), ...selecting(vertex.selection) });
    },
    setOpen: (changed, on, next = cursor) =>
      update(fields({ ...now, camera: lookingAway(camera), cursor: next, scopes: switched(changed, on) })),
  };
}
