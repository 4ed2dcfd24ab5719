#pragma once

#include <optional>
#include <string>
#include <vector>

#include <map>
#include "base/io.h"
#include "base/notes.h"

namespace layerscope::tidl {

// Where one compilation by TI's tools keeps its files.
struct WorkFolder {
  Path root;  // Holds the config, `model/`, `traces_/` and `outputs_/`. For bare artifacts, the same as `artifacts`.
  Path artifacts;  // Holds allowedNode.txt, or TVM's deploy files.
  Path temporary;  // `tempDir`, which a packaged model lacks.
};

// From a work folder, its `artifacts/` or its `tempDir/`. Nothing if TI's tools did not write it.
std::optional<WorkFolder> find_work_folder(const Path& location);

// A folder's files whose names end so, in natural order. None if there is no such folder.
std::vector<Path> files_ending(const Path& folder, std::string_view ending);

// What the config that TI's tools leave beside the artifacts says of the compilation.
struct RecordedSession {
  std::optional<std::string> device;
  std::optional<std::string> task;
  std::optional<std::string> version;  // Of TI's tools.
  std::optional<int64_t> bits;
  bool offload = true;
  bool generates_dsp_code = false;        // TVM runs what TIDL refuses on the C7x, not on the Arm.
  std::map<std::string, double> results;  // What result.yaml says of the last inference, by its keys.
};
RecordedSession read_recorded_session(const WorkFolder& folder, Notes& notes);

}  // namespace layerscope::tidl
