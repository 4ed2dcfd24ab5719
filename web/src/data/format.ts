import type { Encoding, Figure, Maybe } from "./result";

/** Stands for a figure that is undefined or was not measured. */
export const none = "–";

export function number(value: Figure, digits = 4): string {
  if (value == null) return none;
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e7)) return value.toExponential(digits - 2);
  return size >= 10 ** (digits - 1) ? count(value) : String(Number(value.toPrecision(digits)));
}

const wholeNumbers = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

export function count(value: Figure): string {
  return value == null ? none : wholeNumbers.format(Math.round(value) || 0);
}

export function countOf(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function fixed(value: Figure, digits = 1): string {
  return value == null ? none : value.toFixed(digits).replace(/^-(?=[0.]*$)/, "");
}

export function decibels(value: Figure): string {
  return value == null ? none : `${fixed(value)} dB`;
}

export function percent(share: Figure): string {
  if (share == null) return none;
  if (share > 0 && share < 0.0005) return "<0.1%";
  // Shares that add up to the whole can miss it by their last digit.
  return share < 1 - 1e-12 && share >= 0.9995 ? ">99.9%" : `${fixed(share * 100)}%`;
}

function scaled(value: Figure, step: number, units: string[]): string {
  if (value == null) return none;
  const power = Math.min(units.length - 1, Math.floor(Math.log(Math.max(1, Math.abs(value))) / Math.log(step)));
  return `${number(value / step ** power, 3)} ${units[power]}`.trim();
}

export const compact = (value: Figure): string => scaled(value, 1000, ["", "k", "M", "G", "T"]);
export const bytes = (value: Figure): string => scaled(value, 1024, ["B", "KiB", "MiB", "GiB"]);
export const duration = (microseconds: Figure): string =>
  scaled(microseconds && microseconds * 1000, 1000, ["ns", "µs", "ms", "s"]);

export function shape(sizes: Maybe<number[]>): string {
  if (!sizes) return "";
  return sizes.length === 0 ? "scalar" : sizes.map((size) => (size < 0 ? "?" : size)).join("×");
}

/** "not_comparable" reads as "not comparable". */
export function words(name: string): string {
  return name.replaceAll("_", " ");
}

export function causeText(cause: string): string {
  return cause === "unknown" ? "unknown cause" : words(cause);
}

export function extent(values: Iterable<Figure>): [number, number] | undefined {
  let low = Infinity;
  let high = -Infinity;
  for (const value of values) {
    if (value == null || Number.isNaN(value)) continue;
    low = Math.min(low, value);
    high = Math.max(high, value);
  }
  return low <= high ? [low, high] : undefined;
}

export function encoding({ dtype, scale = [], zero_point, axis, block_size }: Encoding): string {
  const span = extent(scale);
  if (!span) return dtype;
  if (scale.length === 1) return `${dtype}, step ${number(span[0])}, zero point ${zero_point?.[0] ?? 0}`;
  const division = block_size ? `blocks of ${block_size} along axis ${axis}` : `one for each entry of axis ${axis}`;
  return `${dtype}, steps ${number(span[0])} to ${number(span[1])}, ${division}`;
}
