#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/io.h"
#include "base/notes.h"
#include "result/deployment.h"
#include "result/finding.h"
#include "result/repair.h"
#include "result/speed.h"
#include "result/task.h"

namespace layerscope {

LAYERSCOPE_ENUM(Status, unpaired, compared, identical, fused, not_comparable)
LAYERSCOPE_ENUM(PairedBy, structure, name, values, user)

// One tensor of the reference. In JSON, the figures are members of the row itself.
struct TensorRow : Figures {
  std::string name;
  std::optional<std::string> node;
  std::optional<std::string> op;
  Status status = Status::unpaired;
  std::optional<std::string> reason;
  std::optional<std::string> target;
  std::optional<PairedBy> paired_by;
  Figure confidence;                       // Of a pairing or a reading that had to be inferred: 0 to 1.
  std::vector<std::string> inferences;     // What was inferred, in words.
  std::optional<Permutation> permutation;  // Takes the target's axes to the reference's.
  std::optional<DType> dtype;
  std::optional<Shape> shape;        // In the first sample.
  std::optional<Encoding> encoding;  // The target's.
  Figure unpadded_sqnr_db;           // Of an output with padding, which its other figures take in.
  Figure own_sqnr_db;
  Figure impact_db;
  Figure top1_agreement;  // These three are for outputs that look like class scores.
  Figure reference_top1;  // Accuracy against the user's labels.
  Figure target_top1;
  LAYERSCOPE_FIELDS_AFTER(Figures, name, node, op, status, reason, target, paired_by, confidence, inferences,
                          permutation, dtype, shape, encoding, unpadded_sqnr_db, own_sqnr_db, impact_db, top1_agreement,
                          reference_top1, target_top1);
};

struct ModelFile {
  std::string role;  // "reference" or "target".
  std::string path;
  std::optional<std::string> sha256;
  LAYERSCOPE_FIELDS(role, path, sha256);
};

struct Run {
  std::string version;
  std::string command;
  std::map<std::string, std::string> options;
  std::vector<ModelFile> models;
  bool partial = false;
  bool simulated = false;
  std::optional<std::string> failure;  // Why the run is partial.
  LAYERSCOPE_FIELDS(version, command, options, models, partial, simulated, failure);
};

struct StageOutput {
  std::string name;
  Figure sqnr_db;
  Figure previous_sqnr_db;
  LAYERSCOPE_FIELDS(name, sqnr_db, previous_sqnr_db);
};

// One target. Its figures weigh the outputs equally, and are empty where the two sides are identical.
struct Stage {
  std::string name;
  std::string kind;
  Figure sqnr_db;           // Against the reference.
  Figure previous_sqnr_db;  // Against the stage before; for the first, the reference.
  bool identical = false;
  bool previous_identical = false;
  std::vector<StageOutput> outputs;
  LAYERSCOPE_FIELDS(name, kind, sqnr_db, previous_sqnr_db, identical, previous_identical, outputs);
};

// How many of the reference's computed tensors have each status. Constants are not counted.
struct Coverage {
  int64_t tensors = 0;
  int64_t compared = 0;  // With the identical ones.
  int64_t fused = 0;
  int64_t unpaired = 0;
  int64_t not_comparable = 0;
  int64_t unexamined_nodes = 0;  // Inside If, Loop and Scan bodies.
  Figure share;                  // Compared, of those not fused.
  LAYERSCOPE_FIELDS(tensors, compared, fused, unpaired, not_comparable, unexamined_nodes, share);
};

struct GraphNode {
  std::string name;  // Its id: the file's name, made unique. Layers and findings point at nodes by it.
  std::string op;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, std::string> attributes;
  int64_t macs = 0;
  int64_t parameters = 0;
  std::optional<Geometry> geometry;
  bool macs_unknown = false;  // Its sizes, or the passes through its bodies, are not known, so `macs` is 0.
  LAYERSCOPE_FIELDS(name, op, inputs, outputs, attributes, macs, parameters, geometry, macs_unknown);
};

// The reference, without the nodes that only make constants.
struct ModelGraph {
  std::vector<GraphNode> nodes;
  std::map<std::string, Shape> constants;
  int64_t macs = 0;
  int64_t parameters = 0;
  LAYERSCOPE_FIELDS(nodes, constants, macs, parameters);
};

// Finds the nodes that a layer stands for. The graph must outlive it.
class SourceNodes {
 public:
  explicit SourceNodes(const ModelGraph& graph);
  std::vector<const GraphNode*> of(const Layer& layer) const;

 private:
  std::map<std::string, const GraphNode*> by_name_;
};

// A condition that the user set.
struct Gate {
  std::string name;
  bool passed = false;
  std::string detail;
  LAYERSCOPE_FIELDS(name, passed, detail);
};

// All that a run found; `result.json` is this.
struct Result {
  int64_t format = 1;
  Run run;
  int64_t samples = 0;
  Notes notes;  // Doubts and guesses that concern the whole run.
  std::vector<TaskResult> tasks;
  std::optional<Diagnosis> diagnosis;
  std::vector<Finding> findings;
  std::vector<Rewrite> rewrites;
  std::vector<Gate> gates;
  std::optional<Repair> repair;
  Coverage coverage;
  std::vector<Stage> stages;
  std::vector<TensorRow> inputs;
  std::vector<TensorRow> outputs;
  std::vector<TensorRow> tensors;
  std::vector<TensorRow> weights;
  std::vector<std::string> unpaired_targets;        // The last target's tensors that no reference tensor took.
  std::map<std::string, std::string> sample_names;  // By index, for the samples that the result points at.
  ModelGraph graph;
  std::optional<std::string> device;
  bool generic_device = false;  // It stands for no real chip.
  std::optional<std::string> compiler;
  std::optional<std::string> declared_task;
  std::optional<Acceleration> acceleration;
  Figure float_mac_share;
  std::vector<Subgraph> subgraphs;
  std::vector<Layer> layers;
  std::vector<Timing> total_times;
  std::vector<SpeedFinding> speed_findings;
  std::optional<Speedup> speedup;
  LAYERSCOPE_FIELDS(format, run, samples, notes, tasks, diagnosis, findings, rewrites, gates, repair, coverage, stages,
                    inputs, outputs, tensors, weights, unpaired_targets, sample_names, graph, device, generic_device,
                    compiler, declared_task, acceleration, float_mac_share, subgraphs, layers, total_times,
                    speed_findings, speedup);
};

// The most trustworthy time of one side, "reference" or "target": measured, else the compiler's, else the roofline.
const Timing* best_timing(const std::vector<Timing>& times, std::string_view side);

std::string result_to_json(const Result& result);
Result result_from_json(std::string_view text, const std::string& origin);
// From a `result.json`, or the folder that holds one.
Result load_result(const Path& path);

}  // namespace layerscope
