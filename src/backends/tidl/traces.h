#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/dumps/dump_folder.h"
#include "backends/tidl/artifacts.h"
#include "base/notes.h"

namespace layerscope::tidl {

struct TraceName {
  int64_t data_id = 0;
  Shape shape;            // Row-major, so with the height before the width, which the name has the other way round.
  bool is_float = false;  // "_float.bin", not ".y".
};
// From the end of a trace's file name: "_0007_0001_0001_00001_00064_00025x00008.y".
std::optional<TraceName> parse_trace_name(std::string_view name);

// What an inference with `debug_level` 3 or 4 left.
struct Traces {
  std::vector<Path> frames;                                  // One folder for each.
  std::vector<DumpFile> files;                               // One for each source tensor, in execution order.
  std::map<std::pair<int64_t, int64_t>, std::string> names;  // Of `files`, by subgraph and layer index.
  std::map<std::string, std::string> input_files;            // The subgraphs' inputs before quantization, by tensor.
  bool from_elsewhere = false;  // Then the work folder's outputs and its 32-bit run may be of other frames.
  Notes notes;
};

// Looks in `folder` if there is one, and then where TI's tools put them.
Traces find_traces(const Artifacts& artifacts, const std::optional<Path>& folder);

// The inputs that the traced frames had. Null unless every input of the model was traced.
std::shared_ptr<const SampleSource> traced_inputs(const Traces& traces, const Graph& model);

}  // namespace layerscope::tidl
