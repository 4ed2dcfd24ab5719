import type { VNode } from "preact";
import { countOf, decibels, words } from "../data/format";
import type { Finding } from "../data/result";
import { isMeasured, selectionOf } from "../data/run";
import { dropText, leadingTask } from "../data/tasks";
import { useView } from "../state";
import { Prose } from "../ui/Prose";
import { Badge, Few, NameLink } from "../ui/parts";

function FindingItem({ finding, rank }: { finding: Finding; rank: number }): VNode {
  const { run } = useView();
  const target = selectionOf(finding);
  const op = run.placeOf(target).node?.op;
  const task = leadingTask(run.result);
  const consequences = finding.consequences ?? [];
  return (
    <article class="finding">
      <span class="rank">{rank}</span>
      <div>
        <h3>
          <Badge tone="bad">{words(finding.cause)}</Badge>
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
              costs about {dropText(task, finding.metric_cost)} of {task.metric}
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
        {finding.proof && (
          <p class="proof">
            <b>Proof:</b> <Prose text={finding.proof.edit} />
            {finding.proof.before_db != null &&
              `. Without this edit the target matches to ${decibels(finding.proof.before_db)}; with it, ${
                finding.proof.after_db == null ? "exactly" : `to ${decibels(finding.proof.after_db)}`
              }`}
            .
          </p>
        )}
        {finding.advice && (
          <p>
            <b>Fix:</b> <Prose text={finding.advice} />
          </p>
        )}
        {consequences.length > 0 && (
          <p class="help spaced">
            Pushes these healthy tensors out of their range:{" "}
            <Few
              most={4}
              items={consequences.map((name) => <NameLink key={name} to={{ kind: "tensor", name }} tab="subgraphs" />)}
            />
          </p>
        )}
      </div>
    </article>
  );
}

export function FindingList({ findings }: { findings: Finding[] }): VNode {
  return (
    <Few
      most={3}
      items={findings.map((finding, at) => (
        <FindingItem key={`${finding.cause} ${finding.tensor}`} finding={finding} rank={at + 1} />
      ))}
    />
  );
}

export function Findings(): VNode {
  const { diagnosis, findings, rewrites, samples, stages, tensors } = useView().run.result;
  const whyNone =
    samples || tensors.some(isMeasured)
      ? "This run has no diagnosis. Run `layerscope inspect` on the float model and the target, without `--no-diagnose`, to find the layer at fault."
      : "No samples were compared, so there is no diagnosis. To get one, run `layerscope inspect MODEL.onnx TARGET --input DATA`.";
  return (
    <section class="card verdict" aria-label="Verdict">
      <h2>Verdict</h2>
      <p class={diagnosis ? "lead" : ""}>
        <Prose text={diagnosis?.verdict ?? whyNone} />
      </p>
      <FindingList findings={findings} />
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
