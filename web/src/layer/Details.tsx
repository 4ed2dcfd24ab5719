// All that the result says in words and figures about the selected place.
import type { VNode } from "preact";
import * as format from "../data/format";
import { figureOrNaN, flagMeaning, formatFigure, metrics } from "../data/metrics";
import type { GraphNode, Layer, Maybe, TensorRow, Timing } from "../data/result";
import type { Run, Selection } from "../data/run";
import { clockOf } from "../data/timing";
import { layerInputs } from "../graph/network";
import { PlacementBadge, StatusBadges } from "../ui/columns";
import { Few, Link, NameLink } from "../ui/controls";
import { Prose } from "../ui/Prose";
import { Badge, type Fact, Facts, Missing } from "../ui/parts";
import { useView } from "../view";

export function sampleName(run: Run, index: number): string {
  const name = run.result.sample_names?.[index];
  return name ? `${index} (${name})` : String(index);
}

function links(kind: Selection["kind"], names: string[]): VNode | undefined {
  const items = names.map((name) => (
    <div key={name}>
      <NameLink to={{ kind, name }} />
    </div>
  ));
  return names.length > 0 ? <Few id={`${kind}s`} items={items} most={6} /> : undefined;
}

const range = (span: Maybe<{ min: number; max: number }>): Maybe<string> =>
  span && `${format.number(span.min)} to ${format.number(span.max)}`;
const unlessZero = (value: Maybe<number>, show = format.count): string | undefined => (value ? show(value) : undefined);

function ErrorFigures({ row }: { row: TensorRow }): VNode {
  const figures = metrics.map((metric): Fact => {
    const value = figureOrNaN(row, metric.key);
    return [
      metric.label,
      metric.unit === "dB" && Number.isFinite(value) ? format.decibels(value) : formatFigure(metric, value),
      metric.help,
    ];
  });
  const doubts = [row.reason, ...row.flags.map(flagMeaning), ...row.inferences].filter(Boolean);
  return (
    <section class="figures">
      <h3>
        Error <StatusBadges row={row} />
      </h3>
      {doubts.map((doubt) => (
        <p key={doubt} class="doubt">
          <Prose text={doubt || undefined} />
        </p>
      ))}
      <Facts facts={figures} />
    </section>
  );
}

function TensorDetails({ run, row }: { run: Run; row: TensorRow }): VNode {
  const { worst_sample: sample, worst_channel: channel } = row;
  const pairing = [row.paired_by, row.confidence != null && `confidence ${format.fixed(row.confidence, 2)}`]
    .filter(Boolean)
    .join(", ");
  return (
    <section>
      <h3>Tensor</h3>
      <Facts
        facts={[
          [
            "Name",
            <span key="name" class="name">
              {row.name}
            </span>,
          ],
          ["Shape", `${row.dtype ?? ""} ${format.shape(row.shape)}`.trim()],

          ["Encoding", row.encoding && format.encoding(row.encoding)],
          ["Float range", range(row.reference_range)],
          ["Target range", range(row.target_range)],
          [
            "Worst channel",
            channel &&
              `${channel.index}${row.channel_axis == null ? "" : ` on axis ${row.channel_axis}`}: ${format.decibels(channel.sqnr_db)}`,
          ],
          [
            "Worst sample",
            sample && !run.isWeight(row) && `${sampleName(run, sample.index)}: ${format.decibels(sample.sqnr_db)}`,
          ],
          [
            "Unequal",
            unlessZero(row.mismatches) && `${format.count(row.mismatches)} of ${format.count(row.elements)} elements`,
          ],
          ["Float NaN/Inf", unlessZero(row.reference_non_finite)],
          ["Target NaN/Inf", unlessZero(row.target_non_finite)],
          ["Masked", unlessZero(row.masked)],
          [
            "Samples",
            row.flags.includes("missing_samples") &&
              `${format.count(row.samples)} of ${format.count(run.result.samples)}`,
          ],
          ["Samples left out", unlessZero(row.shape_mismatches)],
          [
            "Partner",
            row.target && <span class="name">{row.target}</span>,
            "The target's tensor that it is compared with.",
          ],
          ["Paired by", pairing],
          ["Axes permuted", row.permutation?.join(", ")],
        ]}
      />
    </section>
  );
}

