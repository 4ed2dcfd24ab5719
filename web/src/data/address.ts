// What the reader is looking at, as the fields of a URL fragment.
import { type Selection, selectionKinds } from "./run";

export type Fields = Readonly<Record<string, string | undefined>>;

export function parseAddress(fragment: string): Fields {
  return Object.fromEntries(new URLSearchParams(fragment.slice(1)));
}

/** Fields that are empty are left out. */
export function toAddress(fields: Fields): string {
  const set = Object.entries(fields).flatMap(([key, value]) => (value ? [[key, value]] : []));
  return `#${new URLSearchParams(set)}`;
}

export function selectionIn(fields: Fields): Selection | undefined {
  const kind = selectionKinds.find((candidate) => fields[candidate]);
  return kind && { kind, name: fields[kind] ?? "", reader: fields.reader };
}

/** The change that replaces any selection with this one. */
export function selecting({ kind, name, reader }: Selection): Fields {
  return { tensor: undefined, node: undefined, layer: undefined, [kind]: name, reader };
}

export function packNumbers(values: number[]): string {
  return values.map((value) => Number(value.toPrecision(7))).join("_");
}

/** Undefined unless the text holds exactly that many numbers. */
export function unpackNumbers(text: string | undefined, count: number): number[] | undefined {
  const values = (text ?? "").split("_").map(Number.parseFloat);
  return values.length === count && values.every(Number.isFinite) ? values : undefined;
}

/** Four to a hexadecimal digit, as a model can have thousands of scopes. */
export function packSwitches(switches: boolean[]): string {
  const digit = (at: number): number =>
    [0, 1, 2, 3].reduce((sum, bit) => sum + (switches[4 * at + bit] ? 1 << bit : 0), 0);
  return Array.from({ length: Math.ceil(switches.length / 4) }, (_, at) => digit(at).toString(16)).join("");
}

export function isSwitchedOn(packed: string, index: number): boolean {
  return ((Number.parseInt(packed[index >> 2] ?? "0", 16) >> (index & 3)) & 1) === 1;
}
