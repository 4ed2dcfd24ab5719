// Chooses the picture that shows a finding.
import type { Finding, Plots, TensorRow } from "./result";
import type { Run } from "./run";

/** The entries of a Concat's result that come from one of its inputs. */
export interface Slice {
  axis: number;
  first: number;
  count: number;
}

export function sliceOf(run: Run, { tensor, slice }: Finding): Slice | undefined {
  const join = run.producers.get(tensor ?? "");
  const rank = run.rows.get(tensor ?? "")?.shape?.length;
  const position = join?.inputs.indexOf(slice ?? "") ?? -1;
  if (!join || !rank || position < 0) return undefined;
  const axis = (Number(join.attributes?.axis ?? 0) + rank) % rank;
  const sizes = join.inputs
    .slice(0, position + 1)
    .map((name) => (run.rows.get(name)?.shape ?? run.constants.get(name))?.[axis] ?? Number.NaN);
  const count = sizes.pop() ?? Number.NaN;
  const first = sizes.reduce((sum, size) => sum + size, 0);
  return first + count > 0 ? { axis, first, count } : undefined;
}

export interface Picture {
  row: TensorRow;
  plot: keyof Plots;
}

const channelPatterns = ["channel_gain", "channel_order", "bias"];
const rangePatterns = ["wide_range", "outliers", "calibration", "float16"];
const samplePatterns = ["batch", "state"];

/** A channel this far below its tensor gets few of the steps that a wider one sets. */
const starvedDecibels = 25;

/** With channels that differ by less, a weight's steps tell more. */
const unevenDecibels = 6;

const channelGap = (row: TensorRow): number => (row.sqnr_db ?? 0) - (row.worst_channel?.sqnr_db ?? Infinity);

function bestPlot(run: Run, finding: Finding, row: TensorRow): keyof Plots {
  const { cause, pattern, slice } = finding;
  if (slice)
    return row.channel_axis != null && sliceOf(run, finding)?.axis === row.channel_axis ? "by_channel" : "scatter";
  if (cause === "resolution" && !pattern && channelGap(row) > starvedDecibels) return "by_channel";
  if (cause === "weights" || channelPatterns.includes(pattern ?? "")) return "by_channel";
  if (cause === "clipping" || rangePatterns.includes(pattern ?? "")) return "histogram";
  return samplePatterns.includes(pattern ?? "") ? "by_sample" : "scatter";
}

/** The best first, as a tensor may lack a plot. None for an error that is spread, that probing hides, or that is NaN. */
export function picturesOf(run: Run, finding: Finding): Picture[] {
  const row = run.rows.get(finding.tensor ?? "");
  if (!row || finding.cause === "runtime" || (finding.cause === "overflow" && row.flags.includes("non_finite")))
    return [];
  const weight = run.rows.get(finding.weight ?? "");
  const ofWeight: Picture[] = weight
    ? [{ row: weight, plot: channelGap(weight) > unevenDecibels ? "by_channel" : "scatter" }]
    : [];
  const pictures: Picture[] = [...ofWeight, { row, plot: bestPlot(run, finding, row) }, { row, plot: "scatter" }];
  return pictures.filter((picture) => picture.row.plots_at);
}
