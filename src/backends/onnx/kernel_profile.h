#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/session.h"

namespace layerscope {

// A model as a user would run it, with one sample's inputs.
struct ProfiledModel {
  const Graph* graph = nullptr;
  TensorMap inputs;
  std::optional<Provider> provider;
};

// One node of the graph that ONNX Runtime really ran.
struct Kernel {
  std::string name;
  std::string op;
  // The model's node whose layer pays for it. Null for layout work that the runtime inserted, or if unknown.
  const Node* source = nullptr;
  bool is_conversion = false;
  std::vector<double> times_us;  // One for each run.
};

// True for the operators that ONNX Runtime inserts to change a layout.
inline bool changes_layout(const std::string& op) { return op == "Transpose" || op.starts_with("Reorder"); }

struct KernelProfile {
  std::vector<Kernel> kernels;
  std::vector<double> totals_us;   // Of whole runs.
  std::optional<Session> session;  // The one that ran them, if there was one piece.
  size_t pieces = 1;
};

// Runs the optimised, untapped model on one thread, and leaves out the first, cold run.
KernelProfile profile_kernels(const ProfiledModel& model);

}  // namespace layerscope
