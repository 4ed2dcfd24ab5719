import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Vertex } from "./network";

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
export function Search({
  vertices,
  selected,
  onPick,
}: {
  vertices: Vertex[];
  selected?: Vertex;
  onPick: (vertex: Vertex) => void;
}): VNode {
  const [text, setText] = useState("");
  const query = text.trim().toLowerCase();
  const found = query ? vertices.filter((vertex) => matches(vertex, query)) : [];
  const position = selected ? found.indexOf(selected) : -1;
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key !== "Enter") return;
    const exact = position < 0 ? found.find(({ selection }) => selection.name.toLowerCase() === query) : undefined;
    const next = exact ?? found.at(event.shiftKey ? Math.max(position, 0) - 1 : (position + 1) % found.length);
    if (next) onPick(next);
  };
  return (
    <>
      <input
        type="search"
        aria-label="Search the graph"
        placeholder="Search"
        title="Search by name or operator"
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
        onKeyDown={onKeyDown}
      />
      <output class="help">
        {query &&
          (position < 0
            ? `${found.length} found${found.length ? ", press Enter" : ""}`
            : `${position + 1} of ${found.length}`)}
      </output>
    </>
  );
}
