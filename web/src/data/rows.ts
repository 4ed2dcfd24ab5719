// Sorting and filtering a table's rows.
import type { Cell } from "./csv";

const collator = new Intl.Collator("en", { numeric: true });

function compareCells(a: string | number, b: string | number): number {
  if (typeof a !== "number" || typeof b !== "number") return collator.compare(`${a}`, `${b}`);
  return Number(a > b) - Number(a < b);
}

/** In either direction, NaN comes first, as it needs attention, and a missing figure last. */
export function sorted<T>(items: T[], cellOf: (item: T) => Cell, descending: boolean): T[] {
  const rank = (cell: Cell): number => (cell == null ? 1 : Number.isNaN(cell) ? -1 : 0);
  return items
    .map((item) => ({ item, cell: cellOf(item) }))
    .sort(({ cell: a }, { cell: b }) => rank(a) - rank(b) || compareCells(a ?? 0, b ?? 0) * (descending ? -1 : 1))
    .map(({ item }) => item);
}

/** The items whose text holds every word of the filter, in any letter case. */
export function filtered<T>(items: T[], textOf: (item: T) => string, filter: string): T[] {
  const terms = filter.toLowerCase().split(/\s+/).filter(Boolean);
  if (terms.length === 0) return items;
  return items.filter((item) => {
    const text = textOf(item).toLowerCase();
    return terms.every((term) => text.includes(term));
  });
}
