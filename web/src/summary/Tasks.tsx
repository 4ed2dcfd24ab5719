// Each task's metric, by class and by sample.
import type { VNode } from "preact";
import { count, countOf, fixed, number } from "../data/format";
import { type ClassResult, dropText, leadingTask, metricName, metricText, scoreText, type Task } from "../data/tasks";
import { numberColumn } from "../ui/columns";
import { Few } from "../ui/controls";
import { Card, type Fact, Facts, Tile } from "../ui/parts";
import { type Column, Table } from "../ui/Table";
import { useView } from "../view";
import { ChangedSamples } from "./ChangedSamples";

const detailLabels: Record<string, string> = {
  changed: "Samples whose class changed",
  reference_top5: "Top-5, float",
  target_top5: "Top-5, target",
  reference_map50: "mAP at IoU 0.5, float",
  target_map50: "mAP at IoU 0.5, target",
  boxes: "Confident boxes, float",
  lost: "Boxes lost",
  gained: "Boxes gained",
  moved: "Boxes moved",
  moved_pixels: "Mean move (pixels)",
  worst: "Worst sample",
  tokens: "Tokens",
  kl_divergence: "KL divergence (nats)",
  decisions: "Decisions",
  flipped: "Decisions flipped",
};

function headline(task: Task): string {
  const target = scoreText(task, task.target);
  return task.reference == null ? target : `${metricText(task, task.reference)} → ${target}`;
}

function uncertainty(task: Task): string {
  const { drop, interval } = task;
  const sign = task.reference != null && drop != null && drop < 0 ? -1 : 1;
  const ends = interval && [sign * interval.min, sign * interval.max].sort((a, b) => a - b);
  const range = ends && `95% interval ${ends.map((end) => metricText(task, end)).join(" to ")}`;
  const change = `A ${sign < 0 ? "gain" : "drop"} of ${dropText(task, sign * (drop ?? 0))}`;
  const loss = task.reference == null ? `${fixed(drop)}% of the decisions flip` : change;
  return [drop != null && loss, range].filter(Boolean).join("; ");
}

export function TaskTile(): VNode | null {
  const task = leadingTask(useView().run.result);
  if (task?.target == null) return null;

  return (
    <Tile label={metricName(task)} value={headline(task)}>
      {uncertainty(task)}
    </Tile>
  );
}

function classColumns({ kind }: Task): Column<ClassResult>[] {
  const loss = ({ reference, target }: ClassResult): number | null =>
    reference == null || target == null ? null : reference - target;
  const columns: Column<ClassResult>[] = [
    { label: "Class", value: (row) => row.name },
    numberColumn("Float", (row) => row.reference, fixed),
    numberColumn("Target", (row) => row.target, fixed),
    numberColumn("Drop", loss, fixed),
  ];
  if (kind !== "detect") return columns;
  return [
    ...columns,
    numberColumn("Lost", (row) => row.lost, count),
    numberColumn("Gained", (row) => row.gained, count),
    numberColumn("Moved", (row) => row.moved, count),
    numberColumn("Mean move (px)", (row) => row.moved_pixels, fixed),
  ];
}

function TaskCard({ id, task }: { id: string; task: Task }): VNode {
  const facts: Fact[] = [
    [task.metric, [headline(task), uncertainty(task)].filter(Boolean).join(". ")],
    ["Outputs", `${task.outputs.join(", ")}${task.kind === "custom" ? "" : `: ${task.reading}`}`],
    ...Object.entries(detailLabels)
      .filter(([key]) => key in task.details)
      .map(([key, label]): Fact => [label, number(task.details[key], 3)]),
  ];
  const truth = task.labelled ? "your labels" : "the float model's own answers";
  const help = [
    task.kind === "custom"
      ? `The mean over ${countOf(task.samples, "sample")}.`
      : `Against ${truth}, over ${countOf(task.samples, "sample")}.`,
    task.inferred && "The task was inferred; --task sets it.",
  ];
  return (
    <Card title={`Task: ${task.kind}`} help={help.filter(Boolean).join(" ")}>
      <div class="task">
        <Facts facts={facts} />
        <ChangedSamples task={task} />
        {task.classes.length > 0 && <Table id={id} items={task.classes} columns={classColumns(task)} rows={12} />}
      </div>
    </Card>
  );
}

export function Tasks(): VNode {
  const tasks = useView().run.result.tasks.filter(({ kind }) => kind !== "ignore");
  return (
    <Few
      id="tasks"
      most={2}
      items={tasks.map((task, at) => <TaskCard id={`task${at}`} key={task.kind + task.outputs.join()} task={task} />)}
    />
  );
}
