import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { useField } from "../store";
import { useView } from "../view";
import { standsFor, type Vertex } from "./network";

function matches({ title, selection, place }: Vertex, query: string): boolean {
  const names = [
    title,
    selection.name,
    place.row?.name,
    ...(selection.kind === "layer" ? (place.layer?.nodes ?? []) : []),
  ];
  return names.some((name) => name?.toLowerCase().includes(query));
}

/** Enter goes to the next match, and Shift+Enter to the one before. */
export function Search({ vertices, onPick }: { vertices: Vertex[]; onPick: (vertex: Vertex) => void }): VNode {
  const { place } = useView();
  const [text, setText] = useField("search");
  const [visited, setVisited] = useState<Vertex>();
  const query = text.trim().toLowerCase();
  const found = useMemo(() => (query ? vertices.filter((vertex) => matches(vertex, query)) : []), [vertices, query]);
  // An output and its producer are one selection, so the selection alone cannot tell how far the search has come.
  const isAtVisited = visited && (standsFor(visited, place) || visited.place.row === place.row);
  const position = isAtVisited ? found.indexOf(visited) : found.findIndex((vertex) => standsFor(vertex, place));
  const first = (): Vertex | undefined =>
    found.find(({ selection }) => selection.name.toLowerCase() === query) ?? found[Math.max(0, position)];
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key !== "Enter") return;
    const next = isAtVisited ? found.at((position + (event.shiftKey ? -1 : 1)) % found.length) : first();
    setVisited(next);
    if (next) onPick(next);
  };
  return (
    <>
      <input
        type="search"
        aria-label="Search the graph"
        placeholder="Search"
        title="Search by name or operator. Enter goes to the next match."
        value={text}
        onInput={(event) => {
          setText(event.currentTarget.value);
          setVisited(undefined);
        }}
        onKeyDown={onKeyDown}
      />
      <output class="help">
        {query && (position < 0 ? `${found.length} found` : `${position + 1} of ${found.length}`)}
      </output>
    </>
  );
}
