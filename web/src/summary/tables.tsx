// The summary's smaller tables.
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { compact, count, fixed } from "../data/format";
import { metricsOf } from "../data/metrics";
import type { Layer, Stage, TensorRow } from "../data/result";
import { useView } from "../state";
import { metricColumn, nameColumn, numberColumn, StatusBadges, shapeColumn } from "../ui/columns";
import { Badge, Card, type Fact, Facts, Few, Missing, NameLink } from "../ui/parts";
import { type Column, Table } from "../ui/Table";

const endMetrics = ["sqnr_db", "cosine", "max_abs_error", "top1_agreement", "reference_top1", "target_top1"];

export function InputsAndOutputs(): VNode {
  const { run, select } = useView();
  const { inputs, outputs } = run.result;
  const rows = [...inputs, ...outputs];
  if (rows.length === 0)
    return (
      <Card title="Inputs and outputs">
        <Missing>
          This result does not list them. To see them, give <code>layerscope inspect</code> the float model before the
          target.
        </Missing>
      </Card>
    );
  const columns: Column<TensorRow>[] = [
    { label: "Role", width: 70, value: (row) => (inputs.includes(row) ? "input" : "output") },
    nameColumn("Name", (row) => row.name),
    shapeColumn,
    { label: "Type", width: 130, value: (row) => [row.dtype, row.encoding?.dtype].filter(Boolean).join(" → ") },
    { label: "Status", width: 180, value: (row) => row.status, show: (row) => <StatusBadges row={row} /> },
    ...metricsOf(rows)
      .filter(({ key }) => endMetrics.includes(key))
      .map((metric) => metricColumn(metric, (row: TensorRow) => row)),
  ];
  return (
    <Card title="Inputs and outputs">
      <Table items={rows} columns={columns} rows={8} onPick={(row) => select("tensor", row.name)} />
    </Card>
  );
}

export function Gates(): VNode | null {
  const { gates } = useView().run.result;
  if (gates.length === 0) return null;
  return (
    <Card title="Gates">
      {gates.map(({ name, passed, detail }) => (
        <p key={name}>
          <Badge tone={passed ? "good" : "bad"}>{passed ? "passed" : "failed"}</Badge> <b>{name}</b> {detail}
        </p>
      ))}
    </Card>
  );
}

export function Stages(): VNode | null {
  const { stages, diagnosis } = useView().run.result;
  if (stages.length < 2) return null;
  const columns: Column<Stage>[] = [
    nameColumn("Stage", (stage) => stage.name),
    { label: "Kind", width: 100, value: (stage) => stage.kind },
    numberColumn("Against float (dB)", (stage) => (stage.identical ? Infinity : stage.sqnr_db), fixed),
    numberColumn(
      "Against the stage before (dB)",
      (stage) => (stage.previous_identical ? Infinity : stage.previous_sqnr_db),
      fixed,
    ),
    {
      label: "Verdict",
      width: 140,
      value: (stage) => (stage.name === diagnosis?.first_bad_stage ? "first bad stage" : ""),
    },
  ];
  return (
    <Card
      title="Stages"
      help="The outputs' SQNR after each conversion step. The rest of the report describes the last."
    >
      <Table items={stages} columns={columns} />
    </Card>
  );
}

export function Fallbacks(): VNode | null {
  const { layers, acceleration } = useView().run.result;
  const byReason = new Map<string, Layer[]>();
  for (const layer of acceleration ? layers.filter(({ placement }) => placement === "cpu") : []) {
    const reason = layer.reason ?? "The target gives no reason.";
    if (!byReason.get(reason)?.push(layer)) byReason.set(reason, [layer]);
  }
  if (byReason.size === 0) return null;
  const groups = [...byReason].map(([reason, refused]) => (
    <div key={reason} class="fallback">
      <p>
        <Badge tone="warn">
          {refused.length} × {[...new Set(refused.map(({ type }) => type))].join(", ")}
        </Badge>{" "}
        {reason}
      </p>
      <p class="spaced">
        <Few
          most={4}
          items={refused.map(({ name }) => <NameLink key={name} to={{ kind: "layer", name }} tab="subgraphs" />)}
        />
      </p>
    </div>
  ));
  return (
    <Card
      title="Fallbacks to the CPU"
      help="Layers that the accelerator refuses, by reason. Each break between subgraphs also costs a transfer."
    >
      <Few items={groups} most={4} />
    </Card>
  );
}

interface OperatorUse {
  op: string;
  nodes: number;
  onCpu: number;
  macs: number;
  parameters: number;
}

export function Operators(): VNode | null {
  const { run } = useView();
  const uses = useMemo(() => {
    const byOp = new Map<string, OperatorUse>();
    for (const node of run.result.graph.nodes) {
      const use = byOp.get(node.op) ?? { op: node.op, nodes: 0, onCpu: 0, macs: 0, parameters: 0 };
      use.nodes += 1;
      use.onCpu += Number(run.placeOfNode(node).layer?.placement === "cpu");
      use.macs += node.macs ?? 0;
      use.parameters += node.parameters ?? 0;
      byOp.set(node.op, use);
    }
    return [...byOp.values()].sort((a, b) => b.nodes - a.nodes);
  }, [run]);
  if (uses.length === 0) return null;
  const columns: Column<OperatorUse>[] = [
    { label: "Operator", value: (use) => use.op },
    numberColumn("Nodes", (use) => use.nodes, count),
    ...(run.result.acceleration ? [numberColumn("On CPU", (use: OperatorUse) => use.onCpu, count)] : []),
    numberColumn("MACs", (use) => use.macs, compact, "Multiply-accumulate operations in one inference."),
    numberColumn("Parameters", (use) => use.parameters, compact),
  ];
  return (
    <Card title="Operators">
      <Table items={uses} columns={columns.filter((column) => uses.some((use) => column.value(use)))} rows={8} />
    </Card>
  );
}

export function Provenance(): VNode {
  const { run, stages } = useView().run.result;
  const models = (run.models ?? []).map(
    ({ role, path, sha256 }): Fact => [
      role,
      <div key={path} class="name">
        {path}
        {sha256 && (
          <div class="help" title={sha256}>
            SHA-256 {sha256.slice(0, 16)}…
          </div>
        )}
      </div>,
    ],
  );
  const options = Object.entries(run.options ?? {});
  return (
    <Card title="This run">
      <Facts
        facts={[
          ["program", `layerscope ${run.version ?? ""} ${run.command ?? ""}`],
          ...models,
          ["kind of target", stages.at(-1)?.kind],
        ]}
      />
      {options.length > 0 && (
        <details>
          <summary>Options</summary>
          <Facts facts={options} />
        </details>
      )}
    </Card>
  );
}
