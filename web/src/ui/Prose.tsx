import type { VNode } from "preact";
import { selectionKinds } from "../data/run";
import { useView } from "../view";
import { NameLink } from "./controls";
import { Missing } from "./parts";

/** A sentence of the result, in which `commands` become code and 'names' of tensors, nodes and layers become links. */
export function Prose({ text }: { text: string | undefined }): VNode {
  const { run } = useView();
  const pieces = (text ?? "").split(/(`[^`]+`|\B'[^']+'\B)/).map((piece, at) => {
    const name = piece.slice(1, -1);
    const key = `${at} ${piece}`;
    if (at % 2 === 0) return piece.replace(/(?<=\d) us\b/g, " µs");
    if (piece.startsWith("`")) return <code key={key}>{name}</code>;
    const kind = selectionKinds.find((each) =>
      ({ tensor: run.rows, node: run.nodes, layer: run.layers })[each].has(name),
    );
    return kind ? <NameLink key={key} to={{ kind, name }} tab="subgraphs" /> : piece;
  });
  return <span class="prose">{pieces}</span>;
}

/** One of data/hints.ts, in place of the part that it explains. */
export function Hint({ text }: { text: string }): VNode {
  return (
    <Missing>
      <Prose text={text} />
    </Missing>
  );
}
