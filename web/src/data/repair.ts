// A repair's steps, judged by the figure that its goal is about.
import { decibels, number, percent } from "./format";
import type { Figure, Repair, RepairPoint } from "./result";

export interface Yardstick {
  label: string;
  goal: Figure;
  higherIsBetter: boolean;
  /** Infinite at its best for identical outputs, and at its worst for NaN or Inf. */
  of: (point: RepairPoint) => number;
  format: (value: Figure) => string;
}

/** The task's metric before top-1 agreement, and that before decibels. */
export function yardstickOf({ max_drop, min_agreement, min_sqnr_db, curve = [] }: Repair, metric: string): Yardstick {
  if (max_drop != null && curve.some(({ drop }) => drop != null))
    return {
      label: `Drop in ${metric}`,
      goal: max_drop,
      higherIsBetter: false,
      of: ({ drop }) => drop ?? Infinity,
      format: number,
    };
  if (min_agreement != null && curve.some(({ agreement }) => agreement != null))
    return {
      label: "Top-1 agreement (share)",
      goal: min_agreement,
      higherIsBetter: true,
      of: ({ agreement }) => agreement ?? -Infinity,
      format: percent,
    };
  return {
    label: "Worst output's SQNR (dB)",
    goal: min_sqnr_db,
    higherIsBetter: true,
    of: ({ sqnr_db, identical }) => sqnr_db ?? (identical ? Infinity : -Infinity),
    format: decibels,
  };
}

export interface Step {
  point: RepairPoint;
  value: number;
  /** No cheaper step is as good. The search also takes steps back, so not all are. */
  isBest: boolean;
  /** The search ends on the chosen one. */
  isChosen: boolean;
}

/** The cheapest first, and equal ones once. */
export function stepsOf({ curve = [] }: Repair, { of, higherIsBetter }: Yardstick): Step[] {
  const merit = (point: RepairPoint): number => (higherIsBetter ? of(point) : -of(point));
  const isSame = (a: RepairPoint, b?: RepairPoint): boolean => a.cost === b?.cost && of(a) === of(b);
  return curve
    .toSorted((a, b) => a.cost - b.cost || merit(b) - merit(a) || 0)
    .filter((point, at, sorted) => !isSame(point, sorted[at - 1]))
    .map((point, at, points) => ({
      point,
      value: of(point),
      isBest: points.slice(0, at).every((cheaper) => merit(cheaper) < merit(point)),
      isChosen: isSame(point, curve.at(-1)),
    }));
}
