export type Cell = string | number | null | undefined;

function quoted(cell: Cell): string {
  if (typeof cell !== "string") return Number.isFinite(cell) ? String(cell) : "";
  // Names come from untrusted models, and a spreadsheet would run one that looks like a formula.
  const text = /^[=+\-@\t\r]/.test(cell) ? `'${cell}` : cell;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export function downloadCsv(name: string, rows: Cell[][]): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(
    new Blob(
      rows.map((row) => `${row.map(quoted).join(",")}\r\n`),
      { type: "text/csv" },
    ),
  );
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}
