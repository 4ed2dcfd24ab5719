#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/io.h"
#include "samples/samples.h"

namespace layerscope {

// One of tidlrunner-cli's flags.
struct TidlFlag {
  const char* name;  // Without dashes.
  const char* key;   // What it overrides in a config, with dots between the levels.
  const char* value_name;
  const char* help;
  bool takes_several = false;
};
std::span<const TidlFlag> tidl_flags();

// The values given for each flag, by name.
using TidlFlagValues = std::map<std::string, std::vector<std::string>>;

// The data that one of TI's loaders reads.
struct TidlDataset {
  std::string loader;
  std::string path;  // Empty for random data.
  std::string label_path;
  std::string split;
  std::vector<int64_t> folds;
  std::optional<int64_t> shuffle_seed;  // 0 keeps the order; empty leaves it to the loader.
};

// Layers of the model, as a config names them.
struct TidlLayerList {
  std::vector<std::string> names;
  std::vector<std::string> types;
  std::vector<std::string> ranges;  // "start:end", or "start:None" for all that follows.
};

// A model config with the flags applied, and TI's defaults for the rest.
struct TidlConfig {
  Path model;
  Path run_dir;
  std::string device = "AM62A";
  std::string runtime = "onnxrt";
  int64_t bits = 8;
  bool offload = true;
  int64_t frames = 1;
  int64_t calibration_frames = 12;
  int64_t accuracy_level = 1;
  std::optional<int64_t> scale_type;
  TidlLayerList denied;
  TidlLayerList in_16_bits;
  TidlDataset dataset;
  ImageOptions image;
  AudioOptions audio;
  std::vector<std::string> unread;  // The keys and flags that have a value and are in none of the above.
};

TidlConfig load_tidl_config(const TidlFlagValues& flags);

}  // namespace layerscope
