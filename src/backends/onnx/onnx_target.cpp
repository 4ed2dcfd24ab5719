#include "backends/onnx/onnx_target.h"

#include <algorithm>

#include "backends/onnx/feeder.h"
#include "backends/onnx/layer_times.h"
#include "base/error.h"
#include "base/parallel.h"
#include "graph/onnx_file.h"
#include "graph/topology.h"
#include "runtime/evaluate.h"
#include "runtime/exact.h"
#include "runtime/session.h"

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
        folded_(fold_constants(*info_.graph)),
        feeder_(*info_.graph, reference_inputs),
        provider_(provider_from(settings)) {
    info_.notes.insert(info_.notes.end(), feeder_.notes().begin(), feeder_.notes().end());
    if (provider_) {
      info_.notes.push_back("the target's values come from " + provider_->library.filename().string() +
                            ", with its tensors tapped; taps can change what a provider fuses");
    }
  }

  const TargetInfo& info() const override { return info_; }

  void select(const std::vector<std::string>& tensors) override {
    if (!sessions_.empty() && tensors == selected_) return;
    sessions_.clear();
    selected_ = tensors;
    std::vector<std::string> on_cpu;
    std::vector<std::string> on_provider;
    for (const std::string& name : tensors) (provider_ && !is_synthetic(name) ? on_provider : on_cpu).push_back(name);
    if (!on_provider.empty()) sessions_.emplace_back(model_, on_provider, SessionOptions{.provider = provider_});
    if (on_cpu.empty() && !sessions_.empty()) return;
    // Folding drops the constants that only other constants were made from.
    const Topology topology(folded_);
    const bool folding_kept_all = std::ranges::all_of(on_cpu, [&](const std::string& name) {
      return topology.producer(name) != nullptr || topology.is_constant(name) || folded_.find_input(name) != nullptr;
    });
    sessions_.emplace_back(folding_kept_all ? folded_ : *info_.graph, on_cpu);
  }

  std::vector<TensorMap> run(std::span<const Sample> samples) override {
    if (sessions_.empty()) throw std::logic_error("an ONNX target ran before its tensors were selected");
    return run_all(sessions_, samples);
  }

  std::vector<TensorMap> run_deployed(std::span<const Sample> samples) override {
    try {
      const Session deployed(model_, {}, {.optimize = true, .provider = provider_});
      return run_all({&deployed, 1}, samples);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::input) throw;
      info_.notes.push_back(std::string("the target runs only with optimisations off. With them: ") + error.what());
      return {};
    }
  }

  Deployment deployment(const DeploymentRequest& request) override {
    if (request.reference == nullptr || request.samples == nullptr) return {};
    const TensorMap inputs = request.samples->load(0).inputs;
    return time_layers(request, inputs, {&model_, feeder_.feed(inputs), provider_});
  }

 private:
  std::vector<TensorMap> run_all(std::span<const Session> sessions, std::span<const Sample> samples) const {
    std::vector<TensorMap> results(samples.size());
    parallel_for(samples.size(), [&](size_t index) {
      const TensorMap inputs = feeder_.feed(samples[index].inputs);
      for (const Session& session : sessions) results[index].merge(session.run(inputs));
    });
    return results;
  }

  Graph model_;
  TargetInfo info_;
  Graph folded_;  // Dequantizing the weights once, not for every sample, is most of the speed.
  Feeder feeder_;
  std::optional<Provider> provider_;
  std::vector<std::string> selected_;
  std::vector<Session> sessions_;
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
                  {"provider-option", "K=V", "An option for that provider", true}},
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
            return std::vector{make_onnx_target(load_onnx(request.location), Path(request.location).filename().string(),
                                                request.settings, request.reference->inputs)};
          },
  };
}

}  // namespace layerscope
