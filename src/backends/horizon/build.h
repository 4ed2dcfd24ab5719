#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backends/horizon/build_files.h"
#include "backends/horizon/model_info.h"
#include "base/io.h"
#include "base/notes.h"
#include "tensor/encoding.h"

namespace layerscope::horizon {

// Where the files that describe one conversion are. Any may be missing.
struct BuildPaths {
  std::vector<Path> logs;
  std::vector<Path> model_info;
  std::vector<Path> quant_info;

  bool empty() const { return logs.empty() && model_info.empty() && quant_info.empty(); }
};
// `location` is one such file, a folder of them, or the folder that holds a working folder.
BuildPaths find_build(const Path& location);

// All that is known of one conversion, but its dumps.
struct Build {
  MapperLog log;  // With whole names, as far as `nodes` has them.
  std::vector<ModelTensor> model_info;
  std::vector<CalibratedNode> nodes;
  std::map<int64_t, SubgraphEstimate> subgraphs;
  std::map<std::string, Encoding> encodings;  // By the names in `nodes`.
  Notes notes;
};
Build read_build(const Path& location, const BuildPaths& paths);

}  // namespace layerscope::horizon
