import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { type Cell, downloadCsv } from "../data/csv";
import { count, none } from "../data/format";

export interface Column<T> {
  label: string;
  help?: string;
  /** What is sorted, filtered and exported. */
  value: (item: T) => Cell;
  show?: (item: T) => ComponentChildren;
  /** In pixels. Columns without one share the rest. */
  width?: number;
  numeric?: boolean;
  /** The heading in exported files, where it differs. */
  exportAs?: string;
}

interface TableProps<T> {
  items: T[];
  columns: Column<T>[];
  selected?: T;
  onPick?: (item: T) => void;
  /** How many rows are in sight at once. */
  rows?: number;
  /** Adds a filter and an export to a file of this name. */
  csv?: string;
  tools?: ComponentChildren;
}

interface Order {
  label: string;
  descending: boolean;
}

// Rows have one height, so that only those in sight need to exist.
const rowHeight = 30;
const spareRows = 12;
const leastSharedWidth = 150;
const collator = new Intl.Collator("en", { numeric: true });

function sorted<T>(items: T[], column: Column<T>, descending: boolean): T[] {
  const keyed = items.map((item) => ({ item, key: column.value(item) }));
  keyed.sort(({ key: a }, { key: b }) => {
    if (a == null || b == null) return Number(a == null) - Number(b == null);
    const rising =
      typeof a === "number" && typeof b === "number" ? Number(a > b) - Number(a < b) : collator.compare(`${a}`, `${b}`);
    return descending ? -rising : rising;
  });
  return keyed.map(({ item }) => item);
}

function filtered<T>(items: T[], columns: Column<T>[], filter: string): T[] {
  const terms = filter.toLowerCase().split(" ").filter(Boolean);
  if (terms.length === 0) return items;
  const texts = columns.filter((column) => !column.numeric);
  return items.filter((item) => {
    const text = texts
      .map((column) => column.value(item) ?? "")
      .join(" ")
      .toLowerCase();
    return terms.every((term) => text.includes(term));
  });
}

function Heading<T>({
  column,
  order,
  onOrder,
}: {
  column: Column<T>;
  order?: Order;
  onOrder: (order?: Order) => void;
}): VNode {
  const mine = order?.label === column.label ? order : undefined;
  const next = mine?.descending ? undefined : { label: column.label, descending: mine !== undefined };
  return (
    <th
      class={column.numeric ? "numeric" : ""}
      style={column.width ? { width: `${column.width}px` } : {}}
      aria-sort={mine && (mine.descending ? "descending" : "ascending")}
    >
      <button type="button" title={column.help} onClick={() => onOrder(next)}>
        {column.label}
      </button>
    </th>
  );
}

function BodyCell<T>({ column, item }: { column: Column<T>; item: T }): VNode {
  const value = column.value(item);
  return (
    <td class={column.numeric ? "numeric" : ""} title={value == null ? undefined : String(value)}>
      {column.show ? column.show(item) : (value ?? none)}
    </td>
  );
}

/** Sorts by any column. The arrow keys move the selection. */
export function Table<T>({ items, columns, selected, onPick, rows = 14, csv, tools }: TableProps<T>): VNode {
  const [order, setOrder] = useState<Order>();
  const [filter, setFilter] = useState("");
  const [scrolled, setScrolled] = useState(0);
  const scroller = useRef<HTMLDivElement>(null);
  const shown = useMemo(() => {
    const kept = filtered(items, columns, filter);
    const column = columns.find(({ label }) => label === order?.label);
    return column && order ? sorted(kept, column, order.descending) : kept;
  }, [items, columns, filter, order]);
  const position = selected === undefined ? -1 : shown.indexOf(selected);

  useLayoutEffect(() => scroller.current?.scrollTo({ top: 0 }), [order, filter]);
  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element || position < 0) return;
    const row = position - element.scrollTop / rowHeight;
    if (row < 0 || row > rows - 1) element.scrollTop = (position - Math.floor(rows / 2)) * rowHeight;
    setScrolled(element.scrollTop);
  }, [selected]);

  const onKeyDown = (event: KeyboardEvent): void => {
    const steps: Record<string, number> = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: rows,
      PageUp: -rows,
      End: Infinity,
      Home: -Infinity,
    };
    const step = steps[event.key];
    const item = step && shown[Math.max(0, Math.min(shown.length - 1, position + step))];
    if (!item || !onPick) return;
    event.preventDefault();
    onPick(item);
  };
  const exportShown = (name: string): void =>
    downloadCsv(name, [
      columns.map((column) => column.exportAs ?? column.label),
      ...shown.map((item) => columns.map((column) => column.value(item))),
    ]);

  const first = Math.max(0, Math.min(Math.floor(scrolled / rowHeight), shown.length - rows) - spareRows);
  const inSight = shown.slice(first, first + rows + 2 * spareRows);
  const leastWidth = columns.reduce((sum, column) => sum + (column.width ?? leastSharedWidth), 0);
  return (
    <>
      {csv && (
        <div class="toolbar">
          <input
            type="search"
            aria-label="Filter"
            placeholder="Filter"
            value={filter}
            onInput={(event) => setFilter(event.currentTarget.value)}
          />
          {tools}
          <span class="help push">
            {count(shown.length)} of {count(items.length)} rows
          </span>
          <button type="button" onClick={() => exportShown(csv)}>
            Export CSV
          </button>
        </div>
      )}
      <div
        class="table"
        ref={scroller}
        style={{ maxHeight: `${(rows + 1.6) * rowHeight}px` }}
        onScroll={(event) => setScrolled(event.currentTarget.scrollTop)}
      >
        <table
          class={onPick ? "pickable" : ""}
          style={{ minWidth: `${leastWidth}px` }}
          tabIndex={onPick && 0}
          onKeyDown={onKeyDown}
        >
          <thead>
            <tr>
              {columns.map((column) => (
                <Heading key={column.label} column={column} order={order} onOrder={setOrder} />
              ))}
            </tr>
          </thead>
          <tbody
            style={{
              "--above": `${first * rowHeight}px`,
              "--below": `${(shown.length - first - inSight.length) * rowHeight}px`,
            }}
          >
            {inSight.map((item, at) => (
              <tr
                key={first + at}
                aria-current={item === selected}
                style={{ height: `${rowHeight}px` }}
                onClick={() => onPick?.(item)}
              >
                {columns.map((column) => (
                  <BodyCell key={column.label} column={column} item={item} />
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </>
  );
}
