#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backends/tidl/layer_files.h"
#include "backends/tidl/source_node.h"
#include "backends/tidl/work_folder.h"
#include "base/notes.h"

namespace layerscope::tidl {

// One subgraph as TI's importer built it.
struct Net {
  int64_t id = 0;
  std::string name;                       // The prefix of its files.
  std::vector<NetLayer> layers;           // By rising index. None if `tempDir` was not kept.
  std::optional<int64_t> estimated_bits;  // From the volumes in the estimate, for want of the layers' types.

  // The layer that makes this data.
  const NetLayer* producer(int64_t data_id) const;
  // True for an input, and for the layer that converts it.
  bool is_entry(const NetLayer& layer) const;
  // The width that most of its layers have.
  std::optional<int64_t> bits() const;
};

// All that a work folder says of one compilation, but the traces.
struct Artifacts {
  WorkFolder folder;
  RecordedSession session;
  bool from_tvm = false;
  std::vector<SourceNode> nodes;
  bool nodes_are_named = true;  // False where only their number and their placement are known.
  std::vector<Net> nets;
  std::map<std::string, std::string> compiler_settings;  // From the end of its estimate.
  Notes notes;

  // The subgraph whose name is part of a file's name, with what follows it there.
  std::optional<std::pair<size_t, std::string>> net_named_in(const std::string& file_name) const;
};

// The tensors that a subgraph reads and does not make.
std::vector<std::string> tensors_entering(const std::vector<SourceNode>& nodes, int64_t subgraph);

// Fails only if the placement cannot be read. Any other damaged file is left out, with a note.
Artifacts read_artifacts(const WorkFolder& folder);

}  // namespace layerscope::tidl
