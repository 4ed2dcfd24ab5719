// A metric along the network.
import { causeText, fixed } from "../data/format";
import { axisLabel, decibelCeiling, impact, type Metric, ownSqnr, sqnr } from "../data/metrics";
import type { Finding, TensorRow } from "../data/result";
import { isMeasured, type Run } from "../data/run";
import { sumOf } from "../data/size";
import type { Plot, Series } from "../ui/plot";

const titleOf = (row?: TensorRow): string => [row?.op, row?.name].filter(Boolean).join(" ");

export function networkPlot(run: Run, metric: Metric, finding?: Finding): Plot {
  const rows = run.activations;
  const blamed = rows.findIndex((row) => row.name === finding?.tensor);
  const line = ({ key, label, format }: Metric, colour: number, style: Series["style"]): Series => ({
    label: key === "sqnr_db" ? "Accumulated" : label,
    values: rows.map((row) => row[key]),
    colour,
    style,
    format,
  });
  const markers = (
    label: string,
    colour: number,
    style: Series["style"],
    test: (row: TensorRow) => boolean,
  ): Series => ({
    label,
    values: rows.map((row) => (test(row) ? 1 : null)),
    colour,
    style,
  });
  const series = [
    line(metric, 0, "line"),
    ...(metric === sqnr ? [line(ownSqnr, 1, "points"), line(impact, 3, "points")] : []),
    markers("Identical", 2, "top", (row) => row.status === "identical"),
    markers(
      "Undefined, as with NaN",
      5,
      "bottom",
      (row) => row.status === "compared" && metric === sqnr && row.sqnr_db == null,
    ),
    markers("Not compared", 6, "bottom", (row) => !isMeasured(row) && row.status !== "fused"),
  ];
  return {
    series: series.filter(({ values }, at) => at === 0 || values.some((value) => value != null)),
    xLabel: "Tensor (position in the network)",
    yLabel: axisLabel(metric),
    logY: metric.logarithmic,
    ceiling: metric.unit === "dB" ? decibelCeiling : undefined,
    marks: blamed < 0 ? [] : [{ axis: "x", at: blamed, label: causeText(finding?.cause ?? "") }],
    nameAt: (at) => titleOf(rows[at]),
  };
}

/** What each tensor's own error adds to an error that is spread. Undefined where no impact was measured. */
export function sharesPlot(run: Run, { impact_db: whole }: Finding): Plot | undefined {
  const rows = run.activations;
  const errors = rows.map((row) => (row.impact_db == null || run.findingOf(row) ? null : 10 ** (-row.impact_db / 10)));
  const sum = sumOf(errors, (error) => error);
  if (!sum) return undefined;
  const shares = errors.map((error) => error && (100 * error) / Math.max(sum, 10 ** (-(whole ?? Infinity) / 10)));
  return {
    series: [{ label: "Share", values: shares, colour: 0, style: "bars", format: (share) => `${fixed(share)}%` }],
    xLabel: "Tensor (position in the network)",
    yLabel: "Share (%)",
    nameAt: (at) => titleOf(rows[at]),
  };
}
