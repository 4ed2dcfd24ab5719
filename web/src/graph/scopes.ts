// Groups vertices by the scopes in their names, so that only what is open has to be laid out.
import type { Vertex } from "./network";

export interface Scope {
  id: string;
  title: string;
  children: Item[];
  /** All below it, at any depth. */
  vertices: Vertex[];
}

export type Item = Scope | Vertex;

export const isScope = (item: Item): item is Scope => "children" in item;
export const verticesOf = (item: Item): Vertex[] => (isScope(item) ? item.vertices : [item]);

/** As many boxes as dagre lays out in a blink, and a reader can still scroll through. */
const mostBoxesAtFirst = 160;
/** A scope with more children than this is cut into runs, for models whose names have no scopes. */
const mostChildren = 300;
const childrenPerRun = 100;

function scopePath(vertex: Vertex): string[] {
  if (vertex.terminal) return [];
  // TensorFlow Lite joins the names of fused nodes with semicolons.
  const name = vertex.selection.name.split(";")[0] ?? "";
  return name
    .split(name.includes("/") ? "/" : ".")
    .filter(Boolean)
    .slice(0, -1);
}

function makeScope(id: string, title: string, children: Item[]): Scope {
  return { id, title, children, vertices: children.flatMap(verticesOf) };
}

function cutIntoRuns(id: string, children: Item[]): Item[] {
  if (children.length <= mostChildren) return children;
  return Array.from({ length: Math.ceil(children.length / childrenPerRun) }, (_, index) => {
    const start = index * childrenPerRun;
    const part = children.slice(start, start + childrenPerRun);
    return makeScope(`${id}\n${start}`, `Nodes ${start + 1} to ${start + part.length}`, part);
  });
}

function groupAt(depth: number, id: string, members: { vertex: Vertex; path: string[] }[]): Item[] {
  const groups = new Map<string | Vertex, typeof members>();
  for (const member of members) {
    const key = member.path[depth] ?? member.vertex;
    if (!groups.get(key)?.push(member)) groups.set(key, [member]);
  }
  const children = [...groups].flatMap(([key, group]): Item[] => {
    if (typeof key !== "string" || group.length === 1) return group.map(({ vertex }) => vertex);
    const inner = groupAt(depth + 1, `${id}/${key}`, group);
    const only = inner.length === 1 ? inner[0] : undefined;
    return [only && isScope(only) ? { ...only, title: `${key}/${only.title}` } : makeScope(`${id}/${key}`, key, inner)];
  });
  return cutIntoRuns(id, children);
}

export function scopeTree(vertices: Vertex[]): Item[] {
  return groupAt(
    0,
    "scope\n",
    vertices.map((vertex) => ({ vertex, path: scopePath(vertex) })),
  );
}

export function allScopes(items: Item[]): Scope[] {
  return items.filter(isScope).flatMap((scope) => [scope, ...allScopes(scope.children)]);
}

export function visibleItems(items: Item[], open: ReadonlySet<string>): Item[] {
  return items.flatMap((item) => (isScope(item) && open.has(item.id) ? visibleItems(item.children, open) : [item]));
}

/** The scopes around a vertex, outermost first. */
export function scopesAround(items: Item[], vertex: Vertex | undefined): Scope[] {
  const scope = vertex && items.filter(isScope).find(({ vertices }) => vertices.includes(vertex));
  return scope ? [scope, ...scopesAround(scope.children, vertex)] : [];
}

/** Opens level after level, while the boxes stay few. */
export function scopesOpenAtFirst(items: Item[]): Set<string> {
  let open = new Set<string>();
  for (;;) {
    const deeper = new Set([
      ...open,
      ...visibleItems(items, open)
        .filter(isScope)
        .map(({ id }) => id),
    ]);
    if (deeper.size === open.size || visibleItems(items, deeper).length > mostBoxesAtFirst) return open;
    open = deeper;
  }
}
