import type { ComponentChildren, RefObject, VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { type Cell, toCsv } from "../data/csv";
import { count, none } from "../data/format";
import { Shortener } from "../data/names";
import { filtered, sorted } from "../data/rows";
import { useField } from "../store";
import { useSize } from "./size";

export interface Column<T> {
  label: string;
  help?: string;
  /** What is sorted and filtered. */
  value: (item: T) => Cell;
  /** What is shown, where that is not the value. A name's column is given the shortened name. */
  show?: (item: T, text: string) => ComponentChildren;
  /**
   * A name is shortened and stays in view. A remark takes no room from it, and may have to be scrolled to. Prose is
   * wrapped, in a table that then shows all its rows.
   */
  kind?: "name" | "number" | "remark" | "prose";
  /** The heading and the cells in exported files, where they differ. */
  exportAs?: string;
  exported?: (item: T) => Cell;
}

interface TableProps<T> {
  /** Names its sorting and its filter in the address. */
  id: string;
  items: T[];
  columns: Column<T>[];
  isSelected?: (item: T) => boolean;
  onPick?: (item: T) => void;
  /** How many rows are in sight at once. */
  rows?: number;
  /** Adds a filter and an export to a file of this name. */
  csv?: string;
  tools?: ComponentChildren;
}

// Rows have one height, so that only those in sight need to exist.
const rowHeight = 30;
const spareRows = 12;
const mostItemsMeasured = 400;
const cellPadding = 8;
const mostNameShare = 0.5;
const leastNameCharacters = 24;
const nameCharacterWidth = 7.25;

/** How many characters a name may have: fewer where the table is too wide for its frame. */
function useNameLength(scroller: RefObject<HTMLElement | null>, columns: unknown[]): number {
  const { width } = useSize(scroller);
  const [length, setLength] = useState(leastNameCharacters);
  useLayoutEffect(() => {
    const cells = [...(scroller.current?.querySelectorAll<HTMLElement>("thead th") ?? [])];
    const table = scroller.current?.querySelector("table");
    if (!table) return;
    table.style.width = "min-content";
    const others = cells.filter((cell) => !cell.matches(".of-name, .of-remark"));
    const room = width - others.reduce((sum, cell) => sum + cell.offsetWidth, 0) - 2 * cellPadding;
    table.style.width = "";
    setLength(Math.max(leastNameCharacters, Math.floor(Math.min(room, width * mostNameShare) / nameCharacterWidth)));
  }, [width, columns.length]);
  return length;
}

function download(name: string, text: string): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}

/** `order` is a column's label, after a minus if it falls. */
function Heading<T>(props: { column: Column<T>; order: string; onOrder: (order: string) => void }): VNode {
  const { label, kind, help } = props.column;
  const direction = props.order === label ? "ascending" : props.order === `-${label}` ? "descending" : undefined;
  // A heading may break only there, so it has two lines at most.
  const lastWord = Math.max(0, label.lastIndexOf(" "));
  const next = direction ? { ascending: `-${label}`, descending: "" }[direction] : label;
  return (
    <th class={kind && `of-${kind}`} aria-sort={direction}>
      <button type="button" title={help} onClick={() => props.onOrder(next)}>
        <span>{label.slice(0, lastWord)}</span>
        {label.slice(lastWord)}
      </button>
    </th>
  );
}

const someOf = <T,>(all: T[]): T[] => all.filter((_, at) => at % Math.ceil(all.length / mostItemsMeasured) === 0);

/** For each column, an item with the longest cell. A hidden row of these keeps the widths still while rows scroll by. */
function widestItems<T>(all: T[], columns: Column<T>[], textOf: (column: Column<T>, item: T) => string): T[] {
  const items = someOf(all);
  return columns.flatMap((column) => {
    const lengthOf = (item: T): number => {
      const text = textOf(column, item);
      const shown = column.kind === "number" ? column.show?.(item, text) : text;
      return (typeof shown === "string" ? shown : text).length;
    };
    const lengths = items.map(lengthOf);
    const longest = lengths.reduce((most, length) => Math.max(most, length), 0);
    return items.slice(lengths.indexOf(longest)).slice(0, 1);
  });
}

