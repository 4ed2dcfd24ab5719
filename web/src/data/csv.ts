export type Cell = string | number | null | undefined;

function quoted(cell: Cell): string {
  if (typeof cell === "number") return String(cell).replace("Infinity", "inf");
  // Names come from untrusted models, and a spreadsheet would run one that looks like a formula.
  const text = (cell ?? "").replace(/^[=+\-@\t\r]/, "'$&");
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Only a missing figure gives an empty cell. */
export function toCsv(rows: Cell[][]): string {
  return rows.map((row) => `${row.map(quoted).join(",")}\r\n`).join("");
}

export function csvFileName(...parts: string[]): string {
  return `${parts.map((part) => part.replace(/[^\p{L}\p{N}.]+/gu, "_")).join("-")}.csv`;
}
