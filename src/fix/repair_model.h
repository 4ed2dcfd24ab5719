#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/notes.h"
#include "fix/search.h"

namespace layerscope {

// Where the fixed model is to run.
enum class Destination {
  device,
  runtime,  // ONNX Runtime, as far as is known. Then it must hold there too, and is timed there.
};

struct RepairRequest {
  std::shared_ptr<const EditableModel> model;
  const Judge* search = nullptr;
  const Judge* held_out = nullptr;
  Accuracy search_start;  // Each judge's measure of the model.
  Accuracy held_out_start;
  Goal goal;
  Budget budget;
  RepairRules rules;
  Destination destination = Destination::device;
  bool timing = true;
  std::map<std::string, double> known_us;  // See CostModel.
  // The findings are about a device, and the model only simulates its encodings.
  bool findings_from_device = false;
  Progress* progress = nullptr;
};

struct RepairedModel {
  Graph graph;
  Graph inlined_graph;                   // As the samples run it.
  std::optional<Graph> seven_bit_graph;  // Offered where this CPU's kernels saturate.
  std::shared_ptr<const EditableModel> model;
  Edits raised;
  Repair repair;
  Notes notes;
};

// Searches on one set of samples, and reports on the other. The goal must hold for both together.
RepairedModel repair_model(const RepairRequest& request);

}  // namespace layerscope
