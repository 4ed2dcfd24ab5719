import type { VNode } from "preact";
import { causeText, countOf, decibels } from "../data/format";
import { whyNoDiagnosis } from "../data/hints";
import type { Finding } from "../data/result";
import { selectionOf } from "../data/run";
import { dropName, dropText, leadingTask } from "../data/tasks";
import { Few, NameLink } from "../ui/controls";
import { Prose } from "../ui/Prose";
import { Badge } from "../ui/parts";
import { useView } from "../view";
import { FindingPicture } from "./FindingPicture";

/** The evidence tells the edit. */
function ProofBadge({ edit, before_db, after_db }: NonNullable<Finding["proof"]>): VNode {
  const figures =
    before_db == null ? "" : `: ${decibels(before_db)} → ${after_db == null ? "exact" : decibels(after_db)}`;
  return (
    <Badge tone="good" title={`One edit of the float model reproduces the target: ${edit}`}>
      proved{figures}
    </Badge>
  );
}

function FindingItem({ finding, rank, pictured }: { finding: Finding; rank: number; pictured: boolean }): VNode {
  const { run } = useView();
  const target = selectionOf(finding);
  const op = run.placeOf(target).node?.op;
  const task = leadingTask(run.result);
  const consequences = finding.consequences ?? [];
  return (
    <article class={pictured ? "finding pictured" : "finding"}>
      <span class="rank">{rank}</span>
      <div>
        <h3>
          <Badge tone="bad">{causeText(finding.cause)}</Badge>
          {finding.proof && <ProofBadge {...finding.proof} />}
          {target && <NameLink to={target} tab="subgraphs" />}
          <span class="help">
            {[
              op,
              finding.node !== target?.name && finding.node,
              run.result.stages.length > 1 && `in stage ${finding.stage}`,
            ]
              .filter(Boolean)
              .join(" · ")}
          </span>
          {task && finding.metric_cost != null && (
            <span class="cost push" title="Its estimated part in the drop of the metric.">
              costs about {dropText(task, finding.metric_cost)} of {dropName(task)}
            </span>
          )}
          {finding.cost_db != null && finding.metric_cost == null && (
            <span class="cost push" title="How far this error lowers the outputs' SQNR.">
              costs {decibels(finding.cost_db)}
            </span>
          )}
        </h3>
        <p>
          <Prose text={finding.evidence} />
        </p>
        {finding.advice && (
          <p>
            <b>Fix:</b> <Prose text={finding.advice} />
          </p>
        )}
        {consequences.length > 0 && (
          <p class="help spaced">
            Pushes these healthy tensors out of their range:{" "}
            <Few
              id={`consequences${rank}`}
              most={4}
              items={consequences.map((name) => <NameLink key={name} to={{ kind: "tensor", name }} tab="subgraphs" />)}
            />
          </p>
        )}
      </div>
      {pictured && <FindingPicture id={`finding${rank}`} finding={finding} />}
    </article>
  );
}

/** Only the findings of the model that the result describes can be `pictured`. */
export function FindingList({ findings, pictured = false }: { findings: Finding[]; pictured?: boolean }): VNode {
  return (
    <Few
      id="findings"
      most={3}
      items={findings.map((finding, at) => (
        <FindingItem
          key={`${finding.stage} ${finding.cause} ${finding.tensor}`}
          finding={finding}
          rank={at + 1}
          pictured={pictured}
        />
      ))}
    />
  );
}

export function Findings(): VNode {
  const { result } = useView().run;
  const { diagnosis, findings, rewrites, stages } = result;
  return (
    <section class="card verdict" aria-label="Verdict">
      <h2>Verdict</h2>
      <p class={diagnosis ? "lead" : ""}>
        <Prose text={diagnosis?.verdict ?? whyNoDiagnosis(result)} />
      </p>
      <FindingList findings={findings} pictured />
      {rewrites?.map((rewrite) => (
        <p class="help rewrite" key={`${rewrite.stage} ${rewrite.kind}`}>
          <b>Rewrite, no fault{stages.length > 1 && `, in ${rewrite.stage}`}:</b>{" "}
          <Prose text={rewrite.evidence ?? ""} />
        </p>
      ))}
      {diagnosis?.own_error_samples ? (
        <p class="help">
          Own error rests on {countOf(diagnosis.own_error_samples, "sample")}, and impact on{" "}
          {diagnosis.impact_samples ?? 0}.
        </p>
      ) : null}
    </section>
  );
}