function NodeDetails({ run, node }: { run: Run; node: GraphNode }): VNode {
  const tensors = (names: string[]): VNode => {
    const items = names.filter(Boolean).map((name) => (
      <div key={name}>
        {run.rows.has(name) ? <NameLink to={{ kind: "tensor", name }} /> : <span class="name">{name}</span>}{" "}
        <span class="help shape">{format.shape(run.rows.get(name)?.shape ?? run.constants.get(name))}</span>
      </div>
    ));
    return <Few id="operands" items={items} most={6} />;
  };
  return (
    <section>
      <h3>Source node</h3>
      <Facts
        facts={[
          ["Operator", node.op],
          ["Inputs", tensors(node.inputs)],
          ["Outputs", tensors(node.outputs)],
          [
            "MACs",
            node.macs_unknown ? "unknown" : unlessZero(node.macs, format.compact),
            "Multiply-accumulate operations in one inference.",
          ],
          ["Parameters", unlessZero(node.parameters, format.compact)],
          ...Object.entries(node.attributes ?? {}),
        ]}
      />
    </section>
  );
}

export function timingText(timing: Timing): string {
  return [
    timing.time_us != null &&
      format.duration(timing.time_us) + (timing.spread_us ? ` ± ${format.duration(timing.spread_us)}` : ""),
    timing.cycles != null && `${format.count(timing.cycles)} cycles`,
    timing.share != null && `${format.percent(timing.share)} of all layers`,
    unlessZero(timing.conversion_us) && `${format.duration(timing.conversion_us)} of it converting`,
  ]
    .filter(Boolean)
    .join(", ");
}

function LayerDetails({ run, layer }: { run: Run; layer: Layer }): VNode {
  return (
    <section>
      <h3>
        Target layer <PlacementBadge placement={layer.placement} />
      </h3>
      {layer.reason && <p class="doubt">{layer.reason}</p>}
      <Facts
        facts={[
          [
            "Name",
            <span key="name" class="name">
              {layer.name}
            </span>,
          ],
          ["Type", layer.type],
          ["Number", layer.id],
          ["Subgraph", layer.subgraph],
          ["Source nodes", links("node", layer.nodes), "The nodes of the float model that are fused into this layer."],
          [
            "Reads",
            links(
              "layer",
              layerInputs(run, layer).map(({ name }) => name),
            ),
          ],
          ["Shape", format.shape(layer.shape)],
          ["Bits", layer.bits],
          ["Encoding", layer.encoding && format.encoding(layer.encoding)],
          ["MACs", unlessZero(layer.macs, format.compact)],
          ["Parameters", unlessZero(layer.parameters, format.compact)],
          ...layer.times.map(
            (timing): Fact => [
              timing.side === "reference" ? "Time in float" : "Time",
              `${timingText(timing)} (${clockOf(timing).origin})`,
              clockOf(timing).meaning,
            ],
          ),
          [
            "Over roofline",
            layer.over_roofline != null &&
              `${format.number(layer.over_roofline, 3)} times, far more than the other layers`,
          ],
          ...Object.entries(layer.attributes ?? {}),
        ]}
      />
    </section>
  );
}

/** `layerFirst` leads with the target's view of the place instead of the float model's. */
export function Details({ layerFirst = false }: { layerFirst?: boolean }): VNode {
  const { run, place, selection, tab } = useView();
  const { row, node, layer } = place;
  const finding = run.findingOf(row);
  const name = (layerFirst ? layer?.name : undefined) ?? node?.name ?? row?.name ?? layer?.name;
  const layerPart = layer && <LayerDetails run={run} layer={layer} />;
  return (
    <aside class="details" aria-label="Details">
      {name === undefined ? (
        <Missing>
          {selection
            ? `This run has no ${selection.kind} named ${selection.name}.`
            : "Click a node or a row to see its figures."}
        </Missing>
      ) : (
        <h2 class="name">{name}</h2>
      )}
      {finding && (
        <p class="doubt blamed">
          <Badge tone="bad">{format.causeText(finding.cause)}</Badge> <Prose text={finding.evidence} />
        </p>
      )}
      {row?.plots_at && tab === "summary" && <Link to={{ tab: "subgraphs" }}>Histograms and scatter plot →</Link>}
      <div class="parts">
        {layerFirst && layerPart}
        {row && <ErrorFigures row={row} />}
        {node && <NodeDetails run={run} node={node} />}
        {row && <TensorDetails run={run} row={row} />}
        {!layerFirst && layerPart}
      </div>
    </aside>
  );
}
