// Why a result lacks something, and how to get it. Each hint looks at how the run was made.
import type { Result, TensorRow } from "./result";

const isOff = ({ run }: Result, option: string): boolean => run.options?.[option] === "false";

function wasGivenSamples({ run }: Result): boolean {
  return ["samples.inputs", "samples.random", "input-list"].some((option) => run.options?.[option] !== undefined);
}

/** For a result of `fix`, the command that looks closer at what it wrote. */
function afterFix({ run, speedup }: Result): string | undefined {
  if (run.command !== "fix") return undefined;
  return `\`layerscope inspect ${speedup ? "faster.onnx" : "MODEL fixed.onnx"} --input DATA\``;
}

export function whyNoAccuracy(result: Result): string {
  if (result.samples)
    return "No tensor has a figure. The Accuracy tab says why for each; `--map` pairs tensors by hand.";
  if (wasGivenSamples(result))
    return "The target holds no tensor values, so the samples were not compared. Add its dumps or traces as a target.";
  return "No samples were compared, so there are no accuracy figures. To get them, run `layerscope inspect MODEL TARGET --input DATA` with a target that runs here or holds dumps.";
}

export function whyNoDiagnosis(result: Result): string {
  if (!result.samples) return whyNoAccuracy(result);
  if (isOff(result, "diagnose")) return "This run has no diagnosis, as it was made with `--no-diagnose`.";
  const command = afterFix(result);
  return command ? `The new model was not diagnosed. For that, run ${command}.` : "This result holds no diagnosis.";
}

export function whyNoImpact(result: Result): string {
  return result.diagnosis
    ? "No timed layer has an impact. It is measured only for layers whose own error is known."
    : whyNoDiagnosis(result);
}

export function whyNoTimes(result: Result): string {
  if (isOff(result, "timing")) return "The layers were not timed, as this run was made with `--no-timing`.";
  const command = afterFix(result);
  if (command) return `The new model was not timed. For that, run ${command}.`;
  return "The target states no times for its layers. Add the vendor's compiler report or device profile to its folder, or give `--device-profile` for a rough estimate.";
}

export function whyNoSampleCurve(row: TensorRow, isWeight: boolean): string {
  if (isWeight) return "A weight is the same for every sample.";
  return row.worst_sample
    ? "Only the worst sample is kept for this tensor; see its details."
    : "No single sample has a defined SQNR here.";
}
