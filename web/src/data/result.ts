// The JSON form of src/result/*.h. Any figure may be null or missing, and enumerations may gain values.
import type { Task } from "./tasks";

export type Maybe<T> = T | null | undefined;
export type Figure = Maybe<number>;

export interface Encoding {
  dtype: string;
  scale?: number[];
  zero_point?: number[];
  axis?: number;
  block_size?: number;
}

export interface Histogram {
  low: number;
  high: number;
  reference: number[];
  target: number[];
}

export interface Scatter {
  reference: Figure[];
  target: Figure[];
}

export interface Curve {
  group: number;
  sqnr_db: Figure[];
}

export interface Plots {
  histogram?: Histogram;
  scatter?: Scatter;
  by_channel?: Curve;
  by_sample?: Curve;
}

export type MetricKey =
  | "sqnr_db"
  | "own_sqnr_db"
  | "impact_db"
  | "cosine"
  | "mse"
  | "max_abs_error"
  | "relative_euclidean"
  | "mean_abs_error"
  | "median_abs_error"
  | "mean_abs_percent_error"
  | "finite_sqnr_db"
  | "rms_error_steps"
  | "max_error_steps"
  | "clipped_share"
  | "top1_agreement"
  | "reference_top1"
  | "target_top1";

export interface TensorRow extends Partial<Record<MetricKey, Figure>> {
  unpadded_sqnr_db?: Figure;
  name: string;
  status: string;
  flags: string[];
  inferences: string[];
  node?: Maybe<string>;
  op?: Maybe<string>;
  reason?: Maybe<string>;
  target?: Maybe<string>;
  paired_by?: Maybe<string>;
  confidence?: Figure;
  permutation?: Maybe<number[]>;
  dtype?: Maybe<string>;
  shape?: Maybe<number[]>;
  encoding?: Maybe<Encoding>;
  samples?: Figure;
  elements?: Figure;
  mismatches?: Figure;
  masked?: Figure;
  non_finite_mismatches?: Figure;
  channel_axis?: Figure;
  shape_mismatches?: Figure;
  reference_non_finite?: Figure;
  target_non_finite?: Figure;
  reference_range?: Maybe<{ min: number; max: number }>;
  target_range?: Maybe<{ min: number; max: number }>;
  worst_sample?: Maybe<{ index: number; sqnr_db: Figure }>;
  worst_channel?: Maybe<{ index: number; sqnr_db: Figure }>;
  /** The block and index of its plots, which src/report/html.cpp stores apart. */
  plots_at?: [number, number];
}

export interface SpeedFinding {
  cause: string;
  layers?: string[];
  share?: Figure;
  source?: Maybe<string>;
  evidence?: string;
  advice?: string;
}

export interface Speedup {
  steps: { node: string; change: string; saved_us: number }[];
  before_us: number;
  after_us: number;
  cpu_layers_before: number;
  cpu_layers_after: number;
  sqnr_db?: Figure;
}

export interface Timing {
  source: string;
  side?: Maybe<string>;
  time_us?: Figure;
  cycles?: Figure;
  io_cycles?: Figure;
  kernel_cycles?: Figure;
  spread_us?: Figure;
  conversion_us?: Figure;
  share?: Figure;
  runs?: Figure;
  memory_bytes?: Maybe<Record<string, number>>;
  /** Timed on the computer that ran layerscope, and so not on a device. load.ts infers it for older results. */
  on_host?: boolean;
}

export interface Layer {
  name: string;
  nodes: string[];
  inputs: string[];
  times: Timing[];
  type?: Maybe<string>;
  id?: Figure;
  tensor?: Maybe<string>;
  placement?: Maybe<string>;
  subgraph?: Figure;
  reason?: Maybe<string>;
  shape?: Maybe<number[]>;
  encoding?: Maybe<Encoding>;
  bits?: Figure;
  macs?: Figure;
  parameters?: Figure;
  attributes?: Maybe<Record<string, string>>;
  over_roofline?: Figure;
}

