#include "backends/onnx/onnx_target.h"

#include <algorithm>
#include <utility>

#include <mutex>
#include "backends/onnx/fed_samples.h"
#include "backends/onnx/feeder.h"
#include "backends/onnx/graph_target.h"
#include "backends/onnx/layer_times.h"
#include "backends/onnx/provider_placement.h"
#include "backends/onnx/provider_taps.h"
#include "base/error.h"
#include "base/parallel.h"
#include "formats/onnx/onnx_file.h"
#include "model/branches.h"
#include "model/topology.h"
#include "runtime/evaluate.h"
#include "runtime/exact.h"
#include "runtime/pieces.h"
#include "runtime/session.h"
#include "runtime/steady_branches.h"

namespace layerscope {
namespace {

std::optional<Provider> provider_from(const Settings& settings) {
  const std::optional<std::string> library = setting(settings, "provider-library");
  const std::vector<std::string> options = setting_list(settings, "provider-option");
  if (!library && !options.empty()) fail("--provider-option needs --provider-library");
  if (!library) return std::nullopt;
  Provider provider{.library = *library};
  for (const std::string& option : options) {
    const size_t equals = option.find('=');
    if (equals == std::string::npos) fail("--provider-option: found '{}', expected KEY=VALUE", option);
    provider.options[option.substr(0, equals)] = option.substr(equals + 1);
  }
  return provider;
}

// A conversion often leaves large tables as they were.
void share_equal_constants(Graph& model, const Graph& reference) {
  for (auto& [name, ours] : model.constants) {
    const Tensor* theirs = reference.find_constant(name);
    if (theirs != nullptr && is_copy_of(ours, *theirs)) ours = *theirs;
  }
}

Graph load_target(const TargetRequest& request) {
  Graph model = load_onnx(request.location);
  share_equal_constants(model, *request.reference);
  if (request.branches == Branches::kept || std::ranges::none_of(model.nodes, can_inline)) return model;
  const FedSamples fed(request.samples, Feeder(model, request.reference->inputs));
  return with_steady_branches(model, fed, request.state);
}

class OnnxTarget final : public Target {
 public:
  OnnxTarget(Graph model, std::string name, const Settings& settings, const std::vector<ValueInfo>& reference_inputs)
      : model_(std::move(model)),
        info_{.name = std::move(name),
              .kind = "onnx",
              .path = model_.origin,
              .sha256 = model_.sha256,
              .graph = std::make_shared<const Graph>(exact_form(model_)),
              .concurrent = true,
              .notes = model_.notes},
        folded_(fold_small_constants(*info_.graph)),
        feeder_(*info_.graph, reference_inputs),
        provider_(provider_from(settings)) {
    for (const auto& [tensor, value] : folded_.constants) {
      if (!info_.graph->constants.contains(tensor)) info_.computed_constants[tensor] = value;
    }
    info_.notes.add(feeder_.notes());
    if (provider_) {
      info_.on_provider = true;
      info_.notes.fact(
          "the target's values come from {}: its outputs from an untapped run, and the rest with taps, which can "
          "change what a provider fuses",
          provider_->library.filename().string());
    }
  }

  const TargetInfo& info() const override { return info_; }

  void select(const std::vector<std::string>& tensors) override {
    if ((session_ || provider_taps_) && tensors == selected_) return;
    selected_ = tensors;
    if (provider_) {
      provider_taps_.emplace(model_, *info_.graph, tensors, *provider_);
      return;
    }
    session_.reset();
    // Folding drops the constants that only other constants were made from.
    const Topology topology(folded_);
    const bool folding_kept_all = std::ranges::all_of(tensors, [&](const std::string& name) {
      return topology.producer(name) != nullptr || topology.is_constant(name) || folded_.find_input(name) != nullptr;
    });
    session_.emplace(folding_kept_all ? folded_ : *info_.graph, tensors);
  }

