import { fixed, number } from "./format";
import type { Figure, Maybe, Result } from "./result";

/** In the pixels of the model's input. */
export interface Detection {
  left: number;
  top: number;
  right: number;
  bottom: number;
  score: number;
  label: number;
}

export interface SidePreview {
  picture?: Maybe<string>;
  overlay?: Maybe<string>;
  boxes?: Detection[];
}

export interface Preview {
  input?: Maybe<string>;
  height: number;
  width: number;
  reference: SidePreview;
  target: SidePreview;
}

export interface ChangedSample {
  index: number;
  name: string;
  description: string;
  preview?: Maybe<Preview>;
}

export interface ClassResult {
  label: number;
  name: string;
  reference?: Figure;
  target?: Figure;
  lost?: Figure;
  gained?: Figure;
  moved?: Figure;
  moved_pixels?: Figure;
}

export interface Task {
  kind: string;
  outputs: string[];
  metric: string;
  labelled: boolean;
  reference?: Figure;
  target?: Figure;
  drop?: Figure;
  interval?: Maybe<{ min: number; max: number }>;
  samples: number;
  inferred: boolean;
  reading: string;
  details: Record<string, number>;
  classes: ClassResult[];
  changed: ChangedSample[];
}

export function metricText({ kind }: Task, value: Figure): string {
  return kind === "custom" ? number(value) : fixed(value, kind === "embed" ? 2 : 1);
}

export function scoreText(task: Task, value: Figure): string {
  return metricText(task, value) + (task.kind === "signal" && value != null ? " dB" : "");
}

export function dropText(task: Task, drop: Figure): string {
  const unit = task.kind === "signal" && task.labelled ? " dB" : " points";
  return metricText(task, drop) + (task.kind === "custom" ? "" : unit);
}

/** What the drop is in: the metric, or the agreement of a signal's decisions where it has no labels. */
export function dropName(task: Task): string {
  return task.kind === "signal" && !task.labelled ? "agreement" : task.metric;
}

/** Beside the user's own metric, a guess does not count. */
export function judgedTasks({ tasks }: Result): Task[] {
  const hasCustom = tasks.some(({ kind }) => kind === "custom");
  return tasks.filter(({ kind, inferred }) => kind !== "ignore" && !(hasCustom && inferred));
}

/** The one that lost most, or else the first. */
export function leadingTask(result: Result): Task | undefined {
  const loss = (task: Task): number => task.drop ?? -Number.MAX_VALUE;
  return judgedTasks(result).toSorted((a, b) => loss(b) - loss(a))[0];
}

export function metricName(task: Task): string {
  return task.labelled || task.kind === "custom" ? task.metric : `${task.metric} against float`;
}

export function isIgnored({ tasks }: Result, output: string): boolean {
  return tasks.some(({ kind, outputs }) => kind === "ignore" && outputs.includes(output));
}
