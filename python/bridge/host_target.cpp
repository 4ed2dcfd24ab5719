#include "bridge/host_target.h"

#include <utility>
#include "base/json.h"

namespace layerscope::bridge {
namespace {

std::optional<Encoding> encoding_of(const HostTensor& given) {
  if (given.encoding.empty()) return std::nullopt;
  Encoding encoding;
  from_json(parse_json(given.encoding, given.name), encoding, given.name);
  return encoding;
}

class HostTarget final : public Target {
 public:
  HostTarget(const std::string& location, Host& host)
      : info_{.name = location, .kind = "callable", .path = location}, host_(&host) {}

  const TargetInfo& info() const override { return info_; }

  void prepare(std::span<const Sample> first_samples) override {
    if (first_samples.empty()) fail("target '{}' needs inputs to run on", info_.name);
    for (const HostTensor& given : host_->run_target(info_.path, first_samples.front().inputs)) {
      if (!given.tensor.is_numeric()) continue;
      encodings_[given.name] = encoding_of(given);
      info_.tensors.push_back({.name = given.name,
                               .dtype = given.tensor.dtype(),
                               .shape = given.tensor.shape(),
                               .encoding = encodings_[given.name]});
    }
    if (info_.tensors.empty()) fail("target '{}' returned no arrays of numbers", info_.name);
  }

  std::vector<TensorMap> run(std::span<const Sample> samples) override {
    std::vector<TensorMap> results;
    for (const Sample& sample : samples) {
      TensorMap& tensors = results.emplace_back();
      for (const HostTensor& given : host_->run_target(info_.path, sample.inputs)) {
        const auto known = encodings_.find(given.name);
        if (known == encodings_.end()) continue;
        if (known->second != encoding_of(given)) {
          fail("target '{}': the scale or zero point of '{}' changed at {}. Return such a tensor as real values",
               info_.name, given.name, sample.name);
        }
        tensors[given.name] = given.tensor;
      }
    }
    return results;
  }

  std::vector<TensorMap> run_deployed(std::span<const Sample> samples) override {
    std::vector<TensorMap> results;
    for (const Sample& sample : samples) {
      TensorMap& tensors = results.emplace_back();
      for (const HostTensor& given : host_->run_deployed(info_.path, sample.inputs)) tensors[given.name] = given.tensor;
      if (tensors.empty()) return {};
    }
    return results;
  }

  Deployment deployment(const DeploymentRequest& request) override {
    if (!request.timing || request.samples == nullptr) return {};
    const Json times = parse_json(host_->time_target(info_.path, request.samples->load(0).inputs), info_.name);
    Deployment deployment;
    from_json(times.at("layers"), deployment.layers, info_.name);
    from_json(times.at("totals"), deployment.totals, info_.name);
    for (Layer& layer : deployment.layers) {
      for (const std::string& tensor : std::exchange(layer.nodes, {})) {
        const auto region = request.regions.find(tensor);
        if (region == request.regions.end()) continue;
        layer.tensor = region->second.tensor;
        layer.nodes.insert(layer.nodes.end(), region->second.nodes.begin(), region->second.nodes.end());
      }
    }
    return deployment;
  }

 private:
  TargetInfo info_;
  Host* host_;
  std::map<std::string, std::optional<Encoding>> encodings_;
};

}  // namespace

std::shared_ptr<Target> make_host_target(const std::string& location, Host& host) {
  return std::make_shared<HostTarget>(location, host);
}

}  // namespace layerscope::bridge
