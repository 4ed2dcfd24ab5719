#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/io.h"
#include "base/notes.h"
#include "samples/samples.h"
#include "target/flags.h"

namespace layerscope::tidl {

// One of tidlrunner-cli's flags.
struct RunnerFlag {
  const char* name;  // Without dashes.
  const char* key;   // What it overrides in a config, with dots between the levels.
  const char* value_name;
  const char* help;
  bool takes_several = false;
};
std::span<const RunnerFlag> runner_flags();

// The data that one of TI's loaders reads.
struct Dataset {
  std::string loader;
  std::string path;  // Empty for random data.
  std::string label_path;
  std::string split;
  std::vector<int64_t> folds;
  std::optional<int64_t> shuffle_seed;  // Of the calibration. 0 keeps the order; empty leaves it to the loader.
};

// Layers of the model, as a config names them.
struct LayerList {
  std::vector<std::string> names;
  std::vector<std::string> types;
  std::vector<std::string> ranges;  // "start:end", or "start:None" for all that follows.
};

// A model config with the flags applied, and TI's defaults for the rest.
struct Config {
  Path model;
  Path run_dir;
  std::string task;
  bool names_preprocessing = false;  // Itself, or through its task.
  std::string device = "AM62A";
  std::string runtime = "onnxrt";
  int64_t bits = 8;
  bool offload = true;
  int64_t frames = 1;
  int64_t calibration_frames = 12;
  int64_t accuracy_level = 1;
  std::optional<int64_t> scale_type;
  LayerList denied;
  LayerList in_16_bits;
  LayerList weights_in_16_bits;
  Dataset dataset;
  ImageOptions image;
  AudioOptions audio;
  std::vector<std::string> unread;  // The keys and flags that have a value and are in none of the above.
};

Config load_config(const Settings& flags);

// The first `most` files of a data set, in the order in which TI's loader reads them, so that frame N here is frame N
// there. Most of the loaders shuffle for calibration, and none for inference.
enum class Purpose { calibration, inference };
std::vector<std::string> dataset_files(const Dataset& dataset, Purpose purpose, size_t most);

// The built-in quantizer's nearest match to a config. What does not carry over is added to `notes`.
Settings simulation_settings(const Config& config, const Graph& model, Notes& notes);

}  // namespace layerscope::tidl