/** Sorts by any column. The arrow keys move the selection. */
export function Table<T>({
  id,
  items,
  columns,
  isSelected,
  onPick,
  rows: most = 14,
  csv,
  tools,
}: TableProps<T>): VNode {
  const [order, setOrder] = useField(`${id}.sort`);
  const [filter, setFilter] = useField(`${id}.filter`);
  const [scrolled, setScrolled] = useState(0);
  const [picked, setPicked] = useState<T>();
  const scroller = useRef<HTMLDivElement>(null);
  const room = useNameLength(scroller, columns);

  const shown = useMemo(() => {
    const texts = columns.filter(({ kind }) => kind !== "number");
    const kept = filtered(items, (item) => texts.map(({ value }) => value(item)).join(" "), filter);
    const column = columns.find(({ label }) => order === label || order === `-${label}`);
    return column ? sorted(kept, column.value, order !== column.label) : kept;
  }, [items, columns, filter, order]);
  const { names, nameLength } = useMemo(() => {
    const column = columns.find(({ kind }) => kind === "name");
    const all = column ? items.map((item) => String(column.value(item) ?? "")) : [];
    const shortener = new Shortener(all);
    // Where one name needs more room to stay distinct, the others may have it too.
    return {
      names: shortener,
      nameLength: someOf(all).reduce((most, name) => Math.max(most, shortener.of(name, room).length), room),
    };
  }, [items, columns, room]);
  const textOf = (column: Column<T>, item: T): string => {
    const text = String(column.value(item) ?? none);
    return column.kind === "name" ? names.of(text, nameLength) : text;
  };
  const rows = columns.some(({ kind }) => kind === "prose") ? items.length : most;
  const widest = useMemo(
    () => (items.length > rows ? widestItems(items, columns, textOf) : []),
    [items, columns, rows, nameLength],
  );
  // Several rows can stand for one selection, and the keys must not fall back to the first of them.
  const position =
    picked !== undefined && isSelected?.(picked)
      ? shown.indexOf(picked)
      : shown.findIndex((item) => isSelected?.(item));

  useLayoutEffect(() => scroller.current?.scrollTo({ top: 0 }), [order, filter]);
  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element || position < 0) return;
    const row = position - element.scrollTop / rowHeight;
    if (row < 0 || row > rows - 1) element.scrollTop = (position - Math.floor(rows / 2)) * rowHeight;
    setScrolled(element.scrollTop);
  }, [shown[position]]);

  const pick = (item: T): void => {
    setPicked(item);
    onPick?.(item);
  };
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
    pick(item);
  };
  const exportedRows = (): Cell[][] => [
    columns.map((column) => column.exportAs ?? column.label),
    ...shown.map((item) => columns.map((column) => (column.exported ?? column.value)(item))),
  ];
  const cell = (column: Column<T>, item: T): VNode => {
    const text = textOf(column, item);
    const hasMore = column.kind !== undefined && column.kind !== "prose";
    return (
      <td
        key={column.label}
        class={column.kind && `of-${column.kind}`}
        title={hasMore ? column.value(item)?.toString() : undefined}
      >
        {column.show ? column.show(item, text) : text}
      </td>
    );
  };

  const first = Math.max(0, Math.min(Math.floor(scrolled / rowHeight), shown.length - rows) - spareRows);
  const inSight = shown.slice(first, first + rows + 2 * spareRows);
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
          <button type="button" onClick={() => download(csv, toCsv(exportedRows()))}>
            Export CSV
          </button>
        </div>
      )}
      <div
        class="table"
        ref={scroller}
        style={shown.length > rows ? { maxHeight: `${(rows + 1.6) * rowHeight}px` } : undefined}
        onScroll={(event) => setScrolled(event.currentTarget.scrollTop)}
      >
        <table class={onPick ? "pickable" : ""} tabIndex={onPick && 0} onKeyDown={onKeyDown}>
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
                aria-current={first + at === position}
                style={{ height: `${rowHeight}px` }}
                onClick={() => pick(item)}
              >
                {columns.map((column) => cell(column, item))}
              </tr>
            ))}
          </tbody>
          <tfoot>
            <tr>{columns.map((column, at) => widest[at] !== undefined && cell(column, widest[at]))}</tr>
          </tfoot>
        </table>
      </div>
    </>
  );
}
