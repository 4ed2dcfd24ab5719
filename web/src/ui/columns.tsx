// Table columns and badges that several tabs share.
import type { VNode } from "preact";
import { shape, words } from "../data/format";
import { figureOf, flagMeaning, formatFigure, heading, type Metric } from "../data/metrics";
import type { Figure, Maybe, TensorRow } from "../data/result";
import { isMeasured } from "../data/run";
import { Badge } from "./parts";
import type { Column } from "./Table";

export function nameColumn<T>(label: string, nameOf: (item: T) => string): Column<T> {
  return {
    label,
    value: nameOf,
    show: (item) => (
      <span class="name clipped">
        <bdi>{nameOf(item)}</bdi>
      </span>
    ),
  };
}

export function numberColumn<T>(
  label: string,
  value: (item: T) => Figure,
  format: (value: Figure) => string,
  help?: string,
): Column<T> {
  // Wide enough for DejaVu Sans, which many Linux systems fall back to.
  const width = Math.max(82, 26 + label.length * 7.5);
  return { label, help, value, width, numeric: true, show: (item) => formatFigure({ format }, value(item)) };
}

export function metricColumn<T>(metric: Metric, rowOf: (item: T) => TensorRow | undefined): Column<T> {
  const value = (item: T): Figure => {
    const row = rowOf(item);
    return row && figureOf(row, metric.key);
  };
  return { ...numberColumn(heading(metric), value, metric.format, metric.help), exportAs: metric.key };
}

export const shapeColumn: Column<TensorRow> = { label: "Shape", width: 116, value: (row) => shape(row.shape) };

export function StatusBadges({ row }: { row: TensorRow }): VNode {
  const tone = isMeasured(row) || row.status === "fused" ? "plain" : "warn";
  return (
    <>
      {(row.status !== "compared" || row.flags.length === 0) && (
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
