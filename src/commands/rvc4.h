#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.h"
#include "base/progress.h"
#include "result/result.h"
#include "target/backend.h"

// Stands in for `modelconverter analyze` and `modelconverter visualize`.
namespace layerscope {

struct Rvc4Options {
  std::string device_ip;  // For ssh: [USER@]HOST[:PORT], as root by default.
  std::string device_id;  // For adb.
  std::string dlc_model_path;
  std::vector<std::string> image_dirs;  // {DIR}, or {NAME, DIR, NAME, DIR, ...}.
  std::optional<int64_t> image_subset;
  bool cycles = true;  // Whether the report on the outputs has times as well.
  std::string output;  // Empty for output/analysis/<the DLC's stem>.
  Settings settings;   // See `rvc4_option_specs`.
  LAYERSCOPE_FIELDS(device_ip, device_id, dlc_model_path, image_dirs, image_subset, cycles, output, settings);
};

std::vector<OptionSpec> rvc4_option_specs();

// Between calls it keeps nothing on the device.
class Rvc4Analyzer {
 public:
  // Connects, and reads the DLC.
  Rvc4Analyzer(const Rvc4Options& options, Progress& progress);
  Rvc4Analyzer(const Rvc4Analyzer&) = delete;
  Rvc4Analyzer& operator=(const Rvc4Analyzer&) = delete;
  ~Rvc4Analyzer();

  const Path& output_folder() const;
  // Writes layer_comparison.csv, with the result and the report. If the device fails on the way, the result has
  // `run.partial` set and the table is layer_comparison.partial.csv.
  Result analyze_layer_outputs(const std::string& onnx_model_path, Progress& progress);
  // Writes layer_cycles.csv; also a result and a report, unless the outputs were analyzed before. Returns its layers.
  Result analyze_layer_cycles(Progress& progress);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Charts every layer_comparison.csv and layer_cycles.csv in or below `folder`. Returns the pages written there.
std::vector<Path> rvc4_visualize(const Path& folder);

}  // namespace layerscope
