#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/qualcomm/metadata.h"
#include "target/target.h"

namespace layerscope::qualcomm {

// A DLC on this machine, with the description of its graph.
class DlcModel {
 public:
  // `location` is a path or a URL. The SDK describes the graph, unless `metadata` does.
  DlcModel(const std::string& location, const std::vector<MetadataFile>& metadata, Progress& progress);

  const Path& file() const { return file_; }
  const Network& network() const { return network_; }
  // With its name, path and hash.
  const TargetInfo& info() const { return info_; }

 private:
  TempFolder downloads_;
  Path file_;
  Network network_;
  TargetInfo info_;
};

// By a file's content, or the name in a URL.
bool is_dlc(const std::string& location);

}  // namespace layerscope::qualcomm
