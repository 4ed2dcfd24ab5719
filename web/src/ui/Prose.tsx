import type { VNode } from "preact";
import { useView } from "../state";
import { NameLink } from "./parts";

/** A sentence of the result, in which `commands` become code and 'names' of tensors and nodes become links. */
export function Prose({ text }: { text: string | undefined }): VNode {
  const { run } = useView();
  const pieces = (text ?? "").split(/(`[^`]+`|\B'[^']+'\B)/).map((piece, at) => {
    const name = piece.slice(1, -1);
    const key = `${at} ${piece}`;
    if (at % 2 === 0) return piece;
    if (piece.startsWith("`")) return <code key={key}>{name}</code>;
    if (!run.rows.has(name) && !run.nodes.has(name)) return piece;
    return <NameLink key={key} to={{ kind: run.rows.has(name) ? "tensor" : "node", name }} tab="subgraphs" />;
  });
  return <span class="prose">{pieces}</span>;
}