export interface Subgraph {
  id: number;
  name?: string;
  bits?: Figure;
  layers?: Figure;
  macs?: Figure;
  input_bytes?: Figure;
  output_bytes?: Figure;
}

export interface GraphNode {
  name: string;
  op: string;
  inputs: string[];
  outputs: string[];
  attributes?: Maybe<Record<string, string>>;
  macs?: Figure;
  macs_unknown?: boolean;
  parameters?: Figure;
}

export interface Finding {
  cause: string;
  tensor?: Maybe<string>;
  node?: Maybe<string>;
  stage?: string;
  evidence?: string;
  advice?: string;
  cost_db?: Figure;
  consequences?: Maybe<string[]>;
  metric_cost?: Figure;
  impact_db?: Figure;
  pattern?: Maybe<string>;
  slice?: Maybe<string>;
  weight?: Maybe<string>;
  suggested_range?: Maybe<{ min: number; max: number }>;
  proof?: Maybe<{ edit: string; before_db?: Figure; after_db?: Figure }>;
}

export interface Rewrite {
  kind: string;
  stage?: string;
  evidence?: string;
}

export interface Stage {
  name: string;
  kind?: string;
  sqnr_db?: Figure;
  previous_sqnr_db?: Figure;
  identical?: boolean;
  previous_identical?: boolean;
}

export interface RepairPoint {
  label: string;
  cost: number;
  sqnr_db?: Figure;
  agreement?: Figure;
  identical?: boolean;
  int8_mac_share?: Figure;
  drop?: Figure;
  measured_cost?: Figure;
}

export interface Change {
  kind: string;
  tensor?: string;
  node?: string;
  description?: string;
  gain_db?: Figure;
  gain?: Figure;
  tensors?: string[];
  cost?: Figure;
}

export interface Repair {
  goal_met: boolean;
  min_sqnr_db?: Figure;
  min_agreement?: Figure;
  max_drop?: Figure;
  cost_unit: string;
  gain_unit?: string;
  before: RepairPoint;
  after: RepairPoint;
  changes?: Change[];
  curve?: RepairPoint[];
  verdict?: string;
  default_run?: Maybe<RepairPoint>;
  findings?: Finding[];
  evaluations?: Figure;
  budget_spent?: boolean;
  files?: string[];
}

export interface Result {
  /** What the comparison calls this run; src/report/html.cpp adds it. */
  label?: string;
  run: {
    version?: string;
    command?: string;
    options?: Record<string, string>;
    models?: { role: string; path: string; sha256?: Maybe<string> }[];
    partial?: boolean;
    simulated?: boolean;
    failure?: Maybe<string>;
  };
  samples?: Figure;
  notes: string[];
  diagnosis?: Maybe<{
    verdict: string;
    own_error_samples?: Figure;
    impact_samples?: Figure;
    first_bad_stage?: Maybe<string>;
  }>;
  tasks: Task[];
  findings: Finding[];
  rewrites?: Rewrite[];
  speed_findings?: SpeedFinding[];
  speedup?: Maybe<Speedup>;

  gates: { name: string; passed: boolean; detail?: string }[];
  repair?: Maybe<Repair>;
  coverage?: Maybe<
    Partial<
      Record<"tensors" | "compared" | "fused" | "unpaired" | "not_comparable" | "unexamined_nodes" | "share", Figure>
    >
  >;
  stages: Stage[];
  inputs: TensorRow[];
  outputs: TensorRow[];
  tensors: TensorRow[];
  weights: TensorRow[];
  unpaired_targets: string[];
  sample_names?: Maybe<Record<string, string>>;
  graph: { nodes: GraphNode[]; constants?: Maybe<Record<string, number[]>>; macs?: Figure; parameters?: Figure };
  device?: Maybe<string>;
  compiler?: Maybe<string>;
  declared_task?: Maybe<string>;
  acceleration?: Maybe<{ nodes: number; accelerated_nodes: number; mac_share?: Figure }>;
  float_mac_share?: Figure;
  subgraphs: Subgraph[];
  layers: Layer[];
  total_times: Timing[];
}
