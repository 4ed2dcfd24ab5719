// Reads the data elements that src/report/html.cpp writes.
import type { Plots, Result, TensorRow } from "./result";

async function readElement<T>(id: string): Promise<T> {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the file lacks its "${id}" data, so it was probably cut short`);
  const text = element.textContent ?? "";
  if (element.getAttribute("type") === "application/json") return JSON.parse(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Response(bytes).body?.pipeThrough(new DecompressionStream("deflate"))).json();
}

function fillLists<T>(items: T[], ...keys: (keyof T)[]): void {
  for (const item of items) for (const key of keys) item[key] ??= [] as T[keyof T];
}

function markHostTimes({ stages, layers, total_times }: Result): void {
  const targetRanOnHost = ["onnx", "builtin"].includes(stages.at(-1)?.kind ?? "");
  for (const timing of [...total_times, ...layers.flatMap((layer) => layer.times)]) {
    timing.on_host ??= timing.source === "measured" && (targetRanOnHost || timing.side === "reference");
  }
}

/** An output is listed among the tensors too, but only the output's row has its top-1 and unpadded figures. */
function joinOutputs(result: Result): void {
  const twins = new Map([...result.inputs, ...result.tensors].map((row) => [row.name, row]));
  result.outputs = result.outputs.map((output) => {
    const known = Object.entries(output).filter(([, value]) => value != null);
    return Object.assign(twins.get(output.name) ?? output, Object.fromEntries(known));
  });
}

/** Makes missing lists empty, so that the rest of the page need not ask. */
export function completed(result: Result): Result {
  result.run ??= {};
  result.graph ??= { nodes: [] };
  fillLists([result], "notes", "findings", "gates", "stages", "unpaired_targets", "subgraphs", "layers", "total_times");
  fillLists([result], "inputs", "outputs", "tensors", "weights", "tasks");
  fillLists([result.graph], "nodes");
  fillLists(result.graph.nodes, "inputs", "outputs");
  fillLists(result.layers, "nodes", "inputs", "times");
  fillLists([result.inputs, result.outputs, result.tensors, result.weights].flat(), "flags", "inferences");
  markHostTimes(result);
  joinOutputs(result);
  return result;
}

export function loadResults(): Promise<Result[]> {
  const count = Math.max(1, document.querySelectorAll("script[id^=run-]").length);
  return Promise.all(Array.from({ length: count }, (_, run) => readElement<Result>(`run-${run}`).then(completed)));
}

export async function loadPlots(run: number, row: TensorRow): Promise<Plots> {
  if (!row.plots_at) return {};
  const [block, index] = row.plots_at;
  return (await readElement<Plots[]>(`plots-${run}-${block}`))[index] ?? {};
}
