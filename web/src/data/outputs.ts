import { decibels } from "./format";
import { figureOf } from "./metrics";
import type { Result, TensorRow } from "./result";
import { isMeasured } from "./run";
import { isIgnored } from "./tasks";

export const judgedOutputs = (result: Result): TensorRow[] =>
  result.outputs.filter(({ name }) => !isIgnored(result, name));

/** The lowest SQNR among the outputs, in words where it has no number. */
export function worstOutput(result: Result): { row?: TensorRow; text: string } {
  const outputs = judgedOutputs(result);
  const compared = outputs.filter(isMeasured);
  const broken = compared.find(
    (row) => row.status !== "identical" && row.flags.includes("non_finite") && row.sqnr_db == null,
  );
  if (broken) return { row: broken, text: "NaN or Inf" };
  const key = (row: TensorRow): number => figureOf(row, "sqnr_db") ?? Number.MAX_VALUE;
  const row = compared.reduce<TensorRow | undefined>(
    (worst, other) => (worst && key(worst) <= key(other) ? worst : other),
    undefined,
  );
  if (!row) return { text: "not compared" };
  if (row.status === "identical")
    return { row, text: compared.length === outputs.length ? "identical" : "partly compared" };
  return { row, text: row.sqnr_db == null ? "undefined" : decibels(row.sqnr_db) };
}
