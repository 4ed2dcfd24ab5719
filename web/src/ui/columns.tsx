// Table columns and badges that several tabs share.
import type { VNode } from "preact";
import { causeText, compact, count, words } from "../data/format";
import { figureOrNaN, flagMeaning, formatFigure, heading, type Metric } from "../data/metrics";
import type { Figure, Maybe, TensorRow } from "../data/result";
import { isMeasured } from "../data/run";
import { counted } from "../data/size";
import { Badge } from "./parts";
import type { Column } from "./Table";

export function nameColumn<T>(label: string, nameOf: (item: T) => string): Column<T> {
  return { label, kind: "name", value: nameOf, show: (_, text) => <span class="name">{text}</span> };
}

export function numberColumn<T>(
  label: string,
  value: (item: T) => Figure,
  format: (value: Figure) => string,
  help?: string,
): Column<T> {
  return {
    label,
    help,
    value,
    kind: "number",
    show: (item) => formatFigure({ format }, value(item)),
    exported: (item) => (value(item) === Infinity ? "exact" : value(item)),
  };
}

export function metricColumn<T>(metric: Metric, rowOf: (item: T) => TensorRow | undefined): Column<T> {
  const value = (item: T): Figure => {
    const row = rowOf(item);
    return row && figureOrNaN(row, metric.key);
  };
  return { ...numberColumn(heading(metric), value, metric.format, metric.help), exportAs: metric.key };
}

export function positionColumn<T>(items: T[]): Column<T> {
  const positions = new Map(items.map((item, at) => [item, at]));
  return {
    ...numberColumn("#", (item: T) => positions.get(item), count, "The position in the network."),
    exportAs: "position",
  };
}

export function macsColumn<T>(macsOf: (item: T) => Figure): Column<T> {
  return numberColumn(
    "MACs",
    (item) => counted(macsOf(item)),
    compact,
    "Multiply-accumulate operations in one inference. A dash: none, or not known.",
  );
}

/** Without the columns that no item has a value for. */
export function filled<T>(columns: Column<T>[], items: T[]): Column<T>[] {
  return columns.filter(({ value }) => items.some((item) => (value(item) ?? "") !== ""));
}

/** `cause` is that of a finding about the row. */
export function StatusBadges({ row, cause }: { row: TensorRow; cause?: string }): VNode {
  const tone = isMeasured(row) || row.status === "fused" ? "plain" : "warn";
  return (
    <>
      {cause && <Badge tone="bad">{causeText(cause)}</Badge>}
      {(row.status !== "compared" || (row.flags.length === 0 && !cause)) && (
        <Badge tone={tone} title={row.reason ?? undefined}>
          {words(row.status ?? "unknown")}
        </Badge>
      )}
      {row.flags.map((flag) => (
        <Badge key={flag} tone="warn" title={flagMeaning(flag)}>
          {words(flag)}
        </Badge>
      ))}
    </>
  );
}

export function placementName(placement: string): string {
  return placement === "cpu" ? "CPU" : words(placement);
}

export function PlacementBadge({ placement }: { placement: Maybe<string> }): VNode | null {
  return placement ? <Badge tone={placement === "cpu" ? "warn" : "info"}>{placementName(placement)}</Badge> : null;
}
