import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { encodingRange } from "../data/encoding";
import { decibels, fixed, number, words } from "../data/format";
import { loadPlots } from "../data/load";
import type { Curve, Plots, TensorRow } from "../data/result";
import { isMeasured, type Place, type Run } from "../data/run";
import { useView } from "../state";
import { Chart } from "../ui/Chart";
import { Badge, Card, Missing, NameLink } from "../ui/parts";
import type { Plot } from "../ui/plot";
import { sampleName } from "./Details";
import { curvePlot, histogramPlot, rSquared, scatterPlot } from "./plots";

interface Panel {
  title: string;
  help: string;
  plot?: Plot;
  whyMissing: string;
}

function panelsOf(run: Run, row: TensorRow, { histogram, scatter, by_channel, by_sample }: Plots): Panel[] {
  const limits = encodingRange(row.encoding);
  const curve = (data: Curve | undefined, noun: string): Plot | undefined =>
    data?.sqnr_db.some((value) => value != null) ? curvePlot(data, noun) : undefined;
  const pooling = (data?: Curve): string => (data && data.group > 1 ? ` Each point pools ${data.group}.` : "");
  const undefinedSqnr =
    row.status === "identical" ? "The two sides are identical, so there is no error to plot." : undefined;
  const { worst_channel: channel, worst_sample: sample } = row;
  const fit = scatter && rSquared(scatter);
  return [
    {
      title: "Histograms",
      help: limits
        ? `On shared bins. Dashed: the encoding's range, ${number(limits[0])} to ${number(limits[1])}.`
        : "On shared bins. The tensor has no known encoding range.",
      plot: histogram?.reference.length ? histogramPlot(histogram, row) : undefined,
      whyMissing: "The tensor has no finite values to count.",
    },
    {
      title: "Quantized against float",
      help: `Some elements, the worst among them. Dashed: y = x${fit == null ? "" : `, with R² ${fixed(fit, 5)} for these points`}. Flat ends mean clipping.`,
      plot: scatter?.reference.length ? scatterPlot(scatter) : undefined,
      whyMissing: "The tensor has no finite values to plot.",
    },
    {
      title: "Error by channel",
      help: `Low points are channels that suffer most.${pooling(by_channel)}${channel ? ` Worst: ${channel.index}, ${decibels(channel.sqnr_db)}.` : ""}`,
      plot: curve(by_channel, "Channel"),
      whyMissing: undefinedSqnr ?? "The tensor has no channel axis with a defined SQNR.",
    },
    {
      title: "Error by sample",
      help: `Low points are inputs that suffer most.${pooling(by_sample)}${sample ? ` Worst: ${sampleName(run, sample.index)}, ${decibels(sample.sqnr_db)}.` : ""}`,
      plot: curve(by_sample, "Sample"),
      whyMissing:
        undefinedSqnr ??
        "No SQNR was kept for single samples. Weights have none; for other tensors, give more samples with --input.",
    },
  ];
}

function WhyNoPlots({ run, place: { row, layer } }: { run: Run; place: Place }): VNode {
  if (!run.result.samples && !row) return <NoSamples />;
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
        This result holds the tensor's figures but none of its values. Run layerscope inspect with --input to get them.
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

export function NoSamples(): VNode {
  return (
    <Missing>
      No samples were compared, so there are no accuracy figures. To get them, run{" "}
      <code>layerscope inspect MODEL.onnx TARGET --input DATA</code>.
    </Missing>
  );
}

/** The selected tensor's distributions. Their data is unpacked only now. */
export function TensorPlots(): VNode {
  const { run, place } = useView();
  const { row } = place;
  const [panels, setPanels] = useState<Panel[] | Error>([]);
  useEffect(() => {
    let wanted = true;
    if (row?.plots_at) {
      loadPlots(run.index, row)
        .then((plots) => wanted && setPanels(panelsOf(run, row, plots)))
        .catch((error: Error) => setPanels(error));
    }
    return () => {
      wanted = false;
    };
  }, [run, row]);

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
        {run.findingOf(row) && <Badge tone="bad">{words(run.findingOf(row)?.cause ?? "")}</Badge>}
        {row.flags.includes("non_finite") && <Badge tone="warn">NaN and Inf are left out of these plots</Badge>}
        {row.flags.includes("mask") && <Badge tone="warn">masked elements are left out</Badge>}
      </h2>
      {panels.map(({ title, help, plot, whyMissing }) => (
        <Card key={title} title={title} help={plot && help}>
          {plot ? <Chart plot={plot} height={200} /> : <Missing>{whyMissing}</Missing>}
        </Card>
      ))}
    </div>
  );
}
