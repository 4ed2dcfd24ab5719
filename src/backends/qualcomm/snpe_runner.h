#pragma once

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "backends/qualcomm/dlc_model.h"
#include "backends/qualcomm/input_layout.h"
#include "device/device_folder.h"

namespace layerscope::qualcomm {

struct RunnerOptions {
  DeviceOptions device;
  std::string runtime = "dsp";         // Or "gpu", "cpu".
  std::vector<std::string> arguments;  // More for snpe-net-run.
  std::optional<size_t> batch_size;    // Empty: as many samples as fit a fixed amount of disk.
};

// The float32 files of the samples that were finished, in order, by tensor name.
struct RunOutcome {
  std::vector<TensorMap> samples;
  std::optional<std::string> failure;  // Why the others were not.
};

// snpe-net-run on one device, with one model. Each run cleans up after itself.
class SnpeRunner {
 public:
  SnpeRunner(std::shared_ptr<const DlcModel> model, std::shared_ptr<Transport> transport, RunnerOptions options);

  const DlcModel& model() const { return *model_; }
  std::string device() const { return folder_.device(); }
  size_t batch_size() const;

  // With `every_layer`, a --debug run; otherwise the graph as deployed.
  RunOutcome run(const std::vector<InputLink>& links, std::span<const Sample> samples, bool every_layer);
  // Times the first `count` samples in plain runs with native buffers, each after one inference that warms up.
  Profile time(const std::vector<InputLink>& links, const SampleSource& samples, size_t count, Progress& progress);

 private:
  void send_inputs(const std::vector<InputLink>& links, std::span<const Sample> samples, bool native);
  ProcessResult execute(const std::vector<std::string>& mode, size_t results);
  std::string explain(const ProcessResult& result);
  std::optional<std::string> incomplete_file(const TensorMap& files, bool every_layer);

  std::shared_ptr<const DlcModel> model_;
  RunnerOptions options_;
  DeviceFolder folder_;
  bool has_model_ = false;
  std::set<std::string> subfolders_;                   // That the slashes in tensors' names call for in each result.
  std::map<bool, std::set<std::string>> whole_files_;  // What a good sample holds, by `every_layer`.
};

}  // namespace layerscope::qualcomm
