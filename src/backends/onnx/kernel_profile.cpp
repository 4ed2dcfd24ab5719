#include "backends/onnx/kernel_profile.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "base/json.h"
#include "base/text.h"
#include "formats/onnx/onnx_file.h"
#include "model/bodies.h"
#include "model/topology.h"
#include "runtime/pieces.h"

namespace layerscope {
namespace {

constexpr double time_budget_us = 30'000;
constexpr size_t fewest_runs = 3;
constexpr size_t most_runs = 30;
// The profile takes about a kilobyte for each event, and ONNX Runtime stops recording at a million.
constexpr size_t most_events = 20'000;
// Where the profiler adds less than this share to a run, the total needs no runs of its own.
constexpr double profiler_us_per_kernel = 4;
constexpr double unnoticed_share = 0.02;

double timed_run(const Session& session, const TensorMap& inputs, TensorMap* outputs = nullptr) {
  const auto start = std::chrono::steady_clock::now();
  TensorMap results = session.run(inputs);
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  if (outputs != nullptr) outputs->merge(results);
  return time.count();
}

std::vector<Kernel> read_kernels(const Path& file, size_t runs) {
  constexpr std::string_view suffix = "_kernel_time";
  std::vector<Kernel> kernels;
  std::unordered_map<std::string, size_t> places;
  size_t run = 0;  // A run's own event follows its nodes'.
  for (const Json& event : parse_json(read_file(file), file.string())) {
    const std::string name = event.value("name", "");
    run += name == "model_run" ? 1 : 0;
    if (!name.ends_with(suffix) || run == 0 || run > runs) continue;
    const auto [place, is_new] = places.emplace(name, kernels.size());
    if (is_new) {
      kernels.push_back({.name = name.substr(0, name.size() - suffix.size()),
                         .op = event["args"].value("op_name", ""),
                         .times_us = std::vector<double>(runs)});
    }
    kernels[place->second].times_us[run - 1] += event.value("dur", 0.0);
  }
  return kernels;
}

bool converts(const std::string& op) { return op.ends_with("uantizeLinear") || op == "Cast"; }

// Joins the optimised graph's nodes to the model's, whose names and tensors fusion only partly keeps.
class SourceFinder {
 public:
  SourceFinder(const Graph& model, const Graph& optimized) : model_(model), optimized_(optimized) {
    for (const Node& node : model.nodes) model_nodes_[node.name] = &node;
    for (const Node& node : optimized.nodes) optimized_nodes_[node.name] = &node;
  }

  bool is_at_top_level(const Kernel& kernel) const { return optimized_nodes_.contains(kernel.name); }

  void resolve(Kernel& kernel) const {
    const auto found = optimized_nodes_.find(kernel.name);
    kernel.is_conversion = converts(kernel.op);
    if (found == optimized_nodes_.end()) {
      kernel.source = by_name(kernel.name, kernel.op);
      return;
    }
    const Node* host = kernel.is_conversion ? served_by(*found->second) : found->second;
    kernel.source = source_of(*host);
    if (kernel.source == nullptr && kernel.is_conversion) kernel.source = source_of(*found->second);
  }

 private:
  const Node* source_of(const Node& node) const {
    if (const Node* named = by_name(node.name, node.op)) return named;
    // A Transpose or Reorder of the runtime's own may end in one of the model's tensors.
    if (changes_layout(node.op)) return nullptr;
    if (const Node* last = model_.producer(node.outputs.front())) return head_of_group(last, node.op);
    for (const Node* reader : model_.consumers(node.input(0))) {
      if (node.op.ends_with(reader->op)) return reader;
    }
    return nullptr;
  }

  // Fusions add endings such as "_token_3", "/MatMulAddFusion" or "_nchwc" to a node's or a tensor's name.
  const Node* by_name(std::string name, const std::string& op) const {
    if (changes_layout(op)) return model_nodes_.contains(name) ? model_nodes_.at(name) : nullptr;
    constexpr int most_endings = 5;
    if (name.starts_with("fused ")) name.erase(0, name.find(' ') + 1);
    const bool named_after_tensor = name.find("_nchwc") != std::string::npos;
    for (int ending = 0; ending <= most_endings && !name.empty(); ++ending) {
      if (const Node* last = named_after_tensor ? model_.producer(name) : nullptr) return head_of_group(last, op);
      if (model_nodes_.contains(name)) return head_of_group(model_nodes_.at(name), op);
      const size_t cut = name.find_last_of("_/");
      name.resize(cut == std::string::npos ? 0 : cut);
    }
    return nullptr;
  }

