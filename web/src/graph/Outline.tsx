// The network as text: a tree of its scopes, and lists of its nodes by where they run.
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { count } from "../data/format";
import { Choice } from "../ui/controls";
import { Badge } from "../ui/parts";
import type { Vertex } from "./network";
import { type Item, isScope, type Scope } from "./scopes";

import type { GraphState } from "./state";

function Branch({ scope, state }: { scope: Scope; state: GraphState }): VNode {
  const open = state.open.has(scope.id);
  return (
    <li>
      <button type="button" aria-expanded={open} onClick={() => state.setOpen([scope], !open)}>
        {open ? "▾" : "▸"} <span class="name">{scope.title}</span>{" "}
        <span class="help">{count(scope.vertices.length)}</span>
      </button>
      {open && <Tree items={scope.children} state={state} />}
    </li>
  );
}

export function Tree({ items, state }: { items: Item[]; state: GraphState }): VNode {
  return (
    <ul>
      {items.map((item) =>
        isScope(item) ? (
          <Branch key={item.id} scope={item} state={state} />
        ) : (
          <li key={item.id}>
            <button type="button" aria-current={item === state.selected} onClick={() => state.reveal(item)}>
              {item.title} <span class="name help">{item.selection.name}</span>{" "}
              {item.place.layer?.placement === "cpu" && <Badge tone="warn">CPU</Badge>}
            </button>
          </li>
        ),
      )}
    </ul>
  );
}

interface ListProps {
  vertices: Vertex[];
  selected?: Vertex;
  onPick: (vertex: Vertex) => void;
}

function NodeList({ label, vertices, selected, onPick }: ListProps & { label: string }): VNode {
  const options = useMemo(
    () => [
      { key: "", label: count(vertices.length) },
      ...vertices.map(({ id, title, selection }) => ({ key: id, label: `${selection.name} (${title})` })),
    ],
    [vertices],
  );
  const onChange = (key: string): void => vertices.filter(({ id }) => id === key).forEach(onPick);
  return (
    <Choice
      label={label}
      options={options}
      value={selected && vertices.includes(selected) ? selected.id : ""}
      onChange={onChange}
    />
  );
}

/** Nothing, unless the target says where its layers run. Nodes that are in no layer run nowhere. */
export function PlacementLists({ vertices, ...picking }: ListProps): VNode | null {
  const lists = useMemo(() => {
    const placed = vertices.filter(({ selection, place }) => selection.kind === "node" && place.layer?.placement);
    return Map.groupBy(placed, ({ place }) => place.layer?.placement === "accelerator");
  }, [vertices]);
  if (lists.size === 0) return null;
  return (
    <div class="toolbar">
      <NodeList label="Accelerated nodes" vertices={lists.get(true) ?? []} {...picking} />
      <NodeList label="Other nodes" vertices={lists.get(false) ?? []} {...picking} />
    </div>
  );
}
