import { fixed, none, number, percent } from "./format";
import type { Figure, Layer, MetricKey, TensorRow } from "./result";

export interface Metric {
  key: MetricKey;
  label: string;
  unit: string;
  help: string;
  higherIsBetter: boolean;
  /** Errors span decades, so they are plotted on a logarithmic axis. */
  logarithmic: boolean;
  format: (value: Figure) => string;
}

type Kind = Omit<Metric, "key" | "label" | "help">;
const decibel: Kind = { unit: "dB", higherIsBetter: true, logarithmic: false, format: fixed };
const score: Kind = { unit: "share", higherIsBetter: true, logarithmic: false, format: percent };
const error = (unit: string): Kind => ({ unit, higherIsBetter: false, logarithmic: true, format: number });

function metric(key: MetricKey, label: string, kind: Kind, help: string): Metric {
  return { key, label, help, ...kind };
}

export const sqnr = metric(
  "sqnr_db",
  "SQNR",
  decibel,
  "Signal-to-quantization-noise ratio: signal over error, with all error from upstream. Higher is better; 6 dB is one bit.",
);
export const ownSqnr = metric(
  "own_sqnr_db",
  "Own SQNR",
  decibel,
  "Signal over the error that this layer alone adds to the inputs it was given.",
);
export const impact = metric(
  "impact_db",
  "Impact",
  decibel,
  "The outputs' SQNR if only this layer's own error existed. Lower is more harmful.",
);
export const cosine = metric(
  "cosine",
  "Cosine",
  { ...score, unit: "1 is equal", format: (value) => fixed(value, 6) },
  "Cosine of the angle between the two sides. It does not see a wrong gain.",
);
export const maxError = metric(
  "max_abs_error",
  "Max error",
  error("tensor units"),
  "The largest absolute error of any element in any sample.",
);
export const clipped = metric(
  "clipped_share",
  "Clipped",
  { ...score, higherIsBetter: false },
  "The share of the float values that lie outside the encoding's range.",
);

/** Error above this is float rounding or nearly so, and would squeeze the layers that matter into a corner of a plot. */
export const decibelCeiling = 90;

export const top1Metrics = [
  metric("top1_agreement", "Top-1 agreement", score, "How often both sides pick the same class."),
  metric("reference_top1", "Float top-1", score, "How often the float model picks the labelled class."),
  metric("target_top1", "Target top-1", score, "How often the target picks the labelled class."),
];

export const metrics: Metric[] = [
  sqnr,
  ownSqnr,
  impact,
  cosine,
  metric("mse", "MSE", error("tensor units²"), "The mean of the squared errors."),
  maxError,
  metric("relative_euclidean", "Relative error", error("ratio"), "The error's Euclidean norm over the reference's."),
  metric("mean_abs_error", "Mean error", error("tensor units"), "The mean of the absolute errors."),
  metric(
    "median_abs_error",
    "Median error",
    error("tensor units"),
    "The median of the absolute errors, estimated from an even subset of the elements.",
  ),
  metric(
    "mean_abs_percent_error",
    "Mean % error",
    error("%"),
    "The mean of each error as a percentage of its reference value.",
  ),
  metric(
    "rms_error_steps",
    "RMS steps",
    error("steps"),
    "Root mean square error in quantization steps. Rounding alone gives 0.29.",
  ),
  metric(
    "max_error_steps",
    "Max steps",
    error("steps"),
    "The largest error in quantization steps. Rounding alone gives 0.5.",
  ),
  clipped,
  metric("finite_sqnr_db", "Finite SQNR", decibel, "The SQNR of the elements that are neither NaN nor infinite."),
  ...top1Metrics,
];

export function metricsOf(rows: TensorRow[]): Metric[] {
  return metrics.filter(({ key }) => rows.some((row) => figureOf(row, key) != null));
}

export function axisLabel({ label, unit }: Pick<Metric, "label" | "unit">): string {
  return `${label} (${unit})`;
}

export function heading(metric: Metric): string {
  return metric.unit === "dB" ? axisLabel(metric) : metric.label;
}

/** The figure, with the SQNR of identical tensors infinite so that it sorts and compares as the best. */
export function figureOf(row: TensorRow, key: MetricKey): Figure {
  return key === "sqnr_db" && row.status === "identical" ? Infinity : row[key];
}

export function isBroken(row: TensorRow): boolean {
  return (row.target_non_finite ?? 0) > (row.reference_non_finite ?? 0);
}

/** The figures that one NaN or Inf leaves undefined. */
const pooled: MetricKey[] = ["sqnr_db", "cosine", "mse", "max_abs_error", "relative_euclidean", "mean_abs_error"];

/** As `figureOf`, but NaN where such values are why it is missing. */
export function figureOrNaN(row: TensorRow, key: MetricKey): Figure {
  return figureOf(row, key) ?? (row.flags.includes("non_finite") && pooled.includes(key) ? Number.NaN : null);
}

/** The cosine that the vendor's own tool states for a layer. */
export function vendorCosine(layer: Layer | undefined): Figure {
  const cosine = Number.parseFloat(layer?.attributes?.vendor_cosine ?? "");
  return Number.isNaN(cosine) ? null : cosine;
}

export function formatFigure(metric: Pick<Metric, "format">, value: Figure): string {
  if (value == null) return none;
  if (Number.isNaN(value)) return "NaN/Inf";
  return value === Infinity ? "exact" : metric.format(value);
}

const flagMeanings = new Map([
  ["non_finite", "NaN or infinite values are present, so the usual figures are undefined."],
  ["mask", "Huge mask values are left out of the figures."],
  ["not_float", "Integers or booleans: read the count of unequal elements, not the SQNR."],
  ["shape_mismatch", "Samples in which the two shapes differ are left out."],
  ["zero_reference", "The reference is all zero, so ratios to it are undefined."],
  ["zero_target", "The target is all zero."],
  ["beyond_float64", "The values are so large or small that their squares do not fit float64."],
  ["empty", "The tensor has no elements."],
  ["missing_samples", "The target has no value of the right size in some samples, so the figures rest on the others."],
  [
    "not_dequantized",
    "The dump holds integer codes without their scale. A scale was fitted to the float values, which hides a wrong gain or offset.",
  ],
]);

export function flagMeaning(flag: string): string {
  return flagMeanings.get(flag) ?? "";
}