  // From the last node of a fused group, back to the one that gives the kernel its type.
  const Node* head_of_group(const Node* last, const std::string& op) const {
    constexpr int longest_group = 4;
    const Node* node = last;
    for (int step = 0; step <= longest_group && node != nullptr; ++step) {
      if (op.ends_with(node->op)) return node;
      node = model_.producer(node->input(model_.is_constant(node->input(0)) ? 1 : 0));
    }
    return last;
  }

  // The computing node next to a conversion, across layout work; null if the chain leaves the graph or converts again.
  const Node* neighbour(const Node& conversion, bool forward) const {
    for (const Node* node = &conversion;;) {
      const std::vector<const Node*>& readers = optimized_.consumers(node->outputs.front());
      node = !forward ? optimized_.producer(node->input(0)) : readers.empty() ? nullptr : readers.front();
      if (node == nullptr || converts(node->op)) return nullptr;
      if (source_of(*node) != nullptr) return node;
    }
  }

  // A conversion is charged to the integer kernel that needs it, else to the layer whose result it rounds.
  const Node* served_by(const Node& conversion) const {
    const bool feeds_integers = conversion.op != "DequantizeLinear";
    if (const Node* integer_kernel = neighbour(conversion, feeds_integers)) return integer_kernel;
    return &conversion;
  }

  Topology model_;
  Topology optimized_;
  std::unordered_map<std::string, const Node*> model_nodes_;
  std::unordered_map<std::string, const Node*> optimized_nodes_;
};

// Adds a piece's kernels and times to the profile, and its outputs to `values`. The first piece settles how many runs
// there are.
Session profile_piece(const ProfiledModel& model, const Graph& piece, TensorMap& values, KernelProfile& profile) {
  const TempFolder folder;
  // A graph with compiled partitions cannot be saved.
  const Path saved = model.provider ? Path() : folder.path() / "optimized.onnx";
  Session session(piece, {},
                  {.optimize = true,
                   .profile_prefix = folder.path() / "profile",
                   .optimized_model = saved,
                   .provider = model.provider});
  const double cold_us = timed_run(session, values, &values);
  if (profile.totals_us.empty()) {
    const double whole_us = std::max(cold_us, 1.0) * static_cast<double>(profile.pieces);
    const size_t affordable =
        std::min(static_cast<size_t>(time_budget_us / whole_us), most_events / (model.graph->nodes.size() + 2));
    profile.totals_us.resize(std::clamp(affordable, fewest_runs, most_runs));
  }
  std::vector<double> times_us(profile.totals_us.size());
  const auto time_runs = [&] { std::ranges::generate(times_us, [&] { return timed_run(session, values); }); };
  time_runs();
  const Path events = session.end_profiling();
  if (events.empty()) return session;
  std::vector<Kernel> kernels = read_kernels(events, times_us.size());
  if (static_cast<double>(kernels.size()) * profiler_us_per_kernel > unnoticed_share * std::ranges::min(times_us))
    time_runs();
  std::ranges::transform(profile.totals_us, times_us, profile.totals_us.begin(), std::plus());

  const Graph optimized = saved.empty() ? Graph() : load_onnx(saved);
  const SourceFinder finder(piece, optimized);
  const bool has_bodies = !bodies_in(optimized).empty();
  for (Kernel& kernel : kernels) {
    // The time of an If, Loop or Scan holds that of the kernels inside it.
    if (has_bodies && !finder.is_at_top_level(kernel)) continue;
    finder.resolve(kernel);
    profile.kernels.push_back(std::move(kernel));
  }
  return session;
}

}  // namespace

KernelProfile profile_kernels(const ProfiledModel& model) {
  std::unordered_map<std::string, const Node*> nodes;
  for (const Node& node : model.graph->nodes) nodes[node.name] = &node;
  KernelProfile profile;
  TensorMap values = model.inputs;
  const auto run = [&](const Graph& piece, size_t count) {
    profile.pieces = count;
    const auto known = std::ssize(profile.kernels);
    Session session = profile_piece(model, piece, values, profile);
    if (count == 1) profile.session = std::move(session);
    // So far they point into the piece.
    for (Kernel& kernel : std::span(profile.kernels).subspan(known)) {
      const auto source = kernel.source == nullptr ? nodes.end() : nodes.find(kernel.source->name);
      kernel.source = source == nodes.end() ? nullptr : source->second;
    }
  };
  if (model.provider) {
    run(*model.graph, 1);
  } else {
    run_fused_pieces(*model.graph, {&values, 1}, run);
  }
  if (profile.kernels.empty()) profile.totals_us.clear();
  return profile;
}

}  // namespace layerscope
