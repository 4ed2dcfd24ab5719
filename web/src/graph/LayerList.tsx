import type { VNode } from "preact";
import { useMemo } from "preact/hooks";

import { nameColumn } from "../ui/columns";
import { type Column, Table } from "../ui/Table";
import { select } from "../view";
import type { Colouring, Paint } from "./colouring";
import type { Vertex } from "./network";

function paintColumn({ label, legend, paint }: Colouring): Column<Vertex> {
  const textOf = (painted?: Paint): string | undefined =>
    painted?.text || legend.find(({ shade }) => shade === painted?.shade)?.text;
  return {
    label,
    value: ({ place }) => textOf(paint([place], true)),
    show: ({ place }, text) => <span class={`painted ${paint([place], true)?.shade ?? ""}`}>{text}</span>,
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