  std::vector<TensorMap> run(std::span<const Sample> samples) override {
    if (provider_taps_) return run_all(*provider_taps_, samples);
    if (!session_) throw std::logic_error("an ONNX target ran before its tensors were selected");
    return run_all(*session_, samples);
  }

  std::vector<TensorMap> run_deployed(std::span<const Sample> samples) override {
    try {
      std::unique_lock lock(deployed_mutex_);
      if (!deployed_ && provider_) deployed_ = Session(model_, {}, {.optimize = true, .provider = provider_});
      lock.unlock();
      return deployed_ ? run_all(*deployed_, samples) : run_fused(samples);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::input) throw;
      info_.notes.gap("the target runs only with optimisations off. With them: {}", error.what());
      return {};
    }
  }

  std::vector<TensorMap> run_cut(std::span<const Sample> samples, const std::string& tensor) override {
    return run_all(Session(model_, {tensor}, {.optimize = true, .provider = provider_}), samples);
  }

  Deployment deployment(const DeploymentRequest& request) override {
    if (request.reference == nullptr || request.samples == nullptr) return {};
    const TensorMap inputs = request.samples->load(0).inputs;
    Deployment deployment = time_layers(request, inputs, {&model_, feeder_.feed(inputs), provider_}, deployed_);
    if (provider_) add_provider_placement(deployment, request, model_, *provider_);
    return deployment;
  }

 private:
  std::vector<TensorMap> run_all(const auto& session, std::span<const Sample> samples) const {
    std::vector<TensorMap> results(samples.size());
    parallel_for(samples.size(), [&](size_t index) {
      results[index] = session.run(feeder_.feed(samples[index].inputs), samples[index].name);
    });
    return results;
  }

  std::vector<TensorMap> run_fused(std::span<const Sample> samples) const {
    std::vector<TensorMap> values;
    for (const Sample& sample : samples) values.push_back(feeder_.feed(sample.inputs));
    if (values.empty()) return values;
    run_fused_pieces(model_, values, [&](const Graph& piece, size_t /*count*/) {
      const Session session(piece, {}, {.optimize = true});
      parallel_for(values.size(), [&](size_t i) { values[i].merge(session.run(values[i], samples[i].name)); });
    });
    for (TensorMap& sample : values)
      std::erase_if(sample, [&](const auto& entry) { return !model_.is_output(entry.first); });
    return values;
  }

  Graph model_;
  TargetInfo info_;
  Graph folded_;  // Dequantizing the weights once, not for every sample, is most of the speed.
  Feeder feeder_;
  std::optional<Provider> provider_;
  std::vector<std::string> selected_;
  std::optional<Session> session_;
  std::optional<Session> deployed_;  // The timing leaves one.
  std::mutex deployed_mutex_;
  std::optional<ProviderTaps> provider_taps_;
};

}  // namespace

std::shared_ptr<Target> make_onnx_target(Graph model, std::string name, const Settings& settings,
                                         const std::vector<ValueInfo>& reference_inputs) {
  return std::make_shared<OnnxTarget>(std::move(model), std::move(name), settings, reference_inputs);
}

Backend onnx_backend() {
  return {
      .kind = "onnx",
      .options = {{"provider-library", "FILE", "Run an ONNX target on this ONNX Runtime plug-in provider"},
                  {"provider-option", "K=V", "An option for that provider"},
                  {.name = "custom-ops",
                   .value_name = "FILE",
                   .help = "A library with the models' custom ONNX Runtime operators",
                   .for_any_target = true}},
      .recognize =
          [](const TargetRequest& request) {
            if (looks_like_onnx(request.location)) return 2;
            std::error_code ignored;
            const bool is_file = std::filesystem::is_regular_file(request.location, ignored);
            return is_file && extension_of(request.location) == ".onnx" ? 1 : 0;
          },
      .open =
          [](const TargetRequest& request) {
            if (!request.reference) fail("{}: an ONNX target needs a reference model before it", request.location);
            return std::vector{make_onnx_target(load_target(request), model_target_name(request), request.settings,
                                                request.reference->inputs)};
          },
  };
}

}  // namespace layerscope
