import type { VNode } from "preact";
import { decibels, duration, percent, words } from "../data/format";
import type { SpeedFinding } from "../data/result";
import { Few, NameLink } from "../ui/controls";
import { Prose } from "../ui/Prose";
import { Badge, Card } from "../ui/parts";
import { useView } from "../view";

/** The evidence names this many itself. */
const layersInEvidence = 2;

function SpeedItem({ finding, rank }: { finding: SpeedFinding; rank: number }): VNode {
  const links = (finding.layers ?? []).map((name) => (
    <NameLink key={name} to={{ kind: "layer", name }} tab="subgraphs" />
  ));
  return (
    <article class="finding">
      <span class="rank">{rank}</span>
      <div>
        <h3>
          <Badge tone="warn">{words(finding.cause)}</Badge>
          {finding.source && <span class="cost push">{percent(finding.share)} of the time</span>}
        </h3>
        <p>
          <Prose text={finding.evidence ?? ""} />
        </p>
        <p>
          <b>Change:</b> <Prose text={finding.advice ?? ""} />
        </p>
        {links.length > layersInEvidence && (
          <p class="spaced">
            <Few id={`speed${rank}`} most={4} items={links} />
          </p>
        )}
      </div>
    </article>
  );
}

export function Rewritten(): VNode | null {
  const { speedup } = useView().run.result;
  if (!speedup) return null;
  const steps = speedup.steps.map(({ node, change, saved_us }) => (
    <p key={node}>
      <span class="name">{node}</span>: {change}. Saves {duration(saved_us)}.
    </p>
  ));
  return (
    <Card title="Rewritten for speed" help="The rest of this report is a simulation of the new model, faster.onnx.">
      <p>
        By the roofline, it takes {duration(speedup.after_us)} where the original took {duration(speedup.before_us)}.
        Layers on the CPU: {speedup.cpu_layers_after}, from {speedup.cpu_layers_before}. The outputs are{" "}
        {speedup.sqnr_db == null ? "identical" : `equal to ${decibels(speedup.sqnr_db)}`}.
      </p>
      <Few id="steps" most={6} items={steps} />
    </Card>
  );
}

export function Speed(): VNode | null {
  const { speed_findings = [] } = useView().run.result;
  if (speed_findings.length === 0) return null;
  const items = speed_findings.map((finding, at) => (
    <SpeedItem key={finding.evidence} finding={finding} rank={at + 1} />
  ));
  return (
    <Card title="Where the time goes">
      <Few id="speed" most={3} items={items} />
    </Card>
  );
}
