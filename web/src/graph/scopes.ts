// Groups vertices by the scopes in their names, so that only what is open has to be laid out.
import type { Vertex } from "./network";

export interface Scope {
  id: string;
  title: string;
  /** The scopes around it and its own, as its nodes' names start. */
  path: string;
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
const mostStretchesOfAnyBlock = 4;

function scopePath(vertex: Vertex): string[] {
  if (vertex.terminal) return [];
  // TensorFlow Lite joins the names of fused nodes with semicolons.
  const name = vertex.selection.name.split(";")[0] ?? "";
  // A name such as "p2o.Conv.7" only counts operators.
  const separator = name.includes("/") || /\.\d+$/.test(name) ? "/" : ".";
  return name.split(separator).filter(Boolean).slice(0, -1);
}

function makeScope(id: string, title: string, children: Item[]): Scope {
  return { id, title, path: id.split("\n")[1] ?? "", children, vertices: children.flatMap(verticesOf) };
}

function cutIntoRuns(id: string, children: Item[]): Item[] {
  if (children.length <= mostChildren) return children;
  return Array.from({ length: Math.ceil(children.length / childrenPerRun) }, (_, index) => {
    const start = index * childrenPerRun;
    const part = children.slice(start, start + childrenPerRun);
    return makeScope(`${id}\n${start}`, `Nodes ${start + 1} to ${start + part.length}`, part);
  });
}

interface Member {
  vertex: Vertex;
  path: string[];
  position: number;
}

/** Nodes that share a prefix but lie all over the network are no block: closed, they would tie the graph in knots. */
function isBlock(members: Member[]): boolean {
  const stretches = members.filter(({ position }, at) => position - 1 !== members[at - 1]?.position).length;
  return members.length > 1 && stretches <= Math.max(mostStretchesOfAnyBlock, members.length / 2);
}

function groupAt(depth: number, id: string, members: Member[]): Item[] {
  const groups = new Map<string, Member[]>();
  for (const member of members) {
    const key = member.path[depth];
    if (key && !groups.get(key)?.push(member)) groups.set(key, [member]);
  }
  const blocks = new Map([...groups].filter(([, group]) => isBlock(group)));
  const children = members.flatMap((member): Item[] => {
    const key = member.path[depth];
    const group = key && blocks.get(key);
    if (!group) return [member.vertex];
    if (member !== group[0]) return [];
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
    vertices.map((vertex, position) => ({ vertex, position, path: scopePath(vertex) })),
  );
}

/** Outer ones first. What lies in a scope that fails the test is left out too. */
export function allScopes(items: Item[], test: (scope: Scope) => boolean = () => true): Scope[] {
  return items
    .filter(isScope)
    .filter(test)
    .flatMap((scope) => [scope, ...allScopes(scope.children, test)]);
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
