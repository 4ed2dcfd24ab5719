import type { VNode } from "preact";
import { encodingRange } from "../data/encoding";
import { causeText, decibels, fixed, number, words } from "../data/format";
import { whyNoAccuracy, whyNoSampleCurve } from "../data/hints";
import { loadPlots } from "../data/load";
import type { Curve, Histogram, Plots, TensorRow } from "../data/result";
import { isMeasured, type Place, type Run } from "../data/run";
import { Chart } from "../ui/Chart";
import { NameLink } from "../ui/controls";
import { Hint } from "../ui/Prose";
import { Badge, Card, Missing } from "../ui/parts";
import type { Plot } from "../ui/plot";
import { useView } from "../view";
import { sampleName } from "./Details";
import { overflowOf, plotTitles, rSquared, tensorPlot } from "./plots";
import { useLoaded } from "./useLoaded";

interface Panel {
  kind: keyof Plots;
  help: string;
  plot?: Plot;
  whyMissing: string;
}

function histogramHelp(row: TensorRow, histogram?: Histogram): string {
  const limits = encodingRange(row.encoding);
  const { below, above } = histogram ? overflowOf(histogram, row) : {};
  return [
    limits
      ? `The encoding's range is ${number(limits[0])} to ${number(limits[1])}.`
      : "The tensor has no known encoding range.",
    below !== undefined && `The first bin holds all values down to ${number(below)}.`,
    above !== undefined && `The last bin holds all values up to ${number(above)}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

function panelsOf(run: Run, row: TensorRow, plots: Plots): Panel[] {
  const pooling = (data?: Curve): string => (data && data.group > 1 ? ` Each point pools ${data.group}.` : "");
  const noError = row.status === "identical" ? "The two sides are identical, so there is no error to plot." : undefined;
  const { worst_channel: channel, worst_sample: sample } = row;
  const fit = plots.scatter && rSquared(plots.scatter);
  const panels: Panel[] = [
    {
      kind: "histogram",
      help: histogramHelp(row, plots.histogram),
      whyMissing: "The tensor has no finite values to count.",
    },
    {
      kind: "scatter",
      help: `Some elements, the worst among them. Dashed: y = x${fit == null ? "" : `, with R² ${fixed(fit, 5)} for these points`}. Flat ends mean clipping.`,
      whyMissing: "The tensor has no finite values to plot.",
    },
    {
      kind: "by_channel",
      help: `The lowest channels suffer most.${pooling(plots.by_channel)}${channel ? ` Worst: ${channel.index}, ${decibels(channel.sqnr_db)}.` : ""}`,
      whyMissing: noError ?? "The tensor has no channel axis with a defined SQNR.",
    },
    {
      kind: "by_sample",
      help: `The lowest samples suffer most.${pooling(plots.by_sample)}${sample ? ` Worst: ${sampleName(run, sample.index)}, ${decibels(sample.sqnr_db)}.` : ""}`,
      whyMissing: noError ?? whyNoSampleCurve(row, run.isWeight(row)),
    },
  ];
  return panels.map((panel) => ({ ...panel, plot: tensorPlot(run, row, plots, panel.kind) }));
}

function WhyNoPlots({ run, place: { row, layer } }: { run: Run; place: Place }): VNode {
  if (!run.result.samples && !(row && isMeasured(row))) return <Hint text={whyNoAccuracy(run.result)} />;
  if (!row)
    return (
      <Missing>
        {layer
          ? "This layer ends in no tensor of the float model, so it has no values to compare."
          : "Select a layer to plot its values."}
      </Missing>
    );
  if (isMeasured(row))
    return (
      <Missing>
        The result holds this tensor's figures but no plots. It has none for integers, biases and other single rows of
        weights, values that do not vary, or inputs under --no-sample-data.
      </Missing>
    );
  const end = layer?.tensor && layer.tensor !== row.name ? layer.tensor : undefined;
  return (
    <Missing>
      This tensor is {words(row.status)}
      {row.reason ? `: ${row.reason.replace(/\.$/, "")}` : ""}.{" "}
      {end && (
        <>
          Its layer ends in <NameLink to={{ kind: "tensor", name: end }} />.
        </>
      )}
      {row.status === "unpaired" && " If the target has it under another name, pair the two with --map."}
    </Missing>
  );
}

/** The selected tensor's distributions. Their data is unpacked only now. */
export function TensorPlots(): VNode {
  const { run, place } = useView();
  const { row } = place;
  const panels = useLoaded(async () => (row ? panelsOf(run, row, await loadPlots(run.index, row)) : []), [run, row]);

  if (!row?.plots_at || panels instanceof Error) {
    return (
      <Card title="Values">
        {row?.plots_at ? (
          <Missing>The plots cannot be read: {String(panels)}. Rebuild the page with layerscope report.</Missing>
        ) : (
          <WhyNoPlots run={run} place={place} />
        )}
      </Card>
    );
  }
  return (
    <div class="halves">
      <h2 class="caption">
        Values of <span class="name">{row.name}</span>{" "}
        {run.findingOf(row) && <Badge tone="bad">{causeText(run.findingOf(row)?.cause ?? "")}</Badge>}
        {row.flags.includes("non_finite") && <Badge tone="warn">NaN and Inf are left out of these plots</Badge>}
        {row.flags.includes("mask") && <Badge tone="warn">masked elements are left out</Badge>}
      </h2>
      {panels?.map(({ kind, help, plot, whyMissing }) => (
        <Card key={kind} title={plotTitles[kind]} help={plot && help}>
          {plot ? <Chart id={kind} plot={plot} height={200} /> : <Missing>{whyMissing}</Missing>}
        </Card>
      ))}
    </div>
  );
}
