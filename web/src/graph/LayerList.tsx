import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { none } from "../data/format";
import { nameColumn } from "../ui/columns";
import { type Column, Table } from "../ui/Table";
import { select } from "../view";
import type { Colouring } from "./colouring";
import type { Vertex } from "./network";

function paintColumn(colouring: Colouring): Column<Vertex> {
  return {
    label: colouring.label,
    value: ({ place }) => colouring.paint([place])?.text,
    show: ({ place }, text) => <span class={`painted ${colouring.paint([place])?.shade}`}>{text || none}</span>,
  };
}

/** Stands in for the drawing of layers whose connections are not known. */
export function LayerList(props: { vertices: Vertex[]; colouring?: Colouring; selected?: Vertex }): VNode {
  const { vertices, colouring, selected } = props;
  const columns = useMemo(
    (): Column<Vertex>[] => [
      nameColumn("Layer", ({ selection }) => selection.name),
      ...(colouring ? [paintColumn(colouring)] : []),
      { label: "Type", value: ({ title }) => title },
    ],
    [colouring],
  );
  return (
    <Table
      id="list"
      items={vertices}
      columns={columns}
      isSelected={(vertex) => vertex === selected}
      onPick={({ selection }) => select(selection)}
    />
  );
}
