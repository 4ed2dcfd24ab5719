#include "backends/qualcomm/device_target.h"

#include <fmt/format.h>

#include <algorithm>

#include "backends/qualcomm/layers.h"
#include "backends/qualcomm/sdk_tools.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"

namespace layerscope::qualcomm {
namespace {

// The first samples are asked for again, for the plan and the diagnosis.
constexpr size_t cache_bytes = size_t{256} << 20;
constexpr size_t cached_samples = 32;
constexpr size_t timed_samples = 8;

// By content, as recurrent state can change a sample's inputs.
std::string cache_key(const Sample& sample) {
  std::vector<std::string_view> parts;
  for (const auto& [name, value] : sample.inputs) parts.push_back(value.bytes());
  return fmt::format("{} {}", sample.index, sha256(parts));
}

class DeviceTarget : public Target {
 public:
  DeviceTarget(std::shared_ptr<SnpeRunner> runner, const Graph& reference, ProfileSource profile)
      : runner_(std::move(runner)), profile_(std::move(profile)), info_(runner_->model().info()) {
    info_.notes = network().notes;
    info_.batch_size = runner_->batch_size();
    links_ = link_inputs(reference, network(), info_.notes);
    for (const NetTensor* tensor : network().activations()) {
      info_.tensors.push_back(as_target_tensor(*tensor, DType::f32));
    }
  }

  const TargetInfo& info() const override { return info_; }

  void prepare(std::span<const Sample> first_samples) override {
    if (first_samples.empty()) return;
    list_tensors(run(first_samples.first(std::min(first_samples.size(), info_.batch_size))).front());
  }

  std::vector<TensorMap> run(std::span<const Sample> samples) override {
    std::vector<TensorMap> results;
    for (size_t first = 0; first < samples.size() && results.size() == first; first += info_.batch_size) {
      run_batch(samples.subspan(first, std::min(info_.batch_size, samples.size() - first)), results);
    }
    if (results.empty() && failure_) fail_device("{}", *failure_);
    return results;
  }

  std::vector<TensorMap> run_deployed(std::span<const Sample> samples) override {
    std::vector<TensorMap> results;
    for (size_t first = 0; first < samples.size() && !failure_; first += info_.batch_size) {
      RunOutcome outcome =
          runner_->run(links_, samples.subspan(first, std::min(info_.batch_size, samples.size() - first)), false);
      failure_ = outcome.failure;
      if (failure_) fail_device("in the plain run, without --debug: {}", *failure_);
      std::ranges::move(outcome.samples, std::back_inserter(results));
    }
    return results;
  }

  Deployment deployment(const DeploymentRequest& request) override {
    Deployment deployment = describe_layers(network(), measure(request), request);
    deployment.device = runner_->device();
    return deployment;
  }

 private:
  const Network& network() const { return runner_->model().network(); }

  // Appends results up to the first sample that the device did not finish.
  void run_batch(std::span<const Sample> samples, std::vector<TensorMap>& results) {
    std::vector<std::string> keys;
    std::vector<Sample> wanted;
    for (const Sample& sample : samples) {
      keys.push_back(cache_key(sample));
      if (!cache_.contains(keys.back())) wanted.push_back(sample);
    }
    RunOutcome outcome;
    if (!wanted.empty() && !failure_) {
      outcome = runner_->run(links_, wanted, true);
      failure_ = outcome.failure;
    }
    size_t next = 0;
    for (size_t i = 0; i < samples.size(); ++i) {
      if (next == wanted.size() || wanted[next].index != samples[i].index) {
        results.push_back(cache_.at(keys[i]));
        continue;
      }
      if (next == outcome.samples.size()) return;
      results.push_back(std::move(outcome.samples[next++]));
      add_inputs(samples[i], results.back());
      remember(keys[i], results.back());
    }
  }

  // The runner does not dump the inputs after quantizing them, and their rounding would be charged to the first layer.
  void add_inputs(const Sample& sample, TensorMap& values) {
    for (const InputLink& link : links_) {
      if (values.contains(link.device.name)) continue;
      const Tensor fed = to_device_layout(link, sample.inputs.at(link.reference));
      values[link.device.name] = link.device.encoding ? round_trip(fed, *link.device.encoding) : fed;
      if (link.device.encoding) computed_inputs_.insert(link.device.name);
    }
  }

  void remember(const std::string& key, const TensorMap& values) {
    for (const auto& [name, value] : values) offered_bytes_ += value.bytes().size();
    if (cache_.empty() || (offered_bytes_ <= cache_bytes && cache_.size() < cached_samples)) cache_[key] = values;
  }

  // The device fuses some of the DLC's tensors away, and may add others.
  void list_tensors(const TensorMap& dumped) {
    std::vector<std::string> absent;
    std::erase_if(info_.tensors, [&](const TargetTensor& tensor) {
      if (!dumped.contains(tensor.name)) absent.push_back(tensor.name);
      return !dumped.contains(tensor.name);
    });
    for (TargetTensor& tensor : info_.tensors) {
      for (const InputLink& link : links_) {
        if (link.device.name != tensor.name) continue;
        tensor.permutation = link.device.to_source;
        tensor.aliases = {link.reference};
      }
    }
    for (const auto& [name, value] : dumped) {
      if (network().find(name) == nullptr) info_.tensors.push_back({.name = name, .dtype = DType::f32});
    }
    if (!absent.empty()) {
      info_.notes.gap("The device wrote no dump of {}, which the DLC lists.", list_some(absent));
    }
    if (!computed_inputs_.empty()) {
      info_.notes.gap(
          "The device does not dump its inputs, so the rounding of {} was computed here "
          "from the DLC's encodings.",
          list_some({computed_inputs_.begin(), computed_inputs_.end()}));
    }
  }

  Profile measure(const DeploymentRequest& request) {
    if (!request.timing || request.samples == nullptr || failure_) return {};
    if (!find_program(snpe_log_viewer)) {
      return {.notes = {NoteKind::gap, fmt::format("There are no times, as {} is not on PATH.", snpe_log_viewer)}};
    }
    Progress silent;
    Progress& progress = request.progress != nullptr ? *request.progress : silent;
    if (profile_) return profile_(links_, *request.samples, progress);
    return runner_->time(links_, *request.samples, std::min(request.samples->size(), timed_samples), progress);
  }

  std::shared_ptr<SnpeRunner> runner_;
  ProfileSource profile_;
  TargetInfo info_;
  std::vector<InputLink> links_;
  std::optional<std::string> failure_;  // After one, the device is left alone.
  std::map<std::string, TensorMap> cache_;
  size_t offered_bytes_ = 0;
  std::set<std::string> computed_inputs_;
};

}  // namespace

std::shared_ptr<Target> open_device_target(std::shared_ptr<SnpeRunner> runner, const Graph& reference,
                                           ProfileSource profile) {
  return std::make_shared<DeviceTarget>(std::move(runner), reference, std::move(profile));
}

}  // namespace layerscope::qualcomm
