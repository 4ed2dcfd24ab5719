import type { VNode } from "preact";
import { decibels } from "../data/format";
import { loadPlots } from "../data/load";
import { sqnr } from "../data/metrics";
import { worstOutput } from "../data/outputs";
import { picturesOf } from "../data/pictures";
import type { Finding } from "../data/result";
import type { Run } from "../data/run";
import { networkPlot, sharesPlot } from "../layer/networkPlot";
import { errorsOf, plotTitles, tensorPlot } from "../layer/plots";
import { useLoaded } from "../layer/useLoaded";
import { Chart } from "../ui/Chart";
import { Facts, Meter } from "../ui/parts";
import type { Plot } from "../ui/plot";
import { useView } from "../view";

/** A smaller error does not move a point visibly off the diagonal. */
const faintDecibels = 20;

async function figureOf(run: Run, finding: Finding): Promise<{ title: string; name?: string; plot: Plot }> {
  const within = run.rows.get(finding.slice ?? "")?.reference_range;
  for (const { row, plot: kind } of picturesOf(run, finding)) {
    const plot = tensorPlot(run, row, await loadPlots(run.index, row), kind, within);
    if (!plot) continue;
    const hugsDiagonal = kind === "scatter" && !within && (row.sqnr_db ?? 0) > faintDecibels;
    return hugsDiagonal
      ? { title: "Error by value", name: row.name, plot: errorsOf(plot) }
      : { title: plotTitles[kind], name: row.name, plot };
  }
  const shares = finding.tensor || finding.impact_db == null ? undefined : sharesPlot(run, finding);
  if (shares) return { title: "Each tensor's part in this error, where measured", plot: shares };
  return { title: "Error along the network", plot: networkPlot(run, sqnr, finding) };
}

/** The tensors' plots are of the probed run, in which such a fault does not show. */
function ProbedAndDeployed({ deployed }: { deployed: number }): VNode {
  const probed = worstOutput(useView().run.result);
  const best = Math.max(probed.row?.sqnr_db ?? 2 * Math.abs(deployed), deployed, 1);
  return (
    <figure>
      <figcaption class="help">The outputs' SQNR</figcaption>
      Probed: {probed.text} <Meter share={(probed.row?.sqnr_db ?? best) / best} />
      Deployed: {decibels(deployed)} <Meter share={Math.max(0, deployed) / best} />
    </figure>
  );
}

/** Outputs that were paired by their values agree, so only their names show the fault. */
function Partners(): VNode {
  const { outputs } = useView().run.result;
  const pairs = outputs.filter(({ name, target }) => target && target !== name);
  return (
    <figure>
      <figcaption class="help">Where the target has each output</figcaption>
      <Facts facts={pairs.map(({ name, target }) => [name, `→ ${target}`])} />
    </figure>
  );
}

export function FindingPicture({ id, finding }: { id: string; finding: Finding }): VNode | null {
  const { run } = useView();
  const figure = useLoaded(() => figureOf(run, finding), [run, finding]);
  if (finding.cause === "runtime" && finding.impact_db != null)
    return <ProbedAndDeployed deployed={finding.impact_db} />;
  if (finding.pattern === "swapped" && run.rows.get(finding.tensor ?? "")?.paired_by === "values") return <Partners />;
  if (figure instanceof Error) return null;
  const { stages } = run.result;
  const last = stages.at(-1)?.name;
  return (
    <figure class="charted">
      <figcaption class="help">
        {figure?.title}
        {figure?.name && (
          <>
            : <span class="name">{figure.name}</span>
          </>
        )}
        {stages.length > 1 && finding.stage !== last && `, as seen in the last stage (${last})`}
      </figcaption>
      {figure && <Chart id={id} plot={figure.plot} height={160} />}
    </figure>
  );
}
