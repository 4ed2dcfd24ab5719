// The network as text: a tree of its scopes, and lists of its nodes by where they run.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { count } from "../data/format";
import { Badge, Choice } from "../ui/parts";
import type { Vertex } from "./network";
import { type Item, isScope, type Scope } from "./scopes";

interface Picking {
  selected?: Vertex;
  onPick: (vertex: Vertex) => void;
}

const isAccelerated = ({ place }: Vertex): boolean => place.layer?.placement === "accelerator";

function Branch({ scope, ...picking }: Picking & { scope: Scope }): VNode {
  const [toggled, setToggled] = useState<boolean>();
  const open = toggled ?? scope.vertices.some((vertex) => vertex === picking.selected);
  return (
    <li>
      <button type="button" aria-expanded={open} onClick={() => setToggled(!open)}>
        {open ? "▾" : "▸"} <span class="name">{scope.title}</span>{" "}
        <span class="help">{count(scope.vertices.length)}</span>
      </button>
      {open && <Tree items={scope.children} {...picking} />}
    </li>
  );
}

export function Tree({ items, ...picking }: Picking & { items: Item[] }): VNode {
  return (
    <ul>
      {items.map((item) =>
        isScope(item) ? (
          <Branch key={item.id} scope={item} {...picking} />
        ) : (
          <li key={item.id}>
            <button type="button" aria-current={item === picking.selected} onClick={() => picking.onPick(item)}>
              {item.title} <span class="name help">{item.selection.name}</span>{" "}
              {item.place.layer?.placement === "cpu" && <Badge tone="warn">CPU</Badge>}
            </button>
          </li>
        ),
      )}
    </ul>
  );
}

/** Nothing, unless the target says where its layers run. */
export function PlacementLists({ vertices, selected, onPick }: Picking & { vertices: Vertex[] }): VNode | null {
  const nodes = vertices.filter(({ selection }) => selection.kind === "node");
  if (!nodes.some(({ place }) => place.layer?.placement)) return null;
  const list = (label: string, listed: Vertex[]): VNode => (
    <Choice
      label={label}
      options={[
        { key: "", label: count(listed.length) },
        ...listed.map(({ id, title, selection }) => ({ key: id, label: `${selection.name} (${title})` })),
      ]}
      value={selected && listed.includes(selected) ? selected.id : ""}
      onChange={(key) => {
        const vertex = listed.find(({ id }) => id === key);
        if (vertex) onPick(vertex);
      }}
    />
  );
  return (
    <div class="toolbar">
      {list("Accelerated nodes", nodes.filter(isAccelerated))}
      {list(
        "Other nodes",
        nodes.filter((node) => !isAccelerated(node)),
      )}
    </div>
  );
}
