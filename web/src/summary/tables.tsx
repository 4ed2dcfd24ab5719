// The summary's smaller tables.
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { compact, count, fixed, none, shape } from "../data/format";
import { cosine, maxError, sqnr, top1Metrics } from "../data/metrics";
import type { Figure, GraphNode, Layer, Stage, TensorRow } from "../data/result";
import { counted, macsText, sumOf } from "../data/size";
import { filled, macsColumn, metricColumn, nameColumn, numberColumn, StatusBadges } from "../ui/columns";
import { Few, Folded, NameLink } from "../ui/controls";
import { Badge, Card, type Fact, Facts } from "../ui/parts";
import { type Column, Table } from "../ui/Table";
import { select, useView } from "../view";

interface End {
  role: string;
  row: TensorRow;
}

const endColumns: Column<End>[] = [
  nameColumn("Name", ({ row }) => row.name),
  { label: "Role", value: ({ role }) => role },
  { label: "Shape", value: ({ row }) => shape(row.shape) },
  { label: "Type", value: ({ row }) => [row.dtype, row.encoding?.dtype].filter(Boolean).join(" → ") },
  ...[sqnr, cosine, maxError, ...top1Metrics].map((metric) => metricColumn(metric, ({ row }: End) => row)),
  {
    label: "Status",
    value: ({ row }) => [row.status, ...row.flags].join(" "),
    show: ({ row }) => <StatusBadges row={row} />,
  },
];

export function InputsAndOutputs(): VNode | null {
  const { run, place } = useView();
  const ends = useMemo(() => {
    const { inputs, outputs } = run.result;
    return [...inputs.map((row) => ({ role: "input", row })), ...outputs.map((row) => ({ role: "output", row }))];
  }, [run]);
  if (ends.length === 0) return null;
  return (
    <Card title="Inputs and outputs">
      <Table
        id="ends"
        items={ends}
        columns={filled(endColumns, ends)}
        rows={8}
        isSelected={({ row }) => row.name === place.row?.name}
        onPick={({ row }) => select({ kind: "tensor", name: row.name })}
      />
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
    { label: "Kind", value: (stage) => stage.kind },
    numberColumn("Against float (dB)", (stage) => (stage.identical ? Infinity : stage.sqnr_db), fixed),
    numberColumn(
      "Against the stage before (dB)",
      (stage) => (stage.previous_identical ? Infinity : stage.previous_sqnr_db),
      fixed,
    ),
    {
      label: "Verdict",
      value: (stage) => (stage.name === diagnosis?.first_bad_stage ? "first bad stage" : ""),
    },
  ];
  return (
    <Card
      title="Stages"
      help="The outputs' SQNR after each conversion step. The rest of the report describes the last."
    >
      <Table id="stages" items={stages} columns={filled(columns, stages)} />
    </Card>
  );
}

/** For results whose speed findings do not list them. */
export function Fallbacks(): VNode | null {
  const { layers, acceleration, speed_findings } = useView().run.result;
  if (speed_findings?.some(({ cause }) => cause === "fallback")) return null;
  const byReason = new Map<string, Layer[]>();
  for (const layer of acceleration ? layers.filter(({ placement }) => placement === "cpu") : []) {
    const reason = layer.reason ?? "The target gives no reason.";
    if (!byReason.get(reason)?.push(layer)) byReason.set(reason, [layer]);
  }
  if (byReason.size === 0) return null;
  const groups = [...byReason].map(([reason, refused], at) => (
    <div key={reason} class="fallback">
      <p>
        <Badge tone="warn">
          {refused.length} × {[...new Set(refused.map(({ type }) => type))].join(", ")}
        </Badge>{" "}
        {reason}
      </p>
      <p class="spaced">
        <Few
          id={`fallback${at}`}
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
      <Few id="fallbacks" items={groups} most={4} />
    </Card>
  );
}

type OperatorUse = [op: string, nodes: GraphNode[]];

export function Operators(): VNode | null {
  const { run } = useView();
  const { uses, columns } = useMemo(() => {
    const uses = [...Map.groupBy(run.result.graph.nodes, ({ op }) => op)].sort(([, a], [, b]) => b.length - a.length);
    const onCpu = (node: GraphNode): boolean => run.placeOfNode(node).layer?.placement === "cpu";
    const macsOf = ([, nodes]: OperatorUse): Figure => sumOf(nodes, (node) => node.macs);
    const columns: Column<OperatorUse>[] = [
      { label: "Operator", value: ([op]) => op },
      numberColumn("Nodes", ([, nodes]) => nodes.length, count),
      numberColumn("On CPU", ([, nodes]) => (run.result.acceleration ? nodes.filter(onCpu).length : null), count),
      {
        ...macsColumn(macsOf),
        show: (use) => macsText(macsOf(use), use[1]) ?? (use[1].some((node) => node.macs_unknown) ? "unknown" : none),
      },
      numberColumn("Parameters", ([, nodes]) => counted(sumOf(nodes, (node) => node.parameters)), compact),
    ];
    return { uses, columns: filled(columns, uses) };
  }, [run]);
  if (uses.length === 0) return null;
  return (
    <Card title="Operators">
      <Table id="operators" items={uses} columns={columns} rows={8} />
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
        <Folded id="options" title="Options">
          <Facts facts={options} />
        </Folded>
      )}
    </Card>
  );
}
